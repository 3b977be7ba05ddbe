//! Exact scaling by powers of two, which keeps the steps of a routine in range whenever its result is.

use strida_core::{Kind, Result};

use super::norm::largest;
use super::peek;
use crate::{Precision, Tensor, TensorResult, keepdims};

/// A tensor as `unit * 2^exponent`, where the square of the largest element of each part of `unit` is in range.
pub(super) struct Scaled {
    pub(super) unit: Tensor,
    /// It broadcasts against `unit`. `None` stands for zeros.
    exponent: Option<Tensor>,
}

impl Scaled {
    /// Scales each part of `x` that `axes` span. One that is in range, zero or not finite stays as it is.
    pub(super) fn new(x: &Tensor, axes: &[isize]) -> Result<Scaled> {
        let sizes = if x.dtype.kind() == Kind::Complex { x.real().abs().maximum(x.imag().abs()) } else { x.abs() }?;
        let (peak, Precision { tiny, huge, .. }) = (largest(&sizes, keepdims(axes))?, Precision::of(x.dtype));
        let (low, high) = (tiny.sqrt(), huge.sqrt());
        if peek::is_within(&peak, low, high)? {
            return Ok(Scaled { unit: x.clone(), exponent: None });
        }
        let (logarithm, is_far) = (peak.log2()?, peak.less(low).logical_or(peak.greater(high)));
        let exponent = is_far.logical_and(logarithm.isfinite()).select(logarithm.floor(), 0.0)?;
        Ok(Scaled { unit: times_power_of_two(x, &exponent.negative()?)?, exponent: Some(exponent) })
    }

    /// Scales each matrix.
    pub(super) fn matrices(a: &Tensor) -> Result<Scaled> {
        a.matrices()?;
        Scaled::new(a, &[-2, -1])
    }

    /// The exponent, unless it is zero throughout.
    pub(super) fn exponent(&self) -> Option<&Tensor> {
        self.exponent.as_ref()
    }

    /// `y` times the scale to the `power`. It has the axes of `unit`.
    pub(super) fn restore(&self, y: Tensor, power: f64) -> Result<Tensor> {
        self.exponent.iter().try_fold(y, |y, exponent| times_power_of_two(&y, &(exponent * power)?))
    }

    /// `y` times this scale, over that of `divisor`.
    pub(super) fn restore_ratio(&self, y: Tensor, divisor: &Scaled) -> Result<Tensor> {
        match (&self.exponent, &divisor.exponent) {
            (Some(own), Some(theirs)) => times_power_of_two(&y, &(own - theirs)?),
            _ => divisor.restore(self.restore(y, 1.0)?, -1.0),
        }
    }

    /// Like [`restore`](Self::restore), for a vector from each matrix.
    pub(super) fn restore_vectors(&self, y: Tensor, power: f64) -> Result<Tensor> {
        self.restore(y.unsqueeze(-2)?, power).squeeze([-2])
    }
}

/// `x * 2^exponent`, in three steps, since the power itself may be out of range.
pub(super) fn times_power_of_two(x: &Tensor, exponent: &Tensor) -> Result<Tensor> {
    let third = (exponent / 3.0).trunc()?;
    let factor = third.exp2()?;
    x * &factor * &factor * (exponent - &third * 2.0).exp2()?
}
