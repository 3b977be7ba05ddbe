//! The reference: binary floating point with 127 bits and no practical limit on the exponent, and textbook series.

use std::cmp::Ordering;
use std::ops::{Add, Div, Mul, Neg, Sub};

/// `±digits * 2^exponent`, with bit 126 of `digits` the highest, or all of them zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Wide {
    negative: bool,
    digits: u128,
    exponent: i64,
}

/// π/2 and log(2), as sums.
const HALF_PI: [f64; 4] =
    [std::f64::consts::FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33, 5.562271104316826e-50];
const LN_2: [f64; 3] = [std::f64::consts::LN_2, 2.3190468138462996e-17, 5.707708438416212e-34];

pub(crate) fn wide(x: f64) -> Wide {
    assert!(x.is_finite());
    let (fraction, exponent) = libm::frexp(x.abs());
    Wide::new(x < 0.0, libm::scalbn(fraction, 53) as u128, i64::from(exponent) - 53)
}

impl Wide {
    fn new(negative: bool, digits: u128, exponent: i64) -> Self {
        match digits.leading_zeros() {
            128 => Self { negative: false, digits, exponent: i64::from(i32::MIN) },
            0 => Self { negative, digits: digits >> 1, exponent: exponent + 1 },
            zeros => Self { negative, digits: digits << (zeros - 1), exponent: exponent - i64::from(zeros - 1) },
        }
    }

    pub(crate) fn pi() -> Self {
        HALF_PI.into_iter().fold(wide(0.0), |sum, part| sum + part).scaled(1)
    }

    pub(crate) fn to_f64(self) -> f64 {
        let size = libm::scalbn(self.digits as f64, self.exponent.clamp(-5000, 5000) as i32);
        if self.negative { -size } else { size }
    }

    /// The exponent of the highest bit.
    pub(crate) fn order(self) -> i64 {
        self.exponent + 126
    }

    pub(crate) fn scaled(self, by: i64) -> Self {
        Self::new(self.negative, self.digits, self.exponent + by)
    }

    pub(crate) fn abs(self) -> Self {
        Self { negative: false, ..self }
    }

    pub(crate) fn is_negative(self) -> bool {
        self.negative
    }

    pub(crate) fn negated_if(self, negate: bool) -> Self {
        if negate { -self } else { self }
    }

    pub(crate) fn recip(self) -> Self {
        let guess = wide(1.0 / self.scaled(-self.order()).to_f64()).scaled(-self.order());
        (0..2).fold(guess, |y, _| y + y * (-(self * y) + 1.0))
    }

    pub(crate) fn sqrt(self) -> Self {
        if self.digits == 0 {
            return self;
        }
        let half = self.order() / 2;
        let guess = wide(self.scaled(-2 * half).to_f64().sqrt()).scaled(half);
        (0..2).fold(guess, |y, _| (y + self / y).scaled(-1))
    }

    /// The sum of `first` and the terms after it, each the one before times `self` and the fraction `ratio(k)`.
    fn series(self, first: Self, ratio: impl Fn(u64) -> (u64, u64)) -> Self {
        let (mut sum, mut term) = (first, first);
        for k in 1.. {
            let (top, bottom) = ratio(k);
            term = term * self * top as f64;
            term = Self::new(term.negative, term.digits / u128::from(bottom), term.exponent);
            if term.digits == 0 || term.order() < sum.order() - 110 {
                break;
            }
            sum = sum + term;
        }
        sum
    }

    /// `self - n * period`, and `n`.
    fn reduced(self, period: &[f64]) -> (Self, i64) {
        let n = (self.to_f64() / period[0]).round();
        (period.iter().fold(self, |rest, &part| rest - wide(n) * part), n as i64)
    }

    pub(crate) fn exp(self) -> Self {
        // Far beyond every float's range, the size no longer matters.
        let (r, n) = if self.order() > 20 { wide(1e6).negated_if(self.negative) } else { self }.reduced(&LN_2);
        r.series(wide(1.0), |k| (1, k)).scaled(n)
    }

    pub(crate) fn expm1(self) -> Self {
        if self.order() < -1 { self.series(self, |k| (1, k + 1)) } else { self.exp() - 1.0 }
    }

