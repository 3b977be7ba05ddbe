//! Transposes in registers: the source is dense down its columns, and the destination along its rows.
//!
//! A tile is one block tall and one register wide.

use strida_simd::{Simd, SimdBase, dispatch, store};

use super::{Transfer, one_by_one};
use crate::blocks::{BLOCK, load_transposed, unrolled};
use crate::vector::{Lane, Narrow, cover};

/// How many half-written cache lines, or how many blocks between them, the first-level cache takes without conflict.
const OPEN_LINES: usize = 16;

/// Transposes if the source's row stride is 1 and the shape suits tiles. Returns whether it did.
#[inline(always)]
pub(super) unsafe fn transpose<T: Lane>(transfer: &Transfer<T>) -> bool {
    // SAFETY: the contracts are the same.
    transfer.rows.from == 1 && unsafe { dispatch!(simd => by_shape(simd, *transfer)) }
}

#[inline(always)]
unsafe fn by_shape<S: Simd, T: Lane>(simd: S, transfer: Transfer<T>) -> bool {
    let (side, Transfer { rows, cols, .. }) = (BLOCK / size_of::<T>(), transfer);
    let (mut tiled, mut rest) = transfer.split_rows(rows.len);
    if rows.len < side {
        // Tiles read past the ends of short columns, which the last few cannot afford.
        if cols.from <= 0 {
            return false;
        }
        let spare = (side - rows.len).div_ceil(cols.from as usize);
        if cols.len < side + spare {
            return false;
        }
        let (left, right) = transfer.transposed().split_rows(cols.len - spare);
        (tiled, rest) = (left.transposed(), right);
    } else if cols.len < side {
        // Tiles write past the ends of short rows, into rows that are written later.
        let spare = side.div_ceil(cols.len) - 1;
        if !transfer.is_packed() || rows.len < side + spare {
            return false;
        }
        (tiled, rest) = transfer.split_rows(rows.len - spare);
    }
    // SAFETY: see above for what lies outside the tiled part.
    unsafe {
        if const { S::u8s::LEN > BLOCK } && tiled.cols.len >= T::Vector::<S>::LEN {
            tiles::<S, T::Vector<S>>(simd, tiled);
        } else {
            tiles::<S, Narrow<S, T>>(simd, tiled);
        }
        if rest.rows.len > 0 {
            one_by_one(&rest);
        }
    }
    true
}

/// Covers the matrix with tiles. One with too few rows is read as if it had more, and one with too few columns is
/// written as if it had more.
#[inline(always)]
unsafe fn tiles<S: Simd, V: SimdBase<S>>(simd: S, transfer: Transfer<V::Element>) {
    let (side, Transfer { rows, cols, .. }) = (V::Block::LEN, transfer);
    let (height, width) = (rows.len.max(side), cols.len.max(V::LEN));
    // Lines that lie far apart compete for the cache, so the tiles finish those of the more scattered side first.
    let panel = if rows.len > OPEN_LINES && rows.to.unsigned_abs() > cols.from.unsigned_abs().max(OPEN_LINES * side) {
        side
    } else {
        height
    };
    let mut top = 0;
    while top < height {
        let bottom = height.min(top + panel);
        for col in cover(width, V::LEN) {
            let mut row = top;
            while row < bottom {
                let (from, to) = transfer.at(row.min(height - side), col);
                // SAFETY: the tile is within the matrix, or overhangs as the caller allows.
                unsafe {
                    let registers = load_transposed::<S, V>(simd, from, cols.from, cols.len);
                    unrolled!(index < V::Block::LEN => if index < rows.len {
                        store(to.offset(index as isize * rows.to), registers[index])
                    });
                }
                row += side;
            }
        }
        top = bottom;
    }
}
