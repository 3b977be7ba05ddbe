//! Solves, and the factorisations that take a fixed number of steps.
//!
//! A routine that reads one triangle of a matrix gives a cotangent in that triangle alone.

use strida_core::op::linalg::{Linalg, Side, Transpose, Triangle, Triangular};
use strida_core::{Result, error};

use super::index::zeros_like;
use super::{Call, Rule, conj, determinant, joint, only, spectrum, together};
use crate::linalg::{adjoint, solve, triangular_solve};
use crate::{Tensor, TensorResult, concat};

pub(super) fn rule(op: Linalg, call: &Call<'_>) -> Result<Rule> {
    match op {
        Linalg::Solve => of_solve(call, None),
        Linalg::TriangularSolve(form) => of_solve(call, Some(form)),
        Linalg::Inverse => {
            let z = call.result(0);
            only(move |g| adjoint(&z).and_then(|zh| zh.matmul(&g).matmul(&zh).negative()))
        }
        Linalg::Determinant => determinant::rule(call),
        Linalg::Cholesky(triangle) => of_cholesky(call, triangle),
        Linalg::Lu => of_lu(call),
        Linalg::Qr(_) => of_qr(call),
        Linalg::Svd(_) => spectrum::of_svd(call),
        Linalg::Eigh { triangle, .. } => spectrum::of_eigh(call, triangle),
        Linalg::Eig { .. } => spectrum::of_eig(call),
    }
}

/// For `a z = b`, or for the triangular system of some `form`.
fn of_solve(call: &Call<'_>, form: Option<Triangular>) -> Result<Rule> {
    let (a, z) = (call.keep(0)?, call.wants(0).then(|| call.result(0)));
    together(move |g| {
        let Triangular { triangle, side, transpose, unit_diagonal } = form.unwrap_or_default();
        let gb = match (form, transpose) {
            (None, _) => solve(&adjoint(&a)?, &g),
            (Some(form), Transpose::None) => {
                triangular_solve(&a, &g, Triangular { transpose: Transpose::Adjoint, ..form })
            }
            (Some(form), Transpose::Adjoint) => {
                triangular_solve(&a, &g, Triangular { transpose: Transpose::None, ..form })
            }
            (Some(form), Transpose::Transpose) => {
                triangular_solve(&conj(&a)?, &g, Triangular { transpose: Transpose::None, ..form })
            }
        }?;
        let Some(z) = &z else { return Ok(vec![None, Some(gb)]) };
        let ga = if side == Side::Left { gb.matmul(&adjoint(z)?) } else { adjoint(z).matmul(&gb) }.negative()?;
        let ga = match transpose {
            Transpose::None => Ok(ga),
            Transpose::Transpose => ga.swap_axes(-2, -1),
            Transpose::Adjoint => adjoint(&ga),
        }?;
        let ga = match (form, triangle) {
            (None, _) => Ok(ga),
            (_, Triangle::Lower) => ga.tril(-isize::from(unit_diagonal)),
            (_, Triangle::Upper) => ga.triu(isize::from(unit_diagonal)),
        };
        Ok(vec![Some(ga?), Some(gb)])
    })
}

/// `t⁻ᴴ b` or `b t⁻ᴴ`, for one `triangle` of `t`.
fn divide(t: &Tensor, triangle: Triangle, side: Side, unit_diagonal: bool, b: &Tensor) -> Result<Tensor> {
    triangular_solve(t, b, Triangular { triangle, side, transpose: Transpose::Adjoint, unit_diagonal })
}

/// One `triangle` of `m`, with its diagonal halved.
fn half_of(m: &Tensor, triangle: Triangle) -> Result<Tensor> {
    let (with, without) = if triangle == Triangle::Lower { (m.tril(0), m.tril(-1)) } else { (m.triu(0), m.triu(1)) };
    with.add(without).multiply(0.5)
}

/// The cotangent of one `triangle` of a Hermitian matrix, if that of the whole is `m`.
pub(super) fn folded(m: &Tensor, triangle: Triangle) -> Result<Tensor> {
    half_of(&(m + adjoint(m))?, triangle)
}

fn of_cholesky(call: &Call<'_>, triangle: Triangle) -> Result<Rule> {
    let z = call.result(0);
    only(move |g| {
        let (l, g) = if triangle == Triangle::Lower { (z.clone(), g) } else { (adjoint(&z)?, adjoint(&g)?) };
        let left =
            divide(&l, Triangle::Lower, Side::Left, false, &half_of(&adjoint(&l).matmul(&g)?, Triangle::Lower)?)?;
        folded(&triangular_solve(&l, &left, Triangular { side: Side::Right, ..Triangular::default() })?, triangle)
    })
}

