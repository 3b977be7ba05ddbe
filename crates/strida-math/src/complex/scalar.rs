//! Complex functions of one number, `[re, im]`, for any value: the special cases of C99's Annex G, and scaling where an
//! intermediate result would leave the range. `f32` lanes come here widened.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_4, LN_2};

use libm::{hypot, ilogb, scalbn, sincos};

const INF: f64 = f64::INFINITY;

/// `z / 2^e` and `e`, such that the larger part is from 1 to 2. Zero, infinity and NaN are left as they are.
fn normalised([x, y]: [f64; 2]) -> ([f64; 2], i32) {
    let larger = x.abs().max(y.abs());
    let e = if larger > 0.0 && larger < INF { ilogb(larger) } else { 0 };
    ([scalbn(x, -e), scalbn(y, -e)], e)
}

/// `±1` for an infinity and `±0` for anything else.
fn direction(x: f64) -> f64 {
    f64::from(x.is_infinite()).copysign(x)
}

pub(super) fn divide([a, b, c, d]: [f64; 4]) -> [f64; 2] {
    let times_conjugate = |[a, b]: [f64; 2], [c, d]: [f64; 2]| [a * c + b * d, b * c - a * d];
    let (top_finite, bottom_finite) = (a.is_finite() && b.is_finite(), c.is_finite() && d.is_finite());
    if c == 0.0 && d == 0.0 {
        [a / 0.0, b / 0.0]
    } else if top_finite && (c.is_infinite() || d.is_infinite()) {
        times_conjugate(normalised([a, b]).0, [direction(c), direction(d)]).map(|part| part * 0.0)
    } else if bottom_finite && (a.is_infinite() || b.is_infinite()) {
        times_conjugate([direction(a), direction(b)], [c, d]).map(|part| part * INF)
    } else if d == 0.0 && top_finite {
        [a / c, b / c]
    } else {
        let ((top, up), (bottom, down)) = (normalised([a, b]), normalised([c, d]));
        let [norm, _] = times_conjugate(bottom, bottom);
        times_conjugate(top, bottom).map(|part| scalbn(part / norm, up - down))
    }
}

pub(super) fn sign(z: [f64; 2]) -> [f64; 2] {
    let infinite = z.iter().any(|part| part.is_infinite()) && !z.iter().any(|part| part.is_nan());
    let [x, y] = if infinite { z.map(direction) } else { normalised(z).0 };
    let length = hypot(x, y);
    [x / length, y / length]
}

pub(super) fn sqrt([x, y]: [f64; 2]) -> [f64; 2] {
    if y.is_infinite() {
        return [INF, y];
    }
    let half = normalised([x, y]).1 / 2;
    let (a, b) = (scalbn(x, -2 * half), scalbn(y, -2 * half));
    let large = scalbn(((hypot(a, b) + a.abs()) * 0.5).sqrt(), half);
    let small = y.abs() / (2.0 * large);
    if x < 0.0 { [small, large.copysign(y)] } else { [large, small.copysign(y)] }
}

pub(super) fn rsqrt(z: [f64; 2]) -> [f64; 2] {
    let [re, im] = sqrt(z);
    let [x, y] = divide([1.0, 0.0, re, im]);
    [x, y.copysign(-im)]
}

/// `exp(x) * 2^shift * factor`, for a factor of at most 1, which may bring an overflowing exponential back in range.
fn grown(x: f64, shift: i32, factor: f64) -> f64 {
    if factor == 0.0 {
        factor
    } else if x > 700.0 {
        // In two halves for as long as they are finite, since every further product rounds.
        let parts = if x > 1400.0 { 4 } else { 2 };
        let part = libm::exp(x / f64::from(parts));
        (1..parts).fold(scalbn(part, shift) * factor, |product, _| product * part)
    } else {
        scalbn(libm::exp(x), shift) * factor
    }
}

pub(super) fn exp([x, y]: [f64; 2]) -> [f64; 2] {
    if x.is_infinite() && !y.is_finite() {
        return if x > 0.0 { [INF, f64::NAN] } else { [0.0, 0.0_f64.copysign(y)] };
    }
    let (sin, cos) = sincos(y);
    [grown(x, 0, cos), grown(x, 0, sin)]
}

