//! The shape rule of elementwise operations.

use super::{ElementOp, Inferred, Rule};
use crate::layout::{elementwise_layout, leading_layout};
use crate::{DType, Error, Operand, Result, Spec, error};

impl Rule for ElementOp {
    fn name(&self) -> &'static str {
        ElementOp::name(*self)
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let dtype = result_dtype(*self, inputs, |input| input.dtype)?;
        Ok(Inferred { dtype, layout: elementwise_layout(self.name(), inputs.iter().map(|input| input.layout))? })
    }
}

/// What the rule gives, if that is the layout of one of the operands, as it usually is.
#[inline(always)]
pub(crate) fn like_operand<'a>(op: ElementOp, operands: &[Operand<'a>]) -> Option<Spec<'a>> {
    let layout =
        leading_layout(operands.iter().map(|operand| operand.spec().layout)).filter(|lead| lead.offset() == 0)?;
    Some(Spec { dtype: accepted(op, operands, |operand| operand.spec().dtype)?, layout })
}

/// The result's dtype, if `op` takes `operands` as they are.
pub(super) fn result_dtype<T>(op: ElementOp, operands: &[T], dtype: impl Fn(&T) -> DType) -> Result<DType> {
    accepted(op, operands, &dtype).ok_or_else(|| refusal(op, operands.len(), operands.first().map(dtype)))
}

#[inline(always)]
fn accepted<T>(op: ElementOp, operands: &[T], dtype: impl Fn(&T) -> DType) -> Option<DType> {
    match (op, operands) {
        (ElementOp::Unary(_) | ElementOp::Cast(_), [x]) => op.result(dtype(x)),
        (ElementOp::Binary(_), [x, y]) if dtype(x) == dtype(y) => op.result(dtype(y)),
        (ElementOp::Select, [condition, x, y]) if dtype(condition) == DType::Bool && dtype(x) == dtype(y) => {
            Some(dtype(y))
        }
        _ => None,
    }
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
