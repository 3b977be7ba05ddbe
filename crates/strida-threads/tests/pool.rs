//! The pool's promises: each chunk once, distinct seats, and no way to hang.
#![cfg(not(loom))]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use strida_threads::Pool;
use strida_threads::fork::Foreign;
use strida_threads::sync::Mutex;

fn counters(count: usize) -> Vec<AtomicUsize> {
    (0..count).map(|_| AtomicUsize::new(0)).collect()
}

fn assert_each_chunk_runs_once(pool: &Pool, threads: usize, chunks: usize) {
    let (runs, seats) = (counters(chunks), counters(threads));
    pool.run(threads, chunks, |seat, claimed| {
        seats[seat].fetch_add(1, Relaxed);
        claimed.for_each(|chunk| _ = runs[chunk].fetch_add(1, Relaxed));
    });
    assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1) && seats.iter().all(|visits| visits.load(Relaxed) <= 1));
}

#[test]
fn every_chunk_runs_once_for_any_number_of_threads() {
    let pool = Pool::new(5);
    for job in 0..5000 {
        assert_each_chunk_runs_once(&pool, 1 + job % 7, job % 101);
    }
}

#[test]
fn sleeping_workers_wake_up_for_a_job() {
    let pool = Pool::new(3);
    for _ in 0..3 {
        let (together, seats) = (Barrier::new(3), AtomicUsize::new(0));
        pool.run(3, 3, |seat, claimed| {
            together.wait();
            seats.fetch_or(1 << seat, Relaxed);
            claimed.for_each(drop);
        });
        assert_eq!(seats.into_inner(), 0b111);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}

#[test]
fn a_busy_pool_runs_nested_and_concurrent_jobs_inline() {
    let pool = Pool::new(2);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                pool.run(2, 200, |_, claimed| claimed.for_each(|chunks| assert_each_chunk_runs_once(&pool, 2, chunks)))
            });
        }
    });
}

#[test]
fn a_foreign_value_is_dropped_once_its_thread_holds_no_lock() {
    let (outer, inner, count) = (Mutex::new(()), Mutex::new(()), std::rc::Rc::new(()));
    let (first, second) = (outer.lock(), inner.lock());
    drop(Foreign::new(count.clone()));
    drop(first);
    assert_eq!(std::rc::Rc::strong_count(&count), 2);
    drop(second);
    drop(Foreign::new(count.clone()));
    assert_eq!(std::rc::Rc::strong_count(&count), 1);
}

#[test]
fn a_panic_on_any_thread_reaches_the_caller_and_leaves_the_pool_usable() {
    let pool = Pool::new(2);
    for culprit in [0, 1, 0] {
        let together = Barrier::new(2);
        let job = |seat, claimed: strida_threads::Chunks<'_>| {
            together.wait();
            assert_ne!(seat, culprit);
            claimed.for_each(drop);
        };
        assert!(catch_unwind(AssertUnwindSafe(|| pool.run(2, 2, job))).is_err());
    }
    assert_each_chunk_runs_once(&pool, 2, 50);
}
