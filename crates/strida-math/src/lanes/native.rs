//! [`Lanes`] for one register.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use strida_simd::fearless_simd::{prelude::*, u8x16};

use super::{Lanes, Mask, Pair, Splat, has_fma};

/// Only x86's maximum and minimum are sure to give their second operand on a tie or a NaN.
const X86: bool = cfg!(target_arch = "x86_64");

/// Keeps the long emulation of a fused multiply-add out of its callers.
#[inline(never)]
fn emulate_fused<S: Simd, V: SimdFloat<S>>(x: V, a: V, b: V) -> V {
    x.mul_add_precise(a, b)
}

/// Passes `x` through an empty assembly block. The compiler keeps such blocks in order.
#[inline(always)]
fn pin<S: Simd, V: SimdFloat<S>>(x: V) -> V {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m256, __m512};
        use std::mem::transmute_copy;

        macro_rules! pin {
            ($feature:literal, $class:ident, $register:ty) => {{
                #[inline]
                #[target_feature(enable = $feature)]
                fn pin(mut x: $register) -> $register {
                    // SAFETY: there is no instruction.
                    unsafe { std::arch::asm!("/* {} */", inout($class) x, options(nomem, nostack, preserves_flags)) };
                    x
                }
                // SAFETY: the sizes are equal, and a native vector's token proves the instruction set of its width.
                return unsafe { transmute_copy(&pin(transmute_copy(&x))) };
            }};
        }
        if const { size_of::<V>() == 32 } {
            pin!("avx", ymm_reg, __m256)
        } else if const { size_of::<V>() == 64 } {
            pin!("avx512f", zmm_reg, __m512)
        }
    }
    x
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
            type Mask = $mask<S>;

            const SINGLE: bool = size_of::<$float>() == 4;
            const REGISTER: usize = S::$vector::LEN;
            const LEN: usize = S::$vector::LEN;

            $($conversions)*

            #[inline(always)]
            fn splat_pair(self, first: f64, second: f64) -> Self {
                Self(S::$vector::from_fn(self.0.token(), |i| [first, second][i % 2] as $float))
            }

            #[inline(always)]
            fn pick(self, first: usize, second: usize) -> Self {
                let block = u8x16::from_fn(self.0.token(), |byte| {
                    let lane = byte / Self::SIZE;
                    (((lane & !1) + [first, second][lane % 2]) * Self::SIZE + byte % Self::SIZE) as u8
                });
                Self(self.0.swizzle_dyn_within_blocks(S::u8s::block_splat(block)))
            }

            #[inline(always)]
            fn unzip(self, next: Self) -> (Self, Self) {
                let (even, odd) = self.0.deinterleave(next.0);
                (Self(even), Self(odd))
            }

            #[inline(always)]
            fn zip(self, odd: Self) -> (Self, Self) {
                let (low, high) = self.0.interleave(odd.0);
                (Self(low), Self(high))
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
            fn in_step(self) -> Self {
                Self(pin(self.0))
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

            #[inline(always)]
            fn at_least(self, bound: impl Splat<Self>) -> Self {
                let bound = bound.like(self);
                if X86 { Self(bound.0.max(self.0)) } else { self.unless(self.lt(bound), bound) }
            }

            #[inline(always)]
            fn at_most(self, bound: impl Splat<Self>) -> Self {
                let bound = bound.like(self);
                if X86 { Self(bound.0.min(self.0)) } else { self.unless(self.gt(bound), bound) }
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
