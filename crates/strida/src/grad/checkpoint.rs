//! Functions that reverse mode runs again, instead of keeping what their steps need.

use std::sync::Arc;

use strida_core::{Result, error};
use strida_threads::fork::Foreign;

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
/// each time. Breaking the first rule is an error, and so is breaking the second by more than a checksum can miss.
pub fn checkpoint<A: Tensors, R: Tensors>(
    function: impl Fn(A) -> Result<R> + Send + Sync + 'static,
) -> impl Fn(A) -> Result<R> {
    let function = Foreign::new(function);
    let function: Arc<Definition> = Arc::new(move |arguments| on_lists(&*function, arguments));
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
    let digests = results.iter().map(|result| Digest::of(&views(result)?)).collect::<Result<Vec<_>>>()?;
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
    /// Of its two [`views`], with weights that follow no pattern of the shape's.
    sums: [Tensor; 2],
}

impl Digest {
    fn of(views @ [x, _]: &[Tensor; 2]) -> Result<Digest> {
        let turns = (x.range_beside(1, x.len() + 1, x.dtype.real()).reshape(x.shape())? * std::f64::consts::LN_2)?;
        let [plain, bounded] = views.each_ref().map(|view| view.multiply(&turns - turns.round()).sum(..));
        Ok(Digest { shape: x.shape().to_vec(), sums: [plain?, bounded?] })
    }

    /// A GPU may add in another order each time, so rounding is allowed for.
    fn matches(&self, x: &Tensor) -> Result<bool> {
        let views = views(x)?;
        let Digest { shape, sums } = Digest::of(&views)?;
        let mut is_same = shape == self.shape;
        for ((sum, first), view) in sums.iter().zip(&self.sums).zip(views) {
            let share = Precision::of(x.dtype).epsilon + Precision::of(sum.dtype).epsilon.sqrt();
            is_same &= !(sum - first).abs().greater(linalg::norm(&view)? * share)?.any_unusual()?;
        }
        Ok(is_same)
    }
}

/// The values of `x`, and the same squeezed so that huge ones, such as those of a mask, cannot hide the rest.
fn views(x: &Tensor) -> Result<[Tensor; 2]> {
    let plain = x.stop_gradient().cast(x.dtype.inexact().compute())?;
    let bounded = plain.isnan().select(0.0, plain.real().tanh())?;
    Ok([plain, bounded])
}
