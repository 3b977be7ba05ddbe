//! Powers and roots.
//!
//! `pow` is `exp(y log(x))` with enough extra precision that the error before the last rounding is well under half an
//! ULP. So a power that can be represented is exact.

use std::f64::consts::LOG2_E;

use super::coefficients::{EXP, EXP2, POW_DOUBLE, POW_SINGLE};
use super::logarithm::Binade;
use super::reduction::{Integer, ln_2_parts};
use crate::lanes::{Lanes, Mask, two_to};

#[inline(always)]
pub(crate) fn rsqrt<V: Lanes>(x: V) -> V {
    x.sqrt().recip()
}

/// Numbers from the reciprocal of this up to it can be multiplied in pairs, and even the rounding errors stay normal.
#[inline(always)]
pub(crate) const fn product_limit<V: Lanes>() -> f64 {
    two_to((V::BIAS as i32 - V::MANTISSA as i32) / 2 - 2)
}

#[inline(always)]
pub(crate) fn hypot<V: Lanes>(x: V, y: V) -> V {
    let (x, y, limit) = (x.abs(), y.abs(), product_limit::<V>());
    let (huge, tiny) = (x.gt(limit) | y.gt(limit), (x + y).lt(1.0 / limit));
    if !(huge | tiny).any_rarely() {
        return x.mul_add(x, y * y).sqrt();
    }
    let (one, step) = (x.splat(1.0), two_to(V::BIAS as i32 * 3 / 4));
    let scale = one.unless(huge, 1.0 / step).unless(tiny, step);
    let (a, b) = (x * scale, y * scale);
    let length = a.mul_add(a, b * b).sqrt() * one.unless(huge, step).unless(tiny, 1.0 / step);
    length.unless(x.eq(f64::INFINITY) | y.eq(f64::INFINITY), f64::INFINITY)
}

#[inline(always)]
pub(crate) fn pow<V: Lanes>(x: V, y: V) -> V {
    let normal = Binade::of_normal(x);
    let unusual = (normal.is_suspect() | !y.abs().lt(f64::INFINITY)).any_rarely();
    let base = if unusual { Binade::of_any(x.abs()) } else { normal };
    let magnitude = if V::SINGLE { pow_single(base, y) } else { pow_double(base, y) };
    if !unusual {
        return magnitude;
    }
    let (whole, even) = (y.trunc().eq(y), (y * 0.5).trunc().eq(y * 0.5));
    let magnitude = magnitude.unless(y.eq(0.0) | x.eq(1.0) | (x.eq(-1.0) & whole), 1.0);
    magnitude.unless(whole & !even, magnitude | x.sign()).unless(x.lt(0.0) & x.gt(f64::NEG_INFINITY) & !whole, f64::NAN)
}

/// `x^y` by way of `f64`, whose narrowing also takes care of overflow and underflow.
#[inline(always)]
fn pow_single<V: Lanes>(x: Binade<V>, y: V) -> V {
    let f = x.f.widen();
    let s = f / (f + 2.0);
    let exponent = (s.mul_add(POW_SINGLE.at(s * s), x.e.widen()) * y.widen()).at_least(-200.0).at_most(200.0);
    let n = Integer::nearest(exponent, 1.0, V::Wide::BIAS);
    V::narrow(const { &EXP2.single() }.at(exponent - n.value) * n.exponent())
}

/// `x^y`, with each intermediate value carried as a sum of two numbers.
#[inline(always)]
fn pow_double<V: Lanes>(x: Binade<V>, y: V) -> V {
    let (ln_2, ln_2_low) = ln_2_parts::<V>();
    let (log, log_low) = {
        // log(1 + f) = s + s^3 k, where s = 2f / (2 + f) and k = 1/12 + s^2 P(s^2).
        let Binade { e, f } = x;
        let inverse = f.mul_add(0.5, 1.0).recip();
        let s = f * inverse;
        let s_low = s.fused(f * -0.5, f - s) * inverse;
        let (z, z_low) = s.exact_mul(s);
        let (cube, cube_low) = z.exact_mul(s);
        let (k, k_low) = s.splat(1.0 / 12.0).exact_add(z * POW_DOUBLE.at(z));
        let (term, low) = cube.exact_mul(k);
        let low = z_low.mul_add(s, cube_low).mul_add(k, cube.mul_add(k_low + 4.625929269271485e-18, low));
        let slope = z.mul_add(z.mul_add(1.0 / 16.0, 0.25), 1.0);
        let (head, head_low) = (e * ln_2).exact_add(s);
        let (log, log_low) = head.exact_add(term);
        (log, e.mul_add(ln_2_low, s_low.mul_add(slope, low)) + (head_low + log_low))
    };
    let (exponent, exponent_low) = y.exact_mul(log);
    let n = Integer::nearest(exponent, LOG2_E, 0.0);
    let r_high = n.value.mul_add(-ln_2, exponent);
    let r_low = n.value.mul_add(-ln_2_low, y.mul_add(log_low, exponent_low));
    let r = r_high + r_low;
    let (head, head_low) = r.splat(1.0).exact_add(r_high);
    n.scale(head + (r * r).mul_add(EXP.tail_at(2, r), head_low + r_low))
}
