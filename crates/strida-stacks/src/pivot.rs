//! Each lane's own choice of a row, for pivoting and for sorting.

use crate::lanes::{Mask, Real, Width};
use crate::matrix::Line;
use crate::number::Number;

/// The place of the first of `candidates` with the largest `key`, and that candidate. NaN counts as larger than zero.
#[inline(always)]
pub(crate) fn largest<W: Width, T: Number<W>>(candidates: Line<T>, key: impl Fn(T) -> Real<W>) -> (Real<W>, T) {
    let (mut place, mut chosen, mut value) = (Real::zero(), Real::zero(), candidates.at(0));
    let mut best = key(value);
    for candidate in candidates.skip(1).cells() {
        let key = key(candidate.get());
        let better = best.below(key) | !key.equals(key);
        place = place + Real::one();
        // A maximum is quicker than a mask. If it loses a NaN, only a key that is not zero can displace that choice.
        (best, chosen) = (best.max(key), better.select(place, chosen));
        value = value.unless(better, candidate.get());
    }
    (chosen, value)
}

/// Yields each place after the first that some lane chose, with the lanes that chose it.
pub(crate) struct Exchanges<W: Width> {
    chosen: Real<W>,
    /// A bit for each place that is still to be yielded.
    places: u64,
}

impl<W: Width> Exchanges<W> {
    /// `chosen` is below `len`, which is at most [`MAX_SIDE`](crate::MAX_SIDE).
    #[inline(always)]
    pub(crate) fn new(chosen: Real<W>, len: usize) -> Self {
        let (mut places, mut index) = (0, Real::zero());
        for place in 1..len {
            index = index + Real::one();
            places |= u64::from(chosen.equals(index).any()) << place;
        }
        Exchanges { chosen, places }
    }
}

impl<W: Width> Iterator for Exchanges<W> {
    type Item = (usize, Mask<W>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.places == 0 {
            return None;
        }
        let place = self.places.trailing_zeros() as usize;
        self.places &= self.places - 1;
        Some((place, self.chosen.equals(Real::index(place))))
    }
}
