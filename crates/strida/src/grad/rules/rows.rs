//! The composites that work on each row. Differentiating their definitions gives the same, in twice the passes.

use std::sync::Arc;

use strida_core::Result;
use strida_core::op::Real;
use strida_core::op::rows::Rows;

use super::{Call, Rule, by_definition, joint, only, together};
use crate::nn::{self, definition::widened};
use crate::{Tensor, TensorResult, keepdims};

pub(super) fn rule(op: Rows, call: &Call<'_>) -> Result<Rule> {
    let (axis, dtype) = (op.axis() as isize, call.operand(0).dtype);
    match op {
        Rows::Softmax { .. } => {
            let z = call.result(0);
            only(move |g| softmax(&z, &g.eval()?, axis)?.into_dtype(dtype))
        }
        Rows::LogSoftmax { .. } => {
            let z = call.result(0);
            only(move |g| {
                let g = g.eval()?;
                (widened(&g) - widened(&z).exp().multiply(widened(&g).sum(keepdims(axis)))?)?.into_dtype(dtype)
            })
        }
        // Only the sum of the two results is ever used, so the second stands for both.
        Rows::LogSumExp { .. } => {
            let (x, shift, rest) = (call.keep(0)?, call.result(0), call.result(1));
            joint(move |[_, g]| {
                let pull = |g| (widened(&x) - &shift - &rest).exp().multiply(g).cast(dtype);
                Ok(vec![g.map(pull).transpose()?])
            })
        }
        Rows::LayerNorm { epsilon, .. } => norm(op, epsilon, true, call),
        Rows::RmsNorm { epsilon, .. } => norm(op, epsilon, false, call),
        Rows::Rotate { .. } if !call.wants(1) && !call.wants(2) => {
            let (cos, sin) = (call.keep(1)?, call.keep(2)?);
            only(move |g| nn::rows(op, &g, [&cos, &sin.negative()?]))
        }
        Rows::Rotate { .. } => {
            let definition = move |operands: Vec<Tensor>| {
                Ok(vec![nn::definition::rows(op, &operands[0], &[&operands[1], &operands[2]])?.into_dtype(dtype)?])
            };
            by_definition(call.split, Arc::new(definition)).map(Rule::Joint)
        }
    }
}

/// The cotangent of the operand of a softmax whose result is `z`, in the dtype of its computation.
pub(super) fn softmax(z: &Tensor, g: &Tensor, axis: isize) -> Result<Tensor> {
    let mean = widened(g).multiply(widened(z)).sum(keepdims(axis))?;
    (widened(g) - mean).multiply(widened(z))
}

/// A norm, which subtracts each row's mean if it `centres`. The statistics are found again, and not kept.
fn norm(op: Rows, Real(epsilon): Real, centres: bool, call: &Call<'_>) -> Result<Rule> {
    let (x, axis, [has_weight, _]) = (call.keep(0)?, op.axis() as isize, op.tables());
    let weight = has_weight.then(|| call.keep(1).broadcast_in_dim(x.shape(), [axis])).transpose()?;
    let wanted: Vec<_> = (0..call.split.values.len()).map(|operand| call.wants(operand)).collect();
    let others: Vec<_> = (0..x.rank() as isize).filter(|&other| other != axis).collect();
    together(move |g| {
        let (g, x) = (g.eval()?, x.eval()?);
        let mean = |values: Result<Tensor>| values.mean(keepdims(axis));
        let centre = centres.then(|| mean(widened(&x))).transpose()?;
        let centred = || centre.iter().fold(widened(&x), |x, centre| x - centre);
        let scale = mean(centred().square()).add(epsilon).rsqrt()?;
        let (normal, weighted) = (|| centred() * &scale, || weight.iter().fold(widened(&g), |g, weight| g * weight));
        let part = |operand: usize| match operand {
            0 => {
                let along = normal().multiply(mean(weighted().multiply(normal())));
                let level = if centres { weighted().subtract(mean(weighted())) } else { weighted() };
                level.subtract(along).multiply(&scale).cast(x.dtype)
            }
            1 if has_weight => widened(&g).multiply(normal()).sum(&others[..]),
            _ => widened(&g).sum(&others[..]),
        };
        wanted.iter().enumerate().map(|(operand, &is_wanted)| is_wanted.then(|| part(operand)).transpose()).collect()
    })
}
