//! Convolution as a matrix product between the weights and the windows of a stage.
//!
//! The stage has no halo on the axes that a block has whole, so the block's windows lie evenly for each tap. Lanes run
//! along the windows, or across the output channels where those are adjacent in the result. Either way, a result's
//! terms are added in an order that the number of threads does not change.

use std::ops::Range;

use strida_core::{PerAxis, Result};
use strida_gemm::{Block, Multiplier, Start};
use strida_simd::CACHE_LINE;
use strida_threads::{piece, pieces};
use strida_window::vector_bytes;

use super::problem::Problem;
use super::stage::{Buffer, Lanes, Sharing, Stage};
use super::weights::Packing;
use crate::axes::take_digit;
use crate::blocks::{Blocks, dense_steps, even_step, offsets, staggered, volume, wanted};
use crate::task::{Job, Scratch, Split, Task};

/// The terms that are added in one pass. More revisit the result less often; fewer stay in the first-level cache.
const DEPTH: usize = 160;
/// The size of one channel of a block. Larger blocks share the cost of starting; smaller ones stay in cache.
const ROW_BYTES: usize = 2 << 10;
/// The most of the result that a thread works on at once. More copies the input less often; less stays in cache.
const RESULT_BYTES: usize = 192 << 10;
/// The fewest windows in a block, where the batch has them. Fewer leave more lanes idle, and reread the weights more.
const LEAST_WINDOWS: usize = 192;
/// The fewest windows that repay a copy of the weights.
const PACKING_WINDOWS: usize = 128;
/// Rows of weights that lie a multiple of this apart compete for a few sets of the cache.
const ALIAS_BYTES: isize = 2048;
/// The picoseconds that a multiply-add takes for each byte of its type.
pub(super) const TERM_COST: usize = 5;

pub(super) struct Direct {
    /// With the steps of the packed weights, if there are any.
    problem: Problem,
    multiplier: Multiplier,
    lanes: Lanes,
    packing: Option<Packing>,
    blocks: Blocks,
    stage: Stage,
    /// The input channels that are staged at once.
    inputs: usize,
    /// The output channels in a unit of work.
    outputs: usize,
    /// The offsets of each term in the left and the right factor: for a whole stage, and for the last channels.
    steps: [Vec<[isize; 2]>; 2],
    /// Where a seat keeps its sums, unless a block lies evenly in the result.
    kept: Option<usize>,
    /// The steps of the sums in elements: along each axis, and from one channel to the next.
    target: (PerAxis<isize>, isize),
    seat_bytes: usize,
    split: Split,
}

impl Direct {
    pub(super) fn new(mut problem: Problem, threads: usize) -> Direct {
        let Problem { groups, inputs: all_inputs, outputs: all_outputs, .. } = problem;
        let multiplier = Multiplier::of(problem.dtype).expect("`overrides` has checked the dtype");
        let (size, taps, positions, [strip, panel]) =
            (problem.size(), problem.taps(), problem.positions(), multiplier.tile());
        let is_across = suits_channels(&problem);
        let (lanes, [window_unit, output_unit]) =
            if is_across { (Lanes::Channels, [strip, panel]) } else { (Lanes::Row, [panel, strip]) };
        let is_scattered = !has_dense_rows(&problem) || problem.bytes(1, problem.w_channels[1]) % ALIAS_BYTES == 0;
        let packs = is_across || (is_scattered && positions >= PACKING_WINDOWS && all_outputs > strip);
        let packing = packs.then(|| Packing::new(&mut problem, lanes, threads));

        let sum_cost = all_inputs.saturating_mul(taps * size * TERM_COST);
        let wanted = wanted(sum_cost.saturating_mul(positions * all_outputs * groups), threads);
        // Images share a block only if they are small, since that takes a phase for every tap.
        let (image, rank) = (positions / problem.axes[0].output, problem.axes.len());
        let most = (RESULT_BYTES / size / all_outputs).min(positions * groups / wanted).max(LEAST_WINDOWS);
        let most = most.min(ROW_BYTES / size).min(if 2 * image > LEAST_WINDOWS { image } else { usize::MAX });
        let blocks = Blocks::within(problem.shape(), most, |axis| if axis + 1 == rank { window_unit } else { 1 });
        let (shape, windows) = (blocks.shape(), volume(&blocks.get(0)));
        let parts = wanted.div_ceil(blocks.count() * groups).min(threads);
        let outputs =
            even_step(all_outputs, (2 * RESULT_BYTES / size / windows).min(all_outputs.div_ceil(parts)), output_unit);

        let inputs = even_step(all_inputs, DEPTH / taps, if is_across { CACHE_LINE / size } else { 1 });
        let sharing = |axis| if axis <= blocks.cut { Sharing::Dense } else { Sharing::None };
        let stage = Stage::new(&problem, &shape, sharing, lanes, inputs);
        let along = |len: usize, step| (0..len).map(|index| problem.bytes(index, step)).collect::<Vec<_>>();
        let steps = [inputs, (all_inputs - 1) % inputs + 1].map(|inputs| {
            let mut in_weights: Vec<_> = problem.axes.iter().map(|axis| along(axis.taps, axis.w)).collect();
            let mut in_stage: Vec<_> = (0..rank).map(|axis| stage.taps(&problem, axis)).collect();
            // The terms follow the left factor through memory.
            let place = if is_across { rank } else { 0 };
            in_weights.insert(place, along(inputs, problem.w_channels[2]));
            in_stage.insert(place, along(inputs, stage.pitch));
            let pairs = offsets(in_weights.into_iter()).into_iter().zip(offsets(in_stage.into_iter()));
            pairs.map(|(w, x)| if is_across { [x, w] } else { [w, x] }).collect()
        });

        let mut seat = Scratch::default();
        seat.reserve(stage.bytes);
        let (even, _) = dense_steps(&shape, if is_across { problem.axes[rank - 1].y as usize } else { 1 });
        let (kept, target) = if (0..rank).all(|axis| shape[axis] == 1 || problem.axes[axis].y == even[axis]) {
            (None, (even, problem.y_channel))
        } else if is_across {
            (
                Some(seat.reserve(windows * staggered(outputs, size) * size)),
                (dense_steps(&shape, staggered(outputs, size)).0, 1),
            )
        } else {
            (Some(seat.reserve(outputs * staggered(windows, size) * size)), (even, staggered(windows, size) as isize))
        };
        let units = blocks.count() * groups * all_outputs.div_ceil(outputs);
        let split = Split::new(units, sum_cost.saturating_mul(windows * outputs), threads);
        let seat_bytes = seat.bytes;
        Direct {
            problem,
            multiplier,
            lanes,
            packing,
            blocks,
            stage,
            inputs,
            outputs,
            steps,
            kept,
            target,
            seat_bytes,
            split,
        }
    }

