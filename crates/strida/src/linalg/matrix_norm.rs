//! Norms of matrices, and condition numbers. NaN in a matrix gives NaN, never an error.

use strida_core::Result;
use strida_core::layout::resolve_axis;
use strida_core::op::linalg::{Linalg, Triangle, Triangular};

use super::call::call;
use super::norm::{euclidean, largest};
use super::range::Scaled;
use super::solve::substitute;
use super::{diagonal, svdvals, triangular_solve};
use crate::{Tensor, TensorResult};

/// A measure of a matrix. The three that take a minimum are NumPy's negative orders, and are not true norms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MatrixNorm {
    /// The Euclidean length of all the elements.
    #[default]
    Frobenius,
    /// The sum of the singular values.
    Nuclear,
    /// Order 2: the largest singular value.
    Spectral,
    /// Order −2: the smallest singular value.
    MinSingular,
    /// Order 1: the largest sum of the absolute values in a column.
    MaxColumn,
    /// Order −1: the smallest such sum.
    MinColumn,
    /// Order ∞: the largest sum of the absolute values in a row.
    MaxRow,
    /// Order −∞: the smallest such sum.
    MinRow,
}

/// Where the matrices are for [`matrix_norm_over`]. The default is the last two axes, which the result lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixAxes {
    /// The axis that counts rows.
    pub rows: isize,
    /// The axis that counts columns.
    pub columns: isize,
    /// Whether the two remain in the result, with one element each.
    pub keepdims: bool,
}

impl Default for MatrixAxes {
    fn default() -> MatrixAxes {
        MatrixAxes { rows: -2, columns: -1, keepdims: false }
    }
}

/// The `norm` of each matrix, which is real.
pub fn matrix_norm(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    matrix_norm_over(a, norm, MatrixAxes::default())
}

/// [`matrix_norm`] of the matrices on any two `axes`.
pub fn matrix_norm_over(a: &Tensor, norm: MatrixNorm, axes: MatrixAxes) -> Result<Tensor> {
    const NAME: &str = "matrix_norm";
    call(NAME, [a], |[a]| {
        a.matrices()?;
        let norms = measure(&a.move_axes([axes.rows, axes.columns], [-2, -1])?, norm)?;
        if !axes.keepdims {
            return Ok(norms);
        }
        let (rows, columns) = (resolve_axis(NAME, axes.rows, a.rank())?, resolve_axis(NAME, axes.columns, a.rank())?);
        norms.unsqueeze(rows.min(columns) as isize).unsqueeze(rows.max(columns) as isize)
    })
}

/// The condition number: the `norm` of each matrix times that of its inverse, or ∞ if it has none.
///
/// With [`Spectral`](MatrixNorm::Spectral) and [`MinSingular`](MatrixNorm::MinSingular) it is the ratio of the extreme
/// singular values, and the matrix need not be square.
pub fn cond(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    call("cond", [a], |[a]| {
        let a = &Scaled::matrices(a)?.unit;
        let ratio = match norm {
            MatrixNorm::Spectral => from_singular_values(a, |s| s.max(-1)? / s.min(-1)),
            MatrixNorm::MinSingular => from_singular_values(a, |s| s.min(-1)? / s.max(-1)),
            _ => measure_inverse(a, norm)? * measure(a, norm),
        }?;
        ratio.isnan().logical_and(a.isnan().any([-2, -1]).logical_not()).select(f64::INFINITY, &ratio)
    })
}

/// The `norm` of the last two axes.
pub(super) fn measure(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    match norm {
        MatrixNorm::Frobenius => euclidean(a, &[-2, -1].into()),
        MatrixNorm::Nuclear => from_singular_values(a, |s| s.sum(-1)),
        MatrixNorm::Spectral => from_singular_values(a, |s| largest(s, -1)),
        MatrixNorm::MinSingular => from_singular_values(a, |s| s.min(-1)),
        MatrixNorm::MaxColumn => largest(&a.abs().sum(-2)?, -1),
        MatrixNorm::MinColumn => a.abs().sum(-2).min(-1),
        MatrixNorm::MaxRow => largest(&a.abs().sum(-1)?, -1),
        MatrixNorm::MinRow => a.abs().sum(-1).min(-1),
    }
}

/// What `reduce` makes of the singular values. A matrix that has none, since it is not finite, gives NaN or ∞.
fn from_singular_values(a: &Tensor, reduce: fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    a.matrices()?;
    let peak = largest(&a.abs()?, [-2, -1])?;
    let is_finite = peak.isfinite()?;
    is_finite.select(reduce(&svdvals(&is_finite.per_matrix().select(a, 0.0)?)?), peak)
}

/// The `norm` of the inverse, or ∞. No norm depends on the order of the columns, so U⁻¹ L⁻¹ stands for the inverse.
fn measure_inverse(a: &Tensor, norm: MatrixNorm) -> Result<Tensor> {
    let n = a.side()?;
    let ([factors, ..], identity) = (a.factors::<3>(Linalg::Lu)?, a.identity(n, n)?);
    let is_singular = diagonal(&factors, 0).equal(0.0).any(-1)?;
    let factors = is_singular.per_matrix().select(&identity, factors)?;
    let lower = triangular_solve(&factors, &identity, Triangular { unit_diagonal: true, ..Triangular::default() })?;
    is_singular.select(f64::INFINITY, measure(&substitute(&factors, Triangle::Upper, &lower)?, norm))
}
