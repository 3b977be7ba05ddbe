//! The reference: one element at a time, in 128-bit integers and double precision, with nothing from the engine.

use strida::prelude::*;
use strida::{BinaryOp, Element, Kind, Scalar, UnaryOp, c128, with_dtype};

use crate::draw::on_gpu;

pub(crate) fn elements(tensor: &Tensor) -> Vec<Scalar> {
    with_dtype!(tensor.dtype(), T => tensor.iter::<T>().unwrap().map(Into::into).collect())
}

/// The elements of `tensor` broadcast to `shape`, and cast to `dtype`.
pub(crate) fn spread(tensor: &Tensor, shape: &[usize], dtype: DType) -> Vec<Scalar> {
    elements(&tensor.broadcast_to(shape).unwrap()).into_iter().map(|value| cast(value, dtype)).collect()
}

pub(crate) fn cast(value: Scalar, dtype: DType) -> Scalar {
    match (value, dtype) {
        (Scalar::Integer(value), DType::F32) => (value as f32).into(),
        (Scalar::Integer(value), DType::C64) => c128::from(f64::from(value as f32)).into(),
        _ => with_dtype!(dtype, T => T::from_scalar(value).into()),
    }
}

pub(crate) fn complex(value: Scalar) -> c128 {
    c128::from_scalar(value)
}

/// The distance from 1 to the next number of `dtype`.
pub(crate) fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F16 => 2f64.powi(-10),
        DType::BF16 => 2f64.powi(-7),
        DType::F32 => f32::EPSILON.into(),
        DType::F64 => f64::EPSILON,
        _ => 0.0,
    }
}

/// Whether the two are the same to the bit, any NaN counting as any other.
pub(crate) fn identical(a: Scalar, b: Scalar) -> bool {
    let same = |a: f64, b: f64| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    match (a, b) {
        (Scalar::Float(a), Scalar::Float(b)) => same(a, b),
        (Scalar::Complex(a), Scalar::Complex(b)) => same(a.re, b.re) && same(a.im, b.im),
        _ => a == b,
    }
}

/// Whether `got` is within `error` of `expected`, or identical to it.
pub(crate) fn within(got: Scalar, expected: Scalar, error: f64) -> bool {
    identical(got, expected) || (error > 0.0 && (complex(got) - complex(expected)).norm() <= error)
}

/// The value before rounding, and how many epsilons of it a result may be off by.
pub(crate) type Expected = (Scalar, f64);

/// The epsilons that a quotient or a square root may be off by. Only a GPU's are not correctly rounded.
fn hardware() -> f64 {
    if on_gpu() { 3.0 } else { 0.0 }
}

pub(crate) fn unary(op: UnaryOp, x: Scalar) -> Expected {
    use UnaryOp::*;
    let z = complex(x);
    let exact = |value: Scalar| (value, 0.0);
    match (op, x) {
        (Positive | Real, _) | (Conj, Scalar::Bool(_) | Scalar::Integer(_) | Scalar::Float(_)) => exact(x),
        (IsNan, _) => exact(z.is_nan().into()),
        (IsInf, _) => exact((z.re.is_infinite() || z.im.is_infinite()).into()),
        (IsFinite, _) => exact(z.is_finite().into()),
        (SignBit, _) => exact(z.re.is_sign_negative().into()),
        (Imag, _) => exact(z.im.into()),
        (Angle, _) => (z.im.atan2(z.re).into(), 4.0),
        (LogicalNot | BitwiseInvert, Scalar::Bool(x)) => exact((!x).into()),
        (Abs, Scalar::Bool(_)) => exact(x),
        (_, Scalar::Integer(x)) => exact(Scalar::Integer(match op {
            Negative => -x,
            Abs => x.abs(),
            Sign => x.signum(),
            Square => x.wrapping_mul(x),
            Relu => x.max(0),
            BitwiseInvert => !x,
            Floor | Ceil | Round | Trunc => x,
            _ => unreachable!("{op:?} takes no integers"),
        })),
        (_, Scalar::Float(x)) => real_unary(op, x),
        (_, _) => complex_unary(op, z),
    }
}

