//! Goes through the points of an [`Addressing`], a tile at a time, and finds each one's offset on both sides.
//!
//! The *plain* side is a gather's result or a scatter's updates, and the other is the data. Where the innermost axis is
//! dense on both and no index changes along it, a point stands for a whole *run* of it. An index is read once, so the
//! offset that was checked is the one that is used.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::OnceLock;

use strida_core::op::{Addressing, Bounds};
use strida_core::{Error, Layout, PerAxis, Result, Spec};
use strida_kernels::index::{Lookup, Runs, Side, Stray};
use strida_threads::Pool;

use crate::axes::{self, Axis};
use crate::copy::copy_box;
use crate::task::{Address, BYTE_COST, Split};
use crate::tiling::{MIN_ROW, Tile, Tiling, first_column};

/// The operands of the tiling. The indices follow.
pub(super) const DATA: usize = 0;
const PLAIN: usize = 1;
const INDICES: usize = 2;

/// Points whose offsets are found at once. More share the cost of a tile; fewer leave the cache to the data.
const POINTS: usize = 512;
/// The most that a tile can have, since one that is a little too long is left whole.
pub(super) const MAX_POINTS: usize = POINTS + POINTS / 4;
/// The bytes that a tile moves when its runs are long. More prefetch with fewer breaks; fewer share better.
const TILE_BYTES: usize = 64 << 10;
/// Rows that use one set of offsets, where the indices are the same for each.
const SHARING_ROWS: usize = 8;
/// The picoseconds that it takes to reach a point, which is often out of cache.
const POINT_COST: usize = 1000;

pub(super) struct Walk {
    pub(super) tiling: Tiling,
    /// For each index operand, the number of its axis and how it is looked up.
    lookups: PerAxis<(usize, Lookup)>,
    /// The offsets of a tile's points from its first, in bytes, in the data and on the plain side.
    patterns: [Vec<isize>; 2],
    bounds: Bounds,
    size: usize,
    pub(super) run_bytes: usize,
    /// Whether the plain side has one element for each run.
    repeats: bool,
    /// Whether its runs follow each other within a tile.
    is_dense: bool,
    /// Whether points whose indices differ may share elements.
    pub(super) has_windows: bool,
}

