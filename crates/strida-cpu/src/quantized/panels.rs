//! A product with many rows. Each thread dequantises a panel of columns into its cache, and multiplies floats.
//!
//! The cuts depend only on the shape, so the bits do not depend on the threads.

use strida_core::{DType, Result};
use strida_gemm::{Axis, Gemm, Product};
use strida_quant::{Floats, STEP, Summed};
use strida_threads::piece;

use super::Factors;
use crate::task::{Job, Scratch, Split, Task};

/// The most columns in a panel. More reread `x` less often; fewer stay in a nearer cache, and balance better.
const MAX_WIDTH: usize = 128;
/// The most elements in a panel that is wider than a step.
const MAX_PANEL: usize = 1 << 20;
/// The most rows of `x` in a unit of work. More repack a panel less often; fewer balance better.
const MAX_HEIGHT: usize = 384;
/// The picoseconds that a multiply-add takes.
const TERM_COST: usize = 20;

pub(super) struct Panels {
    factors: Factors,
    /// A unit's rows and columns of the result.
    height: usize,
    width: usize,
    /// The elements from one row of a dequantised panel to the next.
    pitch: usize,
    /// By whether a unit is the last along the rows, and along the columns.
    gemms: [[Gemm; 2]; 2],
    split: Split,
    /// Where a seat's scratch holds a unit's result, and what the product needs. The panel comes first.
    result: usize,
    workspace: usize,
    seat_bytes: usize,
}

impl Panels {
    pub(super) fn new(factors: Factors, threads: usize) -> Panels {
        let Factors { m, n, k, x_pitch, summed, .. } = factors;
        let height = m.div_ceil(m.div_ceil(MAX_HEIGHT));
        let width = (MAX_PANEL / k / STEP * STEP).clamp(STEP, MAX_WIDTH).min(n);
        // An odd number of cache lines keeps the rows in different sets of the cache.
        let staggered = |len: usize| (len.div_ceil(STEP) | 1) * STEP;
        let (rows, pitch) = if summed == Summed::Rows { (k, staggered(width)) } else { (width, staggered(k)) };
        let [down, across] = if summed == Summed::Rows { [pitch as isize, 1] } else { [1, pitch as isize] };
        let gemms = [height, (m - 1) % height + 1].map(|height| {
            [width, (n - 1) % width + 1].map(|width| {
                let (m, n) = (Axis { len: height, strides: [x_pitch] }, Axis { len: width, strides: [across] });
                Gemm::new(&Product { dtype: DType::F32, batch: &[], m, n, k: Axis { len: k, strides: [1, down] } }, 1)
            })
        });
        let mut seat = Scratch::default();
        seat.reserve(rows * pitch * size_of::<f32>());
        let result = seat.reserve(height * width * size_of::<f32>());
        let workspace = seat.reserve(gemms.as_flattened().iter().map(Gemm::scratch_bytes).fold(0, usize::max));
        let cost = k.saturating_mul((height + 1) * width * TERM_COST);
        let split = Split::new(m.div_ceil(height) * n.div_ceil(width), cost, threads);
        Panels { factors, height, width, pitch, gemms, split, result, workspace, seat_bytes: seat.bytes }
    }
}

impl Task for Panels {
    fn scratch_bytes(&self) -> usize {
        self.seat_bytes.saturating_mul(self.split.threads)
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let Factors { m, n, k, .. } = self.factors;
        let strips = m.div_ceil(self.height);
        self.split.run(pool, |seat, claims| {
            let (x, matrix) = self.factors.at(inputs);
            let out = Floats { start: outputs[0].get().cast(), pitch: n as isize };
            let panel = scratch.get().wrapping_add(seat * self.seat_bytes);
            let (result, workspace) = (panel.wrapping_add(self.result), panel.wrapping_add(self.workspace));
            let mut held = None;
            for unit in claims.flatten() {
                let (rows, columns) = (piece(unit % strips, self.height, m), piece(unit / strips, self.width, n));
                let gemm = &self.gemms[usize::from(rows.end == m)][usize::from(columns.end == n)];
                // SAFETY: the seat's regions were sized for a unit, and its part of the output is this thread's alone.
                unsafe {
                    if held.replace(columns.start) != Some(columns.start) {
                        let floats = Floats { start: panel.cast(), pitch: self.pitch as isize };
                        strida_quant::dequantize(&matrix, &self.factors.part(0..k, columns.clone()), floats);
                    }
                    gemm.run(x.at(rows.start, 0).cast(), panel, result, workspace, pool);
                    for (index, row) in rows.enumerate() {
                        let from = result.cast::<f32>().add(index * columns.len());
                        out.at(row, columns.start).copy_from_nonoverlapping(from, columns.len());
                    }
                }
            }
        });
        Ok(())
    }
}
