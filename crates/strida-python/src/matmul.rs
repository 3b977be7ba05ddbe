//! Matrix products.

use pyo3::prelude::*;
use strida::Tensor;

use crate::add_functions;
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;

/// Roughly how many multiply-adds in a product take as long as one element of an elementwise operation.
const MULTIPLY_ADDS_PER_ELEMENT: usize = 8;

/// The matrix product over the last two axes, with the axes before them broadcast.
///
/// A vector acts as a row on the left and as a column on the right.
#[pyfunction(signature = (x, y, /))]
fn matmul(py: Python<'_>, x: ArrayLike<'_>, y: ArrayLike<'_>) -> Result<Py<Array>> {
    x.matmul(py, &y)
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
    let inner = x.shape().last().map_or(1, |&len| len.max(1));
    let (left, right) = (Work::reading(x), Work::reading(y));
    Work(left.0.saturating_mul(right.0) / MULTIPLY_ADDS_PER_ELEMENT / inner).max(left).max(right)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; matmul);
    Ok(())
}
