//! NumPy's basic indexing.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use super::{Layout, MAX_RANK, too_many_axes};
use crate::{PerAxis, Result, error};

/// What to take from one axis. The [`s!`](crate::s) macro builds a list of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// One element, without its axis. Negative positions count from the end.
    At(isize),
    /// Every `step`th element from `start` up to `stop`, as in Python: bounds clamp, and a negative step runs backwards.
    #[expect(missing_docs, reason = "described above")]
    Range { start: Option<isize>, stop: Option<isize>, step: isize },
    /// A new axis of one element.
    NewAxis,
    /// All of as many axes as the other entries leave.
    Ellipsis,
}

/// Builds a list of [`Index`] entries: positions, ranges with an optional `;step`, `NewAxis` and `Ellipsis`.
///
/// Ranges mean what Python's slices do, so `s![1.., ..;-2, NewAxis, -1]` is `[1:, ::-2, None, -1]`.
#[macro_export]
macro_rules! s {
    ($($index:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(unused_imports)]
        use $crate::layout::Index::{Ellipsis, NewAxis};
        #[allow(clippy::reversed_empty_ranges)]
        let indices: [$crate::layout::Index; _] = [$($crate::s!(@entry $index $(; $step)?)),*];
        indices
    }};
    (@entry $index:expr) => { $crate::layout::Index::from($index) };
    (@entry $range:expr; $step:expr) => { $crate::layout::Index::stepped($range, $step) };
}

impl Index {
    /// Every `step`th element of a range that excludes its end.
    pub fn stepped(range: impl HalfOpen, step: isize) -> Index {
        let (start, stop) = range.bounds();
        Index::Range { start, stop, step }
    }
}

/// `a..b`, `a..`, `..b` or `..`, over any index type.
pub trait HalfOpen {
    /// The start and the end.
    fn bounds(self) -> (Option<isize>, Option<isize>);
}

impl HalfOpen for RangeFull {
    fn bounds(self) -> (Option<isize>, Option<isize>) {
        (None, None)
    }
}

impl<R: HalfOpen> From<R> for Index {
    fn from(range: R) -> Index {
        Index::stepped(range, 1)
    }
}

/// The nearest `isize`. No axis is so long that the difference matters.
fn saturate(position: i128) -> isize {
    position.clamp(isize::MIN as i128, isize::MAX as i128) as isize
}

/// The end that excludes what follows `last`.
fn after(last: i128) -> Option<isize> {
    (last != -1).then(|| saturate(last + 1))
}

macro_rules! index_types {
    ($($type:ty),*) => {$(
        impl From<$type> for Index {
            fn from(position: $type) -> Index {
                Index::At(saturate(position as i128))
            }
        }
        impl HalfOpen for Range<$type> {
            fn bounds(self) -> (Option<isize>, Option<isize>) {
                (Some(saturate(self.start as i128)), Some(saturate(self.end as i128)))
            }
        }
        impl HalfOpen for RangeFrom<$type> {
            fn bounds(self) -> (Option<isize>, Option<isize>) {
                (Some(saturate(self.start as i128)), None)
            }
        }
        impl HalfOpen for RangeTo<$type> {
            fn bounds(self) -> (Option<isize>, Option<isize>) {
                (None, Some(saturate(self.end as i128)))
            }
        }
        impl From<RangeInclusive<$type>> for Index {
            fn from(range: RangeInclusive<$type>) -> Index {
                Index::Range { start: Some(saturate(*range.start() as i128)), stop: after(*range.end() as i128), step: 1 }
            }
        }
        impl From<RangeToInclusive<$type>> for Index {
            fn from(range: RangeToInclusive<$type>) -> Index {
                Index::Range { start: None, stop: after(range.end as i128), step: 1 }
            }
        }
    )*};
}

index_types!(i32, i64, isize, usize);

/// The first position and the number of elements that a range takes from an axis of `len` elements.
fn resolve_range(start: Option<isize>, stop: Option<isize>, step: isize, len: isize) -> (isize, usize) {
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let clamp = |bound: isize| (if bound < 0 { bound + len } else { bound }).clamp(low, high);
    let (from, to) = if step > 0 { (low, high) } else { (high, low) };
    let (first, end) = (start.map_or(from, clamp), stop.map_or(to, clamp));
    (first, (((end - first) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs()))
}

impl Layout {
    /// The view that `indices` select. Axes that they do not reach are kept whole.
    pub fn slice(&self, indices: &[Index]) -> Result<Layout> {
        let named = indices.iter().filter(|index| matches!(index, Index::At(_) | Index::Range { .. })).count();
        if named > self.rank() {
            return Err(error!(Index, "slice", "{named} indices are too many for rank {}", self.rank()));
        }
        if indices.iter().filter(|&&index| index == Index::Ellipsis).count() > 1 {
            return Err(error!(Index, "slice", "expected at most one ellipsis"));
        }
        let mut old = self.axes().enumerate();
        let mut next = || old.next().expect("the indices were counted");
        let mut axes = PerAxis::new();
        let mut offset = self.offset as isize;
        for &index in indices {
            match index {
                Index::At(position) => {
                    let (axis, (len, stride)) = next();
                    let resolved = if position < 0 { position + len as isize } else { position };
                    if resolved as usize >= len {
                        return Err(error!(Index, "slice", "index {position} is out of range for axis {axis}"));
                    }
                    offset += resolved * stride;
                }
                Index::Range { step: 0, .. } => return Err(error!(Value, "slice", "the step must not be zero")),
                Index::Range { start, stop, step } => {
                    let (_, (len, stride)) = next();
                    let (first, count) = resolve_range(start, stop, step, len as isize);
                    offset += if count > 0 { first * stride } else { 0 };
                    axes.push((count, if count > 1 { stride * step } else { stride }));
                }
                Index::NewAxis => axes.push((1, 0)),
                Index::Ellipsis => axes.extend((named..self.rank()).map(|_| next().1)),
            }
        }
        let rank = axes.len() + old.len();
        if rank > MAX_RANK {
            return Err(too_many_axes("slice", rank));
        }
        Ok(Layout::from_axes(axes.iter().copied().chain(old.map(|(_, axis)| axis)), offset as usize))
    }
}
