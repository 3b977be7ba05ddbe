//! One result per row.
//!
//! A short row is combined from left to right, many rows at once. A longer one goes into four vectors and then a tree,
//! and a very long one is halved until it is not.

use strida_simd::{Select, Simd, SimdBase, dispatch};

use super::columns::columns;
use super::{Block, Combine, Tiles};
use crate::vector::{Lane, load, width};

/// The most vectors in a row that is not halved. Fewer lower the error, and more spread the cost of the tree.
const LEAF_VECTORS: usize = 128;

/// The fewest short rows that repay a transpose.
const TRANSPOSE_MIN_ROWS: usize = 16;

/// The fewest elements of `T` that are worth folding along their row, and that fill a vector of `width` bytes.
#[inline(always)]
pub(crate) fn min_long_row<T>(width: usize) -> usize {
    (width / size_of::<T>()).max(8)
}

#[inline(never)]
pub(super) unsafe fn rows<C: Combine>(out: *mut u8, block: Block) {
    let out = out.cast::<C::Element>();
    let width = dispatch!(simd => width(simd));
    // SAFETY: the contracts are the same, and each path's range of lengths is checked.
    unsafe {
        if block.cols < min_long_row::<C::Element>(width) {
            short_rows::<C>(out, &block);
        } else if C::IDEMPOTENT || block.cols * size_of::<C::Element>() <= LEAF_VECTORS * width {
            dispatch!(simd => long_rows::<_, C>(simd, out, block));
        } else {
            halved_rows::<C>(out, &block);
        }
    }
}

#[inline(never)]
unsafe fn short_rows<C: Combine>(out: *mut C::Element, block: &Block) {
    // SAFETY: reads are within rows, and there is one result per row.
    unsafe {
        if block.rows < TRANSPOSE_MIN_ROWS {
            for row in 0..block.rows {
                let from = block.row::<C::Element>(row);
                let total =
                    (1..block.cols).fold(C::term(*from), |total, col| C::scalar(total, C::term(*from.add(col))));
                out.add(row).write(total);
            }
            return;
        }
        let (mut tiles, count) = (Tiles::new(), Tiles::band_rows::<C::Element>(block.cols));
        for first in (0..block.rows).step_by(count) {
            let tile = tiles.load::<C::Element>(block.band::<C::Element>(first, count));
            columns::<C>(out.add(first).cast(), tile, false);
        }
    }
}

#[inline(never)]
unsafe fn halved_rows<C: Combine>(out: *mut C::Element, block: &Block) {
    let half = (block.cols / 2).next_multiple_of(64);
    for row in 0..block.rows {
        let (from, mut right) = (block.row::<C::Element>(row), std::mem::MaybeUninit::<C::Element>::uninit());
        // SAFETY: the halves make up the row, and each call writes its one result.
        unsafe {
            rows::<C>(out.add(row).cast(), Block::dense(from, 1, half));
            rows::<C>(right.as_mut_ptr().cast(), Block::dense(from.add(half), 1, block.cols - half));
            out.add(row).write(C::scalar(*out.add(row), right.assume_init()));
        }
    }
}

/// The vector that a fold's elements go in.
pub(super) type Vector<S, C> = <<C as Combine>::Lane as Lane>::Vector<S>;

/// Reads a vector's worth of what elements contribute.
#[inline(always)]
pub(super) unsafe fn terms<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(simd: S, from: *const C::Lane) -> V {
    // SAFETY: the caller vouches for `from`.
    C::terms(unsafe { load::<S, V>(simd, from) })
}

#[inline(always)]
unsafe fn long_rows<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block) {
    let (lanes, len) = (Vector::<S, C>::LEN, block.cols * C::PARTS);
    // SAFETY: a row fills a vector, so its last one starts within it.
    unsafe {
        // The last vector overlaps the one before. These are the lanes of it that are new.
        let positions: Vector<S, C> = load(simd, C::Lane::COUNTS.as_ptr());
        let fresh = positions.simd_ge(C::Lane::COUNTS[lanes - len % lanes]);
        for row in 0..block.rows {
            let from = block.row::<C::Element>(row).cast::<C::Lane>();
            macro_rules! at {
                ($offset:expr) => {
                    terms::<S, C, Vector<S, C>>(simd, from.add($offset))
                };
            }
            let (mut total, mut done) = (at!(0), lanes);
            if len >= 4 * lanes {
                let (mut b, mut c, mut d) = (at!(lanes), at!(2 * lanes), at!(3 * lanes));
                done = 4 * lanes;
                while done + 4 * lanes <= len {
                    total = C::vector(total, at!(done));
                    b = C::vector(b, at!(done + lanes));
                    c = C::vector(c, at!(done + 2 * lanes));
                    d = C::vector(d, at!(done + 3 * lanes));
                    done += 4 * lanes;
                }
                total = C::vector(C::vector(total, b), C::vector(c, d));
            }
            for _ in 0..3 {
                if done + lanes > len {
                    break;
                }
                total = C::vector(total, at!(done));
                done += lanes;
            }
            if done < len {
                let with_last = C::vector(total, at!(len - lanes));
                total = if const { C::IDEMPOTENT } { with_last } else { fresh.select(with_last, total) };
            }
            out.add(row).write(across::<S, C, _>(simd, total));
        }
    }
}

/// Combines a vector's elements as a tree.
#[inline(always)]
fn across<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(simd: S, vector: V) -> C::Element {
    let (lanes, size) = (V::Block::LEN, size_of::<C::Element>());
    macro_rules! block {
        ($index:literal) => {
            // SAFETY: the vector has this block.
            unsafe { load::<S, V::Block>(simd, vector.as_slice().as_ptr().add($index * lanes)) }
        };
    }
    let mut total = block!(0);
    if const { V::LEN == 4 * V::Block::LEN } {
        total = C::vector(C::vector(total, block!(2)), C::vector(block!(1), block!(3)));
    } else if const { V::LEN == 2 * V::Block::LEN } {
        total = C::vector(total, block!(1));
    }
    for bytes in [8, 4, 2, 1] {
        if bytes as usize >= size {
            total = C::vector(total, shift_down(simd, total, bytes));
        }
    }
    // SAFETY: an element is the first `PARTS` lanes.
    unsafe { total.as_slice().as_ptr().cast::<C::Element>().read() }
}

/// Brings a block's second `bytes` bytes to its start.
#[inline(always)]
fn shift_down<S: Simd, V: SimdBase<S>>(simd: S, block: V, bytes: u32) -> V {
    use strida_simd::fearless_simd::u64x2;
    // SAFETY: a block has 16 bytes, as the pair of words does.
    unsafe {
        let words: u64x2<S> = load(simd, block.as_slice().as_ptr().cast());
        let words = if bytes == 8 { words.zip_high(words) } else { words >> (8 * bytes) };
        load(simd, words.as_slice().as_ptr().cast())
    }
}
