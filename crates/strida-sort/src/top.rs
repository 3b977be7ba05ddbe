//! Finds a row's `k` smallest keys without sorting the others.
//!
//! A very few are picked one by one. Otherwise the row is narrowed: the keys are dealt into groups, and the `k`th
//! smallest of the groups' minima bounds the `k`th smallest key. With twice as many groups as `k`, few other keys are
//! within that bound, whether the row is random or sorted.

use strida_element::{DType, Kind};
use strida_simd::{Simd, SimdInt, dispatch};

use crate::int::Word;
use crate::quicksort::{self, Wanted};
use crate::scan::first_at_most;

/// The groups come in multiples of this, so that they fill whole vectors.
const GROUP_STEP: usize = 64;
/// The most keys that are picked one by one, each in a pass of its own.
const MOST_PICKS: usize = 8;
/// The keys for each pick below which sorting the row is faster.
const LEAST_KEYS_PER_PICK: usize = 24;
/// The bytes of keys in all the passes above which narrowing is faster.
const MOST_BYTES_PASSED: usize = 12 << 10;
/// The fewest keys in a group for which narrowing beats sorting the whole row.
const LEAST_GROUP: usize = 3;

fn groups(k: usize) -> usize {
    (2 * k).next_multiple_of(GROUP_STEP)
}

/// How to find the first `k` of a row's order.
#[derive(PartialEq, Eq)]
pub(crate) enum Method {
    /// By [`pick`].
    Pick,
    /// By [`narrow`], and a sort of what is left.
    Narrow,
    /// By a sort of the whole row.
    Sort,
}

impl Method {
    pub(crate) fn best(dtype: DType, len: usize, k: usize) -> Method {
        let most_passed = MOST_BYTES_PASSED / dtype.size().max(size_of::<i32>());
        if dtype.kind() == Kind::Complex {
            Method::Sort
        } else if k <= MOST_PICKS && (k * LEAST_KEYS_PER_PICK..=most_passed / k).contains(&len) {
            Method::Pick
        } else if len / LEAST_GROUP >= groups(k) {
            Method::Narrow
        } else {
            Method::Sort
        }
    }
}

/// Fills `positions` with those of the smallest `keys`, of which there is at least a vector, and spoils the keys.
pub(crate) fn pick<K: Word>(keys: &mut [K], positions: &mut [i64]) {
    #[inline(always)]
    fn least<S: Simd, V: SimdInt<S>>(simd: S, keys: &[V::Element]) -> V::Element {
        let mut least = V::from_slice(simd, &keys[keys.len() - V::LEN..]);
        for keys in keys.chunks_exact(V::LEN) {
            least = least.min(V::from_slice(simd, keys));
        }
        least.reduce_min()
    }
    for count in 0..positions.len() {
        let least = dispatch!(simd => least::<_, K::Vector<_>>(simd, keys));
        // A picked key becomes the largest. Once all are, only the positions tell which have been picked.
        let position = match least == K::MAX {
            true => (0..).find(|&position| !positions[..count].contains(&(position as i64))),
            false => first_at_most(keys, least),
        };
        let position = position.expect("a key is left");
        (keys[position], positions[count]) = (K::MAX, position as i64);
    }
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
