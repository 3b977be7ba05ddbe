//! The cotangent of a convolution's weights, as a matrix product that sums over the windows.
//!
//! Lanes run across the output channels, so the windows' values are transposed a block at a time. The other factor is a
//! stage, whose rows are the input channels at each tap. Few weights would leave threads idle, so the windows are cut
//! into parts whose sums are added at the end. The cuts do not depend on the number of threads.

use std::ops::Range;

use strida_core::{Constant, PerAxis, Result};
use strida_gemm::{Block, Multiplier, Start};
use strida_simd::CACHE_LINE;
use strida_threads::piece;

use super::direct::TERM_COST;
use super::problem::Problem;
use super::stage::{Buffer, Lanes, Sharing, Stage};
use crate::axes::take_digit;
use crate::blocks::{Blocks, dense_steps, even_step, offsets, volume};
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Split, Task};

/// The size of a block's values, which stay in the first-level cache.
const VALUE_BYTES: usize = 32 << 10;
/// The taps times the input channels in a tile of the weights. More transpose the values less often; fewer stay in cache.
const TILE_ROWS: usize = 576;
/// The size of a row of such a tile, which is the widest panel of the product.
const TILE_BYTES: usize = 256;
/// The fewest windows in a part, which repay adding its sums, and the most units of work that parts are cut for.
const PART_WINDOWS: usize = 768;
const MAX_UNITS: usize = 32;

pub(super) struct Correlation {
    /// That of the convolution: its result is the second operand here, and its weights are the result.
    problem: Problem,
    multiplier: Multiplier,
    blocks: Blocks,
    stage: Stage,
    /// The input and the output channels in a tile of the weights.
    tile: [usize; 2],
    /// The elements from one window's values to the next, and from one row of sums to the next.
    pitch: usize,
    /// The offset of each window of a block in the stage, and among the values.
    steps: Vec<[isize; 2]>,
    /// The rows of a tile that are adjacent in the stage: where they start there, and how many they are.
    runs: Vec<(isize, usize)>,
    /// The offset of the sums of each part but the first, as steps of a product that adds them.
    later_parts: Vec<[isize; 2]>,
    one: Constant,
    multiplying: Split,
    adding: Split,
}

impl Correlation {
    pub(super) fn new(problem: Problem, threads: usize) -> Correlation {
        let multiplier = Multiplier::of(problem.dtype).expect("`overrides` has checked the dtype");
        let (size, taps) = (problem.size(), problem.taps());
        let tile = [even_step(problem.inputs, TILE_ROWS / taps, 1), problem.outputs.min(TILE_BYTES / size)];
        let pitch = tile[1].next_multiple_of(CACHE_LINE / size);
        let blocks = Blocks::within(problem.shape(), VALUE_BYTES / size / pitch, |_| 1);
        let shape = blocks.shape();
        let stage = Stage::new(&problem, &shape, |_| Sharing::Strided, Lanes::Channels, tile[0]);

        let along =
            |(&len, &step): (&usize, &isize)| (0..len).map(|index| problem.bytes(index, step)).collect::<Vec<_>>();
        let windows = offsets(shape.iter().zip(&stage.steps).map(along));
        let steps = windows
            .into_iter()
            .zip(0..)
            .map(|(offset, number)| [offset, problem.bytes(number, pitch as isize)])
            .collect();
        let in_stage = offsets((0..shape.len()).map(|axis| stage.taps(&problem, axis)));
        let runs = in_stage
            .chunk_by(|a, b| b - a == problem.bytes(tile[0], 1))
            .map(|run| (run[0], run.len() * tile[0]))
            .collect();

        let tiles = problem.groups * problem.inputs.div_ceil(tile[0]) * problem.outputs.div_ceil(tile[1]);
        let parts = (problem.positions() / PART_WINDOWS).min(MAX_UNITS / tiles).clamp(1, blocks.count());
        let sum_bytes = taps * tile[0] * pitch * size;
        let cost = (problem.positions() / parts).saturating_mul(sum_bytes * TERM_COST);
        Correlation {
            one: Constant::new("conv", 1.into(), problem.dtype).expect("every dtype holds one"),
            problem,
            multiplier,
            blocks,
            stage,
            tile,
            pitch,
            steps,
            runs,
            later_parts: (1..parts).map(|part| [0, (part * sum_bytes) as isize]).collect(),
            multiplying: Split::new(tiles * parts, cost, threads),
            adding: Split::new(tiles, (parts + 2) * sum_bytes * BYTE_COST, threads),
        }
    }

    fn parts(&self) -> usize {
        self.later_parts.len() + 1
    }

    /// The size of the sums of one part of one tile.
    fn sum_bytes(&self) -> usize {
        self.problem.taps() * self.tile[0] * self.pitch * self.problem.size()
    }

    /// Room for a block's values, and then the stage.
    fn seat_bytes(&self) -> [usize; 2] {
        [self.steps.len() * self.pitch * self.problem.size(), self.stage.bytes.next_multiple_of(CACHE_LINE)]
    }

    /// The group, and the input and the output channels within it, of tile number `number`.
    fn channels(&self, mut number: usize) -> (usize, [Range<usize>; 2]) {
        let all = [self.problem.inputs, self.problem.outputs];
        let ranges = [0, 1].map(|side| {
            piece(take_digit(&mut number, all[side].div_ceil(self.tile[side])), self.tile[side], all[side])
        });
        (number, ranges)
    }

