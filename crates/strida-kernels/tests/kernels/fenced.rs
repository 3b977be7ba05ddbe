//! Memory between two unreadable pages, so that a stray access faults.

/// A multiple of every platform's page size.
const PAGE: usize = 1 << 16;

pub(crate) struct Fenced {
    base: *mut u8,
    capacity: usize,
}

impl Fenced {
    pub(crate) fn new(capacity: usize) -> Self {
        let capacity = capacity.next_multiple_of(PAGE);
        unsafe {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
            let base = libc::mmap(std::ptr::null_mut(), capacity + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            assert_ne!(base, libc::MAP_FAILED);
            assert_eq!(libc::mprotect(base.add(PAGE), capacity, libc::PROT_READ | libc::PROT_WRITE), 0);
            Fenced { base: base.cast(), capacity }
        }
    }

    /// A copy of `bytes` that touches the upper fence or the lower one.
    pub(crate) fn place(&mut self, bytes: &[u8], high: bool) -> &mut [u8] {
        assert!(bytes.len() <= self.capacity);
        let offset = PAGE + if high { self.capacity - bytes.len() } else { 0 };
        let placed = unsafe { std::slice::from_raw_parts_mut(self.base.add(offset), bytes.len()) };
        placed.copy_from_slice(bytes);
        placed
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        unsafe { libc::munmap(self.base.cast(), self.capacity + 2 * PAGE) };
    }
}
