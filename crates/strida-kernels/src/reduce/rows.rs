//! One result per row.
//!
//! The order depends on the row's length alone:
//!
//! | Length | Order |
//! |---|---|
//! | Under a block | Left to right |
//! | Under a few vectors | Block by block, then a tree |
//! | Up to [`LEAF_BYTES`] | Into four vectors, then a tree |
//! | Longer | Each half by itself |
//!
//! In the first two, a register holds several rows. Rows that are left over take the same steps one at a time.

use strida_simd::fearless_simd::u64x2;
use strida_simd::{Bytes, Select, Simd, SimdBase, dispatch, load, store};

use super::combine::{Vector, terms};
use super::{Block, Combine};
use crate::blocks::{BLOCK, load_blocks, load_transposed, unrolled, zip_blocks};
use crate::vector::{Lane, Narrow, cover};

/// The most bytes in a row that is not halved. Fewer lower the error, and more spread the cost of the tree.
const LEAF_BYTES: usize = 4096;

#[inline(never)]
pub(super) unsafe fn rows<C: Combine>(out: *mut u8, block: Block) {
    let is_leaf = C::IDEMPOTENT || block.cols * size_of::<C::Element>() <= LEAF_BYTES;
    // SAFETY: the contracts are the same.
    unsafe {
        if is_leaf {
            dispatch!(simd => by_length::<_, C>(simd, out.cast(), block))
        } else {
            halved_rows::<C>(out.cast(), &block)
        }
    }
}

#[inline(always)]
unsafe fn by_length<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block) {
    let bytes = block.cols * size_of::<C::Element>();
    // An extreme has no error to grow, and its tree costs more.
    let short_vectors = if C::IDEMPOTENT { 8 } else { 4 };
    // SAFETY: the contracts are the same, and each path's range of lengths is checked.
    unsafe {
        if bytes < BLOCK {
            tiny_rows::<S, C>(simd, out, block);
        } else if bytes < short_vectors * S::u8s::LEN {
            short_rows::<S, C>(simd, out, block);
        } else {
            long_rows::<S, C>(simd, out, block);
        }
    }
}

#[inline(always)]
unsafe fn tiny_rows<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block) {
    let (lanes, step) = (Vector::<S, C>::LEN, block.row_stride.unsigned_abs());
    let mut together = 0..0;
    if const { C::PARTS == 1 } && block.rows > lanes && step > 0 {
        // A row is read as a whole block, which the highest few cannot afford.
        let spare = (BLOCK / size_of::<C::Element>() - block.cols).div_ceil(step);
        if block.rows >= lanes + spare {
            together = if block.row_stride > 0 { 0..block.rows - spare } else { spare..block.rows };
        }
    }
    // SAFETY: see `spare`. There is one result per row.
    unsafe {
        for row in cover(together.len(), lanes) {
            let row = together.start + row;
            let columns = load_transposed::<S, Vector<S, C>>(simd, block.row(row), block.row_stride, lanes);
            let mut total = C::terms(columns[0]);
            unrolled!(col < Narrow::<S, C::Lane>::LEN - 1 => if col > 0 && col < block.cols {
                total = C::vector(total, C::terms(columns[col]))
            });
            store(out.add(row).cast(), total);
        }
        for row in (0..together.start).chain(together.end..block.rows) {
            let from = block.row::<C::Element>(row);
            let mut total = C::term(*from);
            for col in 1..block.cols {
                total = C::scalar(total, C::term(*from.add(col)));
            }
            out.add(row).write(total);
        }
    }
}

#[inline(always)]
unsafe fn short_rows<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block) {
    let (len, stride) = (block.cols * C::PARTS, block.row_stride * C::PARTS as isize);
    let (side, group) = (BLOCK / size_of::<C::Element>(), S::u8s::LEN / size_of::<C::Element>());
    let fresh = fresh_lanes::<S, Narrow<S, C::Lane>>(simd, len);
    // SAFETY: a group is `group` whole rows, each of which fills a block.
    unsafe {
        if block.rows < group {
            for row in 0..block.rows {
                let from = block.row::<C::Element>(row).cast();
                let [total] = in_blocks::<S, C, _, 1>(simd, from, 0, len, fresh);
                out.add(row).write(across::<S, C, _>(simd, total));
            }
            return;
        }
        let fresh = Vector::<S, C>::block_splat(fresh);
        for row in cover(block.rows, group) {
            let mut totals = in_blocks::<S, C, _, BLOCK>(simd, block.row::<C::Element>(row).cast(), stride, len, fresh);
            for level in 1..side.ilog2() + 1 {
                unrolled!(index < BLOCK / size_of::<C::Element>() / 2 => if index < side >> level {
                    totals[index] = merge::<S, C>(simd, totals[index], totals[(index + (side >> level)) % BLOCK])
                });
            }
            store(out.add(row).cast(), totals[0]);
        }
    }
}

