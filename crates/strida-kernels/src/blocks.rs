//! Registers as rows of 16-byte blocks, each loaded from its own place.
//!
//! Interleaving within blocks is cheap on every instruction set, and the loads do the work of crossing between them.
//! That is all it takes to transpose, or to fold many short rows at once.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use strida_simd::{Simd, SimdBase, load};

/// Bytes in a block.
pub(crate) const BLOCK: usize = 16;

/// Expands `$body` for each `$index` below the constant `$count`, which is at most 16, so arrays stay in registers.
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
pub(crate) use unrolled;

/// Reads a block from each of `V::LEN` lines, `stride` elements apart. Register `j` gets element `j` of every line.
///
/// Only the first `V::Block::LEN` registers mean anything. A vector of one block may have fewer `lines` than lanes,
/// and then repeats the last.
#[inline(always)]
pub(crate) unsafe fn load_transposed<S: Simd, V: SimdBase<S>>(
    simd: S,
    from: *const V::Element,
    stride: isize,
    lines: usize,
) -> [V; BLOCK] {
    let side = V::Block::LEN;
    // SAFETY: the caller vouches for a block at the start of each line.
    let mut registers = [unsafe { load_blocks::<S, V>(simd, from, side as isize * stride) }; BLOCK];
    unrolled!(index < V::Block::LEN => if index > 0 {
        let line = if V::LEN == side { index.min(lines - 1) } else { index };
        // SAFETY: as above.
        registers[index] = unsafe { load_blocks(simd, from.offset(line as isize * stride), side as isize * stride) }
    });
    for _ in 0..side.ilog2() {
        let before = registers;
        unrolled!(index < V::Block::LEN => if index.is_multiple_of(2) {
            (registers[index], registers[index | 1]) = zip_blocks(simd, before[index / 2], before[(index + side) / 2])
        });
    }
    registers
}

/// Reads each block of a vector from its own place, `stride` elements after the one before.
#[inline(always)]
pub(crate) unsafe fn load_blocks<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element, stride: isize) -> V {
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
pub(crate) fn zip_blocks<S: Simd, V: SimdBase<S>>(simd: S, a: V, b: V) -> (V, V) {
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
