//! Strida, with every result forced into memory.

use std::borrow::Cow;
use std::ops::Range;

use strida::prelude::*;
use strida::{AsArg, Result};

use crate::array::{self, Binary, Reduce, Unary};
use crate::input::{Input, Precision};

#[inline]
fn arithmetic(op: Binary, x: &Tensor, y: impl AsArg) -> Result<Tensor> {
    match op {
        Binary::Add => x + y,
        Binary::Sub => x - y,
        Binary::Mul => x * y,
        Binary::Div => x / y,
    }
}

impl array::Tensor for Tensor {
    fn load(input: &Input) -> Self {
        let dtype = if input.precision == Precision::F32 { DType::F32 } else { DType::F64 };
        Tensor::from_vec(input.values(), &input.shape).cast(dtype).eval().unwrap()
    }

    fn values(&self) -> Vec<f64> {
        self.cast(DType::F64).to_vec().unwrap()
    }

    #[inline]
    fn force<const N: usize>(results: [&Self; N]) {
        strida::eval(&results).unwrap();
    }

    #[inline]
    fn binary(op: Binary, x: Cow<Self>, y: Cow<Self>) -> Self {
        arithmetic(op, &x, &*y).unwrap()
    }

    #[inline]
    fn scalar(op: Binary, x: Cow<Self>, y: f64) -> Self {
        arithmetic(op, &x, y).unwrap()
    }

    #[inline]
    fn unary(op: Unary, x: Cow<Self>) -> Self {
        let result = match op {
            Unary::Square => x.square(),
            Unary::Sqrt => x.sqrt(),
            Unary::Recip => x.reciprocal(),
            Unary::Exp => x.exp(),
            Unary::Sin => x.sin(),
            Unary::Cos => x.cos(),
            Unary::Tanh => x.tanh(),
            Unary::Transpose => x.swap_axes(0, 1),
            Unary::Flatten => x.reshape([-1]),
        };
        result.unwrap()
    }

    #[inline]
    fn reduce(op: Reduce, x: Cow<Self>) -> Self {
        let along = |axis| keepdims(axis as isize);
        let result = match op {
            Reduce::SumAll => x.sum(..),
            Reduce::Sum(axis) => x.sum(along(axis)),
            Reduce::Max(axis) => x.max(along(axis)),
            Reduce::ArgMax(axis) => x.argmax(along(axis)).cast(x.dtype()),
            Reduce::ArgMin(axis) => x.argmin(along(axis)).cast(x.dtype()),
            Reduce::Var(axis) => x.var(along(axis), 1.0),
        };
        result.unwrap()
    }

    #[inline]
    fn product(&self, y: &Self) -> Self {
        self.matmul(y).unwrap()
    }

    fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        self.slice(s![rows, columns]).unwrap()
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let mut indices = vec![(..).into(); axis];
        indices.push(range.into());
        self.slice(indices).unwrap()
    }

    fn permuted(&self, order: &[usize]) -> Self {
        self.permute(order.iter().map(|&axis| axis as isize).collect::<Vec<_>>()).unwrap()
    }
}
