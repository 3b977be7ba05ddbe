//! A context's memory: its counters, its limit, and the pool of freed blocks. A fresh page costs a fault and a
//! clearing, which is more than most operations do to it.

mod block;

use std::sync::Arc;

use strida_core::{Access, Context, Error, MemoryUse, Result, Storage, error, reserve};
use strida_threads::sync::Mutex;
use strida_threads::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use self::block::Allocator;
use self::block::Block;
use crate::CpuOptions;

/// The smallest pooled size. The system allocator is as quick below it, and needs no second allocation for a header.
const POOL_FROM: usize = 32 << 10;
/// Sizes per doubling. More waste less of each block; fewer let more requests share one.
const CLASSES_PER_OCTAVE: usize = 8;
/// The most blocks kept, which bounds the search for one.
const MAX_BLOCKS: usize = 256;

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
    pool_limit: usize,
    memory_limit: usize,
    allocator: Option<Allocator>,
    /// Whether sizes below `POOL_FROM` count as live.
    counts_small: bool,
    /// Oldest first.
    free: Mutex<Vec<Block>>,
    pooled: AtomicUsize,
    live: AtomicUsize,
    peak: AtomicUsize,
}

impl reserve::Spare for BlockPool {
    fn bytes(&self) -> usize {
        self.pooled.load(Relaxed)
    }

    fn give_back(&self) {
        self.evict(0);
    }
}

impl BlockPool {
    pub(crate) fn new(options: CpuOptions, counts_small: bool) -> Arc<BlockPool> {
        let pool = Arc::new(BlockPool {
            pool_limit: options.pool_limit,
            memory_limit: options.memory_limit.unwrap_or(usize::MAX),
            allocator: options.allocator,
            counts_small,
            free: Mutex::default(),
            pooled: 0.into(),
            live: 0.into(),
            peak: 0.into(),
        });
        // A user's allocator is called only by work in its own context.
        if pool.allocator.is_none() {
            reserve::register(Arc::<BlockPool>::downgrade(&pool));
        }
        pool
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
            if size < POOL_FROM && !self.counts_small {
                return Ok((Storage::inline(context, size, false)?, false));
            }
            self.allocate_counted(context, size)
        }
    }

    #[inline(never)]
    unsafe fn allocate_counted(self: &Arc<Self>, context: &Context, size: usize) -> Result<(Storage, bool)> {
        // A block is as large as its class of sizes, unless that alone would pass the limit.
        let class = (size >= POOL_FROM).then(|| (1 << size.ilog2()) / CLASSES_PER_OCTAVE);
        let rounded = class.and_then(|class| size.checked_next_multiple_of(class));
        let (capacity, live) =
            rounded.and_then(|rounded| self.charge(rounded).ok()).map_or_else(|| self.charge(size), Ok)?;
        let reused = class.and_then(|_| self.reuse(capacity));
        self.trim();
        let refused = || {
            self.refund(capacity);
            Error::out_of_memory(size)
        };
        let outcome = if size < POOL_FROM && self.allocator.is_none() {
            // SAFETY: the caller initialises the storage.
            (unsafe { Storage::inline(context, size, true) }.map_err(|_| refused())?, false)
        } else {
            let is_new = reused.is_none();
            let block = reused.or_else(|| self.new_block(capacity)).ok_or_else(refused)?;
            let (data, is_zeroed) = (block.data.as_ptr(), is_new && block.starts_zeroed());
            let lease = Lease { block: Some(block), pool: Arc::clone(self) };
            // SAFETY: the lease owns at least `size` bytes at `data`.
            (unsafe { Storage::from_raw(context, data, size, Access::Owned, lease) }?, is_zeroed)
        };
        if live > self.peak.load(Relaxed) {
            self.peak.fetch_max(live, Relaxed);
        }
        Ok(outcome)
    }

    /// A block from this pool's source. If that refuses, it gets back what is pooled from it, and is asked again.
    fn new_block(&self, capacity: usize) -> Option<Block> {
        let new = || Block::new(capacity, self.allocator.as_ref());
        if self.allocator.is_none() {
            // A block from a reserve would stay in the pool.
            return reserve::retry(|| new().filter(|_| reserve::check().is_ok()).ok_or(capacity)).ok();
        }
        new().or_else(|| {
            self.evict(0);
            new()
        })
    }

    /// Counts `bytes` as live, if the limit allows, and gives them with the new total.
    fn charge(&self, bytes: usize) -> Result<(usize, usize)> {
        let limit = self.memory_limit;
        match self.live.fetch_update(Relaxed, Relaxed, |live| live.checked_add(bytes).filter(|&live| live <= limit)) {
            Ok(before) => Ok((bytes, before + bytes)),
            Err(_) if limit == usize::MAX => Err(Error::out_of_memory(bytes)),
            Err(live) => Err(error!(
                Memory,
                "allocate", "{bytes} more bytes would exceed the context's limit of {limit}, with {live} in use"
            )),
        }
    }

    /// Counts `bytes` as live no longer.
    pub(crate) fn refund(&self, bytes: usize) {
        self.live.fetch_sub(bytes, Relaxed);
    }

    /// The most recently freed block of `capacity`, which is the likeliest to be in cache.
    fn reuse(&self, capacity: usize) -> Option<Block> {
        let mut free = self.free.lock();
        let found = free.iter().rposition(|block| block.capacity == capacity)?;
        self.pooled.fetch_sub(capacity, Relaxed);
        Some(free.remove(found))
    }

    fn recycle(&self, block: Block) {
        self.refund(block.capacity);
        if (POOL_FROM..=self.pool_limit).contains(&block.capacity) {
            let mut free = self.free.lock();
            self.pooled.fetch_add(block.capacity, Relaxed);
            free.push(block);
            let surplus = (free.len() > MAX_BLOCKS).then(|| free.remove(0));
            self.pooled.fetch_sub(surplus.as_ref().map_or(0, |block| block.capacity), Relaxed);
            // Unmapping is slow, so the lock goes first.
            drop(free);
            self.trim();
        }
    }

    /// Frees pooled blocks until they are within their own limit, and within the context's with what is live.
    fn trim(&self) {
        let room = self.pool_limit.min(self.memory_limit.saturating_sub(self.live.load(Relaxed)));
        if self.pooled.load(Relaxed) > room {
            self.evict(room);
        }
    }

    /// Frees the oldest blocks until at most `room` bytes are pooled.
    fn evict(&self, room: usize) {
        let must_go =
            |block: &mut Block| self.pooled.load(Relaxed) > room && self.pooled.fetch_sub(block.capacity, Relaxed) > 0;
        let _blocks: Vec<_> = self.free.lock().extract_if(.., must_go).collect();
    }

    pub(crate) fn release(&self) {
        self.evict(0);
        self.peak.store(self.live.load(Relaxed), Relaxed);
    }

    pub(crate) fn usage(&self) -> MemoryUse {
        MemoryUse { live: self.live.load(Relaxed), pooled: self.pooled.load(Relaxed), peak: self.peak.load(Relaxed) }
    }
}
