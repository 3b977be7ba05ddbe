//! The only place where linear algebra reads values back to decide what to run.
//!
//! [`is_within`] guards shortcuts that nearly always apply, so a trace takes them and checks. [`extremes`] gives what
//! nothing else can: the squarings of `expm`, the rank that a cutoff leaves, and which tolerance is wrong.

use strida_core::{DType, Result};

use crate::{Tensor, TensorResult};

/// The most elements that are read one by one. More take longer than two reductions.
const FEW: usize = 16;

/// Whether every element of the real `x` is from `low` to `high`. NaN is not.
pub(super) fn is_within(x: &Tensor, low: f64, high: f64) -> Result<bool> {
    if x.is_traced() {
        let x = x.cast(DType::F64)?;
        return Ok(!x.greater_equal(low).logical_and(x.less_equal(high)).logical_not()?.any_unusual()?);
    }
    let (least, most) = extremes(x)?;
    Ok(low <= least && most <= high)
}

/// The least and the greatest element of the real `x`: NaN if any is, and ∞ and −∞ if there are none.
pub(super) fn extremes(x: &Tensor) -> Result<(f64, f64)> {
    let read = |x: Tensor| x.to_scalar().map(|value| value.to_f64());
    if x.len() > FEW || !(x.is_empty() || x.context().is_host()) {
        return Ok((read(x.min(..)?)?, read(x.max(..)?)?));
    }
    let (mut least, mut most) = (f64::INFINITY, f64::NEG_INFINITY);
    for position in x.layout.positions() {
        let value = x.scalar_at(position)?.to_f64();
        if value.is_nan() {
            return Ok((value, value));
        }
        (least, most) = (least.min(value), most.max(value));
    }
    Ok((least, most))
}
