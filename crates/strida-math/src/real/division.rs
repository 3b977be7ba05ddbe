//! Division with a remainder. The remainder is exact, and so is a quotient that the significand can hold.

use crate::lanes::{Lanes, patch, two_to};

/// The truncated quotient, and the remainder with the sign of `x`.
#[inline(always)]
fn truncating<V: Lanes>(x: V, y: V) -> (V, V) {
    let (a, b) = (x.abs(), y.abs());
    let quotient = (a / b).trunc();
    // An infinite divisor leaves everything, although its product with zero is NaN.
    let left = (-quotient).fused(b, a).unless(a.lt(b), a);
    // A quotient just below an integer rounds up to it.
    let over = left.lt(0.0);
    let long = quotient.gt(two_to(V::MANTISSA as i32 + 1)) & b.gt(0.0);
    let [left] = patch([left.unless(over, left + b)], long, [a, b], |[a, b]| [libm::fmod(a, b)]);
    (quotient.unless(over & !long, quotient - 1.0) | (x ^ y).sign(), left | x.sign())
}

/// The floored quotient, and the remainder with the sign of `y`.
#[inline(always)]
fn flooring<V: Lanes>(x: V, y: V) -> (V, V) {
    let (quotient, left) = truncating(x, y);
    let rounded_up = (left ^ y.sign()).lt(0.0);
    (quotient.unless(rounded_up, quotient - 1.0), left.unless(rounded_up, left + y).abs() | y.sign())
}

#[inline(always)]
pub(crate) fn fmod<V: Lanes>(x: V, y: V) -> V {
    truncating(x, y).1
}

#[inline(always)]
pub(crate) fn trunc_divide<V: Lanes>(x: V, y: V) -> V {
    truncating(x, y).0
}

#[inline(always)]
pub(crate) fn remainder<V: Lanes>(x: V, y: V) -> V {
    flooring(x, y).1
}

/// With an infinite operand this is the plain quotient, as the Array API prefers. Python gives NaN or −1 there.
#[inline(always)]
pub(crate) fn floor_divide<V: Lanes>(x: V, y: V) -> V {
    let quotient = flooring(x, y).0;
    quotient.unless(y.abs().eq(f64::INFINITY) & quotient.lt(0.0), -0.0)
}
