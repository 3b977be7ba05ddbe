//! Raw bits, and integers in a range.

use std::ops::{Not, Sub};

use strida_simd::{Simd, dispatch};

use crate::Part;
use crate::ties::Ties;

/// The most integers that are drawn from words of 32 bits. Beyond it, ties are so common that 64 bits cost less.
const SHORT_WORD_COUNT: u64 = 1 << 28;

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

/// `low + floor(count * u)`, wrapped to `size` bytes, which hold `count`. The fraction `u` is a word, followed by 64 more bits.
///
/// # Safety
///
/// See [`Part`].
pub unsafe fn integers(part: Part, size: usize, low: u64, count: u64) {
    // SAFETY: the contracts are the same.
    unsafe {
        with_unsigned!(size, T => {
            let element = |offset: u64| low.wrapping_add(offset) as T;
            if count <= SHORT_WORD_COUNT {
                dispatch!(simd => scale(simd, part, count as u32, element));
            } else if const { size_of::<T>() >= 4 } {
                dispatch!(simd => scale(simd, part, count, element));
            } else {
                unreachable!("the integers fit their size");
            }
        })
    }
}

/// `u32` or `u64`.
trait Word: Copy + Into<u64> + From<u8> + Not<Output = Self> + Sub<Output = Self> + Ord {
    /// The whole part of `count` times this fraction, and the fraction that is left.
    fn times(self, count: Self) -> (u64, Self);
}

macro_rules! words {
    ($($W:ident in $Wide:ty),*) => {$(
        impl Word for $W {
            #[inline(always)]
            fn times(self, count: $W) -> (u64, $W) {
                (((<$Wide>::from(self) * <$Wide>::from(count)) >> $W::BITS) as u64, self.wrapping_mul(count))
            }
        }
    )*};
}
words!(u32 in u64, u64 in u128);

#[inline(always)]
unsafe fn scale<S: Simd, W: Word, T>(simd: S, part: Part, count: W, element: impl Fn(u64) -> T) {
    // The further bits add less than `count` to what is left of the product, which matters only if that overflows.
    let (safe, mut ties) = (!(count - W::from(1)), None);
    // SAFETY: the contracts are the same.
    unsafe {
        part.in_batches(
            #[inline(always)]
            |at, words: &[W], out| {
                let mut most_left = safe;
                for (slot, word) in out.iter_mut().zip(words) {
                    let (whole, left) = word.times(count);
                    slot.write(element(whole));
                    most_left = most_left.max(left);
                }
                if most_left == safe {
                    return;
                }
                let ties = ties.get_or_insert_with(Ties::new);
                for (flag, word) in ties.flags.iter_mut().zip(words) {
                    *flag = Ties::flag(word.times(count).1 > safe);
                }
                ties.settle(simd, part.key, part.first + at, out.len(), |place, rest| {
                    let (whole, left) = words[place].times(count);
                    out[place].write(element(whole + u64::from(rest.times(count.into()).0 > (!left).into())));
                });
            },
        );
    }
}
