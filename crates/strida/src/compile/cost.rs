//! Whether a trace is worth running again.

use strida_core::op::{HasSpec, Op};

use super::tape::{Step, Tape, View};

/// What replaying a step saves over making the eager call, in bytes that could be moved in the same time.
const CALL_BYTES: usize = 8 << 10;
/// What a [patch](super::captures::Patch) costs: this many calls, and this many passes over its memory.
const PATCH_CALLS: usize = 6;
const PATCH_PASSES: usize = 12;
/// The share of a function's traffic, as one part in this many, that is lost in the noise.
const NOISE: usize = 16;

/// Whether the function is faster as plain code, which writes in place what a trace gives as the outputs `written`.
pub(super) fn prefers_plain(trace: &Tape, written: &[View]) -> bool {
    let patch = |view: &View| PATCH_CALLS * CALL_BYTES + PATCH_PASSES.saturating_mul(view.layout.len());
    let step = |step| CALL_BYTES + traffic(step) / NOISE;
    written.iter().map(patch).fold(0, usize::saturating_add)
        > trace.steps.iter().map(step).fold(0, usize::saturating_add)
}

/// The bytes that `step` is sure to touch.
fn traffic(step: &Step) -> usize {
    let (reads, writes) = match step.op() {
        Some(Op::Gather(_)) => (&step.reads[1..], &step.writes[..]),
        Some(Op::Scatter(_)) => (&step.reads[1..], &[][..]),
        _ => (&step.reads[..], &step.writes[..]),
    };
    let specs = reads.iter().map(HasSpec::spec).chain(writes.iter().map(HasSpec::spec));
    specs.map(|spec| spec.layout.len() * spec.dtype.size()).fold(0, usize::saturating_add)
}
