//! Systems of any shape and rank. Singular values decide the rank, and those within a tolerance of zero count as zero.

use strida_core::layout::broadcast_shapes;
use strida_core::op::linalg::Triangle;
use strida_core::{Kind, Result, error};

use super::call::call;
use super::range::Scaled;
use super::solve::substitute;
use super::{Extent, Qr, Svd, adjoint, diagonal, peek, qr, qr_r, svd, svdvals};
use crate::{Precision, Tensor, TensorResult, concat, with_pullback};

/// The fraction of the largest singular value up to which the others count as zero.
#[derive(Clone, Copy, Debug, Default)]
pub enum Tolerance<'a> {
    /// The longer side of the matrix times the machine epsilon of the dtype that it is computed in.
    #[default]
    Rounding,
    /// This fraction, which is not negative.
    Relative(f64),
    /// A fraction for each matrix, which broadcasts to the batch.
    PerMatrix(&'a Tensor),
}

impl Tolerance<'_> {
    fn check(fraction: f64) -> Result<f64> {
        let refusal = || error!(Value, "tolerance", "expected a tolerance that is not negative, but it is {fraction}");
        (fraction >= 0.0).then_some(fraction).ok_or_else(refusal)
    }

    /// Which of `s`, the singular values of `a`, are above the tolerance.
    fn keeps(self, a: &Tensor, s: &Tensor) -> Result<Tensor> {
        let (batch, m, n) = a.matrices()?;
        let largest = s.narrow(-1, 0, m.min(n).min(1));
        s.greater(match self {
            Tolerance::Rounding => largest * (m.max(n) as f64 * Precision::of(s.dtype).epsilon),
            Tolerance::Relative(fraction) => largest * Tolerance::check(fraction)?,
            Tolerance::PerMatrix(fractions) if fractions.dtype.kind() == Kind::Complex => {
                Err(error!(DType, "tolerance", "expected real tolerances"))
            }
            Tolerance::PerMatrix(fractions) => {
                if fractions.greater_equal(0).logical_not()?.any_unusual()? {
                    Tolerance::check(peek::extremes(fractions)?.0)?;
                }
                largest * fractions.cast(s.dtype).broadcast_to(batch).unsqueeze(-1)
            }
        })
    }
}

/// What [`lstsq`] found.
#[derive(Clone, Debug)]
pub struct LeastSquares {
    /// The shortest `x` among those that bring `a x` nearest to `b`.
    pub solution: Tensor,
    /// The squared length of each column of `b - a x`, where a vector is one column.
    pub residuals: Tensor,
    /// The rank of `a`, as `i64`.
    pub rank: Tensor,
    /// The singular values of `a`, descending.
    pub singular_values: Tensor,
}

/// The number of singular values above the `tolerance`, as `i64`.
pub fn matrix_rank(a: &Tensor, tolerance: Tolerance<'_>) -> Result<Tensor> {
    call("matrix_rank", [a], |[a]| tolerance.keeps(a, &svdvals(&Scaled::matrices(a)?.unit)?).sum(-1))
}

/// The Moore–Penrose pseudo-inverse.
pub fn pinv(a: &Tensor, tolerance: Tolerance<'_>) -> Result<Tensor> {
    call("pinv", [a], |[a]| pseudo_inverse(a.clone(), tolerance))
}

/// It has a derivative wherever its rank is constant, even if the singular vectors have none (Golub and Pereyra, 1973).
fn pseudo_inverse(a: Tensor, tolerance: Tolerance<'_>) -> Result<Tensor> {
    let by_svd = |a: Tensor| {
        let scaled = Scaled::matrices(&a)?;
        let factors = svd(&scaled.unit, Extent::Thin)?;
        scaled.restore(solve_by_svd(&factors, &tolerance.keeps(&a, &factors.s)?, &adjoint(&factors.u)?)?, -1.0)
    };
    with_pullback(a, by_svd, |a| {
        let p = pseudo_inverse(a.clone(), tolerance)?;
        let pull = move |p: &Tensor, g: Tensor| {
            // Every product has a side of the shorter length.
            let flip =
                |x: &Tensor| if a.shape()[a.rank() - 2] < a.shape()[a.rank() - 1] { adjoint(x) } else { Ok(x.clone()) };
            let [a, p, g] = [flip(&a)?, flip(p)?, flip(&g)?];
            let (ph, gh) = (adjoint(&p)?, adjoint(&g)?);
            let (left, right) = (gh.matmul(&p.matmul(&ph)?)?, ph.matmul(&p.matmul(&gh)?)?);
            let outside = (&left - a.matmul(&p.matmul(&left)?)).add(&right - right.matmul(&p.matmul(&a)?));
            flip(&(outside - ph.matmul(&g.matmul(&ph)?)?)?)
        };
        Ok((p.clone(), move |g| pull(&p, g)))
    })
}

