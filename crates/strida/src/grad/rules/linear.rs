//! Operations that are linear in their operands, and so are their own derivatives; and the adjoints of joining and padding.

use strida_core::layout::Index;
use strida_core::op::order::Order;
use strida_core::op::scan::{Running, Scan};
use strida_core::op::window::{Action, Window};
use strida_core::op::{Combine, ElementOp, Op, Reduce, Reduction, Scatter};
use strida_core::{Kind, PerAxis, Result};

use super::index::zeros_like;
use super::{Call, Rule, each, pull};
use crate::arg::{Held, Term};
use crate::grad::operation::apply_one;
use crate::grad::split::Split;
use crate::{Arg, Padding, Tensor, TensorResult};

/// The tangent of the result of `op`, if running it on its operands' tangents gives that. This saves transposing its rule.
pub(in crate::grad) fn push(op: &Op<'_>, split: &Split) -> Result<Option<Tensor>> {
    match op {
        Op::Matmul | Op::Contract(_) => of_product(op, split),
        Op::Window(Window {
            action: Action::Conv { .. } | Action::ConvTranspose { .. } | Action::ConvWeights { .. },
            ..
        }) if !split.wants(2) => of_product(op, split),
        Op::Element(ElementOp::Cast(_))
        | Op::Reduce(Reduce { reduction: Reduction::Sum, .. })
        | Op::Scan(Scan { running: Running::Sum, .. })
        | Op::Scatter(Scatter { combine: Combine::Set | Combine::Add, .. })
        | Op::Order(Order::Count { .. })
        | Op::Window(Window {
            action: Action::Unfold | Action::Fold | Action::SumPool | Action::MeanPool | Action::Spread,
            ..
        })
        | Op::Fft(_)
        | Op::Gather(_)
        | Op::Pad(_)
        | Op::Concat(_) => {
            let tangent = |(place, value): (usize, &Held)| match (split.tangent(place), value) {
                (Some(tangent), _) => Ok(Held::Tensor(tangent.clone())),
                (None, Held::Tensor(indices)) if indices.dtype.kind() < Kind::Float => Ok(value.clone()),
                (None, Held::Tensor(fixed)) => zeros_like(fixed, fixed.shape()).map(Held::Tensor),
                (None, Held::Constant(fixed)) => Arg::Scalar(0.into()).to_held(fixed.dtype(), op.name()),
            };
            let tangents = split.values.iter().enumerate().map(tangent).collect::<Result<Vec<_>>>()?;
            apply_one(op, &tangents.iter().map(Held::term).collect::<Vec<_>>()).map(Some)
        }
        _ => Ok(None),
    }
}

/// The product rule, for the first two operands.
fn of_product(op: &Op<'_>, split: &Split) -> Result<Option<Tensor>> {
    let term = |place: usize| {
        let mut factors = [0, 1].map(|place| split.values[place].term());
        factors[place] = Term::Tensor(split.tangent(place)?);
        Some(apply_one(op, &factors))
    };
    (0..2).filter_map(term).reduce(TensorResult::add).transpose()
}

pub(super) fn concat(axis: usize, call: &Call<'_>) -> Result<Rule> {
    let (mut parts, mut end) = (Vec::new(), 0);
    for operand in 0..call.split.values.len() {
        let (start, len) = (end, call.operand(operand).shape()[axis]);
        parts.push(pull(move |g| Ok(g.view(g.layout.narrow(axis, start, len))))?.filter(|_| call.wants(operand)));
        end += len;
    }
    Ok(Rule::Separate(parts))
}

pub(super) fn pad(paddings: &[Padding], call: &Call<'_>) -> Result<Rule> {
    let part = |operand| {
        let (paddings, shape) = (PerAxis::from_slice(paddings), PerAxis::from_slice(call.operand(0).shape()));
        if operand == 1 {
            return pull(move |g| zeros_like(&g, &shape)?.pad(&paddings, 1.0).equal(0.0).select(0.0, &g).sum(..));
        }
        pull(move |g| {
            // What was cropped comes back as zeros, and what was added is sliced away.
            let cropped: PerAxis<Padding> =
                paddings.iter().map(|pad| ((-pad.low).max(0), (-pad.high).max(0)).into()).collect();
            let whole = if cropped.iter().all(|pad| *pad == Padding::default()) { g } else { g.pad(&cropped, 0.0)? };
            let own = |(pad, &len): (&Padding, &usize)| {
                Index::stepped(pad.low.max(0)..len as isize - pad.high.max(0), pad.interior.min(len) as isize + 1)
            };
            whole.slice(paddings.iter().zip(whole.shape()).map(own).collect::<PerAxis<_>>())
        })
    };
    each(call, part).map(Rule::Separate)
}
