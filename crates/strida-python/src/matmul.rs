//! Matrix products.

use pyo3::prelude::*;
use strida::Tensor;

use crate::add_functions;
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::quantized::MaybeQuantized::{self, Plain, Quantized};

/// Roughly how many multiply-adds in a product take as long as one element of an elementwise operation.
pub(crate) const MULTIPLY_ADDS_PER_ELEMENT: usize = 8;

/// The matrix product over the last two axes, with the axes before them broadcast.
///
/// A vector acts as a row on the left and as a column on the right. One of the factors may be quantised.
#[pyfunction(signature = (x, y, /))]
fn matmul(py: Python<'_>, x: MaybeQuantized<'_>, y: MaybeQuantized<'_>) -> Result<Py<Array>> {
    match (x, y) {
        (Plain(x), Plain(y)) => x.matmul(py, &y),
        (Plain(x), Quantized(y)) => y.get().multiply_left(py, &x),
        (Quantized(x), Plain(y)) => x.get().multiply_right(py, &y),
        (Quantized(x), Quantized(y)) => {
            refuse!(DType, "matmul", "only one factor may be quantised: {} @ {}", x.get().0, y.get().0)
        }
    }
}

impl Array {
    pub(crate) fn matmul(&self, py: Python<'_>, other: &Array) -> Result<Py<Array>> {
        let (x, y) = (self.read(), other.read());
        Array::compute(py, product_work(&x, &y), || x.matmul(&y))
    }
}

/// An upper bound, which is reached unless both operands are batched along the same axes.
#[inline]
pub(crate) fn product_work(x: &Tensor, y: &Tensor) -> Work {
    work_of_product(x.shape(), Work::reading(x), Work::reading(y))
}

/// The same, from the shape of the left factor and the work of reading each.
#[inline]
pub(crate) fn work_of_product(left_shape: &[usize], left: Work, right: Work) -> Work {
    let inner = left_shape.last().map_or(1, |&len| len.max(1));
    Work(left.0.saturating_mul(right.0) / MULTIPLY_ADDS_PER_ELEMENT / inner).max(left).max(right)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; matmul);
    Ok(())
}
