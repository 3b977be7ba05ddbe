//! The inverse trigonometric functions.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, PI};

use super::coefficients::{ASIN, ATAN};
use crate::lanes::{Lanes, patch, two_to};

/// `asin(a)` where `a <= 1/2`, and `acos(a) / 2` in the lanes of the mask, where it is greater.
#[inline(always)]
fn folded_asin<V: Lanes>(a: V) -> (V, V::Mask) {
    let steep = a.gt(0.5);
    let z = (a * a).unless(steep, a.mul_add(-0.5, 0.5));
    let s = a.unless(steep, z.sqrt());
    ((s * z).mul_add(ASIN.at(z), s), steep)
}

#[inline(always)]
pub(crate) fn asin<V: Lanes>(x: V) -> V {
    let (angle, steep) = folded_asin(x.abs());
    angle.unless(steep, angle.mul_add(-2.0, FRAC_PI_2)) | x.sign()
}

#[inline(always)]
pub(crate) fn acos<V: Lanes>(x: V) -> V {
    let (angle, steep) = folded_asin(x.abs());
    let angle = angle | x.sign();
    (-angle + FRAC_PI_2).unless(steep, angle.mul_add(2.0, x.splat(0.0).unless(x.is_negative(), PI)))
}

/// The angle of the point `(x, y)` in the first quadrant, other than the origin, if `x + y` does not overflow.
#[inline(always)]
fn quadrant_angle<V: Lanes>(y: V, x: V) -> V {
    let (small, large) = (y.at_most(x), x.at_least(y));
    // Above a slope of 1/2, turn by π/4. The difference is then exact.
    let (turn, zero) = ((small + small).gt(large), x.splat(0.0));
    let t = (small - zero.unless(turn, large)) / (large + zero.unless(turn, small));
    let z = t * t;
    let angle = (t * z).mul_add(ATAN.at(z), t) + zero.unless(turn, FRAC_PI_4);
    angle.unless(y.gt(x), -angle + FRAC_PI_2)
}

#[inline(always)]
pub(crate) fn atan<V: Lanes>(x: V) -> V {
    quadrant_angle(x.abs(), x.splat(1.0)) | x.sign()
}

/// `atan2(y, x)`, if `|x| + |y|` does not overflow.
#[inline(always)]
pub(crate) fn atan2_moderate<V: Lanes>(y: V, x: V) -> V {
    // The origin has the angle of the axis that its zeros' signs point to.
    let angle = quadrant_angle(y.abs(), x.abs().unless((x.abs() + y.abs()).eq(0.0), 1.0));
    angle.unless(x.is_negative(), -angle + PI) | y.sign()
}

#[inline(always)]
pub(crate) fn atan2<V: Lanes>(y: V, x: V) -> V {
    let overflows = (x.abs() + y.abs()).gt(two_to(V::BIAS as i32));
    patch([atan2_moderate(y, x)], overflows, [y, x], |[y, x]| [libm::atan2(y, x)])[0]
}
