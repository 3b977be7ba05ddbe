//! The process's turnstile, and the handlers that close it around each `fork`.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};

use super::FORKS;
use super::turnstile::{Closed, Depth, Turnstile};

static TURNSTILE: Turnstile = Turnstile { is_closed: AtomicBool::new(false), threads: Mutex::new(Vec::new()) };

thread_local! {
    static DEPTH: Arc<Depth> = {
        register();
        TURNSTILE.admit()
    };
    /// Set during this thread's fork. It has no destructor, so even a thread that is ending can reach it.
    static CLOSED: Cell<ManuallyDrop<Option<Closed<'static>>>> = const { Cell::new(ManuallyDrop::new(None)) };
}

/// One pass of this thread through the turnstile, which it leaves when this is dropped.
pub(super) struct Entry(NonNull<Depth>);

impl Entry {
    /// `None` on a thread that is ending, and has dropped its count.
    #[inline(always)]
    pub(super) fn new() -> Option<Entry> {
        let depth = DEPTH.try_with(|depth| NonNull::from(&**depth)).ok()?;
        // SAFETY: the thread's own handle was just seen to be alive.
        TURNSTILE.enter(unsafe { depth.as_ref() });
        Some(Entry(depth))
    }
}

impl Drop for Entry {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the turnstile keeps a count alive until it is zero.
        unsafe { self.0.as_ref() }.leave();
    }
}

/// A `Once` is itself a lock that a child could inherit. Instead threads that race each register the handlers, which
/// do no harm when they are repeated.
fn register() {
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
