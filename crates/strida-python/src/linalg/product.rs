//! Products of vectors and matrices, powers and the exponential.

use pyo3::prelude::*;
use strida::{Arg, linalg};

use crate::add_functions;
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;

/// The product of `n` copies of each square matrix. Integers stay integers, and wrap.
///
/// A negative `n` takes the inverse first. Then integers give `float64`, and a singular matrix raises `LinAlgError`.
#[pyfunction(signature = (x, n, /))]
fn matrix_power(py: Python<'_>, x: ArrayLike<'_>, n: i64) -> Result<Py<Array>> {
    x.map_matrices(py, |x| linalg::matrix_power(x, n))
}

/// The exponential of each square matrix.
#[pyfunction(signature = (x, /))]
fn expm(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map_matrices(py, linalg::expm)
}

/// The Kronecker product of each pair of matrices: the blocks `x1[i, j] * x2`. A vector acts as a row.
///
/// Axes before the last two are a batch, and broadcast, whereas `numpy.kron` multiplies their lengths too.
#[pyfunction(signature = (x1, x2, /))]
fn kron(py: Python<'_>, x1: ArrayLike<'_>, x2: ArrayLike<'_>) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    Array::compute(py, Work::reading(&a).times(Work::reading(&b)), || linalg::kron(&a, &b))
}

/// The matrix of the products `x1[i] * x2[j]` of two vectors.
#[pyfunction(signature = (x1, x2, /))]
fn outer(py: Python<'_>, x1: ArrayLike<'_>, x2: ArrayLike<'_>) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    Array::compute(py, Work::reading(&a).times(Work::reading(&b)), || linalg::outer(&a, &b))
}

/// The cross products of the vectors of three elements along `axis`. The other axes broadcast.
#[pyfunction(signature = (x1, x2, /, *, axis=-1))]
#[pyo3(text_signature = "(x1, x2, /, *, axis=-1)")]
fn cross(py: Python<'_>, x1: ArrayLike<'_>, x2: ArrayLike<'_>, axis: isize) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    Array::compute(py, Work::combining([Arg::Tensor(&a), Arg::Tensor(&b)]), || linalg::cross(&a, &b, axis))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; cross, expm, kron, matrix_power, outer);
    Ok(())
}
