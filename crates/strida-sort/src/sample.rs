//! Sorts the words of a tile as they are made, and hands them on while they are still in cache.
//!
//! Several threads share a row by sample sort. Each chunk of the row is partitioned by the same splitters; each bucket
//! collects its piece of every chunk; and then the buckets are sorted on their own.

use std::ops::Range;

use strida_threads::SharedPtr;

use crate::int::Word;
use crate::partition::partition;
use crate::quicksort::{self, Wanted};
use crate::team::{Team, claim, read, share};

/// The words in a chunk or a bucket, which with their spare should stay in the second-level cache.
const PIECE: usize = 16 << 10;
/// The fewest chunks and buckets for each thread. More balance better, and cost more to collect.
const PIECES_PER_THREAD: usize = 4;
/// The most chunks, and the most buckets. It bounds the table of where they meet.
const MOST_PIECES: usize = 256;
/// The words that are sampled for each bucket. More make the buckets more even.
const OVERSAMPLING: usize = 16;

/// The number of chunks of a row, which is a power of two, and the most buckets.
fn pieces(len: usize, threads: usize) -> usize {
    (len / PIECE).max(PIECES_PER_THREAD * threads).next_power_of_two().min(MOST_PIECES)
}

/// The entries in [`Words::table`].
pub(crate) fn table_len(len: usize, threads: usize) -> usize {
    if threads > 1 { pieces(len, threads) * (pieces(len, threads) + 1) } else { 0 }
}

/// Something to do with the words from a place on.
pub(crate) type Step<'a, W> = &'a (dyn Fn(usize, &mut [W]) + Sync);

/// Rows of words to sort, and the memory to do it in.
pub(crate) struct Words<'a, W> {
    pub(crate) words: SharedPtr<W>,
    /// As long as `words`.
    pub(crate) spare: SharedPtr<W>,
    pub(crate) table: SharedPtr<usize>,
    pub(crate) rows: usize,
    pub(crate) len: usize,
    pub(crate) wanted: Wanted<'a>,
    /// Words that differ only in this many low bits are finished in one call.
    pub(crate) tie_bits: usize,
}

