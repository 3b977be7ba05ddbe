//! Norms of vectors. No square or power on the way overflows or underflows unless the norm does.

use strida_core::{DType, Kind, Layout, PerAxis, Result, error};

use super::call::call;
use super::peek;
use crate::{Axes, Precision, Tensor, TensorResult, keepdims, stack};

/// The Euclidean length of all the elements, which for a matrix is its Frobenius norm.
pub fn norm(x: &Tensor) -> Result<Tensor> {
    call("norm", [x], |[x]| euclidean(x, &Axes::from(..)))
}

/// `sum(abs(x) ^ order) ^ (1 / order)` over `axes`, which is real.
///
/// Order ∞ gives the largest absolute value, −∞ the smallest, and 0 the number of elements that are not zero.
pub fn vector_norm(x: &Tensor, order: f64, axes: impl Into<Axes>) -> Result<Tensor> {
    any_order(x, order, &axes.into())
}

fn any_order(x: &Tensor, order: f64, axes: &Axes) -> Result<Tensor> {
    call("vector_norm", [x], |[x]| match order {
        2.0 => euclidean(x, axes),
        1.0 => x.abs().sum(axes.clone()),
        0.0 => x.not_equal(0.0).sum(axes.clone()).cast(x.dtype.real()),
        f64::INFINITY => largest(&x.abs()?, axes.clone()),
        f64::NEG_INFINITY => x.abs().min(axes.clone()),
        _ if order.is_nan() => Err(error!(Value, "vector_norm", "the order is NaN")),
        _ => by_powers(x, order, axes),
    })
}

/// The largest of `sizes` over `axes`, or zero if there are none.
pub(super) fn largest(sizes: &Tensor, axes: impl Into<Axes>) -> Result<Tensor> {
    if sizes.is_empty() { sizes.sum(axes) } else { sizes.max(axes) }
}

/// The 2-norm. A plain sum of squares shows whether a vector is too large or too small for one, and only then is it
/// summed again, scaled by a power of two.
pub(super) fn euclidean(x: &Tensor, axes: &Axes) -> Result<Tensor> {
    if x.dtype.kind() == Kind::Complex {
        return euclidean_of_parts(x, axes);
    }
    let (sums, Precision { epsilon, tiny, huge }) = (x.square().sum(axes.clone())?, Precision::of(x.dtype));
    // From here up, squares that underflow are lost in the rounding of the sum.
    let low = tiny / epsilon;
    if peek::is_within(&sums, low, huge)? {
        return sums.sqrt();
    }
    // Enough to make the square of the least subnormal number normal, and the sum of the largest squares finite.
    let factor = 2f64.powi(if x.dtype == DType::F32 { 90 } else { 600 });
    let scale = sums.less(low).select(factor, sums.greater(huge).select(1.0 / factor, 1.0)).cast(sums.dtype)?;
    let over = x.over("norm", axes)?;
    let kept = x.shape().iter().enumerate().map(|(axis, &len)| if over.axes.contains(axis) { 1 } else { len });
    (x * scale.reshape(kept.collect::<PerAxis<_>>())).square().sum(axes.clone())?.root(Tensor::sqrt) / scale
}

/// The 2-norm of complex numbers, which is that of their parts. Those are read where they lie, as one more axis.
fn euclidean_of_parts(x: &Tensor, axes: &Axes) -> Result<Tensor> {
    let (over, x) = (x.over("norm", axes)?, x.eval()?);
    let axes: PerAxis<_> =
        (0..x.rank() as isize).filter(|&axis| over.axes.contains(axis as usize)).chain([-1]).collect();
    let parts = if x.is_tracked() {
        stack(&[x.real()?, x.imag()?], -1)?
    } else {
        let (shape, strides): (PerAxis<_>, PerAxis<_>) =
            x.layout.axes().map(|(len, stride)| (len, stride.wrapping_mul(2))).chain([(2, 1)]).unzip();
        Tensor {
            dtype: x.dtype.real(),
            layout: Layout::new("norm", &shape, &strides, 2 * x.layout.offset())?,
            data: x.data,
        }
    };
    match over.keepdims {
        true => euclidean(&parts, &keepdims(&axes[..])).squeeze([-1]),
        false => euclidean(&parts, &Axes::from(&axes[..])),
    }
}

/// The norm of any other order, in units of the element that counts most, so that the sum is from 1 to its count.
fn by_powers(x: &Tensor, order: f64, axes: &Axes) -> Result<Tensor> {
    let from_ratios = |ratios: Result<Tensor>| {
        let powers = if order < 1.0 { ratios?.root(|ratios| ratios.pow(order)) } else { ratios.pow(order) };
        powers.sum(axes.clone())?.root(|sums| sums.pow(1.0 / order))
    };
    // So small an order takes no element out of range, and leaves none too small to count.
    if x.is_empty() || order.abs() <= 0.5 {
        return from_ratios(x.abs());
    }
    let peak = if order > 0.0 { x.abs().max(keepdims(axes.clone())) } else { x.abs().min(keepdims(axes.clone())) }?;
    let unit = peak.isfinite().logical_and(peak.greater(0.0)).select(peak.stop_gradient(), 1.0)?;
    let norms = from_ratios(x.abs() / &unit)?;
    &norms * unit.reshape(norms.shape())
}
