//! The hyperbolic functions and their inverses.

use std::f64::consts::{LN_2, LOG2_E};

use super::coefficients::{COSH, EXP2_ROUGH, SINH, TANH};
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

/// Where `tanh` changes from its polynomial to `1 - 2 / (exp(2x) + 1)`. A later change needs a longer polynomial, and an
/// earlier one a better exponential, since the quotient is then a larger part of the result.
const TANH_SEAM: f64 = 0.9;

#[inline(always)]
pub(crate) fn tanh<V: Lanes>(x: V) -> V {
    let a = x.abs().at_most(by_precision::<V>(10.0, 20.0));
    let n = Integer::nearest(a, 2.0 * LOG2_E, V::BIAS);
    let r = a.mul_add(2.0 * LOG2_E, -n.value);
    let far = a.splat(-2.0) / EXP2_ROUGH.at(r).mul_add(n.exponent(), 1.0) + 1.0;
    let z = a * a;
    far.unless(a.lt(TANH_SEAM), (a * z).mul_add(TANH.at(z), a)) | x.sign()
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
