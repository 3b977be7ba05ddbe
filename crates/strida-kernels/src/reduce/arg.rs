//! The position of each row's or column's extreme.
//!
//! Down a column, a vector of row numbers travels beside the vector of best values, in the same lane type. Short rows
//! are transposed into columns. A longer one is folded, and then searched for the result.

use std::hint::select_unpredictable;
use std::ops::Range;

use strida_simd::{Select, Simd, SimdBase, SimdMask, dispatch, load, store};

use super::columns::{each_group, pass_rows};
use super::combine::terms;
use super::{ArgKernels, Block, Combine, Extreme, Tiles};
use crate::blocks::BLOCK;
use crate::vector::{Lane, Narrow, Scratch, cover, current_width};

/// Bytes of long rows that are folded before they are searched, and must still be in cache by then.
const BAND_BYTES: usize = 8192;

/// Bytes in a part of a long row. Longer ones take longer to search, and shorter ones to fold.
const PART_BYTES: usize = 2048;

/// Bytes in a row of the strip of columns whose row numbers are kept at once.
const STRIP_BYTES: usize = 4096;

/// Rows with fewer elements than this are cheaper to transpose than to search.
const SEARCH_MIN_LEN: usize = 16;

/// The fewest short rows that repay a transpose.
const TRANSPOSE_MIN_ROWS: usize = 8;

pub(super) fn kernels<T: Lane, const MAX: bool, const BOOL: bool>() -> ArgKernels {
    ArgKernels { rows: rows::<T, MAX, BOOL>, columns: columns::<T, MAX, BOOL> }
}

unsafe fn rows<T: Lane, const MAX: bool, const BOOL: bool>(best: *mut u8, index: *mut i64, block: Block, first: i64) {
    let best = best.cast::<T>();
    // SAFETY: the bands make up the block, and there is one result per row.
    unsafe {
        if block.cols >= 2 * PART_BYTES / size_of::<T>() {
            for row in 0..block.rows {
                long_row::<T, MAX, BOOL>(best.add(row), index.add(row), block.row(row), block.cols, first);
            }
        } else if block.cols >= SEARCH_MIN_LEN.max(current_width() / size_of::<T>()) {
            for (row, band) in block.bands::<T>(block.rows_in::<T>(BAND_BYTES)) {
                super::rows::rows::<Extreme<T, MAX, BOOL>>(best.add(row).cast(), band);
                search::<T, BOOL>(best.add(row), index.add(row), &band, first);
            }
        } else if block.rows >= TRANSPOSE_MIN_ROWS {
            let mut tiles = Tiles::new();
            for (row, band) in block.bands::<T>(Tiles::band_rows::<T>(block.cols)) {
                columns::<T, MAX, BOOL>(best.add(row).cast(), index.add(row), tiles.load::<T>(band), first, false);
            }
        } else {
            for row in 0..block.rows {
                let from = block.row::<T>(row);
                let (leader, winner) = scan::<T, MAX, BOOL>(*from, from, 1, 1..block.cols);
                best.add(row).write(leader);
                index.add(row).write(first + winner as i64 - 1);
            }
        }
    }
}

/// Folds each part of a row of two or more, and searches only the first that holds the extreme.
unsafe fn long_row<T: Lane, const MAX: bool, const BOOL: bool>(
    best: *mut T,
    index: *mut i64,
    from: *const T,
    len: usize,
    first: i64,
) {
    const PARTS: usize = 32;
    let (cols, mut scratch) = (PART_BYTES / size_of::<T>(), Scratch::<{ 8 * PARTS }>::new());
    let extremes = scratch.ptr::<T>();
    // SAFETY: every part lies within the row, since a ragged last one is moved back over the one before.
    unsafe {
        let parts = |at: usize, rows| Block { ptr: from.add(at).cast(), rows, cols, row_stride: cols as isize };
        let (mut leader, mut start, mut done) = (*from, 0, 0);
        while done < len {
            let (at, count) = (done.min(len - cols), ((len - done) / cols).clamp(1, PARTS));
            super::rows::rows::<Extreme<T, MAX, BOOL>>(extremes.cast(), parts(at, count));
            let winner;
            (leader, winner) = scan::<T, MAX, BOOL>(leader, extremes, 1, 0..count);
            start = winner.checked_sub(1).map_or(start, |part| at + part * cols);
            done = at + count * cols;
        }
        best.write(leader);
        search::<T, BOOL>(best, index, &parts(start, 1), first + start as i64);
    }
}

