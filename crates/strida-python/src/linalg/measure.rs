//! Numbers that describe a vector or a matrix: norms, condition numbers, determinants and traces.

use pyo3::prelude::*;
use pyo3::types::PyString;
use strida::linalg::{self, LogDet, MatrixAxes, MatrixNorm};
use strida::{Tensor, TensorResult};

use super::factoring;
use crate::arguments::{Integers, choose};
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::tuple::NamedTuple;
use crate::{add_functions, reduce};

/// `sum(abs(x) ** ord) ** (1 / ord)` over `axis`, with no needless overflow or underflow.
///
/// Order `inf` gives the largest absolute value, `-inf` the smallest, and 0 the number of elements that are not zero.
#[pyfunction(signature = (x, /, *, axis=None, keepdims=false, ord=2.0))]
#[pyo3(text_signature = "(x, /, *, axis=None, keepdims=False, ord=2)")]
fn vector_norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    axis: Option<Integers>,
    keepdims: bool,
    #[pyo3(from_py_with = crate::number::setting)] ord: f64,
) -> Result<Py<Array>> {
    x.map(py, |x| linalg::vector_norm(x, ord, reduce::axes(axis, keepdims)))
}

/// The norm of each matrix: "fro" for Frobenius's, or "nuc" for the sum of the singular values.
///
/// Orders 1, 2 and `inf` give the largest column sum, singular value and row sum, and their negatives the smallest.
#[pyfunction(signature = (x, /, *, keepdims=false, ord=None))]
#[pyo3(text_signature = "(x, /, *, keepdims=False, ord='fro')")]
fn matrix_norm(py: Python<'_>, x: ArrayLike<'_>, keepdims: bool, ord: Option<&Bound<'_, PyAny>>) -> Result<Py<Array>> {
    of_matrices(py, "matrix_norm", &x.read(), ord, MatrixAxes { keepdims, ..MatrixAxes::default() })
}

/// NumPy's norm: `vector_norm` over one axis, or `matrix_norm` over two.
///
/// With neither `ord` nor `axis`, it is the Euclidean length of all the elements.
#[pyfunction(signature = (x, /, ord=None, axis=None, keepdims=false))]
fn norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    ord: Option<&Bound<'_, PyAny>>,
    axis: Option<Integers>,
    keepdims: bool,
) -> Result<Py<Array>> {
    const NAME: &str = "norm";
    let x = x.read();
    let of_vectors = |order, axis| {
        let job = || linalg::vector_norm(&x, order, reduce::axes(axis, keepdims)).map_err(|error| error.during(NAME));
        Array::compute(py, Work::reading(&x), job)
    };
    if ord.is_none() && axis.is_none() {
        return of_vectors(2.0, None);
    }
    let axes = Integers::or_all(axis, x.rank());
    match (&*axes, ord) {
        (&[rows, columns], _) => of_matrices(py, NAME, &x, ord, MatrixAxes { rows, columns, keepdims }),
        ([_], Some(ord)) if ord.is_instance_of::<PyString>() => {
            refuse!(Value, NAME, "expected the order of a vector's norm to be a number, not {ord:?}")
        }
        ([_], _) => of_vectors(ord.map_or(Ok(2.0), crate::number::setting)?, Some(axes)),
        _ => refuse!(Shape, NAME, "expected one axis or two, not {}", axes.len()),
    }
}

/// The condition number in the `matrix_norm` of order `p`, which is 2 by default. A singular matrix gives infinity.
#[pyfunction(signature = (x, /, p=None))]
fn cond(py: Python<'_>, x: ArrayLike<'_>, p: Option<&Bound<'_, PyAny>>) -> Result<Py<Array>> {
    let norm = p.map_or(Ok(MatrixNorm::Spectral), |p| named_norm("cond", "p", p))?;
    x.map_matrices(py, |x| linalg::cond(x, norm))
}

/// The determinant. It overflows or underflows only if its own value is out of range.
#[pyfunction(signature = (x, /))]
fn det(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map_matrices(py, linalg::det)
}

/// The named tuple `(sign, logabsdet)`, for which the determinant is `sign * exp(logabsdet)`.
///
/// A singular matrix gives `(0, -inf)`.
#[pyfunction(signature = (x, /))]
fn slogdet<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("SlogdetResult", "sign logabsdet");
    let LogDet { sign, log_abs } = x.factor(py, linalg::slogdet)?;
    RESULT.of_tensors(py, [sign, log_abs])
}

/// The view of the diagonal of each matrix that is `offset` places above the main one.
#[pyfunction(signature = (x, /, *, offset=0))]
fn diagonal(py: Python<'_>, x: ArrayLike<'_>, offset: isize) -> Result<Py<Array>> {
    x.viewed(py, "diagonal", |layout| layout.diagonal(-2, -1, offset))
}

/// The sum of each `diagonal`, with its elements cast to `dtype`. Without one, integers and bools widen to 64 bits.
#[pyfunction(signature = (x, /, *, offset=0, dtype=None))]
fn trace(py: Python<'_>, x: ArrayLike<'_>, offset: isize, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
    x.map(py, |x| match dtype {
        None => linalg::trace(x, offset),
        Some(dtype) => linalg::diagonal(x, offset).sum_as(-1, dtype.0).map_err(|error| error.during("trace")),
    })
}

fn of_matrices(
    py: Python<'_>,
    operation: &'static str,
    x: &Tensor,
    ord: Option<&Bound<'_, PyAny>>,
    axes: MatrixAxes,
) -> Result<Py<Array>> {
    let norm = ord.map_or(Ok(MatrixNorm::Frobenius), |ord| named_norm(operation, "ord", ord))?;
    let iterates = matches!(norm, MatrixNorm::Nuclear | MatrixNorm::Spectral | MatrixNorm::MinSingular);
    let work = if iterates { factoring(x) } else { Work::reading(x) };
    Array::compute(py, work, || linalg::matrix_norm_over(x, norm, axes).map_err(|error| error.during(operation)))
}

fn named_norm(operation: &'static str, parameter: &str, order: &Bound<'_, PyAny>) -> Result<MatrixNorm> {
    if let Ok(name) = order.cast::<PyString>() {
        let names = [("fro", MatrixNorm::Frobenius), ("nuc", MatrixNorm::Nuclear)];
        return choose(operation, parameter, name.to_str()?, names);
    }
    Ok(match order.extract::<f64>()? {
        1.0 => MatrixNorm::MaxColumn,
        -1.0 => MatrixNorm::MinColumn,
        2.0 => MatrixNorm::Spectral,
        -2.0 => MatrixNorm::MinSingular,
        f64::INFINITY => MatrixNorm::MaxRow,
        f64::NEG_INFINITY => MatrixNorm::MinRow,
        other => {
            refuse!(Value, operation, "expected `{parameter}` to be ±1, ±2, ±inf, \"fro\" or \"nuc\", not {other}")
        }
    })
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; cond, det, diagonal, matrix_norm, norm, slogdet, trace, vector_norm);
    Ok(())
}
