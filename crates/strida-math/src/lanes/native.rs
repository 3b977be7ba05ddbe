//! [`Lanes`] for one register.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use strida_simd::fearless_simd::prelude::*;

use super::{Lanes, Mask, Pair, Splat, has_fma};

/// Keeps the long emulation of a fused multiply-add out of its callers.
#[inline(never)]
fn emulate_fused<S: Simd, V: SimdFloat<S>>(x: V, a: V, b: V) -> V {
    x.mul_add_precise(a, b)
}

macro_rules! operators {
    ($name:ident, $bits:ident: $($arithmetic:ident $a:ident),*; $($bitwise:ident $b:ident),*) => {
        $(impl<S: Simd> $arithmetic for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $a(self, other: Self) -> Self {
                Self(self.0.$a(other.0))
            }
        }
        impl<S: Simd> $arithmetic<f64> for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $a(self, other: f64) -> Self {
                self.$a(self.splat(other))
            }
        })*
        $(impl<S: Simd> $bitwise for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $b(self, other: Self) -> Self {
                Self(self.0.bitcast::<S::$bits>().$b(other.0.bitcast::<S::$bits>()).bitcast())
            }
        })*
    };
}

macro_rules! register {
    (
        $name:ident($vector:ident of $float:ident), $mask:ident($masks:ident), $bits:ident of $word:ident;
        $($conversions:item)*
    ) => {
        #[doc = concat!("One register of `", stringify!($float), "`.")]
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        pub(crate) struct $name<S: Simd>(pub(crate) S::$vector);

        #[derive(Clone, Copy)]
        pub(crate) struct $mask<S: Simd>(S::$masks);

        operators!($name, $bits: Add add, Sub sub, Mul mul, Div div; BitAnd bitand, BitOr bitor, BitXor bitxor);

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl<S: Simd> BitAnd for $mask<S> {
            type Output = Self;
            #[inline(always)]
            fn bitand(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }
        }

        impl<S: Simd> BitOr for $mask<S> {
            type Output = Self;
            #[inline(always)]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl<S: Simd> Not for $mask<S> {
            type Output = Self;
            #[inline(always)]
            fn not(self) -> Self {
                Self(!self.0)
            }
        }

        impl<S: Simd> Mask for $mask<S> {
            #[inline(always)]
            fn any(self) -> bool {
                self.0.any_true()
            }
        }

        impl<S: Simd> Lanes for $name<S> {
            type Token = S;
            type Mask = $mask<S>;

            const SINGLE: bool = size_of::<$float>() == 4;
            const REGISTER: usize = S::$vector::LEN;
            const LEN: usize = S::$vector::LEN;

            $($conversions)*

            #[inline(always)]
            unsafe fn load(_: S, from: *const u8, start: usize, last: usize) -> Self {
                // SAFETY: the caller vouches for the memory, and the token for the instruction set.
                unsafe { from.cast::<$float>().add(start.min(last)).cast::<Self>().read_unaligned() }
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut u8, start: usize, last: usize) {
                // SAFETY: the caller vouches for the memory.
                unsafe { to.cast::<$float>().add(start.min(last)).cast::<Self>().write_unaligned(self) }
            }

            #[inline(always)]
            unsafe fn load_pairs(_: S, from: *const u8, start: usize, last: usize) -> (Self, Self) {
                // SAFETY: the caller vouches for the memory, and the token for the instruction set.
                let (low, high) = unsafe {
                    let from = from.cast::<[$float; 2]>().add(start.min(last)).cast::<S::$vector>();
                    (from.read_unaligned(), from.add(1).read_unaligned())
                };
                let (first, second) = low.deinterleave(high);
                (Self(first), Self(second))
            }

            #[inline(always)]
            unsafe fn store_pairs(self, second: Self, to: *mut u8, start: usize, last: usize) {
                let (low, high) = self.0.interleave(second.0);
                // SAFETY: the caller vouches for the memory.
                unsafe {
                    let to = to.cast::<[$float; 2]>().add(start.min(last)).cast::<S::$vector>();
                    to.write_unaligned(low);
                    to.add(1).write_unaligned(high);
                }
            }

            #[inline(always)]
            fn splat(self, value: f64) -> Self {
                Self(S::$vector::splat(self.0.token(), value as $float))
            }

            #[inline(always)]
            fn splat_bits(self, bits: u64) -> Self {
                Self(S::$bits::splat(self.0.token(), bits as $word).bitcast())
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }

            #[inline(always)]
            fn trunc(self) -> Self {
                Self(self.0.trunc())
            }

            #[inline(always)]
            fn mul_add(self, a: impl Splat<Self>, b: impl Splat<Self>) -> Self {
                Self(self.0.mul_add(a.like(self).0, b.like(self).0))
            }

            #[inline(always)]
            fn fused(self, a: impl Splat<Self>, b: impl Splat<Self>) -> Self {
                let (a, b) = (a.like(self).0, b.like(self).0);
                Self(if const { has_fma::<S>() } { self.0.mul_add_precise(a, b) } else { emulate_fused(self.0, a, b) })
            }

            // x86's maximum and minimum give their second operand on a tie or a NaN.
            #[inline(always)]
            fn at_least(self, bound: impl Splat<Self>) -> Self {
                let bound = bound.like(self);
                if cfg!(target_arch = "x86_64") { Self(bound.0.max(self.0)) } else { self.unless(self.lt(bound), bound) }
            }

            #[inline(always)]
            fn at_most(self, bound: impl Splat<Self>) -> Self {
                let bound = bound.like(self);
                if cfg!(target_arch = "x86_64") { Self(bound.0.min(self.0)) } else { self.unless(self.gt(bound), bound) }
            }

            #[inline(always)]
            fn lt(self, other: impl Splat<Self>) -> Self::Mask {
                $mask(self.0.simd_lt(other.like(self).0))
            }

            #[inline(always)]
            fn le(self, other: impl Splat<Self>) -> Self::Mask {
                $mask(self.0.simd_le(other.like(self).0))
            }

            #[inline(always)]
            fn eq(self, other: impl Splat<Self>) -> Self::Mask {
                $mask(self.0.simd_eq(other.like(self).0))
            }

            #[inline(always)]
            fn is_negative(self) -> Self::Mask {
                $mask(self.0.is_sign_negative())
            }

            #[inline(always)]
            fn unless(self, mask: Self::Mask, other: impl Splat<Self>) -> Self {
                Self(mask.0.select(other.like(self).0, self.0))
            }

            #[inline(always)]
            fn add_bits(self, other: Self) -> Self {
                Self((self.0.bitcast::<S::$bits>() + other.0.bitcast::<S::$bits>()).bitcast())
            }

            #[inline(always)]
            fn shift_left(self, count: u32) -> Self {
                Self((self.0.bitcast::<S::$bits>() << count).bitcast())
            }

            #[inline(always)]
            fn shift_right(self, count: u32) -> Self {
                Self((self.0.bitcast::<S::$bits>() >> count).bitcast())
            }
        }
    };
}

register! {
    F32(f32s of f32), Mask32(mask32s), u32s of u32;

    type Wide = Pair<F64<S>>;

    #[inline(always)]
    fn widen(self) -> Self::Wide {
        let (low, high) = self.0.widen();
        Pair(F64(low), F64(high))
    }

    #[inline(always)]
    fn narrow(Pair(low, high): Self::Wide) -> Self {
        Self(low.0.narrow(high.0))
    }
}

register! {
    F64(f64s of f64), Mask64(mask64s), u64s of u64;

    type Wide = Self;

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }

    #[inline(always)]
    fn narrow(wide: Self) -> Self {
        wide
    }
}
