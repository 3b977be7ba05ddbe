//! Convolution with a small kernel by Winograd's method: for each point, a product of transformed tiles and kernels.
//!
//! A thread transforms a block of tiles once, and multiplies it by a few output channels' kernels at a time. Where many
//! blocks use the kernels they are transformed beforehand, and otherwise piece by piece, so that they never leave the
//! cache. Neither choice changes a bit of the result.
//!
//! A transform spreads a NaN or an infinity over its whole tile, and so too the rounding error of an outlier. So if any
//! result is not finite, or any window's inputs are dwarfed by others in its tile, [`Direct`] computes all of them again.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use strida_core::{DType, PerAxis, Result};
use strida_gemm::{Block, Multiplier, Start};
use strida_threads::{piece, pieces};
use strida_window::vector_bytes;
use strida_window::winograd::{Tiles, Transforms, raise_peaks};

use super::direct::Direct;
use super::problem::{Axis, Problem};
use super::stage::{Buffer, Lanes, Sharing, Stage};
use crate::blocks::{Blocks, dense_steps, even_step, staggered, volume, wanted};
use crate::copy::{Edge, copy_box};
use crate::task::{Job, Scratch, Split, Task};

const SIZE: usize = size_of::<f32>();
/// The input channels that are multiplied in one pass. More revisit the sums less often; fewer stay in cache.
const DEPTH: usize = 64;
/// The most input channels. A thread keeps all of them for each tile of its block.
const MAX_INPUTS: usize = 1 << 13;
/// The points in a block if the kernels are transformed beforehand. More reread those less often; fewer stay in cache.
const SHARING_POINTS: usize = 1080;
/// The points in a block that transforms the kernels itself.
const OWN_POINTS: usize = 2600;
/// The most that transformed kernels may take and still be kept. Beyond the last cache, reading is slower than making.
const SHARED_BYTES: usize = 4 << 20;
/// The time to move and transform a vector of inputs or of results, for each point, in multiply-adds of a vector.
const TILE_COST: f64 = 10.0;
/// The same for a vector of kernels.
const KERNEL_COST: f64 = 6.0;
/// The share of a plain sum's time that the method must come under, since it rounds more.
const WORTH: f64 = 0.9;
/// How many times larger the largest input of a tile may be than that of any of its windows. The window's relative
/// error grows by as much; a lower limit gives up on the method more often.
const MAX_CONTRAST: f32 = 256.0;
/// The picoseconds that a multiply-add takes.
const TERM_COST: usize = 20;

pub(super) struct Winograd {
    /// With two spatial axes.
    problem: Problem,
    transforms: Transforms,
    multiplier: Multiplier,
    /// Of tiles.
    blocks: Blocks,
    stage: Stage,
    /// The input channels in a pass, and the output channels in a unit of work. Both are whole vectors.
    depth: usize,
    width: usize,
    /// For each input channel of a pass, its offset in a transformed tile and in the transformed kernels.
    steps: Vec<[isize; 2]>,
    /// The bytes from one point to the next, in transformed tiles, in transformed kernels, and in their products.
    point_steps: [usize; 3],
    /// The steps of a block of results in a seat, in elements.
    result_steps: PerAxis<isize>,
    regions: Regions,
    /// The size of all transformed kernels, which come before the seats, or 0 if each thread makes its own.
    shared_bytes: usize,
    split: Split,
    fallback: Direct,
}

/// The offsets of what a seat holds after its stage, and its whole size.
struct Regions {
    peaks: usize,
    tiles: usize,
    weights: usize,
    kernels: usize,
    sums: usize,
    bias: usize,
    results: usize,
    bytes: usize,
}

impl Winograd {
    /// The plan, if the method applies and saves more than its transforms cost.
    pub(super) fn plan(problem: &Problem, threads: usize) -> Option<Winograd> {
        let Problem { dtype: DType::F32, groups: 1, inputs: ..=MAX_INPUTS, .. } = *problem else { return None };
        let mut problem = problem.clone();
        if problem.axes.len() == 2 {
            problem.axes.insert(1, Axis::UNIT);
        }
        let [_, down, across] = problem.axes[..] else { return None };
        let is_dense = [down, across].iter().all(|axis| (axis.stride, axis.dilation) == (1, 1));
        let transforms = Transforms::of(down.taps, across.taps).filter(|_| is_dense)?;

        let lanes = vector_bytes() / SIZE;
        let [inputs, outputs, positions] = [problem.inputs, problem.outputs, problem.positions()];
        let [whole_inputs, whole_outputs, whole_positions] =
            [inputs, outputs, positions].map(|len| len.next_multiple_of(lanes) as f64);
        let tiles = tile_grid(&problem, transforms).iter().product::<usize>() as f64;
        let each_point =
            inputs as f64 * whole_outputs * (tiles + KERNEL_COST) + (whole_inputs + whole_outputs) * tiles * TILE_COST;
        let plain = (inputs * outputs * problem.taps()) as f64 * whole_positions;
        (each_point * transforms.points as f64 <= WORTH * plain).then(|| Winograd::new(problem, transforms, threads))
    }

