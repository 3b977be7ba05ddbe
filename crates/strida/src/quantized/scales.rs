//! Finds, rounds and checks scales, in ordinary operations.

use strida_core::layout::Index;
use strida_core::op::quantized::Blocked;
use strida_core::{DType, Kind, PerAxis, Result, error};

use super::{ScaleType, Scheme};
use crate::{Tensor, TensorResult, concat, keepdims};

/// The scales that stretch the codes' range over the largest magnitude in each block of `x`, which has `axes`.
pub(super) fn calibrate(x: &Tensor, axes: &[Blocked], scheme: &Scheme) -> Result<Tensor> {
    let mut peaks = x.abs()?;
    for (axis, &blocked) in axes.iter().enumerate().rev().filter(|(_, axis)| axis.len > 1 && axis.block > 1) {
        peaks = block_maxima(peaks, axis, blocked)?;
    }
    let [low, high] = scheme.format().range();
    // A GPU does not round a quotient of `f32` correctly, and the scales should not depend on the device.
    let scales = peaks.cast(DType::F64).divide((high - low) / 2.0).cast(DType::F32)?;
    // Any scale suits a block of zeros, but for zero itself, and a tiny one would slow products down.
    round_up(&scales.equal(0).select(1.0f32, &scales)?, scheme.scale_type())
}

fn block_maxima(x: Tensor, axis: usize, Blocked { len, block }: Blocked) -> Result<Tensor> {
    let along = axis as isize;
    if block >= len {
        return x.max(keepdims(along));
    }
    let whole = len - len % block;
    if whole < len {
        let part = |range: std::ops::Range<usize>| {
            x.slice((0..axis).map(|_| Index::from(..)).chain([range.into()]).collect::<PerAxis<_>>())
        };
        let blocks = block_maxima(part(0..whole)?, axis, Blocked { len: whole, block })?;
        return concat(&[blocks, part(whole..len).max(keepdims(along))?], along);
    }
    let mut shape = PerAxis::from_slice(x.shape());
    shape[axis] = block;
    shape.insert(axis, len / block);
    // Nothing else may hold the magnitudes, or they would be stored.
    let blocks = x.reshape(shape)?;
    drop(x);
    blocks.max(along + 1)
}

/// The least values of `kind` that are no less than `scales`, or else its greatest. An infinity becomes NaN.
///
/// Rounding down would clip the largest element of a block.
pub(super) fn round_up(scales: &Tensor, kind: ScaleType) -> Result<Tensor> {
    let (mantissa, finest, least, greatest) = match kind {
        ScaleType::F32 => {
            let scales = scales.cast(DType::F32)?;
            return scales.isinf().select(f32::NAN, &scales);
        }
        ScaleType::F16 => (10, -24, 0.0, crate::f16::MAX.into()),
        ScaleType::BF16 => (7, -133, 0.0, crate::bf16::MAX.into()),
        ScaleType::UE8M0 => (0, -127, 2f64.powi(-127), 2f64.powi(127)),
        ScaleType::UE4M3 => (3, -9, 0.0, 448.0),
    };
    let scales = scales.cast(DType::F64)?;
    let last_place = (scales.nextafter(f64::INFINITY) - &scales)? * 2f64.powi(52 - mantissa);
    let step = last_place.maximum(2f64.powi(finest))?;
    ((&scales / &step).ceil() * &step)?.clamp(least, greatest).cast(DType::F32)
}

/// A caller's scales for quantising, rounded up to `kind`.
pub(super) fn given(scales: &Tensor, kind: ScaleType) -> Result<Tensor> {
    require_floats("quantize", scales)?;
    let rounded = round_up(scales, kind)?;
    let is_wrong =
        scales.less_equal(0).logical_or(rounded.equal(0)).logical_or(rounded.isnan().not_equal(scales.isnan()));
    if is_wrong?.any_unusual()? {
        return Err(error!(Value, "quantize", "expected scales that are positive and finite").with([scales.spec()]));
    }
    Ok(rounded)
}

/// Stored scales as `f32`, if `kind` holds them exactly.
pub(super) fn exact(operation: &'static str, scales: &Tensor, kind: ScaleType) -> Result<Tensor> {
    require_floats(operation, scales)?;
    let is_wrong = round_up(scales, kind).not_equal(scales).logical_or(scales.less(0));
    if is_wrong.logical_and(scales.isnan().logical_not())?.any_unusual()? {
        let problem = error!(Value, operation, "expected scales that are finite values of {kind}, and not negative");
        return Err(problem.with([scales.spec()]));
    }
    scales.cast(DType::F32)
}

pub(super) fn require_floats(operation: &'static str, x: &Tensor) -> Result<()> {
    if x.dtype.kind() != Kind::Float {
        return Err(error!(DType, operation, "expected a real float dtype").with([x.spec()]));
    }
    Ok(())
}
