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
fn partition_with<S: Simd, V: SimdInt<S>>(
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
        use std::arch::x86_64::_mm256_permutevar8x32_epi32;
        use std::mem::transmute_copy;
        let order = &const { &Shuffles::<32, 256>::new(V::LEN, 8) }.0[first as usize];
        // SAFETY: the sizes agree, and registers of 32 bytes prove AVX2.
        return unsafe {
            let arranged = _mm256_permutevar8x32_epi32(transmute_copy(&vector.to_array()), transmute_copy(order));
            V::load_array(simd, transmute_copy(&arranged))
        };
    }
    if const { size_of::<V::Array>() == 16 } {
        let order = &const { &Shuffles::<16, 16>::new(V::LEN, 16) }.0[first as usize];
        return vector.swizzle_dyn(V::ByteVector::from_slice(simd, order));
    }
    let first = V::Mask::from_bitmask(simd, first);
    vector.compress_merge(first, vector.compress(!first).reverse())
}

/// For each mask of a vector's lanes, the indices of the shuffle that [`arrange`] makes.
#[repr(align(32))]
struct Shuffles<const BYTES: usize, const MASKS: usize>([[u8; BYTES]; MASKS]);

impl<const BYTES: usize, const MASKS: usize> Shuffles<BYTES, MASKS> {
    /// The shuffle moves `units` equal parts of a vector of `lanes` lanes, and has a little-endian index in each.
    const fn new(lanes: usize, units: usize) -> Self {
        let (mut table, mut mask) = ([[0; BYTES]; MASKS], 0);
        while mask < MASKS {
            let (mut filled, mut visit) = (0, 0);
            // Two rounds of the units: the first takes those whose lane has its bit.
            while visit < 2 * units {
                let unit = visit % units;
                if (mask >> (unit * lanes / units) & 1 == 1) == (visit < units) {
                    table[mask][filled] = unit as u8;
                    filled += BYTES / units;
                }
                visit += 1;
            }
            mask += 1;
        }
        Shuffles(table)
    }
}

#[cfg(test)]
mod tests {
    use strida_simd::Isa;
    use strida_simd::fearless_simd::i32x16;

    use super::*;
    use crate::network::sort_padded;

    /// Narrow registers stand in for AVX-512's, so that every machine tests the code for sixteen lanes.
    #[test]
    fn the_widest_vectors_sort_and_partition() {
        let Some(Isa::Portable(simd)) = Isa::available().last() else { unreachable!("the last level is portable") };
        let mut rng = fastrand::Rng::with_seed(0);
        for len in (1..100).cycle().take(2000) {
            let from: Vec<_> = (0..len).map(|_| rng.i32(-50..50)).collect();
            let (mut to, mut expected) = (vec![0; len], from.clone());
            expected.sort();
            if (16..=32).contains(&len) {
                // SAFETY: both have `len` words, which are from one to two vectors.
                unsafe { sort_padded::<_, i32x16<_>, 2>(simd, from.as_ptr(), to.as_mut_ptr(), len) };
                assert_eq!(to, expected);
            }
            let below = partition_with::<_, i32x16<_>>(simd, &from, &mut to, from[0]);
            assert_eq!(below, expected.partition_point(|&word| word < from[0]));
            to[..below].sort();
            to[below..].sort();
            assert_eq!(to, expected);
        }
    }
}
