//! From indices to offsets in bytes.

use std::hint::select_unpredictable as choose;
use std::ops::Range;

use strida_simd::dispatch;

/// The offset of an index that is out of range. It stays far below any real one, whatever real ones are added to it.
pub const MISSING: isize = isize::MIN / 2;

/// What is done first to an index that is out of range.
#[derive(Clone, Copy, Debug)]
pub enum Stray {
    /// A negative one counts from the end.
    Wrap,
    /// It moves to the nearer end.
    Clamp,
    /// Nothing.
    Leave,
}

/// An axis that indices choose along.
#[derive(Clone, Copy, Debug)]
pub struct Lookup {
    /// How many places there are to choose from.
    pub len: usize,
    /// The bytes from one to the next.
    pub stride: isize,
    /// How an index beyond them is treated.
    pub stray: Stray,
}

impl Lookup {
    /// Adds to each of `offsets` that of its index, or makes it [`MISSING`]. Returns whether no index was missing.
    pub fn add(self, offsets: &mut [isize], indices: &[i64]) -> bool {
        let last = self.len as i64 - 1;
        dispatch!(_simd => match self.stray {
            Stray::Wrap => self.add_each(offsets, indices, |index| index + ((last + 1) & (index >> 63))),
            Stray::Clamp => self.add_each(offsets, indices, |index| index.min(last).max(0)),
            Stray::Leave => self.add_each(offsets, indices, |index| index),
        })
    }

    #[inline(always)]
    fn add_each(self, offsets: &mut [isize], indices: &[i64], adjust: impl Fn(i64) -> i64) -> bool {
        let mut signs = 0;
        for (offset, &index) in offsets.iter_mut().zip(indices) {
            let place = adjust(index);
            // Negative unless the place is on the axis.
            let sign = place | (self.len as i64 - 1).wrapping_sub(place);
            *offset = choose(sign < 0, MISSING, offset.wrapping_add((place as isize).wrapping_mul(self.stride)));
            signs |= sign;
        }
        signs >= 0
    }
}

/// Copies the pairs of `offsets` whose first lies in `range` to the fronts of `kept`, in order, and counts them.
pub fn keep_within(range: Range<isize>, offsets: [&[isize]; 2], kept: [&mut [isize]; 2]) -> usize {
    let ([firsts, seconds], mut count) = (kept, 0);
    for (&first, &second) in offsets[0].iter().zip(offsets[1]) {
        (firsts[count], seconds[count]) = (first, second);
        count += usize::from((first.wrapping_sub(range.start) as usize) < range.len());
    }
    count
}
