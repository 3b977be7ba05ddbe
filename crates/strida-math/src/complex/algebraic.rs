//! Complex products, quotients, moduli and square roots.

use super::{Complex, Interleaved, scalar};
use crate::lanes::Lanes;
use crate::real;

/// The plain formula. Nothing is fused, so the operands commute.
#[inline(always)]
pub(crate) fn multiply<V: Lanes>(Interleaved(z): Interleaved<V>, Interleaved(w): Interleaved<V>) -> Interleaved<V> {
    Interleaved(z * w.pick(0, 0) + ((z.pick(1, 0) * w.pick(1, 1)) ^ z.splat_pair(-0.0, 0.0)))
}

/// `a b + c d`, accurate even when the products cancel (Kahan's method).
#[inline(always)]
fn dot<V: Lanes>(a: V, b: V, c: V, d: V) -> V {
    let product = c * d;
    // Subtracting the excess, which is never -0, keeps the sign of a zero sum.
    a.fused(b, product) - (-c).fused(d, product)
}

#[inline(always)]
pub(crate) fn divide<V: Lanes>(z: Complex<V>, w: Complex<V>) -> Complex<V> {
    let norm = dot(w.re, w.re, w.im, w.im);
    // Division by zero is that of each part.
    let top = Complex::new(dot(z.re, w.re, z.im, w.im), dot(z.im, w.re, -z.re, w.im)).unless(w.is_zero(), z);
    Complex::new(top.re / norm, top.im / norm).patched_binary(z.is_extreme() | w.is_extreme(), z, w, scalar::divide)
}

#[inline(always)]
pub(crate) fn reciprocal<V: Lanes>(z: Complex<V>) -> Complex<V> {
    divide(z.one(), z)
}

#[inline(always)]
pub(crate) fn abs<V: Lanes>(z: Complex<V>) -> V {
    real::hypot(z.re, z.im)
}

#[inline(always)]
pub(crate) fn angle<V: Lanes>(z: Complex<V>) -> V {
    real::atan2(z.im, z.re)
}

/// The modulus of a number that is not extreme.
#[inline(always)]
fn modulus<V: Lanes>(z: Complex<V>) -> V {
    z.re.mul_add(z.re, z.im * z.im).sqrt()
}

#[inline(always)]
pub(crate) fn sign<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (length, zero) = (modulus(z), z.re.splat(0.0));
    let unit = Complex::new(z.re / length, z.im / length).unless(z.is_zero(), Complex::new(zero, zero));
    unit.patched(z.is_extreme(), z, scalar::sign)
}

/// The square root of a number that is not extreme.
#[inline(always)]
fn root<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let large = ((modulus(z) + z.re.abs()) * 0.5).sqrt();
    let small = z.im.abs() / (large + large).at_least(V::MIN_NORMAL);
    let left = z.re.lt(0.0);
    Complex::new(large.unless(left, small), small.unless(left, large) | z.im.sign())
}

#[inline(always)]
pub(crate) fn sqrt<V: Lanes>(z: Complex<V>) -> Complex<V> {
    root(z).patched(z.is_extreme(), z, scalar::sqrt)
}

#[inline(always)]
pub(crate) fn rsqrt<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (root, length) = (root(z), modulus(z));
    let top = Complex::new(root.re, -root.im).unless(z.is_zero(), z.one());
    Complex::new(top.re / length, top.im / length).patched(z.is_extreme(), z, scalar::rsqrt)
}
