//! Integers that lie close together, for which a table with an entry for each value takes the place of a sort.

use strida_core::{DType, Kind, Result, Scalar};

use crate::{Tensor, TensorResult};

/// The least work, in elements, for which a span is looked for. Finding and using one takes a dozen small operations,
/// which cost more than sorting fewer elements does.
const LEAST_WORK: usize = 4096;

/// A run of consecutive integers.
#[derive(Clone, Copy)]
pub(super) struct Span {
    /// The first one's bits. Differences from it wrap, so they are right for `u64` too.
    first: i64,
    /// How many there are.
    pub(super) len: usize,
}

impl Span {
    /// A span that holds all of `x`, if those are integers that can be read, and it is no longer than `work`.
    pub(super) fn of(x: &Tensor, work: usize) -> Result<Option<Span>> {
        if x.dtype.kind() != Kind::Integer || x.is_empty() || work < LEAST_WORK {
            return Ok(None);
        }
        let read = |end: Tensor| if end.is_traced() { Ok(None) } else { end.to_scalar().map(Some) };
        let (Some(Scalar::Integer(low)), Some(Scalar::Integer(high))) = (read(x.min(..)?)?, read(x.max(..)?)?) else {
            return Ok(None);
        };
        // Small numbers that are not negative can be their own places, which saves a pass.
        let mut starts = [low.min(0), low].into_iter();
        let first = starts.find(|&first| high - first < work as i128);
        Ok(first.map(|first| Span { first: first as i64, len: (high - first) as usize + 1 }))
    }

    /// The place of each integer of `x` in the span.
    pub(super) fn places(self, x: &Tensor) -> Result<Tensor> {
        if self.first == 0 { Ok(x.clone()) } else { x.cast(DType::I64).subtract(self.first) }
    }

    /// The integers at `places`.
    pub(super) fn values(self, places: &Tensor, dtype: DType) -> Result<Tensor> {
        places.add(self.first).cast(dtype)
    }
}
