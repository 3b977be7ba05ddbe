//! A fused tape with every step planned and every value housed: all that is left to decide is where the inputs are.

#![expect(unsafe_code, reason = "plans write shared storage, and `memory` shows that nothing else needs it then")]

use smallvec::SmallVec;
use strida_core::op::HasSpec;
use strida_core::{
    Array, Constant, Context, DType, Layout, Output, Place, Plan, Result, Source, Spec, Storage, error, is_watched,
    profile,
};

use super::memory::{self, Home, Workspaces};
use super::tape::{Action, Read, Step, Tape, View};
use super::types::{Tensors, gather};
use crate::Tensor;
use crate::arg::Term;
use crate::assign::copy_into;
use crate::tensor::Data;

/// The most operands of a step that are listed without an allocation.
const MAX_INLINE: usize = 72;

/// What an input must be like.
#[derive(Clone, PartialEq)]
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

    /// Whether `tensor` is like this. A traced or tracked one is not.
    #[inline(always)]
    pub(super) fn suits(&self, tensor: &Tensor) -> bool {
        let context = match &tensor.data {
            Data::Stored(storage) => storage.context(),
            Data::Deferred(node) => node.context(),
            Data::Tracked(_) => return false,
        };
        tensor.dtype == self.dtype && tensor.layout.same_arrangement(&self.layout) && *context == self.context
    }
}

/// Where an operand of an instruction is. Each variant that has storage ends with the byte of the element at index zero.
enum Address {
    /// With the size of the input's elements. The byte is counted from the input's own element at index zero.
    Input(usize, usize, isize),
    Result(usize, usize),
    Register(usize, usize),
    Constant(Storage, usize),
    Scalar(Constant),
}

/// What the addresses of one run refer to.
#[derive(Clone, Copy)]
struct Frame<'a> {
    inputs: &'a [&'a Tensor],
    results: Results<'a>,
    /// The registers, and then the scratch.
    working: &'a [Storage],
}