pub(super) fn exp2([x, y]: [f64; 2]) -> [f64; 2] {
    if !x.is_finite() || !y.is_finite() {
        return exp([x, y * LN_2]);
    }
    let angle = y * LN_2;
    let (sin, cos) = sincos(angle);
    let (sin_low, cos_low) = sincos(libm::fma(y, LN_2, -angle) + y * 2.3190468138462996e-17);
    let turned = [cos * cos_low - sin * sin_low, if y == 0.0 { y } else { sin * cos_low + cos * sin_low }];
    let x = x.clamp(-3000.0, 3000.0);
    let whole = x.round();
    turned.map(|part| scalbn(part * libm::exp2(x - whole), whole as i32))
}

pub(super) fn expm1([x, y]: [f64; 2]) -> [f64; 2] {
    let [re, im] = exp([x, y]);
    if x.abs() < 1.0 { [libm::expm1(x) * libm::cos(y) - 2.0 * libm::sin(0.5 * y).powi(2), im] } else { [re - 1.0, im] }
}

pub(super) fn log([x, y]: [f64; 2]) -> [f64; 2] {
    let ([a, b], e) = normalised([x, y]);
    [libm::log(hypot(a, b)) + f64::from(e) * LN_2, libm::atan2(y, x)]
}

pub(super) fn log1p([x, y]: [f64; 2]) -> [f64; 2] {
    let [re, im] = log([1.0 + x, y]);
    [if x.abs() + y.abs() < 0.5 { 0.5 * libm::log1p(x * (2.0 + x) + y * y) } else { re }, im]
}

/// `[sinh(x) * odd, cosh(x) * even]`, where a zero factor wins over NaN and infinity.
fn hyperbolic_products(x: f64, odd: f64, even: f64) -> [f64; 2] {
    if x.abs() < 700.0 {
        [if x == 0.0 && odd.is_nan() { x } else { libm::sinh(x) * odd }, libm::cosh(x) * even]
    } else {
        [grown(x.abs(), -1, odd * 1.0_f64.copysign(x)), grown(x.abs(), -1, even)]
    }
}

pub(super) fn sinh([x, y]: [f64; 2]) -> [f64; 2] {
    if x.is_infinite() && !y.is_finite() {
        return [x, f64::NAN];
    }
    let (sin, cos) = sincos(y);
    hyperbolic_products(x, cos, sin)
}

pub(super) fn cosh([x, y]: [f64; 2]) -> [f64; 2] {
    if x.is_infinite() && !y.is_finite() {
        return [INF, f64::NAN];
    }
    let (sin, cos) = sincos(y);
    let [im, re] = hyperbolic_products(x, sin, cos);
    [re, im]
}

pub(super) fn pow([x, y, c, d]: [f64; 4]) -> [f64; 2] {
    let [length, angle] = log([x, y]);
    // A part of the exponent that is zero contributes nothing, even beside an infinite logarithm.
    let term = |a: f64, b: f64| if a == 0.0 || b == 0.0 { 0.0 } else { a * b };
    exp([term(c, length) - term(d, angle), term(c, angle) + term(d, length)])
}

/// `asin(z)` for a `z` so large that `1 - z^2` is `-z^2`.
pub(super) fn large_asin([x, y]: [f64; 2]) -> [f64; 2] {
    [libm::atan2(x, y.abs()), (log([x, y])[0] + LN_2).copysign(y)]
}

/// `acos(z)`, likewise.
pub(super) fn large_acos([x, y]: [f64; 2]) -> [f64; 2] {
    [libm::atan2(y.abs(), x), -large_asin([x, y])[1]]
}

/// `atanh(z)` in the first quadrant, extremely near to infinity, to the pole at 1 or to zero.
pub(super) fn extreme_atanh([x, y]: [f64; 2]) -> [f64; 2] {
    if x == INF || y == INF {
        [0.0, if y.is_nan() { y } else { FRAC_PI_2 }]
    } else if x > 1.0 || y > 1.0 {
        let [re, im] = divide([1.0, 0.0, x, y]);
        [re, FRAC_PI_2 + im]
    } else if x == 1.0 {
        [0.5 * (LN_2 - libm::log(y)), FRAC_PI_4]
    } else {
        [x, y]
    }
}
