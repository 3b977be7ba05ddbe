//! Convolution and pooling.

use std::sync::Arc;

use strida_core::op::window::{Action, Window};
use strida_core::{PerAxis, Result};

use super::{Call, Rule, by_definition, conj, each, only, pull};
use crate::Tensor;
use crate::nn::window::{definition, run};

pub(super) fn rule(window: &Window, call: &Call<'_>) -> Result<Rule> {
    let slides = window.slides.clone();
    let with = move |action, operands: &[&Tensor]| {
        run(action, slides.clone(), operands, operands[0].dtype.compute())?.into_dtype(operands[0].dtype)
    };
    match window.action {
        Action::Unfold => only(move |g| with(Action::Fold, &[&g])),
        Action::Fold => only(move |g| with(Action::Unfold, &[&g])),
        Action::SumPool => only(move |g| with(Action::Spread, &[&g])),
        Action::MeanPool => {
            let taps = window.taps() as f64;
            only(move |g| with(Action::Spread, &[&(g / taps)?]))
        }
        Action::Spread => only(move |g| with(Action::SumPool, &[&g])),
        Action::MaxPool => {
            let x = call.keep(0)?.stop_gradient();
            only(move |g| with(Action::Unpool, &[&x, &g]))
        }
        Action::Unpool => {
            let (window, shape) = (window.clone(), PerAxis::from_slice(call.results[0].shape()));
            let defined =
                move |operands: Vec<Tensor>| Ok(vec![definition::of(&window, &[&operands[0], &operands[1]], &shape)?]);
            by_definition(call.split, Arc::new(defined)).map(Rule::Joint)
        }
        Action::Conv { groups } | Action::ConvTranspose { groups } | Action::ConvWeights { groups } => {
            convolution(window.action, groups, with, call)
        }
    }
}

/// The three convolutions are the three derivatives of one sum of products: of an image, weights, and a value for each
/// window. So the cotangent of an operand is the one that gives its kind, from the other two.
fn convolution(
    action: Action,
    groups: usize,
    with: impl Fn(Action, &[&Tensor]) -> Result<Tensor> + Clone + Send + Sync + 'static,
    call: &Call<'_>,
) -> Result<Rule> {
    let (values, image, weights) =
        (Action::Conv { groups }, Action::ConvTranspose { groups }, Action::ConvWeights { groups });
    let part = |operand: usize| {
        if operand == 2 {
            let others: PerAxis<_> = (0..call.results[0].rank() as isize).filter(|&axis| axis != 1).collect();
            return pull(move |g| g.sum(&others[..]));
        }
        let (other, with) = (call.keep(1 - operand)?, with.clone());
        let shape = PerAxis::from_slice(call.operand(operand).shape());
        pull(move |g| {
            let other = conj(&other)?;
            let cotangent = match (action, operand) {
                (Action::Conv { .. }, 0) => with(image, &[&g, &other]),
                (Action::Conv { .. }, _) => with(weights, &[&other, &g]),
                (Action::ConvTranspose { .. }, 0) => with(values, &[&g, &other]),
                (Action::ConvTranspose { .. }, _) => with(weights, &[&g, &other]),
                (_, 0) => with(image, &[&other, &g]),
                _ => with(values, &[&other, &g]),
            }?;
            // The operand may have had values for only the first few windows.
            Ok(cotangent.view(
                shape.iter().enumerate().fold(cotangent.layout.clone(), |part, (axis, &len)| part.narrow(axis, 0, len)),
            ))
        })
    };
    each(call, part).map(Rule::Separate)
}
