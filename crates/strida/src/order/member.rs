//! Whether elements are in a set.

use strida_core::{DType, Result, s};

use super::span::Span;
use crate::arg::{blame, common_dtype};
use crate::{Arg, AsArg, BinaryOp, Combine, Side, Tensor, TensorResult, binary};

/// The largest set whose members are each compared with every element. That fuses into one pass and stays on a GPU, but
/// its cost grows with the set, unlike that of a table or a search.
const FEW_MEMBERS: usize = 16;

/// Whether each of `elements` equals any element of `set`, which may have any shape. NaN is in no set.
///
/// ```
/// use strida::prelude::*;
///
/// let primes = Tensor::new([7, 2, 5, 3])?;
/// assert_eq!(Tensor::new([1, 2, 3, 4])?.isin(&primes).to_vec::<bool>()?, [false, true, true, false]);
/// assert!(strida::isin(5, &primes).item::<bool>()?);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn isin(elements: impl AsArg, set: impl AsArg) -> Result<Tensor> {
    let (elements, set) = (elements.as_arg()?, set.as_arg()?);
    membership(elements, set).map_err(|error| blame(error.during("isin"), &[elements, set]))
}

fn membership(elements: Arg<'_>, set: Arg<'_>) -> Result<Tensor> {
    let (x, set) = match (elements, set) {
        (_, Arg::Scalar(_)) => return binary(BinaryOp::Equal, elements, set),
        (Arg::Scalar(_), Arg::Tensor(set)) => return set.equal(elements).any(..),
        (Arg::Tensor(x), Arg::Tensor(set)) => (x, set.reshape([-1])?),
    };
    let is_member = |index: usize| x.equal(set.slice(s![index]));
    match set.len() {
        0 => x.unsqueeze(-1).equal(&set).any(-1),
        1..=FEW_MEMBERS => (1..set.len()).try_fold(is_member(0)?, |found, index| found.logical_or(is_member(index))),
        _ => {
            let dtype = common_dtype("isin", &[x, &set])?;
            let (x, set) = (x.cast(dtype)?, set.cast(dtype).eval()?);
            match Span::of(&set, x.len() + set.len())? {
                Some(span) => look_up(&x, &set, span),
                None => search(&x, &set),
            }
        }
    }
}

/// Marks the members in a table of their `span`, which has one more entry for everything outside it.
fn look_up(x: &Tensor, set: &Tensor, span: Span) -> Result<Tensor> {
    let table = Tensor::zeroed("isin", set.context(), &[span.len + 1], DType::Bool)?;
    // As unsigned numbers, the places before the span come after it.
    let places = span.places(x).cast(DType::U64).minimum(span.len).cast(DType::I64)?;
    table.scatter_along(&span.places(set)?, true, 0, Combine::Set).take(&places, 0)
}

fn search(x: &Tensor, set: &Tensor) -> Result<Tensor> {
    let sorted = set.sort(0)?;
    // Without the last member, the search gives no position past the end.
    sorted.take(&sorted.slice(s![..-1]).searchsorted(x, Side::Left, None)?, 0).equal(x)
}

impl Tensor {
    /// Whether each element equals any element of `set`. See [`isin`].
    pub fn isin(&self, set: impl AsArg) -> Result<Tensor> {
        isin(self, set)
    }
}
