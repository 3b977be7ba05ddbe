//! The vector loops. A complex number is two neighbouring lanes.

#![expect(clippy::needless_range_loop, reason = "indices name registers, and compile much faster than iterators")]

mod bulge;
mod pass;
mod substitute;
mod vector;

use strida_simd::{ExtractToken, Simd, SimdBase, SimdFloat};

pub(crate) use self::bulge::{Chase, Reflection, reflect_columns};
pub(crate) use self::pass::{
    Outer, add_scaled, combine, dot, project, subtract, subtract_project, subtract_project_combine,
};
pub(crate) use self::substitute::{SUBSTITUTE_ROWS, substitute};
pub(crate) use self::vector::{divide, largest_part, pack, pivot, rotate, scale, scale_parts};
use crate::scalar::{Real, Scalar};

/// A register full of `T`.
type Lanes<S, T> = <<T as Scalar>::Re as Real>::Vector<S>;

/// The elements in a register, which divide those in a cache line.
#[inline(always)]
fn width<S: Simd, T: Scalar>() -> usize {
    S::u8s::LEN / size_of::<T>()
}

#[inline(always)]
fn splat<S: Simd, T: Scalar>(simd: S, part: T::Re) -> Lanes<S, T> {
    SimdBase::splat(simd, part)
}

/// # Safety
///
/// `from` is valid for a register's worth.
#[inline(always)]
unsafe fn load<S: Simd, T: Scalar>(simd: S, from: *const T) -> Lanes<S, T> {
    // SAFETY: the caller's promise is passed on.
    unsafe { strida_simd::load(simd, from.cast()) }
}

/// # Safety
///
/// `to` is valid for a register's worth.
#[inline(always)]
unsafe fn store<S: Simd, T: Scalar>(to: *mut T, lanes: Lanes<S, T>) {
    // SAFETY: the caller's promise is passed on.
    unsafe { strida_simd::store(to.cast(), lanes) }
}

/// Elements `x`, ready to be multiplied by several numbers.
#[derive(Clone, Copy)]
struct Turned<S: Simd, T: Scalar> {
    x: Lanes<S, T>,
    /// `i x`. Real types ignore it.
    ix: Lanes<S, T>,
}

impl<S: Simd, T: Scalar> Turned<S, T> {
    #[inline(always)]
    fn new(x: Lanes<S, T>) -> Self {
        let one = splat::<S, T>(x.token(), Real::of(1.0));
        let mut swapped = x;
        if T::IS_COMPLEX {
            for lane in 0..Lanes::<S, T>::LEN {
                swapped[lane] = x[lane ^ 1];
            }
        }
        Turned { x, ix: swapped * (-one).zip_low(one) }
    }

    /// `by x`.
    #[inline(always)]
    fn times(self, by: T) -> Lanes<S, T> {
        let product = self.x * by.re();
        if T::IS_COMPLEX { self.ix.mul_add(splat::<S, T>(self.x.token(), by.im()), product) } else { product }
    }

    /// `sum + by x`.
    #[inline(always)]
    fn add_to(self, sum: Lanes<S, T>, by: T) -> Lanes<S, T> {
        let simd = sum.token();
        let sum = self.x.mul_add(splat::<S, T>(simd, by.re()), sum);
        if T::IS_COMPLEX { self.ix.mul_add(splat::<S, T>(simd, by.im()), sum) } else { sum }
    }

    #[inline(always)]
    fn negated(self) -> Self {
        Turned { x: -self.x, ix: -self.ix }
    }
}
