//! candle on the CPU, with its default features.

use std::borrow::Cow;
use std::ops::Range;

use candle_core::{DType, Device, IndexOp, Tensor};

use crate::array::{self, Binary, Reduce, Unary};
use crate::input::{Input, Precision};

/// candle multiplies only dense matrices and their transposes, and leaves it to its user to copy any other.
#[inline]
fn for_matmul(x: &Tensor) -> Cow<'_, Tensor> {
    if x.is_contiguous() || x.t().unwrap().is_contiguous() {
        Cow::Borrowed(x)
    } else {
        Cow::Owned(x.contiguous().unwrap())
    }
}

impl array::Tensor for Tensor {
    fn load(input: &Input) -> Self {
        let dtype = if input.precision == Precision::F32 { DType::F32 } else { DType::F64 };
        Tensor::from_vec(input.values(), &input.shape[..], &Device::Cpu).and_then(|x| x.to_dtype(dtype)).unwrap()
    }

    fn values(&self) -> Vec<f64> {
        self.to_dtype(DType::F64).and_then(|x| x.flatten_all()?.to_vec1()).unwrap()
    }

    #[inline]
    fn binary(op: Binary, x: Cow<Self>, y: Cow<Self>) -> Self {
        let result = match (op, x.dims() == y.dims()) {
            (Binary::Add, true) => x.add(&y),
            (Binary::Sub, true) => x.sub(&y),
            (Binary::Mul, true) => x.mul(&y),
            (Binary::Div, true) => x.div(&y),
            (Binary::Add, false) => x.broadcast_add(&y),
            (Binary::Sub, false) => x.broadcast_sub(&y),
            (Binary::Mul, false) => x.broadcast_mul(&y),
            (Binary::Div, false) => x.broadcast_div(&y),
        };
        result.unwrap()
    }

    #[inline]
    fn scalar(op: Binary, x: Cow<Self>, y: f64) -> Self {
        let result = match op {
            Binary::Add => &*x + y,
            Binary::Sub => &*x - y,
            Binary::Mul => &*x * y,
            Binary::Div => &*x / y,
        };
        result.unwrap()
    }

    #[inline]
    fn unary(op: Unary, x: Cow<Self>) -> Self {
        let result = match op {
            Unary::Square => x.sqr(),
            Unary::Sqrt => x.sqrt(),
            Unary::Recip => x.recip(),
            Unary::Exp => x.exp(),
            Unary::Sin => x.sin(),
            Unary::Cos => x.cos(),
            Unary::Tanh => x.tanh(),
            Unary::Transpose => x.transpose(0, 1),
            Unary::Flatten => x.flatten_all(),
        };
        result.unwrap()
    }

    #[inline]
    fn reduce(op: Reduce, x: Cow<Self>) -> Self {
        let result = match op {
            Reduce::SumAll => x.sum_all(),
            Reduce::Sum(axis) => x.sum_keepdim(axis),
            Reduce::Max(axis) => x.max_keepdim(axis),
            Reduce::ArgMax(axis) => x.argmax_keepdim(axis).and_then(|places| places.to_dtype(x.dtype())),
            Reduce::ArgMin(axis) => x.argmin_keepdim(axis).and_then(|places| places.to_dtype(x.dtype())),
            Reduce::Var(axis) => x.var_keepdim(axis),
        };
        result.unwrap()
    }

    #[inline]
    fn product(&self, y: &Self) -> Self {
        for_matmul(self).matmul(&for_matmul(y)).unwrap()
    }

    fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        self.i((rows, columns)).unwrap()
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        self.narrow(axis, range.start, range.len()).unwrap()
    }

    fn permuted(&self, order: &[usize]) -> Self {
        self.permute(order).unwrap()
    }
}
