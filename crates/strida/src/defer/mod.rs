//! Deferral: elementwise operations on large tensors only extend an expression, which later runs in one pass.
//!
//! Nothing can tell but the clock. An expression holds its operands, so a write to one goes to a copy or runs the
//! expression first; and a result's layout is fixed at the call. This module decides *whether* a step is deferred,
//! `graph` which nodes a pass stores, and `program` turns them into something that a backend can run.

mod footprint;
mod forecast;
mod graph;
mod node;
mod program;

use std::borrow::Borrow;
use std::sync::Arc;

pub use forecast::only_records;
pub(crate) use graph::absorb;
pub(crate) use node::Node;
use smallvec::SmallVec;
use strida_core::op::{ElementOp, Inferred, Op, Reduce};
use strida_core::{DType, Kind, Layout, Result, apply, apply_each};

use self::footprint::Footprint;
use crate::arg::{Held, Term};
use crate::tensor::Data;
use crate::{Context, Tensor, grad};

/// The most operations in an expression. This bounds recursion and recomputation.
const MAX_OPERATIONS: usize = 64;
/// An expression keeps alive at most this many times the bytes of its largest operand or result. More fuses longer;
/// less frees dropped operands sooner.
const MAX_HELD_RATIO: usize = 8;
/// The same on a GPU, where another pass costs more. It lets a chain of ten operations have a new operand at each.
const MAX_HELD_RATIO_OFF_HOST: usize = 12;

/// Computes all of `tensors` now. Those that share work are computed in one pass.
///
/// No result ever depends on this: see [`Tensor::eval`].
pub fn eval(tensors: &[impl Borrow<Tensor>]) -> Result<()> {
    let mut nodes: SmallVec<[_; 4]> =
        tensors.iter().filter_map(|tensor| tensor.borrow().data.untracked().pending()).collect();
    let mut wanted = nodes.clone();
    wanted.sort_unstable_by_key(|node| Arc::as_ptr(node));
    // A larger expression may contain a smaller one, and never the reverse.
    nodes.sort_by_key(|node| std::cmp::Reverse(node.footprint.operations()));
    nodes.iter().try_for_each(|node| graph::evaluate(node, &wanted))
}

/// The results of any `op` in `context`, as an eager call would give them: it is deferred if it is elementwise, and a
/// reduction absorbs its operand.
pub(crate) fn run(context: &strida_core::Context, op: &Op<'_>, terms: &[Term<'_>]) -> Result<Vec<Tensor>> {
    // With no tensor among its operands, a step would run in the current context.
    let has_tensor = terms.iter().any(|term| term.tensor().is_some());
    let result = match (*op, terms) {
        (Op::Element(op), &[x]) if has_tensor => step(op, &[x]),
        (Op::Element(op), &[x, y]) if has_tensor => step(op, &[x, y]),
        (Op::Element(op), &[x, y, z]) if has_tensor => step(op, &[x, y, z]),
        (Op::Reduce(reduce @ Reduce { producer: None, .. }), &[Term::Tensor(x)]) => {
            absorb(x, |producer, inputs| apply(context, &Op::Reduce(Reduce { producer, ..reduce }), inputs))
        }
        _ => {
            let inputs = terms.iter().map(|term| term.operand()).collect::<Result<SmallVec<[_; 4]>>>()?;
            return Ok(apply_each(context, op, &inputs)?.into_iter().map(Tensor::from).collect());
        }
    };
    Ok(vec![result?])
}