impl Walk {
    /// Visits the axes of the space in `order`.
    pub(super) fn new(
        addressing: &Addressing,
        order: &[usize],
        data: Spec<'_>,
        plain: &Layout,
        indices: &[Spec<'_>],
    ) -> Walk {
        let (Addressing { shape, walks, indexed, bounds }, size) = (addressing, data.dtype.size());
        let stride = |axis| data.layout.broadcast_stride(axis, data.layout.rank());
        let mut axes = axes::merge(order.iter().map(|&number| {
            let mut axis = Axis::of(shape, number, [plain].into_iter().chain(indices.iter().map(|index| index.layout)));
            axis.strides.insert(DATA, walks[number].map_or(0, stride));
            axis
        }));
        let keeps_indices = |axis: &Axis| axis.strides[INDICES..].iter().all(|&stride| stride == 0);
        let is_run = |axis: &Axis| keeps_indices(axis) && matches!(axis.strides[..INDICES], [1, 0 | 1]);
        let run = if axes.last().is_some_and(is_run) { axes.pop() } else { None };
        let (run_bytes, repeats) = run.map_or((size, false), |run| (run.len * size, run.strides[PLAIN] == 0));

        let points = (TILE_BYTES / run_bytes).clamp(1, POINTS);
        let columns: axes::Axes = axes.drain(first_column(&axes, points.min(MIN_ROW))..).collect();
        let mut tiling = Tiling::new(axes, &columns, INDICES + indices.len());
        tiling.limit_cols(points);
        let has_windows = indexed.iter().any(|&axis| addressing.window(axis) > 1);
        // Rows that lie apart in the data can be visited in any order.
        if keeps_indices(tiling.row_axis()) && tiling.row_axis().strides[DATA] != 0 && !has_windows {
            tiling.max_rows = SHARING_ROWS.min(tiling.row_axis().len);
        }

        let offset = |side, point| axes::offset(&columns, side, point) * size as isize;
        let patterns: [Vec<_>; 2] =
            [DATA, PLAIN].map(|side| (0..tiling.max_cols()).map(|point| offset(side, point)).collect());
        let is_dense =
            patterns[PLAIN].iter().enumerate().all(|(point, &offset)| offset == (point * run_bytes) as isize);
        let stray = match bounds {
            Bounds::Check => Stray::Wrap,
            Bounds::Clamp => Stray::Clamp,
            Bounds::Drop => Stray::Leave,
        };
        let lookup = |&axis: &usize| {
            let len = (data.layout.shape()[axis] + 1).saturating_sub(addressing.window(axis));
            (axis, Lookup { len, stride: stride(axis) * size as isize, stray })
        };
        let lookups = indexed.iter().map(lookup).collect();
        Walk { tiling, lookups, patterns, bounds: *bounds, size, run_bytes, repeats, is_dense, has_windows }
    }

    /// The bytes that indices can move a point by.
    pub(super) fn reach(&self) -> usize {
        self.lookups.iter().map(|(_, lookup)| lookup.len * lookup.stride.unsigned_abs()).sum()
    }

    /// The picoseconds that a tile takes.
    pub(super) fn tile_cost(&self) -> usize {
        let point = self.run_bytes.saturating_mul(2 * BYTE_COST).saturating_add(POINT_COST);
        point.saturating_mul(self.tiling.max_rows * self.tiling.max_cols())
    }

    /// Calls `visit` on each row of `tiles`, with the runs that go from the plain side to the data, and with whether all
    /// of its indices are in range.
    ///
    /// # Safety
    ///
    /// `indices` are the operands that were planned for.
    pub(super) unsafe fn visit(
        &self,
        tiles: impl Iterator<Item = Range<usize>>,
        [data, plain]: [Address; 2],
        indices: &[Address],
        mut visit: impl FnMut(Runs<'_>, bool),
    ) -> Result<()> {
        let (tiling, mut outcome) = (&self.tiling, Ok(()));
        let mut rooms = [[MaybeUninit::uninit(); MAX_POINTS]; 2];
        tiling.for_each(tiles, |tile| {
            // SAFETY: the caller vouches for the indices.
            match unsafe { self.locate(tile, indices, &mut rooms) } {
                Ok((offsets, is_whole)) => (0..tile.rows as isize).for_each(|row| {
                    let origin = |side, origin: Address| {
                        let start = tiling.offset(tile, side) + row * tiling.row_axis().strides[side];
                        origin.get().wrapping_offset(start * self.size as isize)
                    };
                    let to = Side { origin: origin(DATA, data), offsets, is_dense: false };
                    let offsets = &self.patterns[PLAIN][..offsets.len()];
                    let from = Side { origin: origin(PLAIN, plain), offsets, is_dense: self.is_dense };
                    visit(Runs { to, from, bytes: self.run_bytes, repeats: self.repeats }, is_whole);
                }),
                Err((index, axis)) if outcome.is_ok() => {
                    outcome = Err(Error::out_of_range(index, axis));
                }
                Err(_) => {}
            }
        });
        outcome
    }

    /// A tile's offsets in the data, and whether all are in range; or an index that must be, and its axis.
    unsafe fn locate<'a>(
        &'a self,
        tile: &Tile,
        indices: &[Address],
        rooms: &'a mut [[MaybeUninit<isize>; MAX_POINTS]; 2],
    ) -> Result<(&'a [isize], bool), (i64, usize)> {
        let (mut room, mut is_whole) = ([MaybeUninit::<i64>::uninit(); MAX_POINTS], true);
        let count = tile.span * self.tiling.inner;
        // Each index operand adds to the offsets so far, into the room that does not hold those.
        let ([mut free, mut other], mut offsets) =
            (rooms.each_mut().map(|room| room.as_mut_ptr()), self.patterns[DATA].as_ptr());
        for ((operand, origin), &(axis, lookup)) in (INDICES..).zip(indices).zip(&self.lookups) {
            // SAFETY: the tile lies within the operand, and has no more points than there is room for.
            let values = unsafe {
                let mut start = origin.get().cast::<i64>().offset(self.tiling.offset(tile, operand));
                if !self.tiling.is_dense(operand) {
                    let edges = self.tiling.gather_edges(operand, 1, tile.span);
                    copy_box(size_of::<i64>(), start.cast(), room.as_mut_ptr().cast(), edges);
                    start = room.as_mut_ptr().cast();
                }
                from_raw_parts(start, count)
            };
            // SAFETY: the offsets so far are written, and are not in the free room.
            is_whole &= unsafe { lookup.add(from_raw_parts(offsets, count), values, from_raw_parts_mut(free, count)) };
            (offsets, free, other) = (free.cast(), other, free);
            if !is_whole && self.bounds != Bounds::Drop {
                let stray = values.iter().find(|&&index| !lookup.add(&[0], &[index], &mut [MaybeUninit::uninit()]));
                return Err((*stray.unwrap_or(&values[0]), axis));
            }
        }
        // SAFETY: as above.
        Ok((unsafe { from_raw_parts(offsets, count) }, is_whole))
    }

    /// Finds the first index that is out of range, if that is an error.
    ///
    /// # Safety
    ///
    /// As for [`visit`](Self::visit).
    pub(super) unsafe fn check(&self, indices: &[Address]) -> Result<()> {
        if self.bounds != Bounds::Check {
            return Ok(());
        }
        let nowhere = Address::new(std::ptr::null());
        // SAFETY: the caller's conditions are passed on.
        unsafe { self.visit(std::iter::once(0..self.tiling.tiles()), [nowhere; 2], indices, |_, _| {}) }
    }

    /// Runs `work` on the threads of `split`. If it fails, the error is the one that a single thread would meet.
    ///
    /// # Safety
    ///
    /// As for [`visit`](Self::visit).
    pub(super) unsafe fn share(
        &self,
        split: Split,
        pool: &Pool,
        indices: &[Address],
        work: impl Fn(&mut dyn Iterator<Item = Range<usize>>) -> Result<()> + Sync,
    ) -> Result<()> {
        let failure = OnceLock::new();
        split.run(pool, |_, claims| {
            if let Err(error) = work(claims) {
                failure.get_or_init(|| error);
            }
        });
        // SAFETY: the caller's conditions are passed on.
        failure.into_inner().map_or(Ok(()), |error| unsafe { self.check(indices) }.and(Err(error)))
    }
}
