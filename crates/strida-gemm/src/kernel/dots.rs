//! The micro-kernel for results too narrow to fill a vector: a tile of dot products, with vectors along k.
//!
//! A complex product is a real one with two columns for each of `b`'s: its conjugate gives the real part of the result,
//! and its exchanged parts give the imaginary part.

use strida_simd::{Simd, SimdBase, dispatch, prefetch};

use super::lanes::{Lane, conjugate, swap_parts, zero};
use super::pack::{Convert, load_as};
use crate::layout::Matrix;

/// Rows in a tile. The rows left over are summed in another order, so a product may be cut only at multiples of this.
pub(crate) const DOT_ROWS: usize = 4;

/// The lane that comes at `place` when the sum across a vector of `lanes` floats of `size` bytes is written as a tree.
///
/// That sum adds a vector's halves until 16 bytes are left, and then neighbours.
pub(crate) fn lane_at(place: usize, lanes: usize, size: usize) -> usize {
    let last = 16 / size;
    let parts = lanes / last;
    place / parts + last * (place % parts).reverse_bits().unbounded_shr(usize::BITS - parts.ilog2())
}

/// A few columns of `c = a b`. How many is part of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Dots {
    pub(crate) rows: usize,
    pub(crate) depth: usize,
    /// With dense rows.
    pub(crate) a: Matrix,
    /// With dense columns.
    pub(crate) b: Matrix,
    pub(crate) c: Matrix,
    /// Whether to add to `c`, instead of replacing it.
    pub(crate) add: bool,
    /// How many bytes beyond each load from `a` to prefetch. `None` says that `a` is in the second-level cache, which is
    /// fastest read as one stream. One real column is then summed as the rows left over from the tiles are.
    pub(crate) ahead: Option<isize>,
}

/// Computes `COLUMNS / PARTS` columns, whose elements have `PARTS` lanes. Those of `a` are stored as `A`.
///
/// # Safety
///
/// The matrices are valid for the sizes, and nothing else uses that part of `c`.
pub(crate) unsafe fn dots<A: Convert<T>, T: Lane, const PARTS: usize, const COLUMNS: usize>(dots: &Dots) {
    // SAFETY: each tile lies within the rows that the caller vouches for.
    dispatch!(simd => unsafe {
        if COLUMNS == 1 && dots.ahead.is_none() {
            for row in 0..dots.rows {
                tile::<_, A, T, PARTS, 1, COLUMNS, DOT_ROWS>(simd, dots, row, None);
            }
            return;
        }
        let (mut row, ahead) = (0, Some(dots.ahead.unwrap_or(0)));
        while row + DOT_ROWS <= dots.rows {
            tile::<_, A, T, PARTS, DOT_ROWS, COLUMNS, 1>(simd, dots, row, ahead);
            row += DOT_ROWS;
        }
        while row < dots.rows {
            tile::<_, A, T, PARTS, 1, COLUMNS, DOT_ROWS>(simd, dots, row, ahead);
            row += 1;
        }
    })
}

/// `ROWS` by `COLUMNS` dot products, each in `CHAINS` independent sums that hide the latency of an addition.
#[inline(always)]
unsafe fn tile<
    S: Simd,
    A: Convert<T>,
    T: Lane,
    const PARTS: usize,
    const ROWS: usize,
    const COLUMNS: usize,
    const CHAINS: usize,
>(
    simd: S,
    dots: &Dots,
    first_row: usize,
    ahead: Option<isize>,
) {
    let (lanes, depth) = (T::Vector::<S>::LEN, dots.depth * PARTS);
    let a = dots.a.from(first_row, 0);
    let mut sums = [[[zero::<S, T::Vector<S>>(simd); COLUMNS]; ROWS]; CHAINS];
    let mut at = 0;
    // SAFETY: each step lies within `depth`, and the caller vouches for the tile.
    unsafe {
        while at + CHAINS * lanes <= depth {
            for chain in 0..CHAINS {
                step::<S, A, T, PARTS, ROWS, COLUMNS>(simd, dots, a, ahead, at, None, &mut sums[chain]);
                at += lanes;
            }
        }
        while at < depth {
            step::<S, A, T, PARTS, ROWS, COLUMNS>(simd, dots, a, ahead, at, Some(lanes.min(depth - at)), &mut sums[0]);
            at += lanes;
        }
        for row in 0..ROWS {
            for column in 0..COLUMNS {
                let mut sum = sums[0][row][column];
                for chain in 1..CHAINS {
                    sum += sums[chain][row][column];
                }
                let to = dots.c.at::<T>(first_row + row, column / PARTS).add(column % PARTS);
                *to = sum.reduce_sum().plus(if dots.add { *to } else { T::default() });
            }
        }
    }
}

/// Adds the products of one vector of lanes from `at`, or of only `count` lanes.
#[inline(always)]
unsafe fn step<S: Simd, A: Convert<T>, T: Lane, const PARTS: usize, const ROWS: usize, const COLUMNS: usize>(
    simd: S,
    dots: &Dots,
    a: Matrix,
    ahead: Option<isize>,
    at: usize,
    count: Option<usize>,
    sums: &mut [[T::Vector<S>; COLUMNS]; ROWS],
) {
    let mut factors = [zero::<S, T::Vector<S>>(simd); COLUMNS];
    // SAFETY: the caller vouches for these lanes of each row of `a` and column of `b`.
    unsafe {
        for column in 0..COLUMNS {
            let from = dots.b.at::<T>(0, column / PARTS).add(at);
            let factor = load_as::<S, T, T>(simd, from, count);
            factors[column] = match (PARTS, column % PARTS) {
                (1, _) => factor,
                (_, 0) => conjugate(factor),
                _ => swap_parts(factor),
            };
        }
        for row in 0..ROWS {
            let from = a.at::<A>(row, 0).add(at);
            if let Some(ahead) = ahead {
                prefetch(from.wrapping_byte_offset(ahead));
            }
            let vector = load_as::<S, A, T>(simd, from, count);
            for column in 0..COLUMNS {
                sums[row][column] = T::mul_add(vector, factors[column], sums[row][column]);
            }
        }
    }
}
