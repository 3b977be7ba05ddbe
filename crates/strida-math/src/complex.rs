//! The complex functions, on a vector of real parts and a vector of imaginary parts.
//!
//! The formulas here serve numbers of moderate size, zeros and NaN. Lanes that are infinite, or where a step could
//! overflow or underflow, are replaced from [`scalar`].

mod algebraic;
mod inverse;
mod scalar;
mod transcendental;

pub(crate) use algebraic::*;
pub(crate) use inverse::*;
pub(crate) use transcendental::*;

use crate::lanes::{Lanes, patch};
use crate::map::Group;
use crate::real::product_limit;

/// One complex number per lane.
#[derive(Clone, Copy)]
pub(crate) struct Complex<V> {
    re: V,
    im: V,
}

impl<V: Lanes> Complex<V> {
    #[inline(always)]
    fn new(re: V, im: V) -> Self {
        Self { re, im }
    }

    #[inline(always)]
    fn one(self) -> Self {
        Self::new(self.re.splat(1.0), self.re.splat(0.0))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self::new(self.re * other.re - self.im * other.im, self.re * other.im + self.im * other.re)
    }

    #[inline(always)]
    fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }

    #[inline(always)]
    fn over_i(self) -> Self {
        Self::new(self.im, -self.re)
    }

    /// The mirror image in the diagonal, `i conj(z)`.
    #[inline(always)]
    fn swapped(self) -> Self {
        Self::new(self.im, self.re)
    }

    #[inline(always)]
    fn scaled(self, factor: f64) -> Self {
        Self::new(self.re * factor, self.im * factor)
    }

    #[inline(always)]
    fn unless(self, mask: V::Mask, other: Self) -> Self {
        Self::new(self.re.unless(mask, other.re), self.im.unless(mask, other.im))
    }

    #[inline(always)]
    fn widen(self) -> Complex<V::Wide> {
        Complex::new(self.re.widen(), self.im.widen())
    }

    #[inline(always)]
    fn narrow(wide: Complex<V::Wide>) -> Self {
        Self::new(V::narrow(wide.re), V::narrow(wide.im))
    }

    #[inline(always)]
    fn is_zero(self) -> V::Mask {
        (self.re.abs() + self.im.abs()).eq(0.0)
    }

    /// Where a product of two such numbers could overflow.
    #[inline(always)]
    fn is_large(self) -> V::Mask {
        self.re.abs().gt(product_limit::<V>()) | self.im.abs().gt(product_limit::<V>())
    }

    /// Where it could overflow or underflow. Zero and NaN are not extreme.
    #[inline(always)]
    fn is_extreme(self) -> V::Mask {
        self.is_large() | ((self.re.abs() + self.im.abs()).lt(1.0 / product_limit::<V>()) & !self.is_zero())
    }

    /// Replaces the `rare` lanes by `scalar` of the same lanes of `z`.
    #[inline(always)]
    fn patched(self, rare: V::Mask, z: Self, scalar: fn([f64; 2]) -> [f64; 2]) -> Self {
        let [re, im] = patch([self.re, self.im], rare, [z.re, z.im], scalar);
        Self { re, im }
    }

    /// Replaces the `rare` lanes by `scalar` of the same lanes of `z` and `w`.
    #[inline(always)]
    fn patched_binary(self, rare: V::Mask, z: Self, w: Self, scalar: fn([f64; 4]) -> [f64; 2]) -> Self {
        let [re, im] = patch([self.re, self.im], rare, [z.re, z.im, w.re, w.im], scalar);
        Self { re, im }
    }
}

impl<V: Lanes> Group for Complex<V> {
    type Stored = [V; 2];

    const LEN: usize = V::LEN;

    #[inline(always)]
    fn from_stored([low, high]: [V; 2]) -> Self {
        let (re, im) = low.unzip(high);
        Self { re, im }
    }

    #[inline(always)]
    fn to_stored(self) -> [V; 2] {
        let (low, high) = self.re.zip(self.im);
        [low, high]
    }
}

/// Complex numbers as memory holds them, for a function so short that separating the parts would cost more than it.
#[derive(Clone, Copy)]
pub(crate) struct Interleaved<V>(V);

impl<V: Lanes> Group for Interleaved<V> {
    type Stored = V;

    const LEN: usize = V::LEN / 2;

    #[inline(always)]
    fn from_stored(parts: V) -> Self {
        Self(parts)
    }

    #[inline(always)]
    fn to_stored(self) -> V {
        self.0
    }
}