#[derive(Clone, Copy)]
enum Results<'a> {
    New(&'a [Storage]),
    /// The caller's outputs.
    Given(&'a [Tensor]),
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

impl Executable {
    pub(super) fn new(mut tape: Tape, context: &Context, inputs: Vec<Input>) -> Result<Executable> {
        let homes = memory::assign(&tape);
        let address = |view: &View| {
            let offset = view.layout.offset() * view.dtype.size();
            match homes.of_values[view.value].clone().expect("a value that is used has a home") {
                Home::Input(index) => {
                    let Input { dtype, layout, .. } = &inputs[index];
                    Address::Input(index, dtype.size(), offset as isize - (layout.offset() * dtype.size()) as isize)
                }
                Home::Result(index) => Address::Result(index, offset),
                Home::Register(index) => Address::Register(index, offset),
                Home::Constant(storage) => Address::Constant(storage, offset),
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
            .filter_map(|address| if let Address::Constant(storage, _) = address { Some(storage) } else { None })
            .collect();
        constants.sort_unstable_by_key(|storage| storage.id());
        let own = constants.chunk_by(|a, b| a == b).filter(|uses| uses.len() == uses[0].handles());
        own.map(|uses| uses[0].size()).sum()
    }

    /// The outputs for `inputs`, which [suit](Input::suits) this. There are as many as `R` has room for.
    #[inline(always)]
    pub(super) fn run<R: Tensors>(&self, inputs: &[&Tensor], workspaces: &Workspaces) -> Result<R> {
        let mut results = SmallVec::new();
        self.compute(inputs, &mut results, workspaces)?;
        if self.has_plain_outputs {
            let whole =
                |(storage, Spec { dtype, layout }): (_, Spec<'_>)| Array { dtype, layout: layout.clone(), storage };
            return gather(results.into_iter().zip(self.outputs()).map(whole).map(Tensor::from));
        }
        let frame = Frame { inputs, results: Results::New(&results), working: &[] };
        gather(self.outputs.iter().map(|(address, view)| tensor(frame.resolve(address), view.spec())))
    }

    fn compute(&self, inputs: &[&Tensor], results: &mut SmallVec<[Storage; 4]>, workspaces: &Workspaces) -> Result<()> {
        for &bytes in &self.sizes[self.working..] {
            // SAFETY: a step writes all of each result, and they are dropped unseen if one fails.
            results.push(unsafe { self.context.allocate(&self.context, bytes) }?);
        }
        // SAFETY: nothing else has seen the results.
        unsafe { self.execute_in(workspaces, inputs, Results::New(results)) }
    }

    /// Whether a run can write its results straight into `outputs`.
    #[inline(always)]
    fn fits(&self, outputs: &[Tensor]) -> bool {
        let mut fits = self.has_plain_outputs && outputs.len() == self.outputs.len();
        for (output, (_, view)) in outputs.iter().zip(&self.outputs) {
            // A result may hold other dtypes of the same size on the way, and none is aligned to more than eight bytes.
            fits &= matches!(&output.data, Data::Stored(storage) if output.spec() == view.spec()
                && storage.can_mut()
                && *storage.context() == self.context
                && storage.as_ptr().addr().is_multiple_of(8));
        }
        fits
    }

    /// Like [`run`](Self::run), into `outputs`. If they do not [fit](Self::fits), it does nothing and gives false.
    #[inline(always)]
    pub(super) fn run_into(&self, inputs: &[&Tensor], outputs: &mut [Tensor], workspaces: &Workspaces) -> Result<bool> {
        if !self.fits(outputs) {
            return Ok(false);
        }
        // SAFETY: each output is the only handle of its storage, and is borrowed mutably.
        unsafe { self.execute_in(workspaces, inputs, Results::Given(outputs)) }?;
        Ok(true)
    }

    /// Runs into working memory, and copies from there to any `outputs` of the right dtypes and shapes.
    pub(super) fn run_and_copy(
        &self,
        inputs: &[&Tensor],
        outputs: &mut [Tensor],
        workspaces: &Workspaces,
    ) -> Result<()> {
        let workspace = workspaces.take(&self.context, &self.sizes)?;
        let (working, results) = workspace.storages().split_at(self.working);
        let frame = Frame { inputs, results: Results::New(results), working };
        // SAFETY: the results are this run's alone.
        unsafe { self.execute(frame) }?;
        outputs.iter_mut().zip(&self.outputs).try_for_each(|(output, (address, view))| {
            output.slice_assign([], tensor(frame.resolve(address), view.spec()))
        })
    }

    /// [`execute`](Self::execute), with working memory from `workspaces` if any is needed.
    #[inline(always)]
    unsafe fn execute_in(&self, workspaces: &Workspaces, inputs: &[&Tensor], results: Results<'_>) -> Result<()> {
        let workspace;
        let working = match self.working {
            0 => &[],
            count => {
                workspace = workspaces.take(&self.context, &self.sizes[..count])?;
                workspace.storages()
            }
        };
        // SAFETY: the caller vouches for the results, and the working memory is this run's alone.
        unsafe { self.execute(Frame { inputs, results, working }) }
    }

    /// Computes any pending inputs, and runs every instruction.
    ///
    /// # Safety
    ///
    /// The results and the working memory have their sizes in this context, and nothing else uses them meanwhile.
    #[inline(always)]
    unsafe fn execute(&self, frame: Frame<'_>) -> Result<()> {
        if frame.inputs.iter().any(|input| input.is_pending()) {
            crate::eval(frame.inputs)?;
        }
        let (scratch, is_watched) = (frame.working[..self.working].last(), is_watched());
        for instruction in &self.instructions {
            // SAFETY: the inputs suit the plans, and every other home is as large as what it holds. A step writes only
            // results and registers, and only over values that no later step needs.
            unsafe {
                match (instruction.plan.as_ref().filter(|_| !is_watched), &instruction.operands[..]) {
                    (Some(plan), [x, y]) => plan.run(&[frame.resolve(x), frame.resolve(y)], scratch),
                    (Some(plan), [x, y, z]) => {
                        plan.run(&[frame.resolve(x), frame.resolve(y), frame.resolve(z)], scratch)
                    }
                    _ => instruction.run(frame, scratch),
                }
            }?;
        }
        Ok(())
    }
}

impl<'a> Frame<'a> {
    #[inline(always)]
    fn resolve(&self, address: &'a Address) -> Place<'a> {
        let stored = |tensor: &'a Tensor| tensor.data.stored().expect("inputs and outputs have been computed");
        let (storage, offset) = match (address, self.results) {
            (&Address::Input(index, size, distance), _) => {
                let input = self.inputs[index];
                (stored(input), (input.layout.offset() * size).wrapping_add_signed(distance))
            }
            (&Address::Result(index, offset), Results::New(results)) => (&results[index], offset),
            (&Address::Result(index, offset), Results::Given(outputs)) => (stored(&outputs[index]), offset),
            (&Address::Register(index, offset), _) => (&self.working[index], offset),
            (Address::Constant(storage, offset), _) => (storage, *offset),
            (Address::Scalar(constant), _) => return Place { source: Source::Constant(constant), offset: 0 },
        };
        Place { source: Source::Stored(storage), offset }
    }
}

impl Instruction {
    /// # Safety
    ///
    /// As for [`Plan::run`].
    #[inline(never)]
    unsafe fn run(&self, frame: Frame<'_>, scratch: Option<&Storage>) -> Result<()> {
        let mut places = SmallVec::<[_; MAX_INLINE]>::new();
        self.operands.iter().for_each(|address| places.push(frame.resolve(address)));
        let Step { action, reads, writes } = &self.step;
        match action {
            Action::Apply(op) => {
                let plan = self.plan.as_ref().expect("an operation is planned");
                // SAFETY: the caller's conditions are passed on.
                let run = || unsafe { plan.run(&places, scratch) };
                if is_watched() { profile::measure(&op.get(), reads, writes, run) } else { run() }
            }
            Action::Assume if tensor(places[0], reads[0].spec()).item()? => {
                Err(error!(Trace, "compile", "the values are not those that the function was traced for"))
            }
            Action::Assume => Ok(()),
            Action::Call(function) => {
                // Copies, since the function may keep or borrow all of their storage.
                let operands = reads.iter().zip(&places).map(|(read, &place)| tensor(place, read.spec()).copy());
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
