//! The entry point for dense rows: what is asked of each, the memory that takes, and the choice of method.

use strida_element::{DType, Kind};
use strida_threads::SharedPtr;

use crate::int::{Int, with_int};
use crate::key::Format;
use crate::rank::Ranking;
use crate::team::{self, Team, cast, claim, read};
use crate::top::{self, Method};
use crate::values::Values;
use crate::{count, sample};

/// How many times cheaper it is to narrow a row than to sort it, so how much longer it must be to earn a thread.
const NARROWING_GAIN: usize = 16;

/// What to find in each row.
#[derive(Clone, Copy, Debug)]
pub enum Goal {
    /// The elements in order.
    Values {
        /// Whether the zeros, and the NaNs, keep their order among themselves.
        stable: bool,
    },
    /// The positions of the elements in stable order.
    Positions,
    /// This many elements from the start of the stable order, at least one, and their positions.
    First(usize),
    /// The real elements at this many ranks, at least one.
    Ranks(usize),
}

/// A way to sort rows.
#[derive(Clone, Copy, Debug)]
pub struct Sorter {
    /// The type of the elements.
    pub dtype: DType,
    /// The elements in a row, at least one.
    pub len: usize,
    /// Whether the largest come first.
    pub descending: bool,
    /// What to find.
    pub goal: Goal,
}

/// Something for each part of the working memory: its size or its address.
pub type Buffers<T> = [T; 5];

/// Rows that follow each other in memory, and where their results go. An address that the goal has no use for is not
/// touched.
#[derive(Clone, Copy)]
pub struct Tile {
    /// The number of rows.
    pub rows: usize,
    /// The elements.
    pub elements: SharedPtr<u8>,
    /// The `i64` ranks of [`Goal::Ranks`]. One outside the row stands for its nearer end.
    pub ranks: SharedPtr<u8>,
    /// The elements that are found.
    pub values: SharedPtr<u8>,
    /// Their `i64` positions.
    pub positions: SharedPtr<u8>,
    /// The working memory.
    pub buffers: Buffers<SharedPtr<u8>>,
}

impl Sorter {
    /// How many of `threads` one row can keep busy.
    pub fn useful_threads(&self, threads: usize) -> usize {
        let narrows = matches!(self.goal, Goal::First(k) if Method::best(self.dtype, self.len, k) == Method::Narrow);
        team::useful(threads, if narrows { self.len / NARROWING_GAIN } else { self.len })
    }

    /// The bytes of working memory for a tile of up to `rows` rows, and a team of up to `threads`.
    pub fn buffers(&self, rows: usize, threads: usize) -> Buffers<usize> {
        let (size, total) = (self.dtype.size(), rows * self.len);
        let (keys, words) = (total * size.max(4), total * 8);
        let counted_bits = if matches!(self.goal, Goal::Values { .. }) { 8 * size } else { usize::BITS as usize };
        let table = 8 * sample::table_len(self.len, threads).max(count::table_len(counted_bits, self.len, threads));
        match self.goal {
            Goal::Values { .. } if self.dtype.kind() == Kind::Complex => [keys, words, words, 0, table],
            Goal::Values { .. } => [keys, if size < 4 { keys } else { 0 }, 0, 0, table],
            Goal::Positions => [keys, words, 0, 0, table],
            Goal::First(_) => [keys, words, words, 8 * self.len, table],
            Goal::Ranks(count) => [keys, keys, 8 * count, 8 * count, table],
        }
    }

    /// Finds the goal in each row of `tile`.
    ///
    /// # Safety
    ///
    /// The addresses are aligned, and valid for the rows and for [`buffers`](Self::buffers). Nothing else uses the
    /// results or the buffers meanwhile, and both are initialised, to any bytes.
    /// A team of several threads gets one row.
    pub unsafe fn run(&self, team: Team<'_>, tile: &Tile) {
        // SAFETY: the contracts are the same.
        with_int!(self.dtype.real().size(), B => unsafe { self.run_as::<B>(team, tile) })
    }

    unsafe fn run_as<B: Int>(&self, team: Team<'_>, tile: &Tile) {
        let (format, len) = (Format::<B>::new(self.dtype, self.descending), self.len);
        let [keys, words, order, extra, table] = tile.buffers;
        // SAFETY: the caller vouches for the tile, and each goal uses the buffers as `buffers` sized them.
        unsafe {
            let elements = read(cast(tile.elements), 0..tile.rows * len * format.parts());
            let values = Values { format, elements, len, codes: cast(keys), spare: cast(words), table: cast(table) };
            match self.goal {
                Goal::Values { stable } if format.parts() == 1 => values.sort(team, stable, cast(tile.values)),
                Goal::Values { .. } => {
                    self.ranking(team, format, elements, tile, order).run(team);
                    self.gather(team, elements, tile, len, cast(order));
                }
                Goal::Positions => self.ranking(team, format, elements, tile, tile.positions).run(team),
                Goal::First(k) => {
                    self.first(team, format, elements, tile, k);
                    self.gather(team, elements, tile, k, cast(tile.positions));
                }
                Goal::Ranks(count) => {
                    let (ranks, ascending) = (claim(cast(order), 0..count), claim(cast(extra), 0..count));
                    for (rank, &given) in ranks.iter_mut().zip(read::<i64>(cast(tile.ranks), 0..count)) {
                        *rank = given.clamp(0, len as i64 - 1) as usize;
                    }
                    ascending.copy_from_slice(ranks);
                    ascending.sort_unstable();
                    values.select(team, ranks, ascending, claim(cast(tile.values), 0..tile.rows * count));
                }
            }
        }
    }

