//! Decompositions, solves and norms.

use strida::linalg::{self, Extent, MatrixNorm, Side, Tolerance, Transpose, Triangle, Triangular};
use strida::{Axes, Tensor};

use crate::argument::choices;
use crate::call::operations;
use crate::handle::Shared;
use crate::work::{MATH, MOVE, SEARCH, Work, extent, width};

choices! {
    Triangle { lower: Lower, upper: Upper }
    Extent { thin: Thin, full: Full }
    Side { left: Left, right: Right }
    Transpose { none: None, transpose: Transpose, adjoint: Adjoint }
    MatrixNorm {
        frobenius: Frobenius, nuclear: Nuclear, spectral: Spectral, min_singular: MinSingular,
        max_column: MaxColumn, min_column: MinColumn, max_row: MaxRow, min_row: MinRow
    }
}

operations! {
    cholesky(a: Shared, triangle: Triangle) [direct(&a)] => linalg::cholesky(&a, triangle);
    lu(a: Shared) [direct(&a)] => linalg::lu(&a).map(|lu| (lu.p, lu.l, lu.u));
    qr(a: Shared, extent: Extent) [direct(&a)] => linalg::qr(&a, extent).map(|qr| (qr.q, qr.r));
    svd(a: Shared, extent: Extent) [iterative(&a)] => linalg::svd(&a, extent).map(|svd| (svd.u, svd.s, svd.vh));
    svdvals(a: Shared) [iterative(&a)] => linalg::svdvals(&a);
    eigh(a: Shared, triangle: Triangle) [iterative(&a)]
        => linalg::eigh(&a, triangle).map(|eigen| (eigen.values, eigen.vectors));
    eigvalsh(a: Shared, triangle: Triangle) [iterative(&a)] => linalg::eigvalsh(&a, triangle);
    eig(a: Shared) [iterative(&a)] => linalg::eig(&a).map(|eigen| (eigen.values, eigen.vectors));
    eigvals(a: Shared) [iterative(&a)] => linalg::eigvals(&a);

    solve(a: Shared, b: Shared) [solving(direct(&a), &a, &b)] => linalg::solve(&a, &b);
    triangular_solve(a: Shared, b: Shared, triangle: Triangle, side: Side, transpose: Transpose, unit_diagonal: bool)
        [solving(direct(&a), &a, &b)]
        => linalg::triangular_solve(&a, &b, Triangular { triangle, side, transpose, unit_diagonal });
    inv(a: Shared) [direct(&a)] => linalg::inv(&a);
    lstsq(a: Shared, b: Shared, fraction: Option<f64>) [solving(iterative(&a), &a, &b)]
        => linalg::lstsq(&a, &b, tolerance(fraction)).map(|fit| (fit.solution, fit.residuals, fit.rank, fit.singular_values));
    pinv(a: Shared, fraction: Option<f64>) [iterative(&a)] => linalg::pinv(&a, tolerance(fraction));
    matrix_rank(a: Shared, fraction: Option<f64>) [iterative(&a)] => linalg::matrix_rank(&a, tolerance(fraction));

    det(a: Shared) [direct(&a)] => linalg::det(&a);
    slogdet(a: Shared) [direct(&a)] => linalg::slogdet(&a).map(|det| (det.sign, det.log_abs));
    expm(a: Shared) [iterative(&a)] => linalg::expm(&a);
    matrix_power(a: Shared, exponent: i64) [iterative(&a)] => linalg::matrix_power(&a, exponent);
    matrix_norm(a: Shared, norm: MatrixNorm) [iterative(&a)] => linalg::matrix_norm(&a, norm);
    cond(a: Shared, norm: MatrixNorm) [iterative(&a)] => linalg::cond(&a, norm);
    vector_norm(x: Shared, axes: Axes, order: f64) [Work::over(&x, 2 * MATH)] => linalg::vector_norm(&x, order, axes);
    adjoint(a: Shared) [Work::over(&a, MOVE)] => linalg::adjoint(&a);
    diagonal(a: Shared, offset: isize) [Work::Free] => linalg::diagonal(&a, offset);
    trace(a: Shared, offset: isize) [Work::over(&a, 1)] => linalg::trace(&a, offset);
    outer(a: Shared, b: Shared) [Work::product(&a, &b, 1, MOVE)] => linalg::outer(&a, &b);
    kron(a: Shared, b: Shared) [Work::product(&a, &b, 1, MOVE)] => linalg::kron(&a, &b);
}

fn direct(a: &Tensor) -> Work {
    Work::cubic(a, 2 * MOVE)
}

fn iterative(a: &Tensor) -> Work {
    Work::cubic(a, SEARCH)
}

/// `factoring` `a` once for each matrix of `b`, to which it may broadcast, and then the substitutions.
fn solving(factoring: Work, a: &Tensor, b: &Tensor) -> Work {
    let batch = extent(&b.shape()[..b.rank().saturating_sub(2)]);
    factoring.times(batch).and(Work::product(a, b, width(a), MOVE))
}

fn tolerance(fraction: Option<f64>) -> Tolerance<'static> {
    fraction.map_or(Tolerance::Rounding, Tolerance::Relative)
}
