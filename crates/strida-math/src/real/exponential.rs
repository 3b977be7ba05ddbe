//! Exponentials: `exp(x) = 2^n exp(r)`, with `n` the integer nearest to `x / log(2)`.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{EXP, EXP2};
use super::reduction::Integer;
use crate::lanes::{Lanes, by_precision, patch, two_to};
use crate::polynomial::Polynomial;

/// Up to here `exp(x)`, `exp(-x)` and their halves are normal numbers.
#[inline(always)]
pub(crate) const fn exp_limit<V: Lanes>() -> f64 {
    (V::BIAS - 2.0) * LN_2
}

#[inline(always)]
pub(crate) fn exp<V: Lanes>(x: V) -> V {
    let n = Integer::nearest(x, LOG2_E, 0.0);
    n.scale(EXP.at(n.reduce(x)))
}

/// `exp(x)` for `|x|` up to [`exp_limit`], or NaN.
#[inline(always)]
pub(crate) fn exp_moderate<V: Lanes>(x: V) -> V {
    let n = Integer::nearest(x, LOG2_E, V::BIAS);
    EXP.at(n.reduce(x)) * n.exponent()
}

#[inline(always)]
pub(crate) fn exp2<V: Lanes>(x: V) -> V {
    let n = Integer::nearest(x, 1.0, 0.0);
    n.scale(EXP2.at(x - n.value))
}

/// `exp2(x)` for `x` up to the bias, or NaN. Results below the normal numbers may be zero.
#[inline(always)]
pub(crate) fn exp2_flushed<V: Lanes>(x: V) -> V {
    let x = x.at_least(-V::BIAS);
    let n = Integer::nearest(x, 1.0, V::BIAS);
    EXP2.at(x - n.value) * n.exponent()
}

#[inline(always)]
pub(crate) fn expm1<V: Lanes>(x: V) -> V {
    let [result] = patch([expm1_moderate(x)], x.gt(exp_limit::<V>()), [x], |[x]| [libm::expm1(x)]);
    result
}

/// `expm1(x)` for `x` up to [`exp_limit`], or NaN.
#[inline(always)]
pub(crate) fn expm1_moderate<V: Lanes>(x: V) -> V {
    let x = x.at_least(-exp_limit::<V>());
    let n = Integer::nearest(x, LOG2_E, V::BIAS);
    let power = n.exponent();
    expm1_reduced(n.reduce(x)).mul_add(power, power - 1.0) | x.sign()
}

/// `expm1(r)` for `|r|` up to `log(2) / 2`.
#[inline(always)]
fn expm1_reduced<V: Lanes>(r: V) -> V {
    (r * r).mul_add(EXP.tail_at(2, r), r)
}

/// An exponential that is at most 1, as two factors that are never subnormal.
///
/// The power of two is `2^HEADROOM` too large and the fraction as much too small. So the power stays normal until their
/// product has vanished, and is exactly zero at the exponent [`Decay::FLOOR`], to which callers clamp.
pub(super) struct Decay<V> {
    pub(super) fraction: V,
    pub(super) power: V,
}

impl<V: Lanes> Decay<V> {
    const HEADROOM: f64 = by_precision::<V>(32.0, 64.0);
    const FLOOR: f64 = -V::BIAS - Self::HEADROOM;
    /// The factor by which the fraction is too small.
    pub(super) const SHRINK: f64 = two_to(-Self::HEADROOM as i32);

    /// The exponent nearest to `x * factor`.
    #[inline(always)]
    pub(super) fn exponent(x: V, factor: f64) -> Integer<V> {
        Integer::nearest(x, factor, -Self::FLOOR)
    }

    /// The polynomial that gives the fraction of `exp(rate * r)`.
    pub(super) const fn polynomial(rate: f64) -> Polynomial {
        EXP.stretched(Self::SHRINK, rate)
    }

    #[inline(always)]
    pub(super) fn exp(x: V) -> Self {
        let x = x.at_least(Self::FLOOR * LN_2);
        let n = Self::exponent(x, LOG2_E);
        Self { fraction: const { &Self::polynomial(1.0) }.at(n.reduce(x)), power: n.exponent() }
    }
}

/// `exp(x)` for `x <= 0` or NaN.
#[inline(always)]
pub(crate) fn exp_nonpositive<V: Lanes>(x: V) -> V {
    let decay = Decay::exp(x);
    decay.fraction * decay.power
}

/// `exp(x)` and `exp(x) - 1` for `x <= 0` or NaN, from one polynomial.
#[inline(always)]
pub(crate) fn exp_and_expm1_nonpositive<V: Lanes>(x: V) -> (V, V) {
    let x = x.at_least(Decay::<V>::FLOOR * LN_2);
    let n = Decay::exponent(x, LOG2_E);
    let (growth, power) = (expm1_reduced(n.reduce(x)), n.exponent() * Decay::<V>::SHRINK);
    (growth.mul_add(power, power), growth.mul_add(power, power - 1.0))
}
