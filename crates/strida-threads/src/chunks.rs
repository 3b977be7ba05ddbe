//! How threads claim a job's chunks.
//!
//! Each seat has a home range, which it works through before it helps with the others. Claims are then rarely
//! contended, and repeated jobs over the same data find it in the same core's cache.

use std::ops::Range;

use crate::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The unclaimed chunks of one seat, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Home {
    next: AtomicUsize,
    end: AtomicUsize,
}

impl Home {
    /// Divides `0..chunks` evenly. No thread may be claiming.
    pub(crate) fn deal(homes: &[Home], chunks: usize) {
        let (share, extra) = (chunks / homes.len(), chunks % homes.len());
        let start = |seat: usize| seat * share + seat.min(extra);
        for (seat, home) in homes.iter().enumerate() {
            home.next.store(start(seat), Relaxed);
            home.end.store(start(seat + 1), Relaxed);
        }
    }

    /// Others look before they write, which would slow the owner's claims. The owner spares itself that trip.
    fn claim(&self, is_owner: bool) -> Option<usize> {
        if !is_owner && self.next.load(Relaxed) >= self.end.load(Relaxed) {
            return None;
        }
        Some(self.next.fetch_add(1, Relaxed)).filter(|&chunk| chunk < self.end.load(Relaxed))
    }
}

/// The chunks that one thread claims: mostly consecutive, and each given to exactly one thread.
pub struct Chunks<'a> {
    /// Empty when the thread works alone.
    homes: &'a [Home],
    /// The homes still to visit, counted around the ring, or the chunks themselves when the thread works alone.
    left: Range<usize>,
}

impl<'a> Chunks<'a> {
    pub(crate) fn all(chunks: usize) -> Self {
        Chunks { homes: &[], left: 0..chunks }
    }

    pub(crate) fn shared(homes: &'a [Home], seat: usize) -> Self {
        Chunks { homes, left: seat..seat + homes.len() }
    }
}

impl Iterator for Chunks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.homes.is_empty() {
            return self.left.next();
        }
        while !self.left.is_empty() {
            let home = self.left.start.checked_sub(self.homes.len()).unwrap_or(self.left.start);
            if let Some(chunk) = self.homes[home].claim(self.left.len() == self.homes.len()) {
                return Some(chunk);
            }
            self.left.start += 1;
        }
        None
    }
}
