//! One result per column, with the rows combined strictly in order.
//!
//! A pass takes a few rows across all the columns, with a group of neighbouring vectors of totals in registers.

use strida_simd::{Simd, SimdBase, dispatch, load, store};

use super::combine::{Vector, terms};
use super::{Block, Combine};
use crate::blocks::BLOCK;
use crate::vector::Narrow;

/// Rows that a pass takes across all the columns: more spare traffic to the totals, fewer suit the prefetcher.
const PASS_ROWS: usize = 8;

/// Blocks whose rows are no longer than this, in bytes, are walked downwards in longer passes.
const NARROW_BYTES: usize = 512;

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
        let pass = Pass { start, out, rest: block.band::<C::Element>(next, count) };
        // SAFETY: a pass lies within the block, and its rows fill the vectors that it is given.
        unsafe {
            if bytes > 4 * BLOCK {
                in_vectors::<S, C, Vector<S, C>, 4>(simd, pass);
            } else if bytes > 2 * BLOCK {
                in_vectors::<S, C, Narrow<S, C::Lane>, 4>(simd, pass);
            } else if bytes >= BLOCK {
                in_vectors::<S, C, Narrow<S, C::Lane>, 2>(simd, pass);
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
    rest: Block,
    out: *mut T,
}

#[inline(never)]
unsafe fn in_scalars<C: Combine>(&Pass { start, rest, out }: &Pass<C::Element>) {
    for col in 0..rest.cols {
        // SAFETY: every row has this column.
        unsafe {
            let mut total = C::term(*start.add(col));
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
    Pass { start, rest, out }: Pass<C::Element>,
) {
    // SAFETY: every offset leaves room for a vector in a row.
    unsafe {
        each_group::<S, V, GROUP>(
            simd,
            start.cast(),
            rest.cols * C::PARTS,
            #[inline(always)]
            |offsets, mut totals| {
                for total in &mut totals {
                    *total = C::terms(*total);
                }
                for row in 0..rest.rows {
                    let from = rest.row::<C::Element>(row).cast::<C::Lane>();
                    for index in 0..GROUP {
                        totals[index] = C::vector(totals[index], terms::<S, C, V>(simd, from.add(offsets[index])));
                    }
                }
                for index in 0..GROUP {
                    store(out.cast::<C::Lane>().add(offsets[index]), totals[index]);
                }
            },
        );
    }
}

/// Calls `work` with the offsets and values of groups of vectors that cover the `len` lanes at `start`, which fill one.
///
/// The last vector overlaps the one before, and repeats to fill its group. Its values are read first, so `work` may
/// overwrite those that it is given. Vectors narrower than a register must cover `len` in one group.
#[inline(always)]
pub(super) unsafe fn each_group<S: Simd, V: SimdBase<S>, const GROUP: usize>(
    simd: S,
    start: *const V::Element,
    len: usize,
    work: impl Fn([usize; GROUP], [V; GROUP]),
) {
    let last = len - V::LEN;
    // SAFETY: no vector starts after `last`.
    unsafe {
        let spare: V = load(simd, start.add(last));
        let mut at = 0;
        while const { size_of::<V::Array>() == S::u8s::LEN } && at + GROUP * V::LEN <= len {
            let (mut offsets, mut values) = ([at; GROUP], [spare; GROUP]);
            for index in 0..GROUP {
                offsets[index] += index * V::LEN;
                values[index] = load(simd, start.add(offsets[index]));
            }
            work(offsets, values);
            at += GROUP * V::LEN;
        }
        if at < len {
            let (mut offsets, mut values) = ([last; GROUP], [spare; GROUP]);
            for index in 0..GROUP - 1 {
                let offset = at + index * V::LEN;
                if offset < last {
                    (offsets[index], values[index]) = (offset, load(simd, start.add(offset)));
                }
            }
            work(offsets, values);
        }
    }
}
