//! Shares independent pieces of one matrix among threads.
//!
//! A piece owns the views that it writes, so the borrow checker shows that threads do not race. How work is cut may
//! depend on the number of threads, but never on which of them turn up.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, Ordering};

use strida_threads::{MAX_THREADS, Pool};

use crate::list::List;
use crate::matrix::cut;
use crate::scalar::Scalar;
use crate::view::MatMut;

/// The least work that earns a thread, in multiply-adds of `f64` at the speed of a product. Less would lose to moving
/// the operands between cores.
const WORK_PER_THREAD: usize = 150_000;
/// The most pieces that are dealt out at once. More take more of the stack; fewer make threads wait for each other more
/// often.
const ROUND: usize = 2 * MAX_THREADS;

/// The threads that a step may use, from 1 to [`MAX_THREADS`].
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
        self.each_at(&mut [(); MAX_THREADS][..self.threads], pieces, |(), piece| work(piece));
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
        while self.deal(desks, pieces, work) {}
    }

    /// Shares one round of pieces, and says whether there may be more. One thread alone is spared its large frame.
    #[inline(never)]
    fn deal<D: Send, P: Send>(
        self,
        desks: &mut [D],
        pieces: &mut dyn Iterator<Item = P>,
        work: &(dyn Fn(&mut D, P) + Sync),
    ) -> bool {
        let mut piece_room = [const { MaybeUninit::uninit() }; ROUND];
        let mut desk_room = [const { MaybeUninit::uninit() }; MAX_THREADS];
        let (mut round, mut seats) = (List::new(&mut piece_room), List::new(&mut desk_room));
        let most = ROUND - ROUND % self.threads;
        round.extend(pieces.take(most).map(Slot::new));
        seats.extend(desks.iter_mut().take(self.threads).map(Slot::new));
        self.pool.run(self.threads, round.len(), |seat, chunks| {
            let desk = seats[seat].take();
            chunks.for_each(|chunk| work(desk, round[chunk].take()));
        });
        round.len() == most
    }
}

/// A value that one thread will claim. It has no mutex, since those allocate on some systems.
struct Slot<T> {
    is_claimed: AtomicBool,
    value: UnsafeCell<Option<T>>,
}

// SAFETY: only one thread reaches the value, and takes it away.
unsafe impl<T: Send> Sync for Slot<T> {}

impl<T> Slot<T> {
    fn new(value: T) -> Self {
        Slot { is_claimed: AtomicBool::new(false), value: UnsafeCell::new(Some(value)) }
    }

    fn take(&self) -> T {
        let is_first = !self.is_claimed.swap(true, Ordering::Relaxed);
        // SAFETY: only the first claim touches the value, which was written before the slot was shared.
        let value = if is_first { unsafe { (*self.value.get()).take() } } else { None };
        value.expect("the pool deals each seat and chunk once")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_piece_is_worked_on_once_however_many_rounds_it_takes() {
        let pool = Pool::new(3);
        for threads in [2, 3, MAX_THREADS] {
            for count in [0, 1, ROUND - 2, ROUND - 1, ROUND, ROUND + 1, 3 * ROUND + 7] {
                let mut visits = vec![0; count];
                Team::new(&pool, threads).each(visits.iter_mut(), |visits| *visits += 1);
                assert_eq!(visits, vec![1; count], "{threads} threads");
            }
        }
    }
}