    fn new(problem: Problem, transforms: Transforms, threads: usize) -> Winograd {
        let (inputs, outputs, points) = (problem.inputs, problem.outputs, transforms.points);
        let multiplier = Multiplier::of(DType::F32).expect("f32 has a multiplier");
        let (lanes, grid) = (vector_bytes() / SIZE, tile_grid(&problem, transforms));
        let depth = even_step(inputs.next_multiple_of(lanes), DEPTH, lanes);
        let width = multiplier.tile()[1].min(outputs.next_multiple_of(lanes));
        let (passes, parts, all) = (inputs.div_ceil(depth), outputs.div_ceil(width), grid.iter().product::<usize>());

        let kernel_step = staggered(depth * width, SIZE) * SIZE;
        let kernel_bytes = (passes * parts).saturating_mul(points * kernel_step);
        let shares = all > OWN_POINTS / points && kernel_bytes <= SHARED_BYTES;
        let tile_cost = inputs * width * points * TERM_COST;
        let least_blocks = wanted(tile_cost.saturating_mul(all * parts), threads).min(threads).div_ceil(parts);
        let most = if shares { SHARING_POINTS / points } else { (OWN_POINTS / points).min(all.div_ceil(least_blocks)) };
        let blocks = Blocks::within(grid, most, |_| 1);
        let (tiles, shape) = (volume(&blocks.get(0)), covered(&blocks.get(0), transforms).map(|range| range.len()));

        let stage = Stage::new(&problem, &shape, |_| Sharing::Dense, Lanes::Channels, depth);
        let [tile_step, sum_step] = [depth, width].map(|len| staggered(tiles * len, SIZE) * SIZE);
        let (result_steps, result_len) = dense_steps(&shape, width);
        let mut seat = Scratch::default();
        seat.reserve(stage.bytes);
        let regions = Regions {
            peaks: seat.reserve(stage.bytes.div_ceil(depth)),
            tiles: seat.reserve(passes.saturating_mul(points * tile_step)),
            weights: seat.reserve(depth * problem.taps() * width * SIZE),
            kernels: seat.reserve(if shares { 0 } else { points * kernel_step }),
            sums: seat.reserve(points * sum_step),
            bias: seat.reserve(width * SIZE),
            results: seat.reserve(result_len * SIZE),
            bytes: seat.bytes,
        };
        Winograd {
            steps: (0..depth).map(|channel| [1, width].map(|step| (channel * step * SIZE) as isize)).collect(),
            point_steps: [tile_step, kernel_step, sum_step],
            shared_bytes: if shares { kernel_bytes } else { 0 },
            split: Split::new(blocks.count() * parts, tile_cost.saturating_mul(tiles), threads),
            fallback: Direct::new(problem.clone(), threads),
            problem,
            transforms,
            multiplier,
            blocks,
            stage,
            depth,
            width,
            result_steps,
            regions,
        }
    }

    /// Where the transformed kernels of a pass and of a part of the output channels are, if they are shared.
    fn shared(&self, job: Job<'_>, pass: usize, part: usize) -> *mut u8 {
        let index = part * self.problem.inputs.div_ceil(self.depth) + pass;
        job.scratch.get().wrapping_add(index * self.transforms.points * self.point_steps[1])
    }

    /// Transforms the kernels of a pass and of a part of the output channels. The lanes beyond the last channel are
    /// zero.
    unsafe fn transform_kernels(&self, job: Job<'_>, pass: usize, part: usize, seat: *mut u8, to: *mut u8) {
        let Winograd { ref problem, depth, width, .. } = *self;
        let (inputs, outputs) = (piece(pass, depth, problem.inputs), piece(part, width, problem.outputs));
        let [_, w_output, w_input] = problem.w_channels;
        let (steps, len) = dense_steps(&[inputs.len(), problem.axes[1].taps, problem.axes[2].taps], width);
        let edges = [
            Edge { len: inputs.len(), from: w_input, to: steps[0] },
            Edge { len: problem.axes[1].taps, from: problem.axes[1].w, to: steps[1] },
            Edge { len: problem.axes[2].taps, from: problem.axes[2].w, to: steps[2] },
            Edge { len: outputs.len(), from: w_output, to: 1 },
        ];
        let [next, down, across] = [0, 1, 2].map(|axis| problem.bytes(1, steps[axis]));
        // SAFETY: the edges lie within the weights, and the caller vouches for the seat and for `to`.
        unsafe {
            let from = job.inputs[1]
                .get()
                .offset(problem.bytes(inputs.start, w_input) + problem.bytes(outputs.start, w_output));
            let start = seat.add(self.regions.weights);
            if outputs.len() < width {
                start.write_bytes(0, len * SIZE);
            }
            copy_box(SIZE, from, start, edges.into_iter());
            let to = Tiles::points(to, across, self.point_steps[1] as isize);
            (self.transforms.kernels)(inputs.len(), outputs.len(), Tiles { start, next, down, across }, to);
        }
    }

