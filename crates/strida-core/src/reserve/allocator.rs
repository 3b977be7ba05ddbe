//! The allocator that serves what the system will not.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use super::{IS_SHORT, check};
use crate::Result;

/// The reserve has a shelf of this size for each size of slot, and the largest slot is a whole one.
pub(super) const SHELF: usize = 1 << 20;
const SMALLEST_SLOT: usize = 256;
const BYTES: usize = SHELF * ((SHELF / SMALLEST_SLOT).ilog2() as usize + 1);
const BALLAST: Layout = Layout::new::<[u8; SHELF / 4]>();

/// The system's allocator, with 13 MiB of address space to fall back on, whose pages are not touched before then.
#[repr(C, align(4096))]
pub struct Reserve<Heap = System> {
    shelves: UnsafeCell<MaybeUninit<[u8; BYTES]>>,
    /// For each place where a slot may start.
    is_taken: [AtomicBool; BYTES / SMALLEST_SLOT],
    /// Memory of the heap's that is given back when it runs out, or null. The C library needs a little too, and aborts
    /// if it has none for the destructor of a thread-local.
    ballast: AtomicPtr<u8>,
    heap: Heap,
}

// SAFETY: a slot is used only by the thread that raised its flag, and by those that it passes the slot to.
unsafe impl<Heap: Sync> Sync for Reserve<Heap> {}

impl<Heap: GlobalAlloc> Reserve<Heap> {
    /// A reserve behind `heap`.
    pub const fn behind(heap: Heap) -> Reserve<Heap> {
        let is_taken = [const { AtomicBool::new(false) }; BYTES / SMALLEST_SLOT];
        let ballast = AtomicPtr::new(std::ptr::null_mut());
        Reserve { shelves: UnsafeCell::new(MaybeUninit::uninit()), is_taken, ballast, heap }
    }

    /// Like the function [`check`], for the library whose allocator this is. It also takes on ballast.
    #[inline(always)]
    pub fn check(&self) -> Result<()> {
        if self.ballast.load(Relaxed).is_null() { self.take_on_ballast() } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn take_on_ballast(&self) -> Result<()> {
        check()?;
        // SAFETY: the layout is not empty.
        self.replace_ballast(unsafe { self.heap.alloc(BALLAST) });
        Ok(())
    }

    /// Notes that the heap has run out, whoever found that.
    #[cold]
    pub fn note_shortage(&self) {
        IS_SHORT.store(true, Relaxed);
        self.replace_ballast(std::ptr::null_mut());
    }

    #[cold]
    fn replace_ballast(&self, new: *mut u8) {
        let old = self.ballast.swap(new, AcqRel);
        if !old.is_null() {
            // SAFETY: the heap gave it, with this layout, and the swap has made it this thread's.
            unsafe { self.heap.dealloc(old, BALLAST) };
        }
    }

    /// The smallest free slot that `layout` fits, or null. It takes no lock, which a fork could leave held.
    #[cold]
    #[inline(never)]
    fn take(&self, layout: Layout) -> *mut u8 {
        let fits = |&shelf: &usize| {
            SMALLEST_SLOT << shelf >= layout.size().max(layout.align()) && layout.align() <= align_of::<Self>()
        };
        let slots = |shelf| (shelf * SHELF..(shelf + 1) * SHELF).step_by(SMALLEST_SLOT << shelf);
        let mut starts = (0..BYTES / SHELF).filter(fits).flat_map(slots);
        let Some(start) = starts.find(|start| !self.is_taken[start / SMALLEST_SLOT].swap(true, Acquire)) else {
            return std::ptr::null_mut();
        };
        self.note_shortage();
        self.shelves.get().cast::<u8>().wrapping_add(start)
    }

    /// The flag of the slot at `memory`, unless that is the heap's.
    #[inline(always)]
    fn flag(&self, memory: *mut u8) -> Option<&AtomicBool> {
        self.is_taken.get(memory.addr().wrapping_sub(self.shelves.get().addr()) / SMALLEST_SLOT)
    }
}

// SAFETY: slots do not overlap, each is lent once at a time, and all other memory is the heap's.
unsafe impl<Heap: GlobalAlloc> GlobalAlloc for Reserve<Heap> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's condition is passed on.
        let memory = unsafe { self.heap.alloc(layout) };
        if memory.is_null() { self.take(layout) } else { memory }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's condition is passed on, and a slot has room for its layout.
        unsafe {
            let mut memory = self.heap.alloc_zeroed(layout);
            if memory.is_null() {
                memory = self.take(layout);
                if !memory.is_null() {
                    memory.write_bytes(0, layout.size());
                }
            }
            memory
        }
    }

    #[inline]
    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        match self.flag(memory) {
            Some(is_taken) => is_taken.store(false, Release),
            // SAFETY: the heap gave it, with this layout.
            None => unsafe { self.heap.dealloc(memory, layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the new size. A heap that refuses leaves the old memory as it was.
        unsafe {
            let mut new =
                if self.flag(old).is_none() { self.heap.realloc(old, layout, size) } else { std::ptr::null_mut() };
            if new.is_null() {
                new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                if !new.is_null() {
                    new.copy_from_nonoverlapping(old, layout.size().min(size));
                    self.dealloc(old, layout);
                }
            }
            new
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Empty;

    // SAFETY: it grants nothing.
    unsafe impl GlobalAlloc for Empty {
        unsafe fn alloc(&self, _: Layout) -> *mut u8 {
            std::ptr::null_mut()
        }

        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {
            panic!("a slot went to the heap");
        }
    }

    #[test]
    fn slots_are_aligned_and_apart_and_keep_their_bytes_as_they_grow() {
        static RESERVE: Reserve<Empty> = Reserve::behind(Empty);
        let (mut random, mut lent) = (fastrand::Rng::with_seed(1), Vec::<(*mut u8, Layout, u8)>::new());
        for mark in (0..=255).cycle().take(3000) {
            let most = 2 << random.usize(..21);
            let size = random.usize(1..most);
            // SAFETY: each slot is used within its layout, and is given back once.
            unsafe {
                let bytes = |memory: *mut u8, len| std::slice::from_raw_parts_mut(memory, len);
                let (memory, layout) = if lent.len() < 40 {
                    let layout = Layout::from_size_align(size, 1 << random.usize(..13)).unwrap();
                    let memory = RESERVE.alloc_zeroed(layout);
                    assert!(memory.is_null() || bytes(memory, size).iter().all(|&byte| byte == 0));
                    (memory, layout)
                } else {
                    let (old, layout, mark) = lent.swap_remove(random.usize(..40));
                    let new = RESERVE.realloc(old, layout, size);
                    let kept =
                        if new.is_null() { bytes(old, layout.size()) } else { bytes(new, layout.size().min(size)) };
                    assert!(kept.iter().all(|&byte| byte == mark));
                    if new.is_null() {
                        RESERVE.dealloc(old, layout);
                    }
                    (new, Layout::from_size_align(size, layout.align()).unwrap())
                };
                assert!(if memory.is_null() { size > SHELF / 16 } else { size <= SHELF });
                if !memory.is_null() {
                    assert!(memory.addr().is_multiple_of(layout.align()));
                    bytes(memory, size).fill(mark);
                    lent.push((memory, layout, mark));
                }
            }
        }
        // SAFETY: as above.
        lent.into_iter().for_each(|(memory, layout, _)| unsafe { RESERVE.dealloc(memory, layout) });
        assert!(RESERVE.is_taken.iter().all(|flag| !flag.load(Relaxed)));
    }
}
