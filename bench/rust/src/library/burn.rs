//! Burn's Flex backend, with SIMD and threads. Its operations take their operands, and write over those that they own.

use std::borrow::Cow;
use std::ops::Range;

use burn_tensor::{DType, Device, Tensor, TensorData};

use crate::array::{self, Binary, Reduce, Unary};
use crate::input::{Input, Precision};

impl<const D: usize> array::Tensor for Tensor<D> {
    fn load(input: &Input) -> Self {
        let dtype = if input.precision == Precision::F32 { DType::F32 } else { DType::F64 };
        Tensor::from_data(TensorData::new(input.values(), input.shape.clone()), (&Device::flex(), dtype))
    }

    fn values(&self) -> Vec<f64> {
        self.to_data().iter().collect()
    }

    #[inline]
    fn binary(op: Binary, x: Cow<Self>, y: Cow<Self>) -> Self {
        let (x, y) = (x.into_owned(), y.into_owned());
        match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
        }
    }

    #[inline]
    fn scalar(op: Binary, x: Cow<Self>, y: f64) -> Self {
        let x = x.into_owned();
        match op {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
        }
    }

    #[inline]
    fn unary(op: Unary, x: Cow<Self>) -> Self {
        let x = x.into_owned();
        match op {
            Unary::Square => x.square(),
            Unary::Sqrt => x.sqrt(),
            Unary::Recip => x.recip(),
            Unary::Exp => x.exp(),
            Unary::Sin => x.sin(),
            Unary::Cos => x.cos(),
            Unary::Tanh => x.tanh(),
            Unary::Transpose => x.swap_dims(0, 1),
            Unary::Flatten => x.flatten::<1>(0, D - 1).unsqueeze(),
        }
    }

    #[inline]
    fn reduce(op: Reduce, x: Cow<Self>) -> Self {
        let x = x.into_owned();
        match op {
            Reduce::SumAll => x.sum().unsqueeze(),
            Reduce::Sum(axis) => x.sum_dim(axis),
            Reduce::Max(axis) => x.max_dim(axis),
            Reduce::ArgMax(axis) => x.argmax(axis).float(),
            Reduce::ArgMin(axis) => x.argmin(axis).float(),
            Reduce::Var(axis) => x.var(axis),
        }
    }

    #[inline]
    fn product(&self, y: &Self) -> Self {
        self.clone().matmul(y.clone())
    }

    fn window(&self, rows: Range<usize>, columns: Range<usize>) -> Self {
        self.clone().slice([rows, columns])
    }

    fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        self.clone().narrow(axis, range.start, range.len())
    }

    fn permuted(&self, order: &[usize]) -> Self {
        self.clone().permute(std::array::from_fn::<_, D, _>(|axis| order[axis] as isize))
    }
}