fn real_unary(op: UnaryOp, x: f64) -> Expected {
    use UnaryOp::*;
    let sigmoid = |x: f64| if x < 0.0 { x.exp() / (1.0 + x.exp()) } else { 1.0 / (1.0 + (-x).exp()) };
    let gate = |probability: f64| if x == f64::NEG_INFINITY { -0.0 } else { x * probability };
    // In double precision the reference's own error counts too, and the tails magnify that of their argument.
    let (value, error) = match op {
        Negative => (-x, 0.0),
        Abs => (x.abs(), 0.0),
        Sign => (if x == 0.0 { 0.0 } else { x.signum() }, f64::MIN_POSITIVE),
        Square => (x * x, 0.0),
        Reciprocal => (1.0 / x, hardware()),
        Sqrt => (x.sqrt(), hardware()),
        Relu => (if x <= 0.0 { 0.0 } else { x }, 0.0),
        Floor => (x.floor(), 0.0),
        Ceil => (x.ceil(), 0.0),
        Round => (x.round_ties_even(), 0.0),
        Trunc => (x.trunc(), 0.0),
        Exp => (x.exp(), 2.0),
        Log => (x.ln(), 2.0),
        Sin => (x.sin(), 2.0),
        Cos => (x.cos(), 2.0),
        Tanh => (x.tanh(), 3.0),
        Rsqrt => (1.0 / x.sqrt(), 4.0),
        Exp2 => (x.exp2(), 4.0),
        Expm1 => (x.exp_m1(), 4.0),
        Log2 => (x.log2(), 4.0),
        Log10 => (x.log10(), 4.0),
        Log1p => (x.ln_1p(), 4.0),
        Tan => (x.tan(), 4.0),
        Asin => (x.asin(), 4.0),
        Acos => (x.acos(), 4.0),
        Atan => (x.atan(), 4.0),
        Sinh => (x.sinh(), 4.0),
        Cosh => (x.cosh(), 4.0),
        Asinh => (libm::asinh(x), 4.0),
        Acosh => (if x < 1.0 { f64::NAN } else { libm::acosh(x) }, 4.0),
        Atanh => (libm::atanh(x), 4.0),
        Erf => (libm::erf(x), 4.0),
        Sigmoid => (sigmoid(x), 5.0),
        Silu => (gate(sigmoid(x)), 5.0),
        Gelu => (gate(libm::erfc(-x / 2f64.sqrt()) / 2.0), 5.0 + x * x),
        GeluTanh => {
            (gate(sigmoid((8.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3)))), 5.0 + x.abs().powi(3))
        }
        _ => unreachable!("{op:?} takes no floats"),
    };
    (value.into(), error)
}

/// Textbook formulas, which are good for moderate arguments and lose a few digits themselves.
fn complex_unary(op: UnaryOp, z: c128) -> Expected {
    use UnaryOp::*;
    let (value, error) = match op {
        Negative => (-z, 0.0),
        Conj => (z.conj(), 0.0),
        Round => (c128::new(z.re.round_ties_even(), z.im.round_ties_even()), 0.0),
        Abs => (z.norm().into(), 4.0),
        Sign => (z / z.norm(), 6.0),
        Square => (z * z, 4.0),
        Reciprocal => (z.inv(), 6.0),
        Sqrt => (z.sqrt(), 8.0),
        Rsqrt => (z.sqrt().inv(), 8.0),
        Exp => (z.exp(), 6.0),
        Exp2 => (z.exp2(), 10.0),
        Sin => (z.sin(), 6.0),
        Cos => (z.cos(), 6.0),
        Sinh => (z.sinh(), 6.0),
        Cosh => (z.cosh(), 6.0),
        Tan => (z.sin() / z.cos(), 12.0),
        Tanh => (z.sinh() / z.cosh(), 12.0),
        Expm1 => (z.exp() - 1.0, 300.0),
        Log => (z.ln(), 300.0),
        Log2 => (z.log2(), 300.0),
        Log10 => (z.log10(), 300.0),
        Log1p => ((z + 1.0).ln(), 300.0),
        Asin => (z.asin(), 300.0),
        Acos => (z.acos(), 300.0),
        Atan => (z.atan(), 300.0),
        Asinh => (z.asinh(), 300.0),
        Acosh => (z.acosh(), 300.0),
        Atanh => (z.atanh(), 300.0),
        _ => unreachable!("{op:?} takes no complex numbers"),
    };
    (value.into(), error)
}

