//! The kernel of every elementwise operation.
//!
//! Nothing here contracts or reorders float arithmetic, so a fused program that uses the same formulas gets the same
//! bits. Transcendental functions come from `strida-math`.

mod cast;
mod halves;
mod integer;
mod map;

use std::hint::{black_box, select_unpredictable as choose};

use num_complex::Complex;
use strida_element::DType;
use strida_element::op::{BinaryOp, ElementOp, UnaryOp};
use strida_simd::fearless_simd::SimdIntElement;

use self::cast::{cast, copy, from_parts};
use self::halves::widened;
use self::integer::{divide, multiply, power};
use self::map::{kernel, map};
use crate::family::families;
use crate::{Kernel, Operand};

/// The kernel for `op` when its last operand has dtype `operand`.
///
/// There is one whenever [`ElementOp::result`] accepts the dtype, except that `f16` and `bf16` have only casts,
/// selection, `nextafter`, `abs` and the operators. An integer divisor of zero and a negative integer exponent give 0.
///
/// ```
/// use strida_element::{DType, op::{BinaryOp, ElementOp}};
/// use strida_kernels::{Operand, element};
///
/// let add = element(ElementOp::Binary(BinaryOp::Add), DType::F32).unwrap();
/// let (x, y, mut sum) = ([1.0f32, 2.0], 10.0f32, [0.0f32; 2]);
/// let x = Operand { ptr: x.as_ptr().cast(), repeats: false };
/// let y = Operand { ptr: (&raw const y).cast(), repeats: true };
/// unsafe { add(sum.as_mut_ptr().cast(), [x, y].as_ptr(), 2) };
/// assert_eq!(sum, [11.0, 12.0]);
/// ```
pub fn element(op: ElementOp, operand: DType) -> Option<Kernel> {
    match op {
        ElementOp::Unary(op) => unary(op, operand),
        ElementOp::Binary(op) => binary(op, operand),
        ElementOp::Select => select(operand),
        ElementOp::Cast(to) => cast(operand, to),
    }
}

/// The function `$name` of `strida-math`, for the dtypes of one family or both.
macro_rules! math {
    ($dtype:expr, float $name:ident) => { math!($dtype, $name, F32 f32, F64 f64) };
    ($dtype:expr, complex $name:ident) => { math!($dtype, $name, C64 c64, C128 c128) };
    ($dtype:expr, $name:ident) => { math!($dtype, $name, F32 f32, F64 f64, C64 c64, C128 c128) };
    ($dtype:expr, $name:ident, $($variant:ident $module:ident),+) => {
        match $dtype {
            $(DType::$variant => Some(strida_math::$module::$name as Kernel),)+
            _ => None,
        }
    };
}

/// A row of the table: for some families of dtypes each, a closure of scalars or an expression that is a kernel.
macro_rules! row {
    ($dtype:expr; $($($family:ident)|+ => [$($kernel:tt)+]),+ $(,)?) => {
        families!($dtype, T; $($($family)|+ => row!(@kernel $($kernel)+)),+)
    };
    (@kernel |$($operand:tt),+| $body:expr) => { kernel!(|$($operand: T),+| $body) };
    (@kernel $kernel:expr) => { $kernel as Kernel };
}

