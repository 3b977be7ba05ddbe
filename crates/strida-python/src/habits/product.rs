//! NumPy's products, and the trace.

use pyo3::prelude::*;
use strida::{Tensor, linalg};

use super::pair;
use crate::add_functions;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::ArrayLike;

/// A row is a product's documentation, its name, its work, and the function that computes it.
macro_rules! products {
    ($($(#[$doc:meta])* $name:ident $work:ident $product:path,)*) => {$(
        $(#[$doc])*
        #[pyfunction(signature = (a, b, /))]
        fn $name(a: &Bound<'_, PyAny>, b: &Bound<'_, PyAny>) -> Result<Py<Array>> {
            let (x, y) = pair(a, b)?;
            Array::compute(a.py(), $work(&x, &y), || $product(&x, &y))
        }
    )*};
}

products! {
    /// Sums over the last axis of `a` and the last but one of `b`, or its only one. A number just multiplies.
    dot product_work Tensor::dot,
    /// Sums over the last axis of each. A number just multiplies.
    inner product_work Tensor::inner,
    /// The dot product of the conjugate of `a` and `b`, both flattened.
    vdot product_work Tensor::vdot,
    /// The matrix of the products of each element of `a` with each of `b`, both flattened.
    outer every_pair Tensor::outer,
    /// The Kronecker product: a block for each element of `a`, which is `b` times that element.
    kron every_pair kron_of_all_axes,
}

/// Unlike [`linalg::kron`], it multiplies the lengths of the leading axes too, by giving each operand its own of each pair.
fn kron_of_all_axes(x: &Tensor, y: &Tensor) -> strida::Result<Tensor> {
    if x.rank().min(y.rank()) <= 2 {
        return linalg::kron(x, y);
    }
    let rank = x.rank().max(y.rank());
    let [first, second] = [x, y].map(|x| [&vec![1; rank - x.rank()], x.shape()].concat());
    let spread = |x: &Tensor, shape: &[usize], pair: fn(usize) -> [usize; 2]| {
        let (leading, matrix) = shape.split_at(rank - 2);
        x.reshape(leading.iter().flat_map(|&len| pair(len)).chain(matrix.iter().copied()).collect::<Vec<_>>())
    };
    let shape: Vec<_> = first.iter().zip(&second).map(|(a, b)| a.saturating_mul(*b)).collect();
    linalg::kron(&spread(x, &first, |len| [len, 1])?, &spread(y, &second, |len| [1, len])?)?.reshape(shape)
}

fn every_pair(x: &Tensor, y: &Tensor) -> Work {
    Work::reading(x).times(Work::reading(y))
}

/// The sum of what `diagonal` gives, over its last axis.
#[pyfunction(signature = (x, /, offset=0, axis1=0, axis2=1, dtype=None))]
fn trace(
    py: Python<'_>,
    x: ArrayLike<'_>,
    offset: isize,
    axis1: isize,
    axis2: isize,
    dtype: Option<DTypeLike>,
) -> Result<Py<Array>> {
    x.trace(py, offset, axis1, axis2, dtype)
}

#[pymethods]
impl Array {
    /// See `strida.dot`.
    #[pyo3(signature = (b, /))]
    fn dot(slf: &Bound<'_, Self>, b: &Bound<'_, PyAny>) -> Result<Py<Array>> {
        dot(slf, b)
    }

    /// See `strida.trace`.
    #[pyo3(signature = (offset=0, axis1=0, axis2=1, dtype=None))]
    fn trace(
        &self,
        py: Python<'_>,
        offset: isize,
        axis1: isize,
        axis2: isize,
        dtype: Option<DTypeLike>,
    ) -> Result<Py<Array>> {
        let last = crate::arguments::Integers([-1].into_iter().collect());
        Array::sum(self.diagonal(py, offset, axis1, axis2)?.bind(py), py, Some(last), dtype, false)
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; dot, inner, kron, outer, trace, vdot);
    Ok(())
}
