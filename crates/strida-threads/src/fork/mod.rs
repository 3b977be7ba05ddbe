//! Keeps `fork` safe. A child has its parent's memory and none of its other threads, so a lock that one of them held
//! would never be released, and what it guarded would stay half written.
//!
//! So a thread takes a [`Hold`] before it takes a lock, and a fork waits until no other thread has one. That also tells
//! when it is safe to run a [`Foreign`] destructor.

#[cfg(not(any(loom, shuttle)))]
mod entry;
#[cfg(all(unix, not(any(loom, shuttle))))]
mod handlers;
#[cfg(any(not(any(loom, shuttle)), all(test, loom)))]
#[cfg_attr(any(loom, not(unix)), expect(dead_code, reason = "nothing forks"))]
mod turnstile;

use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Makes other threads' forks wait while it lives. Its thread may take more.
pub struct Hold {
    #[cfg(not(any(loom, shuttle)))]
    _entry: Option<entry::Entry>,
    _stays_on_its_thread: PhantomData<*const ()>,
}

/// Holds off forks, after waiting for any that is under way.
#[inline(always)]
pub fn hold() -> Hold {
    Hold {
        #[cfg(not(any(loom, shuttle)))]
        _entry: entry::Entry::new(),
        _stays_on_its_thread: PhantomData,
    }
}

/// A value whose destructor is someone else's code, which may call back, wait or fork. So if it is dropped under a
/// [`Hold`], that is put off until its thread has none.
pub struct Foreign<T: 'static>(Option<T>);

impl<T> Foreign<T> {
    /// Wraps `value`.
    pub fn new(value: T) -> Foreign<T> {
        Foreign(Some(value))
    }
}

impl<T> Deref for Foreign<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("only dropping takes the value")
    }
}

#[cfg(not(any(loom, shuttle)))]
impl<T> Drop for Foreign<T> {
    fn drop(&mut self) {
        entry::drop_outside(self.0.take());
    }
}

/// A number that differs between a process and the children that it forks after its first [`hold`].
#[inline]
pub fn generation() -> usize {
    FORKS.load(Relaxed)
}
