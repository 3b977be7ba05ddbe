//! New tensors, on the default device.

use strida::{DType, Scalar, Tensor};

use crate::argument::Shape;
use crate::call::operations;
use crate::work::{MOVE, Work};

operations! {
    zeros(shape: Shape, dtype: DType) [Work::filling(&shape, MOVE)] => Tensor::zeros(&shape, dtype);
    ones(shape: Shape, dtype: DType) [Work::filling(&shape, MOVE)] => Tensor::ones(&shape, dtype);
    full(shape: Shape, value: Scalar, dtype: DType) [Work::filling(&shape, MOVE)] => Tensor::full(&shape, value, dtype);
    eye(size: usize, dtype: DType) [Work::filling(&[size, size], MOVE)] => Tensor::eye(size, dtype);
    arange(start: Scalar, stop: Scalar, step: Scalar, dtype: DType)
        [Work::filling(&[((stop.to_f64() - start.to_f64()) / step.to_f64()) as usize], MOVE)]
        => Tensor::arange(start, stop, step, dtype);
}
