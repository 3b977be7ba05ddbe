//! Complex exponentials, logarithms, powers, and the circular and hyperbolic functions.

use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

use super::{Complex, scalar};
use crate::lanes::{Lanes, Mask, by_precision, patch};
use crate::real::{self, Binade, exp_limit, exp_moderate, is_huge_angle, sin_cos, sinh_cosh};

/// `x * y`, where a zero `y` wins over a NaN `x`, as C99 has it on the axes.
#[inline(always)]
fn axis_product<V: Lanes>(x: V, y: V) -> V {
    (x * y).unless(y.eq(0.0) & !x.eq(x), y)
}

/// Where `exp(z)` needs more than [`exp_moderate`] and [`sin_cos`].
#[inline(always)]
fn is_far<V: Lanes>(z: Complex<V>) -> V::Mask {
    z.re.abs().gt(exp_limit::<V>()) | is_huge_angle(z.im)
}

#[inline(always)]
fn from_polar<V: Lanes>(length: V, (sin, cos): (V, V)) -> Complex<V> {
    Complex::new(length * cos, axis_product(length, sin))
}

#[inline(always)]
pub(crate) fn exp<V: Lanes>(z: Complex<V>) -> Complex<V> {
    // Decaying waves are common, so underflow stays on the vector path.
    let rare = z.re.gt(exp_limit::<V>()) | z.re.eq(f64::NEG_INFINITY) | is_huge_angle(z.im);
    from_polar(real::exp(z.re), sin_cos(z.im)).patched(rare, z, scalar::exp)
}

#[inline(always)]
pub(crate) fn exp2<V: Lanes>(z: Complex<V>) -> Complex<V> {
    // The angle's rounding error turns the result, to first order. The second order bounds the angle.
    let (angle, low) = z.im.exact_mul(z.im.splat(LN_2));
    let low = z.im.mul_add(by_precision::<V>(-1.9046542e-9, 2.3190468138462996e-17), low);
    let (sin, cos) = sin_cos(angle);
    let turned = (cos.mul_add(low, sin).unless(z.im.eq(0.0), z.im), sin.mul_add(-low, cos));
    let rare = z.re.abs().gt(V::BIAS - 2.0) | z.im.abs().gt(by_precision::<V>(1e3, 1e7));
    from_polar(real::exp2(z.re), turned).patched(rare, z, scalar::exp2)
}

#[inline(always)]
pub(crate) fn expm1<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let (growth, (sin, cos)) = (real::expm1_moderate(z.re), sin_cos(z.im));
    let versine = (-cos + 1.0).unless(cos.gt(0.5), sin * sin / (cos + 1.0));
    let re = growth.mul_add(cos, -versine) + 0.0;
    Complex::new(re, axis_product(exp_moderate(z.re), sin)).patched(is_far(z), z, scalar::expm1)
}

/// The logarithm of `z`, which is not extreme, with `excess` added to its squared modulus.
#[inline(always)]
fn log_moderate<V: Lanes>(z: Complex<V>, excess: V) -> Complex<V> {
    // Near the unit circle, the real part is made of the rounding errors of the squared modulus.
    let ((a, a_low), (b, b_low)) = (z.re.exact_mul(z.re), z.im.exact_mul(z.im));
    let (norm, low) = a.at_least(b).exact_add(b.at_most(a));
    let re = Binade::of_normal(norm).log_plus((low + (a_low + b_low) + excess) / norm) * 0.5;
    Complex::new(re.unless(z.is_zero(), f64::NEG_INFINITY), real::atan2_moderate(z.im, z.re))
}

#[inline(always)]
pub(crate) fn log<V: Lanes>(z: Complex<V>) -> Complex<V> {
    log_moderate(z, z.re.splat(-0.0)).patched(z.is_extreme(), z, scalar::log)
}

#[inline(always)]
pub(crate) fn log2<V: Lanes>(z: Complex<V>) -> Complex<V> {
    log(z).scaled(LOG2_E)
}

#[inline(always)]
pub(crate) fn log10<V: Lanes>(z: Complex<V>) -> Complex<V> {
    log(z).scaled(LOG10_E)
}

#[inline(always)]
pub(crate) fn log1p<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let sum = Complex::new(z.re + 1.0, z.im);
    let lost = z.re - (sum.re - 1.0);
    log_moderate(sum, lost * (sum.re + sum.re)).patched(sum.is_extreme() | z.is_extreme(), z, scalar::log1p)
}

#[inline(always)]
pub(crate) fn sinh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(z.re), sin_cos(z.im));
    Complex::new(axis_product(cos, sinh), axis_product(cosh, sin)).patched(is_far(z), z, scalar::sinh)
}

