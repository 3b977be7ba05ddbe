//! What deferral will do at a call, for a caller that must choose a thread for it beforehand.

use strida_core::layout::broadcast_shapes;
use strida_core::op::{BinaryOp, ElementOp};
use strida_core::{DType, Kind};

use super::footprint::Footprint;
use super::graph::COSTLY;
use super::{MAX_HELD_RATIO, MAX_OPERATIONS, bytes};
use crate::arg::Held;
use crate::{Arg, Tensor};

impl Tensor {
    /// Roughly how many additions a read would first have to run: none, unless the tensor [is
    /// pending](Self::is_pending). A small view of an expression runs all of it.
    #[inline]
    pub fn pending_work(&self) -> usize {
        self.data.pending().map_or(0, |node| node.layout.len().saturating_mul(node.footprint.cost))
    }

    /// Whether the tensor is pending, costlier to compute twice than to store, and not much larger than its operands. A
    /// reduction stores nothing, so [`eval`](Self::eval) such a tensor first if it has another use.
    #[inline]
    pub fn is_worth_storing(&self) -> bool {
        let repays =
            |footprint: &Footprint, size: usize| footprint.cost >= COSTLY && size / 2 <= footprint.held_bytes();
        self.data.untracked().pending().is_some_and(|node| repays(&node.footprint, node.size()))
    }
}

/// Whether `op` on `operands` is sure to be recorded and no more, which is quick at any size. Otherwise it may run, or
/// run its operands' expressions, or wait for a thread that is doing so.
///
/// ```
/// use strida::{Arg, BinaryOp, ElementOp, only_records, prelude::*};
///
/// let (add, row) = (ElementOp::Binary(BinaryOp::Add), Tensor::ones([1 << 16], DType::F32)?.exp()?);
/// assert!(only_records(add, &[Arg::Tensor(&row), Arg::Scalar(1.0.into())]));
/// // An expression is run before it is broadcast.
/// assert!(!only_records(add, &[Arg::Tensor(&row), Arg::Tensor(&Tensor::ones([2, 1], DType::F32)?)]));
/// # Ok::<(), strida::Error>(())
/// ```
pub fn only_records(op: ElementOp, operands: &[Arg<'_>]) -> bool {
    let tensors = || operands.iter().filter_map(|arg| if let Arg::Tensor(tensor) = *arg { Some(tensor) } else { None });
    let (Some(first), Some(shape)) = (tensors().next(), broadcast_shapes(tensors().map(Tensor::shape))) else {
        return false;
    };
    let len = shape.into_iter().fold(1, usize::saturating_mul);
    if len < first.context().fusion_threshold() || !is_one_step(op, operands) {
        return false;
    }
    // No more than `defer` allows, since an element of the result has at least a byte.
    let largest = tensors().map(|tensor| bytes(tensor.dtype, &tensor.layout)).fold(len, usize::max);
    let budget = largest.saturating_mul(MAX_HELD_RATIO);
    let is_held_as_it_is = |tensor: &Tensor| {
        let joins = |node: &super::Node| tensor.is_fusible() && tensor.len() == len && !node.is_locked();
        tensor.context() == first.context()
            && !tensor.is_traced()
            && !tensor.data.is_volatile()
            && tensor.data.size() <= budget
            && tensor.data.pending().is_none_or(|node| joins(node))
    };
    tensors().all(is_held_as_it_is) && {
        let footprint = Footprint::forecast(op, &tensors().cloned().map(Held::Tensor).collect::<Vec<_>>());
        footprint.operations() <= MAX_OPERATIONS && footprint.held_bytes() <= budget
    }
}

/// Whether `op` needs no cast of an operand, no look at its values, and no rewriting as other operations.
fn is_one_step(op: ElementOp, operands: &[Arg<'_>]) -> bool {
    let values = match (op, operands) {
        (ElementOp::Select, [Arg::Tensor(condition), values @ ..]) if condition.dtype == DType::Bool => values,
        (ElementOp::Select | ElementOp::Binary(BinaryOp::Pow), _) => return false,
        _ => operands,
    };
    let own = |arg: &Arg<'_>| if let Arg::Tensor(tensor) = arg { Some(tensor.dtype) } else { None };
    values.iter().find_map(own).is_some_and(|dtype| {
        let agrees = |arg: &Arg<'_>| match *arg {
            Arg::Tensor(tensor) => tensor.dtype == dtype,
            Arg::Scalar(scalar) => scalar.promote(dtype) == dtype,
        };
        let checks_values =
            dtype.kind() == Kind::Integer && matches!(op, ElementOp::Binary(op) if op.fault().is_some());
        values.iter().all(agrees) && op.result(dtype).is_some() && !checks_values
    })
}
