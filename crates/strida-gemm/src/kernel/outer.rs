//! The main micro-kernel: a tile of the result stays in registers, and gains one outer product at each step along k.
//!
//! Elements of `a` are broadcast, so it may have any strides. Rows of `b` and `c` are read as vectors. Each element of
//! the result is summed in the order of k, whatever tile it falls in.
//!
//! A complex product is a real one in which the real and imaginary parts of `a` are separate rows. Each pair of rows
//! is combined when it is stored.

use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, prefetch, store};

use super::lanes::{Lane, conjugate, has_32_registers, load_first, store_first, swap_parts, zero};
use crate::layout::{Matrix, Panels};

/// A few rows of `c = a b`. How many is part of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Strip {
    pub(crate) columns: usize,
    pub(crate) depth: usize,
    pub(crate) a: Matrix,
    /// As wide as [`panel_vectors`] says.
    pub(crate) b: Panels,
    /// With dense rows.
    pub(crate) c: Matrix,
    /// Whether to add to `c`, instead of replacing it.
    pub(crate) add: bool,
    /// What to prefetch: a row for each panel, and a column for each step along k.
    pub(crate) ahead: Matrix,
}

impl Strip {
    /// A strip that prefetches nothing new.
    #[inline(always)]
    pub(crate) fn new(columns: usize, depth: usize, a: Matrix, b: Panels, c: Matrix, add: bool) -> Strip {
        Strip { columns, depth, a, b, c, add, ahead: Matrix::new(a.start, [0, 0]) }
    }
}

/// The vectors in a row of the widest tile. Six such rows, one of `b` and an element of `a` fill the registers.
#[inline(always)]
pub(crate) const fn panel_vectors<S: Simd>() -> usize {
    if has_32_registers::<S>() { 4 } else { 2 }
}

/// Computes a strip of `ROWS / PARTS` rows, whose elements have `PARTS` lanes.
///
/// # Safety
///
/// The strip's matrices are valid for its sizes, and nothing else uses that part of `c`.
pub(crate) unsafe fn strip<T: Lane, const PARTS: usize, const ROWS: usize>(strip: &Strip) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { tiles::<_, T, PARTS, ROWS>(simd, strip) })
}

#[inline(always)]
unsafe fn tiles<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize>(simd: S, strip: &Strip) {
    let lanes = T::Vector::<S>::LEN;
    let (mut b, mut c, mut ahead) = (strip.b.first.at::<T>(0, 0), strip.c.at::<T>(0, 0), strip.ahead.start);
    let mut left = strip.columns * PARTS;
    let mut rows = [0; ROWS];
    for row in 0..ROWS / PARTS {
        rows[row] = row as isize * strip.a.down;
    }
    // Left to itself, the compiler finds each row of `a` from the one before, in a chain as slow as the whole step.
    let rows = if ROWS / PARTS > 3 { std::hint::black_box(rows) } else { rows };
    // SAFETY: each tile lies within the `left` lanes that remain.
    unsafe {
        while left >= panel_vectors::<S>() * lanes {
            if const { panel_vectors::<S>() == 4 } {
                tile::<S, T, PARTS, ROWS, 4>(simd, strip, rows, b, c, ahead, lanes);
            } else {
                tile::<S, T, PARTS, ROWS, 2>(simd, strip, rows, b, c, ahead, lanes);
            }
            b = b.wrapping_byte_offset(strip.b.step);
            c = c.add(panel_vectors::<S>() * lanes);
            ahead = ahead.wrapping_offset(strip.ahead.down);
            left -= panel_vectors::<S>() * lanes;
        }
        if const { panel_vectors::<S>() == 4 } && left >= 2 * lanes {
            tile::<S, T, PARTS, ROWS, 2>(simd, strip, rows, b, c, ahead, lanes);
            (b, c, left) = (b.add(2 * lanes), c.add(2 * lanes), left - 2 * lanes);
        }
        while left > 0 {
            let count = left.min(lanes);
            tile::<S, T, PARTS, ROWS, 1>(simd, strip, rows, b, c, ahead, count);
            (b, c, left) = (b.add(count), c.add(count), left - count);
        }
    }
}

/// One tile of `ROWS` by `VECTORS` registers. If it is one vector wide, only `count` lanes of that exist.
/// `rows` has the offset of each row of `a`.
#[inline(always)]
unsafe fn tile<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    strip: &Strip,
    rows: [isize; ROWS],
    mut b: *const T,
    c: *mut T,
    mut ahead: *const u8,
    count: usize,
) {
    let lanes = T::Vector::<S>::LEN;
    let lines = (VECTORS * lanes * size_of::<T>()).div_ceil(CACHE_LINE);
    let zero: T::Vector<S> = zero(simd);
    let mut sums = [[zero; VECTORS]; ROWS];
    let mut a = strip.a.at::<T>(0, 0);
    // SAFETY: the caller vouches for the tile's rows and lanes in all three matrices.
    unsafe {
        for row in 0..ROWS / PARTS {
            for line in 0..lines {
                prefetch(c.wrapping_byte_offset(row as isize * strip.c.down + ((line + 1) * CACHE_LINE - 1) as isize));
            }
        }
        for _ in 0..strip.depth {
            for line in 0..lines {
                prefetch(ahead.wrapping_add(line * CACHE_LINE));
            }
            let mut factors = [zero; VECTORS];
            for v in 0..VECTORS {
                factors[v] = if VECTORS == 1 { load_first(simd, b, count) } else { load(simd, b.add(v * lanes)) };
            }
            for row in 0..ROWS {
                let from = if row < PARTS { a } else { a.byte_offset(rows[row / PARTS]) };
                let element = T::Vector::<S>::splat(simd, *from.add(row % PARTS));
                for v in 0..VECTORS {
                    sums[row][v] = T::mul_add(element, factors[v], sums[row][v]);
                }
            }
            a = a.wrapping_byte_offset(strip.a.across);
            b = b.wrapping_byte_offset(strip.b.first.down);
            ahead = ahead.wrapping_offset(strip.ahead.across);
        }
        if PARTS == 2 {
            for row in 0..ROWS / PARTS {
                for v in 0..VECTORS {
                    sums[row][v] = sums[2 * row][v] + swap_parts(conjugate(sums[2 * row + 1][v]));
                }
            }
        }
        if strip.add {
            for row in 0..ROWS / PARTS {
                for v in 0..VECTORS {
                    let from = c.byte_offset(row as isize * strip.c.down).add(v * lanes);
                    let old: T::Vector<S> = if VECTORS == 1 { load_first(simd, from, count) } else { load(simd, from) };
                    sums[row][v] += old;
                }
            }
        }
        for row in 0..ROWS / PARTS {
            for v in 0..VECTORS {
                let to = c.byte_offset(row as isize * strip.c.down).add(v * lanes);
                if VECTORS == 1 { store_first(to, sums[row][v], count) } else { store(to, sums[row][v]) }
            }
        }
    }
}
