//! Estimates of how long a call takes, which choose its scheduler. They err on the long side.

use strida::{Arg, ElementOp, Kind, Tensor, only_records};
use strida_core::layout::broadcast_shapes;

/// The fewest additions that go to a dirty scheduler. Going there and back takes microseconds, so fewer would slow
/// calls that hold nobody up; more would bring the slowest dtypes near the millisecond that a scheduler can spare.
pub(crate) const LONG: usize = 1 << 20;

/// What it costs, in additions, to read or write an element of any layout.
pub(crate) const MOVE: usize = 4;
/// To do a few passes with a function such as `exp` among them, or to draw a number.
pub(crate) const MATH: usize = 32;
/// To convert between an element and a term.
pub(crate) const TERM: usize = 64;
/// To sort or transform an element, or take it through a step of an iterative decomposition.
pub(crate) const SEARCH: usize = 128;
/// What starting on one matrix of a batch costs, in steps of its decomposition.
const MATRIX_STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    /// It reads no values, so it takes no time and runs no expression.
    Free,
    /// About this many additions, after those of the operands' expressions.
    Additions(usize),
    /// It waits for a file or a device.
    Waiting,
}

impl Work {
    /// Work that the arguments' sizes do not bound.
    pub(crate) const UNBOUNDED: Work = Work::Additions(usize::MAX);

    /// `cost` for each element of `shape`. An empty axis counts as one, since a result may lack it.
    pub(crate) fn filling(shape: &[usize], cost: usize) -> Work {
        Work::Additions(extent(shape).saturating_mul(cost))
    }

    /// `cost` for each element of `x`.
    pub(crate) fn over(x: &Tensor, cost: usize) -> Work {
        Work::filling(x.shape(), cost)
    }

    /// `cost` for each element of `shapes`, broadcast together.
    pub(crate) fn broadcasting<'s>(shapes: impl Iterator<Item = &'s [usize]> + Clone, cost: usize) -> Work {
        // Shapes that disagree are an error, though a cast of each may come first.
        let apart = || Work::Additions(shapes.clone().map(extent).fold(0, usize::saturating_add)).times(cost);
        broadcast_shapes(shapes.clone()).map_or_else(apart, |shape| Work::filling(&shape, cost))
    }

    pub(crate) fn elementwise(op: ElementOp, operands: &[Arg<'_>]) -> Work {
        let tensors = || operands.iter().filter_map(|arg| if let Arg::Tensor(x) = *arg { Some(x) } else { None });
        let cost = tensors().map(|x| (MOVE + op.cost(x.dtype())) * weight(x)).max().unwrap_or(0);
        let bound = tensors().map(|x| x.len()).fold(cost, usize::saturating_mul);
        if bound < LONG / 16 && !tensors().any(Tensor::is_pending) {
            return Work::Additions(bound);
        }
        if only_records(op, operands) { Work::Free } else { Work::broadcasting(tensors().map(Tensor::shape), cost) }
    }

    /// `cost` for each multiplication in a product of `a` and `b`, which share an axis of `depth`.
    pub(crate) fn product(a: &Tensor, b: &Tensor, depth: usize, cost: usize) -> Work {
        Work::Additions(extent(a.shape()).saturating_mul(extent(b.shape())) / depth.max(1)).times(cost)
    }

    /// Decomposing each matrix of `a`.
    pub(crate) fn cubic(a: &Tensor, cost: usize) -> Work {
        // A full factor of a long matrix is square.
        let longer = a.shape().iter().rev().take(2).copied().max().unwrap_or(1);
        let batch = &a.shape()[..a.rank().saturating_sub(2)];
        Work::over(a, cost).times(longer).and(Work::filling(batch, cost * MATRIX_STEPS))
    }

    pub(crate) fn times(self, count: usize) -> Work {
        if let Work::Additions(each) = self { Work::Additions(each.saturating_mul(count.max(1))) } else { self }
    }

    pub(crate) fn and(self, other: Work) -> Work {
        match (self, other) {
            (Work::Additions(a), Work::Additions(b)) => Work::Additions(a.saturating_add(b)),
            (Work::Free, either) | (either, Work::Free) => either,
            _ => Work::Waiting,
        }
    }
}

/// The additions that running the expression behind `x` takes, and storing its result.
pub(crate) fn pending(x: &Tensor) -> usize {
    x.pending_work().saturating_add(x.len().saturating_mul(MOVE)).saturating_mul(weight(x))
}

/// A complex operation is several real ones.
fn weight(x: &Tensor) -> usize {
    if x.dtype().kind() == Kind::Complex { 4 } else { 1 }
}

/// The number of elements, with an empty axis counted as one.
pub(crate) fn extent(shape: &[usize]) -> usize {
    shape.iter().map(|&len| len.max(1)).fold(1, usize::saturating_mul)
}

/// The length of the last axis.
pub(crate) fn width(x: &Tensor) -> usize {
    x.shape().last().copied().unwrap_or(1)
}
