//! Pooling and depthwise convolution, in which each channel of the result comes from one of the input.
//!
//! Lanes run across the channels if those are adjacent or the rows are very short, and otherwise along the rows.

use std::ops::Range;

use strida_core::op::window::lowest;
use strida_core::{Constant, PerAxis, Result};
use strida_window::{Combine, SLOTS, Slot, Sweep, Sweeper, sweeper, vector_bytes};

use super::blocks::{Blocks, dense_steps, even_step, offsets, piece, pieces, staggered, wanted};
use super::problem::Problem;
use super::stage::{Buffer, Lanes, Phases, Stage};
use crate::axes::take_digit;
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Scratch, Split, Task};

/// The input of a block whose lanes run along rows. More shares the cost of starting; less stays in the nearest cache.
const ROW_BLOCK_BYTES: usize = 16 << 10;
/// The same, for lanes across channels. Such a block has fewer rows, and more of them would be halo.
const CHANNEL_BLOCK_BYTES: usize = 64 << 10;
/// The longest run of channels in such a block. Longer runs suit the prefetcher; shorter ones leave room for more rows.
const RUN_BYTES: usize = 512;

/// The vectors that cover one layer of a block, and the bytes of each that are results.
type Slots = (Vec<[Slot; SLOTS]>, usize);

pub(super) struct Channelwise {
    problem: Problem,
    kernel: Sweeper,
    blocks: Blocks,
    stage: Stage,
    taps: Vec<isize>,
    /// The channels in a unit of work.
    channels: usize,
    /// The channels in a layer of the kernel: one, or a vector.
    layer: usize,
    /// The slots of a whole block, and of the last one along the cut.
    slots: [Slots; 2],
    /// Where a seat keeps a block of the result, unless the kernel can write it in place.
    kept: Option<usize>,
    /// The steps of what the kernel writes, along each axis and from one channel to the next.
    target: (PerAxis<isize>, isize),
    /// The elements in a row of the packed weights, which come before the seats. It is 0 for pooling.
    weight_pitch: usize,
    weight_bytes: usize,
    seat_bytes: usize,
    split: Split,
}

impl Channelwise {
    /// A convolution, unless there is a way to `pool`.
    pub(super) fn new(problem: Problem, pool: Option<Combine>, threads: usize) -> Channelwise {
        let (size, groups, taps, positions) = (problem.size(), problem.groups, problem.taps(), problem.positions());
        let (width, last) = (vector_bytes() / size, problem.axes[problem.axes.len() - 1]);
        let is_across = groups >= width.min(8) && (problem.x_channel == 1 || last.output < width.min(4));
        let lanes = if is_across { Lanes::Channels } else { Lanes::Row };

        // The input that each result adds to a stage, and the time that it takes.
        let read = problem.axes.iter().map(|axis| axis.stride.min(axis.taps)).product::<usize>() * size;
        let cost = (read + size + taps * size / 2) * BYTE_COST;
        let wanted = wanted(cost.saturating_mul(positions * groups), threads);
        let room =
            ((if is_across { CHANNEL_BLOCK_BYTES } else { ROW_BLOCK_BYTES }) / read).min(positions * groups / wanted);
        let image = positions / problem.axes[0].output;
        let channels = match lanes {
            Lanes::Channels => even_step(groups, RUN_BYTES / size, width),
            Lanes::Row => even_step(groups, room / image, 1),
        };
        let blocks =
            Blocks::within(problem.shape(), (room / channels).max(SLOTS * if is_across { 1 } else { width }), width);
        let shape = blocks.shape();

        let (layer, room_for) = if is_across { (width, channels.next_multiple_of(width)) } else { (1, channels) };
        let phases = problem.axes.iter().zip(&shape).map(|(axis, &len)| Phases::of(axis, len, true));
        let mut stage = Stage::new(size, &shape, phases.collect(), lanes, room_for);
        if pool == Some(Combine::Max) {
            let fill = Constant::new("max_pool", lowest(problem.dtype), problem.dtype);
            stage = stage.padded_with(fill.expect("a dtype holds its lowest value").bytes());
        }

        let mut seat = Scratch::default();
        seat.reserve(stage.bytes);
        let (steps, len) = dense_steps(&shape, if is_across { room_for } else { 1 });
        let is_in_place = if is_across { problem.y_channel == 1 && groups % width == 0 } else { last.y == 1 };
        let kept = (!is_in_place).then(|| seat.reserve(len * size * if is_across { 1 } else { channels }));
        let target = match kept {
            Some(_) => (steps, if is_across { 1 } else { len as isize }),
            None => (problem.axes.iter().map(|axis| axis.y).collect(), problem.y_channel),
        };
        let slots =
            [0, blocks.count() - 1].map(|index| slots(&problem, &blocks.get(index), lanes, [&stage.steps, &target.0]));

        let combine = pool.unwrap_or(if is_across { Combine::PerLane } else { Combine::Shared });
        let weight_pitch = if pool.is_some() { 0 } else { staggered(groups, size) };
        let units = blocks.count() * groups.div_ceil(channels);
        Channelwise {
            kernel: sweeper(combine, problem.dtype).expect("`overrides` has checked the dtype"),
            taps: stage.taps(&problem),
            weight_bytes: (taps + 1).saturating_mul(weight_pitch * size),
            seat_bytes: seat.bytes,
            split: Split::new(units, cost * channels * shape.iter().product::<usize>(), threads),
            problem,
            blocks,
            stage,
            channels,
            layer,
            slots,
            kept,
            target,
            weight_pitch,
        }
    }

