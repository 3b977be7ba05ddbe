//! Transposes in registers: the source is dense down its columns, and the destination along its rows.
//!
//! A tile is 16 bytes tall and one register wide. Its loads put each column's 16 bytes into one block of a register,
//! so the rest of the work is interleaving within blocks, which is cheap on every instruction set.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::MaybeUninit;
#[cfg(target_arch = "x86_64")]
use std::mem::transmute_copy;

use strida_simd::{Simd, SimdBase, dispatch};

use super::{Transfer, one_by_one};
use crate::vector::{Lane, cover, load, store};

/// Bytes of a source column that are read before moving on: more suit the prefetcher, fewer keep the destination's
/// half-written lines in cache.
const PANEL_BYTES: usize = 256;

/// Transposes if the source's row stride is 1 and the shape suits tiles. Returns whether it did.
#[inline(always)]
pub(super) unsafe fn transpose<T: Lane>(transfer: &Transfer<T>) -> bool {
    // SAFETY: the contracts are the same.
    transfer.rows.from == 1 && unsafe { dispatch!(simd => by_shape(simd, *transfer)) }
}

#[inline(always)]
unsafe fn by_shape<S: Simd, T: Lane>(simd: S, transfer: Transfer<T>) -> bool {
    let (side, Transfer { rows, cols, .. }) = (16 / size_of::<T>(), transfer);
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
        if const { S::u8s::LEN > 16 } && tiled.cols.len >= T::Vector::<S>::LEN {
            tiles::<S, T::Vector<S>>(simd, tiled);
        } else {
            tiles::<S, <T::Vector<S> as SimdBase<S>>::Block>(simd, tiled);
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
    let size = size_of::<V::Element>();
    let (side, Transfer { rows, cols, .. }) = (16 / size, transfer);
    let height = rows.len.max(side);
    let mut top = 0;
    while top < height {
        let bottom = height.min(top + PANEL_BYTES / size);
        for col in cover(cols.len.max(V::LEN), V::LEN) {
            let mut row = top;
            while row < bottom {
                let (from, to) = transfer.at(row.min(height - side), col);
                // SAFETY: the tile is within the matrix, or overhangs as the caller allows.
                unsafe { tile::<S, V>(simd, from, to, &transfer) };
                row += side;
            }
        }
        top = bottom;
    }
}

/// Expands `$body` for each `$index` below `$count`, which is 2, 4, 8 or 16, so that a tile stays in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index, $count, $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident, $count:expr, $body:expr; $($value:literal)*) => {{
        $(if const { $value < $count } {
            let $index: usize = $value;
            $body;
        })*
    }};
}

/// Elements in a block of `V`, which is the number of registers in a tile.
const fn side<S: Simd, V: SimdBase<S>>() -> usize {
    V::Block::LEN
}

#[inline(always)]
unsafe fn tile<S: Simd, V: SimdBase<S>>(
    simd: S,
    from: *const V::Element,
    to: *mut V::Element,
    &Transfer { rows, cols, .. }: &Transfer<V::Element>,
) {
    let count = side::<S, V>();
    let mut registers = [MaybeUninit::<V>::uninit(); 16];
    // SAFETY: the first `count` registers are set before they are read, and the caller vouches for the tile.
    unsafe {
        unrolled!(index < side::<S, V>() => {
            let col = if V::LEN == count { index.min(cols.len - 1) } else { index };
            registers[index].write(load_blocks(simd, from.offset(col as isize * cols.from), count as isize * cols.from))
        });
        for _ in 0..count.ilog2() {
            let before = registers;
            unrolled!(index < side::<S, V>() => if index.is_multiple_of(2) {
                let (a, b) = (before[index / 2].assume_init(), before[(index + count) / 2].assume_init());
                let (low, high) = zip_blocks(simd, a, b);
                (registers[index], registers[index | 1]) = (MaybeUninit::new(low), MaybeUninit::new(high))
            });
        }
        unrolled!(index < side::<S, V>() => if index < rows.len {
            store(to.offset(index as isize * rows.to), registers[index].assume_init())
        });
    }
}

/// Reads each block of a vector from its own place, `stride` elements after the one before.
#[inline(always)]
unsafe fn load_blocks<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element, stride: isize) -> V {
    // SAFETY: the caller vouches for each block. A native vector's width proves the instruction set that has it.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if const { size_of::<V::Array>() > 16 } {
            let low = _mm256_loadu2_m128i(from.offset(stride).cast(), from.cast());
            if const { size_of::<V::Array>() == 32 } {
                return V::load_array(simd, transmute_copy(&low));
            }
            let high = _mm256_loadu2_m128i(from.offset(3 * stride).cast(), from.offset(2 * stride).cast());
            return V::load_array(simd, transmute_copy(&_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high)));
        }
        let _ = stride;
        load(simd, from)
    }
}

/// Interleaves the low halves of each pair of blocks, and the high halves.
#[inline(always)]
fn zip_blocks<S: Simd, V: SimdBase<S>>(simd: S, a: V, b: V) -> (V, V) {
    #[cfg(target_arch = "x86_64")]
    macro_rules! unpack {
        ($($width:literal $size:literal $low:ident $high:ident,)*) => {$(
            if const { size_of::<V::Array>() == $width && size_of::<V::Element>() == $size } {
                // SAFETY: the sizes agree, and a native vector's width proves the instruction set that has it.
                unsafe {
                    let (a, b) = (transmute_copy(&a.to_array()), transmute_copy(&b.to_array()));
                    let (low, high) = (transmute_copy(&$low(a, b)), transmute_copy(&$high(a, b)));
                    return (V::load_array(simd, low), V::load_array(simd, high));
                }
            }
        )*};
    }
    #[cfg(target_arch = "x86_64")]
    unpack! {
        32 1 _mm256_unpacklo_epi8 _mm256_unpackhi_epi8,
        32 2 _mm256_unpacklo_epi16 _mm256_unpackhi_epi16,
        32 4 _mm256_unpacklo_epi32 _mm256_unpackhi_epi32,
        32 8 _mm256_unpacklo_epi64 _mm256_unpackhi_epi64,
        64 1 _mm512_unpacklo_epi8 _mm512_unpackhi_epi8,
        64 2 _mm512_unpacklo_epi16 _mm512_unpackhi_epi16,
        64 4 _mm512_unpacklo_epi32 _mm512_unpackhi_epi32,
        64 8 _mm512_unpacklo_epi64 _mm512_unpackhi_epi64,
    }
    let _ = simd;
    a.interleave(b)
}
