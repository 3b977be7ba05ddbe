//! Sine, cosine and tangent: `x = n π/2 + r`, and the quadrant `n` chooses between `±sin(r)` and `±cos(r)`.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::coefficients::{COS, SIN};
use super::reduction::Integer;
use crate::lanes::{Lanes, by_precision, patch, two_to};

/// Where `x` is too large for three parts of π/2 to reduce it.
#[inline(always)]
pub(crate) fn is_huge_angle<V: Lanes>(x: V) -> V::Mask {
    x.abs().gt(by_precision::<V>(two_to(17), two_to(45)))
}

/// The sine and cosine of an angle that is not [huge](is_huge_angle). One that goes unused costs nothing.
#[inline(always)]
pub(crate) fn sin_cos<V: Lanes>(x: V) -> (V, V) {
    let (middle, low) =
        if V::SINGLE { (-4.371139e-8, -1.7151245e-15) } else { (6.123233995736766e-17, -1.4973849048591698e-33) };
    let a = x.abs();
    let n = Integer::nearest(a, FRAC_2_PI, 0.0);
    // The first step is exact, and so is the second whenever the third matters.
    let r = n.value.mul_add(-low, n.value.fused(-middle, n.value.fused(-FRAC_PI_2, a)));
    let z = r * r;
    let (sin, cos) = ((r * z).mul_add(SIN.at(z), r), z.mul_add(COS.at(z), 1.0));

    let (odd, opposite) = (n.bits.bit_to_sign(0), n.bits.bit_to_sign(1));
    let swap = odd.is_negative();
    (sin.unless(swap, cos) ^ (opposite ^ x).sign(), cos.unless(swap, sin) ^ (opposite ^ odd).sign())
}

#[inline(always)]
pub(crate) fn sin<V: Lanes>(x: V) -> V {
    patch([sin_cos(x).0], is_huge_angle(x), [x], |[x]| [libm::sin(x)])[0]
}

#[inline(always)]
pub(crate) fn cos<V: Lanes>(x: V) -> V {
    patch([sin_cos(x).1], is_huge_angle(x), [x], |[x]| [libm::cos(x)])[0]
}

#[inline(always)]
pub(crate) fn tan<V: Lanes>(x: V) -> V {
    let (sin, cos) = sin_cos(x);
    patch([sin / cos], is_huge_angle(x), [x], |[x]| [libm::tan(x)])[0]
}
