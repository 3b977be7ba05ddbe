//! More bits for the few elements that their own word leaves undecided.
//!
//! An element's word is the top of a longer fraction. The next 64 bits of element `i` are block `2^63 + i`, which no
//! draw's stream reaches. Computing them only where they matter gives an even spread for the price of short words.

use strida_simd::{Simd, SimdBase, SimdMask};

use crate::stream::BATCH_BYTES;
use crate::threefry::encrypt;

/// Ties that are gathered before their blocks are computed together, and the most that one vector of flags can add.
const GATHERED: usize = 64;

/// Which elements of a batch are undecided.
pub(crate) struct Ties {
    /// All ones for a tie, and otherwise zero.
    pub(crate) flags: [u8; BATCH_BYTES],
    places: [u32; 2 * GATHERED],
}

impl Ties {
    #[inline(always)]
    pub(crate) fn new() -> Ties {
        Ties { flags: [0; BATCH_BYTES], places: [0; 2 * GATHERED] }
    }

    /// The flag that says whether an element `is_tie`.
    #[inline(always)]
    pub(crate) fn flag(is_tie: bool) -> u8 {
        u8::from(is_tie).wrapping_neg()
    }

    /// Calls `decide` with the place and the further bits of each tie, in the batch of `len` elements from `first`.
    #[inline(always)]
    pub(crate) fn settle<S: Simd>(
        &mut self,
        simd: S,
        key: [u32; 2],
        first: usize,
        len: usize,
        mut decide: impl FnMut(usize, u64),
    ) {
        let (lanes, number, mut next) = (S::u32s::LEN, 1 << 63 | first as u64, 0);
        while next < len {
            let count = self.gather(simd, &mut next, len);
            for found in (0..count).step_by(lanes) {
                // A batch starts at a multiple of its length, so adding a place carries nothing into the high word.
                let places = S::u32s::from_slice(simd, &self.places[found..][..lanes]);
                let mut blocks = [[S::u32s::splat(simd, (number >> 32) as u32), places + number as u32]];
                encrypt::<S>([S::u32s::splat(simd, key[0]), S::u32s::splat(simd, key[1])], &mut blocks);
                let [[low, high]] = blocks;
                for lane in (0..lanes.min(count - found)).filter(|&lane| (places[lane] as usize) < len) {
                    decide(places[lane] as usize, u64::from(high[lane]) << 32 | u64::from(low[lane]));
                }
            }
        }
    }

    /// Lists the ties from `next` on, until there are enough or it has passed `len`, and gives their count.
    #[inline(always)]
    fn gather<S: Simd>(&mut self, simd: S, next: &mut usize, len: usize) -> usize {
        let mut count = 0;
        while *next < len && count < GATHERED {
            let flags = S::u8s::from_slice(simd, &self.flags[*next..][..S::u8s::LEN]);
            let mut tied = flags.simd_eq(u8::MAX).to_bitmask();
            // Writing one place whether or not there is any leaves only a branch that is rarely taken.
            loop {
                self.places[count % (2 * GATHERED)] = *next as u32 + tied.trailing_zeros();
                count += usize::from(tied != 0);
                tied &= tied.wrapping_sub(1);
                if tied == 0 {
                    break;
                }
            }
            *next += S::u8s::LEN;
        }
        count
    }
}
