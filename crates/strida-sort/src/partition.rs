//! Moves words to another buffer, those below a pivot to its start and the rest to its end.
//!
//! With a second buffer the loop reads straight through and has no branch on the words, which partitioning in place
//! cannot avoid.

use strida_simd::{Simd, SimdBase, SimdInt, SimdMask, dispatch, load, store};

use crate::int::Word;
use crate::network::sort_vector;

/// Partitions `from` into `to`, which is as long. Gives the number of words below `pivot`.
pub(crate) fn partition<W: Word>(from: &[W], to: &mut [W], pivot: W) -> usize {
    dispatch!(simd => partition_with::<_, W::Vector<_>>(simd, from, to, pivot))
}

/// A word near the median of `words`, of which there are at least four vectors. `seed` varies the sample.
pub(crate) fn choose_pivot<W: Word>(words: &[W], seed: usize) -> W {
    #[inline(always)]
    fn median<S: Simd, V: SimdInt<S>>(simd: S, words: &[V::Element], seed: usize) -> V::Element {
        // One vector from each third, at a place that a pattern in the input is unlikely to share.
        let third = (words.len() - V::LEN) / 3;
        let noise = ((words.len() ^ seed) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let at = |part: usize| part * third + ((u128::from(noise << (16 * part)) * third as u128) >> 64) as usize;
        let a = V::from_slice(simd, &words[at(0)..][..V::LEN]);
        let b = V::from_slice(simd, &words[at(1)..][..V::LEN]);
        let c = V::from_slice(simd, &words[at(2)..][..V::LEN]);
        sort_vector(simd, a.min(b).max(a.max(b).min(c)))[V::LEN / 2]
    }
    dispatch!(simd => median::<_, W::Vector<_>>(simd, words, seed))
}

#[inline(always)]
pub(crate) fn partition_with<S: Simd, V: SimdInt<S>>(
    simd: S,
    from: &[V::Element],
    to: &mut [V::Element],
    pivot: V::Element,
) -> usize {
    let (len, odd) = (from.len(), from.len() % V::LEN);
    let to = &mut to[..len];
    if len < 2 * V::LEN {
        let mut below = 0;
        for (done, &word) in from.iter().enumerate() {
            (to[below], to[len - 1 - (done - below)]) = (word, word);
            below += usize::from(word < pivot);
        }
        return below;
    }
    let (from, start, pivot) = (from.as_ptr(), to.as_mut_ptr(), V::splat(simd, pivot));
    // SAFETY: each vector is stored whole at both ends of the gap that is still to fill. The odd words go first, so the
    // gap is then a whole number of vectors, and the two stores are either apart or the same.
    unsafe {
        let (first, is_odd) = (load::<S, V>(simd, from), (1 << odd) - 1);
        let below = first.simd_lt(pivot).to_bitmask() & is_odd;
        store(start, arrange(simd, first, below));
        store(start.add(len - V::LEN), arrange(simd, first, below | ((1 << V::LEN) - 1 - is_odd)));

        let mut low = start.add(below.count_ones() as usize);
        for left in (0..len / V::LEN).rev().map(|vectors| vectors * V::LEN) {
            let vector = load::<S, V>(simd, from.add(len - V::LEN - left));
            let below = vector.simd_lt(pivot).to_bitmask();
            let arranged = arrange(simd, vector, below);
            store(low, arranged);
            store(low.add(left), arranged);
            low = low.add(below.count_ones() as usize);
        }
        low.offset_from_unsigned(start)
    }
}

/// Moves the lanes that have a bit in `first` before the others.
#[inline(always)]
fn arrange<S: Simd, V: SimdBase<S>>(simd: S, vector: V, first: u64) -> V {
    #[cfg(target_arch = "x86_64")]
    if const { size_of::<V::Array>() == 32 && S::u8s::LEN >= 32 } {
        use std::arch::x86_64::{_mm_loadl_epi64, _mm256_cvtepu8_epi32, _mm256_permutevar8x32_epi32};
        use std::mem::transmute_copy;
        let order = &const { arrangements::<8, 256>(V::LEN) }[first as usize];
        // SAFETY: the sizes agree, and registers of 32 bytes prove AVX2.
        return unsafe {
            let order = _mm256_cvtepu8_epi32(_mm_loadl_epi64(order.as_ptr().cast()));
            let arranged = _mm256_permutevar8x32_epi32(transmute_copy(&vector.to_array()), order);
            V::load_array(simd, transmute_copy(&arranged))
        };
    }
    if const { size_of::<V::Array>() == 16 } {
        let order = &const { arrangements::<16, 16>(V::LEN) }[first as usize];
        return vector.swizzle_dyn(V::ByteVector::from_slice(simd, order));
    }
    let first = V::Mask::from_bitmask(simd, first);
    vector.compress_merge(first, vector.compress(!first).reverse())
}

/// For each mask of `lanes` bits, the shuffle of a vector's `UNITS` equal parts that [`arrange`] makes.
const fn arrangements<const UNITS: usize, const MASKS: usize>(lanes: usize) -> [[u8; UNITS]; MASKS] {
    let (mut table, mut mask) = ([[0; UNITS]; MASKS], 0);
    while mask < MASKS {
        let (mut filled, mut visit) = (0, 0);
        // Two rounds of the units: the first takes those whose lane has its bit.
        while visit < 2 * UNITS {
            let unit = visit % UNITS;
            if (mask >> (unit * lanes / UNITS) & 1 == 1) == (visit < UNITS) {
                table[mask][filled] = unit as u8;
                filled += 1;
            }
            visit += 1;
        }
        mask += 1;
    }
    table
}
