//! What the pool and the locks do to their process: forks, and the threads that the system sees.
#![cfg(all(unix, not(loom)))]

mod forked;

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use strida_threads::Pool;
use strida_threads::sync::{Lazy, Mutex};

use self::forked::assert_in_forked_child;

/// Long enough for another thread to reach its fork. If it is not, a test passes without having tried much.
const PAUSE: Duration = Duration::from_millis(30);

/// Returns once every thread of `pool` has run `visit`.
fn on_every_thread(pool: &Pool, visit: impl Fn(usize) + Sync) {
    let together = Barrier::new(pool.threads());
    pool.run(pool.threads(), pool.threads(), |seat, claimed| {
        together.wait();
        visit(seat);
        claimed.for_each(drop);
    });
}

#[test]
fn a_fork_waits_for_what_another_thread_does_under_a_lock() {
    let (pair, inner, started) = (Mutex::new([0, 0]), Mutex::new(1), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut pair = pair.lock();
            pair[0] = 1;
            started.wait();
            thread::sleep(PAUSE);
            pair[1] = *inner.lock();
        });
        started.wait();
        assert_in_forked_child(|| *pair.lock() == [1, 1]);
    });
}

#[test]
fn a_fork_waits_for_a_value_that_is_being_made() {
    static STARTED: Barrier = Barrier::new(2);
    static VALUE: Lazy<u8> = Lazy::new(|| {
        STARTED.wait();
        thread::sleep(PAUSE);
        7
    });
    thread::spawn(|| *VALUE);
    STARTED.wait();
    assert_in_forked_child(|| *VALUE == 7);
}

#[test]
fn a_fork_lets_through_a_thread_that_a_lock_holder_waits_for() {
    let (first, second, started, done) = (Mutex::new(()), Mutex::new(0), Barrier::new(3), Barrier::new(2));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _first = first.lock();
            started.wait();
            done.wait();
        });
        scope.spawn(|| {
            started.wait();
            thread::sleep(PAUSE);
            *second.lock() = 1;
            done.wait();
        });
        started.wait();
        assert_in_forked_child(|| *second.lock() == 1 && !first.is_locked());
    });
}

#[test]
fn a_child_that_is_forked_during_a_job_has_workers_of_its_own() {
    let (pool, meeting) = (Pool::new(2), Barrier::new(3));
    thread::scope(|scope| {
        scope.spawn(|| on_every_thread(&pool, |_| (0..2).for_each(|_| _ = meeting.wait())));
        meeting.wait();
        let has_workers = || {
            on_every_thread(&pool, |_| ());
            true
        };
        let outcome = scope.spawn(move || assert_in_forked_child(has_workers)).join();
        meeting.wait();
        outcome.unwrap();
    });
}

/// The system keeps the stacks of ended threads, so a new one can begin with no room for what it maps next.
#[cfg(target_os = "linux")]
#[test]
fn a_forked_child_with_no_address_space_left_runs_its_job_alone() {
    on_every_thread(&Pool::new(4), |_| ());
    assert_in_forked_child(|| {
        let (pool, total) = (Pool::new(4), Mutex::new(0));
        // SAFETY: the call only reads the limit.
        let is_limited = unsafe { libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) } == 0;
        pool.run(4, 100, |_, claimed| *total.lock() += claimed.sum::<usize>());
        drop(pool);
        is_limited && *total.lock() == 4950
    });
}

#[cfg(target_os = "linux")]
#[test]
fn workers_that_a_shortage_refused_start_once_it_has_passed_even_in_a_fork() {
    assert_in_forked_child(|| {
        // SAFETY: the call only reads the limit.
        let limit = |rlim_cur| unsafe {
            libc::setrlimit(libc::RLIMIT_AS, &libc::rlimit { rlim_cur, rlim_max: libc::RLIM_INFINITY }) == 0
        };
        let (pool, count) = (Pool::new(4), || std::fs::read_dir("/proc/self/task").unwrap().count());
        let work = || (0..40).for_each(|_| pool.run(4, 100, |_, claimed| claimed.for_each(drop)));
        assert!(limit(0));
        work();
        assert!(limit(libc::RLIM_INFINITY) && count() == 1);
        work();
        count() == 4
    });
}

#[cfg(target_os = "linux")]
#[test]
fn idle_workers_are_never_run_and_end_with_their_pool() {
    let (pool, tasks) = (Pool::new(4), Mutex::new(Vec::new()));
    on_every_thread(&pool, |seat| {
        // SAFETY: it only gives a number.
        tasks.lock().extend((seat > 0).then(|| format!("/proc/self/task/{}/status", unsafe { libc::gettid() })));
    });
    drop(pool.keep_warm());
    // Each worker's state, and how often it has left a core.
    let look = || -> Vec<String> {
        thread::sleep(PAUSE);
        let text: String = tasks.lock().iter().flat_map(std::fs::read_to_string).collect();
        text.lines().filter(|line| line.starts_with("State") || line.contains("ctxt")).map(str::to_owned).collect()
    };
    let are_asleep = |lines: &[String]| lines.iter().filter(|line| line.contains("sleeping")).count() == 3;
    assert!((0..1000).map(|_| [look(), look()]).any(|[first, second]| are_asleep(&first) && first == second));
    drop(pool);
    assert!((0..1000).any(|_| look().is_empty()));
}
