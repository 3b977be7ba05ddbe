//! A product with few rows, through which the codes pass once, in the order in which they lie.
//!
//! Where that order runs across the result, threads also share k, and their partial results are added at the end. The
//! cuts along k depend only on the shape, so the bits do not depend on the threads.

use std::slice;

use strida_core::Result;
use strida_quant::{BAND_ROWS, Floats, Product, STRIDE, Summed, TILE_ROWS};
use strida_threads::piece;

use super::Factors;
use crate::task::{BYTE_COST, Job, Split, Task};

/// The picoseconds that it takes to decode a weight, and to use it for one row.
const WEIGHT_COSTS: [usize; 2] = [30, 20];
/// How many units k is split to reach. More serve more threads, and each leaves a result to be added up.
const WANTED_UNITS: usize = 16;
/// The least depth of such a unit, for each row of the result.
const MIN_DEPTH: usize = 96;
/// The greatest depth of one, which bounds the rounding error of its running sums.
const MAX_DEPTH: usize = 4096;
/// The width below which a unit's runs of codes are too short to be worth another thread.
const MIN_WIDTH: usize = 128;

pub(super) struct Stream {
    factors: Factors,
    /// A unit's size along k and along n.
    depth: usize,
    width: usize,
    /// The units along k, each with a partial result, and along n.
    partials: usize,
    panels: usize,
    split: Split,
    sum_split: Split,
}

impl Stream {
    pub(super) fn new(factors: Factors, threads: usize) -> Stream {
        let Factors { m, n, k, .. } = factors;
        let (depth, width) = match factors.summed {
            Summed::Columns => (k.max(1), BAND_ROWS.min(n.div_ceil(threads).next_multiple_of(TILE_ROWS))),
            Summed::Rows => {
                let panels = n.div_ceil(Product::widest(m));
                let partials = (WANTED_UNITS / panels).min(k / MIN_DEPTH / m).max(k.div_ceil(MAX_DEPTH)).max(1);
                let partials = 1 << partials.ilog2();
                let even = (panels * partials).next_multiple_of(threads).div_ceil(partials);
                let panels = if partials >= 4 * threads { panels } else { even.min(n / MIN_WIDTH).max(panels) };
                (k.div_ceil(partials).max(1).next_multiple_of(TILE_ROWS), n.div_ceil(panels).next_multiple_of(STRIDE))
            }
        };
        let (partials, panels) = (k.div_ceil(depth).max(1), n.div_ceil(width));
        let cost = (depth * width).saturating_mul(WEIGHT_COSTS[0].saturating_add(m.saturating_mul(WEIGHT_COSTS[1])));
        let split = Split::new(partials.saturating_mul(panels), cost, threads);
        let sum_split = Split::new(m * n, partials * size_of::<f32>() * BYTE_COST, threads);
        Stream { factors, depth, width, partials, panels, split, sum_split }
    }
}

impl Task for Stream {
    fn scratch_bytes(&self) -> usize {
        (self.partials - 1).saturating_mul(self.factors.m * self.factors.n * size_of::<f32>())
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let Factors { m, n, k, summed, .. } = self.factors;
        let partial = |number: usize| match number {
            0 => outputs[0].get().cast::<f32>(),
            _ => scratch.get().cast::<f32>().wrapping_add((number - 1) * m * n),
        };
        self.split.run(pool, |_, claims| {
            let (x, matrix) = self.factors.at(inputs);
            for unit in claims.flatten() {
                let (number, columns) = (unit / self.panels, piece(unit % self.panels, self.width, n));
                let out = Floats { start: partial(number), pitch: n as isize };
                // SAFETY: these columns of this partial result are the unit's alone.
                unsafe {
                    (0..m).for_each(|row| out.at(row, columns.start).write_bytes(0, columns.len()));
                    let part = self.factors.part(piece(number, self.depth, k), columns);
                    Product { matrix, summed, x, out, count: m }.add(part);
                }
            }
        });
        if self.partials > 1 {
            self.sum_split.run(pool, |_, claims| {
                for claim in claims {
                    // SAFETY: every partial result is written, and these elements of the first are this thread's alone.
                    unsafe {
                        let sums = slice::from_raw_parts_mut(partial(0).add(claim.start), claim.len());
                        for number in 1..self.partials {
                            let terms = slice::from_raw_parts(partial(number).add(claim.start), claim.len());
                            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
                        }
                    }
                }
            });
        }
        Ok(())
    }
}
