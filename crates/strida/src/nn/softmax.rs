//! Softmax and its logarithms.

use strida_core::op::Op;
use strida_core::op::rows::Rows;
use strida_core::{PerAxis, Result};

use super::{axis_of, blame, can_apply, definition, float_dtype, weighted_rows};
use crate::{Axes, Tensor};

/// `exp(x)` over its sum along `axis`, without overflow. A row that is all −∞, or has a NaN, gives NaN.
pub fn softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    weighted_rows(Rows::Softmax { axis: axis_of("softmax", x, axis)? }, x, [None; 2])
}

/// The logarithm of [`softmax`], which stays accurate where that underflows.
pub fn log_softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    weighted_rows(Rows::LogSoftmax { axis: axis_of("log_softmax", x, axis)? }, x, [None; 2])
}

/// `log(sum(exp(x)))` over `axes`, without overflow. No elements give −∞.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1000.0, f64::NEG_INFINITY], [0.0, 0.0]])?;
/// assert_eq!(nn::logsumexp(&x, 1).to_vec::<f64>()?, [1000.0, 2f64.ln()]);
/// assert_eq!(nn::logsumexp(&x, keepdims(..))?.shape(), [1, 1]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn logsumexp(x: &Tensor, axes: impl Into<Axes>) -> Result<Tensor> {
    log_sum_exp_over(x, &axes.into()).map_err(blame("logsumexp", [x]))
}

fn log_sum_exp_over(x: &Tensor, axes: &Axes) -> Result<Tensor> {
    let (over, dtype) = (x.over("logsumexp", axes)?, float_dtype("logsumexp", &[x])?);
    let mut result = x.cast(dtype)?;
    // One axis at a time gives the same sum. The longest goes first, which leaves the least for the others.
    let mut order: PerAxis<isize> =
        (0..x.rank()).rev().filter(|&axis| over.axes.contains(axis)).map(|axis| axis as isize).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(x.shape()[axis as usize]));
    for &axis in &order {
        let [shift, rest] = log_sum_exp(&result, axis as usize)?;
        result = shift.add(rest)?;
    }
    if over.keepdims { result } else { result.squeeze(order)? }.into_dtype(dtype)
}

/// The two results of [`Rows::LogSumExp`] on floats, also along an empty axis.
pub(super) fn log_sum_exp(x: &Tensor, axis: usize) -> Result<[Tensor; 2]> {
    let op = Op::Rows(Rows::LogSumExp { axis });
    if x.is_empty() {
        let zeros = definition::widened(x)?.sum(crate::keepdims(axis as isize))?;
        Ok([zeros.clone(), zeros.log()?])
    } else if can_apply(&op, &[x])? {
        Tensor::apply_all(&op, &[x])
    } else {
        definition::log_sum_exp(x, axis as isize)
    }
}
