//! The shape rule of elementwise operations.

use super::{ElementOp, HasSpec};
use crate::layout::elementwise_layout;
use crate::{DType, Error, Layout, Result, error};

#[inline(always)]
pub(super) fn infer(op: ElementOp, operands: &[impl HasSpec]) -> Result<(DType, Layout)> {
    let dtype = result_dtype(op, operands, |operand| operand.spec().dtype)?;
    Ok((dtype, elementwise_layout(op.name(), operands.iter().map(|operand| operand.spec().layout))?))
}

/// The result's dtype, if `op` takes `operands` as they are.
#[inline(always)]
pub(super) fn result_dtype<T>(op: ElementOp, operands: &[T], dtype: impl Fn(&T) -> DType) -> Result<DType> {
    let result = match (op, operands) {
        (ElementOp::Unary(_) | ElementOp::Cast(_), [x]) => op.result(dtype(x)),
        (ElementOp::Binary(_), [x, y]) if dtype(x) == dtype(y) => op.result(dtype(y)),
        (ElementOp::Select, [condition, x, y]) if dtype(condition) == DType::Bool && dtype(x) == dtype(y) => Some(dtype(y)),
        _ => None,
    };
    result.ok_or_else(|| refusal(op, operands.len(), operands.first().map(dtype)))
}

#[cold]
fn refusal(op: ElementOp, count: usize, first: Option<DType>) -> Error {
    match op {
        _ if count != op.arity() => super::wrong_count(op.name(), count),
        ElementOp::Select if first != Some(DType::Bool) => error!(DType, op.name(), "expected a bool condition"),
        ElementOp::Cast(to) => error!(DType, op.name(), "a complex number has no value in {to}; take `real` first"),
        _ => error!(DType, op.name(), "the operands have not been converted to one dtype that the operation takes"),
    }
}