/// Both operands have `dtype`.
pub(crate) fn binary(op: BinaryOp, x: Scalar, y: Scalar, dtype: DType) -> Expected {
    use BinaryOp::*;
    let order = match (x, y) {
        (Scalar::Integer(x), Scalar::Integer(y)) => Some(x.cmp(&y)),
        _ => x.to_f64().partial_cmp(&y.to_f64()),
    };
    let exact = |value: Scalar| (value, 0.0);
    match (op, x, y) {
        (Equal | NotEqual, ..) => exact(((x == y) == (op == Equal)).into()),
        (Less, ..) => exact(order.is_some_and(|order| order.is_lt()).into()),
        (LessEqual, ..) => exact(order.is_some_and(|order| order.is_le()).into()),
        (Greater, ..) => exact(order.is_some_and(|order| order.is_gt()).into()),
        (GreaterEqual, ..) => exact(order.is_some_and(|order| order.is_ge()).into()),
        (Maximum, ..) => exact(order.map_or(f64::NAN.into(), |order| if order.is_gt() { x } else { y })),
        (Minimum, ..) => exact(order.map_or(f64::NAN.into(), |order| if order.is_lt() { x } else { y })),
        (Add | BitwiseOr | LogicalOr, Scalar::Bool(x), Scalar::Bool(y)) => exact((x | y).into()),
        (Multiply | BitwiseAnd | LogicalAnd, Scalar::Bool(x), Scalar::Bool(y)) => exact((x & y).into()),
        (BitwiseXor | LogicalXor, Scalar::Bool(x), Scalar::Bool(y)) => exact((x ^ y).into()),
        (_, Scalar::Integer(x), Scalar::Integer(y)) => {
            exact(Scalar::Integer(integer_binary(op, x, y, 8 * dtype.size() as i128)))
        }
        (_, Scalar::Float(x), Scalar::Float(y)) => real_binary(op, x, y, dtype),
        (Add, ..) => exact((complex(x) + complex(y)).into()),
        (Subtract, ..) => exact((complex(x) - complex(y)).into()),
        (Multiply, ..) => ((complex(x) * complex(y)).into(), 4.0),
        (Divide, ..) => ((complex(x) / complex(y)).into(), 8.0),
        (Pow, ..) => (complex(x).powc(complex(y)).into(), 100.0),
        _ => unreachable!("{op:?} does not take {dtype}"),
    }
}

fn integer_binary(op: BinaryOp, x: i128, y: i128, bits: i128) -> i128 {
    use BinaryOp::*;
    let floor = || x / y - i128::from(x % y != 0 && (x < 0) != (y < 0));
    let count = if (0..bits).contains(&y) { y } else { bits };
    match op {
        Add => x + y,
        Subtract => x - y,
        Multiply => x.wrapping_mul(y),
        FloorDivide => floor(),
        Remainder => x - floor() * y,
        TruncDivide => x / y,
        Fmod => x % y,
        Pow => (0..64)
            .rev()
            .fold(1i128, |power, bit| power.wrapping_mul(power).wrapping_mul(if y >> bit & 1 == 1 { x } else { 1 })),
        BitwiseAnd => x & y,
        BitwiseOr => x | y,
        BitwiseXor => x ^ y,
        LeftShift => x << count,
        RightShift => x >> count,
        _ => unreachable!("{op:?} takes no integers"),
    }
}

