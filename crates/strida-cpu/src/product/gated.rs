//! A small operand on a large one, such as a gate on a quantum state or a colour matrix on an image.
//!
//! There is so little arithmetic that packing would take most of the time, so both the large operand and the result are
//! passed over once, where they lie. The result's innermost axes fill a vector, if the large operand has them close too.

use std::ops::Range;

use strida_core::Result;
use strida_gemm::{Gate, GateLayout};

use super::problem::{A, B, Index, Indices, OUT, Problem, Role};
use crate::axes::take_digit;
use crate::task::{BYTE_COST, Job, Split, Task};

/// The most rows, and the most steps along k. With more, the arithmetic repays packing.
const MAX_SIDE: usize = 16;
/// The fewest columns for each lane, which repay spreading the small operand.
const MIN_COLUMNS: usize = 16;
/// The vectors of the large operand in a unit of work. More share the cost of starting one, and leave the nearest cache.
const UNIT_VECTORS: usize = 256;
const _: () = assert!(UNIT_VECTORS >= 2 * MAX_SIDE, "a unit holds both of two steps that overlap");

/// An axis that vectors step along `step` indices at a time. The last step overlaps the one before, to stay inside.
#[derive(Clone, Copy)]
struct Walk {
    index: Index,
    step: usize,
}

impl Walk {
    fn of(index: Index) -> Walk {
        Walk { index, step: 1 }
    }

    fn len(&self) -> usize {
        self.index.len.div_ceil(self.step)
    }

    /// The offsets, in bytes, of step `number` in two `operands`.
    fn offsets(&self, number: usize, operands: [usize; 2], size: usize) -> [isize; 2] {
        let start = (number * self.step).min(self.index.len - self.step);
        operands.map(|operand| (start * size) as isize * self.index.strides[operand])
    }
}

/// The offsets in two `operands` of every combination of some steps of each walk, in row-major order.
fn table(walks: impl IntoIterator<Item = (Walk, Range<usize>)>, operands: [usize; 2], size: usize) -> Vec<[isize; 2]> {
    walks.into_iter().fold(vec![[0; 2]], |outer, (walk, steps)| {
        let own = || steps.clone().map(|number| walk.offsets(number, operands, size));
        outer.iter().flat_map(|base| own().map(move |own| [base[0] + own[0], base[1] + own[1]])).collect()
    })
}

fn whole(walk: &Walk) -> (Walk, Range<usize>) {
    (*walk, 0..walk.len())
}

pub(super) struct Gated {
    gate: Gate,
    size: usize,
    /// Whether the large operand is the first.
    swaps: bool,
    /// The axes outside a unit. Along the last, each unit takes `stretch` steps, and the last unit all that are left.
    outer: Vec<Walk>,
    stretch: usize,
    /// The places of a unit, and of a last one.
    places: [Vec<[isize; 2]>; 2],
    split: Split,
}

impl Gated {
    pub(super) fn plan(problem: &Problem, threads: usize) -> Option<Gated> {
        let (room, size) = (Gate::lanes(problem.dtype)?, problem.dtype.size());
        let swaps = problem.len(Role::Rows) > problem.len(Role::Columns);
        let problem = if swaps { problem.clone().swapped() } else { problem.clone() };
        let [batch, m, n, k] = Role::ALL.map(|role| problem.len(role));
        if batch > 1 || m < 2 || m.max(k) > MAX_SIDE || n < MIN_COLUMNS * room {
            return None;
        }

        let (mut walks, mut lanes): (Vec<_>, _) =
            (problem.kept.iter().copied().map(Walk::of).collect(), Indices::new());
        let (mut used, mut span) = (1, 1);
        while let Some(walk) = walks.last_mut() {
            let stride = walk.index.strides[B].unsigned_abs();
            let near = (room - span).checked_div(stride).map_or(room, |more| more + 1);
            walk.step = walk.index.len.min(room / used).min(near);
            lanes.insert(0, Index { len: walk.step, ..walk.index });
            (used, span) = (used * walk.step, span + (walk.step - 1) * stride);
            if walk.step < walk.index.len {
                break;
            }
            walks.pop();
        }
        if 2 * used < room {
            return None;
        }
        let (rows, mut outer): (Vec<_>, Vec<_>) = walks.into_iter().partition(|walk| walk.index.role() == Role::Rows);
        let singly =
            |indices: &[Index], operands| table(indices.iter().map(|&index| whole(&Walk::of(index))), operands, size);
        let (lanes, steps) = (singly(&lanes, [A, B]), singly(&problem.summed, [A, B]));
        let rows = table(rows.iter().map(whole), [A, OUT], size);

        // A unit has whole axes and a stretch of the next. That is at least two steps, so an overlap stays within a unit.
        let most = UNIT_VECTORS / k;
        let (mut cut, mut inside) = (outer.len() - 1, 1);
        while cut > 0 && inside * outer[cut].len() <= most / 2 {
            (inside, cut) = (inside * outer[cut].len(), cut - 1);
        }
        let (inner, len) = (outer.split_off(cut + 1), outer[cut].len());
        let stretch = (most / inside).min(len);
        let places = [0..stretch, (len / stretch - 1) * stretch..len]
            .map(|steps| table([(outer[cut], steps)].into_iter().chain(inner.iter().map(whole)), [B, OUT], size));
        let units = outer[..cut].iter().map(Walk::len).product::<usize>() * (len / stretch);
        let split = Split::new(units, places[0].len() * rows.len() * (2 + k / 2) * room * size * BYTE_COST, threads);
        let gate = Gate::new(problem.dtype, GateLayout { lanes: &lanes, rows: &rows, steps: &steps });
        Some(Gated { gate, size, swaps, outer, stretch, places, split })
    }

    /// The offsets of a unit in the large operand and the result, and its places from there.
    fn unit(&self, mut number: usize) -> ([isize; 2], &[[isize; 2]]) {
        let (cut, others) = self.outer.split_last().expect("there is a cut");
        let stretches = cut.len() / self.stretch;
        let stretch = take_digit(&mut number, stretches);
        let is_last = stretch + 1 == stretches;
        let mut offsets = cut.offsets(if is_last { 0 } else { stretch * self.stretch }, [B, OUT], self.size);
        for walk in others.iter().rev() {
            let own = walk.offsets(take_digit(&mut number, walk.len()), [B, OUT], self.size);
            offsets = [offsets[0] + own[0], offsets[1] + own[1]];
        }
        (offsets, &self.places[usize::from(is_last)])
    }
}

impl Task for Gated {
    fn scratch_bytes(&self) -> usize {
        self.gate.weight_bytes()
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let (small, large) = (inputs[usize::from(self.swaps)], inputs[usize::from(!self.swaps)]);
        // SAFETY: the tables describe the operands, and no two units share an element of the result.
        unsafe {
            self.gate.spread(small.get(), scratch.get());
            self.split.run(pool, |_, claims| {
                for ([from, to], places) in claims.flatten().map(|number| self.unit(number)) {
                    self.gate.run(scratch.get(), places, large.get().offset(from), outputs[0].get().offset(to));
                }
            });
        }
        Ok(())
    }
}
