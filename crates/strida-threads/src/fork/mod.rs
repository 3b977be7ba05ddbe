//! Keeps `fork` safe. A child has its parent's memory and none of its other threads, so a lock that one of them held
//! would never be released, and what it guarded would stay half written.
//!
//! So a thread takes a [`Hold`] before it takes a lock, and a fork waits until no other thread has one.

#[cfg(all(unix, not(any(loom, shuttle))))]
mod handlers;
#[cfg(any(all(unix, not(any(loom, shuttle))), all(test, loom)))]
mod turnstile;

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Makes other threads' forks wait while it lives. Its thread may take more.
pub struct Hold {
    #[cfg(all(unix, not(any(loom, shuttle))))]
    _entry: Option<handlers::Entry>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// Holds off forks, after waiting for any that is under way.
#[inline(always)]
pub fn hold() -> Hold {
    Hold {
        #[cfg(all(unix, not(any(loom, shuttle))))]
        _entry: handlers::Entry::new(),
        _stays_on_its_thread: PhantomData,
    }
}

/// A number that differs between a process and the children that it forks after its first [`hold`].
#[inline]
pub fn generation() -> usize {
    FORKS.load(Relaxed)
}
