//! The table of elementwise operations, in WGSL.
//!
//! Between steps an element is its *bits*, so moving or choosing one is exact for every dtype, on any adapter. A step
//! decodes its operands into *values*, applies a formula, and encodes the result, which wraps or rounds it to its dtype.

use strida_core::op::{BinaryOp, ElementOp, Fault, UnaryOp};
use strida_core::{DType, Kind};

use super::{cast, library};
use crate::device::Abilities;

/// The type of an element's bits. Any that a word has to spare are zeros.
pub(crate) fn bits_type(dtype: DType) -> &'static str {
    match dtype.size() {
        16 => "vec4<u32>",
        8 => "vec2<u32>",
        _ => "u32",
    }
}

/// The type of an element's value, which also ends the names of the library's functions of it.
pub(crate) fn value_type(dtype: DType) -> &'static str {
    use DType::*;
    match dtype {
        Bool | U8 | U16 | U32 => "u32",
        I8 | I16 | I32 => "i32",
        F16 | BF16 | F32 => "f32",
        I64 | U64 | F64 => dtype.name(),
        C64 => "c64",
        C128 => "c128",
    }
}

pub(crate) fn decode(dtype: DType, bits: &str) -> String {
    use DType::*;
    match dtype {
        Bool => format!("min({bits}, 1u)"),
        U8 | U16 | U32 => bits.to_owned(),
        I8 | I16 => format!("extractBits(bitcast<i32>({bits}), 0u, {}u)", 8 * dtype.size()),
        F16 => format!("unpack2x16float({bits}).x"),
        BF16 => format!("bitcast<f32>({bits} << 16u)"),
        I64 => format!("bitcast<i64>(decode_u64({bits}))"),
        U64 | F64 | C128 => format!("decode_{}({bits})", value_type(dtype)),
        I32 | F32 | C64 => format!("bitcast<{}>({bits})", value_type(dtype)),
    }
}

/// A float's bits pass through `params.zero`, so that no compiler can contract or reorder two steps.
pub(crate) fn encode(dtype: DType, value: &str) -> String {
    use DType::*;
    match dtype {
        Bool => format!("u32({value})"),
        I8 | I16 | U8 | U16 => format!("(bitcast<u32>({value}) & {}u)", (1u32 << (8 * dtype.size())) - 1),
        I32 | U32 => format!("bitcast<u32>({value})"),
        I64 | U64 => format!("encode_u64(bitcast<u64>({value}))"),
        F16 | BF16 => format!("(round_to_{dtype}({value}) + params.zero)"),
        F64 => format!("(encode_f64({value}) + params.zero)"),
        F32 | C64 => format!("(bitcast<{}>({value}) + params.zero)", bits_type(dtype)),
        C128 => format!("encode_c128({value})"),
    }
}

