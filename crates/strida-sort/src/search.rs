//! Binary search for many values at once.
//!
//! A batch of searches takes each step together. So nothing branches on a comparison, the cache misses overlap, and
//! the elements that are probed become keys in vectors.

use std::mem::MaybeUninit;

use strida_element::DType;
use strida_simd::dispatch;
use strida_threads::SharedPtr;

use crate::int::{Int, with_int};
use crate::key::Format;
use crate::team::{cast, claim, read};

/// The searches in a batch. More spread the cost of each step's calls; all their state should stay in the nearest cache.
const BATCH: usize = 256;

/// Where values would go in a sorted row.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    /// The type of the row and of the values.
    pub dtype: DType,
    /// The elements in the row.
    pub len: usize,
    /// The distance between them, in elements.
    pub stride: isize,
    /// Whether a value goes after the elements that equal it, instead of before.
    pub after_equals: bool,
}

impl Search {
    /// Writes an `i64` to `places` for each of `count` adjacent `values`.
    ///
    /// # Safety
    ///
    /// All three are aligned, valid and initialised, and nothing else uses `places` meanwhile.
    pub unsafe fn run(&self, row: SharedPtr<u8>, values: SharedPtr<u8>, places: SharedPtr<u8>, count: usize) {
        // SAFETY: the caller vouches for the operands.
        with_int!(self.dtype.real().size(), B => unsafe {
            let (row, places) = (row.get().cast::<B>(), claim(cast(places), 0..count));
            if self.dtype == self.dtype.real() {
                self.search::<B, 1>(row.cast(), read(cast(values), 0..count), places);
            } else if B::BITS >= 32 {
                self.search::<B, 2>(row.cast(), read(cast(values), 0..count), places);
            }
        })
    }

    /// An element has `PARTS` parts, and as many keys.
    unsafe fn search<B: Int, const PARTS: usize>(
        &self,
        row: *const [B; PARTS],
        values: &[[B; PARTS]],
        places: &mut [i64],
    ) {
        // A value goes after the elements below it, or before those above it, which reversed keys make the same test.
        let format = Format::<B>::new(self.dtype, self.after_equals);
        let mut probes = MaybeUninit::<[[B; PARTS]; BATCH]>::uninit();
        let mut keys = MaybeUninit::<[[B::Key; BATCH]; 4]>::uninit();
        let (probes, keys) = (SharedPtr::new(probes.as_mut_ptr()), SharedPtr::new(keys.as_mut_ptr()));
        for (values, places) in values.chunks(BATCH).zip(places.chunks_mut(BATCH)) {
            let count = values.len();
            // SAFETY: the parts are apart and within their arrays, and each is written before it is read.
            let (probes, [sought, sought_minor, found, found_minor]) = unsafe {
                let part = |part: usize| claim::<B::Key>(cast(keys), part * BATCH..part * BATCH + count);
                (claim::<[B; PARTS]>(cast(probes), 0..count), [0, 1, 2, 3].map(part))
            };
            format.keys(values.as_flattened(), sought, sought_minor);
            places.fill(0);
            // Each answer is from its place to `left` after it.
            let mut left = self.len;
            while left > 0 {
                let step = left.div_ceil(2);
                let probed = row.wrapping_offset((step - 1) as isize * self.stride);
                for (probe, &place) in probes.iter_mut().zip(&*places) {
                    // SAFETY: no place is beyond `len - left`, whatever the comparisons said.
                    *probe = unsafe { *probed.offset(place as isize * self.stride) };
                }
                format.keys(probes.as_flattened(), found, found_minor);
                dispatch!(_simd => for at in 0..count {
                    let is_minor_less = PARTS == 2 && (found[at] == sought[at]) & (found_minor[at] < sought_minor[at]);
                    let advances = ((found[at] < sought[at]) | is_minor_less) != self.after_equals;
                    places[at] += -i64::from(advances) & step as i64;
                });
                left -= step;
            }
        }
    }
}
