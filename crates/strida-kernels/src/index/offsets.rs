//! From indices to offsets in bytes.

use std::hint::select_unpredictable as choose;
use std::mem::MaybeUninit;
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
    /// Writes to `sums` each of `offsets` plus that of its index, or [`MISSING`]. Returns whether no index was missing.
    pub fn add(self, offsets: &[isize], indices: &[i64], sums: &mut [MaybeUninit<isize>]) -> bool {
        let len = self.len as i64;
        // Nearly always, every index is in range and the product is of 32-bit numbers, which vectors multiply at once.
        if let (Ok(_), Ok(stride)) = (i32::try_from(len), i32::try_from(self.stride)) {
            let wrap = if matches!(self.stray, Stray::Wrap) { len } else { 0 };
            let is_whole = dispatch!(_simd => self.add_each(offsets, indices, sums, |index| index + (wrap & (index >> 63)), |offset, place, _| {
                offset.wrapping_add((i64::from(place as i32) * i64::from(stride)) as isize)
            }));
            if is_whole {
                return true;
            }
        }
        let adjust = |index: i64| match self.stray {
            Stray::Wrap => index + (len & (index >> 63)),
            Stray::Clamp => index.min(len - 1).max(0),
            Stray::Leave => index,
        };
        self.add_each(offsets, indices, sums, adjust, |offset, place, is_missing| {
            choose(is_missing, MISSING, offset.wrapping_add((place as isize).wrapping_mul(self.stride)))
        })
    }

    /// `sum` is given an offset, the place that `adjust` made of its index, and whether that is off the axis.
    #[inline(always)]
    fn add_each(
        self,
        offsets: &[isize],
        indices: &[i64],
        sums: &mut [MaybeUninit<isize>],
        adjust: impl Fn(i64) -> i64,
        sum: impl Fn(isize, i64, bool) -> isize,
    ) -> bool {
        let mut signs = 0;
        for ((slot, &offset), &index) in sums.iter_mut().zip(offsets).zip(indices) {
            let place = adjust(index);
            let sign = place | (self.len as i64 - 1).wrapping_sub(place);
            slot.write(sum(offset, place, sign < 0));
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
