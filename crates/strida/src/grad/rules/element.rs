//! Elementwise operations. In each formula `g` is the cotangent, `x` and `y` are the operands, and `z` is the result.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, LN_2, LN_10};

use strida_core::op::{BinaryOp, ElementOp, UnaryOp};
use strida_core::{Kind, Result, c128};

use super::{Call, Part, Rule, conj, each, project, pull};
use crate::arg::Held;
use crate::{Tensor, TensorResult, binary, select};

const I: c128 = c128::new(0.0, 1.0);
/// `1 / sqrt(2π)`, the normal density at zero.
const DENSITY: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;
/// The coefficient of the cube in `gelu_tanh`.
const CUBIC: f64 = 0.044715;

pub(super) fn rule(op: ElementOp, call: &Call<'_>) -> Result<Rule> {
    let parts = each(call, |operand| match op {
        ElementOp::Unary(op) => of_unary(op, call),
        ElementOp::Binary(op) => of_binary(op, operand, call),
        ElementOp::Cast(_) => {
            let dtype = call.operand(0).dtype;
            pull(move |g| project(g, dtype))
        }
        ElementOp::Select => {
            let condition = call.keep(0)?;
            pull(move |g| if operand == 1 { condition.select(g, 0.0) } else { condition.select(0.0, g) })
        }
    })?;
    let dtype = call.results[0].dtype;
    let keeps_dtype = |place| !call.wants(place) || call.operand(place).dtype == dtype;
    Ok(if parts.iter().all(Option::is_none) {
        Rule::Constant
    } else if dtype.kind() == Kind::Float && (0..parts.len()).all(keeps_dtype) {
        Rule::Pointwise(parts)
    } else {
        Rule::Separate(parts)
    })
}

/// The part that is `slope` of the cotangent and the `kept` tensors. Half precision is computed in `f32`.
///
/// A holomorphic function that is real on real numbers has the same formula for both, at the conjugates.
fn formula<const N: usize>(
    kept: [Tensor; N],
    slope: fn(&Tensor, [&Tensor; N]) -> Result<Tensor>,
) -> Result<Option<Part>> {
    pull(move |g| {
        let (dtype, mut at) = (g.dtype, kept.clone());
        for value in &mut at {
            *value = conj(value)?.into_dtype(value.dtype.compute())?;
        }
        slope(&g.into_dtype(dtype.compute())?, at.each_ref())?.into_dtype(dtype)
    })
}

fn of_unary(op: UnaryOp, call: &Call<'_>) -> Result<Option<Part>> {
    use UnaryOp::*;
    let of_operand = |slope| formula([call.keep(0)?], slope);
    let of_result = |slope| formula([call.result(0)], slope);
    match op {
        Abs | Sign | Real | Imag | Angle | Conj if call.operand(0).dtype.kind() == Kind::Complex => of_parts(op, call),
        Positive | Real | Conj => pull(Ok),
        Negative => pull(|g| -g),
        Abs => of_operand(|g, [x]| g * x.sign()),
        Square => of_operand(|g, [x]| g * (x * 2.0)),
        Reciprocal => of_result(|g, [z]| g * z.square().negative()),
        Sqrt => of_result(|g, [z]| g / (z * 2.0)),
        Rsqrt => of_result(|g, [z]| g * z.pow(3).multiply(-0.5)),
        Exp => of_result(|g, [z]| g * z),
        Exp2 => of_result(|g, [z]| g * (z * LN_2)),
        Expm1 => of_operand(|g, [x]| g * x.exp()),
        Log => of_operand(|g, [x]| g / x),
        Log2 => of_operand(|g, [x]| g / (x * LN_2)),
        Log10 => of_operand(|g, [x]| g / (x * LN_10)),
        Log1p => of_operand(|g, [x]| g / (x + 1.0)),
        Sin => of_operand(|g, [x]| g * x.cos()),
        Cos => of_operand(|g, [x]| g * x.sin().negative()),
        Tan => of_result(|g, [z]| g * z.square().add(1.0)),
        Asin => of_operand(|g, [x]| g * (1.0 - x).multiply(x + 1.0).rsqrt()),
        Acos => of_operand(|g, [x]| g * (1.0 - x).multiply(x + 1.0).rsqrt().negative()),
        Atan => of_operand(|g, [x]| g / x.square().add(1.0)),
        Sinh => of_operand(|g, [x]| g * x.cosh()),
        Cosh => of_operand(|g, [x]| g * x.sinh()),
        Tanh => of_result(|g, [z]| g * (1.0 - z.square()?)),
        Asinh => of_result(|g, [z]| g / z.cosh()),
        Acosh => of_operand(|g, [x]| g * (x - 1.0).rsqrt().multiply((x + 1.0).rsqrt())),
        Atanh => of_operand(|g, [x]| g / (1.0 - x).multiply(x + 1.0)),
        Erf => of_operand(|g, [x]| g * x.square().negative().exp().multiply(FRAC_2_SQRT_PI)),
        Sigmoid => of_result(|g, [z]| g * (z * (1.0 - z))),
        Silu => of_operand(|g, [x]| gated(g, x.sigmoid()?, x)),
        Relu => of_result(|g, [z]| z.less_equal(0.0).select(0.0, g)),
        Gelu => of_operand(|g, [x]| {
            let density = x.square().multiply(-0.5).exp().multiply(DENSITY);
            g * (x * FRAC_1_SQRT_2).erf().multiply(0.5).add(0.5).add(density * x)
        }),
        GeluTanh => of_operand(|g, [x]| {
            // The gate is the sigmoid of this cubic, which is twice the argument of the tanh.
            let cubic = |weight: f64| x.square().multiply(4.0 * DENSITY * weight).add(4.0 * DENSITY) * x;
            gated(g, cubic(CUBIC).sigmoid()?, &cubic(3.0 * CUBIC)?)
        }),
        Sign | Imag | Angle | Floor | Ceil | Round | Trunc => Ok(None),
        BitwiseInvert | LogicalNot | IsNan | IsInf | IsFinite | SignBit => Ok(None),
    }
}

