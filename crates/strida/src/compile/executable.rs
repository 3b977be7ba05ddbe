//! A fused tape with every step planned and every value housed: all that is left to decide is where the inputs are.

#![expect(unsafe_code, reason = "plans write shared storage, and `memory` shows that nothing else needs it then")]

use smallvec::SmallVec;
use strida_core::op::HasSpec;
use strida_core::{
    Array, Constant, Context, DType, Layout, Output, Place, Plan, Result, Source, Spec, Storage, is_watched, profile,
};

use super::memory::{self, Home, Workspaces};
use super::tape::{Action, Read, Step, Tape, View};
use crate::Tensor;
use crate::arg::Term;
use crate::assign::copy_into;
use crate::tensor::Data;

/// What an input must be like.
#[derive(PartialEq)]
pub(super) struct Input {
    pub(super) dtype: DType,
    /// Its lowest element is at position zero. An input may lie anywhere in its storage.
    pub(super) layout: Layout,
    pub(super) context: Context,
}

impl Input {
    pub(super) fn like(tensor: &Tensor) -> Input {
        Input { dtype: tensor.dtype, layout: tensor.layout.starting_at(0), context: (**tensor.context()).clone() }
    }

    /// Whether `tensor` is like this. A traced one is not.
    #[inline(always)]
    pub(super) fn suits(&self, tensor: &Tensor) -> bool {
        let context = tensor.data.stored().map_or(&**tensor.context(), Storage::context);
        tensor.dtype == self.dtype && tensor.layout.same_arrangement(&self.layout) && *context == self.context
    }
}

/// Where an operand of an instruction is.
enum Address {
    /// In this entry of a run's table, which lists the inputs, the results and the registers; and at this byte.
    Table(usize, usize),
    Stored(Storage, usize),
    Scalar(Constant),
}

struct Instruction {
    /// `None` unless the step applies an operation.
    plan: Option<Box<dyn Plan>>,
    /// Inputs, then outputs.
    operands: Vec<Address>,
    step: Step,
}

pub(super) struct Executable {
    context: Context,
    inputs: Vec<Input>,
    instructions: Vec<Instruction>,
    outputs: Vec<(Address, View)>,
    /// The bytes of the registers, then of the scratch if a plan needs any, and then of the results.
    sizes: Vec<usize>,
    /// How many of `sizes` come before the results.
    working: usize,
    /// Whether each output is all of a result of its own, so that the caller's tensors can be the results.
    has_plain_outputs: bool,
    /// The elements that all steps read and write.
    pub(super) work: usize,
}

type Table<'a> = SmallVec<[Place<'a>; 16]>;

impl Executable {
    pub(super) fn new(mut tape: Tape, context: &Context, inputs: Vec<Input>) -> Result<Executable> {
        let homes = memory::assign(&tape);
        let address = |view: &View| {
            let offset = view.layout.offset() * view.dtype.size();
            match homes.of_values[view.value].clone().expect("a value that is used has a home") {
                Home::Input(index) => Address::Table(index, offset),
                Home::Result(index) => Address::Table(inputs.len() + index, offset),
                Home::Register(index) => Address::Table(inputs.len() + homes.results.len() + index, offset),
                Home::Constant(storage) => Address::Stored(storage, offset),
            }
        };
        let (mut instructions, mut work) = (Vec::new(), 0usize);
        for step in std::mem::take(&mut tape.steps) {
            let (reads, writes) = (step.input_specs(), step.output_specs());
            work = reads.iter().chain(&writes).fold(work, |work, spec| work.saturating_add(spec.layout.len()));
            let plan = step.op().map(|op| context.plan(&op, &reads, &writes)).transpose()?;
            let read = |read: &Read| match read {
                Read::View(view) => address(view),
                Read::Scalar(constant) => Address::Scalar(*constant),
            };
            let operands = step.reads.iter().map(read).chain(step.writes.iter().map(|write| address(&write.view)));
            instructions.push(Instruction { plan, operands: operands.collect(), step });
        }
        let scratch =
            instructions.iter().flat_map(|instruction| &instruction.plan).map(|plan| plan.scratch_bytes()).max();
        let working: Vec<_> = homes.registers.iter().copied().chain(scratch.filter(|&bytes| bytes > 0)).collect();
        let is_plain = |(index, view): (usize, &View)| {
            matches!(homes.of_values[view.value], Some(Home::Result(result)) if result == index)
                && tape.is_covered_by(view)
        };
        Ok(Executable {
            context: context.clone(),
            has_plain_outputs: tape.outputs.iter().enumerate().all(is_plain),
            outputs: tape.outputs.iter().map(|view| (address(view), view.clone())).collect(),
            sizes: [&working[..], &homes.results].concat(),
            working: working.len(),
            inputs,
            instructions,
            work,
        })
    }

