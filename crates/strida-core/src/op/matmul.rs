//! The shape rule of matrix products.

use super::{Inferred, Rule, operands};
use crate::layout::broadcast_shapes;
use crate::{DType, Layout, Result, Spec, error};

/// A vector acts as one row on the left and one column on the right, and that axis is dropped from the result.
pub(super) struct Matmul;

impl Rule for Matmul {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let [a, b] = operands("matmul", inputs)?;
        if a.dtype != b.dtype || a.dtype == DType::Bool {
            return Err(error!(DType, "matmul", "expected one numeric dtype"));
        }
        let (a_batch, rows, a_inner) = match a.layout.shape() {
            [batch @ .., rows, inner] => (batch, Some(*rows), inner),
            [inner] => (&[][..], None, inner),
            [] => return Err(error!(Shape, "matmul", "expected at least one axis")),
        };
        let (b_batch, b_inner, columns) = match b.layout.shape() {
            [batch @ .., inner, columns] => (batch, inner, Some(*columns)),
            [inner] => (&[][..], inner, None),
            [] => return Err(error!(Shape, "matmul", "expected at least one axis")),
        };
        if a_inner != b_inner {
            return Err(error!(Shape, "matmul", "inner sizes differ"));
        }
        if let ([], [], Some(rows), Some(columns)) = (a_batch, b_batch, rows, columns) {
            return Ok(Inferred { dtype: a.dtype, layout: Layout::contiguous("matmul", &[rows, columns])? });
        }
        let mut shape = broadcast_shapes([a_batch, b_batch].into_iter())
            .ok_or_else(|| error!(Shape, "matmul", "the batch axes do not broadcast together"))?;
        for len in [rows, columns].into_iter().flatten() {
            shape.push(len);
        }
        Ok(Inferred { dtype: a.dtype, layout: Layout::contiguous("matmul", &shape)? })
    }
}
