//! Raw bits, and integers in a range.

use strida_simd::dispatch;

use crate::Part;

/// The bits that a word has beyond those of the range. No two integers' chances differ by more than one part in 2 to
/// this power; more would take longer words for smaller ranges.
const SPARE_BITS: u32 = 20;

/// Evaluates `$body` with `$T` bound to the unsigned integer of `$size` bytes.
macro_rules! with_unsigned {
    ($size:expr, $T:ident => $body:expr) => {
        with_unsigned!($size, $T, $body; 1 u8, 2 u16, 4 u32, _ u64)
    };
    ($size:expr, $T:ident, $body:expr; $($bytes:tt $type:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $type;
                $body
            })*
        }
    };
}

/// The stream itself, as elements of `size` bytes: 1, 2, 4 or 8.
///
/// # Safety
///
/// See [`Part`].
pub unsafe fn bits(part: Part, size: usize) {
    // SAFETY: the contracts are the same.
    unsafe { with_unsigned!(size, T => part.map(|word: T| word)) }
}

/// `low + floor(count * u)`, wrapped to `size` bytes, where `u` is a word read as a fraction.
///
/// # Safety
///
/// See [`Part`].
pub unsafe fn integers(part: Part, size: usize, low: u64, count: u64) {
    let high_word = |a: u64, b: u64| ((u128::from(a) * u128::from(b)) >> 64) as u64;
    // SAFETY: the contracts are the same.
    unsafe {
        with_unsigned!(size, T => {
            let low = low as T;
            if count <= 1 << (32 - SPARE_BITS) {
                let count = count as u32;
                dispatch!(_simd => part.map(|word: u32| low.wrapping_add(((u64::from(word) * u64::from(count)) >> 32) as T)));
            } else if count <= 1 << (64 - SPARE_BITS) {
                part.map(|word: u64| low.wrapping_add(high_word(word, count) as T));
            } else {
                part.map(|[lower, upper]: [u64; 2]| {
                    let product = u128::from(upper) * u128::from(count) + u128::from(high_word(lower, count));
                    low.wrapping_add((product >> 64) as T)
                });
            }
        })
    }
}
