//! Weighted means, ranges, covariances and correlations.

use strida_core::{Error, ErrorKind, Kind, Result, error};

use crate::{Axes, Tensor, TensorResult, keepdims};

/// # Statistics
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[0.0, 1.0, 2.0], [4.0, 2.0, 0.0]])?;
/// assert_eq!(x.ptp(1).to_vec::<f64>()?, [2.0, 4.0]);
/// assert_eq!(x.average(&Tensor::new([3, 1])?, 0)?.0.to_vec::<f64>()?, [1.0, 1.25, 1.5]);
/// assert_eq!(x.cov(1.0).to_vec::<f64>()?, [1.0, -2.0, -2.0, 4.0]);
/// assert_eq!(x.corrcoef().to_vec::<f64>()?, [1.0, -1.0, -1.0, 1.0]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The largest element less the smallest.
    pub fn ptp(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        let (x, axes) = (self.eval()?, axes.into());
        x.max(axes.clone()).subtract(x.min(axes)).map_err(|error| error.during("ptp"))
    }

    /// The weighted mean, and the sum of the weights behind each result, which may not be zero.
    ///
    /// `weights` has this tensor's shape, or the lengths of the reduced axes, in the order in which they are given.
    pub fn average(&self, weights: &Tensor, axes: impl Into<Axes>) -> Result<(Tensor, Tensor)> {
        const NAME: &str = "average";
        let axes = axes.into();
        let average = || {
            let dtype = crate::arg::common_dtype(NAME, &[self, weights])?.inexact();
            let mut weights = weights.cast(dtype.compute())?;
            if weights.shape() != self.shape() {
                let listed = axes.listed(self.rank());
                let lengths = listed.iter().map(|&axis| self.shape()[axis.rem_euclid(self.rank() as isize) as usize]);
                if !self.over(NAME, &axes).map(|_| lengths.eq(weights.shape().iter().copied()))? {
                    return Err(error!(Shape, NAME, "expected weights of the same shape, or that of the reduced axes"));
                }
                weights = weights.broadcast_in_dim(self.shape(), listed)?;
            }
            let total = weights.sum(axes.clone())?;
            if total.equal(0)?.any_unusual()? {
                return Err(Error::new(ErrorKind::ZeroDivision, NAME, "the weights add up to zero"));
            }
            let mean = self.cast(dtype.compute()).multiply(weights).sum(axes).divide(&total);
            Ok((mean.cast(dtype)?, total.cast(dtype)?))
        };
        average().map_err(|error| error.during(NAME).with([self.spec(), weights.spec()]))
    }

    /// The covariances of the rows, each a variable with an observation in each column. A vector is one variable, and
    /// gives a result with no axes. See [`var`](Self::var) for `correction`.
    pub fn cov(&self, correction: f64) -> Result<Tensor> {
        self.covariance("cov", correction).cast(self.dtype.inexact())
    }

    /// Pearson's correlations of the rows: their [covariances](Self::cov) over their standard deviations.
    pub fn corrcoef(&self) -> Result<Tensor> {
        let covariance = self.covariance("corrcoef", 1.0)?;
        let rows = covariance.at_least(2)?;
        let deviation = rows.extract_diagonal(0, 1).real().sqrt()?;
        let ratio = rows.divide(deviation.unsqueeze(1)).divide(deviation).reshape(covariance.shape())?;
        let limit = |part: Tensor| part.clamp(-1, 1);
        if ratio.dtype.kind() == Kind::Complex { ratio.by_parts(limit) } else { limit(ratio) }
            .cast(self.dtype.inexact())
    }

    fn covariance(&self, name: &'static str, correction: f64) -> Result<Tensor> {
        if self.rank() > 2 {
            return Err(error!(Shape, name, "expected at most two axes").with([self.spec()]));
        }
        let x = self.at_least(2)?.widened()?;
        let (centred, count) = (x.subtract(x.mean(keepdims(1))).eval()?, x.shape()[1] as f64 - correction);
        let adjoint = if x.dtype.kind() == Kind::Complex { centred.conj()? } else { centred.clone() }.transpose();
        let covariance = centred.matmul(&adjoint).divide(if count > 0.0 { count } else { f64::NAN })?;
        if covariance.len() == 1 { covariance.squeeze([0, 1]) } else { Ok(covariance) }
    }
}
