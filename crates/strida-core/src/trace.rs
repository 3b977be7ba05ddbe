//! Which operations a trace records.
//!
//! A *trace* is a context whose backend [records for](crate::Backend::records_for) another. Its storage has no bytes, and it records
//! operations instead of running them. It gets each operation that has such an operand; and, on the thread that runs
//! the traced function, each that reads volatile memory, whose values may be others at the next call. Everything else
//! runs at once, and so becomes a constant.

use std::cell::RefCell;
use std::sync::atomic::AtomicUsize;

use crate::watch::{Watch, is_watched};
use crate::{Context, Storage};

/// The [handle](Storage::handle) of storage whose values are not known. It holds the number that a tape gives them.
pub struct Unknown(pub AtomicUsize);

thread_local! {
    static ACTIVE: RefCell<Option<Context>> = const { RefCell::new(None) };
}

/// The trace that this thread is running a function for.
#[inline(always)]
pub fn active() -> Option<Context> {
    if is_watched() { ACTIVE.try_with(|active| active.borrow().clone()).ok().flatten() } else { None }
}

/// The trace that records the operations that read `storage`, if one does.
#[inline]
pub fn recorder(storage: &Storage) -> Option<Context> {
    match storage.context() {
        trace if trace.is_trace() => Some(trace.clone()),
        _ => active().filter(|_| storage.is_volatile()),
    }
}

/// Runs `function` with `trace` [active].
pub fn within<T>(trace: &Context, function: impl FnOnce() -> T) -> T {
    struct Restore(Option<Context>);
    impl Drop for Restore {
        fn drop(&mut self) {
            ACTIVE.set(self.0.take());
        }
    }
    let _guards = (Watch::new(), Restore(ACTIVE.replace(Some(trace.clone()))));
    function()
}