/// Finds where each row, which fills a vector, first holds its value in `best`.
#[inline(never)]
unsafe fn search<T: Lane, const BOOL: bool>(best: *mut T, index: *mut i64, block: &Block, first: i64) {
    /// Matches are gathered this many at a time, so that the branch on them is rarely taken by surprise.
    const STRETCH: usize = u64::BITS as usize;

    /// A bit for each of `len` elements that is `wanted` or NaN.
    #[inline(always)]
    unsafe fn matches<S: Simd, T: Lane, const BOOL: bool>(simd: S, from: *const T, len: usize, wanted: T) -> u64 {
        let mut found = 0;
        for at in cover(len, T::Vector::<S>::LEN) {
            // SAFETY: the caller vouches for `len` elements, which fill a vector.
            let x = unsafe { terms::<S, Extreme<T, true, BOOL>, T::Vector<S>>(simd, from.add(at)) };
            found |= if const { T::FLOAT } { x.simd_eq(wanted) | x.simd_ne(x) } else { x.simd_eq(wanted) }.to_bitmask()
                << at;
        }
        found
    }

    #[inline(always)]
    unsafe fn run<S: Simd, T: Lane, const BOOL: bool>(
        simd: S,
        best: *mut T,
        index: *mut i64,
        block: Block,
        first: i64,
    ) {
        for row in 0..block.rows {
            // SAFETY: every stretch lies within the row.
            unsafe {
                let (from, wanted) = (block.row::<T>(row), *best.add(row));
                let (mut base, mut found) = (0, 0);
                if block.cols < STRETCH {
                    found = matches::<S, T, BOOL>(simd, from, block.cols, wanted);
                } else {
                    for at in cover(block.cols, STRETCH) {
                        (base, found) = (at, matches::<S, T, BOOL>(simd, from.add(at), STRETCH, wanted));
                        if found != 0 {
                            break;
                        }
                    }
                }
                // The clamp matters only if another process changed a mapped row since it was folded.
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
    let (best, strip_len) = (best.cast::<T>(), STRIP_BYTES / size_of::<T>());
    let mut winners = Scratch::<STRIP_BYTES>::new();
    let winners = winners.ptr::<T>();
    for (row, band) in block.bands::<T>(T::COUNTS.len() - 1) {
        let resume = resume || row > 0;
        for col in (0..block.cols).step_by(strip_len) {
            // SAFETY: the strips make up the band, and one fits `winners`.
            unsafe {
                let strip =
                    Block { ptr: band.row::<T>(0).add(col).cast(), cols: strip_len.min(block.cols - col), ..band };
                dispatch!(simd => contest::<_, T, MAX, BOOL>(simd, best.add(col), winners, strip, resume));
                record(index.add(col), winners, strip.cols, first + row as i64, resume);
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
    let bytes = block.cols * size_of::<T>();
    let (mut start, mut next) = if resume { (best.cast_const(), 0) } else { (block.row(0), 1) };
    // SAFETY: a pass lies within the block, and its rows fill the vectors that it is given.
    unsafe {
        if bytes < BLOCK {
            for col in 0..block.cols {
                let from = block.row::<T>(0).add(col);
                let (leader, winner) = scan::<T, MAX, BOOL>(*start.add(col), from, block.row_stride, next..block.rows);
                best.add(col).write(leader);
                winners.add(col).write(T::COUNTS[winner]);
            }
            return;
        }
        let mut is_first = true;
        while is_first || next < block.rows {
            let rows = next..block.rows.min(next + pass_rows(bytes));
            next = rows.end;
            if const { S::u8s::LEN == BLOCK } || bytes >= S::u8s::LEN {
                pass::<S, T::Vector<S>, 2, MAX, BOOL>(simd, start, best, winners, block, rows, is_first);
            } else if const { S::u8s::LEN == 2 * BLOCK } {
                pass::<S, Narrow<S, T>, 2, MAX, BOOL>(simd, start, best, winners, block, rows, is_first);
            } else if const { S::u8s::LEN == 4 * BLOCK } {
                pass::<S, Narrow<S, T>, 4, MAX, BOOL>(simd, start, best, winners, block, rows, is_first);
            }
            (start, is_first) = (best, false);
        }
    }
}

/// Lets `rows` challenge the values at `start`. In the first pass, those came from the row before `rows`, if any.
#[inline(always)]
unsafe fn pass<S: Simd, V: SimdBase<S, Element: Lane>, const GROUP: usize, const MAX: bool, const BOOL: bool>(
    simd: S,
    start: *const V::Element,
    best: *mut V::Element,
    winners: *mut V::Element,
    block: Block,
    rows: Range<usize>,
    is_first: bool,
) {
    // SAFETY: every offset leaves room for a vector in a row, and a band has no more rows than there are counts.
    unsafe {
        each_group::<S, V, GROUP>(
            simd,
            start,
            block.cols,
            #[inline(always)]
            |offsets, mut leaders| {
                let mut numbers = [V::splat(simd, *V::Element::COUNTS.get_unchecked(rows.start)); GROUP];
                for index in 0..GROUP {
                    leaders[index] = Extreme::<V::Element, MAX, BOOL>::terms(leaders[index]);
                    if !is_first {
                        numbers[index] = load(simd, winners.add(offsets[index]));
                    }
                }
                for row in rows.clone() {
                    let number = V::splat(simd, *V::Element::COUNTS.get_unchecked(row + 1));
                    for index in 0..GROUP {
                        let from = block.row::<V::Element>(row).add(offsets[index]);
                        let (x, leader) = (terms::<S, Extreme<V::Element, MAX, BOOL>, V>(simd, from), leaders[index]);
                        let holds = if MAX { x.simd_le(leader) } else { x.simd_ge(leader) };
                        let holds = if const { V::Element::FLOAT } { holds | leader.simd_ne(leader) } else { holds };
                        (leaders[index], numbers[index]) =
                            (holds.select(leader, x), holds.select(numbers[index], number));
                    }
                }
                for index in 0..GROUP {
                    store(best.add(offsets[index]), leaders[index]);
                    store(winners.add(offsets[index]), numbers[index]);
                }
            },
        );
    }
}

/// Lets the elements at `positions` of a line challenge `leader`, which came from the position before them, if any.
///
/// Returns the extreme, and its position counting from 1.
#[inline(always)]
unsafe fn scan<T: Lane, const MAX: bool, const BOOL: bool>(
    leader: T,
    line: *const T,
    stride: isize,
    positions: Range<usize>,
) -> (T, usize) {
    let (mut leader, mut winner) = (Extreme::<T, MAX, BOOL>::term(leader), positions.start);
    for at in positions {
        if leader.is_nan() {
            break;
        }
        // SAFETY: the caller vouches for the line.
        let x = Extreme::<T, MAX, BOOL>::term(unsafe { *line.offset(at as isize * stride) });
        winner = select_unpredictable(if MAX { x <= leader } else { x >= leader }, winner, at + 1);
        leader = if (MAX && leader > x) || (!MAX && leader < x) || leader == x { leader } else { x };
    }
    (leader, winner)
}

/// Turns the row numbers of a [`contest`] into indices. Unless `resume`, every column has a winner.
#[inline(never)]
unsafe fn record<T: Lane>(index: *mut i64, winners: *const T, len: usize, first: i64, resume: bool) {
    #[inline(always)]
    unsafe fn run<T: Lane>(index: *mut i64, winners: *const T, len: usize, before: i64, resume: bool) {
        // SAFETY: both hold `len` elements, and an old index is read only if there is one.
        unsafe {
            let winner = move |col: usize| i64::from((*winners.add(col)).to_count());
            if resume {
                for col in 0..len {
                    *index.add(col) = select_unpredictable(winner(col) == 0, *index.add(col), before + winner(col));
                }
            } else {
                for col in 0..len {
                    index.add(col).write(before + winner(col));
                }
            }
        }
    }
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(_simd => run(index, winners, len, first - 1, resume)) }
}
