//! A lock that threads share at almost no cost, and that one of them seldom takes for itself.
//!
//! A thread that enters raises its own count and then looks at the flag. One that closes raises the flag and then looks
//! at every count. A fence between the two steps makes at least one of them see the other. On Linux the closer has the
//! kernel run the others' fences, so that entering takes no atomic write.

use std::sync::{Arc, PoisonError};
use std::time::Duration;

use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sync::atomic::{AtomicBool, AtomicUsize, fence};
use crate::sync::{plain, thread};

/// How long the closer sleeps between looks at the counts.
const NAP: Duration = Duration::from_micros(200);
/// The naps after which it first lets the others through again. Fewer end a deadlock sooner, and start over more often.
const FIRST_PATIENCE: usize = if cfg!(loom) { 1 } else { 50 };

/// How many times one thread has entered and not left. Only that thread writes it.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Depth {
    count: AtomicUsize,
    /// Whether the thread has something to drop once it is outside.
    pub(super) has_leftovers: AtomicBool,
}

impl Depth {
    #[inline(always)]
    pub(super) fn leave(&self) {
        self.count.store(self.count.load(Relaxed) - 1, Release);
    }

    pub(super) fn is_outermost(&self) -> bool {
        self.count.load(Relaxed) == 1
    }

    pub(super) fn is_inside(&self) -> bool {
        self.count.load(Acquire) > 0
    }
}

#[derive(Default)]
pub(super) struct Turnstile {
    pub(super) is_closed: AtomicBool,
    /// Locked for as long as the turnstile is closed.
    pub(super) threads: plain::Mutex<Vec<Arc<Depth>>>,
}

/// Keeps the other threads out while it lives.
pub(super) struct Closed<'a> {
    turnstile: &'a Turnstile,
    threads: plain::MutexGuard<'a, Vec<Arc<Depth>>>,
    own: Option<Arc<Depth>>,
}

impl Turnstile {
    /// A count for a new thread.
    pub(super) fn admit(&self) -> Arc<Depth> {
        let (depth, mut threads) = (Arc::<Depth>::default(), self.threads());
        threads.retain_mut(|depth| Arc::get_mut(depth).is_none_or(|of_ended_thread| of_ended_thread.is_inside()));
        threads.push(Arc::clone(&depth));
        depth
    }

    #[inline(always)]
    pub(super) fn enter(&self, depth: &Depth) {
        let before = depth.count.load(Relaxed);
        depth.count.store(before + 1, Release);
        if cfg!(all(any(target_os = "linux", not(unix)), not(loom))) {
            std::sync::atomic::compiler_fence(SeqCst);
        } else {
            fence(SeqCst);
        }
        if self.is_closed.load(Acquire) && before == 0 {
            self.enter_when_open(depth);
        }
    }

    #[cold]
    fn enter_when_open(&self, depth: &Depth) {
        depth.leave();
        let _threads = self.threads();
        depth.count.store(1, Relaxed);
    }

    /// Waits until no thread is inside. If the caller's `own` count says that it is, it does not wait, since the others
    /// may be waiting for it.
    pub(super) fn close(&self, own: Option<Arc<Depth>>) -> Closed<'_> {
        let mut patience = FIRST_PATIENCE;
        loop {
            let closed = Closed { turnstile: self, threads: self.threads(), own: own.clone() };
            self.is_closed.store(true, Relaxed);
            fence(SeqCst);
            #[cfg(all(target_os = "linux", not(loom)))]
            if closed.threads.len() > usize::from(own.is_some()) {
                fence_other_threads();
            }
            for _ in 0..patience {
                if own.as_deref().is_some_and(Depth::is_inside) || !closed.threads.iter().any(|depth| depth.is_inside())
                {
                    return closed;
                }
                thread::sleep(NAP);
            }
            // A thread inside may be waiting for one that is kept out, over a lock that is someone else's.
            drop(closed);
            thread::sleep(NAP);
            patience *= 2;
        }
    }

    fn threads(&self) -> plain::MutexGuard<'_, Vec<Arc<Depth>>> {
        self.threads.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(not(loom))]
impl Closed<'_> {
    /// Opens the turnstile in a forked child, where a thread that was being turned back will never lower its count.
    pub(super) fn forget_other_threads(self) {
        let is_other = |depth: &&Arc<Depth>| self.own.as_ref().is_none_or(|own| !Arc::ptr_eq(own, depth));
        self.threads.iter().filter(is_other).for_each(|depth| depth.count.store(0, Relaxed));
    }
}

impl Drop for Closed<'_> {
    fn drop(&mut self) {
        self.turnstile.is_closed.store(false, Release);
    }
}

#[cfg(all(target_os = "linux", not(loom)))]
fn fence_other_threads() {
    // SAFETY: these commands read and write none of the process's memory.
    let run = |command: libc::c_int| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0;
    if !(run(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && run(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
        // A kernel may refuse. A nap is thousands of times longer than a processor keeps a write to itself.
        thread::sleep(NAP);
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::cell::UnsafeCell;

    use super::*;

    #[test]
    fn nothing_inside_overlaps_a_closing() {
        loom::model(|| {
            let shared = Arc::new((Turnstile::default(), UnsafeCell::new(())));
            let theirs = Arc::clone(&shared);
            let other = thread::spawn(move || {
                let (turnstile, data) = &*theirs;
                let depth = turnstile.admit();
                for _ in 0..2 {
                    turnstile.enter(&depth);
                    turnstile.enter(&depth);
                    depth.leave();
                    data.with_mut(|_| ());
                    depth.leave();
                }
            });
            let closed = shared.0.close(None);
            shared.1.with(|_| ());
            drop(closed);
            other.join().unwrap();
        });
    }
}