/// How an operation is computed from the values `$x` and `$y`, whose type is `TYPE`.
enum Formula {
    /// The result is the operand.
    Same,
    /// An expression.
    Inline(&'static str),
    /// The library's function with the operation's name, if it has one for the type.
    Library,
}
use Formula::{Inline, Library, Same};

fn unary(op: UnaryOp, dtype: DType) -> Formula {
    use Kind::{Bool, Complex, Float, Integer};
    use UnaryOp::*;
    match (op, dtype.kind()) {
        (Positive, _) | (Conj | Real, Bool | Integer | Float) | (Floor | Ceil | Round | Trunc, Integer) => Same,
        (Abs, Bool) => Inline("$x"),
        (Imag, Bool | Integer | Float) => Inline("TYPE(0)"),
        (Real, Complex) => Inline("$x.x"),
        (Imag, Complex) => Inline("$x.y"),
        (IsNan | IsInf, Bool | Integer) => Inline("false"),
        (IsFinite, Bool | Integer) => Inline("true"),
        (LogicalNot, _) | (BitwiseInvert, Bool) => Inline("$x == 0u"),
        (BitwiseInvert, _) => Inline("~$x"),
        (Square, Integer | Float) => Inline("$x * $x"),
        (Negative | Abs | Sign | Square | Relu | Floor | Ceil | Round | Trunc | Conj | Angle, _)
        | (IsNan | IsInf | IsFinite | SignBit, _)
        | (Reciprocal | Sqrt | Rsqrt | Exp | Exp2 | Expm1 | Log | Log2 | Log10 | Log1p, _)
        | (Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh, _)
        | (Erf | Sigmoid | Silu | Gelu | GeluTanh, _) => Library,
    }
}

fn binary(op: BinaryOp, dtype: DType) -> Formula {
    use BinaryOp::*;
    let kind = dtype.kind();
    let is_exact = kind <= Kind::Integer;
    match op {
        Add if kind == Kind::Bool => Inline("$x | $y"),
        Add => Inline("$x + $y"),
        Subtract => Inline("$x - $y"),
        Multiply if kind != Kind::Complex => Inline("$x * $y"),
        BitwiseAnd | LogicalAnd => Inline("$x & $y"),
        BitwiseOr | LogicalOr => Inline("$x | $y"),
        BitwiseXor | LogicalXor => Inline("$x ^ $y"),
        LeftShift => Inline("shift_left_TYPE($x, $y, TYPE(WIDTH))"),
        RightShift => Inline("shift_right_TYPE($x, $y, TYPE(WIDTH))"),
        Complex => Inline("vec2($x, $y)"),
        Maximum if is_exact => Inline("max($x, $y)"),
        Minimum if is_exact => Inline("min($x, $y)"),
        NotEqual => Inline("!equal_TYPE($x, $y)"),
        Greater => Inline("less_TYPE($y, $x)"),
        GreaterEqual => Inline("less_equal_TYPE($y, $x)"),
        Equal | Less | LessEqual | Maximum | Minimum | CopySign | NextAfter => Library,
        Multiply | Divide | FloorDivide | Remainder | TruncDivide | Fmod | Pow | Atan2 | Hypot | LogAddExp => Library,
    }
}

fn formula(op: ElementOp, dtype: DType) -> Option<Formula> {
    match op {
        ElementOp::Unary(op) => Some(unary(op, dtype)),
        ElementOp::Binary(op) => Some(binary(op, dtype)),
        ElementOp::Select | ElementOp::Cast(_) => None,
    }
}

fn function(op: ElementOp, dtype: DType) -> String {
    // The neighbour of a number depends on its own precision, and not on that of its arithmetic.
    let is_own = op == ElementOp::Binary(BinaryOp::NextAfter);
    format!("{}_{}", op.name(), if is_own { dtype.name() } else { value_type(dtype) })
}

/// Whether a shader can apply `op` to operands of `dtype`.
pub(crate) fn has_kernel(op: ElementOp, dtype: DType, abilities: &Abilities) -> bool {
    match (op, formula(op, dtype)) {
        (ElementOp::Cast(to), _) => {
            cast::is_bitwise(dtype, to) || (abilities.computes(dtype) && abilities.computes(to))
        }
        (_, None | Some(Same)) => true,
        (_, Some(Inline(_))) => abilities.computes(dtype),
        // Only the types of double precision lack some.
        (_, Some(Library)) => {
            abilities.computes(dtype) && (dtype.real() != DType::F64 || library::defines(&function(op, dtype)))
        }
    }
}

/// The bits of `op` on `operands`, which are bits too, the last of them of `dtype`.
pub(crate) fn apply(op: ElementOp, dtype: DType, operands: &[&str]) -> String {
    // A compiler that saw the same float twice might take `x - x` for zero. A plain `params.zero` would cancel the one that
    // `encode` adds to a step that is always zero, and the compiler might then take `x * 0` for zero too.
    const ZERO: &str = "params.zero * params.zero";
    let disguised = |place: usize| match operands[place] {
        bits if place == 1 && dtype.kind() >= Kind::Float => format!("({bits} ^ {}({ZERO}))", bits_type(dtype)),
        bits => bits.to_owned(),
    };
    let values: Vec<_> = (0..operands.len()).map(|place| decode(dtype, &disguised(place))).collect();
    let value = match (op, formula(op, dtype)) {
        (ElementOp::Cast(to), _) => return cast::convert(dtype, to, operands[0]),
        (_, None) => return format!("select({}, {}, {} != 0u)", operands[2], operands[1], operands[0]),
        (_, Some(Same)) => return operands[0].to_owned(),
        (_, Some(Library)) => format!("{}({})", function(op, dtype), values.join(", ")),
        (_, Some(Inline(text))) => {
            let text = text.replace("TYPE", value_type(dtype)).replace("WIDTH", &(8 * dtype.size()).to_string());
            text.replace("$x", &values[0]).replace("$y", &values[values.len() - 1])
        }
    };
    encode(op.result(dtype).expect("the operation takes its operands"), &value)
}

/// A statement that reports a fault if `op` cannot take the `bits` of `dtype` as its second operand.
pub(crate) fn check(op: BinaryOp, dtype: DType, bits: &str) -> Option<String> {
    let comparison = match op.fault().filter(|_| dtype.kind() == Kind::Integer)? {
        Fault::ZeroDivisor => "==",
        Fault::NegativeExponent => "<",
    };
    let (value, zero) = (decode(dtype, bits), value_type(dtype));
    Some(format!("if ({value} {comparison} {zero}(0)) {{ raise({}u, vec2(0u)); }}", op as u32))
}