    #[inline(always)]
    pub(super) fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    #[inline(always)]
    pub(super) fn outputs(&self) -> impl ExactSizeIterator<Item = Spec<'_>> {
        self.outputs.iter().map(|(_, view)| view.spec())
    }

    /// The bytes of the constants that nothing else holds.
    pub(super) fn own_bytes(&self) -> usize {
        let addresses = self.instructions.iter().flat_map(|instruction| &instruction.operands);
        let mut constants: Vec<_> = (addresses.chain(self.outputs.iter().map(|(address, _)| address)))
            .filter_map(|address| if let Address::Stored(storage, _) = address { Some(storage) } else { None })
            .collect();
        constants.sort_unstable_by_key(|storage| storage.id());
        let own = constants.chunk_by(|a, b| a == b).filter(|uses| uses.len() == uses[0].handles());
        own.map(|uses| uses[0].size()).sum()
    }

    /// The outputs for `inputs`, which [suit](Input::suits) this.
    pub(super) fn run(&self, inputs: &[&Tensor], workspaces: &Workspaces) -> Result<Vec<Tensor>> {
        let mut results = SmallVec::<[_; 4]>::new();
        for &bytes in &self.sizes[self.working..] {
            // SAFETY: a step writes all of each result, and they are dropped unseen if one fails.
            results.push(unsafe { self.context.allocate(&self.context, bytes) }?);
        }
        workspaces.lend(&self.context, &self.sizes[..self.working], |working| {
            // SAFETY: nothing else has seen the results.
            let table = unsafe { self.execute(inputs, results.iter(), working) }?;
            Ok(self.outputs.iter().map(|(address, view)| tensor(address.resolve(&table), view.spec())).collect())
        })
    }

    /// Like [`run`](Self::run), but writes over `outputs`, which have the dtypes and shapes of its own.
    #[inline(always)]
    pub(super) fn run_into(&self, inputs: &[&Tensor], outputs: &mut [Tensor], workspaces: &Workspaces) -> Result<()> {
        // A result may hold other dtypes of the same size on the way, and none is aligned to more than eight bytes.
        let is_direct = |(output, spec): (&Tensor, Spec<'_>)| {
            matches!(&output.data, Data::Stored(storage) if storage.can_mut()
                && *storage.context() == self.context
                && storage.as_ptr().addr().is_multiple_of(8)
                && output.layout == *spec.layout)
        };
        if !(self.has_plain_outputs && outputs.iter().zip(self.outputs()).all(is_direct)) {
            return self.run_and_copy(inputs, outputs, workspaces);
        }
        workspaces.lend(&self.context, &self.sizes[..self.working], |working| {
            // SAFETY: each output is the only handle of its storage, and is borrowed mutably.
            unsafe { self.execute(inputs, outputs.iter().filter_map(|output| output.data.stored()), working) }.map(drop)
        })
    }

    #[inline(never)]
    fn run_and_copy(&self, inputs: &[&Tensor], outputs: &mut [Tensor], workspaces: &Workspaces) -> Result<()> {
        workspaces.lend(&self.context, &self.sizes, |set| {
            let (working, results) = set.split_at(self.working);
            // SAFETY: the results are this run's alone.
            let table = unsafe { self.execute(inputs, results[..self.sizes.len() - self.working].iter(), working) }?;
            outputs.iter_mut().zip(&self.outputs).try_for_each(|(output, (address, view))| {
                output.slice_assign([], tensor(address.resolve(&table), view.spec()))
            })
        })
    }

    /// Runs every instruction, and gives the table that their addresses refer to.
    ///
    /// # Safety
    ///
    /// `results` and `working` have their sizes in this context, are writable, and nothing else uses them meanwhile.
    #[inline(always)]
    unsafe fn execute<'a>(
        &'a self,
        inputs: &[&'a Tensor],
        results: impl Iterator<Item = &'a Storage>,
        working: &'a [Storage],
    ) -> Result<Table<'a>> {
        let mut table = Table::new();
        for (tensor, input) in inputs.iter().zip(&self.inputs) {
            let offset = (tensor.layout.offset() - input.layout.offset()) * input.dtype.size();
            table.push(Place { source: Source::Stored(tensor.data.storage()?), offset });
        }
        let working = &working[..self.working];
        results.chain(working).for_each(|storage| table.push(Place { source: Source::Stored(storage), offset: 0 }));

        let (mut places, is_watched) = (SmallVec::<[_; 32]>::new(), is_watched());
        for instruction in &self.instructions {
            places.clear();
            instruction.operands.iter().for_each(|address| places.push(address.resolve(&table)));
            // SAFETY: the inputs suit the plans, and every other home is as large as what it holds. A step writes only
            // results and registers, and only over values that no later step needs.
            unsafe {
                match &instruction.plan {
                    Some(plan) if !is_watched => plan.run(&places, working.last()),
                    _ => instruction.run_slowly(&places, working.last()),
                }
            }?;
        }
        Ok(table)
    }
}

