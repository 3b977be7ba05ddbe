//! Elements of any dtype held exactly, and a seeded source of awkward ones.

use strida_element::{DType, Kind, bf16, f16};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Value {
    Int(i128),
    Real(f64),
    Complex(f64, f64),
}
use Value::*;

/// Bit for bit, except that all NaNs are alike.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
        match (*self, *other) {
            (Int(a), Int(b)) => a == b,
            (Real(a), Real(b)) => same(a, b),
            (Complex(a, b), Complex(c, d)) => same(a, c) && same(b, d),
            _ => false,
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Int(truth.into())
    }
}

impl Value {
    /// The real and imaginary parts, which for a large integer are rounded.
    pub(crate) fn parts(self) -> (f64, f64) {
        match self {
            Int(x) => (x as f64, 0.0),
            Real(x) => (x, 0.0),
            Complex(re, im) => (re, im),
        }
    }

    /// The value that a cast to `dtype` gives.
    pub(crate) fn to(self, dtype: DType) -> Value {
        match (self, dtype.kind()) {
            (_, Kind::Bool) => (self.parts() != (0.0, 0.0)).into(),
            (Int(x), Kind::Integer) => decode(&x.to_le_bytes()[..dtype.size()], dtype)[0],
            (Real(x), Kind::Integer) => {
                let (low, high) = dtype.integer_range().unwrap();
                Int((x as i128).clamp(low, high))
            }
            (Int(x), Kind::Float) => Real(round(x.unsigned_abs(), 0, dtype).copysign(x as f64)),
            (Real(x), Kind::Float) if !x.is_finite() => self,
            (Real(x), Kind::Float) => {
                let (field, fraction) = ((x.abs().to_bits() >> 52) as i32, x.to_bits() & ((1 << 52) - 1));
                let significand = fraction | u64::from(field > 0) << 52;
                Real(round(significand.into(), field.max(1) - 1075, dtype).copysign(x))
            }
            (Complex(re, im), _) => Complex(Real(re).to(dtype.real()).parts().0, Real(im).to(dtype.real()).parts().0),
            (_, Kind::Complex) => Complex(self.to(dtype.real()).parts().0, 0.0),
        }
    }
}

/// `significand × 2^exponent`, rounded to `dtype` in integer arithmetic.
fn round(significand: u128, exponent: i32, dtype: DType) -> f64 {
    let (digits, least, max) = match dtype {
        DType::F16 => (11, -24, f16::MAX.to_f64()),
        DType::BF16 => (8, -133, bf16::MAX.to_f64()),
        DType::F32 => (24, -149, f32::MAX.into()),
        _ => (53, -1074, f64::MAX),
    };
    let shift = (128 - significand.leading_zeros() as i32 - digits).max(least - exponent).clamp(0, 120);
    let (kept, twice_rest) = (significand >> shift, 2 * (significand & ((1 << shift) - 1)));
    let kept = kept + u128::from(twice_rest + (kept & 1) > 1 << shift);
    let scale = exponent + shift;
    let value = kept as f64 * 2f64.powi(scale / 2) * 2f64.powi(scale - scale / 2);
    if value > max { f64::INFINITY } else { value }
}

/// The elements in `bytes`. A bool keeps its byte.
pub(crate) fn decode(bytes: &[u8], dtype: DType) -> Vec<Value> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let real = |bytes: &[u8]| match dtype.real() {
        DType::F16 => f16::from_bits(word(bytes) as u16).to_f64(),
        DType::BF16 => bf16::from_bits(word(bytes) as u16).to_f64(),
        DType::F32 => f32::from_bits(word(bytes) as u32).into(),
        _ => f64::from_bits(word(bytes)),
    };
    let size = dtype.size();
    let one = |bytes: &[u8]| match dtype.kind() {
        Kind::Float => Real(real(bytes)),
        Kind::Complex => Complex(real(&bytes[..size / 2]), real(&bytes[size / 2..])),
        Kind::Integer if !dtype.is_unsigned() => Int(i128::from(word(bytes)) << (128 - 8 * size) >> (128 - 8 * size)),
        _ => Int(word(bytes).into()),
    };
    bytes.chunks(size).map(one).collect()
}

/// The bytes of values that `dtype` holds exactly. A true bool becomes some non-zero byte.
pub(crate) fn encode(values: &[Value], dtype: DType) -> Vec<u8> {
    let word = |x: f64| match dtype.real() {
        DType::F16 => f16::from_f64(x).to_bits().into(),
        DType::BF16 => bf16::from_f64(x).to_bits().into(),
        DType::F32 => (x as f32).to_bits().into(),
        _ => u128::from(x.to_bits()),
    };
    let bits = |(at, value): (usize, &Value)| match *value {
        Int(1) if dtype == DType::Bool => [1, 2, 128, 255, 64][at % 5],
        Int(x) => x as u128,
        Real(x) => word(x),
        Complex(re, im) => word(re) | word(im) << (4 * dtype.size()),
    };
    values.iter().enumerate().flat_map(|value| bits(value).to_le_bytes().into_iter().take(dtype.size())).collect()
}

/// SplitMix64.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub(crate) fn below(&mut self, limit: usize) -> usize {
        self.next() as usize % limit
    }

    /// Uniform from −1 to 1.
    pub(crate) fn unit(&mut self) -> f64 {
        self.next() as i64 as f64 / i64::MAX as f64
    }

    /// Often special, small, at a limit, or beside a tie of some narrower type.
    pub(crate) fn awkward(&mut self, dtype: DType) -> Value {
        let sign = [1, -1][self.below(2)];
        let near_tie = ((1 << 63) + (1 << [55, 52, 39, 10, 0][self.below(5)])) >> self.below(64);
        let whole = match self.below(4) {
            0 => self.below(5) as i128,
            1 => (1 << [7, 8, 15, 16, 31, 32, 63][self.below(7)]) - self.below(2) as i128,
            2 => near_tie + self.below(3) as i128 - 1,
            _ => (self.next() >> self.below(64)).into(),
        };
        let value = match dtype.kind() {
            Kind::Bool => Int(self.below(2) as i128),
            Kind::Integer => Int(sign * whole),
            Kind::Float => Real(match self.below(6) {
                0 => [0.0, f64::NAN, f64::INFINITY, 0.5, 1.5, 2.5, 65520.0, 5e-324][self.below(8)] * sign as f64,
                1 => (sign * whole) as f64 * 2f64.powi(self.below(330) as i32 - 200),
                2 => self.unit() * 300.0,
                _ => (sign * whole) as f64,
            }),
            Kind::Complex => Complex(self.awkward(dtype.real()).parts().0, self.awkward(dtype.real()).parts().0),
        };
        value.to(dtype)
    }
}
