//! The table that cuts a block of a channelwise result into vectors.

use std::ops::Range;

use strida_threads::pieces;
use strida_window::{SLOTS, Slot, vector_bytes};

use super::problem::Problem;
use crate::blocks::offsets;

/// The vectors that cover one layer of a block.
pub(super) struct Slots {
    pub(super) groups: Vec<[Slot; SLOTS]>,
    /// The bytes of each that are results.
    pub(super) bytes: usize,
    /// The taps in a run of the kernel.
    pub(super) run: usize,
}

impl Slots {
    /// The slots of `block`, given the `taps` along `shared_axis` that they may share, and the steps of the source and of the target.
    pub(super) fn new(
        problem: &Problem,
        block: &[Range<usize>],
        shared_axis: usize,
        taps: &[isize],
        steps: [&[isize]; 2],
    ) -> Slots {
        let (width, len) = (vector_bytes() / problem.size(), block[shared_axis].len());
        let lanes = block.get(shared_axis + 1).map_or(width, |row| row.len().min(width));
        let is_even = taps.windows(2).all(|pair| pair[1] - pair[0] == problem.bytes(1, steps[0][shared_axis]));
        let shares = taps.len() > 1 && is_even && len >= SLOTS && 2 * len.next_multiple_of(SLOTS) <= 3 * len;
        let together = if shares { SLOTS } else { 1 };
        // The last piece of an axis overlaps the one before, so only a row that is shorter than a vector is stored in
        // part.
        let [from, to] = steps.map(|steps| {
            let along = |axis: usize, len: usize, piece: usize| -> Vec<isize> {
                (0..len).step_by(piece).map(|at| problem.bytes(at.min(len - piece), steps[axis])).collect()
            };
            let piece = |axis| {
                if axis == shared_axis {
                    together
                } else if axis > shared_axis {
                    lanes
                } else {
                    1
                }
            };
            let pieces = (0..block.len()).map(|axis| along(axis, block[axis].len(), piece(axis)));
            offsets(pieces.chain([along(shared_axis, together, 1)]))
        });
        let slot = |index: usize| Slot { from: from[index], to: to[index] };
        let group = |group: Range<usize>| std::array::from_fn(|at| slot((group.start + at).min(group.end - 1)));
        let groups = pieces(0..from.len(), SLOTS).map(group).collect();
        Slots { groups, bytes: lanes * problem.size(), run: if shares { taps.len() } else { 1 } }
    }
}
