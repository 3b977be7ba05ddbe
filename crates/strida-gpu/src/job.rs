//! The launches of one operation. They reach the queue together, so an operation that fails on the way writes nothing.

use std::hash::Hash;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use strida_core::op::Op;
use strida_core::recent::Key;
use strida_core::{Activity, DType, Error, PerAxis, Result};

use crate::Gpu;
use crate::device::{ALIGNMENT, Abilities};
use crate::fault::{Doubts, Outcome};
use crate::memory::Block;
use crate::queue::{Command, Launch};
use crate::shader::{self, Arguments, Shader};
use crate::space::Space;
use crate::view::{Origin, View, packed_strides};

/// The most workgroups along one dimension of a launch, on any adapter.
const MAX_ROW: usize = 65535;

pub(crate) struct Job<'a> {
    pub(crate) gpu: &'a Gpu,
    commands: Vec<Command>,
    /// The elements that the commands work on.
    work: usize,
    /// Present once a command reports faults.
    outcome: Option<Arc<Outcome>>,
    /// Working memory, which must not be reused before the last command is queued.
    scratch: Vec<Arc<Block>>,
    inputs: &'a [View],
    /// The outcomes of the commands that have been queued.
    checks: Doubts,
}

impl<'a> Job<'a> {
    pub(crate) fn new(gpu: &'a Gpu, inputs: &'a [View]) -> Job<'a> {
        Job {
            gpu,
            commands: Vec::new(),
            work: 0,
            outcome: None,
            scratch: Vec::new(),
            inputs,
            checks: Doubts::default(),
        }
    }

    pub(crate) fn abilities(&self) -> &'a Abilities {
        &self.gpu.abilities
    }

    /// Working memory of `shape`, with its axes in `order`, outermost first. It repeats along any other.
    pub(crate) fn scratch(&mut self, dtype: DType, shape: &[usize], order: &[usize]) -> Result<View> {
        let bytes = order.iter().try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(shape[axis]));
        let block = self.gpu.pool.take(bytes.ok_or_else(|| Error::out_of_memory(usize::MAX))?)?;
        self.scratch.push(Arc::clone(&block));
        let strides = packed_strides(shape, order.iter().copied());
        Ok(View { dtype, shape: shape.into(), strides, offset: 0, origin: Origin::Block(block) })
    }

    /// Working memory of the shape of `view`, arranged as it is.
    pub(crate) fn scratch_like(&mut self, dtype: DType, view: &View) -> Result<View> {
        let order: PerAxis<usize> = view.axis_order().into_iter().filter(|&axis| view.strides[axis] != 0).collect();
        self.scratch(dtype, &view.shape, &order)
    }

    /// The windows of `space`, which cut only the groups in `cut`, each with at most `points` indices if it can.
    pub(crate) fn windows(&self, space: Space, cut: Range<usize>, points: usize) -> Vec<Space> {
        let all = 0..space.groups.len();
        space.cut(cut, all, self.abilities().window, points)
    }

    /// Adds a launch of `shader` on `window`.
    pub(crate) fn launch<S: Shader>(
        &mut self,
        shader: &S,
        window: &Space,
        arguments: &Arguments,
        workgroups: usize,
    ) -> Result<()> {
        let (device, slots, groups) = (&*self.gpu.device, shader::slots(window), window.groups.len());
        let key = Key::words_of((std::any::type_name::<S>(), shader, &slots, groups));
        let pipeline = device.pipelines.get(device, key, || shader::module(shader, &slots, groups, arguments))?;

        // Where each operand's binding or count starts, in elements.
        let (mut bases, mut bindings) = (Vec::with_capacity(slots.len()), SmallVec::new());
        for (operand, slot) in window.operands.iter().zip(&slots) {
            let (Range { start, end }, size) = (operand.view.span(), operand.view.dtype.size());
            let Some(block) = operand.view.block() else {
                bases.push(start);
                continue;
            };
            let bytes = start * size / ALIGNMENT * ALIGNMENT..((end + operand.extent - 1) * size).next_multiple_of(16);
            assert!(bytes.end as u64 <= block.buffer.size(), "an operand lies within its block");
            bases.push(bytes.start / size);
            if slot.is_bound() {
                bindings.push((block.buffer.clone(), bytes.start as u64..bytes.end as u64));
            }
        }
        let rows = workgroups.div_ceil(MAX_ROW);
        let grid = [workgroups.div_ceil(rows), rows].map(|count| count as u32);
        let parameters = shader::parameters(window, &bases, arguments, grid[0], workgroups);

        if pipeline.reports_faults {
            self.outcome.get_or_insert_with(|| Outcome::new(self.inputs));
        }
        let work = window.points(0..groups);
        self.work = self.work.saturating_add(work);
        self.commands.push(Command::Launch(Launch { pipeline, parameters, bindings, grid, work }));
        Ok(())
    }

    /// The first time that `family` is used, compiles the shaders that `plan` would launch, and launches none.
    ///
    /// An operation whose method depends on its sizes plans each method here, so that no later size has to wait for one.
    pub(crate) fn rehearse(&self, family: impl Hash, plan: impl FnOnce(&mut Job<'_>) -> Result<()>) -> Result<()> {
        let is_new = self.gpu.device.pipelines.is_new(Key::words_of((family, self.abilities())));
        match is_new.then(|| plan(&mut Job::new(self.gpu, &[]))) {
            // The operation itself may need less memory than its rehearsal.
            Some(Err(error)) if error.kind() != strida_core::ErrorKind::Memory => Err(error),
            _ => Ok(()),
        }
    }

    /// Queues the launches so far.
    pub(crate) fn commit(&mut self) -> Result<()> {
        let (commands, outcome) = (std::mem::take(&mut self.commands), self.outcome.take());
        if let Some(outcome) = &outcome {
            self.checks.join(&Doubts::of(Arc::clone(outcome)));
        }
        Activity::count(|counts| counts.dispatches += commands.len());
        self.gpu.device.enqueue(commands, std::mem::take(&mut self.work), outcome)
    }

    /// Queues the launches, and gives each of the `outputs` of `op` its doubts.
    ///
    /// Those are the doubts of the inputs that it depends on, of the job's own checks, and of any part of its block that
    /// it leaves as it was. A scatter in place is the exception: if its check fails it writes nothing, and spoils nothing.
    pub(crate) fn finish(mut self, op: &Op<'_>, outputs: &[View]) -> Result<()> {
        let scatters_in_place = matches!(op, Op::Scatter(_)) && self.inputs[0].shares_block(&outputs[0]);
        let gate = self.outcome.clone().filter(|_| scatters_in_place);
        self.commit()?;
        let doubts_of = |(result, output): (usize, &View)| {
            let block = output.block().expect("an output is stored");
            let (mut own, mut others) = (Doubts::default(), Doubts::default());
            if output.len() * output.dtype.size() < block.size {
                own.join(&block.doubts());
            }
            for (place, input) in self.inputs.iter().enumerate() {
                let Some(theirs) = input.block().map(|block| block.doubts()).filter(|doubts| !doubts.is_empty()) else {
                    continue;
                };
                if !matches!(op, Op::Fused(program) if !program.depends_on(result, place)) {
                    if input.shares_block(output) { &mut own } else { &mut others }.join(&theirs);
                }
            }
            match &gate {
                Some(check) => others = others.behind(check),
                None => others.join(&self.checks),
            }
            own.join(&others);
            (Arc::clone(block), own)
        };
        // An output may be over an input that another depends on, so none is changed until all are known.
        let all: SmallVec<[_; 4]> = outputs.iter().enumerate().map(doubts_of).collect();
        all.into_iter().for_each(|(block, doubts)| *block.doubts() = doubts);
        Ok(())
    }
}
