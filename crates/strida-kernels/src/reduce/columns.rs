//! One result per column, with the rows combined strictly in order.

use strida_simd::{Simd, SimdBase, dispatch};

use super::rows::{Vector, terms};
use super::{Block, Combine};
use crate::vector::{load, store};

/// Rows that a pass takes across all the columns: more spare traffic to the totals, fewer suit the prefetcher.
const PASS_ROWS: usize = 8;

/// Blocks whose rows are no longer than this, in bytes, are walked downwards in longer passes.
const NARROW_BYTES: usize = 256;

/// Rows in a pass over a block with rows of `bytes` bytes.
#[inline(always)]
pub(super) fn pass_rows(bytes: usize) -> usize {
    if bytes <= NARROW_BYTES { 4 * PASS_ROWS } else { PASS_ROWS }
}

#[inline(never)]
pub(super) unsafe fn columns<C: Combine>(out: *mut u8, block: Block, resume: bool) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => by_width::<_, C>(simd, out.cast(), block, resume)) }
}

#[inline(always)]
unsafe fn by_width<S: Simd, C: Combine>(simd: S, out: *mut C::Element, block: Block, resume: bool) {
    let bytes = block.cols * size_of::<C::Element>();
    let count = pass_rows(bytes);
    let (mut start, mut next) = if resume { (out.cast_const(), 0) } else { (block.row(0), 1) };
    loop {
        let pass =
            Pass { start, first: C::IDEMPOTENT || start != out, out, rest: block.band::<C::Element>(next, count) };
        // SAFETY: a pass lies within the block, and its rows fill the vectors that it is given.
        unsafe {
            if bytes >= S::u8s::LEN {
                in_vectors::<S, C, Vector<S, C>, 4>(simd, pass);
            } else if const { S::u8s::LEN > 16 } && bytes >= 16 {
                in_vectors::<S, C, <Vector<S, C> as SimdBase<S>>::Block, 1>(simd, pass);
            } else {
                in_scalars::<C>(&pass);
            }
        }
        (start, next) = (out, next + count);
        if next >= block.rows {
            return;
        }
    }
}

/// Combines the values at `start` with the rows of `rest`, of which there may be none, into `out`.
#[derive(Clone, Copy)]
struct Pass<T> {
    start: *const T,
    /// Whether `start` is read as elements. Totals must not be, unless the fold is idempotent.
    first: bool,
    rest: Block,
    out: *mut T,
}

#[inline(never)]
unsafe fn in_scalars<C: Combine>(&Pass { start, first, rest, out }: &Pass<C::Element>) {
    for col in 0..rest.cols {
        // SAFETY: every row has this column.
        unsafe {
            let mut total = if first { C::term(*start.add(col)) } else { *start.add(col) };
            for row in 0..rest.rows {
                total = C::scalar(total, C::term(*rest.row::<C::Element>(row).add(col)));
            }
            out.add(col).write(total);
        }
    }
}

#[inline(always)]
unsafe fn in_vectors<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>, const GROUP: usize>(
    simd: S,
    pass: Pass<C::Element>,
) {
    let len = pass.rest.cols * C::PARTS;
    let (out, last) = (pass.out.cast::<C::Lane>(), len - V::LEN);
    // SAFETY: no vector starts after `last`.
    unsafe {
        // The last vector overlaps the one before, whose store may overwrite its starting values.
        let spare = initial::<S, C, V>(simd, &pass, last);
        let mut at = 0;
        while GROUP > 1 && at + GROUP * V::LEN <= len {
            let mut totals = [spare; GROUP];
            for (index, total) in totals.iter_mut().enumerate() {
                *total = initial::<S, C, V>(simd, &pass, at + index * V::LEN);
            }
            descend::<S, C, V>(simd, &mut totals, pass.rest, at);
            for (index, total) in totals.iter().enumerate() {
                store(out.add(at + index * V::LEN), *total);
            }
            at += GROUP * V::LEN;
        }
        while at < len {
            let mut total = if at < last { initial::<S, C, V>(simd, &pass, at) } else { spare };
            descend::<S, C, V>(simd, std::slice::from_mut(&mut total), pass.rest, at.min(last));
            store(out.add(at.min(last)), total);
            at += V::LEN;
        }
    }
}

#[inline(always)]
unsafe fn initial<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(
    simd: S,
    pass: &Pass<C::Element>,
    at: usize,
) -> V {
    // SAFETY: the caller vouches for `at`.
    let values = unsafe { load(simd, pass.start.cast::<C::Lane>().add(at)) };
    if pass.first { C::terms(values) } else { values }
}

/// Combines each row's vectors from lane `at` into `totals`.
#[inline(always)]
unsafe fn descend<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(
    simd: S,
    totals: &mut [V],
    block: Block,
    at: usize,
) {
    for row in 0..block.rows {
        let from = block.row::<C::Element>(row).cast::<C::Lane>();
        for (index, total) in totals.iter_mut().enumerate() {
            // SAFETY: the caller vouches for these lanes.
            *total = C::vector(*total, unsafe { terms::<S, C, V>(simd, from.add(at + index * V::LEN)) });
        }
    }
}
