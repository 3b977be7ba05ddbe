//! The worker threads, and the gate through which they enter a job.
//!
//! The gate is one word: the job's number, whether it is open or a worker has panicked, and how many workers are inside. A worker reads the job
//! only between entering an open gate and leaving it. The caller closes the gate, and returns only when it is empty.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use strida_simd::{CACHE_LINE, prefetch};

use crate::chunks::{Chunks, Home};
use crate::fork;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use crate::sync::thread::{self, JoinHandle};
use crate::sync::{UnsafeCell, plain};

pub(crate) type Work<'a> = dyn Fn(usize, Chunks<'_>) + Sync + 'a;
type Panic = Box<dyn Any + Send>;

const INSIDE: u64 = 0xffff;
const OPEN: u64 = 1 << 16;
const QUIT: u64 = 1 << 17;
const PANICKED: u64 = 1 << 18;
const NEXT_JOB: u64 = 1 << 19;

/// How long an idle worker stays awake. Longer bridges more serial code between jobs; shorter wastes less power.
const STAY_AWAKE: Duration = Duration::from_micros(500);
/// How long the caller waits for a straggler before it sleeps, which frees its core for a worker that lost its own.
const AWAIT_STRAGGLER: Duration = Duration::from_micros(300);
/// How long the caller waits for new workers to start. Only a machine that is all but stalled takes that long.
const AWAIT_START: Duration = Duration::from_secs(1);
/// How often a crew that was refused some workers asks for them again.
const JOBS_PER_HIRING: u64 = 16;
/// Polls between offers of the core to other threads. Fewer are politer; more react sooner.
const POLLS_PER_YIELD: usize = 200;
/// The cache lines on each side of a job's closure that are fetched with it, since what it borrows is mostly there.
const NEAR_CLOSURE: isize = 2;

#[derive(Clone, Copy)]
struct Job {
    /// Borrowed from the caller's stack, for as long as the gate is open or occupied.
    work: *const Work<'static>,
    seats: usize,
}

/// The first three fields share a cache line.
#[repr(C, align(128))]
struct Shared {
    gate: AtomicU64,
    job: UnsafeCell<Option<Job>>,
    /// The address of the job's closure, which may be prefetched from outside the gate.
    closure: AtomicPtr<u8>,
    homes: Box<[Home]>,
    asleep: Box<[AtomicBool]>,
    /// The workers that have begun to serve.
    started: AtomicUsize,
    /// The number of [`Warm`] guards.
    warm: AtomicUsize,
    /// They are dropped by the caller, since dropping one may panic again.
    panics: plain::Mutex<Vec<Panic>>,
}

// SAFETY: `job` is written only while the gate is closed and empty, and read only inside it. `Work` is `Sync`.
unsafe impl Sync for Shared {}
// SAFETY: as above.
unsafe impl Send for Shared {}

pub(crate) struct Crew {
    shared: Arc<Shared>,
    /// The worker at index `i` has seat `i + 1`.
    workers: Vec<JoinHandle<()>>,
    generation: usize,
}

impl Crew {
    /// Starts `threads - 1` workers, or as many as the system grants.
    pub(crate) fn start(threads: usize) -> Crew {
        let shared = Arc::new(Shared {
            gate: AtomicU64::new(0),
            job: UnsafeCell::default(),
            closure: AtomicPtr::default(),
            homes: (0..threads).map(|_| Home::default()).collect(),
            asleep: (0..threads).map(|_| AtomicBool::new(false)).collect(),
            started: AtomicUsize::new(0),
            warm: AtomicUsize::new(0),
            panics: plain::Mutex::default(),
        });
        let mut crew = Crew { workers: Vec::new(), shared, generation: fork::generation() };
        crew.hire();
        crew
    }

    /// Starts those that are missing, as far as the system grants them.
    #[cold]
    fn hire(&mut self) {
        let (shared, _hold) = (&self.shared, fork::hold());
        let spawn = |seat| {
            let shared = Arc::clone(shared);
            thread::Builder::new().name(format!("strida-{seat}")).spawn(move || shared.serve(seat)).ok()
        };
        let vacant = self.workers.len() + 1..shared.homes.len();
        self.workers.extend(vacant.take_while(|_| has_room_for_a_thread()).map_while(spawn));
        // The room must still be there when each of them takes its share.
        poll(AWAIT_START, || shared.started.load(Relaxed) == self.workers.len());
    }

    pub(crate) fn keep_warm(&self) -> Warm {
        self.shared.warm.fetch_add(1, SeqCst);
        self.wake(self.shared.asleep.len());
        Warm(Arc::clone(&self.shared))
    }

    /// Wakes the workers whose seats are below `seats`.
    fn wake(&self, seats: usize) {
        for (worker, asleep) in self.workers.iter().zip(&self.shared.asleep[1..seats]) {
            if asleep.load(SeqCst) && asleep.swap(false, SeqCst) {
                worker.thread().unpark();
            }
        }
    }

