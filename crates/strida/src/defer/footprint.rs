//! What an expression amounts to, known without walking it.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use smallvec::SmallVec;
use strida_core::op::{ElementOp, HasSpec};

use crate::Tensor;
use crate::arg::Held;

/// What an expression and all below it amounted to when it was recorded.
pub(super) struct Footprint {
    operations: Operations,
    /// In additions for each element. Where operands share work it is an estimate.
    pub(super) cost: usize,
    /// The identity and size of each storage that it keeps alive.
    held: SmallVec<[(usize, usize); 4]>,
}

/// How many additions `op` is worth for each element.
pub(super) fn cost(op: ElementOp, operands: &[Held]) -> usize {
    op.cost(operands[operands.len() - 1].term().spec().dtype)
}

impl Footprint {
    /// That of an operation that is being recorded.
    pub(super) fn of(op: ElementOp, operands: &[Held]) -> Footprint {
        let footprint = Footprint::forecast(op, operands);
        NEXT_NUMBER.set(footprint.operations.last + 1);
        footprint
    }

    /// What [`of`](Self::of) would give, for an operation that may never be recorded.
    pub(super) fn forecast(op: ElementOp, operands: &[Held]) -> Footprint {
        let (mut operations, mut cost, mut held) = (Operations::next(), cost(op, operands), SmallVec::new());
        let tensors = || operands.iter().filter_map(Held::tensor);
        let mut previous = None;
        for tensor in tensors() {
            // `x * x` computes `x` once, but each other view of it computes it again.
            let seen = tensor.data.pending().map(|node| (Arc::as_ptr(node), &tensor.layout));
            if let Some(node) = tensor.data.pending().filter(|_| std::mem::replace(&mut previous, seen) != seen) {
                let before = operations.len();
                let adds_axes = |other: &Tensor| other.rank() > tensor.rank();
                if tensor.layout == node.layout && !tensors().any(adds_axes) {
                    operations.share(&node.footprint.operations);
                } else {
                    operations.others += node.footprint.operations();
                }
                cost += node.footprint.cost * (operations.len() - before) / node.footprint.operations();
                held.extend_from_slice(&node.footprint.held);
            }
            held.extend(tensor.data.stored().map(|storage| (storage.id(), storage.size())));
        }
        held.sort_unstable();
        held.dedup();
        Footprint { operations, cost, held }
    }

    /// No fewer than the steps of a pass that computes it, and more than any expression within it has.
    pub(super) fn operations(&self) -> usize {
        self.operations.len()
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.held.iter().map(|&(_, size)| size).sum()
    }
}

/// Operations, of which the recent ones count once however often they are used, as each turn of a loop uses the last.
struct Operations {
    /// The number of the last. A thread numbers them in the order in which it records them.
    last: u64,
    /// Bit `i` stands for the one `i` before the last.
    recent: u128,
    /// How many more there are, each counted at every use.
    others: usize,
}

/// The numbers that a thread takes at once, so that its fusion does not depend on what other threads record.
const NUMBERS_PER_RUN: u64 = 1 << 24;

thread_local! {
    /// A multiple of [`NUMBERS_PER_RUN`] when the thread has none left.
    static NEXT_NUMBER: Cell<u64> = const { Cell::new(0) };
}

impl Operations {
    /// The one operation that this thread records next.
    fn next() -> Operations {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        if NEXT_NUMBER.get().is_multiple_of(NUMBERS_PER_RUN) {
            NEXT_NUMBER.set(RUNS.fetch_add(NUMBERS_PER_RUN, Relaxed) + 1);
        }
        Operations { last: NEXT_NUMBER.get(), recent: 1, others: 0 }
    }

    fn share(&mut self, earlier: &Operations) {
        let age = self.last.wrapping_sub(earlier.last);
        let recent = earlier.recent.unbounded_shl(age.try_into().unwrap_or(u32::MAX));
        self.recent |= recent;
        self.others += earlier.len() - recent.count_ones() as usize;
    }

    fn len(&self) -> usize {
        self.recent.count_ones() as usize + self.others
    }
}
