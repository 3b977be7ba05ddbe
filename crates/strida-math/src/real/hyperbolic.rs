//! The hyperbolic functions and their inverses.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{COSH, HALF_EXPM1, SINH};
use super::reduction::Integer;
use super::{exp_limit, log1p};
use crate::lanes::{Lanes, by_precision, patch, two_to};

/// `sinh(x)` and `cosh(x)` for `|x|` up to [`exp_limit`], by the addition formulas for `|x| = n log(2) + r`.
#[inline(always)]
pub(crate) fn sinh_cosh<V: Lanes>(x: V) -> (V, V) {
    let a = x.abs();
    let n = Integer::nearest(a, LOG2_E, V::BIAS - 1.0);
    let (up, down) = (n.exponent(), Integer::nearest(-n.value, 1.0, V::BIAS - 1.0).exponent());
    let (sinh_n, cosh_n) = (up - down, up + down);
    let r = n.reduce(a);
    let z = r * r;
    let (sinh_r, cosh_r_less_one) = ((r * z).mul_add(SINH.at(z), r), z * COSH.at(z));
    let sinh = cosh_n.mul_add(sinh_r, sinh_n * cosh_r_less_one) + sinh_n;
    let cosh = sinh_n.mul_add(sinh_r, cosh_n * cosh_r_less_one) + cosh_n;
    (sinh | x.sign(), cosh)
}

#[inline(always)]
pub(crate) fn sinh<V: Lanes>(x: V) -> V {
    patch([sinh_cosh(x).0], x.abs().gt(exp_limit::<V>()), [x], |[x]| [libm::sinh(x)])[0]
}

#[inline(always)]
pub(crate) fn cosh<V: Lanes>(x: V) -> V {
    patch([sinh_cosh(x).1], x.abs().gt(exp_limit::<V>()), [x], |[x]| [libm::cosh(x)])[0]
}

/// `tanh(a) = h / (1 + h)`, where `h = (exp(2a) - 1) / 2`.
#[inline(always)]
pub(crate) fn tanh<V: Lanes>(x: V) -> V {
    let a = x.abs().at_most(by_precision::<V>(10.0, 20.0));
    // The reduction is off centre, so that it cancels only where the result is above 1/4. One part of log(2) is enough,
    // since the function flattens faster than the error grows.
    let n = Integer::nearest(a - 0.0875, 2.0 * LOG2_E, V::BIAS);
    let (r, power) = (n.value.fused(-0.5 * LN_2, a).in_step(), n.exponent());
    let h = (r * r).mul_add(HALF_EXPM1.at(r), r).mul_add(power, power.mul_add(0.5, -0.5)).in_step();
    // The quotient only corrects the guess `min(h, 1/4)`, which keeps its three roundings small beside the result.
    let excess = (h * h).at_most(h.fused(-0.75, 0.25));
    (h.at_most(0.25) - excess / (h + 1.0)) | x.sign()
}

/// `log1p(excess)`, which is `log(2a)` to working precision where `a` is so large that `excess` may have overflowed.
#[inline(always)]
fn area<V: Lanes>(a: V, excess: V) -> V {
    let large = a.gt(two_to(32));
    log1p(excess.unless(large, a - 1.0)) + a.splat(0.0).unless(large, LN_2)
}

#[inline(always)]
pub(crate) fn asinh<V: Lanes>(x: V) -> V {
    let a = x.abs();
    area(a, a + a * a / (a.mul_add(a, 1.0).sqrt() + 1.0)) | x.sign()
}

#[inline(always)]
pub(crate) fn acosh<V: Lanes>(x: V) -> V {
    let t = x - 1.0;
    area(x, t + t.mul_add(t, t + t).sqrt()).unless(x.lt(1.0), f64::NAN)
}

#[inline(always)]
pub(crate) fn atanh<V: Lanes>(x: V) -> V {
    let a = x.abs();
    (log1p((a + a) / (-a + 1.0)) * 0.5) | x.sign()
}
