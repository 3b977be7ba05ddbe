//! Factorisations, singular values and eigenvalues.

use pyo3::prelude::*;
use strida::Tensor;
use strida::linalg::{self, Eigen, Extent, Lu, Qr, Svd, Triangle, TruncatedSvd, Truncation};

use crate::add_functions;
use crate::arguments::{Integers, choose, count};
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::tuple::NamedTuple;

static QR: NamedTuple = NamedTuple::new("QRResult", "Q R");

/// The lower `L` of `x = L @ L.H`, or the `upper` `U` of `x = U.H @ U`. Only that triangle of `x` is read.
///
/// A matrix that is not positive definite raises `LinAlgError`.
#[pyfunction(signature = (x, /, *, upper=false))]
fn cholesky(py: Python<'_>, x: ArrayLike<'_>, upper: bool) -> Result<Py<Array>> {
    x.map_matrices(py, |x| linalg::cholesky(x, if upper { Triangle::Upper } else { Triangle::Lower }))
}

/// The named tuple `(P, L, U, parity)`, for which `P @ x = L @ U` and `parity` is the determinant of `P`.
///
/// A singular matrix has factors too.
#[pyfunction(signature = (x, /))]
fn lu<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("LUResult", "P L U parity");
    let Lu { p, l, u, parity } = x.factor(py, linalg::lu)?;
    RESULT.of_tensors(py, [p, l, u, parity])
}

/// The named tuple `(Q, R)`, for which `x = Q @ R`, `Q` has orthonormal columns and `R` is upper triangular.
///
/// `mode` is "reduced", or "complete" for a square `Q`, or "r" for the reduced `R` alone.
#[pyfunction(signature = (x, /, mode="reduced"))]
fn qr<'py>(py: Python<'py>, x: ArrayLike<'py>, mode: &str) -> Result<Bound<'py, PyAny>> {
    let modes = [("reduced", Some(Extent::Thin)), ("complete", Some(Extent::Full)), ("r", None)];
    let Some(extent) = choose("qr", "mode", mode, modes)? else {
        return Ok(x.map_matrices(py, linalg::qr_r)?.into_bound(py).into_any());
    };
    let Qr { q, r } = x.factor(py, |x| linalg::qr(x, extent))?;
    QR.of_tensors(py, [q, r])
}

/// The named tuple `(U, S, Vh)`, for which `x = U @ diag(S) @ Vh` and the real `S` descends.
///
/// With `full_matrices`, `U` and `Vh` are square. Without `compute_uv`, the result is `S` alone.
#[pyfunction(signature = (x, /, full_matrices=true, compute_uv=true))]
fn svd<'py>(py: Python<'py>, x: ArrayLike<'py>, full_matrices: bool, compute_uv: bool) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("SVDResult", "U S Vh");
    if !compute_uv {
        let values = x.map_matrices(py, |x| linalg::svdvals(x).map_err(|error| error.during("svd")))?;
        return Ok(values.into_bound(py).into_any());
    }
    let Svd { u, s, vh } = x.factor(py, |x| linalg::svd(x, if full_matrices { Extent::Full } else { Extent::Thin }))?;
    RESULT.of_tensors(py, [u, s, vh])
}

/// The singular values, descending.
#[pyfunction(signature = (x, /))]
fn svdvals(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map_matrices(py, linalg::svdvals)
}

/// The named tuple `(eigenvalues, eigenvectors)` of a Hermitian matrix: ascending reals, and orthonormal columns.
///
/// Only the lower triangle is read, or the upper if `UPLO` is "U".
#[pyfunction(signature = (x, /, UPLO="L"))]
#[expect(non_snake_case, reason = "NumPy's name")]
fn eigh<'py>(py: Python<'py>, x: ArrayLike<'py>, UPLO: &str) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("EighResult", "eigenvalues eigenvectors");
    let triangle = triangle("eigh", UPLO)?;
    let Eigen { values, vectors } = x.factor(py, |x| linalg::eigh(x, triangle))?;
    RESULT.of_tensors(py, [values, vectors])
}

/// The eigenvalues that `eigh` gives, without the cost of the vectors.
#[pyfunction(signature = (x, /, UPLO="L"))]
#[expect(non_snake_case, reason = "NumPy's name")]
fn eigvalsh(py: Python<'_>, x: ArrayLike<'_>, UPLO: &str) -> Result<Py<Array>> {
    let triangle = triangle("eigvalsh", UPLO)?;
    x.map_matrices(py, |x| linalg::eigvalsh(x, triangle))
}

/// The named tuple `(eigenvalues, eigenvectors)` of any square matrix, with the vectors as columns of unit length.
///
/// Both are always complex, and in no particular order.
#[pyfunction(signature = (x, /))]
fn eig<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("EigResult", "eigenvalues eigenvectors");
    let Eigen { values, vectors } = x.factor(py, linalg::eig)?;
    RESULT.of_tensors(py, [values, vectors])
}

/// The eigenvalues that `eig` gives, without the cost of the vectors.
#[pyfunction(signature = (x, /))]
fn eigvals(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map_matrices(py, linalg::eigvals)
}

/// The named tuple `(Q, R)` of `x` as one matrix, whose rows are `left_axes` and whose columns are the other axes.
///
/// `Q` has the left axes in the order given, and then a new axis. `R` has that axis, and then the others in order.
#[pyfunction(signature = (x, left_axes, /))]
fn qr_split<'py>(py: Python<'py>, x: ArrayLike<'py>, left_axes: Integers) -> Result<Bound<'py, PyAny>> {
    let x = x.read();
    let Qr { q, r } = splitting(&x).run(py, || linalg::qr_split(&x, &*left_axes))?;
    QR.of_tensors(py, [q, r])
}

/// The named tuple `(U, S, Vh, discarded)`: the truncated SVD of `x`, with its axes split as in `qr_split`.
///
/// `discarded` is the sum of the squares of the singular values that were dropped, over that of all. As many are
/// dropped as leave it at most `cutoff`, and more if over `max_rank` would remain. One is always kept, and `S` is not
/// rescaled.
#[pyfunction(signature = (x, left_axes, /, *, max_rank=None, cutoff=None))]
fn svd_split<'py>(
    py: Python<'py>,
    x: ArrayLike<'py>,
    left_axes: Integers,
    max_rank: Option<isize>,
    cutoff: Option<f64>,
) -> Result<Bound<'py, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("TruncatedSVDResult", "U S Vh discarded");
    let (x, max_rank) = (x.read(), max_rank.map(|rank| count("svd_split", "max_rank", rank)).transpose()?);
    let job = || linalg::svd_split(&x, &*left_axes, Truncation { max_rank, cutoff });
    let TruncatedSvd { u, s, vh, discarded } = splitting(&x).run(py, job)?;
    RESULT.of_tensors(py, [u, s, vh, discarded])
}

/// The work of factoring `x` if it is split into a square, which is the most.
fn splitting(x: &Tensor) -> Work {
    Work::reading(x).times(Work(x.len().isqrt()))
}

fn triangle(operation: &'static str, letter: &str) -> Result<Triangle> {
    choose(operation, "UPLO", letter, [("L", Triangle::Lower), ("U", Triangle::Upper)])
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; cholesky, eig, eigh, eigvals, eigvalsh, lu, qr, qr_split, svd, svd_split, svdvals);
    Ok(())
}
