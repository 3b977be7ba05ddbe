//! Each lane's own choice of a row, for pivoting and for sorting.

use crate::lanes::{Mask, Real, Width};
use crate::matrix::Line;
use crate::number::Number;

/// The rows that lanes chose, other than the first candidate. It yields each with the lanes that chose it.
pub(crate) struct Choice<W: Width> {
    chosen: Real<W>,
    /// A bit for each row that is still to be yielded.
    rows: u64,
}

impl<W: Width> Choice<W> {
    /// Chooses among `candidates`, from `first` on, the earliest with the largest `key`, or one whose key is NaN.
    #[inline(always)]
    pub(crate) fn largest<T: Copy>(candidates: Line<T>, first: usize, key: impl Fn(T) -> Real<W>) -> Self {
        let (mut best, mut chosen) = (key(candidates.at(first)), Real::index(first));
        let mut index = chosen;
        for row in first + 1..candidates.len() {
            let key = key(candidates.at(row));
            let better = best.below(key) | !key.equals(key);
            index = index + Real::one();
            (best, chosen) = (better.select(key, best), better.select(index, chosen));
        }
        let mut rows = 0;
        for row in (first + 1..candidates.len()).rev() {
            rows |= u64::from(chosen.equals(index).any()) << row;
            index = index - Real::one();
        }
        Choice { chosen, rows }
    }
}

impl<W: Width> Iterator for Choice<W> {
    type Item = (usize, Mask<W>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rows == 0 {
            return None;
        }
        let row = self.rows.trailing_zeros() as usize;
        self.rows &= self.rows - 1;
        Some((row, self.chosen.equals(Real::index(row))))
    }
}
