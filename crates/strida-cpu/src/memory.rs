//! The pool of freed blocks. A fresh page costs a fault and a clearing, which is more than most operations do to it.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use memmap2::MmapMut;
use strida_core::{Access, Context, Error, MemoryUse, Result, Storage};
use strida_simd::CACHE_LINE;

/// The smallest pooled size. The system allocator is as quick below it, and needs no second allocation for a header.
const POOL_FROM: usize = 32 << 10;
/// The smallest size that is mapped, which gives lazy zeros and huge pages but costs system calls.
const MAP_FROM: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// Sizes per doubling. More waste less of each block; fewer let more requests share one.
const CLASSES_PER_OCTAVE: usize = 8;
/// The most blocks kept, which bounds the search for one.
const MAX_BLOCKS: usize = 256;
/// Successive mappings start this much further into their first page, in `COLOURS` steps. If all started on a page, the
/// operands of one loop would compete for the same cache sets.
const COLOUR_STEP: usize = 17 * CACHE_LINE;
const COLOURS: usize = 32;
/// Attempts at the pool's lock. Giving up only costs a fresh block, and keeps a forked child from ever waiting on it.
const LOCK_ATTEMPTS: usize = 100;

/// Memory from the system, aligned to a cache line.
struct Block {
    data: NonNull<u8>,
    capacity: usize,
    /// `None` for a block from the heap.
    mapping: Option<MmapMut>,
}

// SAFETY: a block owns its memory, like a `Vec`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    fn heap_layout(capacity: usize) -> Layout {
        Layout::from_size_align(capacity, CACHE_LINE).expect("heap blocks are small")
    }

    fn new(capacity: usize) -> Option<Block> {
        if capacity < MAP_FROM {
            // SAFETY: the capacity is not zero.
            let data = NonNull::new(unsafe { alloc::alloc(Block::heap_layout(capacity)) })?;
            return Some(Block { data, capacity, mapping: None });
        }
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let colour = MAPPINGS.fetch_add(1, Relaxed) % COLOURS * COLOUR_STEP;
        let mut mapping = MmapMut::map_anon(capacity.checked_add(HUGE_PAGE + colour)?).ok()?;
        let start = mapping.as_ptr().align_offset(HUGE_PAGE);
        // Huge pages are a hint, which a kernel without them refuses.
        #[cfg(target_os = "linux")]
        let _ = mapping.advise_range(memmap2::Advice::HugePage, start, (capacity + colour) / HUGE_PAGE * HUGE_PAGE);
        Some(Block { data: NonNull::from(&mut mapping[start + colour..]).cast(), capacity, mapping: Some(mapping) })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.mapping.is_none() {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.data.as_ptr(), Block::heap_layout(self.capacity)) };
        }
    }
}

/// A block in use, which goes back to its pool when dropped.
struct Lease {
    block: Option<Block>,
    pool: Arc<BlockPool>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            self.pool.recycle(block);
        }
    }
}

pub(crate) struct BlockPool {
    limit: usize,
    /// Oldest first.
    free: Mutex<Vec<Block>>,
    pooled: AtomicUsize,
    live: AtomicUsize,
    peak: AtomicUsize,
}

impl BlockPool {
    pub(crate) fn new(limit: usize) -> BlockPool {
        BlockPool { limit, free: Mutex::default(), pooled: 0.into(), live: 0.into(), peak: 0.into() }
    }

    /// Storage of `size` bytes, and whether they are known to be zero.
    ///
    /// # Safety
    ///
    /// Otherwise they are uninitialised, and the caller writes each before anything can read it.
    #[inline]
    pub(crate) unsafe fn allocate(self: &Arc<Self>, context: &Context, size: usize) -> Result<(Storage, bool)> {
        // SAFETY: the caller's condition is passed on.
        unsafe {
            if size < POOL_FROM { Ok((Storage::inline(context, size)?, false)) } else { self.lease(context, size) }
        }
    }

    #[inline(never)]
    unsafe fn lease(self: &Arc<Self>, context: &Context, size: usize) -> Result<(Storage, bool)> {
        let refused = || Error::out_of_memory(size);
        let capacity = size.checked_next_multiple_of((1 << size.ilog2()) / CLASSES_PER_OCTAVE).ok_or_else(refused)?;
        let reused = self.reuse(capacity);
        let is_zeroed = reused.is_none() && capacity >= MAP_FROM;
        let after_release = || {
            self.empty();
            Block::new(capacity)
        };
        let block = reused.or_else(|| Block::new(capacity)).or_else(after_release).ok_or_else(refused)?;
        self.peak.fetch_max(self.live.fetch_add(capacity, Relaxed) + capacity, Relaxed);
        let (data, lease) = (block.data.as_ptr(), Lease { block: Some(block), pool: Arc::clone(self) });
        // SAFETY: the lease owns at least `size` bytes at `data`.
        Ok((unsafe { Storage::from_raw(context, data, size, Access::Owned, lease) }?, is_zeroed))
    }

    fn lock(&self) -> Option<MutexGuard<'_, Vec<Block>>> {
        (0..LOCK_ATTEMPTS).find_map(|_| self.free.try_lock().inspect_err(|_| std::hint::spin_loop()).ok())
    }

    /// The most recently freed block of `capacity`, which is the likeliest to be in cache.
    fn reuse(&self, capacity: usize) -> Option<Block> {
        let mut free = self.lock()?;
        let found = free.iter().rposition(|block| block.capacity == capacity)?;
        self.pooled.fetch_sub(capacity, Relaxed);
        Some(free.remove(found))
    }

    fn recycle(&self, block: Block) {
        self.live.fetch_sub(block.capacity, Relaxed);
        let Some(mut free) = self.lock().filter(|_| block.capacity <= self.limit) else { return };
        self.pooled.fetch_add(block.capacity, Relaxed);
        free.push(block);
        let mut evicted = Vec::new();
        while free.len() > MAX_BLOCKS || self.pooled.load(Relaxed) > self.limit {
            self.pooled.fetch_sub(free[0].capacity, Relaxed);
            evicted.push(free.remove(0));
        }
        // Unmapping is slow, so the lock goes first.
        drop(free);
    }

    fn empty(&self) {
        let _blocks = self.lock().map(|mut free| {
            self.pooled.store(0, Relaxed);
            std::mem::take(&mut *free)
        });
    }

    pub(crate) fn release(&self) {
        self.empty();
        self.peak.store(self.live.load(Relaxed), Relaxed);
    }

    pub(crate) fn usage(&self) -> MemoryUse {
        MemoryUse { live: self.live.load(Relaxed), pooled: self.pooled.load(Relaxed), peak: self.peak.load(Relaxed) }
    }
}
