//! The outer-product kernel for one packed panel, with sums that can be set aside and taken up again.
//!
//! That lets a caller cut a sum into short *legs* without changing its bits, or add up several in a tree.

use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, prefetch, store};

use super::lanes::{Lane, zero};
use super::outer::{Tile, panel_vectors, row_offsets};
use super::pack::Convert;
use crate::layout::Matrix;

/// Some steps along k for a few rows of one panel. How many rows is part of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Leg {
    /// At most a panel.
    pub(crate) columns: usize,
    pub(crate) depth: usize,
    /// After each this many steps the sums are written, and start again from zero. If they end up held, it is at
    /// least the depth.
    pub(crate) period: usize,
    pub(crate) a: Matrix,
    /// With dense rows.
    pub(crate) b: Matrix,
    /// Sums that are set aside: a row for each row of `a`, and in it a column for each level, which is a panel wide.
    pub(crate) held: Matrix,
    /// The level that the sums start from, instead of zero.
    pub(crate) resumes: Option<usize>,
    /// How many levels, from the first, are then added to them in turn.
    pub(crate) carries: usize,
    pub(crate) end: End,
    /// What to prefetch: a row for each step along k, and a column for each cache line in a row of `b`.
    pub(crate) ahead: Matrix,
}

/// Where the sums of a [`Leg`] go.
#[derive(Clone, Copy)]
pub(crate) enum End {
    /// To this level.
    Held(usize),
    /// To `c`, which has dense rows. They are added to it, or replace it.
    Written { c: Matrix, add: bool },
}

/// Computes `ROWS` rows. The elements of `b` are stored as `B`.
///
/// # Safety
///
/// The matrices are valid for the sizes, and nothing else uses `held` or that part of `c`.
pub(crate) unsafe fn leg<B: Convert<T>, T: Lane, const ROWS: usize>(leg: &Leg) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { tiles::<_, B, T, ROWS>(simd, leg) })
}

#[inline(always)]
unsafe fn tiles<S: Simd, B: Convert<T>, T: Lane, const ROWS: usize>(simd: S, leg: &Leg) {
    let (lanes, mut done) = (T::Vector::<S>::LEN, 0);
    // SAFETY: each tile lies within the leg's columns.
    unsafe {
        if const { panel_vectors::<S>() == 4 } && leg.columns == 4 * lanes {
            return tile::<S, B, T, ROWS, 4>(simd, leg, 0, lanes);
        }
        if leg.columns >= 2 * lanes {
            tile::<S, B, T, ROWS, 2>(simd, leg, 0, lanes);
            done = 2 * lanes;
        }
        while done < leg.columns {
            tile::<S, B, T, ROWS, 1>(simd, leg, done, lanes.min(leg.columns - done));
            done += lanes;
        }
    }
}

/// Computes the tile that starts at `column`, of which `count` lanes exist if it is one vector wide.
#[inline(always)]
unsafe fn tile<S: Simd, B: Convert<T>, T: Lane, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    leg: &Leg,
    column: usize,
    count: usize,
) {
    let (lanes, rows, held) = (T::Vector::<S>::LEN, row_offsets::<1, ROWS>(leg.a.down), leg.held);
    let (to, mut add) = match leg.end {
        End::Held(level) => (held.from(0, level), false),
        End::Written { c, add } => (c, add),
    };
    let is_held = matches!(leg.end, End::Held(_));
    let mut tile = Tile::<S, T, 1, ROWS, VECTORS>::new(simd, to.at::<T>(0, 0).wrapping_add(column), to.down, count);
    let (mut a, mut b, mut ahead) = (leg.a.at::<T>(0, 0), leg.b.at::<B>(0, 0).wrapping_add(column), leg.ahead);
    let place = |row: usize, level: usize, v: usize| held.at::<T>(row, level).wrapping_add(column + v * lanes);
    // SAFETY: the caller vouches for the tile's rows and lanes. Those that are held are whole vectors.
    unsafe {
        if let Some(level) = leg.resumes {
            for row in 0..ROWS {
                for v in 0..VECTORS {
                    tile.sums[row][v] = load(simd, place(row, level, v));
                }
            }
        }
        let mut left = leg.depth;
        loop {
            for _ in 0..left.min(leg.period) {
                for line in 0..(VECTORS * lanes * size_of::<B>()).div_ceil(CACHE_LINE) {
                    prefetch(ahead.at::<u8>(0, line));
                }
                tile.step(a, rows, b);
                (a, b, ahead) =
                    (a.wrapping_byte_offset(leg.a.across), b.wrapping_byte_offset(leg.b.down), ahead.from(1, 0));
            }
            if left <= leg.period {
                break;
            }
            tile.finish(add);
            (tile.sums, add, left) = ([[zero(simd); VECTORS]; ROWS], true, left - leg.period);
        }
        for level in 0..leg.carries {
            for row in 0..ROWS {
                for v in 0..VECTORS {
                    tile.sums[row][v] += load::<S, T::Vector<S>>(simd, place(row, level, v));
                }
            }
        }
        if is_held {
            for row in 0..ROWS {
                for v in 0..VECTORS {
                    store(to.at::<T>(row, 0).add(column + v * lanes), tile.sums[row][v]);
                }
            }
            return;
        }
        // A tree stands for a dot product, which never gives a negative zero.
        if leg.carries > 0 {
            for row in 0..ROWS {
                for v in 0..VECTORS {
                    tile.sums[row][v] += zero::<S, T::Vector<S>>(simd);
                }
            }
        }
        tile.finish(add);
    }
}