impl Address {
    #[inline(always)]
    fn resolve<'a>(&'a self, table: &[Place<'a>]) -> Place<'a> {
        match self {
            &Address::Table(entry, offset) => Place { offset: table[entry].offset + offset, ..table[entry] },
            Address::Stored(storage, offset) => Place { source: Source::Stored(storage), offset: *offset },
            Address::Scalar(constant) => Place { source: Source::Constant(constant), offset: 0 },
        }
    }
}

impl Instruction {
    /// # Safety
    ///
    /// As for [`Plan::run`].
    #[inline(never)]
    unsafe fn run_slowly(&self, places: &[Place<'_>], scratch: Option<&Storage>) -> Result<()> {
        let Step { action, reads, writes } = &self.step;
        match action {
            Action::Apply(op) => {
                let plan = self.plan.as_ref().expect("an operation is planned");
                // SAFETY: the caller's conditions are passed on.
                profile::measure(&op.get(), reads, writes, || unsafe { plan.run(places, scratch) })
            }
            Action::Refuse(error) if tensor(places[0], reads[0].spec()).item()? => Err(error.clone()),
            Action::Refuse(_) => Ok(()),
            Action::Call(function) => {
                // Copies, since the function may keep or borrow all of their storage.
                let operands = reads.iter().zip(places).map(|(read, &place)| tensor(place, read.spec()).copy());
                let (result, target) =
                    (function(&operands.collect::<Result<Vec<_>>>()?)?, tensor(places[reads.len()], writes[0].spec()));
                // SAFETY: the caller vouches for the output, and the result is new.
                unsafe { copy_into(Output::new(target.spec(), target.data.storage()?), Term::Tensor(&result)) }
            }
        }
    }
}

/// The elements at `place`, which are arranged as `spec` says.
#[inline]
fn tensor(place: Place<'_>, Spec { dtype, layout }: Spec<'_>) -> Tensor {
    let Source::Stored(storage) = place.source else { unreachable!("only an operation reads a scalar") };
    let layout = match place.offset / dtype.size() - layout.offset() {
        0 => layout.clone(),
        shift => layout.starting_at(layout.start() + shift),
    };
    Array { dtype, layout, storage: storage.clone() }.into()
}
