//! Removes the steps of a trace that repeat earlier ones, and those whose results are never used.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use strida_core::op::{HasSpec, Op};
use strida_core::recent::Key;

use super::tape::{Action, Id, Read, Step, Tape, View};

pub(super) fn simplify(tape: &mut Tape) {
    forget_overwritten(tape);
    merge_repeats(tape);
    remove_unused(tape);
}

/// A write of all of a storage owes nothing to what was there. A scatter is left in place, where it is quicker.
fn forget_overwritten(tape: &mut Tape) {
    let mut steps = std::mem::take(&mut tape.steps);
    for step in steps.iter_mut().filter(|step| !matches!(step.op(), Some(Op::Scatter(_)))) {
        step.writes.iter_mut().filter(|write| tape.is_covered_by(&write.view)).for_each(|write| write.over = None);
    }
    tape.steps = steps;
}

fn merge_repeats(tape: &mut Tape) {
    let mut original: Vec<Id> = (0..tape.values.len()).collect();
    let mut seen = HashMap::<Vec<u64>, Vec<Id>>::new();
    tape.steps.retain_mut(|step| {
        for read in &mut step.reads {
            if let Read::View(view) = read {
                view.value = original[view.value];
            }
        }
        step.writes.iter_mut().flat_map(|write| &mut write.over).for_each(|over| *over = original[*over]);
        let Some(key) = describe(step) else { return true };
        let results = step.writes.iter().map(|write| write.view.value);
        match seen.entry(key) {
            Entry::Occupied(first) => {
                results.zip(first.get()).for_each(|(repeat, &first)| original[repeat] = first);
                false
            }
            Entry::Vacant(place) => {
                place.insert(results.collect());
                true
            }
        }
    });
    tape.outputs.iter_mut().for_each(|view| view.value = original[view.value]);
}

/// All that decides the results of `step`, if it applies an operation.
fn describe(step: &Step) -> Option<Vec<u64>> {
    fn place(view: &View) -> impl std::hash::Hash {
        (view.spec(), view.layout.offset())
    }
    let reads: Vec<_> = (step.reads.iter())
        .map(|read| match read {
            Read::View(view) => Ok((view.value, place(view))),
            Read::Scalar(constant) => Err(constant),
        })
        .collect();
    let writes: Vec<_> = step.writes.iter().map(|write| (write.over, place(&write.view))).collect();
    Some(Key::words_of((step.op()?, reads, writes)))
}

fn remove_unused(tape: &mut Tape) {
    let mut is_used = vec![false; tape.values.len()];
    tape.outputs.iter().for_each(|view| is_used[view.value] = true);
    tape.steps.reverse();
    tape.steps.retain(|step| {
        let stays = matches!(step.action, Action::Assume) || step.writes.iter().any(|write| is_used[write.view.value]);
        if stays {
            step.uses().for_each(|value| is_used[value] = true);
        }
        stays
    });
    tape.steps.reverse();
}