    fn packed_bytes(&self) -> usize {
        self.packing.as_ref().map_or(0, |packing| packing.bytes)
    }

    /// Computes some `outputs` of `group` in `block`.
    unsafe fn compute(
        &self,
        job: Job<'_>,
        block: &[Range<usize>],
        group: usize,
        outputs: Range<usize>,
        seat: &mut Buffer,
    ) {
        let Direct { problem, stage, target: (target_steps, pitch), .. } = self;
        let (x, y) = (job.inputs[0].get(), job.outputs[0].get());
        let w = if self.packing.is_some() { job.scratch.get() } else { job.inputs[1].get() };
        let (first_input, first_output) = (group * problem.inputs, group * problem.outputs + outputs.start);
        let [w_group, w_output, w_input] = problem.w_channels;
        let w = w.wrapping_offset(problem.bytes(group, w_group) + problem.bytes(outputs.start, w_output));
        let sums = self.kept.map_or(problem.place(y, block, first_output), |offset| seat.start.wrapping_add(offset));
        let mut start = problem.bias.map_or(Start::Zero, |step| {
            let first = job.inputs[2].get().wrapping_offset(problem.bytes(first_output, step));
            if self.lanes == Lanes::Row {
                Start::PerRow(first, problem.bytes(1, step))
            } else {
                Start::PerColumn(first)
            }
        });
        let (windows, last) = (volume(block), block.len() - 1);
        // SAFETY: the steps stay within the weights of these channels and within the stage, and the caller vouches
        // for the seat and for this part of the result.
        unsafe {
            for inputs in pieces(0..problem.inputs, self.inputs) {
                stage.load(problem, x, block, first_input + inputs.start..first_input + inputs.end, seat);
                let w = w.offset(problem.bytes(inputs.start, w_input));
                let (rows, columns, (a, a_step), b, c_step) = match self.lanes {
                    Lanes::Row => (outputs.len(), windows, (w, w_output), seat.start, *pitch),
                    Lanes::Channels => (windows, outputs.len(), (seat.start, stage.steps[last]), w, target_steps[last]),
                };
                let (a, c) = ((a.cast_const(), problem.bytes(1, a_step)), (sums, problem.bytes(1, c_step)));
                let steps = &self.steps[usize::from(inputs.end == problem.inputs)];
                for steps in steps.chunks(even_step(steps.len(), 3 * DEPTH / 2, 1)) {
                    self.multiplier.run(Block { rows, columns, steps, a, b, c, start });
                    start = Start::Held;
                }
            }
            if self.kept.is_some() {
                problem.deliver((sums, target_steps, *pitch), y, block, first_output..first_output + outputs.len());
            }
        }
    }
}

/// Whether the output channels are adjacent and fill vectors, and transposing the weights moves less than transposing
/// the windows and the results would.
fn suits_channels(problem: &Problem) -> bool {
    let (outputs, terms, width) = (problem.outputs, problem.inputs * problem.taps(), vector_bytes() / problem.size());
    (problem.y_channel, problem.bias.unwrap_or(1)) == (1, 1)
        && outputs >= 2 * width
        && outputs.next_multiple_of(width) - outputs <= outputs / 7
        && problem.positions().saturating_mul(terms + outputs) >= terms * outputs
}

/// Whether each output channel's weights are one dense row.
fn has_dense_rows(problem: &Problem) -> bool {
    let (steps, taps) = dense_steps(&problem.axes.iter().map(|axis| axis.taps).collect::<PerAxis<_>>(), 1);
    problem.axes.iter().zip(steps).all(|(axis, step)| axis.taps == 1 || axis.w == step)
        && (problem.inputs == 1 || problem.w_channels[2] == taps as isize)
}

impl Task for Direct {
    fn scratch_bytes(&self) -> usize {
        self.packed_bytes().saturating_add(self.split.threads * self.seat_bytes)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let Problem { groups, outputs, .. } = self.problem;
        if let Some(packing) = &self.packing {
            // SAFETY: no thread uses the scratch yet.
            unsafe { packing.run(job) };
        }
        self.split.run(job.pool, |seat, claims| {
            let mut seat = Buffer::new(job.scratch.get().wrapping_add(self.packed_bytes() + seat * self.seat_bytes));
            for mut unit in claims.flatten() {
                let outputs = piece(take_digit(&mut unit, outputs.div_ceil(self.outputs)), self.outputs, outputs);
                let group = take_digit(&mut unit, groups);
                // SAFETY: seats are distinct, and so are the units' parts of the result.
                unsafe { self.compute(job, &self.blocks.get(unit), group, outputs, &mut seat) };
            }
        });
        Ok(())
    }
}