fn real_binary(op: BinaryOp, x: f64, y: f64, dtype: DType) -> Expected {
    use BinaryOp::*;
    let remainder = if x % y != 0.0 && (x % y < 0.0) != (y < 0.0) { x % y + y } else { (x % y).copysign(y) };
    let (value, error) = match op {
        Add => (x + y, 0.0),
        Subtract => (x - y, 0.0),
        Multiply => (x * y, 0.0),
        Divide => (x / y, hardware()),
        Fmod => (x % y, 0.0),
        Remainder => (remainder, 0.0),
        FloorDivide if x.is_infinite() || y.is_infinite() => (x / y, 0.0),
        FloorDivide => (((x - remainder) / y).round(), 1.0),
        TruncDivide => (((x - x % y) / y).round(), 1.0),
        CopySign => (x.copysign(y), 0.0),
        Pow => (x.powf(y), 4.0),
        Atan2 => (x.atan2(y), 4.0),
        Hypot => (x.hypot(y), 4.0),
        LogAddExp => (x.max(y) + (-(x - y).abs()).exp().ln_1p(), 4.0 + 4.0 / (x.exp() + y.exp()).ln().abs()),
        Complex => return (c128::new(x, y).into(), 0.0),
        NextAfter if x == y => (y, 0.0),
        // Moving by just over half a gap rounds to the neighbour, on either side of a power of two.
        NextAfter if dtype != DType::F64 => (x + (x * epsilon(dtype) * 0.500_000_1).copysign(y - x), 0.0),
        NextAfter => (libm::nextafter(x, y), 0.0),
        _ => unreachable!("{op:?} takes no floats"),
    };
    (value.into(), error)
}

/// Asserts that `result` holds `expected`, rounded to its dtype.
#[track_caller]
pub(crate) fn assert_matches(
    result: &Tensor,
    expected: impl Iterator<Item = Expected>,
    describe: impl Fn(usize) -> String,
) {
    let (dtype, got) = (result.dtype(), elements(result));
    let smallest = match dtype.real() {
        DType::F16 => 2f64.powi(-14),
        DType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    };
    let (mut count, may_flush) = (0, dtype.kind() >= Kind::Float && on_gpu());
    for (index, (exact, epsilons)) in expected.enumerate() {
        let rounded = if dtype.kind() == Kind::Float { cast(exact.to_f64().into(), dtype) } else { cast(exact, dtype) };
        let error = epsilons * epsilon(dtype) * complex(rounded).norm().max(smallest);
        let fits = within(got[index], rounded, if error.is_finite() { error } else { 0.0 })
            || (epsilons > 0.0 && got[index] == rounded)
            || (may_flush && complex(rounded).norm() < smallest && complex(got[index]) == c128::ZERO);
        assert!(fits, "{}: element {index} is {}, not {rounded}", describe(index), got[index]);
        count += 1;
    }
    assert_eq!(count, got.len());
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Sum,
    Mean,
    Var,
    Min,
    Max,
    ArgMin,
    ArgMax,
    Any,
    All,
}

impl Reduction {
    pub(crate) const ALL: [Reduction; 9] =
        [Self::Sum, Self::Mean, Self::Var, Self::Min, Self::Max, Self::ArgMin, Self::ArgMax, Self::Any, Self::All];

    pub(crate) fn takes(self, dtype: DType) -> bool {
        dtype.kind() != Kind::Complex || !matches!(self, Self::Min | Self::Max | Self::ArgMin | Self::ArgMax)
    }

    pub(crate) fn run(self, x: &Tensor, axes: strida::Axes) -> strida::Result<Tensor> {
        match self {
            Self::Sum => x.sum(axes),
            Self::Mean => x.mean(axes),
            Self::Var => x.var(axes, 0.0),
            Self::Min => x.min(axes),
            Self::Max => x.max(axes),
            Self::ArgMin => x.argmin(axes),
            Self::ArgMax => x.argmax(axes),
            Self::Any => x.any(axes),
            Self::All => x.all(axes),
        }
    }

