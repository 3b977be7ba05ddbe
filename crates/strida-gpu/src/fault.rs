//! Errors that depend on values, which a kernel finds long after the call that queued it has returned.
//!
//! A job whose kernels check their values has an [`Outcome`], which is settled when its batch has run. Each block has
//! the [`Doubts`] of all that it was computed from, and reading it reports the first that proved true.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use strida_core::op::BinaryOp;
use strida_core::{DType, Error, PerAxis, Result, error};

use crate::device::{ALIGNMENT, NAME};
use crate::view::View;

/// A record is four words: whether there was a fault, its code, and the two halves of an index.
pub(crate) const RECORD_BYTES: usize = 16;
/// The code of an index out of range is this plus its axis. Lower ones are places in [`BinaryOp::ALL`].
pub(crate) const INDEX_CODE: u32 = 256;

/// What a job's checks found.
pub(crate) struct Outcome {
    found: OnceLock<Result<()>>,
    /// The dtype and shape of each of the job's stored inputs, for an error to list.
    operands: Vec<(DType, PerAxis<usize>)>,
}

impl Outcome {
    pub(crate) fn new(inputs: &[View]) -> Arc<Outcome> {
        let stored = inputs.iter().filter(|input| input.block().is_some());
        Arc::new(Outcome {
            found: OnceLock::new(),
            operands: stored.map(|input| (input.dtype, input.shape.clone())).collect(),
        })
    }

    fn settle(&self, found: impl FnOnce() -> Result<()>) {
        let operands = self.operands.iter().map(|(dtype, shape)| format!("{dtype}{shape:?}"));
        self.found.get_or_init(|| found().map_err(|error| error.with_joined(", ", operands)));
    }
}

/// What settles `outcomes` once a copy of their `records` has been mapped.
pub(crate) fn settler(
    records: wgpu::Buffer,
    outcomes: Vec<Arc<Outcome>>,
) -> impl FnOnce(Result<(), wgpu::BufferAsyncError>) {
    /// Leaves no reader waiting, whatever becomes of the batch.
    struct Unsettled(Vec<Arc<Outcome>>);
    impl Drop for Unsettled {
        fn drop(&mut self) {
            for outcome in &self.0 {
                outcome.settle(|| Err(error!(Device, NAME, "the device was lost before it checked the values")));
            }
        }
    }
    let outcomes = Unsettled(outcomes);
    move |mapped| {
        let (outcomes, bytes) = (outcomes, mapped.ok().and_then(|()| records.get_mapped_range(..).ok()));
        for (outcome, record) in outcomes.0.iter().zip(bytes.iter().flat_map(|bytes| bytes.chunks(ALIGNMENT))) {
            outcome.settle(|| decode(bytemuck::pod_read_unaligned(&record[..RECORD_BYTES])));
        }
    }
}

fn decode([is_raised, code, low, high]: [u32; 4]) -> Result<()> {
    if is_raised == 0 {
        return Ok(());
    }
    Err(match code.checked_sub(INDEX_CODE) {
        Some(axis) => Error::out_of_range(i64::from(high) << 32 | i64::from(low), axis as usize),
        None => {
            let op = BinaryOp::ALL[code as usize];
            Error::integer_fault(op.name(), op.fault().expect("only such an operation is checked"))
        }
    })
}

#[derive(Clone)]
struct Doubt {
    outcome: Arc<Outcome>,
    /// Present if the fault spoilt only a write in place. That is reported once, since the rest of the memory is sound.
    is_reported: Option<Arc<AtomicBool>>,
}

impl Doubt {
    fn is_over(&self) -> bool {
        matches!(self.outcome.found.get(), Some(Ok(())))
            || self.is_reported.as_ref().is_some_and(|flag| flag.load(Relaxed))
    }

    fn identity(&self) -> (*const Outcome, Option<*const AtomicBool>) {
        (Arc::as_ptr(&self.outcome), self.is_reported.as_ref().map(Arc::as_ptr))
    }
}

/// The checks that some values depend on, and that have not been seen to pass. The earliest is first.
#[derive(Clone, Default)]
pub(crate) struct Doubts(SmallVec<[Doubt; 1]>);

impl Doubts {
    pub(crate) fn of(outcome: Arc<Outcome>) -> Doubts {
        Doubts(SmallVec::from_buf([Doubt { outcome, is_reported: None }]))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of `other`, and forgets those that no longer matter.
    pub(crate) fn join(&mut self, other: &Doubts) {
        let mut known: Vec<_> = self.0.iter().map(Doubt::identity).collect();
        known.sort_unstable();
        self.0.extend(other.0.iter().filter(|doubt| known.binary_search(&doubt.identity()).is_err()).cloned());
        self.0.retain(|doubt| !doubt.is_over());
        // No read gets past a fault that is reported every time.
        let is_final = |doubt: &Doubt| doubt.is_reported.is_none() && matches!(doubt.outcome.found.get(), Some(Err(_)));
        if let Some(last) = self.0.iter().position(is_final) {
            self.0.truncate(last + 1);
        }
    }

    /// The same doubts, each to be reported only once.
    pub(crate) fn once(mut self) -> Doubts {
        self.0.iter_mut().for_each(|doubt| _ = doubt.is_reported.get_or_insert_default());
        self
    }

    /// The first fault that is still to be reported. Every batch that these depend on has run.
    pub(crate) fn verdict(&self) -> Result<()> {
        for Doubt { outcome, is_reported } in &self.0 {
            if let Err(fault) = outcome.found.wait()
                && is_reported.as_ref().is_none_or(|flag| !flag.swap(true, Relaxed))
            {
                return Err(fault.clone());
            }
        }
        Ok(())
    }
}
