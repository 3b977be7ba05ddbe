//! Where the values of a fused tape live. Those whose lives do not overlap share a *register* of working memory.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};

use smallvec::SmallVec;
use strida_core::{Context, Result, Storage};
use strida_threads::fork;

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

    // The size of each register. A free one is listed after its size, and a busy one after the last step that needs it.
    let mut registers: Vec<usize> = Vec::new();
    let (mut free, mut busy) = (BTreeSet::new(), BTreeSet::<(usize, usize)>::new());
    for (place, step) in tape.steps.iter().enumerate() {
        free.extend(busy.extract_if(..(place, 0), |_| true).map(|(_, register)| (registers[register], register)));
        for id in step.writes.iter().map(|write| first[write.view.value]) {
            assert!(matches!(tape.values[id].origin, Origin::Step), "inputs and constants are never written");
            homes[id].get_or_insert_with(|| {
                // The smallest that is large enough, or else the one that must grow least.
                let bytes = tape.values[id].bytes;
                let best = free.range((bytes, 0)..).next().or(free.last()).copied();
                let (size, register) = best.and_then(|best| free.take(&best)).unwrap_or_else(|| {
                    registers.push(0);
                    (0, registers.len() - 1)
                });
                registers[register] = size.max(bytes);
                busy.insert((last_step[id], register));
                Home::Register(register)
            });
        }
    }
    let of_values = first.iter().map(|&id| homes[id].clone()).collect();
    Homes { of_values, results, registers }
}

/// Working memory that the traces of one function pass from run to run.
///
/// It is a chain of sets. A run takes the first that no other run has, so none waits.
pub(super) struct Workspaces {
    set: Mutex<Vec<Storage>>,
    next: OnceLock<Box<Workspaces>>,
    /// The most bytes in a set that is kept. A larger one goes back to its context's pool.
    limit: usize,
}

/// One run's working memory, whose contents start unspecified.
pub(super) struct Workspace<'a> {
    set: MutexGuard<'a, Vec<Storage>>,
    is_kept: bool,
}

impl Workspaces {
    pub(super) fn new(limit: usize) -> Workspaces {
        Workspaces { set: Mutex::default(), next: OnceLock::new(), limit }
    }

    /// Storage in `context` of at least each of `sizes`.
    pub(super) fn take(&self, context: &Context, sizes: &[usize]) -> Result<Workspace<'_>> {
        let mut link = self;
        let mut set = loop {
            match link.set.try_lock() {
                Ok(set) => break set,
                Err(TryLockError::Poisoned(set)) => break set.into_inner(),
                Err(TryLockError::WouldBlock) => {
                    let _hold = fork::hold();
                    link = link.next.get_or_init(|| Box::new(Workspaces::new(self.limit)));
                }
            }
        };
        let suits = |(storage, &bytes): (&Storage, &usize)| storage.size() >= bytes && storage.context() == context;
        let is_kept =
            (set.len() >= sizes.len() && set.iter().zip(sizes).all(suits)) || self.grow(&mut set, context, sizes)?;
        Ok(Workspace { set, is_kept })
    }

    /// Gives back the sets that are not in use.
    pub(super) fn release(&self) {
        let links = std::iter::successors(Some(self), |link| link.next.get().map(Box::as_ref));
        links.flat_map(|link| link.set.try_lock()).for_each(|mut set| set.clear());
    }

    /// Makes `set` suit `sizes`, and tells whether it is still small enough to keep. After an error it is empty.
    #[inline(never)]
    #[expect(unsafe_code, reason = "every step writes its results before a later one reads them")]
    fn grow(&self, set: &mut Vec<Storage>, context: &Context, sizes: &[usize]) -> Result<bool> {
        // Sizes only grow, so that runs of different shapes settle on one set.
        let mut ample = SmallVec::<[usize; 16]>::from_slice(sizes);
        for (place, storage) in set.drain(..).enumerate() {
            match ample.get_mut(place) {
                Some(bytes) => *bytes = storage.size().max(*bytes),
                None => ample.push(storage.size()),
            }
        }
        let allocate = |sizes: &[usize]| {
            // SAFETY: nothing reads a register before a step has written it.
            sizes.iter().map(|&bytes| unsafe { context.allocate(context, bytes) }).collect::<Result<_>>()
        };
        *set = allocate(&ample).or_else(|_| allocate(sizes))?;
        // A device's storage also remembers the faults of the run that wrote it, so each run takes its own from the pool.
        Ok(context.is_host() && set.iter().map(Storage::size).sum::<usize>() <= self.limit)
    }
}

impl Workspace<'_> {
    #[inline(always)]
    pub(super) fn storages(&self) -> &[Storage] {
        &self.set
    }
}

impl Drop for Workspace<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.is_kept {
            self.set.clear();
        }
    }
}