    /// Asserts that `result` is this reduction of `x` over `axes`, which ascend.
    #[track_caller]
    pub(crate) fn check(self, x: &Tensor, axes: &[isize], result: &Tensor, case: &str) {
        let order: Vec<_> =
            (0..x.rank() as isize).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()).collect();
        let (all, dtype) = (elements(&x.permute(order).unwrap()), result.dtype());
        for (index, (group, got)) in all.chunks(all.len() / result.len()).zip(elements(result)).enumerate() {
            let Some((expected, scale)) = self.of(group) else { continue };
            let expected = cast(expected, dtype);
            let error = (4.0 * epsilon(dtype.compute()) * (group.len() as f64 + 1.0).log2() + epsilon(dtype)) * scale
                + 6e-8 * f64::from(dtype == DType::F16);
            let fits = got == expected || within(got, expected, if scale > 0.0 { error } else { 0.0 });
            assert!(
                fits,
                "{case}: {self:?} over {axes:?} of {:?} {:?}: result {index} is {got}, not {expected}",
                x.dtype(),
                x.layout()
            );
        }
    }

    /// The value and the size of what was rounded on the way, or `None` where overflow makes the order matter.
    fn of(self, group: &[Scalar]) -> Option<(Scalar, f64)> {
        let count = group.len() as f64;
        let best = |op| {
            let beats = |a: Scalar, b: Scalar| {
                !b.to_f64().is_nan() && (a.to_f64().is_nan() || binary(op, a, b, DType::F64).0 == true.into())
            };
            (0..group.len()).fold(0, |best, index| if beats(group[index], group[best]) { index } else { best })
        };
        let values = || group.iter().map(|&value| complex(value));
        let size: f64 = values().map(|value| value.norm()).sum();
        Some(match self {
            Self::Min => (group[best(BinaryOp::Less)], 0.0),
            Self::Max => (group[best(BinaryOp::Greater)], 0.0),
            Self::ArgMin => (best(BinaryOp::Less).into(), 0.0),
            Self::ArgMax => (best(BinaryOp::Greater).into(), 0.0),
            Self::Any => (values().any(|value| value != 0.0.into()).into(), 0.0),
            Self::All => (values().all(|value| value != 0.0.into()).into(), 0.0),
            Self::Sum if group[0].kind() <= Kind::Integer => {
                (Scalar::Integer(group.iter().map(|&value| i64::from_scalar(value) as i128).sum()), 0.0)
            }
            Self::Sum | Self::Mean if size.is_nan() && group[0].kind() == Kind::Float => (f64::NAN.into(), 0.0),
            _ if size.is_nan() || size > 1e17 => return None,
            Self::Sum => (pairwise(&values().collect::<Vec<_>>()).into(), size),
            Self::Mean => ((pairwise(&values().collect::<Vec<_>>()) / count).into(), size / count),
            Self::Var => {
                let mean = pairwise(&values().collect::<Vec<_>>()) / count;
                let variance =
                    pairwise(&values().map(|value| (value - mean).norm_sqr().into()).collect::<Vec<_>>()).re / count;
                (variance.into(), variance + (size / count).powi(2) * 1e-4)
            }
        })
    }
}

fn pairwise(values: &[c128]) -> c128 {
    match values {
        [only] => *only,
        _ => pairwise(&values[..values.len() / 2]) + pairwise(&values[values.len() / 2..]),
    }
}

/// Panics unless both have the same dtype, shape and bits, the payloads of NaN aside.
pub(crate) fn assert_identical(got: &Tensor, expected: &Tensor, what: &str) {
    assert_eq!((got.dtype(), got.shape()), (expected.dtype(), expected.shape()), "{what}");
    let pairs = elements(got).into_iter().zip(elements(expected));
    assert_eq!(pairs.enumerate().find(|&(_, (a, b))| !identical(a, b)), None, "{what}, {:?}", got.dtype());
}
