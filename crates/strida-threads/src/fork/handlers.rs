//! The handlers that close the turnstile around each `fork`.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::FORKS;
use super::entry::{DEPTH, TURNSTILE};
use super::turnstile::Closed;

thread_local! {
    /// Set during this thread's fork. It has no destructor, so even a thread that is ending can reach it.
    static CLOSED: Cell<ManuallyDrop<Option<Closed<'static>>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

/// A `Once` is itself a lock that a child could inherit. Instead threads that race each register the handlers, which
/// do no harm when they are repeated.
pub(super) fn register() {
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    // SAFETY: the handlers never unwind, and the child's takes no lock.
    if !IS_REGISTERED.load(Acquire) && unsafe { libc::pthread_atfork(Some(before), Some(after), Some(in_child)) } == 0 {
        IS_REGISTERED.store(true, Release);
    }
}

fn take_closed() -> Option<Closed<'static>> {
    ManuallyDrop::into_inner(CLOSED.take())
}

extern "C" fn before() {
    let closed = take_closed().unwrap_or_else(|| TURNSTILE.close(DEPTH.try_with(Arc::clone).ok()));
    CLOSED.set(ManuallyDrop::new(Some(closed)));
}

extern "C" fn after() {
    drop(take_closed());
}

extern "C" fn in_child() {
    FORKS.fetch_add(1, Relaxed);
    if let Some(closed) = take_closed() {
        closed.forget_other_threads();
    }
}
