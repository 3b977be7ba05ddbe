//! Shares independent pieces of one matrix among threads.
//!
//! A piece owns the views that it writes, so the borrow checker shows that threads do not race. How work is cut may
//! depend on the number of threads, but never on which of them turn up.

use std::sync::{Mutex, PoisonError};

use strida_threads::Pool;

use crate::matrix::cut;
use crate::scalar::Scalar;
use crate::view::MatMut;

/// The least work that earns a thread, in multiply-adds of `f64` at the speed of a product. Less would lose to moving
/// the operands between cores.
const WORK_PER_THREAD: usize = 150_000;

/// The threads that a step may use.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    pool: &'a Pool,
    threads: usize,
}

impl<'a> Team<'a> {
    pub(crate) fn new(pool: &'a Pool, threads: usize) -> Self {
        Team { pool, threads }
    }

    pub(crate) fn threads(self) -> usize {
        self.threads
    }

    pub(crate) fn alone(self) -> Self {
        Team { threads: 1, ..self }
    }

    /// Those of the threads that `work` multiply-adds of `T` repay.
    pub(crate) fn for_work<T: Scalar>(self, work: usize) -> Self {
        let work = work.saturating_mul(size_of::<T>() << usize::from(T::IS_COMPLEX)) / size_of::<f64>();
        Team { threads: (work / WORK_PER_THREAD).clamp(1, self.threads), ..self }
    }

    /// A multiple of `unit`, of about `most` or less, that cuts `len` into the same number of pieces for each thread.
    pub(crate) fn step(self, len: usize, most: usize, unit: usize) -> usize {
        let len = len.max(1);
        len.div_ceil(len.div_ceil(most).next_multiple_of(self.threads)).next_multiple_of(unit)
    }

    /// Cuts what a block of a factorisation updates: first the `next` block, which one thread factors as soon as it
    /// can, and then slabs of at `most` that many columns, which are small enough for the others to make up for that.
    pub(crate) fn look_ahead<T: Scalar>(
        self,
        a: MatMut<'_, T>,
        next: usize,
        most: usize,
    ) -> impl Iterator<Item = MatMut<'_, T>> + use<'_, T> {
        let width = self.step((a.columns() - next) / self.threads.min(2), most, T::LINE);
        cut(a, move |first| if first < next { next } else { first + width }).map(|(_, slab)| slab)
    }

    /// Calls `work` on every piece. The calling thread starts with the first.
    pub(crate) fn each<P: Send>(self, pieces: impl Iterator<Item = P>, work: impl Fn(P) + Sync) {
        self.each_at(&mut vec![(); self.threads], pieces, |(), piece| work(piece));
    }

    /// The same, and lends each thread one of `desks` to work at.
    pub(crate) fn each_at<D: Send, P: Send>(
        self,
        desks: &mut [D],
        mut pieces: impl Iterator<Item = P>,
        work: impl Fn(&mut D, P) + Sync,
    ) {
        self.share(desks, &mut pieces, &work);
    }

    #[inline(never)]
    fn share<D: Send, P: Send>(
        self,
        desks: &mut [D],
        pieces: &mut dyn Iterator<Item = P>,
        work: &(dyn Fn(&mut D, P) + Sync),
    ) {
        if self.threads == 1 {
            return pieces.for_each(|piece| work(&mut desks[0], piece));
        }
        let pieces: Vec<_> = pieces.map(Slot::new).collect();
        let desks: Vec<_> = desks.iter_mut().map(Slot::new).collect();
        self.pool.run(self.threads, pieces.len(), |seat, chunks| {
            let desk = desks[seat].take();
            chunks.for_each(|chunk| work(desk, pieces[chunk].take()));
        });
    }
}

/// A value that one thread will claim.
struct Slot<T>(Mutex<Option<T>>);

impl<T> Slot<T> {
    fn new(value: T) -> Self {
        Slot(Mutex::new(Some(value)))
    }

    fn take(&self) -> T {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take().expect("the pool deals each seat and chunk once")
    }
}
