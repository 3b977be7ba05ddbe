//! Safe calls of kernels, seeded samples, and the measure of error.

use strida_math::{Kernel, Operand};

use crate::wide::{Wide, wide};

/// One precision. Tests hold all numbers as `f64`, and complex ones as two in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Precision {
    Single,
    Double,
}

pub(crate) const PRECISIONS: [Precision; 2] = [Precision::Single, Precision::Double];

/// A function's kernels for both precisions.
#[derive(Clone, Copy)]
pub(crate) struct Function {
    pub(crate) name: &'static str,
    pub(crate) kernels: [Kernel; 2],
    /// Numbers in an element of an operand, and in one of the result.
    pub(crate) parts: (usize, usize),
}

macro_rules! real {
    ($name:ident) => {
        $crate::harness::Function {
            name: stringify!($name),
            kernels: [strida_math::f32::$name, strida_math::f64::$name],
            parts: (1, 1),
        }
    };
}

macro_rules! complex {
    ($name:ident) => {
        $crate::harness::Function {
            name: concat!("complex ", stringify!($name)),
            kernels: [strida_math::c64::$name, strida_math::c128::$name],
            parts: (2, if matches!(stringify!($name).as_bytes(), b"abs" | b"angle") { 1 } else { 2 }),
        }
    };
}

pub(crate) use {complex, real};

impl Precision {
    pub(crate) fn pick<T>(self, single: T, double: T) -> T {
        if self == Self::Single { single } else { double }
    }

    pub(crate) fn round(self, x: f64) -> f64 {
        self.pick(f64::from(x as f32), x)
    }

    /// Stored bits of the significand.
    pub(crate) fn mantissa(self) -> i64 {
        self.pick(23, 52)
    }

    /// The largest exponent.
    pub(crate) fn bias(self) -> i64 {
        self.pick(127, 1023)
    }

    /// `numbers` in this precision, in aligned memory.
    pub(crate) fn encode(self, numbers: &[f64]) -> Vec<u64> {
        let words = |pair: &[f64]| pair.iter().rev().fold(0, |word, &x| word << 32 | u64::from((x as f32).to_bits()));
        match self {
            Self::Single => numbers.chunks(2).map(words).collect(),
            Self::Double => numbers.iter().map(|x| x.to_bits()).collect(),
        }
    }

    pub(crate) fn decode(self, words: &[u64], len: usize) -> Vec<f64> {
        let single = |i: usize| f64::from(f32::from_bits((words[i / 2] >> (i % 2 * 32)) as u32));
        (0..len).map(|i| if self == Self::Single { single(i) } else { f64::from_bits(words[i]) }).collect()
    }

    /// How far `got` is from `exact`, in units of the last place of `scale`.
    pub(crate) fn error(self, got: f64, exact: Wide, scale: Wide) -> f64 {
        let got = match got {
            _ if got.is_nan() => return f64::INFINITY,
            // Infinity is the number after the largest, and everything beyond.
            _ if got.is_infinite() && got == self.round(exact.to_f64()) => return 0.0,
            _ if got.is_infinite() => wide(got.signum()).scaled(self.bias() + 1),
            _ => wide(got),
        };
        (got - exact).abs().scaled(self.mantissa() - scale.order().max(1 - self.bias())).to_f64()
    }
}

impl Function {
    /// An operand of one element repeats.
    pub(crate) fn call(&self, precision: Precision, operands: &[&[f64]]) -> Vec<f64> {
        let len = operands.iter().map(|numbers| numbers.len() / self.parts.0).max().unwrap();
        self.call_on(precision, operands, len)
    }

    pub(crate) fn call_on(&self, precision: Precision, operands: &[&[f64]], len: usize) -> Vec<f64> {
        let inputs: Vec<_> = operands.iter().map(|numbers| precision.encode(numbers)).collect();
        let operands: Vec<_> = std::iter::zip(&inputs, operands)
            .map(|(words, numbers)| {
                assert!([1, len].contains(&(numbers.len() / self.parts.0)));
                Operand { ptr: words.as_ptr().cast(), repeats: numbers.len() < len * self.parts.0 }
            })
            .collect();
        let mut out = vec![0_u64; len * self.parts.1];
        // SAFETY: each operand has `len` elements or repeats, and the result has room for as many.
        unsafe { self.kernels[precision as usize](out.as_mut_ptr().cast(), operands.as_ptr(), len) };
        precision.decode(&out, len * self.parts.1)
    }
}

/// Equality that tells zeros apart, but not NaNs.
pub(crate) fn same(a: f64, b: f64) -> bool {
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

/// SplitMix64.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }

    pub(crate) fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * (self.bits() as f64 / u64::MAX as f64)
    }

    /// A finite, non-zero number: of any exponent, of a usual size, near ±1, or near the limits of `exp`.
    pub(crate) fn number(&mut self, precision: Precision) -> f64 {
        let (bias, mantissa) = (precision.bias() as f64, precision.mantissa() as f64);
        let size = match self.bits() % 8 {
            0 => self.between(1.0 - bias - mantissa, bias + 0.999).exp2(),
            1 => self.between(-40.0, 48.0).exp2(),
            2 => 1.0 + self.between(-1.0, 1.0) * self.between(-mantissa, 0.0).exp2(),
            3 => self.between(0.6, 0.8) * (bias + mantissa / 2.0),
            4 => self.between(0.0, 40.0),
            5 => self.between(0.0, 5.0),
            _ => self.between(0.0, 1.0),
        };
        precision.round(if self.bits().is_multiple_of(2) { size } else { -size })
    }

    pub(crate) fn numbers(&mut self, precision: Precision, len: usize) -> Vec<f64> {
        (0..len).map(|_| self.number(precision)).collect()
    }
}

/// Zeros, small whole numbers and halves, the ends of the range, infinities and NaN.
pub(crate) fn special_numbers(precision: Precision) -> Vec<f64> {
    let (least, greatest) = precision.pick((f64::from(f32::from_bits(1)), f64::from(f32::MAX)), (5e-324, f64::MAX));
    [0.0, least, 0.5, 1.0, 2.0, 2.5, 3.0, greatest, f64::INFINITY, f64::NAN].into_iter().flat_map(|x| [x, -x]).collect()
}

/// Asserts that the largest of `errors` is within `bound`, and prints it.
pub(crate) fn assert_within<T: std::fmt::Debug>(
    function: Function,
    precision: Precision,
    bound: f64,
    errors: impl Iterator<Item = (f64, T)>,
) {
    let (error, at) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("some samples are in the domain");
    println!("{} {precision:?}: {error:.2}", function.name);
    assert!(error <= bound, "{} {precision:?}: {error} ULP at {at:?}", function.name);
}
