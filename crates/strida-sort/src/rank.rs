//! The stable order of keys, as positions.
//!
//! Each word holds a key's leading bits above its position, so sorting words sorts keys, with ties by position. The
//! leading bits are counted from the highest in which the keys differ. Where that still drops some, the few words that
//! tie are put right afterwards.

use std::ops::Range;
use std::sync::Mutex;

use strida_simd::dispatch;
use strida_threads::SharedPtr;

use crate::count::{self, Tally};
use crate::int::Word;
use crate::quicksort::{self, Wanted};
use crate::sample::Words;
use crate::scan::{all_pairs, first_pair};
use crate::team::{Team, cast, claim};

/// The most bytes of keys in a row that are cut to fit 32-bit words. Those sort twice as fast, but tie more as the
/// positions grow, and sooner for 64-bit floats, whose exponent takes more of the leading bits.
const NARROW_ROW: usize = 8 << 10;
/// The longest run of ties that is put right by insertion, instead of being packed and sorted again.
const SHORT_RUN: usize = 12;

/// Rows of keys, and the memory to rank them in.
#[derive(Clone, Copy)]
pub(crate) struct Ranking<'a, K> {
    pub(crate) major: &'a [K],
    /// Empty, or the keys that decide between equal `major` ones.
    pub(crate) minor: &'a [K],
    pub(crate) len: usize,
    /// One for each key.
    pub(crate) words: SharedPtr<i64>,
    /// The result: for each place in a row, the position of the key that belongs there.
    pub(crate) order: SharedPtr<i64>,
    pub(crate) table: SharedPtr<usize>,
}

impl<K: Word> Ranking<'_, K> {
    /// # Safety
    ///
    /// The buffers are valid, apart and the caller's alone. A team of several threads gets one row.
    pub(crate) unsafe fn run(self, team: Team<'_>) {
        let (total, is_whole) = (self.major.len(), self.minor.is_empty());
        // SAFETY: the caller vouches for the order.
        if is_whole && total == self.len && unsafe { self.rank_if_monotonic(team) } {
            return;
        }
        let spread = Spread::of_all(self.major, team);
        // SAFETY: the caller vouches for the buffers. Those of 64-bit words hold twice as many narrow ones.
        unsafe {
            if is_whole && count::ranks_faster(spread.bits(), self.len) {
                let (min, shift) = (spread.min, spread.idle_bits());
                let tally = Tally { table: self.table, bins: 1 << spread.bits(), team };
                for (row, keys) in self.major.chunks(self.len).enumerate() {
                    let order = SharedPtr::new(self.order.get().add(row * self.len));
                    tally.rank(keys, move |key| key.minus(min).unsigned_shr(shift) as usize, order);
                }
            } else if self.len * size_of::<K>() <= NARROW_ROW
                || (is_whole && spread.bits() + position_bits(self.len) < 32)
            {
                let words = cast::<_, i32>(self.words);
                self.sort(team, spread, words, SharedPtr::new(words.get().add(total)));
            } else {
                self.sort(team, spread, self.words, self.order);
            }
        }
    }

    /// Writes the order of one row if it ascends, or descends without a tie, and says whether it did.
    unsafe fn rank_if_monotonic(self, team: Team<'_>) -> bool {
        let (first, step) = match self.major {
            keys if all_pairs(keys, |a, b| a <= b) => (0, 1),
            keys if all_pairs(keys, |a, b| a > b) => (self.len as i64 - 1, -1),
            _ => return false,
        };
        team.cover(self.len, &|places| {
            let mut next = first + step * places.start as i64;
            // SAFETY: these places are this thread's alone.
            for position in unsafe { claim(self.order, places) } {
                (*position, next) = (next, next + step);
            }
        });
        true
    }

    unsafe fn sort<W: Word>(self, team: Team<'_>, spread: Spread<K>, words: SharedPtr<W>, spare: SharedPtr<W>) {
        let Ranking { major, minor, len, order, table, .. } = self;
        let packing = Packing::new::<W>(spread, position_bits(len));
        let may_tie = !(packing.is_exact && minor.is_empty());
        let finish = |start: usize, words: &mut [W]| {
            let places = start..start + words.len();
            // SAFETY: these places are this call's alone, and the spare ones are done with before the order is written.
            unsafe {
                if may_tie {
                    self.settle_rows(packing.bits, start, words, claim(spare, places.clone()));
                }
                unpack(words, packing.bits, claim(order, places));
            }
        };
        let (rows, tie_bits) = (major.len() / len, if may_tie { packing.bits } else { 0 });
        let fill = |start: usize, words: &mut [W]| packing.pack_rows(&major[start..], start, len, words);
        // SAFETY: the caller vouches for the buffers.
        unsafe { Words { words, spare, table, rows, len, wanted: Wanted::All, tie_bits }.sort(team, &fill, &finish) }
    }

    /// Puts right the ties among the sorted `words` from place `start`, which are whole rows or a part of the first.
    fn settle_rows<W: Word>(self, bits: usize, start: usize, words: &mut [W], spare: &mut [W]) {
        let mut at = 0;
        while let Some(skipped) = first_pair(&words[at..], bits, true) {
            let row = (start + at + skipped) / self.len * self.len;
            // Words on both sides of a row's end may tie by chance.
            let run = run_from(&words[..words.len().min(row + self.len - start)], bits, at + skipped);
            let keys = Keys { major: &self.major[row..], minor: self.minor.get(row..).unwrap_or_default(), bits };
            at = run.end;
            keys.settle(&mut words[run], spare);
        }
    }
}

