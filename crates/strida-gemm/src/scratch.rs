//! Scratch memory: how it is divided, and when it comes from the stack instead of the caller.

use std::mem::MaybeUninit;

use strida_simd::CACHE_LINE;

/// The most scratch that is taken from the stack. More spares more calls an allocation, and probes more pages in each.
const STACK_BYTES: usize = 16 << 10;

/// Unused bytes between the threads' seats. Prefetches run past the end of a seat, and would take another's lines.
const SEAT_GAP: usize = 4 << 10;

/// Lays out the regions of one thread's seat, one after another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Regions {
    bytes: usize,
}

impl Regions {
    /// Adds a region, and returns its offset.
    pub(crate) fn add(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(CACHE_LINE);
        offset
    }

    /// The distance from one seat to the next.
    pub(crate) fn seat_bytes(&self, threads: usize) -> usize {
        if threads > 1 && self.bytes > 0 { self.bytes + SEAT_GAP } else { self.bytes }
    }
}

/// How much the caller supplies when `bytes` are needed.
pub(crate) fn from_caller(bytes: usize) -> usize {
    if bytes <= STACK_BYTES { 0 } else { bytes }
}

/// Calls `work` with `bytes` of scratch, given the caller's [`from_caller`] bytes.
#[inline(never)]
pub(crate) fn with(bytes: usize, callers: *mut u8, work: impl FnOnce(*mut u8)) {
    #[repr(align(64))]
    struct Stack(#[expect(dead_code, reason = "used through a pointer")] [u8; STACK_BYTES]);
    let mut stack = MaybeUninit::<Stack>::uninit();
    work(if from_caller(bytes) == 0 { stack.as_mut_ptr().cast() } else { callers });
}
