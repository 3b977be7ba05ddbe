//! Pooling and depthwise convolution, in which each channel of the result comes from one of the input.
//!
//! Lanes run across the channels if those are adjacent or the rows are short, and otherwise along the rows. The
//! vectors that are computed together are neighbours along the last axis that the lanes leave, so that they share
//! loads. Rows with a stride of 2 are *paired* instead: the kernel loads two taps at once, and parts them in registers.

use std::ops::Range;

use strida_core::op::window::lowest;
use strida_core::{PerAxis, Result};
use strida_simd::CACHE_LINE;
use strida_threads::piece;
use strida_window::{Combine, SLOTS, Sweep, Sweeper, sweeper, vector_bytes};

use super::parts::Parts;
use super::problem::Problem;
use super::slots::Slots;
use super::stage::{Buffer, Lanes, Sharing, Stage};
use crate::axes::take_digit;
use crate::blocks::{Blocks, dense_steps, even_step, offsets, staggered, volume, wanted};
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Scratch, Split, Task};

/// The input of a block whose lanes run along rows. More shares the cost of starting; less stays in the nearest cache.
const ROW_BLOCK_BYTES: usize = 16 << 10;
/// The same, for lanes across channels. Such a block has fewer rows, and more of them would be halo.
const CHANNEL_BLOCK_BYTES: usize = 64 << 10;
/// The same, for paired rows that are read in place. They pass through the cache once, so only the threads' balance
/// limits it.
const STREAMED_BLOCK_BYTES: usize = 64 << 10;
/// How far ahead of such rows to prefetch. More hides the latency of memory; less is still in the nearest cache.
const STREAM_LEAD_BYTES: usize = 4 << 10;
/// The longest window in a paired row. Each tap costs a shuffle, whereas a copy in phases shuffles each element once.
const MAX_PAIRED_TAPS: usize = 9;
/// The results in a row from which idle lanes cost less than transposing it, however wide a vector is.
const SHORT_ROW: usize = 16;
/// The longest run of channels across lanes. Longer runs suit the prefetcher; shorter ones leave room for more rows.
const RUN_BYTES: usize = 512;
/// The least input whose borders are planned apart, so that the rest needs no copy. Less is in cache anyway.
const PEELED_BYTES: usize = 512 << 10;
/// The least input that is prefetched across channels. That slows one which is in the last cache, and speeds one which
/// is not.
const PREFETCHED_BYTES: usize = 12 << 20;
/// The same for lanes along rows, whose blocks jump from channel to channel. It applies to the result too.
const PREFETCHED_ROW_BYTES: usize = 4 << 20;

/// The steps of an operand of the kernel, in elements: from window to window along each axis, and between channels.
type Steps = (PerAxis<isize>, isize);

pub(super) struct Channelwise {
    problem: Problem,
    kernel: Sweeper,
    blocks: Blocks,
    /// `None` if the kernel can read the input in place.
    stage: Option<Stage>,
    source: Steps,
    /// Where a seat keeps a block of the result, unless the kernel can write it in place.
    kept: Option<usize>,
    target: Steps,
    /// The axes in the order that their taps are taken, outermost first.
    order: PerAxis<usize>,
    taps: Vec<isize>,
    is_paired: bool,
    /// The channels in a unit of work.
    channels: usize,
    /// The channels in a layer of the kernel: one, or a vector.
    layer: usize,
    /// Of a whole block, and of the last one along the cut.
    slots: [Slots; 2],
    /// The cache lines of input to prefetch for each layer of each group of slots.
    lines_ahead: usize,
    /// The bytes from a result to the same one of the next unit, if that is prefetched.
    next_result: Option<isize>,
    /// The elements in a row of the packed weights, which come before the seats. It is 0 for pooling.
    weight_pitch: usize,
    weight_bytes: usize,
    seat_bytes: usize,
    split: Split,
}

impl Channelwise {
    /// A convolution, unless there is a way to `pool`.
    pub(super) fn plan(problem: Problem, pool: Option<Combine>, threads: usize) -> Box<dyn Task> {
        let plan = |problem| Box::new(Channelwise::new(problem, pool, threads)) as Box<dyn Task>;
        let (positions, interior) =
            (problem.positions(), problem.axes.iter().map(|axis| axis.interior().len()).product::<usize>());
        if input_bytes(&problem) >= PEELED_BYTES
            && has_whole_vectors(&problem, problem.x_channel)
            && (positions - positions / 6..positions).contains(&interior)
        {
            return Box::new(Parts::by_padding(&problem, plan));
        }
        plan(problem)
    }

