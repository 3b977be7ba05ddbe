//! Chooses the box of a contraction's index space that is packed and multiplied at once.
//!
//! A box takes some indices of every axis. It first grows until each operand is read in runs of whole cache lines, and
//! then towards a cube. It does not depend on the number of threads, and so neither does the order of any sum.

use std::cmp::Reverse;

use strida_core::PerAxis;
use strida_simd::CACHE_LINE;

use super::problem::{A, B, Index, OUT, Problem, Role};
use crate::blocks::even_step;

/// The run that a box should have in each operand. Longer ones suit memory, and leave less freedom for its shape.
const RUN_BYTES: usize = 8 * CACHE_LINE;
/// An operand's part of a box may take this much for each time that its elements are used...
const BYTES_PER_USE: usize = 4 << 10;
/// ...or this much, which shares the cost of starting a box and still fits the first-level cache...
const MIN_BYTES: usize = 16 << 10;
/// ...but no more than this. More would spread the cost of packing further, and leave the caches.
const MAX_BYTES: usize = 2 << 20;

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
    let mut growth = Growth { cuts, size, limits: [0; 3] };
    growth.limits = [Role::Columns, Role::Rows, Role::Depth]
        .map(|role| problem.len(role).saturating_mul(BYTES_PER_USE).clamp(MIN_BYTES, MAX_BYTES));
    for run in [CACHE_LINE, RUN_BYTES] {
        for operand in [A, B, OUT] {
            while growth.short_axis(operand, run).is_some_and(|axis| growth.double(axis)) {}
        }
    }
    let mut sides = vec![Role::Columns, Role::Depth, Role::Rows];
    while let Some(side) = (0..sides.len()).min_by_key(|&side| volume(&growth.cuts, sides[side])) {
        if !growth.widen(sides[side]) {
            sides.remove(side);
        }
    }
    while growth.bytes().iter().all(|&bytes| 2 * bytes <= MIN_BYTES) && growth.widen(Role::Batch) {}
    for Cut { index, extent } in &mut growth.cuts {
        *extent = even_step(index.len, *extent, (CACHE_LINE / size).min(*extent));
    }
    growth.cuts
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

struct Growth {
    cuts: PerAxis<Cut>,
    size: usize,
    /// The most bytes of each operand in a box.
    limits: [usize; 3],
}

impl Growth {
    /// The bytes of each operand in the box.
    fn bytes(&self) -> [usize; 3] {
        let batch = volume(&self.cuts, Role::Batch) * self.size;
        [A, B, OUT]
            .map(|operand| Role::sides(operand).iter().fold(batch, |bytes, &role| bytes * volume(&self.cuts, role)))
    }

    /// Doubles the box along `axis`, unless that passes a limit.
    fn double(&mut self, axis: usize) -> bool {
        let Cut { index, extent } = self.cuts[axis];
        self.cuts[axis].extent = index.len.min(2 * extent);
        let fits = self.bytes().iter().zip(self.limits).all(|(&bytes, limit)| bytes <= limit);
        if !fits {
            self.cuts[axis].extent = extent;
        }
        fits
    }

    /// Doubles the box along the innermost axis of `role` that it does not cover.
    fn widen(&mut self, role: Role) -> bool {
        let axis = self.cuts.iter().rposition(|cut| cut.index.role() == role && cut.extent < cut.index.len);
        axis.is_some_and(|axis| self.double(axis))
    }

    /// The axis that keeps an operand's runs shorter than `bytes`.
    fn short_axis(&self, operand: usize, bytes: usize) -> Option<usize> {
        let open = self.cuts.iter().enumerate().filter(|(_, cut)| cut.extent < cut.index.len);
        let (axis, cut) = open.min_by_key(|(_, cut)| cut.index.step(operand))?;
        (cut.index.step(operand).saturating_mul(cut.extent * self.size) < bytes).then_some(axis)
    }
}
