//! The complex functions, on a vector of real parts and a vector of imaginary parts.
//!
//! The formulas here serve numbers of moderate size, zeros and NaN. Lanes that are infinite, or where a step could
//! overflow or underflow, are replaced from [`scalar`]. The [`inverse`] functions are scalar throughout.

mod algebraic;
pub(crate) mod inverse;
mod scalar;
mod transcendental;

pub(crate) use algebraic::*;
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
    fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }

    #[inline(always)]
    fn over_i(self) -> Self {
        Self::new(self.im, -self.re)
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

    /// Where a product of two such numbers could overflow or underflow. Zero and NaN are not extreme.
    #[inline(always)]
    fn is_extreme(self) -> V::Mask {
        let (x, y, limit) = (self.re.abs(), self.im.abs(), product_limit::<V>());
        x.gt(limit) | y.gt(limit) | ((x + y).lt(1.0 / limit) & !self.is_zero())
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
    type Token = V::Token;

    const SIZE: usize = 2 * V::SIZE;
    const LEAST: usize = V::REGISTER;
    const LEN: usize = V::LEN;

    #[inline(always)]
    unsafe fn read(token: V::Token, from: *const u8, last: usize) -> Self {
        // SAFETY: the caller's promise is the same.
        let (re, im) = unsafe { V::load_pairs(token, from, 0, last) };
        Self { re, im }
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut u8, last: usize) {
        // SAFETY: the caller's promise is the same.
        unsafe { self.re.store_pairs(self.im, to, 0, last) }
    }
}
