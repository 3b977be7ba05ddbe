//! Loads and stores of the first few bytes of some registers, which touch no byte beyond those.
//!
//! They work in words of 32 bits, of which every element has a whole number.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use strida_simd::{Simd, SimdBase};

/// The word in unused lanes. It is 1 as an `f32`, and two of it are about 0.008 as an `f64`: usual values both, which
/// send no function the long way.
const FILLER: i32 = 1.0_f32.to_bits().cast_signed();

/// All ones in the first `words` of eight lanes.
///
/// # Safety
///
/// The processor has AVX2.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
unsafe fn first_of_eight(words: usize) -> __m256i {
    // SAFETY: the caller's promise is the same.
    unsafe { _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)) }
}

/// Reads the first `bytes` of a `T`, and fills up the rest.
///
/// # Safety
///
/// `from` is valid for `bytes`, which are fewer than a `T`. `T` is made of registers of `S`, which the processor has.
#[inline(always)]
pub(crate) unsafe fn read<S: Simd, T>(from: *const u8, bytes: usize) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    for register in 0..size_of::<T>() / size_of::<S::u32s>() {
        let start = register * S::u32s::LEN;
        let words = (bytes / 4).saturating_sub(start).min(S::u32s::LEN);
        let (from, to) = (from.cast::<i32>().wrapping_add(start), value.as_mut_ptr().cast::<i32>().wrapping_add(start));
        // SAFETY: only the first `words` are read, and the width of `S` tells its instruction set.
        unsafe {
            match const { S::u32s::LEN } {
                #[cfg(target_arch = "x86_64")]
                16 => {
                    let mask = ((1_u32 << words) - 1) as u16;
                    to.cast::<__m512i>().write(_mm512_mask_loadu_epi32(_mm512_set1_epi32(FILLER), mask, from));
                }
                #[cfg(target_arch = "x86_64")]
                8 => {
                    let mask = first_of_eight(words);
                    let filler = _mm256_andnot_si256(mask, _mm256_set1_epi32(FILLER));
                    to.cast::<__m256i>().write(_mm256_or_si256(_mm256_maskload_epi32(from, mask), filler));
                }
                len => (0..len).for_each(|i| *to.add(i) = if i < words { *from.add(i) } else { FILLER }),
            }
        }
    }
    // SAFETY: every word has been written.
    unsafe { value.assume_init() }
}

/// Writes the first `bytes` of `value`.
///
/// # Safety
///
/// As for [`read`].
#[inline(always)]
pub(crate) unsafe fn write<S: Simd, T>(to: *mut u8, value: T, bytes: usize) {
    for register in 0..size_of::<T>() / size_of::<S::u32s>() {
        let start = register * S::u32s::LEN;
        let words = (bytes / 4).saturating_sub(start).min(S::u32s::LEN);
        let (from, to) = ((&raw const value).cast::<i32>().wrapping_add(start), to.cast::<i32>().wrapping_add(start));
        // SAFETY: only the first `words` are written, and the width of `S` tells its instruction set.
        unsafe {
            match const { S::u32s::LEN } {
                #[cfg(target_arch = "x86_64")]
                16 => _mm512_mask_storeu_epi32(to, ((1_u32 << words) - 1) as u16, from.cast::<__m512i>().read()),
                #[cfg(target_arch = "x86_64")]
                8 => _mm256_maskstore_epi32(to, first_of_eight(words), from.cast::<__m256i>().read()),
                // Volatile, or the loop becomes a call of `memcpy`.
                _ => (0..words).for_each(|i| to.add(i).write_volatile(*from.add(i))),
            }
        }
    }
}
