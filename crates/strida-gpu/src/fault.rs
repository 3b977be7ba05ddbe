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
use crate::shader::bounds;
use crate::view::View;

/// A record starts with four words: whether there was a fault, its code, and the two halves of an index. The rest is
/// for [`bounds`].
pub(crate) const RECORD_BYTES: usize = 48;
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
        self.found.get_or_init(|| found().map_err(|error| error.with_joined(", ", operands).late()));
    }
}

/// What settles `outcomes` once a copy of their `records` has been mapped. A stray index is the device's `loss`.
pub(crate) fn settler(
    records: wgpu::Buffer,
    outcomes: Vec<Arc<Outcome>>,
    loss: Arc<OnceLock<String>>,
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
            let [is_raised, code, low, high, rest @ ..]: [u32; 12] =
                bytemuck::pod_read_unaligned(&record[..RECORD_BYTES]);
            if let Some(finding) = bounds::finding(rest) {
                _ = loss.set(finding);
            }
            outcome.settle(|| decode([is_raised, code, low, high]));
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
    /// Present if the fault only stopped a write in place. That is reported once, since the values are sound.
    is_reported: Option<Arc<AtomicBool>>,
    /// The check of the write that brought the doubt here. If that failed, nothing doubtful was written.
    gate: Option<Arc<Outcome>>,
}

impl Doubt {
    fn is_over(&self) -> bool {
        matches!(self.outcome.found.get(), Some(Ok(())))
            || self.is_reported.as_ref().is_some_and(|flag| flag.load(Relaxed))
            || self.gate.as_ref().is_some_and(|gate| matches!(gate.found.get(), Some(Err(_))))
    }

    /// Whether every read is known to stop at it.
    fn is_final(&self) -> bool {
        matches!(self.outcome.found.get(), Some(Err(_)))
            && self.is_reported.is_none()
            && self.gate.as_ref().is_none_or(|gate| matches!(gate.found.get(), Some(Ok(()))))
    }

    fn identity(&self) -> impl Ord + use<> {
        (Arc::as_ptr(&self.outcome), self.is_reported.as_ref().map(Arc::as_ptr), self.gate.as_ref().map(Arc::as_ptr))
    }
}

/// The checks that some values depend on, and that have not been seen to pass. The earliest is first.
#[derive(Clone, Default)]
pub(crate) struct Doubts(SmallVec<[Doubt; 1]>);

impl Doubts {
    pub(crate) fn of(outcome: Arc<Outcome>) -> Doubts {
        Doubts(SmallVec::from_buf([Doubt { outcome, is_reported: None, gate: None }]))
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
        if let Some(last) = self.0.iter().position(Doubt::is_final) {
            self.0.truncate(last + 1);
        }
    }

    /// What a write in place of values with these doubts leaves, if it writes nothing when its own `check` fails.
    pub(crate) fn behind(mut self, check: &Arc<Outcome>) -> Doubts {
        for doubt in self.0.iter_mut().filter(|doubt| doubt.is_reported.is_none()) {
            doubt.gate.get_or_insert_with(|| Arc::clone(check));
        }
        self.0.push(Doubt { outcome: Arc::clone(check), is_reported: Some(Arc::default()), gate: None });
        self
    }

    /// The first fault that is still to be reported. Every batch that these depend on has run.
    pub(crate) fn verdict(&self) -> Result<()> {
        for Doubt { outcome, is_reported, gate } in &self.0 {
            if let Err(fault) = outcome.found.wait()
                && gate.as_ref().is_none_or(|gate| gate.found.wait().is_ok())
                && is_reported.as_ref().is_none_or(|flag| !flag.swap(true, Relaxed))
            {
                return Err(fault.clone());
            }
        }
        Ok(())
    }
}
