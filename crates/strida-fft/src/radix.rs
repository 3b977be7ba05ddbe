//! The transform of a tile, in place, by decimation in frequency.
//!
//! A *tile* is a run of *slots*, each a vector of real parts and a vector of imaginary parts. Every lane is a transform
//! of its own, so no pass shuffles. The results are left in digit-reversed order, which storing them undoes for free.

use crate::butterfly::{MAX_RADIX, Pass};
use crate::points::{Float, lanes};
use crate::table::{Refused, Table};

/// The most bytes that take one pass after another. More are split first, until they fit the first-level cache.
const BREADTH_FIRST_BYTES: usize = 32 << 10;

/// The radices of the passes of `len` points. They leave out any prime factor above [`MAX_RADIX`].
pub(crate) fn radices(len: usize) -> impl Iterator<Item = usize> {
    let (mut rest, mut odd) = (len, 3);
    std::iter::from_fn(move || {
        let radix = match rest.trailing_zeros() {
            0 if rest.is_multiple_of(9) => 9,
            0 => {
                odd = (odd..=MAX_RADIX.min(rest)).step_by(2).find(|&radix| rest.is_multiple_of(radix))?;
                odd
            }
            1 => 2,
            2 | 4 => 4,
            _ => 8,
        };
        rest /= radix;
        Some(radix)
    })
}

/// Whether `len` is a product of radices.
pub(crate) fn is_smooth(len: usize) -> bool {
    radices(len).product::<usize>() == len
}

/// The numbers in a tile of `len` points. A spare slot also keeps tiles out of each other's cache sets.
pub(crate) fn tile_len<T: Float>(len: usize) -> usize {
    2 * lanes::<T>() * (len + 1)
}

/// The passes of a transform of a smooth length.
pub(crate) struct Passes<T> {
    pub(crate) len: usize,
    passes: Vec<Pass<T>>,
    /// Which vector of the tile holds each part of each result.
    pub(crate) places: Table<u32>,
}

impl<T: Float> Passes<T> {
    pub(crate) fn new(len: usize, inverse: bool) -> Result<Self, Refused> {
        if len >= (u32::MAX / 2) as usize {
            return Err(Refused(len.saturating_mul(2 * lanes::<T>() * size_of::<T>())));
        }
        let mut gap = len;
        let pass = |radix| {
            gap /= radix;
            Pass::new(radix, gap)
        };
        let passes = radices(len).map(pass).collect::<Result<Vec<_>, _>>()?;
        let slot = |result: usize| {
            let digits = if inverse { (len - result) % len } else { result };
            passes
                .iter()
                .fold((0, digits), |(slot, rest), pass| (slot + rest % pass.radix * pass.gap, rest / pass.radix))
                .0
        };
        let place = |part: usize| (2 * slot(part / 2) + part % 2) as u32;
        Ok(Passes { len, places: Table::new(2 * len, place)?, passes })
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.places.bytes() + self.passes.iter().map(Pass::table_bytes).sum::<usize>()
    }

    /// # Safety
    ///
    /// The tile has `len` initialised slots.
    pub(crate) unsafe fn run(&self, tile: *mut T) {
        // SAFETY: the contracts are the same.
        unsafe { descend(&self.passes, tile, self.len, 2 * lanes::<T>()) }
    }
}

/// Runs `passes`, whose radices multiply to `len`, on that many slots of `slot_len` numbers.
unsafe fn descend<T: Float>(passes: &[Pass<T>], tile: *mut T, len: usize, slot_len: usize) {
    // SAFETY: a pass leaves `radix` independent transforms, one after another.
    unsafe {
        match passes {
            [first, rest @ ..] if len * slot_len * size_of::<T>() > BREADTH_FIRST_BYTES => {
                first.run(tile, len);
                (0..first.radix)
                    .for_each(|part| descend(rest, tile.add(part * first.gap * slot_len), first.gap, slot_len));
            }
            _ => passes.iter().for_each(|pass| pass.run(tile, len)),
        }
    }
}