fn unary(op: UnaryOp, dtype: DType) -> Option<Kernel> {
    use UnaryOp::*;
    match op {
        Negative => {
            row!(dtype; wrapping => [|x| x.wrapping_neg()], half => [kernel!(|x: u16| x ^ 0x8000)], float | complex => [|x| -x])
        }
        Positive => Some(copy(dtype)),
        Abs => row!(dtype;
            bool => [cast(dtype, dtype)?],
            signed => [|x| x.wrapping_abs()],
            unsigned => [copy(dtype)],
            half => [kernel!(|x: u16| x & 0x7fff)],
            float => [|x| x.abs()],
        )
        .or(math!(dtype, complex abs)),
        Sign => row!(dtype;
            signed => [|x| x.clamp(-1, 1)],
            unsigned => [|x| T::from(x != 0)],
            float => [|x| choose(x.is_nan(), x, choose(x == 0.0, 0.0, T::copysign(1.0, x)))],
        )
        .or(math!(dtype, complex sign)),
        Square => row!(dtype;
            wrapping => [|x| x.wrapping_mul(x)],
            float => [|x| x * x],
            complex => [square_complex::<T>],
        ),
        Reciprocal => row!(dtype; float => [|x| 1.0 / x]).or(math!(dtype, complex reciprocal)),
        Sqrt => row!(dtype; float => [|x| x.sqrt()]).or(math!(dtype, complex sqrt)),
        Rsqrt => math!(dtype, rsqrt),
        Exp => math!(dtype, exp),
        Exp2 => math!(dtype, exp2),
        Expm1 => math!(dtype, expm1),
        Log => math!(dtype, log),
        Log2 => math!(dtype, log2),
        Log10 => math!(dtype, log10),
        Log1p => math!(dtype, log1p),
        Sin => math!(dtype, sin),
        Cos => math!(dtype, cos),
        Tan => math!(dtype, tan),
        Asin => math!(dtype, asin),
        Acos => math!(dtype, acos),
        Atan => math!(dtype, atan),
        Sinh => math!(dtype, sinh),
        Cosh => math!(dtype, cosh),
        Tanh => math!(dtype, tanh),
        Asinh => math!(dtype, asinh),
        Acosh => math!(dtype, acosh),
        Atanh => math!(dtype, atanh),
        Erf => math!(dtype, float erf),
        Sigmoid => math!(dtype, float sigmoid),
        Silu => math!(dtype, float silu),
        Relu => row!(dtype;
            signed => [|x| x.max(0)],
            unsigned => [copy(dtype)],
            float => [|x| if x <= 0.0 { 0.0 } else { x }],
        ),
        Gelu => math!(dtype, float gelu),
        GeluTanh => math!(dtype, float gelu_tanh),
        Floor => row!(dtype; wrapping => [copy(dtype)], float => [|x| x.floor()]),
        Ceil => row!(dtype; wrapping => [copy(dtype)], float => [|x| x.ceil()]),
        Round => row!(dtype;
            wrapping => [copy(dtype)],
            float => [|x| x.round_ties_even()],
            complex => [|x| T::new(x.re.round_ties_even(), x.im.round_ties_even())],
        ),
        Trunc => row!(dtype; wrapping => [copy(dtype)], float => [|x| x.trunc()]),
        BitwiseInvert => row!(dtype; bool => [unary(LogicalNot, dtype)?], wrapping => [|x| !x]),
        LogicalNot => row!(dtype; bool => [|x| x == 0]),
        IsNan => row!(dtype;
            bool | wrapping => [fill::<0, 1>],
            float => [|x| x.is_nan()],
            complex => [|x| x.re.is_nan() | x.im.is_nan()],
        ),
        IsInf => row!(dtype;
            bool | wrapping => [fill::<0, 1>],
            float => [|x| x.is_infinite()],
            complex => [|x| x.re.is_infinite() | x.im.is_infinite()],
        ),
        IsFinite => row!(dtype;
            bool | wrapping => [fill::<1, 1>],
            float => [|x| x.is_finite()],
            complex => [|x| x.re.is_finite() & x.im.is_finite()],
        ),
        SignBit => row!(dtype; unsigned => [fill::<0, 1>], bits => [|x| x.cast_signed() < 0]),
        Conj => match dtype {
            DType::C64 => Some(conjugate::<u32>),
            DType::C128 => Some(conjugate::<u64>),
            _ => cast(dtype, dtype),
        },
        Real => row!(dtype; complex => [|x| x.re]).or_else(|| cast(dtype, dtype)),
        Imag => row!(dtype; complex => [|x| x.im], bits => [fill::<0, { size_of::<T>() }>]),
        Angle => row!(dtype;
            float => [|x| if x.is_nan() { x } else if x.is_sign_negative() { std::f64::consts::PI as T } else { 0.0 }],
        )
        .or(math!(dtype, complex angle)),
    }
}

