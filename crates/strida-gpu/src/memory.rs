//! A context's buffers: its counters, its limit, and the pool of freed ones.
//!
//! Commands run in order, so a buffer can be reused as soon as its last command is queued, without waiting for it.
//! Nothing waits for the device under the pool's lock, since a garbage collector may drop a block on a thread that must not
//! wait.

use std::collections::VecDeque;
use std::sync::Arc;

use strida_core::{MemoryUse, Result, error};
use strida_threads::sync::{Mutex, MutexGuard};
use wgpu::{Buffer, BufferUsages};

use crate::GpuOptions;
use crate::adapters::ParentOwned;
use crate::device::{ALIGNMENT, Device};
use crate::fault::Doubts;
use crate::queue::create_buffer;

pub(crate) const USAGE: BufferUsages =
    BufferUsages::STORAGE.union(BufferUsages::COPY_SRC).union(BufferUsages::COPY_DST);
/// Sizes per doubling. More waste less of each buffer; fewer let more requests share one.
const CLASSES_PER_OCTAVE: usize = 8;
/// The most buffers kept, which bounds the search for one.
const MAX_BUFFERS: usize = 1024;
/// The most bytes that have left the pool while commands may still hold them. Past it, an allocation waits for those.
const MAX_RETIRED: usize = 2 << 30;

/// A buffer in use, which goes back to its pool when dropped.
pub(crate) struct Block {
    pub(crate) buffer: Buffer,
    /// The bytes that were asked for.
    pub(crate) size: usize,
    doubts: Mutex<Doubts>,
    pool: Arc<Pool>,
}

impl Block {
    pub(crate) fn device(&self) -> &Device {
        &self.pool.device
    }

    /// The checks that its values depend on.
    pub(crate) fn doubts(&self) -> MutexGuard<'_, Doubts> {
        self.doubts.lock()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let (mut state, bytes) = (self.pool.state.lock(), self.buffer.size() as usize);
        state.usage.live -= bytes;
        state.usage.pooled += bytes;
        state.free.push_back(ParentOwned::new(self.buffer.clone()));
        state.trim(self.pool.pool_limit);
    }
}

pub(crate) struct Pool {
    device: ParentOwned<Arc<Device>>,
    pool_limit: usize,
    memory_limit: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Oldest first.
    free: VecDeque<ParentOwned<Buffer>>,
    usage: MemoryUse,
    retired: usize,
}

impl State {
    /// Lets go of the oldest buffers, until at most `limit` bytes are pooled.
    fn trim(&mut self, limit: usize) {
        while self.usage.pooled > limit || self.free.len() > MAX_BUFFERS {
            let bytes = self.free.pop_front().expect("pooled bytes are in free buffers").size() as usize;
            self.usage.pooled -= bytes;
            self.retired += bytes;
        }
    }
}

impl Pool {
    pub(crate) fn new(device: &Arc<Device>, options: &GpuOptions) -> Arc<Pool> {
        let usual = if device.has_own_memory { u32::MAX as usize } else { 512 << 20 };
        Arc::new(Pool {
            device: ParentOwned::new(Arc::clone(device)),
            pool_limit: options.pool_limit.unwrap_or(usual),
            memory_limit: options.memory_limit.unwrap_or(usize::MAX),
            state: Mutex::default(),
        })
    }

    /// A block of at least `size` bytes, which holds anything.
    pub(crate) fn take(self: &Arc<Pool>, size: usize) -> Result<Arc<Block>> {
        let Device { name, largest_buffer, .. } = &**self.device;
        self.device.health()?;
        if size > *largest_buffer {
            return Err(error!(
                Memory,
                "allocate", "{size} bytes are more than the largest buffer of {name}, which has {largest_buffer}"
            ));
        }
        let step = (size.next_power_of_two() / (2 * CLASSES_PER_OCTAVE)).max(ALIGNMENT);
        let bytes = size.max(1).next_multiple_of(step).min(*largest_buffer);

        let mut state = self.state.lock();
        let place = state.free.iter().rposition(|buffer| buffer.size() == bytes as u64);
        let (reused, live, limit) =
            (place.and_then(|place| state.free.remove(place)), state.usage.live, self.memory_limit);
        if reused.is_some() {
            state.usage.pooled -= bytes;
        } else {
            state.trim(limit.checked_sub(live + bytes).ok_or_else(|| {
                error!(
                    Memory,
                    "allocate", "{bytes} more bytes would pass the context's limit of {limit}, with {live} in use"
                )
            })?);
        }
        state.usage.live += bytes;
        drop(state);

        let buffer = reused.map_or_else(|| self.create(bytes, live), |buffer| Ok(buffer.clone()));
        let usage = &mut self.state.lock().usage;
        let buffer = buffer.inspect_err(|_| usage.live -= bytes)?;
        usage.peak = usage.peak.max(usage.live);
        Ok(Arc::new(Block { buffer, size, doubts: Mutex::default(), pool: Arc::clone(self) }))
    }

    /// A new buffer, beside the `live` bytes that are in use.
    fn create(&self, bytes: usize, live: usize) -> Result<Buffer> {
        let device = &**self.device;
        if self.state.lock().retired > MAX_RETIRED {
            self.return_retired()?;
        }
        let create = || device.attempt(|| create_buffer(&device.raw, bytes, USAGE));
        create().or_else(|_| {
            self.state.lock().trim(0);
            self.return_retired()?;
            let name = &device.name;
            create().map_err(|_| {
                error!(Memory, "allocate", "{name} has no room for {bytes} more bytes, with {live} in use")
            })
        })
    }

    /// The driver frees a buffer only once its last command has run.
    fn return_retired(&self) -> Result<()> {
        self.state.lock().retired = 0;
        self.device.finish()
    }

    pub(crate) fn usage(&self) -> MemoryUse {
        self.state.lock().usage
    }

    /// Empties the pool, and restarts the peak.
    pub(crate) fn release(&self) {
        let mut state = self.state.lock();
        state.trim(0);
        state.usage.peak = state.usage.live;
        drop(state);
        // A device that has been lost says so at its next use.
        _ = self.device.health().and_then(|()| self.return_retired());
    }
}
