//! Counting: histograms, and the sorts that they give when there are few possible keys.

use std::ops::Add;

use strida_element::DType;
use strida_threads::SharedPtr;

use crate::int::{Int, with_int};
use crate::key::Format;
use crate::team::{Team, cast, claim, read, share};

/// The most bits of key for which positions are sorted by counting. With more, the scattered writes miss the cache.
const RANK_BITS: usize = 10;
/// The fewest elements for each bin that repay clearing it and adding it up.
const ELEMENTS_PER_BIN: usize = 2;
/// The fewest elements for which counting beats a sorting network, however few the bins.
const LEAST_ROW: usize = 512;
/// A run of equal elements up to this long is written at this length, which needs no branch. Later runs cover the rest.
const SHORT_RUN: usize = 16;
/// The fewest elements that earn a histogram of their own, and so a thread.
const LEAST_PIECE: usize = 16 << 10;
/// The most histograms that are added up. More use more threads, and more memory.
const MOST_PIECES: usize = 16;

/// Whether counting is the faster way to the positions of `len` keys of `bits` bits.
pub(crate) fn ranks_faster(bits: usize, len: usize) -> bool {
    bits <= RANK_BITS && sorts_faster(bits, len)
}

/// Whether counting is the faster way to sort `len` elements of `bits` bits.
pub(crate) fn sorts_faster(bits: usize, len: usize) -> bool {
    bits <= 16 && len >= LEAST_ROW.max(ELEMENTS_PER_BIN << bits)
}

/// The entries in [`Tally::table`], for rows of `len` elements of `bits` bits.
pub(crate) fn table_len(bits: usize, len: usize, threads: usize) -> usize {
    let bins = if sorts_faster(bits, len) { 1 << bits.max(RANK_BITS) } else { 1 << RANK_BITS };
    if len < LEAST_ROW { 0 } else { bins * threads.min(MOST_PIECES) }
}

/// The number of histograms for `len` elements.
fn pieces(len: usize, bins: usize) -> usize {
    (len / LEAST_PIECE.max(bins.saturating_mul(2 * ELEMENTS_PER_BIN))).clamp(1, MOST_PIECES)
}

/// A counting sort, with a histogram for each piece of a row.
#[derive(Clone, Copy)]
pub(crate) struct Tally<'a> {
    pub(crate) table: SharedPtr<usize>,
    pub(crate) bins: usize,
    pub(crate) team: Team<'a>,
}

impl Tally<'_> {
    /// Fills the table, and gives the number of pieces.
    unsafe fn count<T: Int>(self, items: &[T], bin_of: impl Fn(T) -> usize + Copy + Sync) -> usize {
        let pieces = pieces(items.len(), self.bins).min(self.team.threads);
        self.team.each(pieces, &|piece| {
            // SAFETY: each piece has its own part of the table.
            let counts = unsafe { claim(self.table, piece * self.bins..(piece + 1) * self.bins) };
            accumulate(counts, items[share(items.len(), pieces, piece)].iter().map(move |&item| (bin_of(item), 1)));
        });
        pieces
    }

    /// Sorts `elements`, with a bin for each pattern of bits.
    ///
    /// # Safety
    ///
    /// The table is valid, and the caller's alone.
    pub(crate) unsafe fn sort<B: Int>(self, format: Format<B>, elements: &[B], mut sorted: &mut [B]) {
        // SAFETY: the caller vouches for the table.
        let (pieces, table) = unsafe {
            let pieces = self.count(elements, B::index);
            (pieces, read(self.table, 0..pieces * self.bins))
        };
        for bits in (0..self.bins).map(|code| format.element(B::MIN.plus(B::wrap(code as i64)))) {
            let count: usize = (0..pieces).map(|piece| table[piece * self.bins + bits.index()]).sum();
            match sorted.first_chunk_mut::<SHORT_RUN>() {
                Some(ahead) if count <= SHORT_RUN => ahead.fill(bits),
                _ => sorted[..count].fill(bits),
            }
            sorted = &mut sorted[count..];
        }
    }

    /// Writes the positions of `keys` in stable order.
    ///
    /// # Safety
    ///
    /// The table, and one place of `order` for each key, are valid and the caller's alone. The keys do not change.
    pub(crate) unsafe fn rank<K: Int>(
        self,
        keys: &[K],
        bin_of: impl Fn(K) -> usize + Copy + Sync,
        order: SharedPtr<i64>,
    ) {
        // SAFETY: the counts give each piece its own places for each bin, and those cover `order` once.
        unsafe {
            let pieces = self.count(keys, bin_of);
            let (table, mut start) = (claim(self.table, 0..pieces * self.bins), 0);
            for bin in 0..self.bins {
                for count in table[bin..].iter_mut().step_by(self.bins) {
                    start += std::mem::replace(count, start);
                }
            }
            self.team.each(pieces, &|piece| {
                let (next, order) = (claim(self.table, piece * self.bins..(piece + 1) * self.bins), order.get());
                let (positions, bin_of) = (share(keys.len(), pieces, piece), bin_of);
                for (&key, position) in keys[positions.clone()].iter().zip(positions) {
                    let place = &mut next[bin_of(key)];
                    *place += 1;
                    order.add(*place - 1).write(position as i64);
                }
            });
        }
    }
}

