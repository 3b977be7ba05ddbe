//! The error function, and the activations of neural networks.
//!
//! The negative tails decay exponentially, so any rounding of an exponent would be magnified by its size. The exponents
//! are therefore reduced before they are rounded, and the tails keep their relative accuracy down to zero.

use std::f64::consts::LOG2_E;

use super::coefficients::{ERF, EXP, EXP2, LOG2_ERFC, NORMAL_TAIL};
use super::exponential::Decay;
use super::reduction::{Integer, ln_2_parts};
use crate::lanes::{Lanes, by_precision};

#[inline(always)]
pub(crate) fn erf<V: Lanes>(x: V) -> V {
    let a = x.abs().at_most(by_precision::<V>(4.0, 6.0));
    let exponent = LOG2_ERFC.at((a - 1.0).at_least(0.0));
    let n = Integer::nearest(exponent, 1.0, V::BIAS);
    let far = (-EXP2.at(exponent - n.value)).mul_add(n.exponent(), 1.0);
    far.unless(a.lt(1.0), a.mul_add(ERF.at(a * a), a)) | x.sign()
}

#[inline(always)]
pub(crate) fn sigmoid<V: Lanes>(x: V) -> V {
    let Decay { fraction, power } = Decay::exp(x | x.splat(-0.0));
    let decay = fraction * power;
    x.splat(1.0).unless(x.is_negative(), decay) / (decay + 1.0)
}

#[inline(always)]
pub(crate) fn silu<V: Lanes>(x: V) -> V {
    let Decay { fraction, power } = Decay::exp(x | x.splat(-0.0));
    // The decay is exactly zero well before this bound, which only keeps −∞ from meeting it.
    x.unless(x.is_negative(), x.at_least(-V::BIAS) * power * fraction) / fraction.mul_add(power, 1.0)
}

/// `x Φ(x) = max(x, 0) - |x| Φ(-|x|)`.
#[inline(always)]
pub(crate) fn gelu<V: Lanes>(x: V) -> V {
    // At this bound the decay is exactly zero.
    let a = x.abs().at_most(by_precision::<V>(14.846575, 38.818835));
    let u = (a / (a + by_precision::<V>(2.5, 3.5))).in_step();
    let n = Decay::exponent(a * a, -0.5 * LOG2_E);
    let (high, low) = ln_2_parts::<V>();
    let r = n.value.mul_add(2.0 * low, a.fused(a, n.value * (2.0 * high)));
    let growth = r * const { &EXP.stretched(1.0, -0.5) }.tail_at(1, r);
    let tail = const { &NORMAL_TAIL.stretched(Decay::<V>::SHRINK, 1.0) }.at(u - by_precision::<V>(0.25, 0.375));
    // Multiplying by `1 + growth` without forming it saves a rounding.
    (-(u * n.exponent())).mul_add(tail.fused(growth, tail), x.at_least(-0.0))
}

/// `x (1 + tanh(sqrt(2/π) (x + 0.044715 x^3))) / 2 = x sigmoid(RATE x (x^2 + 1 / 0.044715))`.
#[inline(always)]
pub(crate) fn gelu_tanh<V: Lanes>(x: V) -> V {
    /// `2 sqrt(2/π) 0.044715`.
    const RATE: f64 = 0.07135481627260025;
    // `1 / 0.044715` and `log(2) / RATE`, each as a short part and the rest.
    let (offset, period) = if V::SINGLE {
        ((22.3642578125, -3.9781028e-4), (9.7138671875, 2.2384053e-4))
    } else {
        ((22.3638600022241, 1.2285246558668201e-11), (9.714091028028633, -4.9373498940974755e-12))
    };
    // At this bound the decay is exactly zero.
    let bound = by_precision::<V>(10.915148, 21.598918);
    let a = x.abs().at_most(bound);
    let w = a.mul_add(a, offset.0);
    let w_low = a.fused(a, -w + offset.0) + offset.1;
    let n = Decay::exponent(a * w, -RATE * LOG2_E);
    let r = a.mul_add(w_low, n.value.mul_add(period.1, a.fused(w, n.value * period.0)));
    let (fraction, power) = (const { &Decay::<V>::polynomial(-RATE) }.at(r), n.exponent());
    x.unless(x.is_negative(), -(a * power) * fraction) / fraction.mul_add(power, 1.0)
}
