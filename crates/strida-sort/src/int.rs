//! The signed integers that stand for elements' bits, for keys and for the words that are sorted.

use strida_simd::fearless_simd::SimdIntElement;
use strida_simd::{Simd, SimdInt};

/// A signed integer of any width.
pub(crate) trait Int: SimdIntElement + Into<i64> + Send + Sync + 'static {
    /// The narrowest word that holds it.
    type Key: Word;
    const ZERO: Self;
    const MIN: Self;
    const MAX: Self;

    /// The low bits of `value`.
    fn wrap(value: i64) -> Self;
    /// The bits, read as an unsigned number and shifted right.
    fn unsigned_shr(self, shift: usize) -> u64;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;

    /// The same number, as a word.
    #[inline(always)]
    fn widen(self) -> Self::Key {
        Int::wrap(self.into())
    }

    /// The bits, read as an unsigned number.
    #[inline(always)]
    fn index(self) -> usize {
        self.unsigned_shr(0) as usize
    }
}

macro_rules! ints {
    ($($T:ident $Unsigned:ident $Key:ident),*) => {$(
        impl Int for $T {
            type Key = $Key;
            const ZERO: $T = 0;
            const MIN: $T = $T::MIN;
            const MAX: $T = $T::MAX;

            #[inline(always)]
            fn wrap(value: i64) -> $T {
                value as $T
            }
            #[inline(always)]
            fn unsigned_shr(self, shift: usize) -> u64 {
                (self as $Unsigned >> shift).into()
            }
            #[inline(always)]
            fn plus(self, other: $T) -> $T {
                self.wrapping_add(other)
            }
            #[inline(always)]
            fn minus(self, other: $T) -> $T {
                self.wrapping_sub(other)
            }
        }
    )*};
}
ints!(i8 u8 i32, i16 u16 i32, i32 u32 i32, i64 u64 i64);

/// An integer that vectors sort. Words are signed because AVX2 has no unsigned comparison.
pub(crate) trait Word: Int {
    /// The vector that fills one of `S`'s registers.
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
}

impl Word for i32 {
    type Vector<S: Simd> = S::i32s;
}

impl Word for i64 {
    type Vector<S: Simd> = S::i64s;
}

/// Evaluates `$body` with the type name `$B` bound to the [`Int`] of `$size` bytes.
macro_rules! with_int {
    ($size:expr, $B:ident => $body:expr) => {
        with_int!($size, $B, $body; 1 i8, 2 i16, 4 i32, 8 i64)
    };
    ($size:expr, $B:ident, $body:expr; $($bytes:literal $T:ty),*) => {
        match $size {
            $($bytes => {
                type $B = $T;
                $body
            })*
            size => unreachable!("no integer has {size} bytes"),
        }
    };
}
pub(crate) use with_int;
