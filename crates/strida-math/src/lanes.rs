//! [`Lanes`]: the vector type that every function is written against, once for both precisions and any width.
//!
//! [`F32`] and [`F64`] are one register, and [`Pair`] doubles any of them, so that a function's instructions come
//! interleaved and hide each other's latency. Constants are written as `f64` and rounded to the lanes' type.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

use strida_simd::fearless_simd::prelude::*;

mod native;
mod pair;

pub(crate) use native::{F32, F64};
pub(crate) use pair::Pair;

/// Whether `S` multiplies and adds with one rounding in hardware.
pub(crate) const fn has_fma<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || S::f32s::LEN > 4
}

/// One truth value per lane.
pub(crate) trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    fn any(self) -> bool;

    /// [`Mask::any`], for a branch that should not take registers from the loop around it.
    #[inline(always)]
    fn any_rarely(self) -> bool {
        #[cold]
        #[inline(always)]
        fn rarely() {}

        let any = self.any();
        if any {
            rarely();
        }
        any
    }
}

/// A vector, or a constant that stands for one.
pub(crate) trait Splat<V>: Copy {
    fn like(self, other: V) -> V;
}

impl<V: Lanes> Splat<V> for V {
    #[inline(always)]
    fn like(self, _: V) -> V {
        self
    }
}

impl<V: Lanes> Splat<V> for f64 {
    #[inline(always)]
    fn like(self, other: V) -> V {
        other.splat(self)
    }
}

/// A vector of `f32` or `f64`, laid out as an array of them. The bitwise operators act on the representation.
pub(crate) trait Lanes:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    type Mask: Mask;
    /// As many lanes of `f64`.
    type Wide: Lanes;

    /// Whether the lanes are `f32`.
    const SINGLE: bool;
    /// Lanes in one register.
    const REGISTER: usize;
    /// Lanes in all.
    const LEN: usize;

    /// Bytes in a lane.
    const SIZE: usize = if Self::SINGLE { 4 } else { 8 };
    /// Stored bits of the significand.
    const MANTISSA: u32 = if Self::SINGLE { 23 } else { 52 };
    /// The bias of the exponent, which is also its largest value.
    const BIAS: f64 = if Self::SINGLE { 127.0 } else { 1023.0 };
    /// The smallest positive normal number.
    const MIN_NORMAL: f64 = if Self::SINGLE { f32::MIN_POSITIVE as f64 } else { f64::MIN_POSITIVE };

    /// `value` in every lane.
    fn splat(self, value: f64) -> Self;
    /// The representation `bits` in every lane.
    fn splat_bits(self, bits: u64) -> Self;
    /// `first` and `second` in turn.
    fn splat_pair(self, first: f64, second: f64) -> Self;
    /// From each two adjacent lanes, the ones at `first` and at `second`.
    fn pick(self, first: usize, second: usize) -> Self;
    /// The even lanes of `self` followed by `next`, and the odd ones.
    fn unzip(self, next: Self) -> (Self, Self);
    /// The inverse of [`Lanes::unzip`].
    fn zip(self, odd: Self) -> (Self, Self);
    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;

    /// `self`, computed by this point in the program. Left alone, the compiler saves registers by finishing one
    /// register's chain of operations before it starts the next, and the processor then waits on each step.
    fn in_step(self) -> Self;

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn trunc(self) -> Self;
    /// `self * a + b`, with one rounding or two: whichever is faster.
    fn mul_add(self, a: impl Splat<Self>, b: impl Splat<Self>) -> Self;
    /// `self * a + b` with one rounding, even where that has to be emulated.
    fn fused(self, a: impl Splat<Self>, b: impl Splat<Self>) -> Self;
    /// `bound` where `self` is less, and otherwise `self`, NaN included.
    fn at_least(self, bound: impl Splat<Self>) -> Self;
    /// `bound` where `self` is greater, and otherwise `self`, NaN included.
    fn at_most(self, bound: impl Splat<Self>) -> Self;

    fn lt(self, other: impl Splat<Self>) -> Self::Mask;
    fn le(self, other: impl Splat<Self>) -> Self::Mask;
    fn eq(self, other: impl Splat<Self>) -> Self::Mask;
    /// Where the sign bit is set.
    fn is_negative(self) -> Self::Mask;
    /// `other` where `mask` holds, and `self` elsewhere.
    fn unless(self, mask: Self::Mask, other: impl Splat<Self>) -> Self;

    fn add_bits(self, other: Self) -> Self;
    fn shift_left(self, count: u32) -> Self;
    fn shift_right(self, count: u32) -> Self;

    #[inline(always)]
    fn gt(self, other: impl Splat<Self>) -> Self::Mask {
        other.like(self).lt(self)
    }

    /// The sign bit alone.
    #[inline(always)]
    fn sign(self) -> Self {
        self & self.splat(-0.0)
    }

    /// Moves the bit of weight `2^bit` in the representation to the sign's place, and keeps the bits below it.
    #[inline(always)]
    fn bit_to_sign(self, bit: u32) -> Self {
        self.shift_left(8 * Self::SIZE as u32 - 1 - bit)
    }

    #[inline(always)]
    fn recip(self) -> Self {
        self.splat(1.0) / self
    }

    /// The rounded product, and what the rounding lost.
    #[inline(always)]
    fn exact_mul(self, other: Self) -> (Self, Self) {
        let product = self * other;
        (product, self.fused(other, -product))
    }

    /// The rounded sum, and what the rounding lost, if `self` is zero or no smaller than `other` in exponent.
    #[inline(always)]
    fn exact_add(self, other: Self) -> (Self, Self) {
        let sum = self + other;
        (sum, (self - sum) + other)
    }
}

