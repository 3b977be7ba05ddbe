//! Functions that reverse mode runs again, instead of keeping what their steps need.

use std::sync::Arc;

use strida_core::{Result, error};

use super::custom::{split, uncaptured};
use super::level::Role;
use super::on_lists;
use super::rules::{Definition, by_definition};
use super::tape::Tape;
use crate::compile::gather;
use crate::{Precision, Tensor, TensorResult, Tensors, linalg};

const NAME: &str = "checkpoint";

/// `function`, with only its arguments kept for reverse mode, which runs it again. That trades time for memory.
///
/// Anything that is differentiated must come in as an argument and go out as a result, and the results must be the same
/// each time. Breaking either rule is an error.
pub fn checkpoint<A: Tensors, R: Tensors>(
    function: impl Fn(A) -> Result<R> + Send + Sync + 'static,
) -> impl Fn(A) -> Result<R> {
    let function: Arc<Definition> = Arc::new(move |arguments| on_lists(&function, arguments));
    move |arguments| gather(recomputed(Arc::clone(&function), arguments.into_list())?)
}

fn recomputed(function: Arc<Definition>, arguments: Vec<Tensor>) -> Result<Vec<Tensor>> {
    let Some((split, values)) = split(&arguments)?.filter(|(split, _)| !split.is_forward()) else {
        return function(arguments);
    };
    let (level, wanted, first) = (Arc::clone(&split.level), split.wanted(), Arc::clone(&function));
    let rehearse = move |values: Vec<Tensor>| {
        Tape::record_some(Role::Rehearsal(Arc::clone(&level)), values, &wanted, &*first).map(|(results, _)| results)
    };
    let results = uncaptured(NAME, &split, recomputed(Arc::new(rehearse), values)?)?;
    let digests = results.iter().map(Digest::of).collect::<Result<Vec<_>>>()?;
    let again = move |arguments| {
        let results = function(arguments)?;
        let mut is_same = results.len() == digests.len();
        for (digest, result) in digests.iter().zip(&results) {
            is_same &= digest.matches(result)?;
        }
        match is_same {
            true => Ok(results),
            false => Err(error!(
                Value,
                NAME, "the function gave other results when it ran again; pass whatever changes as an argument"
            )),
        }
    };
    let pull = by_definition(&split, Arc::new(again))?;
    split.join(results, pull)
}

/// Enough of a result to tell it from another.
struct Digest {
    shape: Vec<usize>,
    /// Of the elements, with weights that follow no pattern of the shape's.
    sum: Tensor,
}

impl Digest {
    fn of(x: &Tensor) -> Result<Digest> {
        let dtype = x.dtype.inexact().compute();
        let turns = (x.range_beside(1, x.len() + 1, dtype.real()).reshape(x.shape())? * std::f64::consts::LN_2)?;
        let sum = x.stop_gradient().cast(dtype).multiply(&turns - turns.round()).sum(..)?;
        Ok(Digest { shape: x.shape().to_vec(), sum })
    }

    /// A GPU may add in another order each time, so rounding is allowed for.
    fn matches(&self, x: &Tensor) -> Result<bool> {
        let (Digest { shape, sum }, rounding) = (Digest::of(x)?, Precision::of(x.dtype).epsilon);
        let size = linalg::norm(&x.stop_gradient().cast(sum.dtype)?)?;
        let limit = size * (rounding + Precision::of(sum.dtype).epsilon.sqrt());
        Ok(shape == self.shape && !(sum - &self.sum).abs().greater(limit)?.any_unusual()?)
    }
}