/// For `x * sigmoid(u)`, given that `gate`, and `x` times the derivative of `u`.
fn gated(g: &Tensor, gate: Tensor, rate: &Tensor) -> Result<Tensor> {
    g * (1.0 - &gate).multiply(rate).add(1.0).multiply(gate)
}

/// The functions of a complex number that are not holomorphic. Where one has no derivative, at zero, it gets zero.
fn of_parts(op: UnaryOp, call: &Call<'_>) -> Result<Option<Part>> {
    let dtype = call.operand(0).dtype;
    let with_operand = |slope: fn(Tensor, Tensor, Tensor) -> Result<Tensor>| {
        let x = call.keep(0)?;
        pull(move |g| slope(g, x.sign()?, x.equal(0.0).select(f64::INFINITY, x.abs())?))
    };
    match op {
        UnaryOp::Real => pull(move |g| g.cast(dtype)),
        UnaryOp::Imag => pull(move |g| g.cast(dtype).multiply(I)),
        UnaryOp::Abs => with_operand(|g, phase, _| g * phase),
        UnaryOp::Angle => with_operand(|g, phase, size| (g / size) * (phase * I)?),
        UnaryOp::Sign => with_operand(|g, phase, size| ((phase.conj() * g).imag() / size) * (phase * I)?),
        _ => pull(|g| g.conj()),
    }
}

fn of_binary(op: BinaryOp, operand: usize, call: &Call<'_>) -> Result<Option<Part>> {
    use BinaryOp::*;
    let (x, y, z) = (|| call.keep(0), || call.keep(1), || call.result(0));
    // This operand, and then the other.
    let sides = || Ok([call.keep(operand)?, call.keep(1 - operand)?]);
    if let (Multiply, _, &Held::Constant(by)) | (Divide, 0, &Held::Constant(by)) =
        (op, operand, &call.split.values[1 - operand])
        && by.dtype().kind() == Kind::Float
    {
        return pull(move |g| binary(op, g, by.value()));
    }
    match (op, operand) {
        (Add, _) | (Subtract | Remainder | Fmod | NextAfter, 0) => pull(Ok),
        (Subtract, _) => pull(|g| -g),
        (Multiply, _) => formula([call.keep(1 - operand)?], |g, [other]| g * other),
        (Divide, 0) => formula([y()?], |g, [y]| g / y),
        (Divide, _) => formula([y()?, z()], |g, [y, z]| g * (z / y).negative()),
        (Remainder, _) => formula([x()?, y()?], |g, [x, y]| g * x.floor_divide(y).negative()),
        (Fmod, _) => formula([x()?, y()?], |g, [x, y]| g * x.trunc_divide(y).negative()),
        // `x ** 0` and `0 ** y` are constant, where the formulas alone would give 0 × ∞.
        (Pow, 0) => formula([x()?, y()?], |g, [x, y]| {
            g * (y * x.equal(0.0).logical_and(y.equal(0.0)).select(1.0, x).pow(y - 1.0))
        }),
        (Pow, _) => formula([x()?, z()], |g, [x, z]| g * (z * x.equal(0.0).select(1.0, x).log())),
        (Maximum, _) => formula(sides()?, |g, [own, other]| shared(g, own.less(other), own.equal(other))),
        (Minimum, _) => formula(sides()?, |g, [own, other]| shared(g, own.greater(other), own.equal(other))),
        (Atan2, 0) => formula(sides()?, |g, [own, other]| g * turning(own, other)),
        (Atan2, _) => formula(sides()?, |g, [own, other]| g * turning(own, other).negative()),
        (Hypot, _) => formula([call.keep(operand)?, z()], |g, [own, z]| g * (own / z.equal(0.0).select(1.0, z))),
        (CopySign, 0) => formula([x()?, z()], |g, [x, z]| g * x.sign().multiply(z.sign())),
        (LogAddExp, _) => formula(sides()?, |g, [own, other]| {
            g * select(own.equal(other).logical_and(own.isinf()), 0.0, own - other).sigmoid()
        }),
        (Complex, _) => {
            let dtype = call.operand(operand).dtype;
            pull(move |g| if operand == 0 { g.real() } else { g.imag() }.cast(dtype))
        }
        (FloorDivide | TruncDivide | CopySign | NextAfter, _) => Ok(None),
        (BitwiseAnd | BitwiseOr | BitwiseXor | LeftShift | RightShift | LogicalAnd | LogicalOr | LogicalXor, _) => {
            Ok(None)
        }
        (Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual, _) => Ok(None),
    }
}

/// All of `g` for the operand that wins a maximum or a minimum, and half for each in a tie.
fn shared(g: &Tensor, loses: Result<Tensor>, ties: Result<Tensor>) -> Result<Tensor> {
    loses.select(0.0, ties.select(g * 0.5, g))
}

/// `other / (own² + other²)`, without overflow, and zero at the origin.
fn turning(own: &Tensor, other: &Tensor) -> Result<Tensor> {
    let length = own.hypot(other)?;
    let length = length.equal(0.0).select(1.0, &length)?;
    other / &length / &length
}
