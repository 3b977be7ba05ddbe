//! One array type over the libraries whose tensors are dynamically typed, so that a case is written once for all three.
//!
//! Operands reach a library owned or borrowed, just as the case wrote them, so it may reuse a temporary's memory.
//! Every operation keeps the rank, since Burn has it in the type.

use std::borrow::Cow;
use std::ops::{self, Range};

use crate::input::Input;

#[derive(Clone, Copy)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
}

#[derive(Clone, Copy)]
pub enum Unary {
    Square,
    Sqrt,
    Recip,
    Exp,
    Sin,
    Cos,
    Tanh,
    /// Exchanges the first two axes.
    Transpose,
    /// Puts the elements along one axis, in row-major order.
    Flatten,
}

/// Positions are given as floats, and the variance is that of a sample.
#[derive(Clone, Copy)]
pub enum Reduce {
    SumAll,
    Sum(usize),
    Max(usize),
    ArgMax(usize),
    ArgMin(usize),
    Var(usize),
}

/// A library's tensor. A failed operation panics.
pub trait Tensor: Clone + 'static {
    fn load(input: &Input) -> Self;
    /// The elements in row-major order.
    fn values(&self) -> Vec<f64>;
    /// Finishes any work that the library has put off.
    fn force<const N: usize>(_results: [&Self; N]) {}

    fn binary(op: Binary, x: Cow<Self>, y: Cow<Self>) -> Self;
    fn scalar(op: Binary, x: Cow<Self>, y: f64) -> Self;
    fn unary(op: Unary, x: Cow<Self>) -> Self;
    fn reduce(op: Reduce, x: Cow<Self>) -> Self;
    fn product(&self, y: &Self) -> Self;
    fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Self;
    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self;
    fn permuted(&self, order: &[usize]) -> Self;
}

/// Gives a [`Tensor`] operators and methods.
#[derive(Clone)]
pub struct Array<T>(pub T);

impl<T: Tensor> Array<T> {
    pub fn matmul(&self, y: &Self) -> Self {
        Array(self.0.product(&y.0))
    }

    pub fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        Array(self.0.window(rows, columns))
    }
}

/// An array or a reference to one.
pub trait Operand<T: Tensor>: Sized {
    fn operand<'a>(self) -> Cow<'a, T>
    where
        Self: 'a;

    fn map(self, op: Unary) -> Array<T> {
        Array(T::unary(op, self.operand()))
    }

    fn reduce(self, op: Reduce) -> Array<T> {
        Array(T::reduce(op, self.operand()))
    }
}

impl<T: Tensor> Operand<T> for Array<T> {
    fn operand<'a>(self) -> Cow<'a, T> {
        Cow::Owned(self.0)
    }
}

impl<T: Tensor> Operand<T> for &Array<T> {
    fn operand<'a>(self) -> Cow<'a, T>
    where
        Self: 'a,
    {
        Cow::Borrowed(&self.0)
    }
}

macro_rules! operators {
    ($($Op:ident $method:ident),*) => {$(
        operators!(@left $Op $method Array<T>);
        operators!(@left $Op $method &Array<T>);
    )*};
    (@left $Op:ident $method:ident $X:ty) => {
        operators!(@impl $Op $method $X, Array<T>, binary, Operand::operand);
        operators!(@impl $Op $method $X, &Array<T>, binary, Operand::operand);
        operators!(@impl $Op $method $X, f64, scalar, f64::from);
    };
    (@impl $Op:ident $method:ident $X:ty, $Y:ty, $apply:ident, $convert:path) => {
        impl<T: Tensor> ops::$Op<$Y> for $X {
            type Output = Array<T>;

            fn $method(self, y: $Y) -> Array<T> {
                Array(T::$apply(Binary::$Op, self.operand(), $convert(y)))
            }
        }
    };
}

operators!(Add add, Sub sub, Mul mul, Div div);