    pub(crate) fn log1p(self) -> Self {
        if self.order() >= -1 {
            return (self + 1.0).log();
        }
        let s = self / (self + 2.0);
        (s * s).series(s, |k| (2 * k - 1, 2 * k + 1)).scaled(1)
    }

    pub(crate) fn log(self) -> Self {
        let n = (self * 1.4).order();
        LN_2.into_iter().fold((self.scaled(-n) - 1.0).log1p(), |sum, part| sum + wide(n as f64) * part)
    }

    /// For angles up to about `2^50`.
    pub(crate) fn sin_cos(self) -> (Self, Self) {
        let (r, n) = self.reduced(&HALF_PI);
        let z = -(r * r);
        let (sin, cos) = (z.series(r, |k| (1, 2 * k * (2 * k + 1))), z.series(wide(1.0), |k| (1, 2 * k * (2 * k - 1))));
        [(sin, cos), (cos, -sin), (-sin, -cos), (-cos, sin)][n.rem_euclid(4) as usize]
    }

    pub(crate) fn sinh_cosh(self) -> (Self, Self) {
        ((self.expm1() - (-self).expm1()).scaled(-1), (self.exp() + (-self).exp()).scaled(-1))
    }

    /// The angle of the point `(x, self)`: a rough one, plus the small angle that is left after turning back by it.
    pub(crate) fn atan2(self, x: Self) -> Self {
        let order = self.order().max(x.order());
        let rough = wide(self.scaled(-order).to_f64().atan2(x.scaled(-order).to_f64()));
        let (sin, cos) = rough.sin_cos();
        rough + (self * cos - x * sin) / (x * cos + self * sin)
    }

    /// For `|self|` up to 7.
    pub(crate) fn erf(self) -> Self {
        let z = self * self;
        z.series(self, |k| (2, 2 * k + 1)) * (-z).exp().scaled(1) / Self::pi().sqrt()
    }

    pub(crate) fn erfc(self) -> Self {
        match self.to_f64() {
            ..-7.0 => wide(2.0),
            ..4.0 => -self.erf() + 1.0,
            _ => {
                let fraction = (1..50).rev().fold(self, |tail, k| self + wide(f64::from(k) / 2.0) / tail);
                (-(self * self)).exp() / (fraction * Self::pi().sqrt())
            }
        }
    }
}

impl Neg for Wide {
    type Output = Self;
    fn neg(self) -> Self {
        Self::new(!self.negative, self.digits, self.exponent)
    }
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (large, small) = match (self.exponent, self.digits).cmp(&(other.exponent, other.digits)) {
            Ordering::Less => (other, self),
            _ => (self, other),
        };
        let aligned = small.digits >> (large.exponent - small.exponent).min(127);
        let digits = if large.negative == small.negative { large.digits + aligned } else { large.digits - aligned };
        Self::new(large.negative, digits, large.exponent)
    }
}

impl Sub for Wide {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let halves = |digits: u128| (digits >> 64, digits & u128::from(u64::MAX));
        let ((a, b), (c, d)) = (halves(self.digits), halves(other.digits));
        let digits = ((a * c) << 2) + ((a * d + b * c) >> 62);
        Self::new(self.negative != other.negative, digits, self.exponent + other.exponent + 126)
    }
}

impl Div for Wide {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        self.mul(other.recip())
    }
}

macro_rules! with_f64 {
    ($($operator:ident $method:ident),*) => {
        $(impl $operator<f64> for Wide {
            type Output = Self;
            fn $method(self, other: f64) -> Self {
                self.$method(wide(other))
            }
        })*
    };
}

with_f64!(Add add, Sub sub, Mul mul, Div div);

#[test]
fn the_reference_gives_known_constants_to_100_bits() {
    let one = wide(1.0);
    let known = [
        (one.exp(), std::f64::consts::E, 1.4456468917292502e-16),
        (wide(10.0).log(), std::f64::consts::LN_10, -2.1707562233822494e-16),
        (wide(2.0).sqrt(), std::f64::consts::SQRT_2, -9.667293313452913e-17),
        (one.atan2(one), std::f64::consts::FRAC_PI_4, 3.061616997868383e-17),
        (one.sin_cos().0, 0.8414709848078965, 1.776845092935536e-18),
        (one.erf(), 0.8427007929497149, -2.4801011789118602e-17),
    ];
    for (value, high, low) in known {
        assert!((value - high - low).order() < -100, "{high}");
    }
}
