//! The position of each row's or column's extreme.
//!
//! A long row is folded and then searched for the result. Down a column, a vector of row numbers travels beside the
//! vector of best values, in the same lane type.

use strida_simd::{Select, Simd, SimdBase, SimdMask, dispatch};

use super::columns::pass_rows;
use super::rows::{min_long_row, terms};
use super::{ArgKernels, Block, Combine, Extreme, Tiles};
use crate::vector::{Lane, Scratch, cover, store, width};

/// Bytes of long rows that are folded before they are searched, and must still be in cache by then.
const BAND_BYTES: usize = 8192;

/// Bytes in a row of the strip of columns whose row numbers are kept at once.
const STRIP_BYTES: usize = 4096;

pub(super) fn kernels<T: Lane, const MAX: bool, const BOOL: bool>() -> ArgKernels {
    ArgKernels { rows: rows::<T, MAX, BOOL>, columns: columns::<T, MAX, BOOL> }
}

unsafe fn rows<T: Lane, const MAX: bool, const BOOL: bool>(best: *mut u8, index: *mut i64, block: Block, first: i64) {
    let (best, is_short) = (best.cast::<T>(), block.cols < min_long_row::<T>(dispatch!(simd => width(simd))));
    let count =
        if is_short { Tiles::band_rows::<T>(block.cols) } else { (BAND_BYTES / size_of::<T>() / block.cols).max(1) };
    let mut tiles = Tiles::new();
    for row in (0..block.rows).step_by(count) {
        let band = block.band::<T>(row, count);
        // SAFETY: the bands make up the block, and there is one result per row.
        unsafe {
            let (best, index) = (best.add(row), index.add(row));
            if is_short {
                columns::<T, MAX, BOOL>(best.cast(), index, tiles.load::<T>(band), first, false);
            } else {
                super::rows::rows::<Extreme<T, MAX, BOOL>>(best.cast(), band);
                search::<T, BOOL>(best, index, &band, first);
            }
        }
    }
}

/// Finds where each row, which fills a vector, first holds its value in `best`.
#[inline(never)]
unsafe fn search<T: Lane, const BOOL: bool>(best: *mut T, index: *mut i64, block: &Block, first: i64) {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Lane, const BOOL: bool>(
        simd: S,
        best: *mut T,
        index: *mut i64,
        block: Block,
        first: i64,
    ) {
        let lanes = T::Vector::<S>::LEN;
        for row in 0..block.rows {
            // SAFETY: every vector lies within the row. The value is in the row, so the search ends there.
            unsafe {
                let (from, wanted) = (block.row::<T>(row), *best.add(row));
                // Matches are gathered 64 at a time, so that the branch on them is rarely taken by surprise.
                let (mut base, mut found) = (0, 0);
                while base < block.cols {
                    let end = block.cols.min(base + 64);
                    base = base.min(end - lanes);
                    for at in cover(end - base, lanes) {
                        let x = terms::<S, Extreme<T, true, BOOL>, T::Vector<S>>(simd, from.add(base + at));
                        let matches =
                            if const { T::FLOAT } { x.simd_eq(wanted) | x.simd_ne(x) } else { x.simd_eq(wanted) };
                        found |= matches.to_bitmask() << at;
                    }
                    if found != 0 {
                        break;
                    }
                    base = end;
                }
                // The clamp matters only if another thread or process changed the row since it was folded.
                let position = (base + found.trailing_zeros() as usize).min(block.cols - 1);
                index.add(row).write(first + position as i64);
                if T::FLOAT {
                    best.add(row).write(*from.add(position));
                }
            }
        }
    }
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => run::<_, T, BOOL>(simd, best, index, *block, first)) }
}

