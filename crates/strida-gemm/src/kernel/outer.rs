//! The main micro-kernel: a tile of the result stays in registers, and gains one outer product at each step along k.
//!
//! Elements of `a` are broadcast, so it may have any strides. Rows of `b` and `c` are read as vectors. Each element of
//! the result is summed in the order of k, whatever tile it falls in.
//!
//! A complex product is a real one in which the real and imaginary parts of `a` are separate rows. Each pair of rows
//! is combined when it is stored.

use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, prefetch, store};

use super::lanes::{Lane, conjugate, has_32_registers, store_first, swap_parts, zero};
use super::pack::{Convert, load_as};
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

/// Computes a strip of `ROWS / PARTS` rows, whose elements have `PARTS` lanes. Those of `b` are stored as `B`.
///
/// # Safety
///
/// The strip's matrices are valid for its sizes, and nothing else uses that part of `c`.
pub(crate) unsafe fn strip<B: Convert<T>, T: Lane, const PARTS: usize, const ROWS: usize>(strip: &Strip) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { tiles::<_, B, T, PARTS, ROWS>(simd, strip) })
}

#[inline(always)]
unsafe fn tiles<S: Simd, B: Convert<T>, T: Lane, const PARTS: usize, const ROWS: usize>(simd: S, strip: &Strip) {
    let lanes = T::Vector::<S>::LEN;
    let (mut b, mut c, mut ahead) = (strip.b.first.at::<B>(0, 0), strip.c.at::<T>(0, 0), strip.ahead.start);
    let mut left = strip.columns * PARTS;
    let rows = row_offsets::<PARTS, ROWS>(strip.a.down);
    // SAFETY: each tile lies within the `left` lanes that remain.
    unsafe {
        while left >= panel_vectors::<S>() * lanes {
            if const { panel_vectors::<S>() == 4 } {
                tile::<S, B, T, PARTS, ROWS, 4>(simd, strip, rows, b, c, ahead, lanes);
            } else {
                tile::<S, B, T, PARTS, ROWS, 2>(simd, strip, rows, b, c, ahead, lanes);
            }
            b = b.wrapping_byte_offset(strip.b.step);
            c = c.add(panel_vectors::<S>() * lanes);
            ahead = ahead.wrapping_offset(strip.ahead.down);
            left -= panel_vectors::<S>() * lanes;
        }
        if const { panel_vectors::<S>() == 4 } && left >= 2 * lanes {
            tile::<S, B, T, PARTS, ROWS, 2>(simd, strip, rows, b, c, ahead, lanes);
            (b, c, left) = (b.add(2 * lanes), c.add(2 * lanes), left - 2 * lanes);
        }
        while left > 0 {
            let count = left.min(lanes);
            tile::<S, B, T, PARTS, ROWS, 1>(simd, strip, rows, b, c, ahead, count);
            (b, c, left) = (b.add(count), c.add(count), left - count);
        }
    }
}

/// The offset of each row of `a`.
#[inline(always)]
pub(super) fn row_offsets<const PARTS: usize, const ROWS: usize>(down: isize) -> [isize; ROWS] {
    let mut rows = [0; ROWS];
    for row in 0..ROWS / PARTS {
        rows[row] = row as isize * down;
    }
    // Left to itself, the compiler finds each row of `a` from the one before, in a chain as slow as the whole step.
    if ROWS / PARTS > 3 { std::hint::black_box(rows) } else { rows }
}

/// Computes one tile, of which `count` lanes exist if it is one vector wide. `rows` has the offset of each row of `a`.
#[inline(always)]
unsafe fn tile<S: Simd, B: Convert<T>, T: Lane, const PARTS: usize, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    strip: &Strip,
    rows: [isize; ROWS],
    mut b: *const B,
    c: *mut T,
    mut ahead: *const u8,
    count: usize,
) {
    let mut tile = Tile::<S, T, PARTS, ROWS, VECTORS>::new(simd, c, strip.c.down, count);
    let mut a = strip.a.at::<T>(0, 0);
    // SAFETY: the caller vouches for the tile's rows and lanes in all three matrices.
    unsafe {
        for _ in 0..strip.depth {
            for line in 0..Tile::<S, T, PARTS, ROWS, VECTORS>::LINES {
                prefetch(ahead.wrapping_add(line * CACHE_LINE));
            }
            tile.step(a, rows, b);
            a = a.wrapping_byte_offset(strip.a.across);
            b = b.wrapping_byte_offset(strip.b.first.down);
            ahead = ahead.wrapping_offset(strip.ahead.across);
        }
        tile.finish(strip.add);
    }
}

