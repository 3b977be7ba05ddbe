//! The inverse circular and hyperbolic functions.
//!
//! They follow Kahan's "Branch cuts for complex elementary functions": products of `sqrt(1 - z)` and `sqrt(1 + z)`,
//! whose terms never cancel, and which carry the signs of zeros to the right side of each cut.

use std::f64::consts::FRAC_PI_2;

use super::{Complex, scalar, sqrt};
use crate::lanes::Lanes;
use crate::real::{self, atan2_moderate};

/// `sqrt(1 - z)`, `sqrt(1 + z)`, and the imaginary part of `asin(z)`.
#[inline(always)]
fn roots<V: Lanes>(z: Complex<V>) -> (Complex<V>, Complex<V>, V) {
    let (less, more) = (sqrt(Complex::new(-z.re + 1.0, -z.im)), sqrt(Complex::new(z.re + 1.0, z.im)));
    (less, more, real::asinh(less.re.mul_add(more.im, -(less.im * more.re))))
}

#[inline(always)]
pub(crate) fn asin<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (less, more, im) = roots(z);
    let re = atan2_moderate(z.re, less.re.mul_add(more.re, -(less.im * more.im)));
    Complex::new(re.unless(z.re.eq(0.0), z.re), im).patched(z.is_large(), z, scalar::large_asin)
}

#[inline(always)]
pub(crate) fn acos<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (less, more, im) = roots(z);
    let re = atan2_moderate(less.re, more.re) * 2.0;
    Complex::new(re.unless(z.re.eq(0.0), FRAC_PI_2), -im).patched(z.is_large(), z, scalar::large_acos)
}

#[inline(always)]
pub(crate) fn asinh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    asin(z.swapped()).swapped()
}

#[inline(always)]
pub(crate) fn acosh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let angle = acos(z);
    Complex::new(angle.im.abs(), angle.re | z.im.sign())
}

#[inline(always)]
pub(crate) fn atanh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (x, y) = (z.re.abs(), z.im.abs());
    let gap = -x + 1.0;
    let re = real::log1p(x * 4.0 / gap.mul_add(gap, y * y)).unless(x.eq(0.0), x) * 0.25;
    let im = atan2_moderate(y + y, gap.mul_add(x + 1.0, -(y * y))) * 0.5;
    let rare = z.is_extreme() | Complex::new(gap, y).is_extreme();
    let first_quadrant = Complex::new(re, im).patched(rare, Complex::new(x, y), scalar::extreme_atanh);
    Complex::new(first_quadrant.re | z.re.sign(), first_quadrant.im | z.im.sign())
}

#[inline(always)]
pub(crate) fn atan<V: Lanes>(z: Complex<V>) -> Complex<V> {
    atanh(z.swapped()).swapped()
}