    /// Each row of tiles in `block`: the number of its first tile, and that tile in a buffer with `steps`.
    fn rows(&self, block: &[Range<usize>], start: *mut u8, steps: &[isize]) -> impl Iterator<Item = (usize, Tiles)> {
        let ([images, rows, columns], [image, down, across]) =
            ([0, 1, 2].map(|axis| block[axis].len()), [0, 1, 2].map(|axis| steps[axis] * SIZE as isize));
        let [height, width] = self.transforms.tile;
        (0..images * rows).map(move |index| {
            let start =
                start.wrapping_offset((index / rows) as isize * image + (index % rows * height) as isize * down);
            (index * columns, Tiles { start, next: width as isize * across, down, across })
        })
    }

    /// Transforms every input channel of the tiles in `block`, and says whether they are [even](Self::is_even).
    unsafe fn transform_tiles(&self, job: Job<'_>, block: &[Range<usize>], seat: &mut Buffer) -> bool {
        let (next, step) = (self.depth * SIZE, self.point_steps[0]);
        // SAFETY: the stage covers these tiles, and the caller vouches for the seat.
        unsafe {
            let (positions, peaks) =
                (self.stage.steps[0] as usize / self.depth * block[0].len(), seat.start.add(self.regions.peaks).cast());
            std::ptr::write_bytes(peaks, 0, positions);
            let peaks = std::slice::from_raw_parts_mut(peaks, positions);
            for (pass, channels) in pieces(0..self.problem.inputs, self.depth).enumerate() {
                self.stage.load(
                    &self.problem,
                    job.inputs[0].get(),
                    &covered(block, self.transforms),
                    channels.clone(),
                    seat,
                );
                let values = std::slice::from_raw_parts(seat.start.cast(), positions * self.depth);
                raise_peaks(peaks, values, self.depth, channels.len());
                for (tile, from) in self.rows(block, seat.start, &self.stage.steps) {
                    let to = seat.start.add(self.regions.tiles + pass * self.transforms.points * step + tile * next);
                    let to = Tiles::points(to, next as isize, step as isize);
                    (self.transforms.inputs)(block[2].len(), channels.len(), from, to);
                }
            }
            self.is_even(block, peaks)
        }
    }

    /// Computes a part of the output channels from the seat's transformed tiles, and says whether they are finite.
    unsafe fn compute(&self, job: Job<'_>, block: &[Range<usize>], part: usize, seat: *mut u8) -> bool {
        let Winograd {
            ref problem, ref regions, depth, width, point_steps: [tile_step, kernel_step, sum_step], ..
        } = *self;
        let (outputs, next) = (piece(part, width, problem.outputs), (width * SIZE) as isize);
        let (rows, columns) = (volume(block), outputs.len().next_multiple_of(vector_bytes() / SIZE));
        // SAFETY: the regions were sized for these steps, and the caller vouches for the seat and the result.
        unsafe {
            let [sums, bias, results] = [regions.sums, regions.bias, regions.results].map(|offset| seat.add(offset));
            for (pass, inputs) in pieces(0..problem.inputs, depth).enumerate() {
                let kernels =
                    if self.shared_bytes > 0 { self.shared(job, pass, part) } else { seat.add(regions.kernels) };
                if self.shared_bytes == 0 {
                    self.transform_kernels(job, pass, part, seat, kernels);
                }
                let (steps, start) = (&self.steps[..inputs.len()], if pass == 0 { Start::Zero } else { Start::Held });
                for point in 0..self.transforms.points {
                    let a = (
                        seat.add(regions.tiles + (pass * self.transforms.points + point) * tile_step).cast_const(),
                        (depth * SIZE) as isize,
                    );
                    let (b, c) = (kernels.add(point * kernel_step), (sums.add(point * sum_step), next));
                    self.multiplier.run(Block { rows, columns, steps, a, b, c, start });
                }
            }

            bias.write_bytes(0, width * SIZE);
            if let Some(step) = problem.bias {
                let from = job.inputs[2].get().offset(problem.bytes(outputs.start, step));
                copy_box(SIZE, from, bias, [Edge { len: outputs.len(), from: step, to: 1 }].into_iter());
            }
            let mut is_finite = true;
            for (tile, to) in self.rows(block, results, &self.result_steps) {
                let from = Tiles::points(sums.offset(tile as isize * next), next, sum_step as isize);
                is_finite &= (self.transforms.outputs)(block[2].len(), columns, from, bias.cast(), to);
            }
            let mut places = covered(block, self.transforms);
            places.iter_mut().zip(&problem.axes).for_each(|(range, axis)| range.end = range.end.min(axis.output));
            problem.deliver((results, &self.result_steps, 1), job.outputs[0].get(), &places, outputs);
            is_finite
        }
    }

