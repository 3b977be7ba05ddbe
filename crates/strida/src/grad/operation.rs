//! Operations on tracked tensors. Each runs on the values beneath, and its results get their derivatives from its rule.

use strida_core::Result;
use strida_core::op::Op;
use strida_core::op::linalg::Linalg;

use super::Deltas;
use super::rules::{self, Call, Rule, each};
use super::split::Split;
use super::tape::Back;
use crate::arg::{Held, Term};
use crate::{Context, Tensor, defer, linalg, nn};

/// The results of `op`, whose `operands` include a tensor and may be tracked.
pub(crate) fn apply(op: &Op<'_>, operands: &[Term<'_>]) -> Result<Vec<Tensor>> {
    let Some(split) = Split::of(operands)? else { return run(op, operands) };
    let values: Vec<_> = split.values.iter().map(Held::term).collect();
    let results = apply(op, &values)?;
    if !results.iter().any(Tensor::can_vary) || !(0..operands.len()).any(|operand| split.wants(operand)) {
        return Ok(results);
    }
    if split.is_forward()
        && let Some(tangent) = rules::linear::push(op, &split)?
    {
        return split.along(results, vec![Some(tangent)]);
    }
    let rule = rules::of(op, &Call { split: &split, results: &results })?;
    follow(rule, split, results)
}

/// The only result of `op`.
#[cold]
pub(crate) fn apply_one(op: &Op<'_>, operands: &[Term<'_>]) -> Result<Tensor> {
    Ok(apply(op, operands)?.swap_remove(0))
}

/// Runs `op` on operands that are not tracked.
fn run(op: &Op<'_>, operands: &[Term<'_>]) -> Result<Vec<Tensor>> {
    let tensors: Vec<_> = operands.iter().filter_map(|term| term.tensor()).collect();
    match op {
        Op::Rows(_) | Op::Window(_) | Op::Attention(_) => nn::composite_results(op, &tensors),
        Op::Linalg(Linalg::Determinant) => linalg::det(tensors[0]).map(|result| vec![result]),
        _ => defer::run(tensors[0].context(), op, operands),
    }
}

/// What `copier` makes of `x`, which is the same values, perhaps broadcast.
#[cold]
pub(crate) fn copy(x: &Tensor, copier: &dyn Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    unary(x, copier, |call| Ok(Rule::Pointwise(each(call, |_| rules::pull(Ok))?)))
}

/// `x` in `context`. Its cotangent goes back.
#[cold]
pub(crate) fn transfer(x: &Tensor, context: &Context) -> Result<Tensor> {
    let home = x.context().clone();
    unary(x, &|x| x.to_context(context), |_| rules::only(move |g| g.to_context(&home)))
}

fn unary(
    x: &Tensor,
    function: &dyn Fn(&Tensor) -> Result<Tensor>,
    rule: impl FnOnce(&Call<'_>) -> Result<Rule>,
) -> Result<Tensor> {
    let Some(split) = Split::of(&[Term::Tensor(x)])? else { return function(x) };
    let results = vec![function(split.values[0].tensor().expect("the operand is a tensor"))?];
    let rule = rule(&Call { split: &split, results: &results })?;
    Ok(follow(rule, split, results)?.swap_remove(0))
}

/// Tracks `results` as `rule` says.
fn follow(rule: Rule, split: Split, results: Vec<Tensor>) -> Result<Vec<Tensor>> {
    match rule {
        Rule::Constant => Ok(results),
        Rule::Pointwise(slopes) if split.is_forward() => {
            let mut sum = None::<Tensor>;
            for (operand, slope) in slopes.iter().enumerate() {
                if let (Some(slope), Some(tangent)) = (slope, split.tangent(operand)) {
                    let term = slope(tangent.clone())?;
                    sum = Some(sum.map_or(Ok(term.clone()), |sum| sum + term)?);
                }
            }
            split.along(results, vec![sum])
        }
        Rule::Pointwise(pulls) | Rule::Separate(pulls) => {
            // A cotangent that is summed for one operand and stored for another is computed once, for both.
            let sums = |value: &Held| value.tensor().is_some_and(|value| value.len() < results[0].len());
            let is_reused = pulls.iter().flatten().count() > 1
                && split.values.iter().zip(&pulls).any(|(value, pull)| pull.is_some() && sums(value));
            let pull = move |cotangents: Deltas| {
                let Some(g) = cotangents.into_iter().next().flatten() else { return Ok(Vec::new()) };
                let g = if is_reused { g.eval()? } else { g };
                pulls.iter().map(|pull| pull.as_ref().map(|pull| pull(g.clone())).transpose()).collect()
            };
            split.join(results, Box::new(pull))
        }
        Rule::Scattered(places) => split.record(results, Back::Scattered(places)),
        Rule::Joint(pull) => split.join(results, pull),
    }
}
