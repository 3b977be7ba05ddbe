//! The threads that share one row, and the memory that they divide among themselves.

use std::ops::Range;

use strida_threads::{Pool, SharedPtr};

/// The elements that a thread claims at once in a plain pass. Fewer balance better; more claim less often.
const STRETCH: usize = 8 << 10;
/// The fewest elements of a row that earn a thread. Fewer would lose to the cost of handing them over three times.
const ROW_PER_THREAD: usize = 4 << 10;

/// The threads that may work on one row.
#[derive(Clone, Copy)]
pub struct Team<'a> {
    /// Where they come from.
    pub pool: &'a Pool,
    /// The most that take part, the caller included.
    pub threads: usize,
}

impl Team<'_> {
    /// The part of the team that a row of `len` elements can use.
    pub(crate) fn for_row(self, len: usize) -> Self {
        Team { threads: useful(self.threads, len), ..self }
    }

    /// Calls `work` once with each number below `count`.
    #[inline]
    pub(crate) fn each(self, count: usize, work: &(dyn Fn(usize) + Sync)) {
        self.pool.run(self.threads, count, |_, numbers| numbers.for_each(work));
    }

    /// Calls `work` on ranges that cover `0..len`.
    #[inline]
    pub fn cover(self, len: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
        if self.threads == 1 {
            return work(0..len);
        }
        let stretches = len.div_ceil(STRETCH);
        self.each(stretches, &|stretch| work(share(len, stretches, stretch)));
    }
}

/// How many of `threads` a row of `len` elements can use.
pub(crate) fn useful(threads: usize, len: usize) -> usize {
    (len / ROW_PER_THREAD).clamp(1, threads)
}

/// Range number `number` of `count` nearly equal ones that cover `0..len`.
pub(crate) fn share(len: usize, count: usize, number: usize) -> Range<usize> {
    let each = len.div_ceil(count);
    len.min(number * each)..len.min((number + 1) * each)
}

/// The elements at `range` from `start`.
///
/// # Safety
///
/// They are valid, and nothing writes them while the slice is used.
#[inline(always)]
pub(crate) unsafe fn read<'a, T>(start: SharedPtr<T>, range: Range<usize>) -> &'a [T] {
    // SAFETY: the caller vouches for the range.
    unsafe { std::slice::from_raw_parts(start.get().add(range.start), range.len()) }
}

/// The elements at `range` from `start`, for one thread to write.
///
/// # Safety
///
/// They are valid, and nothing else touches them while the slice is used.
#[inline(always)]
pub(crate) unsafe fn claim<'a, T>(start: SharedPtr<T>, range: Range<usize>) -> &'a mut [T] {
    // SAFETY: the caller vouches for the range.
    unsafe { std::slice::from_raw_parts_mut(start.get().add(range.start), range.len()) }
}

/// The same address, as that of another type.
#[inline(always)]
pub(crate) fn cast<T, U>(start: SharedPtr<T>) -> SharedPtr<U> {
    SharedPtr::new(start.get().cast::<U>())
}
