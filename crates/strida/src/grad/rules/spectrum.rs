//! Singular values and eigenvalues.
//!
//! A vector moves with the inverse of its value's distance from each other one, so those of equal values have no
//! derivative. Nor has the phase of a complex one, which is arbitrary.

use strida_core::op::linalg::Triangle;
use strida_core::{Kind, Result, error};

use super::index::zeros_like;
use super::linalg::{folded, thinning};
use super::{Call, Rule, conj, joint, project};
use crate::linalg::{adjoint, diagonal, solve};
use crate::{Precision, Tensor, TensorResult};

/// The share of a cotangent along a change of phase that is more than rounding.
const PHASE_TOLERANCE: f64 = 0.01;

/// The values of one decomposition, on the way back.
struct Spectrum<'a> {
    values: &'a Tensor,
    /// Whether nothing depends on each value or its vectors. Those that are equal then do no harm.
    is_unused: Tensor,
}

impl<'a> Spectrum<'a> {
    /// `vectors` are the cotangents of columns. In forward mode the cotangents are only placeholders.
    fn new(values: &'a Tensor, g: Option<&Tensor>, vectors: &[&Tensor], is_forward: bool) -> Result<Spectrum<'a>> {
        let mut is_unused = g.map_or_else(|| values.equal(values), |g| g.equal(0.0)).logical_and(!is_forward)?;
        for columns in vectors {
            is_unused = is_unused.logical_and(columns.equal(0.0).all(-2))?;
        }
        Ok(Spectrum { values, is_unused })
    }

    /// Each `m[i, j] / (values[j] + sign * values[i])`. If that is a difference, the diagonal is zero.
    fn over_pairs(&self, m: &Tensor, sign: f64) -> Result<Tensor> {
        let n = m.side()?;
        let pairs = conj(&self.values.unsqueeze(-2).add(self.values.unsqueeze(-1).multiply(sign))?)?;
        let is_diagonal = m.identity(n, n).not_equal(0.0)?;
        let is_unused = self.is_unused.unsqueeze(-2).logical_and(self.is_unused.unsqueeze(-1));
        let is_left_out = (is_unused.logical_and(pairs.equal(0.0)))
            .logical_or(is_diagonal.logical_and(pairs.equal(0.0).logical_or(sign < 0.0)))?;
        is_left_out.select(0.0, m / is_left_out.select(1.0, pairs))
    }

    /// Each of `columns` over its value.
    fn over_values(&self, columns: &Tensor) -> Result<Tensor> {
        columns / self.values.equal(0.0).logical_and(&self.is_unused).select(1.0, self.values).unsqueeze(-2)
    }
}

/// `m`, or zeros, with `values` added along the diagonal.
fn with_diagonal(m: Option<Tensor>, values: Option<Tensor>) -> Result<Tensor> {
    let terms = m.map(Ok).into_iter().chain(values.map(|values| values.embed_diagonal(-1, -1)));
    terms.reduce(TensorResult::add).expect("there is a cotangent")
}

/// Refuses a cotangent that changes with the phases of complex vectors. `overlaps` is their adjoint times `g`.
fn check_phases(operation: &'static str, overlaps: &Tensor, g: &Tensor) -> Result<()> {
    if overlaps.dtype.kind() != Kind::Complex {
        return Ok(());
    }
    let [overlaps, g] = [overlaps, g].map(Tensor::stop_gradient);
    let limit = g.abs().max([-2, -1]).multiply(PHASE_TOLERANCE).add(Precision::of(g.dtype).epsilon.sqrt());
    if diagonal(&overlaps, 0).imag().abs().max(-1).greater(limit)?.any_unusual()? {
        return Err(error!(Value, operation, "the loss depends on the phases of the vectors, which are arbitrary"));
    }
    Ok(())
}

fn skew(m: &Tensor) -> Result<Tensor> {
    (m - adjoint(m)).multiply(0.5)
}

pub(super) fn of_eigh(call: &Call<'_>, triangle: Triangle) -> Result<Rule> {
    let (w, v, is_forward) = (call.result(0), call.result(1), call.split.is_forward());
    joint(move |[gw, gv]| {
        let vh = adjoint(&v)?;
        let rotation = |gv: Tensor| {
            let overlaps = vh.matmul(&gv)?;
            check_phases("eigh", &overlaps, &gv)?;
            Spectrum::new(&w, gw.as_ref(), &[&gv], is_forward)?.over_pairs(&skew(&overlaps)?, -1.0)
        };
        let inner = with_diagonal(gv.map(rotation).transpose()?, gw)?;
        Ok(vec![Some(folded(&v.matmul(&inner).matmul(&vh)?, triangle)?)])
    })
}

pub(super) fn of_eig(call: &Call<'_>) -> Result<Rule> {
    let (w, v, dtype, is_forward) = (call.result(0), call.result(1), call.operand(0).dtype, call.split.is_forward());
    joint(move |[gw, gv]| {
        let vh = adjoint(&v)?;
        let rotation = |gv: Tensor| {
            let overlaps = vh.matmul(&gv)?;
            check_phases("eig", &overlaps, &gv)?;
            // The vectors stay of unit length.
            let stretch = vh.matmul(&v).multiply(diagonal(&overlaps, 0).real().unsqueeze(-2));
            Spectrum::new(&w, gw.as_ref(), &[&gv], is_forward)?.over_pairs(&(overlaps - stretch)?, -1.0)
        };
        let inner = with_diagonal(gv.map(rotation).transpose()?, gw)?;
        Ok(vec![Some(project(solve(&vh, &inner.matmul(&vh)?)?, dtype)?)])
    })
}

pub(super) fn of_svd(call: &Call<'_>) -> Result<Rule> {
    let ((_, m, n), is_forward) = (call.operand(0).matrices()?, call.split.is_forward());
    let (k, has_extra) = (m.min(n), call.results[0].matrices()?.2 != call.results[2].matrices()?.1);
    let (u, s, vh) = (call.result(0).narrow(-1, 0, k), call.result(1), call.result(2).narrow(-2, 0, k));
    let thin = thinning("svd", call, has_extra)?;
    joint(move |[gu, gs, gvh]| {
        if let (None, Some(gs), None) = (&gu, &gs, &gvh) {
            return Ok(vec![Some((&u * gs.unsqueeze(-2)).matmul(&vh)?)]);
        }
        let v = adjoint(&vh)?;
        let gu = gu.map_or_else(|| zeros_like(&u, u.shape()), |gu| thin(gu, -1, k))?;
        let gv = gvh.map_or_else(|| zeros_like(&v, v.shape()), |gvh| adjoint(&thin(gvh, -2, k)?))?;
        let (spectrum, left, right) =
            (Spectrum::new(&s, gs.as_ref(), &[&gu, &gv], is_forward)?, adjoint(&u).matmul(&gu)?, vh.matmul(&gv)?);
        let (together, apart) = ((&left + &right)?, (&left - &right)?);
        check_phases("svd", &together, &crate::concat(&[&gu, &gv], -2)?)?;
        let rotation = spectrum.over_pairs(&skew(&together)?, -1.0) + spectrum.over_pairs(&skew(&apart)?, 1.0)?;
        let mut ga = u.matmul(&with_diagonal(Some(rotation?), gs)?)?;
        // The longer vectors can also leave the space that they span.
        if m > k {
            ga = (ga + spectrum.over_values(&(gu - u.matmul(&left))?))?;
        }
        ga = ga.matmul(&vh)?;
        if n > k {
            ga = (ga + u.matmul(&adjoint(&spectrum.over_values(&(gv - v.matmul(&right))?)?)?))?;
        }
        Ok(vec![Some(ga)])
    })
}
