//! Scaled dot-product attention.

use std::borrow::Cow;

use smallvec::SmallVec;
use strida_core::op::{self, Op, Real};
use strida_core::{DType, PerAxis, Result, error};

use super::{blame, composite, float_dtype};
use crate::{Tensor, TensorResult};

const NAME: &str = "attention";

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<'a> {
    /// Broadcasts to `[..., L, S]`: bools that are true where a query attends to a key, or floats to add to the scores.
    pub mask: Option<&'a Tensor>,
    /// Whether a query sees only the keys up to its own place.
    ///
    /// The last query is aligned with the last key, which is right when earlier keys come from a cache.
    pub causal: bool,
    /// What the scores are multiplied by. The default is one over the square root of `D`.
    pub scale: Option<f64>,
}

/// `softmax(q kᵀ * scale + mask) v`, in memory that is linear in the sequence length.
///
/// The queries are `[..., H, L, D]`, the keys `[..., G, S, D]` and the values `[..., G, S, E]`. The axes before the
/// last two broadcast, and any may be absent; but `H` may also be a multiple of `G`, and each head of keys and values
/// then serves that many neighbouring heads of queries. A query that may attend to nothing gives zeros.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: Attention<'_>) -> Result<Tensor> {
    let Attention { mask, causal, scale } = options;
    let depth = q.shape().last().map_or(1, |&depth| depth.max(1));
    let config = op::Attention { causal, scale: Real(scale.unwrap_or((depth as f64).sqrt().recip())) };
    let run = || {
        let dtype = float_dtype(NAME, &[q, k, v])?;
        let [q, k, v] = [converted(q, dtype)?, converted(k, dtype)?, converted(v, dtype)?];
        let inputs: SmallVec<[&Tensor; 4]> = [&*q, &*k, &*v].into_iter().chain(mask).collect();
        let groups = if heads(&k) == 1 { heads(&v) } else { heads(&k) };
        if groups == 1 || heads(&q) == 1 || heads(&q) == groups {
            attend(&inputs, config)
        } else {
            attend_in_groups(&inputs, groups, config)
        }
    };
    run().map_err(blame(NAME, [q, k, v].into_iter().chain(mask)))
}

/// `x` with `dtype`. What a broadcast repeats is converted once.
fn converted(x: &Tensor, dtype: DType) -> Result<Cow<'_, Tensor>> {
    if x.dtype == dtype {
        return Ok(Cow::Borrowed(x));
    }
    x.unbroadcast().cast(dtype).broadcast_to(x.shape()).map(Cow::Owned)
}

fn heads(x: &Tensor) -> usize {
    if let [.., heads, _, _] = *x.shape() { heads } else { 1 }
}

fn attend(inputs: &[&Tensor], config: op::Attention) -> Result<Tensor> {
    composite(&Op::Attention(config), inputs)
}

/// Splits each axis of heads into groups and their members, along which the keys and the values then broadcast.
fn attend_in_groups(inputs: &[&Tensor], groups: usize, config: op::Attention) -> Result<Tensor> {
    let all = heads(inputs[0]);
    if groups == 0 || !all.is_multiple_of(groups) {
        return Err(error!(Shape, NAME, "the queries' {all} heads are not a multiple of the keys' {groups}"));
    }
    if inputs.get(3).is_some_and(|mask| ![1, all].contains(&heads(mask))) {
        return Err(error!(Shape, NAME, "the mask does not broadcast to the queries' {all} heads"));
    }
    let split = |(place, x): (usize, &&Tensor)| {
        let [batch @ .., heads, rows, columns] = x.shape() else { return Ok((*x).clone()) };
        let is_shared = matches!(place, 1 | 2) || *heads == 1;
        let parts = if is_shared { [*heads, 1] } else { [groups, all / groups] };
        x.reshape(batch.iter().chain(&parts).chain([rows, columns]).copied().collect::<PerAxis<_>>())
    };
    let inputs = inputs.iter().enumerate().map(split).collect::<Result<SmallVec<[_; 4]>>>()?;
    let result = attend(&inputs.iter().collect::<SmallVec<[_; 4]>>(), config)?;
    let mut shape = PerAxis::from_slice(result.shape());
    shape.remove(result.rank() - 3);
    shape[result.rank() - 4] = all;
    result.reshape(shape)
}
