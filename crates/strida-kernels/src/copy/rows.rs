//! Dense destination rows, filled from dense rows or from one element each.
//!
//! A row is covered by moves of the largest power of two that fits it, the last overlapping its neighbour.

use strida_simd::dispatch;

use super::{Axis, Transfer};
use crate::vector::width;

/// Bytes in a row from which the C library's `memcpy` repays its call.
const MEMCPY_MIN_BYTES: usize = 1024;

/// Copies rows that are dense on both sides.
#[inline(always)]
pub(super) unsafe fn dense<T: Copy>(transfer: &Transfer<T>) {
    let Transfer { from, to, rows, cols } = *transfer;
    let size = size_of::<T>();
    let rows = Axis { len: rows.len, from: rows.from * size as isize, to: rows.to * size as isize };
    // SAFETY: these are the same bytes.
    unsafe {
        dense_bytes(&Transfer { from: from.cast(), to: to.cast(), rows, cols: Axis { len: cols.len * size, ..cols } })
    }
}

#[inline(never)]
unsafe fn dense_bytes(transfer: &Transfer<u8>) {
    // SAFETY: every move lies within a row.
    unsafe {
        if transfer.cols.len >= MEMCPY_MIN_BYTES {
            for row in 0..transfer.rows.len {
                let (from, to) = transfer.at(row, 0);
                to.copy_from_nonoverlapping(from, transfer.cols.len);
            }
        } else {
            dispatch!(simd => fill::<u8, false>(width(simd), *transfer));
        }
    }
}

/// Fills each row with one element of the source.
#[inline(never)]
pub(super) unsafe fn splat<T: Copy>(transfer: &Transfer<T>) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => fill::<T, true>(width(simd), *transfer)) }
}

#[inline(always)]
unsafe fn fill<T: Copy, const SPLAT: bool>(width: usize, transfer: Transfer<T>) {
    let size = size_of::<T>();
    // SAFETY: each arm's moves are no longer than a row, and at least half as long unless they loop.
    unsafe {
        match transfer.cols.len * size {
            bytes if bytes > 2 * width => moves::<T, SPLAT, true>(2 * width / size, transfer),
            64.. if width >= 64 => moves::<T, SPLAT, false>(64 / size, transfer),
            32.. if width >= 32 => moves::<T, SPLAT, false>(32 / size, transfer),
            16.. => moves::<T, SPLAT, false>(16 / size, transfer),
            8.. => moves::<T, SPLAT, false>(8 / size, transfer),
            4.. => moves::<T, SPLAT, false>(4 / size, transfer),
            2.. => moves::<T, SPLAT, false>(2 / size, transfer),
            _ => moves::<T, SPLAT, false>(1, transfer),
        }
    }
}

/// Covers each row with moves of `step` elements: two, or if `LONG` as many as it takes.
#[inline(always)]
unsafe fn moves<T: Copy, const SPLAT: bool, const LONG: bool>(step: usize, transfer: Transfer<T>) {
    let last = transfer.cols.len - step;
    let (mut from, mut to) = (transfer.from, transfer.to);
    for _ in 0..transfer.rows.len {
        // SAFETY: no move starts after `last`.
        unsafe {
            let value = from.read_unaligned();
            let mut at = 0;
            loop {
                one_move::<T, SPLAT>(step, to.add(at), from.wrapping_add(at), value);
                // Keeps the compiler from turning the loop back into a call of `memcpy` or `memset`.
                std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::Release);
                at += step;
                if !LONG || at >= last {
                    break;
                }
            }
            if LONG || last != 0 {
                one_move::<T, SPLAT>(step, to.add(last), from.wrapping_add(last), value);
            }
        }
        (from, to) = (from.wrapping_offset(transfer.rows.from), to.wrapping_offset(transfer.rows.to));
    }
}

#[inline(always)]
unsafe fn one_move<T: Copy, const SPLAT: bool>(len: usize, to: *mut T, from: *const T, value: T) {
    // SAFETY: the caller vouches for `len` elements on the sides that are used.
    unsafe {
        if SPLAT {
            for at in 0..len {
                to.add(at).write_unaligned(value);
            }
        } else {
            to.cast::<u8>().copy_from_nonoverlapping(from.cast(), len * size_of::<T>());
        }
    }
}
