//! Counts each thread's calls to the allocator, and refuses them on request.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

thread_local! {
    static REFUSED_FROM: Cell<usize> = const { Cell::new(usize::MAX) };
    /// How many more requests of that size are granted.
    static SPARED: Cell<usize> = const { Cell::new(0) };
    static COUNT: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's conditions are passed on.
        if admit(layout) { unsafe { System.alloc(layout) } } else { null_mut() }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        if admit(layout) { unsafe { System.alloc_zeroed(layout) } } else { null_mut() }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn admit(layout: Layout) -> bool {
    COUNT.set(COUNT.get() + 1);
    layout.size() < REFUSED_FROM.get() || SPARED.replace(SPARED.get().saturating_sub(1)) > 0
}

/// Runs `code` with a heap that refuses this thread any request of `bytes` or more, after the first `spared`.
pub(crate) fn refusing_from<T>(bytes: usize, spared: usize, code: impl FnOnce() -> T) -> T {
    REFUSED_FROM.set(bytes);
    SPARED.set(spared);
    let outcome = code();
    REFUSED_FROM.set(usize::MAX);
    outcome
}

/// The allocations that `code` makes on this thread.
pub(crate) fn during(code: impl FnOnce()) -> usize {
    let before = COUNT.get();
    code();
    COUNT.get() - before
}