/// Sets each bin to the sum of its amounts, in order. Those for bins beyond the last are dropped.
#[inline]
fn accumulate<T: Copy + Default + Add<Output = T>>(bins: &mut [T], amounts: impl Iterator<Item = (usize, T)>) {
    bins.fill(T::default());
    for (bin, amount) in amounts {
        if let Some(total) = bins.get_mut(bin) {
            *total = *total + amount;
        }
    }
}

/// How often each integer below `bins` occurs, or the sum of its weights.
///
/// The elements are cut into pieces by `len` and `bins` alone, so threads do not change the order of a sum.
#[derive(Clone, Copy, Debug)]
pub struct Histogram {
    /// The integer dtype of the elements, which are read as unsigned.
    pub dtype: DType,
    /// The number of elements.
    pub len: usize,
    /// The number of results. Larger elements are not counted.
    pub bins: usize,
}

impl Histogram {
    /// The working memory that a run needs.
    pub fn scratch_bytes(&self) -> usize {
        (pieces(self.len, self.bins) - 1) * self.bins * size_of::<i64>()
    }

    /// Writes `i64` counts to `totals`, or with `weights` their `f64` sums.
    ///
    /// # Safety
    ///
    /// All are dense, aligned and of the sizes planned. Nothing else uses `totals` or `scratch` meanwhile, and both
    /// are initialised, to any bytes.
    pub unsafe fn run(
        &self,
        team: Team<'_>,
        elements: SharedPtr<u8>,
        weights: Option<SharedPtr<u8>>,
        totals: SharedPtr<u8>,
        scratch: SharedPtr<u8>,
    ) {
        // SAFETY: the caller vouches for the operands.
        with_int!(self.dtype.size(), B => unsafe {
            let bins = |places| read(cast::<_, B>(elements), places).iter().map(|element| element.index());
            match weights {
                None => self.add_up::<i64>(team, cast(totals), cast(scratch), &|totals, places| {
                    accumulate(totals, bins(places).map(|bin| (bin, 1)));
                }),
                Some(weights) => self.add_up::<f64>(team, cast(totals), cast(scratch), &|totals, places| {
                    accumulate(totals, bins(places.clone()).zip(read(cast(weights), places).iter().copied()));
                }),
            }
        })
    }

    unsafe fn add_up<T: Copy + Add<Output = T>>(
        &self,
        team: Team<'_>,
        totals: SharedPtr<T>,
        others: SharedPtr<T>,
        count: &(dyn Fn(&mut [T], std::ops::Range<usize>) + Sync),
    ) {
        let Histogram { len, bins, .. } = *self;
        let pieces = pieces(len, bins);
        // SAFETY: the first piece has the result, and each other its own part of the scratch.
        let histogram = |piece: usize| unsafe {
            if piece == 0 { claim(totals, 0..bins) } else { claim(others, (piece - 1) * bins..piece * bins) }
        };
        team.each(pieces, &|piece| count(histogram(piece), share(len, pieces, piece)));
        for piece in 1..pieces {
            histogram(0).iter_mut().zip(histogram(piece)).for_each(|(total, part)| *total = *total + *part);
        }
    }
}
