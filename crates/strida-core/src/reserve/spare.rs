//! Pools that give way when the system refuses memory.

use std::sync::{Mutex, PoisonError, Weak};

use strida_threads::fork;

use super::is_granted;
use crate::collect::push_weak;
use crate::{Error, Result};

static SPARES: Mutex<Vec<Weak<dyn Spare>>> = Mutex::new(Vec::new());

/// The system's memory, kept only for reuse.
pub trait Spare: Send + Sync {
    /// How much there is now.
    fn bytes(&self) -> usize;

    /// Gives it back. Any thread may call this, under any lock, so it runs no foreign code.
    fn give_back(&self);
}

/// Has `spare` given back whenever the system refuses memory, for as long as it lives.
pub fn register(spare: Weak<dyn Spare>) {
    with_spares(|spares| push_weak(spares, spare));
}

fn with_spares<T>(work: impl FnOnce(&mut Vec<Weak<dyn Spare>>) -> T) -> T {
    let _hold = fork::hold();
    work(&mut SPARES.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Gives the spares back, unless `wanted` bytes would be refused even then.
#[cold]
fn make_way_for(wanted: usize) {
    let spares: Vec<_> = with_spares(|spares| spares.iter().filter_map(Weak::upgrade).collect());
    let lacking = wanted.saturating_sub(spares.iter().map(|spare| spare.bytes()).sum());
    if lacking == 0 || is_granted(lacking) {
        spares.iter().for_each(|spare| spare.give_back());
    }
}

/// What `allocate` gives, at a second attempt if need be. Its error is the bytes that were refused.
#[inline(always)]
pub fn retry<T>(mut allocate: impl FnMut() -> Result<T, usize>) -> Result<T> {
    allocate().or_else(|wanted| {
        make_way_for(wanted);
        allocate().map_err(Error::out_of_memory)
    })
}
