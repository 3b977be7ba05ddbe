//! A small fork-join pool that is cheap enough to use for microseconds of work.
//!
//! A job is a number of chunks. The caller works too, threads claim chunks as they go, and the caller never waits for
//! a worker that has not joined. So a busy machine costs little, and a busy pool means that the job runs inline.
//! Which thread runs which chunk varies from run to run: a result must not depend on it.
//!
//! ```
//! use std::sync::atomic::{AtomicUsize, Ordering};
//!
//! let pool = strida_threads::Pool::new(2);
//! let total = AtomicUsize::new(0);
//! pool.run(2, 100, |_seat, chunks| {
//!     total.fetch_add(chunks.sum(), Ordering::Relaxed);
//! });
//! assert_eq!(total.into_inner(), 4950);
//! ```

mod chunks;
mod crew;
pub mod fork;
mod pieces;
pub mod sync;

use std::sync::OnceLock;

pub use chunks::Chunks;
use crew::Crew;
pub use crew::Warm;
pub use pieces::{piece, pieces};
use sync::plain;

/// The most threads that a pool has, whatever it is asked for.
pub const MAX_THREADS: usize = 256;

/// Worker threads that start on first use, sleep when idle, and end when the pool is dropped.
pub struct Pool {
    threads: usize,
    quarters: Quarters,
}

/// Where one process keeps its workers. A fork does not wait for a job, so a child may find them locked for good.
struct Quarters {
    generation: usize,
    /// Locked for the length of a job, and never waited for.
    crew: plain::Mutex<Option<Crew>>,
    of_child: OnceLock<Box<Quarters>>,
}

impl Quarters {
    fn new() -> Quarters {
        Quarters { generation: fork::generation(), crew: plain::Mutex::new(None), of_child: OnceLock::new() }
    }
}

impl Pool {
    /// A pool that runs jobs on up to `threads` threads, the caller's included.
    pub fn new(threads: usize) -> Pool {
        // Forks are counted from the first hold. A pool of one has no workers to lose, and costs nothing to make.
        let _hold = (threads > 1).then(fork::hold);
        Pool { threads: threads.clamp(1, MAX_THREADS), quarters: Quarters::new() }
    }

    /// The most threads that a job runs on.
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Shares the chunks `0..chunks` among up to `threads` threads, and returns when all are done.
    ///
    /// Each thread that takes part calls `work(seat, chunks)` once, and must exhaust the iterator. Seats are distinct
    /// and below `threads`, so they can index scratch memory. A panic in `work` resumes in the caller.
    #[inline]
    pub fn run(&self, threads: usize, chunks: usize, work: impl Fn(usize, Chunks<'_>) + Sync) {
        self.share(threads.min(self.threads).min(chunks), chunks, &work);
    }

    /// Starts the workers, and keeps them awake. `None` if there are none, or a job has them at this moment.
    pub fn keep_warm(&self) -> Option<Warm> {
        if self.threads > 1 { self.with_crew(|crew| crew.keep_warm()) } else { None }
    }

    /// Gives `task` the workers of this process, started if need be, unless a job has them.
    fn with_crew<T>(&self, task: impl FnOnce(&mut Crew) -> T) -> Option<T> {
        let mut quarters = &self.quarters;
        while quarters.generation != fork::generation() {
            let _hold = fork::hold();
            quarters = quarters.of_child.get_or_init(|| Box::new(Quarters::new()));
        }
        let mut crew = quarters.crew.try_lock().ok()?;
        Some(task(crew.get_or_insert_with(|| Crew::start(self.threads))))
    }

    fn share(&self, seats: usize, chunks: usize, work: &crew::Work<'_>) {
        if seats > 1
            && let Some(outcome) = self.with_crew(|crew| crew.run(seats, chunks, work))
        {
            return outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        }
        work(0, Chunks::all(chunks));
    }
}

/// The thread count to use when none is given: `STRIDA_NUM_THREADS`, else `OMP_NUM_THREADS`, else the cores that the
/// process's affinity mask and cgroup quota allow.
pub fn default_threads() -> usize {
    // OpenMP's variable is a list, with one count for each level of nesting.
    let count = |name| std::env::var(name).ok()?.split(',').next()?.trim().parse().ok().filter(|&n: &usize| n > 0);
    count("STRIDA_NUM_THREADS")
        .or_else(|| count("OMP_NUM_THREADS"))
        .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// A pointer that a job's threads share. Each dereference must show that no other thread writes the same bytes.
#[derive(Debug)]
pub struct SharedPtr<T>(*mut T);

// SAFETY: holding an address is harmless; the code that dereferences it is `unsafe`, and answers for races.
unsafe impl<T> Send for SharedPtr<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for SharedPtr<T> {}

impl<T> Clone for SharedPtr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SharedPtr<T> {}

impl<T> SharedPtr<T> {
    /// Wraps `pointer`.
    #[inline(always)]
    pub fn new(pointer: *const T) -> Self {
        SharedPtr(pointer.cast_mut())
    }

    /// The pointer.
    #[inline(always)]
    pub fn get(self) -> *mut T {
        self.0
    }
}
