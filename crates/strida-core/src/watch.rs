//! Whether any thread is tracing or profiling. Every operation asks, so the usual answer costs one load.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static WATCHES: AtomicUsize = AtomicUsize::new(0);

/// False only if this thread is neither tracing nor profiling.
#[inline(always)]
pub fn is_watched() -> bool {
    WATCHES.load(Relaxed) != 0
}

/// Makes [`is_watched`] true while it lives. It stays on its thread, which is the only one that must see that.
pub(crate) struct Watch(PhantomData<*const ()>);

impl Watch {
    pub(crate) fn new() -> Watch {
        WATCHES.fetch_add(1, Relaxed);
        Watch(PhantomData)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHES.fetch_sub(1, Relaxed);
    }
}
