//! Sorts and selects real elements themselves, through codes that turn back into the same bits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use strida_threads::SharedPtr;

use crate::count::{self, Tally};
use crate::int::Int;
use crate::key::Format;
use crate::quicksort::Wanted;
use crate::sample::Words;
use crate::team::{Team, cast, claim, read};

/// Rows of elements, and the memory to sort them in.
#[derive(Clone, Copy)]
pub(crate) struct Values<'a, B: Int> {
    pub(crate) format: Format<B>,
    pub(crate) elements: &'a [B],
    pub(crate) len: usize,
    /// One for each element, as is `spare`.
    pub(crate) codes: SharedPtr<B::Key>,
    pub(crate) spare: SharedPtr<B::Key>,
    pub(crate) table: SharedPtr<usize>,
}

impl<B: Int> Values<'_, B> {
    fn words(self, wanted: Wanted<'_>) -> Words<'_, B::Key> {
        let Values { len, codes, spare, table, .. } = self;
        Words { words: codes, spare, table, rows: self.elements.len() / len, len, wanted, tie_bits: 0 }
    }

    /// Writes the rows to `sorted`, which serves as the spare buffer if its elements are as wide as their codes.
    ///
    /// # Safety
    ///
    /// The buffers are valid, apart and the caller's alone. A team of several threads gets one row.
    pub(crate) unsafe fn sort(mut self, team: Team<'_>, stable: bool, sorted: SharedPtr<B>) {
        let Values { format, elements, len, .. } = self;
        if size_of::<B>() == size_of::<B::Key>() {
            self.spare = cast(sorted);
        }
        // SAFETY: the caller vouches for the buffers, and a call of `finish` has its places to itself.
        unsafe {
            let rows = || elements.chunks(len).zip(claim(sorted, 0..elements.len()).chunks_mut(len));
            let has_twins = AtomicBool::new(false);
            if const { B::BITS <= 16 } && count::sorts_faster(B::BITS, len) {
                let tally = Tally { table: self.table, bins: 1 << (B::BITS % 32), team };
                rows().for_each(|(row, sorted)| tally.sort(format, row, sorted));
                has_twins.store(format.is_float(), Relaxed);
            } else {
                let fill = |start: usize, codes: &mut [B::Key]| {
                    if format.encode(&elements[start..], codes) {
                        has_twins.store(true, Relaxed);
                    }
                };
                let finish =
                    |start, codes: &mut [B::Key]| format.decode(codes, claim(sorted, start..start + codes.len()));
                self.words(Wanted::All).sort(team, &fill, &finish);
            }
            if stable && has_twins.into_inner() {
                rows().for_each(|(row, sorted)| format.restore_twins(row, sorted));
            }
        }
    }

    /// Writes, for each row, the elements that a sort would put at `ranks`. `ascending` are the same ranks, sorted.
    ///
    /// # Safety
    ///
    /// As for [`sort`](Self::sort).
    pub(crate) unsafe fn select(self, team: Team<'_>, ranks: &[usize], ascending: &[usize], chosen: &mut [B]) {
        let fill = |start: usize, codes: &mut [B::Key]| _ = self.format.encode(&self.elements[start..], codes);
        // SAFETY: the caller vouches for the buffers.
        let codes = unsafe {
            self.words(Wanted::ranks(ascending)).sort(team, &fill, &|_, _| {});
            read(self.codes, 0..self.elements.len())
        };
        for (codes, chosen) in codes.chunks(self.len).zip(chosen.chunks_mut(ranks.len())) {
            for (bits, &rank) in chosen.iter_mut().zip(ranks) {
                *bits = self.format.element(B::wrap(codes[rank].into()));
            }
        }
    }
}
