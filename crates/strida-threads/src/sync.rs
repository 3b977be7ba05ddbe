//! The locks and atomics that Strida's own synchronisation is made of.
//!
//! Its locks [hold off](crate::fork) forks. With `--cfg loom` or `--cfg shuttle` everything here is that model checker's,
//! which is how `scripts/test models` checks the very code that ships.

use std::ops::{Deref, DerefMut};
#[cfg(not(any(loom, shuttle)))]
pub(crate) use std::sync as plain;
#[cfg(not(shuttle))]
pub use std::sync::OnceLock;
use std::sync::{LazyLock, PoisonError, TryLockError};
#[cfg(not(any(loom, shuttle)))]
pub use std::thread;

#[cfg(loom)]
pub(crate) use loom::{cell::UnsafeCell, sync as plain};
pub use plain::atomic;
#[cfg(shuttle)]
pub(crate) use shuttle::sync as plain;
#[cfg(shuttle)]
pub use shuttle::thread;

use crate::fork::{self, Hold};

/// A lock that no forked child inherits held, and that a panic does not poison. A fork waits for it, so it is never
/// held while waiting for something that the forking thread may have.
#[derive(Default)]
pub struct Mutex<T>(plain::Mutex<T>);

/// The value of a locked [`Mutex`].
pub struct MutexGuard<'a, T> {
    /// Dropped first.
    value: plain::MutexGuard<'a, T>,
    _hold: Hold,
}

impl<T> Mutex<T> {
    /// An unlocked `value`.
    #[inline(always)]
    pub fn new(value: T) -> Mutex<T> {
        Mutex(plain::Mutex::new(value))
    }

    /// Waits for the lock.
    #[inline(always)]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let hold = fork::hold();
        MutexGuard { value: self.0.lock().unwrap_or_else(PoisonError::into_inner), _hold: hold }
    }

    /// Whether some thread has the lock at this moment.
    pub fn is_locked(&self) -> bool {
        let _hold = fork::hold();
        matches!(self.0.try_lock(), Err(TryLockError::WouldBlock))
    }

    /// The value, which needs no lock.
    #[inline(always)]
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// A value that is made on first use, and that no forked child inherits half made.
pub struct Lazy<T>(LazyLock<T>);

impl<T> Lazy<T> {
    /// The value that `make` will give.
    pub const fn new(make: fn() -> T) -> Lazy<T> {
        Lazy(LazyLock::new(make))
    }

    #[cold]
    fn make(&self) -> &T {
        let _hold = fork::hold();
        &self.0
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        LazyLock::get(&self.0).unwrap_or_else(|| self.make())
    }
}

/// The standard cell, with the interface through which loom sees each access.
#[cfg(not(loom))]
#[derive(Default)]
pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    pub(crate) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub(crate) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Loom's threads, which have no clock to sleep by.
#[cfg(loom)]
pub mod thread {
    pub use loom::thread::*;

    /// Lets another thread run.
    pub fn sleep(_: std::time::Duration) {
        yield_now();
    }
}

/// The standard cell, at each use of which shuttle may switch threads.
#[cfg(shuttle)]
pub struct OnceLock<T>(std::sync::OnceLock<T>);

#[cfg(shuttle)]
#[expect(missing_docs, reason = "they are the standard cell's methods")]
impl<T> OnceLock<T> {
    pub fn new() -> OnceLock<T> {
        OnceLock(std::sync::OnceLock::new())
    }

    pub fn get(&self) -> Option<&T> {
        thread::sleep(Default::default());
        self.0.get()
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        thread::sleep(Default::default());
        self.0.get_or_init(make)
    }
}