/// Chooses by the precision of `V`.
#[inline(always)]
pub(crate) const fn by_precision<V: Lanes>(single: f64, double: f64) -> f64 {
    if V::SINGLE { single } else { double }
}

/// `2^n`, for a normal result.
pub(crate) const fn two_to(n: i32) -> f64 {
    f64::from_bits(((1023 + n) as u64) << 52)
}

/// Replaces the `rare` lanes of `results` by `scalar` of the same lanes of `arguments`.
#[inline(always)]
pub(crate) fn patch<V: Lanes, const A: usize, const R: usize>(
    results: [V; R],
    rare: V::Mask,
    arguments: [V; A],
    scalar: fn([f64; A]) -> [f64; R],
) -> [V; R] {
    if !rare.any() {
        return results;
    }
    // Copies that exist only on this path keep the vectors of the common one in registers.
    let mut copies = (results, results[0].splat(0.0).unless(rare, 1.0), arguments);
    let (results, flags, arguments) = (&raw mut copies.0, &raw const copies.1, &raw const copies.2);
    // SAFETY: vectors are laid out as arrays of `V::LEN` numbers.
    unsafe { patch_lanes(results.cast(), flags.cast(), arguments.cast(), V::LEN, V::SINGLE, scalar) };
    copies.0
}

/// # Safety
///
/// The pointers are to `R`, one and `A` runs of `len` numbers, which are `f32` if `single` and otherwise `f64`.
#[cold]
#[inline(never)]
unsafe fn patch_lanes<const A: usize, const R: usize>(
    results: *mut u8,
    flags: *const u8,
    arguments: *const u8,
    len: usize,
    single: bool,
    scalar: fn([f64; A]) -> [f64; R],
) {
    // SAFETY: every index is that of a lane in one of the runs.
    unsafe {
        let read = |from: *const u8, i: usize| {
            if single { f64::from(*from.cast::<f32>().add(i)) } else { *from.cast::<f64>().add(i) }
        };
        for lane in (0..len).filter(|&lane| read(flags, lane) != 0.0) {
            let values = scalar(std::array::from_fn(|run| read(arguments, run * len + lane)));
            for (run, value) in values.into_iter().enumerate() {
                if single {
                    *results.cast::<f32>().add(run * len + lane) = value as f32;
                } else {
                    *results.cast::<f64>().add(run * len + lane) = value;
                }
            }
        }
    }
}
