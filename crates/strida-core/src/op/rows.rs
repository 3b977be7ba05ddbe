//! The shape rule of the composites that rescale each row.

use super::{Inferred, Real, Rule, wrong_count};
use crate::layout::resolve_axis;
use crate::{Kind, Result, Spec, error};

/// A composite that works on each row along an axis.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Rows {
    /// Softmax along `axis`.
    Softmax { axis: usize },
    /// Layer normalisation along `axis`. The weight and the bias, if present, are further operands.
    LayerNorm { axis: usize, epsilon: Real, weight: bool, bias: bool },
}

impl Rule for Rows {
    fn name(&self) -> &'static str {
        match self {
            Rows::Softmax { .. } => "softmax",
            Rows::LayerNorm { .. } => "layer_norm",
        }
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match (*self, inputs) {
            (Rows::Softmax { axis }, &[x]) => infer(self.name(), x, &[], axis),
            (Rows::LayerNorm { axis, weight, bias, .. }, [x, affine @ ..])
                if affine.len() == usize::from(weight) + usize::from(bias) =>
            {
                infer(self.name(), *x, affine, axis)
            }
            _ => Err(wrong_count(self.name(), inputs.len())),
        }
    }
}

/// `affine` are vectors with one element for each along `axis`. The result keeps the axis order of `x`.
fn infer(name: &'static str, x: Spec<'_>, affine: &[Spec<'_>], axis: usize) -> Result<Inferred> {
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
