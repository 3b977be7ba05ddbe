//! The process's turnstile, and each thread's passes through it.

use std::any::Any;
use std::cell::RefCell;
use std::ptr::NonNull;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use super::turnstile::{Depth, Turnstile};

pub(super) static TURNSTILE: Turnstile =
    Turnstile { is_closed: AtomicBool::new(false), threads: Mutex::new(Vec::new()) };

thread_local! {
    pub(super) static DEPTH: Arc<Depth> = {
        #[cfg(unix)]
        super::handlers::register();
        TURNSTILE.admit()
    };
    /// What is dropped when this thread is next outside.
    static LEFTOVERS: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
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
        // SAFETY: the turnstile keeps a count alive until it is zero, and it is not touched after that.
        let depth = unsafe { self.0.as_ref() };
        if depth.has_leftovers.load(Relaxed) { leave_and_tidy(depth) } else { depth.leave() }
    }
}

#[cold]
fn leave_and_tidy(depth: &Depth) {
    let _dropped_outside = depth.is_outermost().then(|| {
        depth.has_leftovers.store(false, Relaxed);
        LEFTOVERS.try_with(RefCell::take)
    });
    depth.leave();
}

/// Drops `value` as soon as this thread is outside the turnstile, which may be now.
pub(super) fn drop_outside(value: impl Any) {
    _ = DEPTH.try_with(|depth| {
        if depth.is_inside() {
            depth.has_leftovers.store(true, Relaxed);
            _ = LEFTOVERS.try_with(|leftovers| leftovers.borrow_mut().push(Box::new(value)));
        }
    });
}
