//! The shape rule of the composites that rescale each row.

use super::Inferred;
use crate::layout::resolve_axis;
use crate::{Kind, Result, Spec, error};

/// `affine` are vectors with one element for each along `axis`. The result keeps the axis order of `x`.
pub(super) fn infer(name: &'static str, x: Spec<'_>, affine: &[Spec<'_>], axis: usize) -> Result<Inferred> {
    resolve_axis(name, axis as isize, x.layout.rank())?;
    if x.dtype.kind() != Kind::Float || affine.iter().any(|vector| vector.dtype != x.dtype) {
        return Err(error!(DType, name, "expected a real float dtype"));
    }
    let len = x.layout.shape()[axis];
    if affine.iter().any(|vector| vector.layout.shape() != [len]) {
        return Err(error!(Shape, name, "expected the weight and the bias to have the shape [{len}]"));
    }
    Ok(Inferred { dtype: x.dtype, layout: crate::layout::elementwise_layout(name, [x.layout].into_iter())? })
}
