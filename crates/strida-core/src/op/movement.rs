//! The shape rules of operations that only move elements.

use super::{Inferred, Rule, operands};
use crate::layout::{elementwise_layout, resolve_axis};
use crate::{Layout, PerAxis, Result, Spec, error};

/// Operands of one dtype, joined. The result keeps the axis order that they share.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Concat {
    /// The axis along which they follow each other.
    pub axis: usize,
}

impl Rule for Concat {
    fn name(&self) -> &'static str {
        "concat"
    }

    fn infer(&self, parts: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let axis = self.axis;
        let first = parts.first().ok_or_else(|| error!(Value, "concat", "expected at least one tensor"))?;
        resolve_axis("concat", axis as isize, first.layout.rank())?;
        let mut shape = PerAxis::from_slice(first.layout.shape());
        for (place, part) in parts.iter().enumerate().skip(1) {
            if part.dtype != first.dtype {
                return Err(error!(DType, "concat", "expected one dtype"));
            }
            let theirs = part.layout.shape();
            if theirs.len() != shape.len()
                || (0..shape.len()).any(|other| other != axis && theirs[other] != shape[other])
            {
                return Err(error!(
                    Shape,
                    "concat", "expected the same lengths on every axis but {axis}, and part {place} has {theirs:?}"
                ));
            }
            shape[axis] = shape[axis].saturating_add(theirs[axis]);
        }
        let order = first.layout.axis_order();
        let shares_order = |part: &Spec<'_>| !part.layout.strides().contains(&0) && part.layout.axis_order() == order;
        let layout = if !first.layout.is_contiguous() && parts.iter().all(shares_order) {
            Layout::packed("concat", &shape, order.iter().copied())
        } else {
            Layout::contiguous("concat", &shape)
        };
        Ok(Inferred { dtype: first.dtype, layout: layout? })
    }
}

/// How one axis is padded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Padding {
    /// Elements added before the first. A negative number removes that many.
    pub low: isize,
    /// Elements added after the last. A negative number removes that many.
    pub high: isize,
    /// Elements added between each two, before the edges change.
    pub interior: usize,
}

impl Padding {
    /// What an axis of `len` elements grows to, if that is a length.
    pub fn padded(self, len: usize) -> Option<usize> {
        let gaps = (len.saturating_sub(1) as i128).checked_mul(self.interior as i128)?;
        usize::try_from(len as i128 + gaps + self.low as i128 + self.high as i128).ok()
    }
}

/// The low and the high edge.
impl From<(isize, isize)> for Padding {
    fn from((low, high): (isize, isize)) -> Padding {
        Padding { low, high, interior: 0 }
    }
}

/// The first operand, with each axis padded by the second, which is one element. The axes keep their order.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Pad<'a>(pub &'a [Padding]);

impl Rule for Pad<'_> {
    fn name(&self) -> &'static str {
        "pad"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let ([x, value], Pad(paddings)) = (operands("pad", inputs)?, self);
        if value.dtype != x.dtype || value.layout.rank() != 0 {
            return Err(error!(Shape, "pad", "expected one value to pad with"));
        }
        if paddings.len() != x.layout.rank() {
            return Err(error!(Shape, "pad", "expected a padding for each axis, not {}", paddings.len()));
        }
        let padded = |(axis, (padding, &len)): (usize, (&Padding, _))| {
            padding.padded(len).ok_or_else(|| error!(Shape, "pad", "{padding:?} gives axis {axis} no valid length"))
        };
        let shape = paddings.iter().zip(x.layout.shape()).enumerate().map(padded).collect::<Result<PerAxis<_>>>()?;
        let order = elementwise_layout("pad", [x.layout].into_iter())?.axis_order();
        Ok(Inferred { dtype: x.dtype, layout: Layout::packed("pad", &shape, order.into_iter())? })
    }
}
