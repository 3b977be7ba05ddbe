//! The types of tangents and cotangents, for making zeros and for checking those that a caller gives.

use strida_core::{DType, Kind, Result, error};

use super::Deltas;
use crate::{Context, Tensor};

/// What a tensor's tangents and cotangents have in common with it.
pub(super) struct Like {
    dtype: DType,
    shape: Vec<usize>,
    context: Context,
}

impl Like {
    pub(super) fn of(tensor: &Tensor) -> Like {
        Like { dtype: tensor.dtype, shape: tensor.shape().to_vec(), context: tensor.context().clone() }
    }

    pub(super) fn all(tensors: &[Tensor]) -> Vec<Like> {
        tensors.iter().map(Like::of).collect()
    }

    pub(super) fn zeros(&self) -> Result<Tensor> {
        Tensor::zeroed("grad", &self.context, &self.shape, self.dtype)
    }

    /// `deltas`, with zeros of their `kinds` for those that are absent.
    pub(super) fn fill(kinds: &[Like], deltas: Deltas) -> Result<Vec<Tensor>> {
        deltas.into_iter().zip(kinds).map(|(delta, kind)| delta.map_or_else(|| kind.zeros(), Ok)).collect()
    }

    /// Refuses `deltas` that are not one for each of the `expected`, and like it. `what` they are is for the error.
    pub(super) fn check(operation: &'static str, what: &str, expected: &[Like], mut deltas: Deltas) -> Result<Deltas> {
        if deltas.len() != expected.len() {
            return Err(error!(Value, operation, "expected {} {what}s, not {}", expected.len(), deltas.len()));
        }
        for (place, (Like { dtype, shape, context }, delta)) in expected.iter().zip(&mut deltas).enumerate() {
            delta.take_if(|_| dtype.kind() < Kind::Float);
            let Some(delta) = delta else { continue };
            let problem = if delta.dtype != *dtype {
                error!(DType, operation, "expected {what} {place} to be {dtype}{shape:?}")
            } else if delta.shape() != shape {
                error!(Shape, operation, "expected {what} {place} to be {dtype}{shape:?}")
            } else if delta.context().device() != context.device() {
                error!(Device, operation, "expected {what} {place} to be on {}", context.device())
            } else {
                continue;
            };
            return Err(problem.with([delta.spec()]));
        }
        Ok(deltas)
    }
}
