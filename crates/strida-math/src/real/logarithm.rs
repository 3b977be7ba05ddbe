//! Logarithms: `log(x) = e log(2) + log(1 + f)`, with `1 + f` from `sqrt(1/2)` to `sqrt(2)`.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, LOG10_E};

use super::coefficients::{LOG_DOUBLE, LOG_SINGLE};
use super::exp_nonpositive;
use crate::lanes::{Lanes, Mask, two_to};

/// The number `2^e (1 + f)`.
#[derive(Clone, Copy)]
pub(crate) struct Binade<V> {
    pub(super) e: V,
    pub(super) f: V,
}

impl<V: Lanes> Binade<V> {
    /// Splits a positive normal number.
    #[inline(always)]
    pub(crate) fn of_normal(x: V) -> Self {
        let root = if V::SINGLE { u64::from((FRAC_1_SQRT_2 as f32).to_bits()) } else { FRAC_1_SQRT_2.to_bits() };
        // This carries into the exponent when the significand is at least sqrt(2).
        let shifted = x.add_bits(x.splat_bits(((V::BIAS as u64) << V::MANTISSA) - root));
        let significand = (shifted & x.splat_bits((1 << V::MANTISSA) - 1)).add_bits(x.splat_bits(root));
        let integers = two_to(V::MANTISSA as i32);
        Self { e: (shifted.shift_right(V::MANTISSA) | x.splat(integers)) - (integers + V::BIAS), f: significand - 1.0 }
    }

    /// Where [`Binade::of_normal`] may have been given zero, or a subnormal, negative, infinite or NaN number. The sign
    /// bit has become the exponent's highest.
    #[inline(always)]
    pub(super) fn is_suspect(self) -> V::Mask {
        self.e.abs().gt(V::BIAS - 2.0)
    }

    /// Splits any number. Where the logarithm is not finite, `e` is that logarithm.
    #[inline(always)]
    pub(super) fn of_any(x: V) -> Self {
        let subnormal = x.lt(V::MIN_NORMAL);
        let Self { e, f } = Self::of_normal(x.unless(subnormal, x * two_to(64)));
        let e = e.unless(subnormal, e - 64.0).unless(!x.lt(f64::INFINITY), x);
        Self { e: e.unless(x.eq(0.0), f64::NEG_INFINITY).unless(x.lt(0.0), f64::NAN), f }
    }

    #[inline(always)]
    fn of(x: V) -> Self {
        let normal = Self::of_normal(x);
        if normal.is_suspect().any_rarely() { Self::of_any(x) } else { normal }
    }

    /// `log(1 + f)`.
    #[inline(always)]
    fn log_significand(self) -> V {
        let f = self.f;
        if V::SINGLE {
            (f * f).mul_add(LOG_SINGLE.at(f), f)
        } else {
            // log(1 + f) = 2 atanh(s), and 2s = f - sf leaves the quotient's rounding in a small term only.
            let s = f / (f + 2.0);
            let z = s * s;
            s.mul_add(z.mul_add(LOG_DOUBLE.at(z), -f), f)
        }
    }

    /// The natural logarithm, plus a `correction` of about its last bit.
    #[inline(always)]
    pub(crate) fn log_plus(self, correction: V) -> V {
        self.e.mul_add(LN_2, self.log_significand() + correction)
    }
}

#[inline(always)]
pub(crate) fn log<V: Lanes>(x: V) -> V {
    let x = Binade::of(x);
    // `LN_2` is good to 0.03 ULP in `f32`, but only to 0.2 in `f64`. Both parts are positive, so that infinities add.
    if V::SINGLE { x.e.mul_add(LN_2, x.log_significand()) } else { x.log_plus(x.e * 2.3190468138462996e-17) }
}

#[inline(always)]
pub(crate) fn log2<V: Lanes>(x: V) -> V {
    let x = Binade::of(x);
    x.log_significand().mul_add(LOG2_E, x.e)
}

#[inline(always)]
pub(crate) fn log10<V: Lanes>(x: V) -> V {
    // log10(2) in two positive parts, the first with an exact product. Powers of ten come out as integers.
    let (high, low) =
        if V::SINGLE { (0.301025390625, 4.605039e-6) } else { (0.30102999566361177, 3.694239077158931e-13) };
    let x = Binade::of(x);
    x.e.mul_add(high, x.log_significand().mul_add(LOG10_E, x.e * low))
}

#[inline(always)]
pub(crate) fn log1p<V: Lanes>(x: V) -> V {
    let sum = x + 1.0;
    // What the sum lost enters through the derivative. The bound only replaces the NaN at -1 and at infinity.
    let correction = x.splat(1.0).at_most((x - (sum - 1.0)) / sum);
    Binade::of(sum).log_plus(correction) | x.sign()
}

#[inline(always)]
pub(crate) fn logaddexp<V: Lanes>(x: V, y: V) -> V {
    // Equal infinities have no difference.
    let gap = (x - y).abs().unless(x.eq(y), 0.0);
    x.at_least(y) + log1p(exp_nonpositive(-gap))
}