/// The words from `start` on that differ only in their low `bits`.
fn run_from<W: Word>(words: &[W], bits: usize, start: usize) -> Range<usize> {
    start..first_pair(&words[start..], bits, false).map_or(words.len(), |last| start + last + 1)
}

/// The keys of one row, for words whose low `bits` are positions in it.
#[derive(Clone, Copy)]
struct Keys<'a, K> {
    major: &'a [K],
    minor: &'a [K],
    bits: usize,
}

impl<K: Word> Keys<'_, K> {
    /// Sorts words that are in order of position by their whole keys. Only their positions mean anything afterwards.
    fn settle<W: Word>(self, run: &mut [W], spare: &mut [W]) {
        let position = |word: W| word.index() & ((1 << self.bits) - 1);
        if run.len() <= SHORT_RUN {
            let keys = |word: W| (self.major[position(word)], self.minor.get(position(word)));
            for mut at in 1..run.len() {
                while at > 0 && keys(run[at - 1]) > keys(run[at]) {
                    run.swap(at - 1, at);
                    at -= 1;
                }
            }
            return;
        }
        let spread = Spread::of(self.major[position(run[0])], run.iter().map(|&word| self.major[position(word)]));
        let packing = Packing::new::<W>(spread, self.bits);
        if spread.bits() > 0 {
            run.iter_mut()
                .for_each(|word| *word = packing.pack(self.major[position(*word)], W::wrap(position(*word) as i64)));
            quicksort::sort(run, spare, Wanted::All);
        }
        let rest = if packing.is_exact { Keys { major: self.minor, minor: &[], ..self } } else { self };
        let mut at = 0;
        while !rest.major.is_empty()
            && let Some(skipped) = first_pair(&run[at..], self.bits, true)
        {
            let tied = run_from(run, self.bits, at + skipped);
            at = tied.end;
            rest.settle(&mut run[tied], spare);
        }
    }
}

/// The bits in a position below `len`.
fn position_bits(len: usize) -> usize {
    len.next_power_of_two().ilog2() as usize
}

/// How far apart some keys lie.
#[derive(Clone, Copy)]
struct Spread<K> {
    min: K,
    max: K,
    /// The bits in which any two differ.
    varying: K,
}

impl<K: Word> Spread<K> {
    /// The spread of `keys` together with `first`.
    #[inline(always)]
    fn of(first: K, keys: impl Iterator<Item = K>) -> Spread<K> {
        let mut spread = Spread { min: first, max: first, varying: K::ZERO };
        for key in keys {
            spread = spread.join(Spread { min: key, max: key, varying: key ^ first });
        }
        spread
    }

    #[inline(always)]
    fn join(self, other: Spread<K>) -> Spread<K> {
        Spread { min: self.min.min(other.min), max: self.max.max(other.max), varying: self.varying | other.varying }
    }

    fn of_all(keys: &[K], team: Team<'_>) -> Spread<K> {
        let of = |places: Range<usize>| dispatch!(_simd => Spread::of(keys[0], keys[places].iter().copied()));
        if team.threads == 1 {
            return of(0..keys.len());
        }
        let whole = Mutex::new(of(0..0));
        team.cover(keys.len(), &|places| {
            let (part, mut whole) = (of(places), whole.lock().expect("joining cannot panic"));
            *whole = whole.join(part);
        });
        whole.into_inner().expect("joining cannot panic")
    }

    /// The low bits that all the keys share, as round floats do.
    fn idle_bits(self) -> usize {
        self.varying.unsigned_shr(0).trailing_zeros() as usize % 64
    }

    /// The bits that it takes to tell the keys apart.
    fn bits(self) -> usize {
        64 - self.max.minus(self.min).unsigned_shr(self.idle_bits()).leading_zeros() as usize
    }
}

/// How a key and a position make a word.
#[derive(Clone, Copy)]
struct Packing<K> {
    min: K,
    /// The low bits of a key that are dropped.
    shift: usize,
    /// The bits of the position.
    bits: usize,
    /// Whether different keys always give different leading bits.
    is_exact: bool,
}

impl<K: Word> Packing<K> {
    fn new<W: Word>(spread: Spread<K>, bits: usize) -> Packing<K> {
        let lost = (spread.bits() + bits).saturating_sub(W::BITS);
        Packing { min: spread.min, shift: spread.idle_bits() + lost, bits, is_exact: lost == 0 }
    }

    #[inline(always)]
    fn pack<W: Word>(self, key: K, position: W) -> W {
        (W::wrap(key.minus(self.min).unsigned_shr(self.shift) as i64) << self.bits | position) ^ W::MIN
    }

    /// Fills `words` from `keys`, which are whole rows of `len`, or a part of one from position `start`.
    fn pack_rows<W: Word>(self, keys: &[K], start: usize, len: usize, words: &mut [W]) {
        dispatch!(_simd => for (words, keys) in words.chunks_mut(len).zip(keys.chunks(len)) {
            let mut position = W::wrap(start as i64);
            for (word, &key) in words.iter_mut().zip(keys) {
                *word = self.pack(key, position);
                position = position.plus(W::wrap(1));
            }
        });
    }
}

fn unpack<W: Word>(words: &[W], bits: usize, order: &mut [i64]) {
    dispatch!(_simd => for (position, &word) in order.iter_mut().zip(words) {
        *position = (word & !(!W::ZERO << bits)).into();
    });
}