/// Runs or defers `op`.
#[inline(never)]
pub(crate) fn step<const N: usize>(op: ElementOp, terms: &[Term<'_>; N]) -> Result<Tensor> {
    // Broadcasting gives at most the product of the sizes of the different shapes.
    let (mut first, mut most_elements) = (None::<&Tensor>, 1usize);
    for term in terms {
        if let Term::Tensor(tensor) = *term {
            if tensor.is_tracked() {
                return grad::apply_one(&Op::Element(op), terms);
            }
            if first.is_none_or(|first| !tensor.layout.same_shape(&first.layout)) {
                most_elements = most_elements.saturating_mul(tensor.len());
            }
            first.get_or_insert(tensor);
        }
    }
    let mut current = None;
    let context = first.map_or_else(|| &*current.insert(Context::current()), Tensor::context);
    if most_elements >= context.fusion_threshold()
        && let Some(deferred) = defer(context, op, terms)?
    {
        return Ok(deferred);
    }
    let mut operands = [terms[0].operand()?; N];
    for index in 1..N {
        operands[index] = terms[index].operand()?;
    }
    strida_core::apply(context, &Op::Element(op), &operands)
}

/// Records `op`, or gives `None` if it is better run now.
#[inline(never)]
fn defer(context: &Context, op: ElementOp, terms: &[Term<'_>]) -> Result<Option<Tensor>> {
    let Inferred { dtype, layout } = Op::Element(op).infer(terms, 0)?;
    let tensors = || terms.iter().filter_map(|term| term.tensor());
    let is_elsewhere = |tensor: &Tensor| tensor.context() != context && tensor.context().device() != context.device();
    // Operands on another device are an error, which running reports. A trace is fused later, as a whole.
    if layout.len() < context.fusion_threshold() || tensors().any(|tensor| is_elsewhere(tensor) || tensor.is_traced()) {
        return Ok(None);
    }
    // A fault that the device finds must reach this result alone, and not others of the same pass.
    if matches!((op, terms), (ElementOp::Binary(op), [_, Term::Tensor(_)]) if op.fault().is_some())
        && dtype.kind() == Kind::Integer
        && context.finds_faults(dtype)
    {
        return Ok(None);
    }
    let largest = tensors().map(|tensor| bytes(tensor.dtype, &tensor.layout)).fold(bytes(dtype, &layout), usize::max);
    let budget = largest.saturating_mul(if context.is_host() { MAX_HELD_RATIO } else { MAX_HELD_RATIO_OFF_HOST });

    // Volatile memory must be read now, and so must a small part of something large, which would stay alive for its
    // sake. The operation reads it, or a copy does if that moves fewer bytes.
    let is_urgent = |tensor: &Tensor| tensor.data.is_volatile() || tensor.data.size() > budget;
    let copied = tensors()
        .filter(|tensor| is_urgent(tensor))
        .map(|tensor| 2 * bytes(tensor.dtype, &tensor.layout.unbroadcast()));
    if copied.fold(0, usize::saturating_add) >= bytes(dtype, &layout) {
        return Ok(None);
    }
    let mut operands = Vec::with_capacity(terms.len());
    for &term in terms {
        operands.push(match term {
            Term::Constant(constant) => Held::Constant(*constant),
            Term::Tensor(tensor) if is_urgent(tensor) => {
                Held::Tensor(tensor.unbroadcast().copy()?.broadcast_to(tensor.shape())?)
            }
            Term::Tensor(tensor) if tensor.is_fusible() && tensor.len() == layout.len() => Held::Tensor(tensor.clone()),
            // Fusing a broadcast or sliced expression would compute its elements over and over.
            Term::Tensor(tensor) => Held::Tensor(tensor.eval()?),
        });
    }

    let mut footprint = Footprint::of(op, &operands);
    if footprint.operations() > MAX_OPERATIONS || footprint.held_bytes() > budget {
        for operand in &mut operands {
            if let Held::Tensor(tensor) = operand {
                *tensor = tensor.eval()?;
            }
        }
        footprint = Footprint::of(op, &operands);
    }
    Ok((footprint.held_bytes() <= budget).then(|| {
        let node = Node::new(context, op, operands, dtype, layout.clone(), footprint);
        Tensor { dtype, layout, data: Data::Deferred(node) }
    }))
}

fn bytes(dtype: DType, layout: &Layout) -> usize {
    layout.len() * dtype.size()
}

impl Tensor {
    /// Whether the tensor is pending, and shows each element of its expression once.
    #[inline]
    fn is_fusible(&self) -> bool {
        self.is_pending() && self.data.is_covered_by(self.dtype, &self.layout)
    }
}
