//! Systems of equations, inverses and ranks.

use pyo3::prelude::*;
use strida::linalg::{self, LeastSquares, Side, Tolerance, Transpose, Triangle, Triangular};
use strida::{Arg, Kind, Tensor};

use super::factoring;
use crate::add_functions;
use crate::arguments::choose;
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::{ArrayLike, operand};
use crate::tuple::NamedTuple;

/// The `x` for which `x1 @ x = x2`. A singular matrix raises `LinAlgError`.
///
/// `x2` is one vector if it has one axis, and otherwise a batch of matrices.
#[pyfunction(signature = (x1, x2, /))]
fn solve(py: Python<'_>, x1: ArrayLike<'_>, x2: ArrayLike<'_>) -> Result<Py<Array>> {
    let (a, b) = (x1.read(), x2.read());
    Array::compute(py, solving(&a, &b), || linalg::solve(&a, &b))
}

/// Like `solve`, reading only the upper or `lower` triangle of `a`, and with `unit_diagonal` not its diagonal.
///
/// `trans` is "N", "T" to transpose `a` first, or "C" to conjugate it too. Without `left`, the system is `x @ a = b`.
#[pyfunction(signature = (a, b, /, *, lower=false, trans="N", unit_diagonal=false, left=true))]
fn solve_triangular(
    py: Python<'_>,
    a: ArrayLike<'_>,
    b: ArrayLike<'_>,
    lower: bool,
    trans: &str,
    unit_diagonal: bool,
    left: bool,
) -> Result<Py<Array>> {
    const NAME: &str = "solve_triangular";
    let transposes = [("N", Transpose::None), ("T", Transpose::Transpose), ("C", Transpose::Adjoint)];
    let form = Triangular {
        triangle: if lower { Triangle::Lower } else { Triangle::Upper },
        side: if left { Side::Left } else { Side::Right },
        transpose: choose(NAME, "trans", trans, transposes)?,
        unit_diagonal,
    };
    let (a, b) = (a.read(), b.read());
    Array::compute(py, solving(&a, &b), || linalg::triangular_solve(&a, &b, form).map_err(|error| error.during(NAME)))
}

/// The inverse. A singular matrix raises `LinAlgError`.
#[pyfunction(signature = (x, /))]
fn inv(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map_matrices(py, linalg::inv)
}

/// The named tuple `(solution, residuals, rank, singular_values)` for the shortest `x` that brings `a @ x` nearest `b`.
///
/// Singular values up to `rcond` times the largest count as zero: see `matrix_rank`. `residuals` has the squared length
/// of each column of `b - a @ x`, whatever the shape and rank of `a`.
#[pyfunction(signature = (a, b, /, rcond=None))]
fn lstsq<'py>(py: Python<'py>, a: ArrayLike<'py>, b: ArrayLike<'py>, rcond: Option<f64>) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("LstsqResult", "solution residuals rank singular_values");
    // NumPy's users ask for the machine's precision with −1.
    let tolerance = rcond.filter(|&rcond| rcond != -1.0).map_or(Tolerance::Rounding, Tolerance::Relative);
    let (a, b) = (a.read(), b.read());
    let LeastSquares { solution, residuals, rank, singular_values } =
        solving(&a, &b).run(py, || linalg::lstsq(&a, &b, tolerance))?;
    RESULT.of_tensors(py, [solution, residuals, rank, singular_values])
}

/// The pseudo-inverse. Singular values up to `rtol` times the largest count as zero: see `matrix_rank`.
#[pyfunction(signature = (x, /, *, rtol=None))]
fn pinv(py: Python<'_>, x: ArrayLike<'_>, rtol: Option<&Bound<'_, PyAny>>) -> Result<Py<Array>> {
    let mut slot = None;
    let tolerance = tolerance("pinv", &x, rtol, &mut slot)?;
    x.map_matrices(py, |x| linalg::pinv(x, tolerance))
}

/// The `int64` number of singular values above `rtol` times the largest.
///
/// `rtol` is a number, or one for each matrix. The default is the longer side times the machine epsilon.
#[pyfunction(signature = (x, /, *, rtol=None))]
fn matrix_rank(py: Python<'_>, x: ArrayLike<'_>, rtol: Option<&Bound<'_, PyAny>>) -> Result<Py<Array>> {
    let mut slot = None;
    let tolerance = tolerance("matrix_rank", &x, rtol, &mut slot)?;
    x.map_matrices(py, |x| linalg::matrix_rank(x, tolerance))
}

/// `rtol` as a tolerance. An array is put in `slot`.
fn tolerance<'a>(
    operation: &'static str,
    x: &Array,
    rtol: Option<&Bound<'_, PyAny>>,
    slot: &'a mut Option<Tensor>,
) -> Result<Tolerance<'a>> {
    Ok(match rtol.map(|rtol| operand(rtol, slot, || x.home(), || true)).transpose()? {
        None => Tolerance::Rounding,
        Some(Arg::Tensor(fractions)) => Tolerance::PerMatrix(fractions),
        Some(Arg::Scalar(fraction)) if fraction.kind() != Kind::Complex => Tolerance::Relative(fraction.to_f64()),
        Some(Arg::Scalar(_)) => refuse!(DType, operation, "expected `rtol` to be real"),
    })
}

#[inline]
fn solving(a: &Tensor, b: &Tensor) -> Work {
    factoring(a).max(product_work(a, b))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; inv, lstsq, matrix_rank, pinv, solve, solve_triangular);
    Ok(())
}
