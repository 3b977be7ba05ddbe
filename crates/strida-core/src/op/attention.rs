//! Attention as data.

use super::{Inferred, Real, Rule, wrong_count};
use crate::layout::broadcast_shapes;
use crate::{DType, Kind, Layout, PerAxis, Result, Spec, error};

/// The configuration of `softmax(q kᵀ * scale + mask) v`.
///
/// Queries are `[..., L, D]`, keys `[..., S, D]` and values `[..., S, E]`, and their batch axes broadcast. A mask
/// broadcasts to `[..., L, S]`: either bools, true where a query attends to a key, or floats of any dtype that add to
/// the scores. Half precision is computed in `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct Attention {
    /// Whether a query sees only keys up to its own place, with the last query aligned to the last key.
    pub causal: bool,
    /// What the products of queries and keys are multiplied by.
    pub scale: Real,
}

impl Rule for Attention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *inputs {
            [q, k, v] => infer(q, k, v, None),
            [q, k, v, mask] => infer(q, k, v, Some(mask)),
            _ => Err(wrong_count(self.name(), inputs.len())),
        }
    }
}

/// The result has the queries' axis order, so heads that were split from a row can be joined again without a copy.
fn infer(q: Spec<'_>, k: Spec<'_>, v: Spec<'_>, mask: Option<Spec<'_>>) -> Result<Inferred> {
    const NAME: &str = "attention";
    if q.dtype.kind() != Kind::Float || k.dtype != q.dtype || v.dtype != q.dtype {
        return Err(error!(DType, NAME, "expected a real float dtype"));
    }
    if mask.is_some_and(|mask| mask.dtype != DType::Bool && mask.dtype.kind() != Kind::Float) {
        return Err(error!(DType, NAME, "expected a mask of bools or floats"));
    }
    let ([q_batch @ .., queries, depth], [k_batch @ .., keys, key_depth], [v_batch @ .., values, value_depth]) =
        (q.layout.shape(), k.layout.shape(), v.layout.shape())
    else {
        return Err(error!(Shape, NAME, "expected at least two axes"));
    };
    if depth != key_depth {
        return Err(error!(Shape, NAME, "the queries and the keys differ in depth"));
    }
    if keys != values {
        return Err(error!(Shape, NAME, "the keys and the values differ in number"));
    }
    let mut shape = broadcast_shapes([q_batch, k_batch, v_batch].into_iter())
        .ok_or_else(|| error!(Shape, NAME, "the batch axes do not broadcast together"))?;
    shape.extend([*queries, *keys]);
    if mask.is_some_and(|mask| !mask.layout.broadcasts_to(&shape)) {
        return Err(error!(Shape, NAME, "the mask does not broadcast to the scores, {shape:?}"));
    }
    let last = shape.len() - 1;
    shape[last] = *value_depth;
    let mut order: PerAxis<usize> =
        if q.layout.rank() == shape.len() { q.layout.axis_order() } else { (0..last).collect() };
    order.retain(|axis| *axis != last);
    Ok(Inferred { dtype: q.dtype, layout: Layout::packed(NAME, &shape, order.into_iter().chain([last]))? })
}