#[inline(never)]
unsafe fn columns<T: Lane, const MAX: bool, const BOOL: bool>(
    best: *mut u8,
    index: *mut i64,
    block: Block,
    first: i64,
    resume: bool,
) {
    let (best, count) = (best.cast::<T>(), pass_rows(block.cols * size_of::<T>()));
    let mut winners = Scratch::<STRIP_BYTES>::new();
    let winners = winners.ptr::<T>();
    for row in (0..block.rows).step_by(count) {
        let (band, resume) = (block.band::<T>(row, count), resume || row > 0);
        for col in (0..block.cols).step_by(STRIP_BYTES / size_of::<T>()) {
            let cols = (block.cols - col).min(STRIP_BYTES / size_of::<T>());
            // SAFETY: the strips make up the band, and one fits `winners`.
            unsafe {
                let strip = Block { ptr: band.row::<T>(0).add(col).cast(), cols, ..band };
                dispatch!(simd => contest::<_, T, MAX, BOOL>(simd, best.add(col), winners, strip, resume));
                record(index.add(col), winners, cols, first + row as i64, resume);
            }
        }
    }
}

/// Updates `best`, and writes at `winners` the row that each new value came from, counting from 1, or 0 for none.
#[inline(always)]
unsafe fn contest<S: Simd, T: Lane, const MAX: bool, const BOOL: bool>(
    simd: S,
    best: *mut T,
    winners: *mut T,
    block: Block,
    resume: bool,
) {
    let lanes = T::Vector::<S>::LEN;
    // SAFETY: every vector lies within its row.
    unsafe {
        if block.cols < lanes {
            return contest_in_scalars::<T, MAX, BOOL>(best, winners, &block, resume);
        }
        let (start, skipped) = if resume { (best.cast_const(), 0) } else { (block.row(0), 1) };
        let last = block.cols - lanes;
        // The last vector overlaps the one before, whose store may overwrite its starting values.
        let spare = terms::<S, Extreme<T, MAX, BOOL>, T::Vector<S>>(simd, start.add(last));
        for at in cover(block.cols, lanes) {
            let mut leader = if at < last { terms::<S, Extreme<T, MAX, BOOL>, _>(simd, start.add(at)) } else { spare };
            let mut winner = T::Vector::<S>::splat(simd, T::COUNTS[skipped]);
            for row in skipped..block.rows {
                let x = terms::<S, Extreme<T, MAX, BOOL>, T::Vector<S>>(simd, block.row::<T>(row).add(at));
                let holds = if MAX { x.simd_le(leader) } else { x.simd_ge(leader) };
                let holds = if const { T::FLOAT } { holds | leader.simd_ne(leader) } else { holds };
                leader = holds.select(leader, x);
                winner = holds.select(winner, T::Vector::<S>::splat(simd, *T::COUNTS.get_unchecked(row + 1)));
            }
            store(best.add(at), leader);
            store(winners.add(at), winner);
        }
    }
}

#[inline(never)]
unsafe fn contest_in_scalars<T: Lane, const MAX: bool, const BOOL: bool>(
    best: *mut T,
    winners: *mut T,
    block: &Block,
    resume: bool,
) {
    let (start, skipped) = if resume { (best.cast_const(), 0) } else { (block.row(0), 1) };
    for col in 0..block.cols {
        // SAFETY: every row has this column.
        unsafe {
            let (mut leader, mut winner) = (Extreme::<T, MAX, BOOL>::term(*start.add(col)), skipped);
            for row in skipped..block.rows {
                let x = Extreme::<T, MAX, BOOL>::term(*block.row::<T>(row).add(col));
                let holds = if MAX { x <= leader } else { x >= leader } | leader.is_nan();
                (leader, winner) = std::hint::select_unpredictable(holds, (leader, winner), (x, row + 1));
            }
            best.add(col).write(leader);
            winners.add(col).write(T::COUNTS[winner]);
        }
    }
}

/// Turns the row numbers of a [`contest`] into indices. Unless `resume`, every column has a winner.
#[inline(never)]
unsafe fn record<T: Lane>(index: *mut i64, winners: *const T, len: usize, first: i64, resume: bool) {
    // SAFETY: both hold `len` elements, and an old index is read only if there is one.
    unsafe {
        dispatch!(_simd => for col in 0..len {
            let winner = i64::from((*winners.add(col)).to_count());
            let old = if resume { *index.add(col) } else { 0 };
            index.add(col).write(std::hint::select_unpredictable(winner == 0, old, first - 1 + winner));
        });
    }
}
