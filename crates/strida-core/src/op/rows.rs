//! The shape rule of the composites that work on each row along an axis.

use super::{Inferred, Real, Rule, wrong_count};
use crate::layout::{elementwise_layout, resolve_axis};
use crate::{Kind, Layout, PerAxis, Result, Spec, error};

/// A composite that works on each row along an axis of its first operand, which holds real floats.
///
/// Half precision is computed in `f32`, and any further operands have the dtype of the computation. A result keeps the
/// first operand's order of axes.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "described with each variant")]
pub enum Rows {
    /// Softmax along `axis`.
    Softmax { axis: usize },
    /// The logarithm of softmax along `axis`.
    LogSoftmax { axis: usize },
    /// The logarithm of the sum of exponentials along `axis`, which is not empty, in two parts that add up to it.
    ///
    /// The first result, `shift`, is the finite number nearest to the row's largest. The second is
    /// `log(sum(exp(x - shift)))`. Both have the dtype of the computation, and one element along `axis`.
    LogSumExp { axis: usize },
    /// Layer normalisation along `axis`. The weight and the bias, if present, are further operands.
    LayerNorm { axis: usize, epsilon: Real, weight: bool, bias: bool },
    /// Division by the root mean square along `axis`. The weight, if present, is a further operand.
    RmsNorm { axis: usize, epsilon: Real, weight: bool },
    /// Turns the first pairs of elements along `axis`, the last, by angles whose cosines and sines are further
    /// operands.
    ///
    /// Their last axis has an element for each pair, and the others broadcast to the first operand's. A pair is two
    /// neighbours if `interleaved`, and otherwise one element from each half of those that turn.
    Rotate { axis: usize, interleaved: bool },
}

impl Rows {
    /// The axis that the rows lie along.
    pub fn axis(self) -> usize {
        let (Rows::Softmax { axis }
        | Rows::LogSoftmax { axis }
        | Rows::LogSumExp { axis }
        | Rows::LayerNorm { axis, .. }
        | Rows::RmsNorm { axis, .. }
        | Rows::Rotate { axis, .. }) = self;
        axis
    }

    /// Which of its two possible further operands the operation has.
    pub fn tables(self) -> [bool; 2] {
        match self {
            Rows::Softmax { .. } | Rows::LogSoftmax { .. } | Rows::LogSumExp { .. } => [false; 2],
            Rows::LayerNorm { weight, bias, .. } => [weight, bias],
            Rows::RmsNorm { weight, .. } => [weight, false],
            Rows::Rotate { .. } => [true; 2],
        }
    }
}

impl Rule for Rows {
    fn name(&self) -> &'static str {
        match self {
            Rows::Softmax { .. } => "softmax",
            Rows::LogSoftmax { .. } => "log_softmax",
            Rows::LogSumExp { .. } => "logsumexp",
            Rows::LayerNorm { .. } => "layer_norm",
            Rows::RmsNorm { .. } => "rms_norm",
            Rows::Rotate { .. } => "rope",
        }
    }

    fn results(&self) -> usize {
        if matches!(self, Rows::LogSumExp { .. }) { 2 } else { 1 }
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (name, axis, count) = (self.name(), self.axis(), self.tables().into_iter().map(usize::from).sum());
        let Some((x, tables)) = inputs.split_first().filter(|(_, tables)| tables.len() == count) else {
            return Err(wrong_count(name, inputs.len()));
        };
        resolve_axis(name, axis.try_into().unwrap_or(isize::MAX), x.layout.rank())?;
        if x.dtype.kind() != Kind::Float || tables.iter().any(|table| table.dtype != x.dtype.compute()) {
            return Err(error!(DType, name, "expected a real float dtype"));
        }
        let (shape, layout) = (x.layout.shape(), elementwise_layout(name, [x.layout].into_iter())?);
        let len = shape[axis];
        match self {
            Rows::LogSumExp { .. } if len == 0 => Err(error!(Value, name, "there are no elements to reduce")),
            Rows::LogSumExp { .. } => {
                let layout = Layout::packed(name, &with_len(shape, axis, 1), layout.axis_order().into_iter())?;
                Ok(Inferred { dtype: x.dtype.compute(), layout })
            }
            Rows::Rotate { .. } if !are_angles(shape, axis, tables[0].layout, tables[1].layout) => {
                Err(error!(Shape, name, "expected the angles to broadcast to the pairs along the last axis"))
            }
            Rows::LayerNorm { .. } | Rows::RmsNorm { .. } if tables.iter().any(|x| x.layout.shape() != [len]) => {
                let which = if matches!(self, Rows::RmsNorm { .. }) { "weight" } else { "weight and the bias" };
                Err(error!(Shape, name, "expected the {which} to have the shape [{len}]"))
            }
            _ => Ok(Inferred { dtype: x.dtype, layout }),
        }
    }
}

fn with_len(shape: &[usize], axis: usize, len: usize) -> PerAxis<usize> {
    let mut shape = PerAxis::from_slice(shape);
    shape[axis] = len;
    shape
}

fn are_angles(shape: &[usize], axis: usize, cos: &Layout, sin: &Layout) -> bool {
    let fits = |&pairs: &usize| pairs <= shape[axis] / 2 && cos.broadcasts_to(&with_len(shape, axis, pairs));
    axis + 1 == shape.len() && cos.same_shape(sin) && cos.shape().last().is_some_and(fits)
}