    /// Sums the windows of one part of one tile into `sums`.
    ///
    /// # Safety
    /// `sums` and `values` are this unit's own scratch, and the job's inputs are those that were planned for.
    unsafe fn multiply(&self, job: Job<'_>, unit: usize, sums: *mut u8, values: *mut u8, stage: &mut Buffer) {
        let (Correlation { problem, blocks, pitch, .. }, parts) = (self, self.parts());
        let ((group, [inputs, outputs]), part) = (self.channels(unit / parts), unit % parts);
        let (first_input, row_bytes) = (group * problem.inputs, problem.bytes(1, *pitch as isize));
        let (value_steps, mut start) = (dense_steps(&blocks.shape(), *pitch).0, Start::Zero);
        for block in (part * blocks.count() / parts..(part + 1) * blocks.count() / parts).map(|index| blocks.get(index))
        {
            let windows = problem.axes.iter().zip(&block).zip(&value_steps);
            let edges = windows.map(|((axis, range), &to)| Edge { len: range.len(), from: axis.y, to });
            let across = Edge { len: outputs.len(), from: problem.y_channel, to: 1 };
            let from = problem.place(job.inputs[1].get(), &block, group * problem.outputs + outputs.start);
            let (steps, mut row) = (&self.steps[..volume(&block)], sums);
            // SAFETY: the copies fit the seat, and the rows the sums. Channels that a last tile lacks are still
            // initialised in the stage, and their sums are never used.
            unsafe {
                copy_box(problem.size(), from, values, edges.chain([across]));
                self.stage.load(
                    problem,
                    job.inputs[0].get(),
                    &block,
                    first_input + inputs.start..first_input + inputs.end,
                    stage,
                );
                for &(offset, rows) in &self.runs {
                    let a = (stage.start.offset(offset).cast_const(), problem.bytes(1, 1));
                    self.multiplier.run(Block {
                        rows,
                        columns: outputs.len(),
                        steps,
                        a,
                        b: values,
                        c: (row, row_bytes),
                        start,
                    });
                    row = row.offset(rows as isize * row_bytes);
                }
            }
            start = Start::Held;
        }
    }

    /// Adds the parts of tile number `number`, whose sums start at `sums`, and puts that among the weights.
    ///
    /// # Safety
    /// Every part of the tile has been summed, and no other thread writes its weights.
    unsafe fn add(&self, job: Job<'_>, number: usize, sums: *mut u8) {
        let (Correlation { problem, pitch, .. }, (group, [inputs, outputs])) = (self, self.channels(number));
        let [w_group, w_output, w_input] = problem.w_channels;
        let first = problem.bytes(group, w_group)
            + problem.bytes(outputs.start, w_output)
            + problem.bytes(inputs.start, w_input);
        let kernel: PerAxis<_> = problem.axes.iter().map(|axis| axis.taps).collect();
        let taps = problem.axes.iter().zip(dense_steps(&kernel, self.tile[0] * pitch).0);
        let channels = [
            Edge { len: outputs.len(), from: 1, to: w_output },
            Edge { len: inputs.len(), from: *pitch as isize, to: w_input },
        ];
        let edges = channels.into_iter().chain(taps.map(|(axis, from)| Edge { len: axis.taps, from, to: axis.w }));
        // SAFETY: every part has written these columns of each row, and the tile lies within the weights.
        unsafe {
            for row in (0..self.sum_bytes()).step_by(pitch * problem.size()).filter(|_| self.parts() > 1) {
                let (a, row) = ((self.one.bytes().as_ptr(), 0), sums.add(row));
                let steps = &self.later_parts;
                self.multiplier.run(Block {
                    rows: 1,
                    columns: outputs.len(),
                    steps,
                    a,
                    b: row,
                    c: (row, 0),
                    start: Start::Held,
                });
            }
            copy_box(problem.size(), sums, job.outputs[0].get().offset(first), edges);
        }
    }
}

impl Task for Correlation {
    fn scratch_bytes(&self) -> usize {
        let seats = self.multiplying.threads * self.seat_bytes().iter().sum::<usize>();
        self.multiplying.units.saturating_mul(self.sum_bytes()).saturating_add(seats)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let (sums, [value_bytes, stage_bytes]) =
            (|unit| job.scratch.get().wrapping_add(unit * self.sum_bytes()), self.seat_bytes());
        self.multiplying.run(job.pool, |seat, claims| {
            let values = sums(self.multiplying.units).wrapping_add(seat * (value_bytes + stage_bytes));
            let mut stage = Buffer::new(values.wrapping_add(value_bytes));
            // SAFETY: seats are distinct, and so are the units' sums.
            claims.flatten().for_each(|unit| unsafe { self.multiply(job, unit, sums(unit), values, &mut stage) });
        });
        self.adding.run(job.pool, |_, claims| {
            // SAFETY: all the sums are complete, and the tiles are distinct.
            claims.flatten().for_each(|tile| unsafe { self.add(job, tile, sums(tile * self.parts())) });
        });
        Ok(())
    }
}
