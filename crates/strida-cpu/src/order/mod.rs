//! Sorting, selecting, searching and counting, as tasks over the kernels of `strida-sort`.

mod tiles;

use strida_core::op::order::Order;
use strida_core::{Result, Spec};
use strida_sort::{Goal, Histogram, Search, Sorter, Team};

use crate::task::{Address, Job, Split, Task};

/// The picoseconds that one step of one binary search takes.
const PROBE_COST: usize = 1000;
/// The searches that a thread claims together. Fewer would not hide each other's cache misses.
const SEARCHES: usize = 256;

pub(crate) fn plan(op: Order, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    let Spec { dtype, layout } = inputs[0];
    let along = |axis: usize, descending, goal| -> Box<dyn Task> {
        let sorter = Sorter { dtype, len: layout.shape()[axis], descending, goal };
        Box::new(tiles::Tiles::new(sorter, inputs[0], outputs, axis, threads))
    };
    Ok(match op {
        Order::Sort { axis, descending, stable } => along(axis, descending, Goal::Values { stable }),
        Order::Argsort { axis, descending } => along(axis, descending, Goal::Positions),
        Order::TopK { axis, k, descending } => along(axis, descending, Goal::First(k)),
        Order::Select { axis } => along(axis, false, Goal::Ranks(inputs[1].layout.len())),
        Order::Search { after_equals } => {
            let search = Search { dtype, len: layout.len(), stride: layout.strides()[0], after_equals };
            let (count, steps) = (inputs[1].layout.len(), (search.len + 2).ilog2() as usize);
            let split = Split::new(count.div_ceil(SEARCHES), SEARCHES * steps * PROBE_COST, threads);
            Box::new(Searches { search, count, split })
        }
        Order::Count { bins } => Box::new(Histogram { dtype, len: layout.len(), bins }),
    })
}

/// The address `bytes` after `address`.
fn after(address: Address, bytes: usize) -> Address {
    Address::new(address.get().wrapping_add(bytes))
}

struct Searches {
    search: Search,
    count: usize,
    split: Split,
}

impl Task for Searches {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        self.split.run(pool, |_, claims| {
            for claim in claims {
                let (start, end) = (claim.start * SEARCHES, self.count.min(claim.end * SEARCHES));
                let values = after(inputs[1], start * self.search.dtype.size());
                // SAFETY: the values and their places are contiguous, and these are this thread's alone.
                unsafe { self.search.run(inputs[0], values, after(outputs[0], start * size_of::<i64>()), end - start) };
            }
        });
        Ok(())
    }
}

impl Task for Histogram {
    fn scratch_bytes(&self) -> usize {
        Histogram::scratch_bytes(self)
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let team = Team { pool, threads: pool.threads() };
        // SAFETY: the operands are the dense vectors that were planned for.
        unsafe { Histogram::run(self, team, inputs[0], inputs.get(1).copied(), outputs[0], scratch) };
        Ok(())
    }
}
