//! Where the values of a fused tape live. Those whose lives do not overlap share a *register* of working memory.

use std::sync::{Mutex, PoisonError};

use strida_core::{Context, Result, Storage};

use super::tape::{Id, Origin, Tape};

#[derive(Clone)]
pub(super) enum Home {
    Input(usize),
    Constant(Storage),
    /// Storage that is returned, or that the caller supplies.
    Result(usize),
    Register(usize),
}

pub(super) struct Homes {
    /// `None` for a value that is never used.
    pub(super) of_values: Vec<Option<Home>>,
    /// The bytes of each result.
    pub(super) results: Vec<usize>,
    /// The bytes of each register.
    pub(super) registers: Vec<usize>,
}

pub(super) fn assign(tape: &Tape) -> Homes {
    // Values that are written over one another are one storage, which the first of them stands for.
    let mut first: Vec<Id> = (0..tape.values.len()).collect();
    let mut last_step = vec![0; tape.values.len()];
    for (place, step) in tape.steps.iter().enumerate() {
        for write in &step.writes {
            first[write.view.value] = write.over.map_or(write.view.value, |over| first[over]);
        }
        step.uses().chain(step.writes.iter().map(|write| write.view.value)).for_each(|id| last_step[first[id]] = place);
    }
    let given = |origin: &Origin| match origin {
        Origin::Input(index) => Some(Home::Input(*index)),
        Origin::Constant(storage) => Some(Home::Constant(storage.clone())),
        Origin::Step => None,
    };
    let mut homes: Vec<_> = tape.values.iter().map(|value| given(&value.origin)).collect();

    let mut results = Vec::new();
    for id in tape.outputs.iter().map(|view| first[view.value]) {
        homes[id].get_or_insert_with(|| {
            results.push(tape.values[id].bytes);
            Home::Result(results.len() - 1)
        });
    }

    // The size of each register, and the last step that needs what it holds now.
    let mut registers: Vec<(usize, usize)> = Vec::new();
    for (place, step) in tape.steps.iter().enumerate() {
        for id in step.writes.iter().map(|write| first[write.view.value]) {
            assert!(matches!(tape.values[id].origin, Origin::Step), "inputs and constants are never written");
            homes[id].get_or_insert_with(|| {
                // The smallest that is large enough, or else the one that must grow least.
                let bytes = tape.values[id].bytes;
                let free = (0..registers.len()).filter(|&register| registers[register].1 < place);
                let best =
                    free.min_by_key(|&register| (registers[register].0 < bytes, registers[register].0.abs_diff(bytes)));
                let register = best.unwrap_or_else(|| {
                    registers.push((0, 0));
                    registers.len() - 1
                });
                registers[register] = (registers[register].0.max(bytes), last_step[id]);
                Home::Register(register)
            });
        }
    }
    let of_values = first.iter().map(|&id| homes[id].clone()).collect();
    Homes { of_values, results, registers: registers.into_iter().map(|(bytes, _)| bytes).collect() }
}

/// Working memory that the traces of one function pass from run to run. Each run at one time has a set of its own.
pub(super) struct Workspaces {
    spare: Mutex<Vec<Vec<Storage>>>,
    /// The most bytes in a set that is kept. A larger one goes back to its context's pool.
    limit: usize,
}

impl Workspaces {
    pub(super) fn new(limit: usize) -> Workspaces {
        Workspaces { spare: Mutex::default(), limit }
    }

    /// Calls `run` with storage in `context` of at least each of `sizes`. Its contents are unspecified.
    #[inline(always)]
    pub(super) fn lend<T>(
        &self,
        context: &Context,
        sizes: &[usize],
        run: impl FnOnce(&[Storage]) -> Result<T>,
    ) -> Result<T> {
        if sizes.is_empty() {
            return run(&[]);
        }
        let set = self.take(context, sizes)?;
        let outcome = run(&set);
        if set.iter().map(Storage::size).sum::<usize>() <= self.limit {
            self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(set);
        }
        outcome
    }

    #[expect(unsafe_code, reason = "every step writes its results before a later one reads them")]
    fn take(&self, context: &Context, sizes: &[usize]) -> Result<Vec<Storage>> {
        let mut set = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        let suits = |(storage, &bytes): (&Storage, &usize)| storage.size() >= bytes && storage.context() == context;
        let kept = set.iter().zip(sizes).take_while(|&pair| suits(pair)).count();
        if kept < sizes.len() {
            // Sizes only grow, so that runs of different shapes settle on one set.
            let before: Vec<_> = set.drain(kept..).map(|storage| storage.size()).collect();
            for (place, &bytes) in sizes[kept..].iter().enumerate() {
                // SAFETY: nothing reads a register before a step has written it.
                set.push(unsafe { context.allocate(context, bytes.max(before.get(place).copied().unwrap_or(0))) }?);
            }
        }
        Ok(set)
    }
}
