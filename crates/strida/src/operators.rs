//! Rust's operators. `/` is true division, and `%` keeps the dividend's sign, as it does on Rust's numbers.
//!
//! One side must be a tensor or a reference to one: the language lets no crate define an operator between two
//! `Result`s, or between a `Result` and a number.

use std::ops;

use strida_core::Result;
use strida_core::op::BinaryOp;

use crate::{AsArg, Tensor, binary};

macro_rules! binary_operators {
    ($($Trait:ident $method:ident $op:ident),*) => {$(
        binary_operators!(@impl $Trait $method $op: <Y: AsArg> Tensor, Y);
        binary_operators!(@impl $Trait $method $op: <Y: AsArg> &Tensor, Y);
        binary_operators!(@left $Trait $method $op: Result<Tensor>, f64, i64);
    )*};
    (@left $Trait:ident $method:ident $op:ident: $($X:ty),*) => {$(
        binary_operators!(@impl $Trait $method $op: <> $X, Tensor);
        binary_operators!(@impl $Trait $method $op: <> $X, &Tensor);
    )*};
    (@impl $Trait:ident $method:ident $op:ident: <$($T:ident: $Bound:ident)?> $X:ty, $Y:ty) => {
        impl<$($T: $Bound)?> ops::$Trait<$Y> for $X {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self, y: $Y) -> Result<Tensor> {
                binary(BinaryOp::$op, self, y)
            }
        }
    };
}

binary_operators!(
    Add add Add, Sub sub Subtract, Mul mul Multiply, Div div Divide, Rem rem Fmod, BitAnd bitand BitwiseAnd,
    BitOr bitor BitwiseOr, BitXor bitxor BitwiseXor, Shl shl LeftShift, Shr shr RightShift
);

macro_rules! unary_operators {
    ($($Trait:ident $method:ident $name:ident $X:ty),*) => {$(
        impl ops::$Trait for $X {
            type Output = Result<Tensor>;

            #[inline]
            fn $method(self) -> Result<Tensor> {
                self.$name()
            }
        }
    )*};
}

unary_operators!(Neg neg negative Tensor, Neg neg negative &Tensor, Not not bitwise_invert Tensor, Not not bitwise_invert &Tensor);
