//! Convolution as a matrix product: the weights, read where they lie, times the windows of a stage.
//!
//! The stage has no halo on the axes that a block has whole, so the block's windows are one dense row for each tap.
//! A result's terms are added in an order that depends only on the shape of the weights.

use std::ops::Range;

use strida_core::{PerAxis, Result};
use strida_gemm::{Block, Multiplier, Start};

use super::blocks::{Blocks, dense_steps, even_step, offsets, piece, pieces, staggered, volume, wanted};
use super::problem::Problem;
use super::stage::{Buffer, Lanes, Phases, Stage};
use crate::axes::take_digit;
use crate::task::{Job, Scratch, Split, Task};

/// The terms that are added in one pass. More revisit the result less often; fewer stay in the first-level cache.
const DEPTH: usize = 160;
/// The size of one channel of a block. Larger blocks share the cost of starting; smaller ones stay in cache.
const ROW_BYTES: usize = 2 << 10;
/// The most of the result that a thread works on at once. More copies the input less often; less stays in cache.
const RESULT_BYTES: usize = 192 << 10;
/// The fewest windows in a block, where the batch has them. Fewer leave more lanes idle, and reread the weights more.
const LEAST_WINDOWS: usize = 192;
/// The picoseconds that a multiply-add takes for each byte of its type.
const TERM_COST: usize = 5;

pub(super) struct Direct {
    problem: Problem,
    multiplier: Multiplier,
    blocks: Blocks,
    stage: Stage,
    /// The input channels that are staged at once.
    channels: usize,
    /// The output channels in a unit of work.
    rows: usize,
    /// For each tap of each staged channel, its offset in the weights and in the stage.
    steps: Vec<[isize; 2]>,
    /// Where sums are kept, unless a block is a dense run of each channel of the result.
    sums: Option<Sums>,
    seat_bytes: usize,
    split: Split,
}

/// A block of the result in a seat's scratch, with steps in elements.
struct Sums {
    offset: usize,
    steps: PerAxis<isize>,
    pitch: isize,
}

impl Direct {
    pub(super) fn new(problem: Problem, threads: usize) -> Direct {
        let Problem { groups, inputs, outputs, .. } = problem;
        let multiplier = Multiplier::of(problem.dtype).expect("`overrides` has checked the dtype");
        let (size, taps, [strip, panel]) = (problem.size(), problem.taps(), multiplier.tile());
        let (positions, position_cost) = (problem.positions(), inputs.saturating_mul(taps * size * TERM_COST));
        let wanted = wanted(position_cost.saturating_mul(positions * outputs * groups), threads);

        // Images share a block only if they are small, since that takes a phase for every tap.
        let image = positions / problem.axes[0].output;
        let most = (RESULT_BYTES / size / outputs).min(positions * groups / wanted).max(LEAST_WINDOWS);
        let most = most.min(ROW_BYTES / size).min(if 2 * image > LEAST_WINDOWS { image } else { usize::MAX });
        let blocks = Blocks::within(problem.shape(), most, panel);
        let shape = blocks.shape();
        let (block_steps, columns) = dense_steps(&shape, 1);
        let parts = wanted.div_ceil(blocks.count() * groups).min(threads);
        let rows = even_step(outputs, (2 * RESULT_BYTES / size / columns).min(outputs.div_ceil(parts)), strip);

        let channels = even_step(inputs, DEPTH / taps, 1);
        let phases =
            problem.axes.iter().enumerate().map(|(index, axis)| Phases::of(axis, shape[index], index <= blocks.cut));
        let stage = Stage::new(size, &shape, phases.collect(), Lanes::Row, channels);
        let in_weights = offsets(problem.axes.iter().map(|axis| (0..axis.taps).map(|tap| problem.bytes(tap, axis.w))));
        let (in_stage, mut steps) = (stage.taps(&problem), Vec::with_capacity(channels * taps));
        for channel in 0..channels {
            let [weights, staged] = [problem.w_channels[2], stage.pitch].map(|step| problem.bytes(channel, step));
            steps.extend(in_weights.iter().zip(&in_stage).map(|(a, b)| [weights + a, staged + b]));
        }

        let mut seat = Scratch::default();
        seat.reserve(stage.bytes);
        let is_dense = (0..shape.len()).all(|axis| shape[axis] == 1 || problem.axes[axis].y == block_steps[axis]);
        let pitch = staggered(columns, size);
        let sums = (!is_dense).then(|| Sums {
            offset: seat.reserve(rows * pitch * size),
            steps: block_steps,
            pitch: pitch as isize,
        });
        let units = blocks.count() * groups * outputs.div_ceil(rows);
        let split = Split::new(units, position_cost.saturating_mul(columns * rows), threads);
        Direct { problem, multiplier, blocks, stage, channels, rows, steps, sums, seat_bytes: seat.bytes, split }
    }

    /// Computes `rows` of the output channels of `group` in `block`.
    unsafe fn compute(
        &self,
        job: Job<'_>,
        block: &[Range<usize>],
        group: usize,
        rows: Range<usize>,
        seat: &mut Buffer,
    ) {
        let Direct { problem, stage, .. } = self;
        let ([x, w], y) = ([0, 1].map(|input| job.inputs[input].get()), job.outputs[0].get());
        let (first_input, first_output) = (group * problem.inputs, group * problem.outputs + rows.start);
        let [w_group, w_row, w_input] = problem.w_channels;
        let w = w.wrapping_offset(problem.bytes(group, w_group) + problem.bytes(rows.start, w_row));
        let c = match &self.sums {
            Some(sums) => (seat.start.wrapping_add(sums.offset), problem.bytes(1, sums.pitch)),
            None => (problem.place(y, block, first_output), problem.bytes(1, problem.y_channel)),
        };
        let mut start = problem.bias.map_or(Start::Zero, |step| {
            Start::PerRow(
                job.inputs[2].get().wrapping_offset(problem.bytes(first_output, step)),
                problem.bytes(1, step),
            )
        });
        let (taps, columns) = (self.steps.len() / self.channels, volume(block));
        // SAFETY: the steps stay within the weights of these channels and within the stage, and the caller vouches
        // for the seat and for this part of the result.
        unsafe {
            for channels in pieces(0..problem.inputs, self.channels) {
                stage.load(problem, x, block, first_input + channels.start..first_input + channels.end, seat);
                let a = (w.offset(problem.bytes(channels.start, w_input)).cast_const(), problem.bytes(1, w_row));
                for steps in self.steps[..channels.len() * taps].chunks(even_step(self.steps.len(), 2 * DEPTH, 1)) {
                    self.multiplier.run(Block { rows: rows.len(), columns, steps, a, b: seat.start, c, start });
                    start = Start::Held;
                }
            }
            if let Some(sums) = &self.sums {
                problem.deliver((c.0, &sums.steps, sums.pitch), y, block, first_output..first_output + rows.len());
            }
        }
    }
}

impl Task for Direct {
    fn scratch_bytes(&self) -> usize {
        self.split.threads * self.seat_bytes
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let Problem { groups, outputs, .. } = self.problem;
        self.split.run(job.pool, |seat, claims| {
            let mut seat = Buffer::new(job.scratch.get().wrapping_add(seat * self.seat_bytes));
            for mut unit in claims.flatten() {
                let rows = piece(take_digit(&mut unit, outputs.div_ceil(self.rows)), self.rows, outputs);
                let group = take_digit(&mut unit, groups);
                // SAFETY: seats are distinct, and so are the units' parts of the result.
                unsafe { self.compute(job, &self.blocks.get(unit), group, rows, &mut seat) };
            }
        });
        Ok(())
    }
}
