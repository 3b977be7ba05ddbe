//! Scratch memory: how it is divided, and when it comes from the stack instead of the caller.

use std::mem::MaybeUninit;

/// Bytes in a cache line, to which every region is aligned.
pub(crate) const LINE: usize = 64;
/// The most scratch that is taken from the stack. More spares more calls an allocation, and probes more pages in each.
const STACK_BYTES: usize = 16 << 10;

/// Lays out regions one after another.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Regions {
    pub(crate) bytes: usize,
}

impl Regions {
    /// Adds a region, and returns its offset.
    pub(crate) fn add(&mut self, bytes: usize) -> usize {
        let offset = self.bytes;
        self.bytes += bytes.next_multiple_of(LINE);
        offset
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
