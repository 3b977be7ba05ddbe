//! Surviving an exhausted heap.
//!
//! A tensor's memory can be refused. The small allocations around it cannot: Rust aborts when one fails. A library that
//! lives in a Python or C process must not, so it makes a [`Reserve`] its allocator. That serves what the system will
//! not, for long enough to reach a [`check`] and to report its error. Bookkeeping that may outgrow it asks
//! [`check_room`] first. Before memory is refused, every [`Spare`] is given back, if that would help.

mod allocator;
mod spare;

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub use self::allocator::Reserve;
use self::allocator::SHELF;
pub use self::spare::{Spare, register, retry};
use crate::{Result, error};

/// Whether a reserve has been drawn on since the heap last had room.
static IS_SHORT: AtomicBool = AtomicBool::new(false);

/// Refuses to go on if a reserve has been drawn on, and the heap still has no room.
///
/// Whatever makes something that its caller may keep checks first, so that reserves are only ever borrowed from.
#[inline(always)]
pub fn check() -> Result<()> {
    if IS_SHORT.load(Relaxed) { recover() } else { Ok(()) }
}

/// Refuses `operation` unless the system would grant the bookkeeping for `count` items of so many `bytes` each.
#[inline(always)]
pub fn check_room(operation: &'static str, count: usize, bytes: usize) -> Result<()> {
    let total = count.saturating_mul(bytes);
    if total <= SHELF { Ok(()) } else { require(total).map_err(|error| error.during(operation)) }
}

#[cold]
fn recover() -> Result<()> {
    require(SHELF).map_err(|_| error!(Memory, "allocate", "the process has run out of memory"))?;
    IS_SHORT.store(false, Relaxed);
    Ok(())
}

#[cold]
fn require(bytes: usize) -> Result<()> {
    retry(|| if is_granted(bytes) { Ok(()) } else { Err(bytes) })
}

fn is_granted(bytes: usize) -> bool {
    let Ok(layout) = Layout::array::<u8>(bytes.max(1)) else { return false };
    // SAFETY: the layout is not empty, and the memory goes back with it.
    unsafe {
        // An allocation that nothing uses may be compiled away.
        let memory = NonNull::new(std::hint::black_box(System.alloc(layout)));
        memory.map(|memory| System.dealloc(memory.as_ptr(), layout)).is_some()
    }
}
