//! What a device must offer: allocate, copy in and out, plan, run.

use crate::op::Op;
use crate::{Context, Operand, Output, Result, Spec, Storage};

/// What new storage holds.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// This many zero bytes.
    Zeros(usize),
    /// A copy of these bytes.
    Copy(&'a [u8]),
}

/// Bytes of a context's memory. Allocations too small to be pooled are not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Held by tensors and running operations.
    pub live: usize,
    /// Freed, and kept for reuse.
    pub pooled: usize,
    /// The most that was live at once.
    pub peak: usize,
}

/// A device. Each method that makes storage is passed the `context` that wraps this backend.
///
/// # Safety
///
/// Storage has the size that was asked for, and a run that succeeds has written every element of its outputs. A
/// run that fails has written none of an output that is also an input, since that may be its only copy.
pub unsafe trait Backend: Send + Sync + 'static {
    /// The device's name, such as `cpu`.
    fn device(&self) -> &str;

    /// The fewest elements for which fusing elementwise operations pays for recording them.
    fn fusion_threshold(&self) -> usize;

    /// Storage of `bytes` bytes, aligned for every dtype.
    ///
    /// # Safety
    ///
    /// The storage is uninitialised: the caller writes each byte before anything can read it.
    unsafe fn allocate(&self, context: &Context, bytes: usize) -> Result<Storage>;

    /// Storage that starts with `contents`.
    fn upload(&self, context: &Context, contents: Contents<'_>) -> Result<Storage>;

    /// Copies from `storage`, starting at byte `offset`, to fill `into`.
    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()>;

    /// Whether the backend has its own kernel for a composite `op`. If not, the operation runs as its definition.
    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool;

    /// The size of the [packed](crate::op::Pack) form of `right`, if a matrix product with `left` is faster from it.
    fn packed_bytes(&self, _left: Spec<'_>, _right: Spec<'_>) -> Option<usize> {
        None
    }

    /// Decides how to run `op`. The inputs and outputs have passed [`Op::infer`], and no output is empty.
    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>>;

    /// Plans `op` and runs it once. A backend overrides this to spare small operations the allocations.
    ///
    /// # Safety
    ///
    /// The conditions of [`plan`](Self::plan) and of [`Plan::run`] hold.
    unsafe fn execute(
        &self,
        context: &Context,
        op: &Op<'_>,
        inputs: &[Operand<'_>],
        outputs: &[Output<'_>],
    ) -> Result<()> {
        let input_specs: Vec<_> = inputs.iter().map(Operand::spec).collect();
        let plan = self.plan(op, &input_specs, &outputs.iter().map(Output::spec).collect::<Vec<_>>())?;
        // SAFETY: a plan writes its scratch before reading it, and the caller vouches for the rest.
        unsafe { plan.run(inputs, outputs, &self.allocate(context, plan.scratch_bytes())?) }
    }

    /// How much memory is in use.
    fn memory_use(&self) -> MemoryUse;

    /// Returns pooled memory to the system, and restarts the peak from what is live.
    fn release_memory(&self);
}

/// An operation that is ready to run, any number of times and from any thread.
pub trait Plan: Send + Sync {
    /// The working memory that a run needs.
    fn scratch_bytes(&self) -> usize;

    /// Computes `outputs` from `inputs`.
    ///
    /// # Safety
    ///
    /// The operands have the dtypes and layouts that were planned for, and `scratch` has the size asked for. Nothing
    /// else uses the outputs or the scratch meanwhile. An output overlaps no other operand, except as
    /// [`apply_into`](crate::apply_into) allows.
    unsafe fn run(&self, inputs: &[Operand<'_>], outputs: &[Output<'_>], scratch: &Storage) -> Result<()>;
}