/// The next value after `$x` towards `$y`. Neighbouring floats of one sign have neighbouring bits.
macro_rules! next_after {
    ($x:ident, $y:ident) => {
        if $x.is_nan() | $y.is_nan() {
            T::NAN
        } else if $x == $y {
            $y
        } else if $x == T::from_bits(0) {
            T::from_bits(1).copysign($y)
        } else {
            T::from_bits(if ($x < $y) == $x.is_sign_positive() { $x.to_bits() + 1 } else { $x.to_bits() - 1 })
        }
    };
}

fn binary(op: BinaryOp, dtype: DType) -> Option<Kernel> {
    use BinaryOp::*;
    let logical = |op| binary(op, DType::Bool);
    match op {
        Add => row!(dtype;
            bool => [logical(LogicalOr)?],
            wrapping => [|x, y| x.wrapping_add(y)],
            float | complex => [|x, y| x + y],
        )
        .or(widened!(dtype, |x, y| x + y)),
        Subtract => row!(dtype; wrapping => [|x, y| x.wrapping_sub(y)], float | complex => [|x, y| x - y])
            .or(widened!(dtype, |x, y| x - y)),
        Multiply => row!(dtype;
            bool => [logical(LogicalAnd)?],
            wrapping => [multiply::<T>],
            float => [|x, y| x * y],
        )
        .or(widened!(dtype, |x, y| x * y))
        .or(math!(dtype, complex multiply)),
        Divide => {
            row!(dtype; float => [|x, y| x / y]).or(widened!(dtype, |x, y| x / y)).or(math!(dtype, complex divide))
        }
        FloorDivide => row!(dtype; signed => [divide::<T, true, false>], unsigned => [divide::<T, false, false>])
            .or(math!(dtype, float floor_divide)),
        Remainder => row!(dtype; signed => [divide::<T, true, true>], unsigned => [divide::<T, false, true>])
            .or(math!(dtype, float remainder)),
        TruncDivide => {
            row!(dtype; signed | unsigned => [divide::<T, false, false>]).or(math!(dtype, float trunc_divide))
        }
        Fmod => row!(dtype; signed | unsigned => [divide::<T, false, true>]).or(math!(dtype, float fmod)),
        Pow => row!(dtype; signed | unsigned => [power::<T>]).or(math!(dtype, pow)),
        Maximum => row!(dtype;
            bool => [logical(LogicalOr)?],
            signed | unsigned => [|x, y| if x > y { x } else { y }],
            float => [|x, y| if (x > y) | x.is_nan() { x } else { y }],
        ),
        Minimum => row!(dtype;
            bool => [logical(LogicalAnd)?],
            signed | unsigned => [|x, y| if x < y { x } else { y }],
            float => [|x, y| if (x < y) | x.is_nan() { x } else { y }],
        ),
        Atan2 => math!(dtype, float atan2),
        Hypot => math!(dtype, float hypot),
        CopySign => row!(dtype; float => [|x, y| x.copysign(y)]),
        NextAfter => row!(dtype; half | float => [|x, y| next_after!(x, y)]),
        LogAddExp => math!(dtype, float logaddexp),
        Complex => row!(dtype; float => [from_parts::<T>]),
        BitwiseAnd => row!(dtype; bool => [logical(LogicalAnd)?], wrapping => [|x, y| x & y]),
        BitwiseOr => row!(dtype; bool => [logical(LogicalOr)?], wrapping => [|x, y| x | y]),
        BitwiseXor => row!(dtype; bool => [logical(LogicalXor)?], wrapping => [|x, y| x ^ y]),
        LeftShift => row!(dtype; wrapping => [|x, y| if y < T::BITS as T { x << y } else { 0 }]),
        RightShift => row!(dtype;
            signed => [|x, y| x >> y.cast_unsigned().min((T::BITS as T - 1).cast_unsigned())],
            unsigned => [|x, y| if y < T::BITS as T { x >> y } else { 0 }],
        ),
        LogicalAnd => row!(dtype; bool => [|x, y| (x != 0) & (y != 0)]),
        LogicalOr => row!(dtype; bool => [|x, y| (x | y) != 0]),
        LogicalXor => row!(dtype; bool => [|x, y| (x != 0) != (y != 0)]),
        Equal => row!(dtype;
            bool => [|x, y| (x != 0) == (y != 0)],
            wrapping | float => [|x, y| x == y],
            complex => [|x, y| (x.re == y.re) & (x.im == y.im)],
        ),
        NotEqual => row!(dtype;
            bool => [logical(LogicalXor)?],
            wrapping | float => [|x, y| x != y],
            complex => [|x, y| (x.re != y.re) | (x.im != y.im)],
        ),
        Less => row!(dtype; bool => [|x, y| (x == 0) & (y != 0)], signed | unsigned | float => [less::<T, false>]),
        LessEqual => row!(dtype; bool => [|x, y| (x == 0) | (y != 0)], signed | unsigned | float => [less::<T, true>]),
        Greater => {
            row!(dtype; bool => [|x, y| (x != 0) & (y == 0)], signed | unsigned | float => [greater::<T, false>])
        }
        GreaterEqual => {
            row!(dtype; bool => [|x, y| (x != 0) | (y == 0)], signed | unsigned | float => [greater::<T, true>])
        }
    }
}