    fn new(problem: Problem, pool: Option<Combine>, threads: usize) -> Channelwise {
        let (size, groups, taps, positions) = (problem.size(), problem.groups, problem.taps(), problem.positions());
        let (width, rank) = (vector_bytes() / size, problem.axes.len());
        let last = problem.axes[rank - 1];
        let has_pairs = suits_pairs(&problem);
        let has_plain_rows = last.x == 1 && (last.stride == 1 || has_pairs) && !problem.is_padded();
        let reads_in_place = |row: usize| has_plain_rows && row * last.stride >= width;
        // Such rows would take more vectors than the channels do, and need a copy either way.
        let is_short = last.output < SHORT_ROW && last.output * groups.div_ceil(width) < groups;
        let is_across =
            groups >= width.min(8) && (problem.x_channel == 1 || (is_short && !reads_in_place(last.output)));
        let is_paired = has_pairs && !is_across;
        let (lanes, shared_axis) = if is_across { (Lanes::Channels, rank - 1) } else { (Lanes::Row, rank - 2) };

        let cost = (read_bytes(&problem) + size + taps * size / 2) * BYTE_COST;
        let block_bytes = match lanes {
            Lanes::Channels => CHANNEL_BLOCK_BYTES,
            Lanes::Row if is_paired && reads_in_place(last.output) => STREAMED_BLOCK_BYTES,
            Lanes::Row => ROW_BLOCK_BYTES,
        };
        let room = block_bytes / read_bytes(&problem);
        let room = room.min(positions * groups / wanted(cost.saturating_mul(positions * groups), threads));
        let channels = match lanes {
            Lanes::Channels => even_step(groups, RUN_BYTES / size, width),
            Lanes::Row => even_step(groups, room / (positions / problem.axes[0].output), 1),
        };
        let unit = |axis| match axis {
            _ if axis > shared_axis => SLOTS * width,
            1.. if axis == shared_axis => SLOTS,
            _ => 1,
        };
        let blocks = Blocks::within(problem.shape(), (room / channels).max(unit(rank - 1)), unit);
        let shape = blocks.shape();
        let (layer, room_for) = if is_across { (width, channels.next_multiple_of(width)) } else { (1, channels) };

        let has_whole_rows = reads_in_place(blocks.get(blocks.count() - 1)[rank - 1].len());
        let is_readable = if is_across { has_whole_vectors(&problem, problem.x_channel) } else { has_whole_rows };
        let stage = (problem.is_padded() || !is_readable).then(|| {
            let sharing = |axis| if axis > shared_axis && !is_paired { Sharing::Dense } else { Sharing::Strided };
            let stage = Stage::new(&problem, &shape, sharing, lanes, room_for);
            if pool == Some(Combine::Max) { stage.padded_with(lowest(problem.dtype), problem.dtype) } else { stage }
        });
        let source = match &stage {
            Some(stage) => (stage.steps.clone(), stage.pitch),
            None => (problem.axes.iter().map(|axis| axis.x * axis.stride as isize).collect(), problem.x_channel),
        };
        let taps_along = |index: usize| match (&stage, problem.axes[index]) {
            (Some(stage), _) => stage.taps(&problem, index),
            (None, axis) => (0..axis.taps).map(|tap| problem.bytes(tap * axis.dilation, axis.x)).collect(),
        };
        let run_axis = if is_paired { rank - 1 } else { shared_axis };
        let order: PerAxis<_> = (0..rank).filter(|&axis| axis != run_axis).chain([run_axis]).collect();

        let mut seat = Scratch::default();
        seat.reserve(stage.as_ref().map_or(0, |stage| stage.bytes));
        let (steps, len) = dense_steps(&shape, if is_across { room_for } else { 1 });
        let is_writable = if is_across { has_whole_vectors(&problem, problem.y_channel) } else { last.y == 1 };
        let kept = (!is_writable).then(|| seat.reserve(len * size * if is_across { 1 } else { channels }));
        let target = match kept {
            Some(_) => (steps, if is_across { 1 } else { len as isize }),
            None => (problem.axes.iter().map(|axis| axis.y).collect(), problem.y_channel),
        };
        let slots = [0, blocks.count() - 1].map(|index| {
            let shared_taps = if is_paired { Vec::new() } else { taps_along(shared_axis) };
            Slots::new(&problem, &blocks.get(index), shared_axis, &shared_taps, [&source.0, &target.0])
        });

        let combine = pool.unwrap_or(if is_across { Combine::PerLane } else { Combine::Shared });
        let weight_pitch = if pool.is_some() { 0 } else { staggered(groups, size) };
        let lines =
            (volume(&blocks.get(0)) * layer * read_bytes(&problem)).div_ceil(CACHE_LINE * slots[0].groups.len());
        let prefetches = match lanes {
            Lanes::Channels => problem.x_channel == 1 && input_bytes(&problem) >= PREFETCHED_BYTES,
            Lanes::Row => is_paired || (last.x == 1 && input_bytes(&problem) >= PREFETCHED_ROW_BYTES),
        };
        let lines_ahead = if prefetches { lines.min(4 * SLOTS) } else { 0 };
        let writes_far = !is_across && is_writable && positions * groups >= PREFETCHED_ROW_BYTES / size;
        let units = blocks.count() * groups.div_ceil(channels);
        Channelwise {
            kernel: sweeper(combine, problem.dtype).expect("`overrides` has checked the dtype"),
            taps: offsets(order.iter().map(|&axis| taps_along(axis))),
            weight_bytes: (taps + 1).saturating_mul(weight_pitch * size),
            seat_bytes: seat.bytes,
            next_result: writes_far.then(|| problem.bytes(channels, problem.y_channel)),
            split: Split::new(units, cost * channels * shape.iter().product::<usize>(), threads),
            problem,
            blocks,
            stage,
            source,
            kept,
            target,
            order,
            is_paired,
            channels,
            layer,
            slots,
            lines_ahead,
            weight_pitch,
        }
    }

