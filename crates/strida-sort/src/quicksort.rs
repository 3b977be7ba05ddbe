//! Quicksort of words on one thread, back and forth between two buffers. Selection is the same, less the parts that
//! hold no wanted rank.

use crate::int::Word;
use crate::network;
use crate::partition::{choose_pivot, partition};
use crate::scan::all_pairs;

/// The places of a row that must end up with the word that a full sort would put there.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    All,
    /// `ranks` ascend, and count from `origin` places before the words at hand.
    Ranks {
        ranks: &'a [usize],
        origin: usize,
    },
}

impl<'a> Wanted<'a> {
    /// `ranks` ascend.
    pub(crate) fn ranks(ranks: &'a [usize]) -> Wanted<'a> {
        Wanted::Ranks { ranks, origin: 0 }
    }

    /// What is wanted before `place`, and from there on.
    #[inline]
    pub(crate) fn split_at(self, place: usize) -> (Wanted<'a>, Wanted<'a>) {
        let Wanted::Ranks { ranks, origin } = self else { return (self, self) };
        let (before, after) = ranks.split_at(ranks.partition_point(|&rank| rank < origin + place));
        (Wanted::Ranks { ranks: before, origin }, Wanted::Ranks { ranks: after, origin: origin + place })
    }

    #[inline]
    pub(crate) fn is_nothing(self) -> bool {
        matches!(self, Wanted::Ranks { ranks: [], .. })
    }
}

/// Sorts each row of `len` words. `spare` has room for all the rows.
pub(crate) fn sort_rows<W: Word>(words: &mut [W], spare: &mut [W], len: usize, wanted: Wanted<'_>) {
    let capacity = network::capacity::<W>();
    if len <= capacity {
        return network::sort_rows(words, spare, len);
    }
    for row in words.chunks_exact_mut(len) {
        if !sort_if_monotonic(row) {
            let part = Part { here: row, there: &mut spare[..len], is_home: true, bounds: (W::MIN, W::MAX), wanted };
            part.sort(capacity, 2 * len.ilog2() as usize);
        }
    }
}

/// Sorts `words`. Where only some ranks are `wanted`, the other places are left with any words.
pub(crate) fn sort<W: Word>(words: &mut [W], spare: &mut [W], wanted: Wanted<'_>) {
    if words.len() > 1 {
        sort_rows(words, spare, words.len(), wanted);
    }
}

/// Sorts `words` if they ascend or descend already, and says whether they did.
pub(crate) fn sort_if_monotonic<W: Word>(words: &mut [W]) -> bool {
    if words.first() <= words.last() {
        return all_pairs(words, |a, b| a <= b);
    }
    let descends = all_pairs(words, |a, b| a >= b);
    if descends {
        words.reverse();
    }
    descends
}

/// Some of a row's words, which belong at the same places once sorted.
struct Part<'a, W> {
    here: &'a mut [W],
    /// The same places in the other buffer.
    there: &'a mut [W],
    /// Whether `here` is the buffer that the result belongs in.
    is_home: bool,
    /// No word is outside these.
    bounds: (W, W),
    wanted: Wanted<'a>,
}

impl<W: Word> Part<'_, W> {
    /// `depth` is how many more partitions to try, before deciding that the input defeats the choice of pivots.
    fn sort(self, capacity: usize, depth: usize) {
        let Part { here, there, is_home, bounds: (low, high), wanted } = self;
        if wanted.is_nothing() {
            return;
        }
        if here.len() <= capacity {
            let (len, from) = (here.len(), here.as_mut_ptr());
            // SAFETY: both buffers have `len` words.
            return unsafe { network::sort(from, if is_home { from } else { there.as_mut_ptr() }, len) };
        }
        if low == high || depth == 0 {
            if low != high {
                here.sort_unstable();
            }
            if !is_home {
                there.copy_from_slice(here);
            }
            return;
        }
        // A pivot at the lower bound is a repeated word, and raising it by one splits off all its copies.
        let pivot = choose_pivot(here, depth).max(low + W::wrap(1));
        let below = partition(here, there, pivot);
        let ((here, there), wanted) = ((there.split_at_mut(below), here.split_at_mut(below)), wanted.split_at(below));
        let (is_home, depth) = (!is_home, depth - 1);
        Part { here: here.0, there: there.0, is_home, bounds: (low, pivot - W::wrap(1)), wanted: wanted.0 }
            .sort(capacity, depth);
        Part { here: here.1, there: there.1, is_home, bounds: (pivot, high), wanted: wanted.1 }.sort(capacity, depth);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_that_runs_out_of_depth_is_still_sorted() {
        for depth in 0..4 {
            let mut rng = fastrand::Rng::with_seed(0);
            let mut words: Vec<_> = (0..5000).map(|_| rng.i32(-999..999)).collect();
            let (mut expected, there, bounds) = (words.clone(), &mut [0; 5000], (i32::MIN, i32::MAX));
            expected.sort();
            let part = Part { here: &mut words, there, is_home: true, bounds, wanted: Wanted::All };
            part.sort(network::capacity::<i32>(), depth);
            assert_eq!(words, expected);
        }
    }
}