#[inline(always)]
pub(crate) fn cosh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    let ((sinh, cosh), (sin, cos)) = (sinh_cosh(z.re), sin_cos(z.im));
    let im = axis_product(sinh, sin).unless(sinh.eq(0.0) & !sin.eq(sin), sinh);
    Complex::new(cosh * cos, im).patched(is_far(z), z, scalar::cosh)
}

#[inline(always)]
pub(crate) fn tanh<V: Lanes>(z: Complex<V>) -> Complex<V> {
    // (sinh(x) cosh(x) + i sin(y) cos(y)) / (sinh(x)^2 + cos(y)^2), with both sides scaled by 4 exp(-2|x|).
    let (decay, drop) = real::exp_and_expm1_nonpositive(z.re.abs() * -2.0);
    let [sin, cos] = patch(sin_cos(z.im).into(), is_huge_angle(z.im), [z.im], |[y]| libm::sincos(y).into());
    // Where the cosine is near 1, the sine gives its square more accurately.
    let square = (cos * cos).unless(sin.abs().lt(0.5), sin.fused(-sin, 1.0)) * 4.0;
    let (weight, norm) = (decay * 4.0 * cos, drop.fused(drop, drop.fused(square, square)));
    let re = drop.fused(drop, drop + drop).abs() / norm;

    // Beside the imaginary axis `sin - guess cos` is almost exact, so refining the guess undoes its roundings.
    let inverse = norm.recip();
    let guess = weight * sin * inverse;
    let im = weight.fused(guess.fused(-cos, sin), -(guess * drop * drop)).mul_add(inverse, guess) | guess.sign();

    // At infinity the angle does not matter, even if it is undefined.
    let limit = z.re.abs().eq(f64::INFINITY) & !sin.eq(sin);
    let re = re.unless(limit, 1.0).unless(z.re.eq(0.0), 0.0) | z.re.sign();
    Complex::new(re, im.unless(limit | z.im.eq(0.0), z.im.sign()))
}

#[inline(always)]
pub(crate) fn sin<V: Lanes>(z: Complex<V>) -> Complex<V> {
    sinh(z.times_i()).over_i()
}

#[inline(always)]
pub(crate) fn cos<V: Lanes>(z: Complex<V>) -> Complex<V> {
    cosh(z.times_i())
}

#[inline(always)]
pub(crate) fn tan<V: Lanes>(z: Complex<V>) -> Complex<V> {
    tanh(z.times_i()).over_i()
}

/// Whole exponents up to this size are applied by multiplication, so that `(1 + 2i)^2` is exactly `-3 + 4i`. Beyond it
/// few results could be exact, and the logarithm is faster.
const MULTIPLIED_POWERS: f64 = 64.0;

#[inline(always)]
pub(crate) fn pow<V: Lanes>(z: Complex<V>, w: Complex<V>) -> Complex<V> {
    let (z, w) = (z.widen(), w.widen());
    let whole = w.im.eq(0.0) & w.re.trunc().eq(w.re) & w.re.abs().le(MULTIPLIED_POWERS);
    let (mut power, mut rare) = (z, whole);
    if (!whole).any() {
        let exponent = w.times(log_moderate(z, z.re.splat(-0.0)));
        let (vanishes, zero) = (z.is_zero() & w.re.gt(0.0), z.re.splat(0.0));
        power = from_polar(exp_moderate(exponent.re), sin_cos(exponent.im)).unless(vanishes, Complex::new(zero, zero));
        rare = (is_far(exponent) | z.is_extreme()) & !vanishes;
    }
    if whole.any() {
        let (product, lost) = whole_power(z, w.re.unless(!whole, 0.0));
        power = power.unless(whole, product);
        rare = (rare & !whole) | (lost & whole);
    }
    Complex::narrow(power.patched_binary(rare, z, w, scalar::pow))
}

/// `z^n` by repeated squaring, and where that overflowed or underflowed.
#[inline(always)]
fn whole_power<V: Lanes>(z: Complex<V>, n: V) -> (Complex<V>, V::Mask) {
    let (mut power, mut square, mut left) = (z.one(), z, n.abs());
    // The first factor is taken as it is, since multiplying by 1 + 0i can change a zero's sign.
    let mut empty = n.eq(n);
    while left.gt(0.0).any() {
        let half = (left * 0.5).trunc();
        let odd = left.gt(half + half);
        power = power.unless(odd, power.times(square).unless(empty, square));
        (square, left, empty) = (square.times(square), half, empty & !odd);
    }
    let size = power.re.abs() + power.im.abs();
    let lost = !(size.gt(V::MIN_NORMAL) & size.lt(f64::INFINITY)) & (z.re.abs() + z.im.abs()).gt(0.0) & !n.eq(1.0);
    if n.lt(0.0).any() {
        power = power.unless(n.lt(0.0), super::reciprocal(power));
    }
    (power, lost)
}
