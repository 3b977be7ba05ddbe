//! Whether a trace is worth running.

use strida_core::op::{HasSpec, Op};

use super::tape::{Origin, Step, Tape};

/// The bytes whose copy costs about what the calls of plain code do.
const SLIGHT: usize = 32 << 10;
/// The largest share of a function's traffic, as one part in this many, that copies may add before it runs as plain code.
const SHARE: usize = 16;

/// Whether the function is faster as plain code, given that its last `written` outputs go back to where they came from.
///
/// Plain code writes part of an array in place. A trace writes a copy of all of it, so that a failed call changes nothing.
pub(super) fn prefers_plain(trace: &Tape, written: usize) -> bool {
    let mut is_given: Vec<_> = trace.values.iter().map(|value| !matches!(value.origin, Origin::Step)).collect();
    for write in trace.steps.iter().flat_map(|step| &step.writes) {
        is_given[write.view.value] = write.over.is_some_and(|over| is_given[over]);
    }
    let patched = trace.outputs.iter().rev().take(written).filter(|view| is_given[view.value]);
    let copied: usize = patched.map(|view| trace.values[view.value].bytes).sum();
    copied > SLIGHT.max(trace.steps.iter().map(traffic).fold(0, usize::saturating_add) / SHARE)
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