/// The sums of a tile of `ROWS` by `VECTORS` registers, and where they go.
#[derive(Clone, Copy)]
pub(super) struct Tile<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize, const VECTORS: usize> {
    simd: S,
    pub(super) sums: [[T::Vector<S>; VECTORS]; ROWS],
    c: *mut T,
    /// Bytes from one row of `c` to the next.
    down: isize,
    /// The lanes that exist, if the tile is one vector wide.
    count: usize,
}

impl<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize, const VECTORS: usize> Tile<S, T, PARTS, ROWS, VECTORS> {
    const LANES: usize = T::Vector::<S>::LEN;
    /// Cache lines in a row.
    const LINES: usize = (VECTORS * Self::LANES * size_of::<T>()).div_ceil(CACHE_LINE);

    /// Starts from zero, and prefetches `c`.
    #[inline(always)]
    pub(super) fn new(simd: S, c: *mut T, down: isize, count: usize) -> Self {
        for row in 0..ROWS / PARTS {
            for line in 0..Self::LINES {
                prefetch(c.wrapping_byte_offset(row as isize * down + ((line + 1) * CACHE_LINE - 1) as isize));
            }
        }
        Tile { simd, sums: [[zero(simd); VECTORS]; ROWS], c, down, count }
    }

    /// Reads the lanes that exist of one vector.
    #[inline(always)]
    pub(super) unsafe fn load<From: Convert<T>>(&self, from: *const From) -> T::Vector<S> {
        // SAFETY: the caller vouches for the lanes that exist.
        unsafe { load_as::<S, From, T>(self.simd, from, (VECTORS == 1).then_some(self.count)) }
    }

    /// Adds the outer product of a column of `a`, whose elements are at the offsets `rows`, and a row of `b`.
    #[inline(always)]
    pub(super) unsafe fn step<B: Convert<T>>(&mut self, a: *const T, rows: [isize; ROWS], b: *const B) {
        let mut factors = [zero(self.simd); VECTORS];
        // SAFETY: the caller vouches for the column and the row.
        unsafe {
            for v in 0..VECTORS {
                factors[v] = self.load(b.add(v * Self::LANES));
            }
            for row in 0..ROWS {
                let from = if row < PARTS { a } else { a.byte_offset(rows[row / PARTS]) };
                let element = T::Vector::<S>::splat(self.simd, *from.add(row % PARTS));
                for v in 0..VECTORS {
                    self.sums[row][v] = T::mul_add(element, factors[v], self.sums[row][v]);
                }
            }
        }
    }

    /// Writes the sums to `c`, or adds them to it.
    #[inline(always)]
    pub(super) unsafe fn finish(mut self, add: bool) {
        if PARTS == 2 {
            for row in 0..ROWS / PARTS {
                for v in 0..VECTORS {
                    self.sums[row][v] = self.sums[2 * row][v] + swap_parts(conjugate(self.sums[2 * row + 1][v]));
                }
            }
        }
        // SAFETY: the caller vouches for the tile's rows and lanes in `c`.
        unsafe {
            if add {
                for row in 0..ROWS / PARTS {
                    for v in 0..VECTORS {
                        let old = self.load(self.c.byte_offset(row as isize * self.down).add(v * Self::LANES));
                        self.sums[row][v] += old;
                    }
                }
            }
            for row in 0..ROWS / PARTS {
                for v in 0..VECTORS {
                    let (to, sum) =
                        (self.c.byte_offset(row as isize * self.down).add(v * Self::LANES), self.sums[row][v]);
                    if VECTORS == 1 { store_first(to, sum, self.count) } else { store(to, sum) }
                }
            }
        }
    }
}