/// Folds rows of `len` lanes block by block. Register `i` takes rows `i`, `i + side` and so on, one in each block,
/// where `side` is the number of elements in a block. Only so many registers mean anything.
#[inline(always)]
unsafe fn in_blocks<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>, const REGISTERS: usize>(
    simd: S,
    from: *const C::Lane,
    stride: isize,
    len: usize,
    fresh: V,
) -> [V; REGISTERS] {
    let (lanes, side) = (V::Block::LEN, BLOCK / size_of::<C::Element>());
    let mut totals = [fresh; REGISTERS];
    macro_rules! update {
        ($at:expr, |$total:pat_param, $next:ident| $new:expr) => {
            for (index, total) in totals.iter_mut().enumerate().take(side) {
                // SAFETY: the caller vouches for the rows, and `$at` leaves room for a block.
                let $next = C::terms(unsafe {
                    load_blocks::<S, V>(simd, from.offset(index as isize * stride).add($at), side as isize * stride)
                });
                let $total = *total;
                *total = $new;
            }
        };
    }
    update!(0, |_, next| next);
    for block in 1..len / lanes {
        update!(block * lanes, |total, next| C::vector(total, next));
    }
    if !len.is_multiple_of(lanes) {
        update!(len - lanes, |total, next| with_last::<S, C, V>(total, next, fresh));
    }
    totals
}

/// One level of the tree in [`across`], for two registers at once, whose results it interleaves.
#[inline(always)]
fn merge<S: Simd, C: Combine>(simd: S, a: Vector<S, C>, b: Vector<S, C>) -> Vector<S, C> {
    if const { C::PARTS == 1 } {
        let (low, high) = zip_blocks(simd, a, b);
        C::vector(low, high)
    } else {
        let (low, high) = zip_blocks::<S, S::u64s>(simd, a.bitcast(), b.bitcast());
        C::vector::<S, Vector<S, C>>(low.bitcast(), high.bitcast())
    }
}

#[inline(always)]
unsafe fn long_rows<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block) {
    let (lanes, len) = (Vector::<S, C>::LEN, block.cols * C::PARTS);
    let fresh = fresh_lanes::<S, Vector<S, C>>(simd, len);
    for row in 0..block.rows {
        let from = block.row::<C::Element>(row).cast::<C::Lane>();
        macro_rules! at {
            ($offset:expr) => {
                // SAFETY: each offset leaves room for a vector in the row.
                unsafe { terms::<S, C, Vector<S, C>>(simd, from.add($offset)) }
            };
        }
        let (mut a, mut b, mut c, mut d) = (at!(0), at!(lanes), at!(2 * lanes), at!(3 * lanes));
        let mut done = 4 * lanes;
        while done + 4 * lanes <= len {
            a = C::vector(a, at!(done));
            b = C::vector(b, at!(done + lanes));
            c = C::vector(c, at!(done + 2 * lanes));
            d = C::vector(d, at!(done + 3 * lanes));
            done += 4 * lanes;
        }
        if len & (2 * lanes) != 0 {
            (a, b) = (C::vector(a, at!(done)), C::vector(b, at!(done + lanes)));
            done += 2 * lanes;
        }
        if len & lanes != 0 {
            c = C::vector(c, at!(done));
        }
        if !len.is_multiple_of(lanes) {
            d = with_last::<S, C, _>(d, at!(len - lanes), fresh);
        }
        // SAFETY: there is one result per row.
        unsafe { out.add(row).write(across::<S, C, _>(simd, C::vector(C::vector(a, b), C::vector(c, d)))) };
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

/// A ragged row's last vector overlaps the one before. This is 1 in the lanes of it that are new, and 0 elsewhere.
#[inline(always)]
fn fresh_lanes<S: Simd, V: SimdBase<S, Element: Lane>>(simd: S, len: usize) -> V {
    let counts = V::Element::COUNTS;
    let is_new = V::from_slice(simd, &counts[..V::LEN]).simd_ge(counts[V::LEN - len % V::LEN]);
    is_new.select(V::splat(simd, counts[1]), V::splat(simd, counts[0]))
}

/// Combines `total` with the lanes of `last` that are `fresh`.
#[inline(always)]
fn with_last<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(total: V, last: V, fresh: V) -> V {
    let all = C::vector(total, last);
    if const { C::IDEMPOTENT } { all } else { fresh.simd_eq(C::Lane::from(false)).select(total, all) }
}

/// Combines a vector's elements as a tree: the first half with the second, and so on.
#[inline(always)]
fn across<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(simd: S, vector: V) -> C::Element {
    macro_rules! block {
        ($index:literal) => {
            // SAFETY: the vector has this block.
            unsafe { load::<S, V::Block>(simd, vector.as_slice().as_ptr().add($index * V::Block::LEN)) }
        };
    }
    let mut total = block!(0);
    if const { V::LEN == 4 * V::Block::LEN } {
        total = C::vector(C::vector(total, block!(2)), C::vector(block!(1), block!(3)));
    } else if const { V::LEN == 2 * V::Block::LEN } {
        total = C::vector(total, block!(1));
    }
    for bytes in [8, 4, 2, 1] {
        if bytes as usize >= size_of::<C::Element>() {
            total = C::vector(total, shift_down(simd, total, bytes));
        }
    }
    // SAFETY: an element is the first `PARTS` lanes.
    unsafe { total.as_slice().as_ptr().cast::<C::Element>().read() }
}

/// Brings a block's second `bytes` bytes to its start.
#[inline(always)]
fn shift_down<S: Simd, V: SimdBase<S>>(simd: S, block: V, bytes: u32) -> V {
    // SAFETY: a block has 16 bytes, as the pair of words does.
    unsafe {
        let words: u64x2<S> = load(simd, block.as_slice().as_ptr().cast());
        let words = if bytes == 8 { words.zip_high(words) } else { words >> (8 * bytes) };
        load(simd, words.as_slice().as_ptr().cast())
    }
}