/// The least-squares solution of `a x = b`, for `a` of any shape and rank.
///
/// `b` is one vector if it has one axis, and otherwise a batch of matrices.
pub fn lstsq(a: &Tensor, b: &Tensor, tolerance: Tolerance<'_>) -> Result<LeastSquares> {
    let [solution, residuals, rank, singular_values] = call("lstsq", [a, b], |[a, b]| {
        let columns = if b.rank() == 1 { b.unsqueeze(-1)? } else { b.clone() };
        columns.matrices()?;
        let (a, columns) = (Scaled::matrices(a)?, Scaled::new(&columns, &[-2])?);
        let [x, rank, s] = solve_columns(&a.unit, &columns.unit, tolerance)?;
        let residuals = columns.restore_vectors((&columns.unit - a.unit.matmul(&x)).abs().square().sum(-2)?, 2.0)?;
        let (x, s) = (columns.restore_ratio(x, &a)?, a.restore_vectors(s, 1.0)?);
        Ok([if b.rank() == 1 { x.squeeze([-1])? } else { x }, residuals, rank, s])
    })?;
    Ok(LeastSquares { solution, residuals, rank, singular_values })
}

/// The solution, the rank and the singular values. QR first makes the system square and triangular.
fn solve_columns(a: &Tensor, b: &Tensor, tolerance: Tolerance<'_>) -> Result<[Tensor; 3]> {
    let ((batch, m, n), (b_batch, rows, sides)) = (a.matrices()?, b.matrices()?);
    if rows != m {
        return Err(error!(Shape, "lstsq", "expected the right-hand side to have {m} rows"));
    }
    let whole_batch = broadcast_shapes([batch, b_batch].into_iter())
        .ok_or_else(|| error!(Shape, "lstsq", "the batch axes do not broadcast together"))?;
    // A QR factorisation has no derivative where it loses rank, as that of `a` beside `b` does when the fit is exact.
    if a.is_tracked() || b.is_tracked() {
        let s = svdvals(a)?;
        return Ok([pinv(a, tolerance).matmul(b)?, tolerance.keeps(a, &s).sum(-1)?, s]);
    }
    if m < n {
        let Qr { q, r } = qr(&adjoint(a)?, Extent::Thin)?;
        let [x, rank, s] = solve_triangle(a, &adjoint(&r)?, Triangle::Lower, b, tolerance)?;
        return Ok([q.matmul(&x)?, rank, s]);
    }
    // The R of `a` and `b` side by side holds Qᴴ b. That saves forming Q, unless it adds as much work as `a` takes.
    let (r, reflected) = if 2 * sides <= n + 1 && *whole_batch == *batch {
        let both = qr_r(&concat(&[a, &b.broadcast_to([batch, &[m, sides]].concat())?], -1)?)?.narrow(-2, 0, n);
        (both.narrow(-1, 0, n), both.narrow(-1, n, sides))
    } else {
        let Qr { q, r } = qr(a, Extent::Thin)?;
        (r, adjoint(&q).matmul(b)?)
    };
    solve_triangle(a, &r, Triangle::Upper, &reflected, tolerance)
}

/// The same for `t x = b`, where `t` is a `triangle` with the singular values of `a`. One of full rank needs no
/// singular vectors.
fn solve_triangle(
    a: &Tensor,
    t: &Tensor,
    triangle: Triangle,
    b: &Tensor,
    tolerance: Tolerance<'_>,
) -> Result<[Tensor; 3]> {
    let (n, s) = (t.side()?, svdvals(t)?);
    let kept = tolerance.keeps(a, &s)?;
    let rank = kept.sum(-1)?;
    // With a tolerance of zero, rounding may keep a singular value that a zero on the diagonal belies.
    let is_regular = kept.logical_and(diagonal(t, 0).not_equal(0.0))?;
    if peek::is_within(&is_regular, 1.0, 1.0)? {
        return Ok([substitute(t, triangle, b)?, rank, s]);
    }
    let (is_regular, factors) = (is_regular.all(-1)?.per_matrix()?, svd(t, Extent::Thin)?);
    let shortest = solve_by_svd(&factors, &kept.logical_and(factors.s.greater(0.0))?, &adjoint(&factors.u).matmul(b)?);
    let only = substitute(&is_regular.select(t, t.identity(n, n))?, triangle, b);
    Ok([is_regular.select(only, shortest)?, rank, s])
}

/// V S⁺ `rotated`, where S⁺ has the reciprocals of the singular values that are `kept`, and zeros.
fn solve_by_svd(Svd { s, vh, .. }: &Svd, kept: &Tensor, rotated: &Tensor) -> Result<Tensor> {
    adjoint(vh).multiply(kept.select(s.reciprocal(), 0.0).unsqueeze(-2)).matmul(rotated)
}
