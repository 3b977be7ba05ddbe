//! What a device must offer: allocate, copy in and out, plan, run.

use std::any::Any;

use crate::op::Op;
use crate::{Context, DType, Operand, Output, Result, Source, Spec, Storage};

/// What new storage holds.
#[derive(Clone, Copy, Debug)]
pub enum Contents<'a> {
    /// This many zero bytes.
    Zeros(usize),
    /// A copy of these bytes.
    Copy(&'a [u8]),
}

/// Bytes of a context's memory.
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
pub unsafe trait Backend: Any + Send + Sync {
    /// The device's name, such as `cpu`.
    fn device(&self) -> &str;

    /// Whether its storage is the host's memory, so that it can wrap memory that is there already.
    fn is_host(&self) -> bool {
        true
    }

    /// The context that this one records operations for, if it is a [trace](crate::trace).
    fn records_for(&self) -> Option<&Context> {
        None
    }

    /// The most threads of the host that one operation runs on.
    fn threads(&self) -> usize {
        1
    }

    /// Keeps those threads awake until the result is dropped.
    fn keep_warm(&self) -> Box<dyn Any> {
        Box::new(())
    }

    /// The fewest elements for which fusing elementwise operations pays for recording them.
    fn fusion_threshold(&self) -> usize;

    /// Storage of `bytes` bytes, aligned for every dtype.
    ///
    /// # Safety
    ///
    /// The storage is uninitialised: the caller writes each byte before anything can read it.
    unsafe fn allocate(&self, context: &Context, bytes: usize) -> Result<Storage>;

    /// Notes that `bytes` bytes of counted [inline](Storage::inline) storage are gone.
    fn freed(&self, _bytes: usize) {}

    /// Storage that starts with `contents`.
    fn upload(&self, context: &Context, contents: Contents<'_>) -> Result<Storage>;

    /// Copies from `storage`, starting at byte `offset`, to fill `into`.
    fn download(&self, storage: &Storage, offset: usize, into: &mut [u8]) -> Result<()>;

    /// Returns once `storage` has been computed, with any error that its values depend on.
    fn wait(&self, _storage: &Storage) -> Result<()> {
        Ok(())
    }

    /// Whether its kernels find the [faults](crate::op::BinaryOp::fault) in integers of `dtype`, and report them when
    /// a result is read. If not, the operands are checked before the operation is given to it.
    fn finds_faults(&self, _dtype: DType) -> bool {
        false
    }

    /// Whether the backend has its own kernel for a composite `op`. If not, the operation runs as its definition.
    fn overrides(&self, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool;

    /// The size of the [packed](crate::op::Pack) form of `right`, if a matrix product with `left` is faster from it.
    fn packed_bytes(&self, _left: Spec<'_>, _right: Spec<'_>) -> Option<usize> {
        None
    }

    /// Decides how to run `op`. The inputs and outputs have passed [`Op::infer`], and no output is empty.
    fn plan(&self, op: &Op<'_>, inputs: &[Spec<'_>], outputs: &[Spec<'_>]) -> Result<Box<dyn Plan>>;

    /// Plans `op` and runs it once. A backend may do that with less ceremony.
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
        let written = outputs.iter().map(|output| (output.spec(), Source::Stored(output.storage())));
        let operands = inputs.iter().map(|input| (input.spec(), input.source())).chain(written);
        let (specs, places): (Vec<_>, Vec<_>) = operands.map(|(spec, source)| (spec, Place::of(spec, source))).unzip();
        let plan = self.plan(op, &specs[..inputs.len()], &specs[inputs.len()..])?;
        // SAFETY: a plan writes its scratch before reading it, and the caller vouches for the rest.
        unsafe {
            let scratch = self.allocate(context, plan.scratch_bytes()).map_err(|error| error.during(op.name()))?;
            plan.run(&places, Some(&scratch))
        }
    }

    /// How much memory is in use.
    fn memory_use(&self) -> MemoryUse;

    /// Returns pooled memory to the system, and restarts the peak from what is live.
    fn release_memory(&self);
}

/// Where an operand of a [`Plan`] is.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// What holds its elements.
    pub source: Source<'a>,
    /// The bytes before its element at index zero.
    pub offset: usize,
}

impl<'a> Place<'a> {
    /// Where the elements that `spec` describes are in `source`.
    #[inline(always)]
    pub fn of(spec: Spec<'_>, source: Source<'a>) -> Place<'a> {
        Place { source, offset: spec.layout.offset() * spec.dtype.size() }
    }
}

/// An operation that is ready to run, any number of times and from any thread.
pub trait Plan: Send + Sync {
    /// The working memory that a run needs.
    fn scratch_bytes(&self) -> usize;

    /// Computes the outputs from the inputs, which come first among `places`.
    ///
    /// # Safety
    ///
    /// The conditions of [`Backend::plan`] held when this was made. The places hold aligned elements of the dtypes and
    /// arrangements that were planned for, and the outputs are writable storage. Unless no scratch was asked for, there
    /// is at least that much. Nothing else uses the outputs or the scratch meanwhile. An output overlaps no other
    /// operand, except as [`apply_into`](crate::apply_into) allows.
    unsafe fn run(&self, places: &[Place<'_>], scratch: Option<&Storage>) -> Result<()>;
}
