//! The inverse circular and hyperbolic functions of one complex number, `[re, im]`.
//!
//! They follow Kahan's "Branch cuts for complex elementary functions": products of `sqrt(1 - z)` and `sqrt(1 + z)`,
//! whose terms never cancel, and which carry the signs of zeros to the right side of each cut.

use std::f64::consts::{FRAC_PI_2, LN_2};

use libm::{atan2, log1p};

use super::scalar::{divide, log, sqrt};
use crate::Operand;

/// Beyond this size `1 + z^2` is `z^2` to working precision.
const LARGE: f64 = 1e9;
/// Below this size `z^3` vanishes beside `z`.
const SMALL: f64 = 1e-9;

/// The real parts of `asin(z)` and `acos(z)`, and the imaginary part of `asin(z)`, which is that of `-acos(z)`.
fn arcs([x, y]: [f64; 2]) -> (f64, f64, f64) {
    if x.abs() > LARGE || y.abs() > LARGE {
        return (atan2(x, y.abs()), atan2(y.abs(), x), (log([x, y])[0] + LN_2).copysign(y));
    }
    if x == 0.0 && y.is_nan() {
        return (x, FRAC_PI_2, y);
    }
    if x.abs() < SMALL && y.abs() < SMALL {
        return (x, FRAC_PI_2 - x, y);
    }
    let ([a, b], [c, d]) = (sqrt([1.0 - x, -y]), sqrt([1.0 + x, y]));
    (atan2(x, a * c - b * d), 2.0 * atan2(a, c), libm::asinh(a * d - b * c))
}

pub(crate) fn asin(z: [f64; 2]) -> [f64; 2] {
    let (re, _, im) = arcs(z);
    [re, im]
}

pub(crate) fn acos(z: [f64; 2]) -> [f64; 2] {
    let (_, re, im) = arcs(z);
    [re, -im]
}

pub(crate) fn asinh([x, y]: [f64; 2]) -> [f64; 2] {
    let [im, re] = asin([y, x]);
    [re, im]
}

pub(crate) fn acosh([x, y]: [f64; 2]) -> [f64; 2] {
    let (_, im, re) = arcs([x, y]);
    [re.abs(), im.copysign(y)]
}

pub(crate) fn atanh([x, y]: [f64; 2]) -> [f64; 2] {
    let (a, b) = (x.abs(), y.abs());
    let [re, im] = if a.is_infinite() || b.is_infinite() {
        [0.0, if b.is_nan() { b } else { FRAC_PI_2 }]
    } else if a == 0.0 {
        [a, libm::atan(b)]
    } else if a.is_nan() || b.is_nan() {
        [f64::NAN; 2]
    } else if a > LARGE || b > LARGE {
        let [re, im] = divide([1.0, 0.0, a, b]);
        [re, FRAC_PI_2 + im]
    } else if a < SMALL && b < SMALL {
        [a, b]
    } else {
        // Beside the pole at 1, the square of the distance from it would underflow.
        let (gap, pole) = (1.0 - a, a == 1.0 && b < SMALL);
        let re = if pole { 0.5 * (LN_2 - libm::log(b)) } else { 0.25 * log1p(4.0 * a / (gap * gap + b * b)) };
        [re, 0.5 * atan2(2.0 * b, gap * (1.0 + a) - b * b)]
    };
    [re.copysign(x), im.copysign(y)]
}

pub(crate) fn atan([x, y]: [f64; 2]) -> [f64; 2] {
    let [im, re] = atanh([y, x]);
    [re, im]
}

/// Applies `function` to each element, whose parts are `T` and which `narrow` rounds to.
///
/// # Safety
///
/// As for a unary [`Kernel`](crate::Kernel) on such elements.
pub(crate) unsafe fn each<T: Copy + Into<f64>>(
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    function: fn([f64; 2]) -> [f64; 2],
    narrow: impl Fn(f64) -> T,
) {
    for i in 0..len {
        // SAFETY: element `i`, or the only one, is in bounds, and is read before its result is written.
        unsafe {
            let Operand { ptr, repeats } = *operands;
            let z = *ptr.cast::<[T; 2]>().add(if repeats { 0 } else { i });
            out.cast::<[T; 2]>().add(i).write(function(z.map(T::into)).map(&narrow));
        }
    }
}