    pub(crate) fn run(&mut self, seats: usize, chunks: usize, work: &Work<'_>) -> Result<(), Panic> {
        if self.workers.len() + 1 < seats && (self.shared.gate.load(Relaxed) / NEXT_JOB).is_multiple_of(JOBS_PER_HIRING)
        {
            self.hire();
        }
        let shared = &*self.shared;
        let homes = &shared.homes[..seats];
        Home::deal(homes, chunks);
        // SAFETY: the gate is closed and empty, so no worker reads the job. It is so again before this function
        // returns, even after a panic, so the borrow outlives its use.
        unsafe {
            let work = std::mem::transmute::<*const Work<'_>, *const Work<'static>>(work);
            shared.closure.store(work.cast_mut().cast(), Relaxed);
            shared.job.with_mut(|job| *job = Some(Job { work, seats }));
        }
        shared.gate.fetch_add(NEXT_JOB | OPEN, SeqCst);
        self.wake(seats);

        let outcome = catch_unwind(AssertUnwindSafe(|| work(0, Chunks::shared(homes, 0))));

        shared.gate.fetch_and(!OPEN, Relaxed);
        while !poll(AWAIT_STRAGGLER, || shared.gate.load(Acquire) & INSIDE == 0) {
            thread::sleep(Duration::from_micros(20));
        }
        // The gate is only read here: a write would take its cache line from the workers once more.
        if shared.gate.load(Relaxed) & PANICKED == 0 {
            return outcome;
        }
        shared.gate.fetch_and(!PANICKED, Relaxed);
        let theirs = std::mem::take(&mut *shared.panics.lock().unwrap_or_else(PoisonError::into_inner));
        outcome.and(theirs.into_iter().next().map_or(Ok(()), Err))
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        // A forked child has no workers to join.
        if self.generation != fork::generation() {
            return std::mem::forget(std::mem::take(&mut self.workers));
        }
        self.shared.gate.fetch_add(NEXT_JOB | QUIT, SeqCst);
        for worker in self.workers.drain(..) {
            worker.thread().unpark();
            // A worker catches its jobs' panics, so it has nothing to report.
            let _ = worker.join();
        }
    }
}

/// Keeps a pool's workers from sleeping while it lives.
pub struct Warm(Arc<Shared>);

impl Drop for Warm {
    fn drop(&mut self) {
        self.0.warm.fetch_sub(1, SeqCst);
    }
}

impl Shared {
    fn serve(&self, seat: usize) {
        self.started.fetch_add(1, Relaxed);
        let mut seen = 0;
        loop {
            let is_news = || self.gate.load(SeqCst) / NEXT_JOB != seen;
            while !poll(STAY_AWAKE, is_news) {
                self.asleep[seat].store(true, SeqCst);
                if !is_news() && self.warm.load(SeqCst) == 0 {
                    thread::park();
                }
                self.asleep[seat].store(false, Relaxed);
            }
            // Each line that the caller has written takes as long to arrive as a small job does, so they travel together.
            prefetch(&raw const self.homes[seat]);
            let closure = self.closure.load(Relaxed);
            (-NEAR_CLOSURE..=NEAR_CLOSURE)
                .for_each(|line| prefetch(closure.wrapping_offset(line * CACHE_LINE as isize)));
            let entry = self.gate.fetch_update(Acquire, Relaxed, |gate| (gate & OPEN != 0).then_some(gate + 1));
            let (Ok(gate) | Err(gate)) = entry;
            if gate & QUIT != 0 {
                return;
            }
            seen = gate / NEXT_JOB;
            if entry.is_ok() {
                self.take_part(seat);
                self.gate.fetch_sub(1, Release);
            }
        }
    }

    /// Works on the current job. The thread is inside the gate.
    fn take_part(&self, seat: usize) {
        // SAFETY: while a thread is inside the gate, the caller neither replaces the job nor returns.
        let Some(job) = self.job.with(|job| unsafe { *job }).filter(|job| seat < job.seats) else { return };
        // SAFETY: as above.
        let work = unsafe { &*job.work };
        if let Err(panic) =
            catch_unwind(AssertUnwindSafe(|| work(seat, Chunks::shared(&self.homes[..job.seats], seat))))
        {
            self.panics.lock().unwrap_or_else(PoisonError::into_inner).push(panic);
            self.gate.fetch_or(PANICKED, Relaxed);
        }
    }
}

/// A thread maps more memory as it starts, and the standard library aborts the process if that is refused.
fn has_room_for_a_thread() -> bool {
    #[cfg(unix)]
    // SAFETY: the mapping is new, and is unmapped unused.
    unsafe {
        /// Its stack, and a signal stack for each of the others that may still be starting.
        const ROOM: usize = 16 << 20;
        let room = libc::mmap(std::ptr::null_mut(), ROOM, libc::PROT_NONE, libc::MAP_PRIVATE | libc::MAP_ANON, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, ROOM) == 0
    }
    #[cfg(not(unix))]
    true
}

/// Spins until `ready`, or for about `patience`, and says whether it was ready.
fn poll(patience: Duration, ready: impl Fn() -> bool) -> bool {
    // A model has no clock, and more looks would only multiply its schedules.
    if cfg!(loom) {
        thread::yield_now();
        return ready();
    }
    let mut start = None;
    loop {
        for _ in 0..POLLS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() > patience {
            return false;
        }
        thread::yield_now();
    }
}
