//! The threads and the working memory of one call.

use std::ops::Range;

use strida_simd::CACHE_LINE;
use strida_threads::{Pool, SharedPtr, piece};

/// The elements of a sweep that a thread claims at once: a whole number of vectors, and a few microseconds of work.
const SWEEP_CHUNK: usize = 4096;

/// The threads that may share each line, and their working memory.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    /// Where the threads come from.
    pub pool: &'a Pool,
    /// The most that take part.
    pub threads: usize,
    /// Aligned to a cache line, and initialised, to any bytes.
    pub scratch: SharedPtr<u8>,
}

/// The bytes of scratch that `count` values take.
pub(crate) fn room<E>(count: usize) -> usize {
    count.saturating_mul(size_of::<E>()).saturating_add(CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE
}

impl Team<'_> {
    /// Takes the [`room`] for `count` values off the front of the scratch.
    pub(crate) fn take<E>(&mut self, count: usize) -> SharedPtr<E> {
        let taken = self.scratch.get();
        self.scratch = SharedPtr::new(taken.wrapping_add(room::<E>(count)));
        SharedPtr::new(taken.cast())
    }

    /// Calls `work` with the seat of a thread, and each of the pieces of length `step` that cover `0..len`.
    pub(crate) fn share(self, len: usize, step: usize, work: &(dyn Fn(usize, Range<usize>) + Sync)) {
        if self.threads == 1 {
            return strida_threads::pieces(0..len, step).for_each(|range| work(0, range));
        }
        self.pool.run(self.threads, len.div_ceil(step), |seat, chunks| {
            chunks.for_each(|chunk| work(seat, piece(chunk, step, len)));
        });
    }

    /// Shares out light work on the elements `0..len`.
    pub(crate) fn sweep(self, len: usize, work: impl Fn(Range<usize>) + Sync) {
        self.share(len, SWEEP_CHUNK, &|_, range| work(range));
    }
}