    /// Whether each window of `block` has an input that is near the largest of its tile. `peaks` has the largest magnitude
    /// at each position of the stage.
    fn is_even(&self, block: &[Range<usize>], peaks: &[u32]) -> bool {
        let [image, down, _] = [0, 1, 2].map(|axis| self.stage.steps[axis] as usize / self.depth);
        let ([height, width], places) = (self.transforms.tile, covered(block, self.transforms));
        let [images, rows, columns] =
            [0, 1, 2].map(|axis| places[axis].end.min(self.problem.axes[axis].output) - places[axis].start);
        let [tall, wide] = [1, 2].map(|axis| self.problem.axes[axis].taps);
        let is_even = |first: usize, rows: Range<usize>, columns: Range<usize>| {
            let (mut least, mut most) = (u32::MAX, 0);
            for row in rows {
                for column in columns.clone() {
                    let taps = (row..row + tall).flat_map(|row| &peaks[first + row * down + column..][..wide]);
                    let peak = taps.fold(0, |peak, &tap| tap.max(peak));
                    (least, most) = (least.min(peak), most.max(peak));
                }
            }
            f32::from_bits(most) <= MAX_CONTRAST * f32::from_bits(least)
        };
        (0..images).all(|number| {
            pieces(0..rows, height)
                .all(|rows| pieces(0..columns, width).all(|columns| is_even(number * image, rows.clone(), columns)))
        })
    }
}

impl Task for Winograd {
    fn scratch_bytes(&self) -> usize {
        let seats = self.regions.bytes.saturating_mul(self.split.threads);
        seats.saturating_add(self.shared_bytes).max(self.fallback.scratch_bytes())
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let (passes, parts) = (self.problem.inputs.div_ceil(self.depth), self.problem.outputs.div_ceil(self.width));
        let memory = |seat: usize| job.scratch.get().wrapping_add(self.shared_bytes + seat * self.regions.bytes);
        if self.shared_bytes > 0 {
            job.pool.run(self.split.threads, passes * parts, |seat, chunks| {
                for (pass, part) in chunks.map(|chunk| (chunk % passes, chunk / passes)) {
                    // SAFETY: seats are distinct, and so are the chunks' kernels.
                    unsafe { self.transform_kernels(job, pass, part, memory(seat), self.shared(job, pass, part)) };
                }
            });
        }
        let is_sound = AtomicBool::new(true);
        self.split.run(job.pool, |seat, claims| {
            let (mut seat, mut held) = (Buffer::new(memory(seat)), None);
            for unit in claims.flatten().filter(|_| is_sound.load(Relaxed)) {
                let block = self.blocks.get(unit / parts);
                // SAFETY: seats are distinct, and so are the units' parts of the result.
                unsafe {
                    let is_even = held.replace(unit / parts) == Some(unit / parts)
                        || self.transform_tiles(job, &block, &mut seat);
                    if !(is_even && self.compute(job, &block, unit % parts, seat.start)) {
                        is_sound.store(false, Relaxed);
                    }
                }
            }
        });
        // SAFETY: the caller's conditions are passed on.
        if is_sound.into_inner() { Ok(()) } else { unsafe { self.fallback.run(job) } }
    }
}

/// The tiles along each axis of the result.
fn tile_grid(problem: &Problem, transforms: Transforms) -> PerAxis<usize> {
    let mut grid = problem.shape();
    grid[1..].iter_mut().zip(transforms.tile).for_each(|(len, side)| *len = len.div_ceil(side));
    grid
}

/// The positions that a block of tiles covers, which may go beyond the result.
fn covered(block: &[Range<usize>], Transforms { tile, .. }: Transforms) -> [Range<usize>; 3] {
    let scaled = |axis: usize| block[axis].start * tile[axis - 1]..block[axis].end * tile[axis - 1];
    [block[0].clone(), scaled(1), scaled(2)]
}