    /// Writes a row of biases, and a row of weights for each tap, to the start of the scratch.
    unsafe fn pack_weights(&self, Job { inputs, scratch, .. }: Job<'_>) {
        let (problem, size) = (&self.problem, self.problem.size());
        let (steps, _) =
            dense_steps(&problem.axes.iter().map(|axis| axis.taps).collect::<PerAxis<_>>(), self.weight_pitch);
        let taps = problem.axes.iter().zip(steps).map(|(axis, to)| Edge { len: axis.taps, from: axis.w, to });
        let row = |from| [Edge { len: problem.groups, from, to: 1 }].into_iter();
        // SAFETY: the scratch has room for these rows, and the edges describe the operands.
        unsafe {
            scratch.get().write_bytes(0, self.weight_bytes);
            if let Some(step) = problem.bias {
                copy_box(size, inputs[2].get(), scratch.get(), row(step));
            }
            let rows = scratch.get().add(self.weight_pitch * size);
            copy_box(size, inputs[1].get(), rows, taps.chain(row(problem.w_channels[0])));
        }
    }

    unsafe fn compute(&self, job: Job<'_>, block: &[Range<usize>], channels: Range<usize>, seat: &mut Buffer) {
        let Channelwise { problem, stage, blocks, layer, target: (steps, pitch), .. } = self;
        let y = job.outputs[0].get();
        let to = self.kept.map_or(problem.place(y, block, channels.start), |offset| seat.start.wrapping_add(offset));
        let weights = job.scratch.get().wrapping_add(channels.start * problem.size());
        let (slots, bytes) = &self.slots[usize::from(block[blocks.cut].end == problem.axes[blocks.cut].output)];
        let sweep = Sweep {
            slots,
            bytes: *bytes,
            taps: &self.taps,
            layers: channels.len().div_ceil(*layer),
            from: (seat.start, problem.bytes(*layer, stage.pitch)),
            to: (to, problem.bytes(*layer, *pitch)),
            weights: (weights, problem.bytes(self.weight_pitch, 1)),
        };
        // SAFETY: the tables were made for this stage and target, and the caller vouches for the seat and the result.
        unsafe {
            stage.load(problem, job.inputs[0].get(), block, channels.clone(), seat);
            (self.kernel)(&sweep);
            if self.kept.is_some() {
                problem.deliver((to, steps, *pitch), y, block, channels);
            }
        }
    }
}

impl Task for Channelwise {
    fn scratch_bytes(&self) -> usize {
        self.weight_bytes.saturating_add(self.split.threads * self.seat_bytes)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        if self.weight_pitch > 0 {
            // SAFETY: no thread uses the scratch yet.
            unsafe { self.pack_weights(job) };
        }
        let groups = self.problem.groups;
        self.split.run(job.pool, |seat, claims| {
            let mut seat = Buffer::new(job.scratch.get().wrapping_add(self.weight_bytes + seat * self.seat_bytes));
            for mut unit in claims.flatten() {
                let channels = piece(take_digit(&mut unit, groups.div_ceil(self.channels)), self.channels, groups);
                // SAFETY: seats are distinct, and so are the units' parts of the result.
                unsafe { self.compute(job, &self.blocks.get(unit), channels, &mut seat) };
            }
        });
        Ok(())
    }
}

/// The slots of `block`, given the steps of the stage and of the target.
fn slots(problem: &Problem, block: &[Range<usize>], lanes: Lanes, steps: [&[isize]; 2]) -> Slots {
    let (size, last) = (problem.size(), block.len() - 1);
    let (len, width) = (block[last].len(), vector_bytes() / size);
    // A row's last vector overlaps the one before it, so only a row that is shorter than a vector is stored in part.
    let (step, bytes) = if lanes == Lanes::Row { (width.min(len), width.min(len) * size) } else { (1, width * size) };
    let [from, to] = steps.map(|steps| {
        offsets(block.iter().zip(steps).enumerate().map(|(axis, (range, &unit))| {
            let (len, step) = (range.len(), if axis == last { step } else { 1 });
            (0..len).step_by(step).map(move |at| problem.bytes(at.min(len - step), unit))
        }))
    });
    let slot = |index: usize| Slot { from: from[index], to: to[index] };
    let groups =
        pieces(0..from.len(), SLOTS).map(|group| std::array::from_fn(|at| slot((group.start + at).min(group.end - 1))));
    (groups.collect(), bytes)
}
