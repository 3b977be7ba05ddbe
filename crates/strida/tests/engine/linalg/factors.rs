//! Cholesky, LU, QR and the solves.

use strida::linalg::{Extent, Lu, PackedLu, Qr, Side, Transpose, Triangle, Triangular};
use strida::prelude::*;
use strida::{Kind, Result};

use super::matrices::{ANY, Case, Family, Form, REGULAR, adjoint, disguise, product, size, sweep};
use crate::draw::pick;

/// The `triangle` of `a`, with `rest` in the other places.
pub(super) fn only(a: &Tensor, triangle: Triangle, rest: f64) -> Result<Tensor> {
    let everywhere = Tensor::ones(&a.shape()[a.rank() - 2..], DType::Bool)?;
    let inside = if triangle == Triangle::Lower { everywhere.tril(0) } else { everywhere.triu(0) };
    inside?.to_context(a.context()).select(a, rest)
}

#[test]
fn cholesky_factors_from_one_triangle() {
    sweep(Form::Definite, REGULAR, |case| {
        for triangle in [Triangle::Lower, Triangle::Upper] {
            let factor = linalg::cholesky(&disguise(&mut case.rng, &only(&case.a, triangle, f64::NAN)?)?, triangle)?;
            let (lower, diagonal) = (
                if triangle == Triangle::Lower { factor.clone() } else { adjoint(&factor)? },
                linalg::diagonal(&factor, 0)?,
            );
            case.holds("a triangle", lower.triu(1).equal(0))?;
            case.holds("a positive diagonal", diagonal.real().greater(0).logical_and(diagonal.imag().equal(0)))?;
            case.is_product_of(&[&lower, &adjoint(&lower)?])?;
        }
        Ok(())
    });
}

#[test]
fn lu_factors_any_matrix_with_bounded_multipliers() {
    sweep(Form::Any, ANY, |case| {
        let Lu { p, l, u, parity } = linalg::lu(&case.a)?;
        case.is_product_of(&[&adjoint(&p)?, &product(&[&l, &u])?])?;
        case.holds("triangles", l.triu(1).equal(0).all(..).logical_and(u.tril(-1).equal(0).all(..)))?;
        case.holds("a unit diagonal", linalg::diagonal(&l, 0).equal(1))?;
        // A complex pivot may be chosen by the sum of its parts.
        let bound = if l.dtype().kind() == Kind::Complex { 1.415 } else { 1.000001 };
        case.holds("pivoting", l.abs().less_equal(bound))?;

        let PackedLu { rows, .. } = linalg::lu_packed(&case.a)?;
        case.holds("a permutation", rows.sort(-1).equal(Tensor::arange(0, case.sides()[0], 1, DType::I64)))?;
        let inversions = rows.unsqueeze(-1).greater(rows.unsqueeze(-2)).triu(1).sum([-2, -1]);
        case.holds("its parity", parity.equal(1 - inversions.remainder(2).multiply(2)?))
    });
}

#[test]
fn qr_factors_any_matrix() {
    sweep(Form::Any, ANY, |case| {
        let [m, n] = case.sides();
        for (extent, columns) in [(Extent::Thin, m.min(n)), (Extent::Full, m)].into_iter().filter(|&(_, k)| k < 1000) {
            let Qr { q, r } = linalg::qr(&case.a, extent)?;
            assert_eq!(q.shape()[q.rank() - 2..], [m, columns]);
            case.is_product_of(&[&q, &r])?;
            case.has_orthonormal_columns(&q)?;
            case.holds("a triangle", r.tril(-1).equal(0))?;
        }
        case.close("R alone", &linalg::qr_r(&case.a)?, &linalg::qr(&case.a, Extent::Thin)?.r, size(&case.a))
    });
}

/// Asserts that `left right = b`, to the rounding of the two.
#[track_caller]
fn assert_solves(case: &Case, left: &Tensor, right: &Tensor, b: &Tensor) -> Result<()> {
    case.close("the solution", &product(&[left, right])?, b, size(left)? * size(right))
}

#[test]
fn solve_and_inv_leave_small_residuals() {
    sweep(Form::Square, REGULAR, |case| {
        let [n, _] = case.sides();
        for columns in [1, 3, n + 20] {
            let b = case.partner([n, columns])?;
            assert_solves(case, &case.a, &linalg::solve(&case.a, &b)?, &b)?;
        }
        assert_solves(case, &case.a, &linalg::inv(&case.a)?, &Tensor::eye(n, DType::F64)?)
    });
}

#[test]
fn triangular_solves_of_every_form_read_only_their_triangle() {
    sweep(Form::Definite, &[Family::Random, Family::Tiny, Family::Huge, Family::Clustered], |case| {
        let [n, _] = case.sides();
        let identity = Tensor::eye(n, DType::Bool)?;
        for _ in 0..4 {
            let form = Triangular {
                triangle: pick(&mut case.rng, &[Triangle::Lower, Triangle::Upper]),
                side: pick(&mut case.rng, &[Side::Left, Side::Right]),
                transpose: pick(&mut case.rng, &[Transpose::None, Transpose::Transpose, Transpose::Adjoint]),
                unit_diagonal: case.rng.bool(),
            };
            let (meant, given) = if form.unit_diagonal {
                let small = (case.partner([n, n])? / n as f64)?;
                (identity.select(1, &small)?, identity.select(f64::NAN, &small)?)
            } else {
                // A complex diagonal, where the dtype has one.
                let turned = (case.partner([1, n]).sign() * &case.a)?;
                (turned.clone(), turned)
            };
            let given = disguise(&mut case.rng, &only(&given, form.triangle, f64::NAN)?)?;
            let meant = match (only(&meant, form.triangle, 0.0)?, form.transpose) {
                (t, Transpose::None) => t,
                (t, Transpose::Transpose) => t.swap_axes(-2, -1)?,
                (t, Transpose::Adjoint) => adjoint(&t)?,
            };
            let others = pick(&mut case.rng, &[1, 2, 19]);
            let b = case.partner(if form.side == Side::Left { [n, others] } else { [others, n] })?;
            let x = linalg::triangular_solve(&given, &b, form)?;
            let [left, right] = if form.side == Side::Left { [&meant, &x] } else { [&x, &meant] };
            assert_solves(case, left, right, &b)?;
        }
        Ok(())
    });
}

#[test]
fn solves_broadcast_their_batches_and_take_a_vector() {
    sweep(Form::Square, &[Family::Clustered], |case| {
        let [n, _] = case.sides();
        let b = case.partner([n, 2])?.reshape([-1, n as isize, 2]).slice(s![0])?;
        let several = strida::stack(&[&b, &(&b * 2)?, &b.flip([0])?], 0).slice(s![.., NewAxis, NewAxis])?;
        assert_solves(case, &case.a, &linalg::solve(&case.a, &several)?, &several)?;
        let (vector, column) = (b.slice(s![.., 1])?, b.slice(s![.., 1..])?);
        assert_solves(case, &case.a, &linalg::solve(&case.a, &vector).unsqueeze(-1)?, &column)
    });
}
