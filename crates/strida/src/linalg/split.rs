//! Factorisations for tensor networks: a tensor becomes two that share a new axis, the bond.
//!
//! The tensor is one matrix, whose rows are some of its axes and whose columns are the rest. There is no batch.

use strida_core::layout::{AxisSet, resolve_axis};
use strida_core::{DType, PerAxis, Result, error};

use super::call::call;
use super::range::Scaled;
use super::{Extent, Qr, Svd, peek, qr, svd};
use crate::{Tensor, TensorResult};

/// How many singular values [`svd_split`] keeps. The default is all of them.
///
/// The *weight* of some singular values is the sum of their squares, over the sum of the squares of all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Truncation {
    /// The most that are kept, whatever weight the rest have. It is at least 1.
    pub max_rank: Option<usize>,
    /// The smallest are dropped for as long as their weight together is at most this. One is always kept.
    pub cutoff: Option<f64>,
}

/// The best approximation of a tensor with a bond of some length: `u`, `s` and `vh`, contracted over the bond.
#[derive(Clone, Debug)]
pub struct TruncatedSvd {
    /// The left axes, and then the bond. Its slices along the bond are orthonormal.
    pub u: Tensor,
    /// The singular values that were kept, descending and not rescaled.
    pub s: Tensor,
    /// The bond, and then the other axes. Its slices along the bond are orthonormal.
    pub vh: Tensor,
    /// The weight of the singular values that were dropped, which is the square of the relative error. It has no axes.
    pub discarded: Tensor,
}

/// The thin QR factorisation of `x` between the `left` axes and the others.
///
/// Q has the left axes in the order given, and then the bond. R has the bond, and then the others in their own order.
pub fn qr_split(x: &Tensor, left: impl AsRef<[isize]>) -> Result<Qr> {
    let [q, r] = split("qr_split", x, left.as_ref(), &|matrix| {
        let Qr { q, r } = qr(matrix, Extent::Thin)?;
        Ok([q, r])
    })?;
    Ok(Qr { q, r })
}

/// The singular value decomposition of `x` between the `left` axes and the others, cut short as `truncation` says.
///
/// The factors' axes are those of [`qr_split`]. With a cutoff, the length of the bond depends on the values.
///
/// ```
/// use strida::linalg::{Truncation, svd_split};
/// use strida::prelude::*;
///
/// // Two entangled spins, and between them one that is independent.
/// let state = Tensor::new([[[0.8, 0.0], [0.0, 0.0]], [[0.0, 0.6], [0.0, 0.0]]])?;
/// let exact = Truncation { cutoff: Some(1e-12), ..Truncation::default() };
/// assert_eq!(svd_split(&state, [2, 0], exact)?.u.shape(), [2, 2, 1]);
///
/// let product = svd_split(&state, [0], Truncation { max_rank: Some(1), ..exact })?;
/// assert!((product.discarded.item::<f64>()? - 0.36).abs() < 1e-15);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn svd_split(x: &Tensor, left: impl AsRef<[isize]>, truncation: Truncation) -> Result<TruncatedSvd> {
    let [u, vh, s, discarded] = split("svd_split", x, left.as_ref(), &|matrix| truncation.apply(matrix))?;
    Ok(TruncatedSvd { u, s, vh, discarded })
}

/// Runs `factor` on `x` as a matrix, and gives its first result the `left` axes back, and its second the others.
fn split<const N: usize>(
    name: &'static str,
    x: &Tensor,
    left: &[isize],
    factor: &dyn Fn(&Tensor) -> Result<[Tensor; N]>,
) -> Result<[Tensor; N]> {
    call(name, [x], |[x]| {
        let is_left = AxisSet::resolve(name, left, x.rank())?;
        let mut order = left.iter().map(|&axis| resolve_axis(name, axis, x.rank())).collect::<Result<PerAxis<_>>>()?;
        order.extend((0..x.rank()).filter(|&axis| !is_left.contains(axis)));
        let sorted = x.permute(order.iter().map(|&axis| axis as isize).collect::<PerAxis<_>>())?;
        let (rows, columns) = sorted.shape().split_at(left.len());

        let mut results = factor(&sorted.reshape([rows, columns].map(|axes| axes.iter().product::<usize>()))?)?;
        let bond = [results[1].shape()[0]];
        results[0] = results[0].reshape([rows, &bond].concat())?;
        results[1] = results[1].reshape([&bond, columns].concat())?;
        Ok(results)
    })
}

impl Truncation {
    /// U, Vᴴ and S of `matrix`, cut short, and the weight that they lack.
    fn apply(self, matrix: &Tensor) -> Result<[Tensor; 4]> {
        if self.max_rank == Some(0) {
            return Err(error!(Value, "svd_split", "expected `max_rank` to be at least 1"));
        } else if let Some(cutoff) = self.cutoff.filter(|cutoff| cutoff.is_nan() || *cutoff < 0.0) {
            return Err(error!(Value, "svd_split", "expected `cutoff` not to be negative, but it is {cutoff}"));
        }
        let scaled = Scaled::matrices(matrix)?;
        let Svd { u, s, vh } = svd(&scaled.unit, Extent::Thin)?;
        let (all, weights, s) = (s.len(), weights(&s)?, scaled.restore_vectors(s, 1.0)?);
        let mut rank = self.max_rank.map_or(all, |most| most.min(all));
        if let Some(cutoff) = self.cutoff {
            let (needed, _) = peek::extremes(&weights.flip([0]).cumulative_sum(0).greater(cutoff).sum(0)?)?;
            rank = rank.min(needed.max(1.0) as usize);
        }
        let discarded = weights.narrow(-1, rank, all - rank).sum(0).cast(s.dtype)?;
        if rank == all {
            return Ok([u, vh, s, discarded]);
        }
        // Copies, so that what was dropped is freed.
        Ok([u.narrow(-1, 0, rank).copy()?, vh.narrow(-2, 0, rank).copy()?, s.narrow(-1, 0, rank), discarded])
    }
}

/// The weight of each of the singular values `s`, as `f64`. Zeros have none.
fn weights(s: &Tensor) -> Result<Tensor> {
    let (s, largest) = (s.cast(DType::F64)?, s.narrow(-1, 0, s.len().min(1)));
    let squares = largest.greater(0.0).select(s / &largest, 0.0).square()?;
    &squares / squares.sum(0).maximum(1.0)
}
