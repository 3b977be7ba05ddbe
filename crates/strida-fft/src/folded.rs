//! A long line of smooth length, folded into a matrix: the four-step algorithm.
//!
//! The first step transforms the matrix's columns, and stores each as a row of the output. The second twiddles the
//! output's columns and transforms them in place, which leaves the results in order. Both go a tile at a time, so
//! memory is crossed twice, and threads share the tiles.

use std::ops::Range;

use num_complex::Complex;
use strida_simd::dispatch;
use strida_threads::{SharedPtr, pieces};

use crate::line::{LinePlan, Source};
use crate::points::{Float, Points, lanes};
use crate::radix::{Passes, radices, tile_len};
use crate::table::{Refused, Table, root};
use crate::team::room;
use crate::tile::{Bundle, Tiles};
use crate::{Lines, Team};

/// What loading and storing a tile cost, in passes.
const MOVE_COST: f64 = 4.0;
/// The slots that make a tile cost one pass more, as it outgrows the caches.
const SLOTS_PER_PASS: f64 = 512.0;

pub(crate) struct Folded<T> {
    first: Passes<T>,
    second: Passes<T>,
    /// For each tile of the second step, the twiddles of its first lane.
    coarse: Table<Complex<T>>,
    /// For each slot, what turns that into the twiddle of every lane.
    fine: Table<Complex<T>>,
}

/// The length of the first step: the divisor of `len` that makes both steps cheapest.
fn first_len(len: usize, lanes: usize) -> usize {
    let mut divisors = vec![1];
    for radix in radices(len) {
        let factors = (1..=radix).filter(|&factor| radix.is_multiple_of(factor));
        divisors = factors.flat_map(|factor| divisors.iter().map(move |divisor| divisor * factor)).collect();
        divisors.sort_unstable();
        divisors.dedup();
    }
    let step_cost = |slots: usize| {
        // A tile that is not full moves slowly, so it counts double.
        let tiles = 2 * (len / slots).div_ceil(lanes) - len / slots / lanes;
        tiles as f64 * slots as f64 * (MOVE_COST + radices(slots).count() as f64 + slots as f64 / SLOTS_PER_PASS)
    };
    let costs = divisors.into_iter().map(|divisor| (step_cost(divisor) + step_cost(len / divisor), divisor));
    costs.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1, |(_, divisor)| divisor)
}

impl<T: Float> Folded<T> {
    pub(crate) fn new(len: usize, inverse: bool) -> Result<Self, Refused> {
        let lanes = lanes::<T>();
        let first = first_len(len, lanes);
        let second = len / first;
        // The largest table comes first, so that a hopeless length is refused at once.
        let coarse = |at: usize| root(at / second * lanes * (at % second), len, inverse);
        Ok(Folded {
            coarse: Table::new(first.div_ceil(lanes) * second, coarse)?,
            fine: Table::new(second * lanes, |at| root(at / lanes * (at % lanes), len, inverse))?,
            first: Passes::new(first, inverse)?,
            second: Passes::new(second, inverse)?,
        })
    }

    fn tile_len(&self) -> usize {
        tile_len::<T>(self.first.len.max(self.second.len))
    }

    unsafe fn first_step(&self, from: Source<T>, to: *mut Complex<T>, columns: Range<usize>, tiles: Tiles<T>) {
        let (height, width, parts, lanes) = (self.first.len, self.second.len, from.parts, lanes::<T>());
        // The source may end early: after some whole rows of these columns, and then partway through one.
        let whole = (from.numbers + (width - columns.end) * parts) / (width * parts);
        let ragged = (whole * width + columns.start) * parts;
        let input = Lines { at: from.at.get().cast(), len: whole, step: width as isize, pitch: 1 };
        let output = Lines { at: to.cast(), len: height, step: 1, pitch: height as isize };
        // SAFETY: only numbers that the source has are read, and these rows of the output are this thread's alone.
        unsafe {
            Bundle::of(input, parts, columns.clone()).load(tiles, 2 / parts, height);
            for number in 0..from.numbers.saturating_sub(ragged) {
                let (column, vector) = (number / parts, 2 * whole + number % parts);
                *tiles.get(column / lanes).add(vector * lanes + column % lanes) = *from.at.get().add(ragged + number);
            }
            for (index, columns) in pieces(columns, lanes).enumerate() {
                let tile = Tiles { at: tiles.get(index), ..tiles };
                self.first.run(tile.at);
                Bundle::of(output, 2, columns).store(tile, &self.first.places, T::nearest(1.0));
            }
        }
    }

    unsafe fn second_step(&self, to: *mut Complex<T>, columns: Range<usize>, scale: T, tiles: Tiles<T>) {
        let (height, lanes, fine) = (self.second.len, lanes::<T>(), self.fine.as_ptr());
        let lines = Lines { at: to.cast(), len: height, step: self.first.len as isize, pitch: 1 };
        let bundle = Bundle::of(lines, 2, columns.clone());
        // SAFETY: these columns are this thread's alone, and `fine` has a vector for each slot.
        unsafe {
            bundle.load(tiles, 1, height);
            for (index, columns) in pieces(columns, lanes).enumerate() {
                let (tile, coarse) = (tiles.get(index), &self.coarse[columns.start / lanes * height..][..height]);
                dispatch!(simd => for (slot, &coarse) in coarse.iter().enumerate().skip(1) {
                    let twiddles = Points::read(simd, fine.add(slot * lanes)) * Points::splat(simd, coarse);
                    (Points::get(simd, tile, slot) * twiddles).put(tile, slot);
                });
                self.second.run(tile);
            }
            bundle.store(tiles, &self.second.places, scale);
        }
    }
}

impl<T: Float> LinePlan<T> for Folded<T> {
    fn table_bytes(&self) -> usize {
        self.first.table_bytes() + self.second.table_bytes() + self.coarse.bytes() + self.fine.bytes()
    }

    fn scratch_bytes(&self, threads: usize) -> usize {
        room::<T>(threads * Tiles::<T>::count(self.tile_len()) * self.tile_len())
    }

    unsafe fn run(&self, from: Source<T>, to: SharedPtr<Complex<T>>, scale: T, team: Team<'_>) {
        let len = self.tile_len();
        let together = Tiles::<T>::count(len);
        let tiles = |seat: usize| Tiles { at: team.scratch.get().cast::<T>().wrapping_add(seat * together * len), len };
        let step = |columns: usize| together.min(columns.div_ceil(lanes::<T>() * team.threads)) * lanes::<T>();
        let (first, second) = (self.second.len, self.first.len);
        // SAFETY: each seat has its tiles, and the first step writes all of the output before the second starts.
        unsafe {
            team.share(first, step(first), &|seat, columns| self.first_step(from, to.get(), columns, tiles(seat)));
            team.share(second, step(second), &|seat, columns| self.second_step(to.get(), columns, scale, tiles(seat)));
        }
    }
}