impl<W: Word> Words<'_, W> {
    /// Has `fill` make the words, sorts each row, and has `finish` take them. `finish` gets whole rows or a part of
    /// one, and may use the same places of `spare`.
    ///
    /// # Safety
    ///
    /// The buffers are valid, apart and the caller's alone. A team of several threads gets one row.
    pub(crate) unsafe fn sort(&self, team: Team<'_>, fill: Step<'_, W>, finish: Step<'_, W>) {
        let all = 0..self.rows * self.len;
        // SAFETY: the caller vouches for the buffers.
        unsafe {
            if team.threads > 1 && self.len >= OVERSAMPLING * pieces(self.len, team.threads) {
                return self.sort_together(team, fill, finish);
            }
            let words = claim(self.words, all.clone());
            fill(0, words);
            quicksort::sort_rows(words, claim(self.spare, all), self.len, self.wanted);
            finish(0, words);
        }
    }

    unsafe fn sort_together(&self, team: Team<'_>, fill: Step<'_, W>, finish: Step<'_, W>) {
        let chunks = pieces(self.len, team.threads);
        let mut splitters = [W::MIN; MOST_PIECES];
        // SAFETY: in each phase, a chunk or a bucket writes only its own places, and reads what earlier phases wrote.
        unsafe {
            let (buckets, descends) = self.choose_splitters(team.threads, fill, &mut splitters);
            let splitters = &splitters[..buckets - 1];
            let edges_of = |chunk: usize| chunk * (buckets + 1)..(chunk + 1) * (buckets + 1);
            team.each(chunks, &|chunk| {
                let edges = claim(self.table, edges_of(chunk));
                self.split_chunk(share(self.len, chunks, chunk), fill, splitters, edges);
            });

            let mut starts = [0; MOST_PIECES + 1];
            for edges in (0..chunks).map(|chunk| read(self.table, edges_of(chunk))) {
                starts.iter_mut().zip(edges).for_each(|(start, edge)| *start += edge - edges[0]);
            }
            let wanted = |bucket: usize| self.wanted.split_at(starts[bucket + 1]).0.split_at(starts[bucket]).1;
            team.each(buckets, &|bucket| {
                let mut at = starts[bucket];
                for chunk in (0..chunks).filter(|_| !wanted(bucket).is_nothing()) {
                    // In this order, the bucket of a monotonic row comes out sorted.
                    let edges = read(self.table, edges_of(if descends { chunks - 1 - chunk } else { chunk }));
                    let piece = read(self.spare, edges[bucket]..edges[bucket + 1]);
                    claim(self.words, at..at + piece.len()).copy_from_slice(piece);
                    at += piece.len();
                }
            });

            team.each(buckets, &|bucket| {
                let places = starts[bucket]..starts[bucket + 1];
                if !wanted(bucket).is_nothing() {
                    let words = claim(self.words, places.clone());
                    quicksort::sort(words, claim(self.spare, places), wanted(bucket));
                    finish(starts[bucket], words);
                }
            });
        }
    }

    /// Writes ascending words that cut the row into nearly equal buckets. Gives the number of buckets, a power of two,
    /// and whether the row seems to descend.
    unsafe fn choose_splitters(&self, threads: usize, fill: Step<'_, W>, splitters: &mut [W]) -> (usize, bool) {
        let (fewest, most) = (pieces(0, threads), pieces(self.len, threads));
        // Selection drops most buckets, so splitting finer than the threads need would be wasted.
        let most = if matches!(self.wanted, Wanted::All) { most } else { fewest };
        let count = OVERSAMPLING * most;
        // SAFETY: the row is no shorter than its sample, and the buffers are not in use yet.
        let (sample, spare) = unsafe { (claim(self.words, 0..count), claim(self.spare, 0..count)) };
        let spacing = self.len / count;
        for (number, word) in sample.chunks_mut(1).enumerate() {
            fill(number * spacing + (number.wrapping_mul(0x9e37_79b9) >> 8) % spacing, word);
        }
        let descends = sample[0] > sample[count - 1];
        quicksort::sort(sample, spare, Wanted::All);

        // Nor does it help to have more buckets than different words.
        let buckets = sample.chunk_by(|a, b| a == b).count().next_power_of_two().clamp(fewest, most);
        let (step, mut least) = (W::wrap(1) << self.tie_bits, W::MIN);
        for (splitter, words) in splitters.iter_mut().zip(sample.chunks(count / buckets).skip(1)) {
            // A repeated splitter is raised, which gives the repeated word a bucket of its own.
            *splitter = (words[0] >> self.tie_bits << self.tie_bits).max(least);
            least = splitter.plus(step).max(*splitter);
        }
        (buckets, descends)
    }

    /// Leaves the words of `places` in `spare`, with each bucket's between two of `edges`.
    unsafe fn split_chunk(&self, places: Range<usize>, fill: Step<'_, W>, splitters: &[W], edges: &mut [usize]) {
        // SAFETY: the caller gives these places to this thread.
        let (words, spare) = unsafe { (claim(self.words, places.clone()), claim(self.spare, places.clone())) };
        let ends_here = (splitters.len() + 1).ilog2().is_multiple_of(2);
        let (here, there) = if ends_here { (spare, words) } else { (words, spare) };
        fill(places.start, here);
        (edges[0], edges[splitters.len() + 1]) = (places.start, places.end);
        if !quicksort::sort_if_monotonic(here) {
            return split(here, there, splitters, edges);
        }
        for (edge, splitter) in edges[1..].iter_mut().zip(splitters) {
            *edge = places.start + here.partition_point(|word| word < splitter);
        }
        if !ends_here {
            there.copy_from_slice(here);
        }
    }
}

/// Partitions by all the `splitters`, one less than a power of two, changing buffers at each level. Fills in the
/// `edges` between the first and the last.
fn split<W: Word>(here: &mut [W], there: &mut [W], splitters: &[W], edges: &mut [usize]) {
    let middle = splitters.len() / 2;
    let Some(&pivot) = splitters.get(middle) else { return };
    let below = partition(here, there, pivot);
    edges[middle + 1] = edges[0] + below;
    let (here, there) = (there.split_at_mut(below), here.split_at_mut(below));
    split(here.0, there.0, &splitters[..middle], &mut edges[..=middle + 1]);
    split(here.1, there.1, &splitters[middle + 1..], &mut edges[middle + 1..]);
}