fn select(dtype: DType) -> Option<Kernel> {
    row!(dtype;
        bool => [|which, x, y| choose(which != 0, x, y) != 0],
        bits | complex => [kernel!(|which: u8, x: T, y: T| choose(which != 0, x, y))],
    )
}

#[inline(never)]
unsafe fn less<T: Copy + PartialOrd, const OR_EQUAL: bool>(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { map(out, operands, len, |x: T, y: T, ()| if OR_EQUAL { x <= y } else { x < y }) }
}

unsafe fn greater<T: Copy + PartialOrd, const OR_EQUAL: bool>(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same, and there are two operands.
    unsafe { less::<T, OR_EQUAL>(out, [*operands.add(1), *operands].as_ptr(), len) }
}

/// Goes through the kernel for `x * y`, so that a square has the same bits as that product.
unsafe fn square_complex<T>(out: *mut u8, operands: *const Operand, len: usize) {
    let single = size_of::<T>() == size_of::<Complex<f32>>();
    let multiply: Kernel = if single { strida_math::c64::multiply } else { strida_math::c128::multiply };
    // SAFETY: the contracts are the same.
    unsafe { multiply(out, [*operands; 2].as_ptr(), len) }
}

/// Flips the sign bit of the second of each pair of words.
unsafe fn conjugate<T: SimdIntElement>(out: *mut u8, operands: *const Operand, len: usize) {
    // Unless the zero is hidden, the two parts are treated differently and do not vectorise.
    let [re, im] = black_box([T::from(false), T::from(true) << (T::BITS - 1)]);
    // SAFETY: the contracts are the same.
    unsafe { map(out, operands, len, move |x: [T; 2], (), ()| [x[0] ^ re, x[1] ^ im]) }
}

/// Sets every byte of results of `SIZE` bytes to `BYTE`.
unsafe fn fill<const BYTE: u8, const SIZE: usize>(out: *mut u8, _: *const Operand, len: usize) {
    // SAFETY: `out` holds `len` results.
    unsafe { out.write_bytes(BYTE, len * SIZE) }
}
