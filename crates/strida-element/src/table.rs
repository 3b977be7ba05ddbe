//! The table of elementwise operations.
//!
//! A row is an operation's documentation, its variant, its name in Rust and in Python, the [`Domain`](crate::op::Domain)
//! of its operands and the [`Yield`](crate::op::Yield) of its result. The enums, the methods, the bindings and the test
//! matrix are all generated from these rows: each macro passes them to the macro that it is given.

/// Calls `$with!` on the rows of the operations with one operand.
#[macro_export]
macro_rules! unary_table {
    ($with:ident) => {
        $with! {
            /// `-x`. Integers wrap.
            Negative negative Number Same,
            /// `x` itself.
            Positive positive Number Same,
            /// The absolute value, or a complex number's modulus. The most negative integer stays as it is.
            Abs abs Any RealPart,
            /// −1, 0 or 1 by sign, or `x / abs(x)` for a complex number.
            Sign sign Number Same,
            /// `x * x`.
            Square square Number Same,
            /// `1 / x`.
            Reciprocal reciprocal Inexact Same,
            /// The principal square root.
            Sqrt sqrt Inexact Same,
            /// `1 / sqrt(x)`.
            Rsqrt rsqrt Inexact Same,
            /// `e` to the power `x`.
            Exp exp Inexact Same,
            /// 2 to the power `x`.
            Exp2 exp2 Inexact Same,
            /// `exp(x) - 1`, accurate near zero.
            Expm1 expm1 Inexact Same,
            /// The natural logarithm.
            Log log Inexact Same,
            /// The logarithm to base 2.
            Log2 log2 Inexact Same,
            /// The logarithm to base 10.
            Log10 log10 Inexact Same,
            /// `log(1 + x)`, accurate near zero.
            Log1p log1p Inexact Same,
            /// The sine of an angle in radians.
            Sin sin Inexact Same,
            /// The cosine of an angle in radians.
            Cos cos Inexact Same,
            /// The tangent of an angle in radians.
            Tan tan Inexact Same,
            /// The inverse sine.
            Asin asin Inexact Same,
            /// The inverse cosine.
            Acos acos Inexact Same,
            /// The inverse tangent.
            Atan atan Inexact Same,
            /// The hyperbolic sine.
            Sinh sinh Inexact Same,
            /// The hyperbolic cosine.
            Cosh cosh Inexact Same,
            /// The hyperbolic tangent.
            Tanh tanh Inexact Same,
            /// The inverse hyperbolic sine.
            Asinh asinh Inexact Same,
            /// The inverse hyperbolic cosine.
            Acosh acosh Inexact Same,
            /// The inverse hyperbolic tangent.
            Atanh atanh Inexact Same,
            /// The error function.
            Erf erf Float Same,
            /// The logistic function, `1 / (1 + exp(-x))`.
            Sigmoid sigmoid Float Same,
            /// The sigmoid linear unit, `x * sigmoid(x)`, also called swish.
            Silu silu Float Same,
            /// `maximum(x, 0)`. NaN stays NaN.
            Relu relu Real Same,
            /// The Gaussian error linear unit: `x` times the standard normal distribution function at `x`.
            Gelu gelu Float Same,
            /// The approximation of `gelu` by `tanh`, as GPT-2 uses it.
            GeluTanh gelu_tanh Float Same,
            /// Rounds down.
            Floor floor Real Same,
            /// Rounds up.
            Ceil ceil Real Same,
            /// Rounds to the nearest integer, and ties to the even one. Complex parts round separately.
            Round round Number Same,
            /// Rounds towards zero.
            Trunc trunc Real Same,
            /// Flips every bit of an integer, or negates a bool.
            BitwiseInvert bitwise_invert Bits Same,
            /// Whether `x` is false or zero.
            LogicalNot logical_not Truth Same,
            /// Whether `x`, or either of its parts, is NaN.
            IsNan isnan Any Bool,
            /// Whether `x`, or either of its parts, is infinite.
            IsInf isinf Any Bool,
            /// Whether `x` is neither infinite nor NaN.
            IsFinite isfinite Any Bool,
            /// Whether the sign bit is set, as it is in `-0.0`.
            SignBit signbit Real Bool,
            /// The complex conjugate. A real number is its own.
            Conj conj Any Same,
            /// The real part.
            Real real Any RealPart,
            /// The imaginary part, which is zero for a real number.
            Imag imag Any RealPart,
            /// The argument of a complex number, from −π to π.
            Angle angle Inexact RealPart,
        }
    };
}

/// Calls `$with!` on the rows of the operations with two operands.
#[macro_export]
macro_rules! binary_table {
    ($with:ident) => {
        $with! {
            /// `x + y`. Integers wrap, and for bools this is *or*.
            Add add Any Same,
            /// `x - y`. Integers wrap.
            Subtract subtract Number Same,
            /// `x * y`. Integers wrap, and for bools this is *and*.
            Multiply multiply Any Same,
            /// True division. Integers give `f64`.
            Divide divide Inexact Same,
            /// The quotient rounded down, as Python's `//`. An integer divisor of zero is an error.
            FloorDivide floor_divide Real Same,
            /// What `floor_divide` leaves, with the divisor's sign, as Python's `%`.
            Remainder remainder Real Same,
            /// The quotient rounded towards zero, as Rust's `/` on integers. An integer divisor of zero is an error.
            TruncDivide trunc_divide Real Same,
            /// What `trunc_divide` leaves, with the dividend's sign, as Rust's `%`.
            Fmod fmod Real Same,
            /// `x` to the power `y`. Integers wrap, and a negative integer exponent is an error.
            Pow pow Number Same,
            /// The larger operand, or NaN if either is.
            Maximum maximum Ordered Same,
            /// The smaller operand, or NaN if either is.
            Minimum minimum Ordered Same,
            /// The angle of the point whose ordinate is `x` and whose abscissa is `y`, from −π to π.
            Atan2 atan2 Float Same,
            /// `sqrt(x * x + y * y)`, without overflow or underflow on the way.
            Hypot hypot Float Same,
            /// The magnitude of `x` with the sign of `y`.
            CopySign copysign Float Same,
            /// The representable number next to `x` in the direction of `y`.
            NextAfter nextafter Float Same,
            /// `log(exp(x) + exp(y))`, without overflow on the way.
            LogAddExp logaddexp Float Same,
            /// The complex number with real part `x` and imaginary part `y`.
            Complex complex Float Complex,
            /// `x & y`.
            BitwiseAnd bitwise_and Bits Same,
            /// `x | y`.
            BitwiseOr bitwise_or Bits Same,
            /// `x ^ y`.
            BitwiseXor bitwise_xor Bits Same,
            /// `x << y`. A count that is negative, or past the width, gives zero.
            LeftShift bitwise_left_shift Integer Same,
            /// `x >> y`, which keeps the sign. A count that is negative, or past the width, shifts every bit out.
            RightShift bitwise_right_shift Integer Same,
            /// Whether both are true or non-zero.
            LogicalAnd logical_and Truth Same,
            /// Whether either is true or non-zero.
            LogicalOr logical_or Truth Same,
            /// Whether exactly one is true or non-zero.
            LogicalXor logical_xor Truth Same,
            /// `x == y`.
            Equal equal Any Bool,
            /// `x != y`.
            NotEqual not_equal Any Bool,
            /// `x < y`.
            Less less Ordered Bool,
            /// `x <= y`.
            LessEqual less_equal Ordered Bool,
            /// `x > y`.
            Greater greater Ordered Bool,
            /// `x >= y`.
            GreaterEqual greater_equal Ordered Bool,
        }
    };
}
