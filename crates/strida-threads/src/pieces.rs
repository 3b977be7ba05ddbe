//! Cutting a range into pieces of one length, and a shorter last one.

use std::ops::Range;

/// The `index`th of the pieces of length `step` that cover `0..len`.
#[inline(always)]
pub fn piece(index: usize, step: usize, len: usize) -> Range<usize> {
    index * step..len.min((index + 1) * step)
}

/// The pieces of length `step` that cover `range`.
#[inline(always)]
pub fn pieces(mut range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = range.start;
        range.start = range.end.min(start + step);
        (start < range.end).then_some(start..range.start)
    })
}
