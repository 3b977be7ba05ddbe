//! Systems of equations, and inverses.

use pyo3::prelude::*;
use strida::Tensor;
use strida::linalg::{self, Side, Transpose, Triangle, Triangular};

use super::factoring;
use crate::add_functions;
use crate::arguments::choose;
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::ArrayLike;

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

#[inline]
fn solving(a: &Tensor, b: &Tensor) -> Work {
    factoring(a).max(product_work(a, b))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; inv, solve, solve_triangular);
    Ok(())
}
