//! The shape rules of operations that only move elements.

use super::{Inferred, Rule, operands};
use crate::layout::resolve_axis;
use crate::{DType, Layout, PerAxis, Result, Spec, error};

/// The slices of the first operand along `axis` that the second, of `i64`, names.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Take {
    /// The axis that the indices' axes replace.
    pub axis: usize,
}

impl Rule for Take {
    fn name(&self) -> &'static str {
        "take"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let ([data, indices], axis) = (operands("take", inputs)?, self.axis);
        resolve_axis("take", axis as isize, data.layout.rank())?;
        if indices.dtype != DType::I64 || !indices.layout.is_contiguous() {
            return Err(error!(DType, "take", "expected contiguous i64 indices"));
        }
        let mut shape = PerAxis::from_slice(data.layout.shape());
        shape.remove(axis);
        shape.insert_from_slice(axis, indices.layout.shape());
        Ok(Inferred { dtype: data.dtype, layout: Layout::contiguous("take", &shape)? })
    }
}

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

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (parts, axis) = (inputs, self.axis);
        let first = parts.first().ok_or_else(|| error!(Value, "concat", "expected at least one tensor"))?;
        resolve_axis("concat", axis as isize, first.layout.rank())?;
        let mut shape = PerAxis::from_slice(first.layout.shape());
        for part in &parts[1..] {
            if part.dtype != first.dtype {
                return Err(error!(DType, "concat", "expected one dtype"));
            }
            let theirs = part.layout.shape();
            if theirs.len() != shape.len()
                || (0..shape.len()).any(|other| other != axis && theirs[other] != shape[other])
            {
                return Err(error!(Shape, "concat", "expected the same lengths on every axis but {axis}"));
            }
            shape[axis] = shape[axis].saturating_add(theirs[axis]);
        }
        let order = first.layout.axis_order();
        let shares_order = |part: &Spec<'_>| !part.layout.strides().contains(&0) && part.layout.axis_order() == order;
        let layout = if parts.iter().all(shares_order) {
            Layout::packed("concat", &shape, order.iter().copied())
        } else {
            Layout::contiguous("concat", &shape)
        };
        Ok(Inferred { dtype: first.dtype, layout: layout? })
    }
}