    /// Writes the keys of `elements`, ready to be ranked into `order`.
    unsafe fn ranking<B: Int>(
        &self,
        team: Team<'_>,
        format: Format<B>,
        elements: &[B],
        tile: &Tile,
        order: SharedPtr<u8>,
    ) -> Ranking<'_, B::Key> {
        let ([keys, words, _, _, table], parts) = (tile.buffers, format.parts());
        let (keys, total) = (cast(keys), elements.len() / parts);
        // SAFETY: the buffer holds all the major keys and then any minor ones, and each thread writes its own.
        unsafe {
            team.cover(total, &|places| {
                let minor = if parts == 2 { claim(keys, total + places.start..total + places.end) } else { &mut [] };
                format.keys(&elements[parts * places.start..], claim(keys, places), minor);
            });
            let (major, minor) = read(keys, 0..parts * total).split_at(total);
            Ranking { major, minor, len: self.len, words: cast(words), order: cast(order), table: cast(table) }
        }
    }

    /// Writes the first `k` positions of each row's order.
    unsafe fn first<B: Int>(&self, team: Team<'_>, format: Format<B>, elements: &[B], tile: &Tile, k: usize) {
        let ([keys, words, order, candidates, _], len) = (tile.buffers, self.len);
        // SAFETY: the caller vouches for the tile. The keys are narrowed only between the rankings that read them.
        unsafe {
            let rows = claim(cast::<_, i64>(tile.positions), 0..tile.rows * k).chunks_mut(k);
            let (keys, all) = (cast::<_, B::Key>(keys), 0..tile.rows * len);
            match Method::best(self.dtype, len, k) {
                Method::Sort => {
                    self.ranking(team, format, elements, tile, order).run(team);
                    let orders = read(cast(order), all).chunks(len);
                    rows.zip(orders).for_each(|(positions, order)| positions.copy_from_slice(&order[..k]));
                }
                Method::Pick => {
                    let keys = claim(keys, all);
                    format.keys(elements, keys, &mut []);
                    rows.zip(keys.chunks_mut(len)).for_each(|(positions, keys)| top::pick(keys, positions));
                }
                Method::Narrow => {
                    for (positions, elements) in rows.zip(elements.chunks(len)) {
                        let whole = self.ranking(team, format, elements, tile, order);
                        let candidates = claim(cast(candidates), 0..len);
                        let count = top::narrow(claim(keys, 0..len), k, claim(cast(words), 0..len), candidates);
                        Ranking { major: read(keys, 0..count), minor: &[], len: count, ..whole }
                            .run(team.for_row(count));
                        for (position, &candidate) in positions.iter_mut().zip(read::<i64>(cast(order), 0..k)) {
                            *position = candidates[candidate as usize] as i64;
                        }
                    }
                }
            }
        }
    }

    /// Writes the values at `k` positions of each row.
    unsafe fn gather<B: Int>(&self, team: Team<'_>, elements: &[B], tile: &Tile, k: usize, positions: SharedPtr<i64>) {
        unsafe fn rows<T: Copy + Sync>(
            team: Team<'_>,
            rows: &[T],
            len: usize,
            k: usize,
            from: SharedPtr<i64>,
            to: SharedPtr<T>,
        ) {
            team.cover(rows.len() / len * k, &|places| {
                // SAFETY: there are `k` of each for a row, and these are this thread's alone.
                let (positions, values) = unsafe { (read(from, places.clone()), claim(to, places)) };
                for ((values, positions), row) in values.chunks_mut(k).zip(positions.chunks(k)).zip(rows.chunks(len)) {
                    values.iter_mut().zip(positions).for_each(|(value, &position)| *value = row[position as usize]);
                }
            });
        }
        // SAFETY: the contracts are the same.
        unsafe {
            match self.dtype.kind() {
                Kind::Complex => rows(team, elements.as_chunks::<2>().0, self.len, k, positions, cast(tile.values)),
                _ => rows(team, elements, self.len, k, positions, cast(tile.values)),
            }
        }
    }
}
