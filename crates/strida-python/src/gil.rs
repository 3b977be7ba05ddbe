//! When other Python threads may run: during large work, and never at a cost to small calls.
//!
//! A thread may wait for a buffer's lock while it holds the GIL. That cannot deadlock, because nothing waits for the
//! GIL or runs Python code under such a lock: the engine puts off the destructors that could.

use pyo3::prelude::*;
use strida::{Arg, Tensor};
use strida_core::layout::broadcast_shapes;

/// The fewest elements for which the GIL is released. Winning it back from a busy thread takes milliseconds, so fewer
/// would slow the caller for the sake of a few microseconds; more would stall the other threads for longer.
const LARGE: usize = 1 << 15;

/// A rough size of a job, in elements that it reads or writes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Work(pub(crate) usize);

impl Work {
    /// A job that may take any time.
    pub(crate) const UNBOUNDED: Work = Work(usize::MAX);

    /// Making an array of `shape`.
    pub(crate) fn filling(shape: &[usize]) -> Work {
        Work(shape.iter().copied().fold(1, usize::saturating_mul))
    }

    /// Reading `tensor`. Even a small view of a pending one runs the whole expression, and a GPU may be far behind.
    #[inline(always)]
    pub(crate) fn reading(tensor: &Tensor) -> Work {
        if tensor.is_ready() { Work(tensor.len()) } else { Work::UNBOUNDED }
    }

    /// Reading each of `tensors`.
    pub(crate) fn reading_all<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> Work {
        Work(tensors.into_iter().map(|tensor| Work::reading(tensor).0).fold(0, usize::saturating_add))
    }

    /// Reading `operands`, broadcast together.
    #[inline(always)]
    pub(crate) fn combining<const N: usize>(operands: [Arg<'_>; N]) -> Work {
        let tensors = operands.map(|operand| if let Arg::Tensor(tensor) = operand { Some(tensor) } else { None });
        let mut bound = Work(1);
        for tensor in tensors.into_iter().flatten() {
            bound.0 = bound.0.saturating_mul(Work::reading(tensor).0);
        }
        if bound.is_large() && bound != Work::UNBOUNDED { Work::broadcasting(&tensors) } else { bound }
    }

    fn broadcasting(tensors: &[Option<&Tensor>]) -> Work {
        let shapes = tensors.iter().flatten().map(|tensor| tensor.shape());
        broadcast_shapes(shapes).map_or(Work(0), |shape| Work::filling(&shape))
    }

    /// This much for each element of `other`.
    pub(crate) fn times(self, other: Work) -> Work {
        Work(self.0.saturating_mul(other.0))
    }

    /// Whether other threads should run meanwhile.
    #[inline]
    pub(crate) fn is_large(self) -> bool {
        self.0 >= LARGE
    }

    /// Runs `job`, without the GIL if it is large.
    #[inline(always)]
    pub(crate) fn run<T: Send>(self, py: Python<'_>, job: impl FnOnce() -> T + Send) -> T {
        if self.is_large() { py.detach(job) } else { job() }
    }
}
