//! The pool under loom, which tries the schedules of its threads and the values that a weak memory may show them.
#![cfg(loom)]

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use loom::thread;
use strida_threads::{Chunks, Pool};

/// Counters that are not atomic, so that loom reports any two accesses that the pool does not order.
struct Tallies(Vec<UnsafeCell<usize>>);

// SAFETY: loom stops at the first race.
unsafe impl Sync for Tallies {}

impl Tallies {
    fn new(len: usize) -> Tallies {
        Tallies((0..len).map(|_| UnsafeCell::new(0)).collect())
    }

    /// Adds one to a counter, and gives what it was.
    fn raise(&self, index: usize) -> usize {
        // SAFETY: as above.
        self.0[index].with_mut(|tally| unsafe { tally.replace(*tally + 1) })
    }
}

fn assert_each_chunk_runs_once(pool: &Pool, threads: usize, chunks: usize) {
    let (runs, seats) = (Tallies::new(chunks), Tallies::new(threads));
    pool.run(threads, chunks, |seat, claimed| {
        assert_eq!(seats.raise(seat), 0);
        claimed.for_each(|chunk| _ = runs.raise(chunk));
    });
    assert!((0..chunks).all(|chunk| runs.raise(chunk) == 1));
    (0..threads).for_each(|seat| _ = seats.raise(seat));
}

#[test]
fn a_worker_that_is_late_for_one_job_does_not_spoil_the_next() {
    loom::model(|| {
        let pool = Pool::new(2);
        assert_each_chunk_runs_once(&pool, 2, 3);
        assert_each_chunk_runs_once(&pool, 2, 2);
    });
}

#[test]
fn a_worker_without_a_seat_takes_no_chunk() {
    // Two workers that poll have too many schedules for more.
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(1);
    model.check(|| assert_each_chunk_runs_once(&Pool::new(3), 2, 2));
}

#[test]
fn two_callers_share_a_pool() {
    loom::model(|| {
        let pool = Arc::new(Pool::new(2));
        let theirs = Arc::clone(&pool);
        let other = thread::spawn(move || assert_each_chunk_runs_once(&theirs, 2, 2));
        assert_each_chunk_runs_once(&pool, 2, 2);
        other.join().unwrap();
    });
}

#[test]
fn a_workers_panic_reaches_its_own_job_and_no_other() {
    loom::model(|| {
        let (pool, has_panicked) = (Pool::new(2), AtomicBool::new(false));
        let job = |seat, claimed: Chunks<'_>| {
            claimed.for_each(drop);
            if seat == 1 {
                has_panicked.store(true, Relaxed);
                resume_unwind(Box::new(()));
            }
        };
        assert_eq!(catch_unwind(AssertUnwindSafe(|| pool.run(2, 2, job))).is_err(), has_panicked.load(Relaxed));
        assert_each_chunk_runs_once(&pool, 2, 2);
    });
}
