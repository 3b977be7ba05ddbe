//! Notices `fork`, after which the child has a pool's memory but none of its threads.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Starts counting forks.
pub(crate) fn watch() {
    #[cfg(unix)]
    {
        extern "C" fn in_child() {
            FORKS.fetch_add(1, Relaxed);
        }
        static REGISTER: std::sync::Once = std::sync::Once::new();
        // SAFETY: the handler only touches an atomic, which is allowed between `fork` and `exec`.
        REGISTER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    }
}

/// A number that differs between a process and its forked children.
pub(crate) fn generation() -> usize {
    FORKS.load(Relaxed)
}
