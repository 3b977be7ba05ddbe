//! The outer-product kernel with a table of steps along k.
//!
//! The rows of `b` may lie anywhere, which no prefetcher follows. So one panel of them stays in the first-level cache
//! while every strip of `a` passes over it.

use strida_simd::{Simd, SimdBase, dispatch};

use super::lanes::Lane;
use super::outer::{Tile, panel_vectors, row_offsets};
use crate::block::{Block, Start};

/// Computes a block in strips of `ROWS / PARTS` rows, whose elements have `PARTS` lanes.
///
/// # Safety
///
/// As for [`Multiplier::run`](crate::Multiplier::run), and the strips divide the rows.
pub(crate) unsafe fn indexed<T: Lane, const PARTS: usize, const ROWS: usize>(block: &Block<'_>) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { panels::<_, T, PARTS, ROWS>(simd, block) })
}

#[inline(always)]
unsafe fn panels<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize>(simd: S, block: &Block<'_>) {
    let (lanes, width) = (T::Vector::<S>::LEN, block.columns * PARTS);
    let rows = row_offsets::<PARTS, ROWS>(block.a.1);
    let mut at = 0;
    // SAFETY: each panel lies within the block's width.
    unsafe {
        // A strip of one or two rows has registers to spare, and needs more sums to hide their latency.
        while const { panel_vectors::<S>() == 4 || ROWS <= 2 } && width - at >= 4 * lanes {
            panel::<S, T, PARTS, ROWS, 4>(simd, *block, rows, at, lanes);
            at += 4 * lanes;
        }
        while width - at >= 2 * lanes {
            panel::<S, T, PARTS, ROWS, 2>(simd, *block, rows, at, lanes);
            at += 2 * lanes;
        }
        while at < width {
            panel::<S, T, PARTS, ROWS, 1>(simd, *block, rows, at, lanes.min(width - at));
            at += lanes;
        }
    }
}

/// Computes every row of the `VECTORS` vectors that start `at` lanes into the block, or of `count` lanes of one.
#[inline(always)]
unsafe fn panel<S: Simd, T: Lane, const PARTS: usize, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    mut block: Block<'_>,
    rows: [isize; ROWS],
    at: usize,
    count: usize,
) {
    let b = block.b.cast::<T>().wrapping_add(at);
    while block.rows > 0 {
        let (a, c) = (block.a.0.cast::<T>(), block.c.0.cast::<T>().wrapping_add(at));
        let mut tile = Tile::<S, T, PARTS, ROWS, VECTORS>::new(simd, c, block.c.1, count);
        // SAFETY: the caller vouches for the tile's rows and lanes in every operand.
        unsafe {
            if let Start::PerRow(values, step) = block.start {
                for row in 0..ROWS / PARTS {
                    let value = values.offset(row as isize * step).cast::<T>();
                    let first = T::Vector::<S>::splat(simd, *value);
                    tile.sums[row * PARTS] = [if PARTS == 2 { first.zip_low(*value.add(1)) } else { first }; VECTORS];
                }
            }
            if let Start::PerColumn(values) = block.start {
                for v in 0..VECTORS {
                    let values = tile.load(values.cast::<T>().add(at + v * T::Vector::<S>::LEN));
                    for row in 0..ROWS / PARTS {
                        tile.sums[row * PARTS][v] = values;
                    }
                }
            }
            for &[in_a, in_b] in block.steps {
                tile.step(a.byte_offset(in_a), rows, b.byte_offset(in_b));
            }
            tile.finish(matches!(block.start, Start::Held));
        }
        block.skip(ROWS / PARTS);
    }
}
