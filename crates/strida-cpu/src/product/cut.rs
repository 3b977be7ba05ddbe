//! Chooses the box of a contraction's index space that is packed and multiplied at once.
//!
//! A box takes some indices of every axis. It grows by doubling whichever axis most lowers an estimate of the time spent
//! on moving data, which favours sides of equal length, long runs in memory, and operands that need no copy. It does not
//! depend on the number of threads, and so neither does the order of any sum.

use std::cmp::Reverse;

use strida_core::PerAxis;
use strida_simd::CACHE_LINE;

use super::problem::{A, B, Index, OUT, Problem, Role};
use crate::blocks::even_step;

/// The most bytes of an operand in a box.
const MAX_BYTES: usize = 2 << 20;
/// Up to this many bytes, the operands' boxes stay in the first-level cache together.
const NEAR_BYTES: usize = 32 << 10;

// The estimate's unit is the time to copy a byte within that cache.
/// Reading or writing a byte where it lies.
const FETCH_COST: f64 = 2.0;
/// Starting a run there.
const RUN_COST: f64 = 4.0 * CACHE_LINE as f64;
/// Passing a byte through a buffer, for each doubling of the boxes beyond `NEAR_BYTES`.
const SPILL_COST: f64 = 0.3;
/// Starting a box.
const BOX_COST: f64 = 8192.0;
/// Starting a matrix of a batch, or a row of one.
const START_COST: f64 = 256.0;

/// An axis, and how much of it a box takes. The last box along it may take less.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub(super) index: Index,
    pub(super) extent: usize,
}

impl Cut {
    pub(super) fn pieces(&self) -> usize {
        self.index.len.div_ceil(self.extent)
    }
}

/// The elements of a box along the axes of one role.
pub(super) fn volume(cuts: &[Cut], role: Role) -> usize {
    cuts.iter().filter(|cut| cut.index.role() == role).map(|cut| cut.extent).product()
}

/// Every axis, by role in the order of [`Role::ALL`], and within a role outermost first.
pub(super) fn choose(problem: &Problem, size: usize) -> PerAxis<Cut> {
    let mut cuts = PerAxis::new();
    for role in Role::ALL {
        let start = cuts.len();
        cuts.extend(problem.indices().filter(|index| index.role() == role).map(|index| Cut { index, extent: 1 }));
        let lead = lead(problem, role);
        cuts[start..].sort_by_key(|cut| Reverse(cut.index.step(lead)));
    }
    let model = Model::new(&cuts, size);
    let mut best = (model.cost(&cuts).expect("one element fits"), cuts.clone());
    // A step may raise the cost, as when it makes an operand need a buffer, and yet lead on to a lower one.
    loop {
        let doubled = |axis: usize| {
            let Cut { index, extent } = cuts[axis];
            cuts[axis].extent = index.len.min(2 * extent);
            let cost = (extent < index.len).then(|| model.cost(&cuts)).flatten();
            let wider = std::mem::replace(&mut cuts[axis].extent, extent);
            cost.map(|cost| (cost, axis, wider))
        };
        let Some((cost, axis, extent)) = (0..best.1.len()).rev().filter_map(doubled).min_by(|a, b| a.0.total_cmp(&b.0))
        else {
            break;
        };
        cuts[axis].extent = extent;
        if cost <= best.0 {
            best = (cost, cuts.clone());
        }
    }
    let (_, mut cuts) = best;
    for Cut { index, extent } in &mut cuts {
        *extent = even_step(index.len, *extent, (CACHE_LINE / size).min(*extent));
    }
    cuts
}

/// The operand whose order of axes a side follows: one that is densest along that side, or else the larger.
fn lead(problem: &Problem, role: Role) -> usize {
    let [first, second] = match role {
        Role::Batch => [problem.larger(A, B), OUT],
        Role::Rows => [A, OUT],
        Role::Columns => [B, OUT],
        Role::Depth => [A, B],
    };
    match [first, second].map(|operand| problem.densest(operand) == Some(role)) {
        [true, false] => first,
        [false, true] => second,
        _ => problem.larger(first, second),
    }
}

/// Estimates the time that a choice of box spends on moving data.
struct Model {
    size: usize,
    /// The axes of each operand, densest first.
    orders: [PerAxis<usize>; 3],
}

impl Model {
    fn new(cuts: &[Cut], size: usize) -> Model {
        let order = |operand: usize| {
            let mut axes: PerAxis<_> = (0..cuts.len()).filter(|&axis| cuts[axis].index.strides[operand] != 0).collect();
            axes.sort_by_key(|&axis| cuts[axis].index.step(operand));
            axes
        };
        Model { size, orders: [A, B, OUT].map(order) }
    }

    /// The cost for each multiplication, unless the box is too large.
    fn cost(&self, cuts: &[Cut]) -> Option<f64> {
        let sides @ [batch, m, n, k] = Role::ALL.map(|role| volume(cuts, role));
        let bytes = [m * k, k * n, m * n].map(|len| batch * len * self.size);
        if bytes.iter().any(|&bytes| bytes > MAX_BYTES) {
            return None;
        }
        let spill = SPILL_COST * (bytes.iter().sum::<usize>() as f64 / NEAR_BYTES as f64).log2().max(0.0);
        let layers = cuts
            .iter()
            .filter(|cut| cut.index.role() == Role::Depth)
            .map(|cut| cut.index.len as f64 / cut.extent as f64);
        let layers: f64 = layers.product();
        let moving = |operand: usize| {
            let mut run = self.size;
            for cut in self.orders[operand].iter().map(|&axis| cuts[axis]) {
                run *= cut.extent;
                if cut.extent < cut.index.len {
                    break;
                }
            }
            let visit =
                FETCH_COST + RUN_COST / run as f64 + if needs_buffer(cuts, operand) { 1.0 + spill } else { 0.0 };
            // The sums stay in their buffer from layer to layer.
            bytes[operand] as f64 * (spill + if operand == OUT { 1.0 + visit / layers } else { visit })
        };
        let total = BOX_COST + START_COST * (batch * (1 + m / 4)) as f64 + moving(A) + moving(B) + moving(OUT);
        Some(total / sides.iter().product::<usize>() as f64)
    }
}

/// Whether some side of an operand's box has no single stride.
pub(super) fn needs_buffer(cuts: &[Cut], operand: usize) -> bool {
    let [rows, columns] = Role::sides(operand);
    let active = cuts.iter().filter(|cut| cut.extent > 1 && [Role::Batch, rows, columns].contains(&cut.index.role()));
    active.clone().zip(active.skip(1)).any(|(outer, inner)| {
        let next = inner.index.strides[operand].wrapping_mul(inner.extent as isize);
        outer.index.role() == inner.index.role() && outer.index.strides[operand] != next
    })
}
