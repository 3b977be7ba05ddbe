//! Narrows a long row to the few keys that can be among its `k` smallest.
//!
//! The keys are dealt into groups, and the `k`th smallest of the groups' minima bounds the `k`th smallest key. With
//! twice as many groups as `k`, few other keys are within that bound, whether the row is random or sorted.

use strida_simd::{Simd, SimdInt, dispatch};

use crate::int::Word;
use crate::quicksort::{self, Wanted};
use crate::scan::first_at_most;

/// The groups come in multiples of this, so that they fill whole vectors.
const GROUP_STEP: usize = 64;
/// The fewest keys in a group for which narrowing beats sorting the whole row.
const LEAST_GROUP: usize = 3;

fn groups(k: usize) -> usize {
    (2 * k).next_multiple_of(GROUP_STEP)
}

/// Whether a row of `len` keys is worth narrowing.
pub(crate) fn is_worthwhile(len: usize, k: usize) -> bool {
    len / LEAST_GROUP >= groups(k)
}

/// Moves at least `k` candidates to the start of `keys`, in order, writes their `positions`, and gives their number.
/// `spare` and `positions` are as long as `keys`.
pub(crate) fn narrow<K: Word>(keys: &mut [K], k: usize, spare: &mut [K], positions: &mut [usize]) -> usize {
    let (minima, spare) = spare.split_at_mut(groups(k));
    dispatch!(simd => find_minima::<_, K::Vector<_>>(simd, keys, minima));
    quicksort::sort(minima, spare, Wanted::ranks(&[k - 1]));

    let (mut bound, mut at, mut count, mut ties) = (minima[k - 1], 0, 0, 0);
    while let Some(skipped) = first_at_most(&keys[at..], bound) {
        at += skipped + 1;
        (keys[count], positions[count]) = (keys[at - 1], at - 1);
        ties += usize::from(keys[count] == bound);
        count += 1;
        // After `k` keys at the bound, only smaller ones can matter.
        if ties == k {
            if bound == K::MIN {
                break;
            }
            (bound, ties) = (bound - K::wrap(1), 0);
        }
    }
    count
}

/// Deals whole rounds of `keys` into one group for each of `minima`. A bound from fewer keys is still a bound.
#[inline(always)]
fn find_minima<S: Simd, V: SimdInt<S>>(simd: S, keys: &[V::Element], minima: &mut [V::Element]) {
    minima.copy_from_slice(&keys[..minima.len()]);
    for round in keys.chunks_exact(minima.len()).skip(1) {
        for (minima, keys) in minima.chunks_exact_mut(V::LEN).zip(round.chunks_exact(V::LEN)) {
            V::from_slice(simd, minima).min(V::from_slice(simd, keys)).store_slice(minima);
        }
    }
}
