//! The derivatives of a determinant, which is a polynomial, and so has them all at singular matrices too.

use std::f64::consts::TAU;

use strida_core::layout::AxisSet;
use strida_core::{Result, c128};

use super::reduce::{is_divisible, product_of_others};
use super::{Call, Rule, conj, only, project};
use crate::linalg::{Extent, Svd, adjoint, det, inv, svd};
use crate::{Precision, Tensor, TensorResult};

/// How far a singular value may be below the third smallest before the derivatives of the inverse lose too many digits.
const TOLERABLE_RATIO: f64 = 256.0;

pub(super) fn rule(call: &Call<'_>) -> Result<Rule> {
    let (a, z) = (call.keep(0)?, call.result(0));
    only(move |g| cofactors(&a, &z).multiply(g.per_matrix()))
}

/// The conjugate of each cofactor of `a`, whose determinant is `z`.
fn cofactors(a: &Tensor, z: &Tensor) -> Result<Tensor> {
    let is_regular = is_divisible(z)?;
    if (is_regular && !a.is_tracked()) || a.is_empty() || a.isfinite().logical_not()?.any_unusual()? {
        return by_inverse(a, z);
    }
    let Svd { u, s, vh } = svd(&a.stop_gradient(), Extent::Thin)?;
    // The second and third derivatives of the inverse cancel, as far as the last two singular values are below the one
    // before. That one counts as no less than an inverse can bear.
    let (peak, third) = (s.narrow(-1, 0, 1), s.narrow(-1, a.side()?.saturating_sub(3), 1));
    let level = third.maximum(peak.equal(0.0).select(1.0, &peak)? * Precision::of(s.dtype).epsilon.cbrt())?;
    let is_small = s.less(&level / TOLERABLE_RATIO)?;
    if is_regular && !is_small.any_unusual()? {
        return by_inverse(a, z);
    }
    let phase = conj(&det(&u.matmul(&vh)?)?)?.per_matrix();
    let others = product_of_others(&s, AxisSet::default().with(s.rank() - 1));
    let values = (&u * others.unsqueeze(-2)).matmul(&vh).multiply(phase)?;
    if !a.is_tracked() {
        return Ok(values);
    }
    let lift = (u * is_small.select(level, 0.0).unsqueeze(-2)).matmul(&vh)?;
    let smooth = around(a, &lift, is_small.sum(-1).max(..).item::<i64>()? as usize)?;
    values + (&smooth - smooth.stop_gradient())
}

fn by_inverse(a: &Tensor, z: &Tensor) -> Result<Tensor> {
    conj(z)?.per_matrix().multiply(adjoint(&inv(a)?))
}

/// The cofactors of `a + t lift` are polynomials in `t`, of no higher degree than the `rank` of `lift`. So those of `a`
/// are their mean at one more point than that around a circle, where the matrix is safe to invert.
fn around(a: &Tensor, lift: &Tensor, rank: usize) -> Result<Tensor> {
    let at = |point: usize| {
        let lifted = (a + lift * c128::from_polar(1.0, TAU * point as f64 / (rank + 1) as f64))?;
        by_inverse(&lifted, &det(&lifted)?)
    };
    project((1..=rank).map(at).fold(at(0), TensorResult::add).divide(rank + 1)?, a.dtype)
}