/// What lies beyond the leading square is a solve by one of its factors, and is pulled back first.
fn of_lu(call: &Call<'_>) -> Result<Rule> {
    let (factors, rows) = (call.result(0), call.result(1));
    joint(move |[g, _, _]| {
        let Some(g) = g else { return Ok(Vec::new()) };
        let (_, m, n) = factors.matrices()?;
        let k = m.min(n);
        let (square, mut inner) = (factors.narrow(-2, 0, k).narrow(-1, 0, k), g.narrow(-2, 0, k).narrow(-1, 0, k));
        let by_l = |b: &Tensor| divide(&square, Triangle::Lower, Side::Left, true, b);
        let by_u = |b: &Tensor| divide(&square, Triangle::Upper, Side::Right, false, b);
        let (axis, beyond) = (if m > n { -2 } else { -1 }, m.max(n) - k);
        let (rest, g_rest) = (adjoint(&factors.narrow(axis, k, beyond))?, g.narrow(axis, k, beyond));
        let g_rest = if m > n { by_u(&g_rest) } else { by_l(&g_rest) }?;
        if m != n {
            inner = (inner - if m > n { rest.matmul(&g_rest)?.triu(0) } else { g_rest.matmul(&rest)?.tril(-1) })?;
        }
        let (l, u) = ((square.tril(-1) + square.identity(k, k)?)?, square.triu(0)?);
        let middle = adjoint(&l).matmul(&inner.tril(-1)?)?.tril(-1) + inner.triu(0).matmul(&adjoint(&u)?)?.triu(0)?;
        let permuted = concat(&[by_u(&by_l(&middle?)?)?, g_rest], axis)?;
        Ok(vec![Some(permuted.take_along_axis(&rows.argsort(-1).unsqueeze(-1)?, -2)?)])
    })
}

fn of_qr(call: &Call<'_>) -> Result<Rule> {
    let (_, m, n) = call.operand(0).matrices()?;
    let (k, thin) = (m.min(n), thinning("qr", call, call.results[0].shape().last() != Some(&m.min(n)))?);
    let (q, r) = (call.result(0).narrow(-1, 0, k), call.result(1).narrow(-2, 0, k));
    joint(move |[gq, gr]| {
        let mut gq = gq.map_or_else(|| zeros_like(&q, q.shape()), |gq| thin(gq, -1, k))?;
        let gr = gr.map_or_else(|| zeros_like(&r, r.shape()), |gr| Ok(gr.narrow(-2, 0, k)))?;
        // The columns of a wide R beyond its square are Qᴴ times those of the matrix.
        let (square, g_rest) = (r.narrow(-1, 0, k), gr.narrow(-1, k, n - k));
        if n > k {
            gq = (gq + q.matmul(&r.narrow(-1, k, n - k).matmul(&adjoint(&g_rest)?)?))?;
        }
        let mixed = gr.narrow(-1, 0, k).matmul(&adjoint(&square)?) - adjoint(&q).matmul(&gq)?;
        let upper = half_of(&mixed?, Triangle::Upper)?;
        let ga = divide(&square, Triangle::Upper, Side::Right, false, &(gq + q.matmul(&(&upper + adjoint(&upper))?))?)?;
        Ok(vec![Some(if n > k { concat(&[ga, q.matmul(&g_rest)?], -1)? } else { ga })])
    })
}

/// What cuts a cotangent to the first `k` vectors along an axis. If the `call` `has_extra` ones, which only complete a
/// basis and so are not unique, it refuses any use of them.
pub(super) fn thinning(
    operation: &'static str,
    call: &Call<'_>,
    has_extra: bool,
) -> Result<impl Fn(Tensor, isize, usize) -> Result<Tensor> + use<>> {
    let refusal =
        move || error!(Trace, operation, "the extra vectors of the full factors have no derivative; ask for thin ones");
    if has_extra && call.split.is_forward() {
        return Err(refusal());
    }
    Ok(move |g: Tensor, axis: isize, k: usize| {
        let extra = g.narrow(axis, k, g.shape()[g.rank() - axis.unsigned_abs()] - k);
        if !extra.is_empty() && extra.not_equal(0.0)?.any_unusual()? {
            Err(refusal())
        } else {
            Ok(g.narrow(axis, 0, k))
        }
    })
}
