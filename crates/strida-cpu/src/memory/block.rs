//! One block of memory, from the heap, a mapping or the user's allocator.

use std::alloc::{self, GlobalAlloc, Layout};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::MmapMut;
use strida_simd::CACHE_LINE;

/// The smallest size that is mapped, which gives lazy zeros and huge pages but costs system calls.
const MAP_FROM: usize = 1 << 20;
const CAN_MAP: bool = cfg!(any(unix, windows));
const HUGE_PAGE: usize = 2 << 20;
/// Successive mappings start this much further into their first page, in `COLOURS` steps. If all started on a page, the
/// operands of one loop would compete for the same cache sets.
const COLOUR_STEP: usize = 17 * CACHE_LINE;
const COLOURS: usize = 32;

/// A source of memory for a context's tensors and working space.
pub type Allocator = Arc<dyn GlobalAlloc + Send + Sync>;

/// Memory that is aligned to a cache line.
pub(super) struct Block {
    pub(super) data: NonNull<u8>,
    pub(super) capacity: usize,
    origin: Origin,
}

enum Origin {
    Heap(Layout),
    Mapping { _pages: MmapMut },
    User(Allocator, Layout),
}

// SAFETY: a block owns its memory, like a `Vec`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    pub(super) fn new(capacity: usize, allocator: Option<&Allocator>) -> Option<Block> {
        let layout = Layout::from_size_align(capacity.max(1), CACHE_LINE).ok()?;
        let (data, origin) = match allocator {
            // SAFETY: the size is not zero.
            Some(allocator) => (unsafe { allocator.alloc(layout) }, Origin::User(Arc::clone(allocator), layout)),
            // SAFETY: as above.
            None if capacity < MAP_FROM || !CAN_MAP => (unsafe { alloc::alloc(layout) }, Origin::Heap(layout)),
            None => return Block::map(capacity),
        };
        Some(Block { data: NonNull::new(data)?, capacity, origin })
    }

    fn map(capacity: usize) -> Option<Block> {
        static MAPPINGS: AtomicUsize = AtomicUsize::new(0);
        let colour = MAPPINGS.fetch_add(1, Relaxed) % COLOURS * COLOUR_STEP;
        let mut pages = MmapMut::map_anon(capacity.checked_add(HUGE_PAGE + colour)?).ok()?;
        let start = pages.as_ptr().align_offset(HUGE_PAGE);
        // Huge pages are a hint, which a kernel without them refuses.
        #[cfg(target_os = "linux")]
        let _ = pages.advise_range(memmap2::Advice::HugePage, start, (capacity + colour) / HUGE_PAGE * HUGE_PAGE);
        let data = NonNull::from(&mut pages[start + colour..]).cast();
        Some(Block { data, capacity, origin: Origin::Mapping { _pages: pages } })
    }

    /// Whether the block held zeros when it was new.
    pub(super) fn starts_zeroed(&self) -> bool {
        matches!(self.origin, Origin::Mapping { .. })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        match &self.origin {
            // SAFETY: `new` got the memory there, with this layout.
            Origin::Heap(layout) => unsafe { alloc::dealloc(self.data.as_ptr(), *layout) },
            // SAFETY: as above.
            Origin::User(allocator, layout) => unsafe { allocator.dealloc(self.data.as_ptr(), *layout) },
            Origin::Mapping { .. } => {}
        }
    }
}