    /// Writes a row of biases, and a row of weights for each tap, to the start of the scratch.
    unsafe fn pack_weights(&self, Job { inputs, scratch, .. }: Job<'_>) {
        let (problem, size) = (&self.problem, self.problem.size());
        let axes = self.order.iter().map(|&axis| problem.axes[axis]);
        let (steps, _) = dense_steps(&axes.clone().map(|axis| axis.taps).collect::<PerAxis<_>>(), self.weight_pitch);
        let mut taps: PerAxis<_> =
            axes.zip(steps).map(|(axis, to)| Edge { len: axis.taps, from: axis.w, to }).collect();
        taps.sort_by_key(|edge| std::cmp::Reverse(edge.from));
        let row = |from| [Edge { len: problem.groups, from, to: 1 }].into_iter();
        // SAFETY: the scratch has room for these rows, and the edges describe the operands.
        unsafe {
            scratch.get().write_bytes(0, self.weight_bytes);
            if let Some(step) = problem.bias {
                copy_box(size, inputs[2].get(), scratch.get(), row(step));
            }
            let rows = scratch.get().add(self.weight_pitch * size);
            copy_box(size, inputs[1].get(), rows, taps.into_iter().chain(row(problem.w_channels[0])));
        }
    }

    /// Where to start prefetching while `channels` of `block` are computed. It guesses that the input is dense.
    fn next_input(&self, x: *mut u8, block: &[Range<usize>], channels: &Range<usize>) -> *const u8 {
        let problem = &self.problem;
        if self.is_paired && self.stage.is_none() {
            return problem.window(x, block, channels.start).wrapping_add(STREAM_LEAD_BYTES);
        } else if self.layer == 1 {
            return problem.window(x, block, channels.end);
        }
        // Each run of channels takes its share of the next block, beyond what this one has read.
        let (axis, len) = (problem.axes[self.blocks.cut], block[self.blocks.cut].len());
        let beyond = problem.bytes((len - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1, axis.x);
        problem
            .window(x, block, 0)
            .wrapping_offset(beyond)
            .wrapping_add(channels.start * volume(block) * read_bytes(problem))
    }

    unsafe fn compute(&self, job: Job<'_>, block: &[Range<usize>], channels: Range<usize>, seat: &mut Buffer) {
        let Channelwise { problem, blocks, layer, target: (steps, pitch), .. } = self;
        let (x, y) = (job.inputs[0].get(), job.outputs[0].get());
        let from = if self.stage.is_some() { seat.start } else { problem.window(x, block, channels.start) };
        let to = self.kept.map_or(problem.place(y, block, channels.start), |offset| seat.start.wrapping_add(offset));
        let weights = job.scratch.get().wrapping_add(channels.start * problem.size());
        let slots = &self.slots[usize::from(block[blocks.cut].end == problem.axes[blocks.cut].output)];
        let sweep = Sweep {
            slots: &slots.groups,
            bytes: slots.bytes,
            taps: &self.taps,
            run: if self.is_paired { problem.axes[block.len() - 1].taps } else { slots.run },
            is_paired: self.is_paired,
            divisor: problem.divisor,
            layers: channels.len().div_ceil(*layer),
            from: (from, problem.bytes(*layer, self.source.1)),
            to: (to, problem.bytes(*layer, *pitch)),
            weights: (weights, problem.bytes(self.weight_pitch, 1)),
            ahead: (self.next_input(x, block, &channels), self.lines_ahead),
            next_result: self.next_result,
        };
        // SAFETY: the tables were made for this source and target, and the caller vouches for the seat and the result.
        unsafe {
            if let Some(stage) = &self.stage {
                stage.load(problem, x, block, channels.clone(), seat);
            }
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

/// The bytes of input that windows read.
fn input_bytes(problem: &Problem) -> usize {
    (problem.positions() * problem.groups).saturating_mul(read_bytes(problem))
}

/// The bytes of input that each result adds to a block.
fn read_bytes(problem: &Problem) -> usize {
    problem.axes.iter().map(|axis| axis.stride.min(axis.taps)).product::<usize>() * problem.size()
}

/// Whether the kernel can take rows with a stride of 2 as they are, and loses no sharing between rows by it.
fn suits_pairs(problem: &Problem) -> bool {
    let [.., above, last] = problem.axes[..] else { return false };
    (last.x, last.stride, last.dilation) == (1, 2, 1)
        && (2..=MAX_PAIRED_TAPS).contains(&last.taps)
        && (above.taps == 1 || above.stride > 1)
}

/// Whether channels that are `step` apart fill vectors exactly.
fn has_whole_vectors(problem: &Problem, step: isize) -> bool {
    step == 1 && (problem.groups * problem.size()).is_multiple_of(vector_bytes())
}
