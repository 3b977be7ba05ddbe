//! A contraction whose sides span several axes, one box of its index space at a time.
//!
//! Within a box, an operand whose sides each have one stride is multiplied where it lies. Any other is first gathered
//! into a buffer, and likewise the result is scattered from one. Threads take whole boxes if there are enough, and
//! otherwise share the work on each.

use std::cmp::Reverse;

use strida_core::op::{BinaryOp, ElementOp};
use strida_core::{DType, PerAxis, Result};
use strida_gemm::{Axis, Gemm, Product};
use strida_kernels::{Operand, element};
use strida_simd::CACHE_LINE;
use strida_threads::piece;

use super::cut::{self, Cut, needs_buffer, volume};
use super::problem::{A, B, Index, OUT, Problem, Role};
use super::transfer::Transfer;
use crate::axes::take_digit;
use crate::blocks::staggered;
use crate::copy::Edge;
use crate::task::{BYTE_COST, Job, Scratch, Split, Task};

/// The depth from which the kernels transpose an operand faster than a gather does, or need not transpose it.
const DEEP: usize = 16;
/// The length from which the rows of a buffer are spaced apart, so that they do not compete for the cache.
const LONG_ROW_BYTES: usize = 8 * CACHE_LINE;
/// With fewer boxes than this across the result, the sums are split too. More serve more threads.
const MIN_TASKS: usize = 64;
/// The most that those partial results take.
const PARTIAL_BYTES: usize = 1 << 20;
/// The boxes for each thread from which they even out the threads' work.
const BOXES_PER_THREAD: usize = 8;
/// Roughly how many multiply-adds take as long as moving one element.
const TERMS_PER_MOVE: usize = 16;

pub(super) struct Boxes {
    dtype: DType,
    /// Whether the operands change places.
    swaps: bool,
    /// The axes that have several pieces: those of the result, and then from `kept` on the summed ones.
    cuts: PerAxis<Cut>,
    kept: usize,
    /// By a bit for each of `cuts` whose last piece is short, which is set in that piece. The first is the lowest.
    shapes: Vec<Shape>,
    /// The boxes along the summed axes, and how many of them one task adds up.
    layers: usize,
    layers_per_task: usize,
    split: Split,
    /// Where a seat's scratch holds each operand's box, the result's in its own dtype, and what the product needs.
    buffers: [usize; 3],
    converted: usize,
    workspace: usize,
    seat_bytes: usize,
    /// The room for the sums of one box. If the sums are split, each task has its own after the seats.
    sum_bytes: usize,
}

/// How the boxes of one shape are computed.
struct Shape {
    gemm: Gemm,
    /// To the buffer of each operand and from that of the result, unless it is used in place.
    transfers: [Option<Transfer>; 3],
    /// The elements that each of those buffers spans.
    lens: [usize; 3],
}

/// Where a box is.
struct Place {
    shape: usize,
    /// In bytes, for each operand.
    offsets: [isize; 3],
}

impl Boxes {
    pub(super) fn new(problem: Problem, threads: usize) -> Boxes {
        let (dtype, sums) = (problem.dtype, Gemm::sums(problem.dtype));
        // Vectors run along the columns, so those are the result's densest side, unless that is short and the other is not.
        let (m, n) = (problem.len(Role::Rows), problem.len(Role::Columns));
        let swaps = match problem.densest(OUT) {
            Some(role @ (Role::Rows | Role::Columns)) if m.min(n) * sums.size() >= 2 * CACHE_LINE => role == Role::Rows,
            _ => m > n,
        };
        let problem = if swaps { problem.swapped() } else { problem };
        let all = cut::choose(&problem, sums.size());
        let cuts: PerAxis<_> = all.iter().copied().filter(|cut| cut.pieces() > 1).collect();
        let kept = cuts.partition_point(|cut| cut.index.role() != Role::Depth);
        let [results, layers] =
            [&cuts[..kept], &cuts[kept..]].map(|cuts| cuts.iter().map(Cut::pieces).product::<usize>());

        let [batch, m, n, k] = Role::ALL.map(|role| volume(&all, role));
        let sum_bytes = (batch * m * n * sums.size()).next_multiple_of(CACHE_LINE);
        let layers_per_task = layers.div_ceil((MIN_TASKS.min(PARTIAL_BYTES / sum_bytes) / results).max(1));
        let tasks = results * layers.div_ceil(layers_per_task);
        let cost = batch * (m * n * k / TERMS_PER_MOVE + (m + n) * k + m * n) * sums.size() * 2 * BYTE_COST;
        let is_shared = tasks < BOXES_PER_THREAD * threads && Split::new(BOXES_PER_THREAD, cost / 64, 2).threads > 1;
        let (across, within) = if is_shared { (1, threads) } else { (threads, 1) };

        let ragged: PerAxis<_> =
            (0..all.len()).filter(|&axis| !all[axis].index.len.is_multiple_of(all[axis].extent)).collect();
        let shape = |number: usize| {
            let mut cuts = all.clone();
            for (_, &axis) in ragged.iter().enumerate().filter(|(bit, _)| number >> bit & 1 == 1) {
                cuts[axis].extent = cuts[axis].index.len % cuts[axis].extent;
            }
            Shape::new(&problem, &cuts, tasks == results && sums == dtype, within)
        };
        let shapes: Vec<_> = (0..1 << ragged.len()).map(shape).collect();

        let most = |measure: &dyn Fn(&Shape) -> usize| shapes.iter().map(measure).fold(0, usize::max);
        let mut seat = Scratch::default();
        let buffers = [(A, dtype), (B, dtype), (OUT, sums)]
            .map(|(operand, dtype)| seat.reserve(most(&|shape| shape.lens[operand]) * dtype.size()));
        let converted = seat.reserve(if sums == dtype { 0 } else { batch * m * n * dtype.size() });
        let workspace = seat.reserve(most(&|shape| shape.gemm.scratch_bytes()));
        let (split, seat_bytes) = (Split::new(tasks, cost.saturating_mul(layers_per_task), across), seat.bytes);
        Boxes {
            dtype,
            swaps,
            cuts,
            kept,
            shapes,
            layers,
            layers_per_task,
            split,
            buffers,
            converted,
            workspace,
            seat_bytes,
            sum_bytes,
        }
    }

    /// How many tasks share each box of the result.
    fn parts(&self) -> usize {
        self.layers.div_ceil(self.layers_per_task)
    }

    fn results(&self) -> usize {
        self.cuts[..self.kept].iter().map(Cut::pieces).product()
    }

    /// The box that is number `result` across the result and number `layer` along the summed axes.
    fn place(&self, mut result: usize, mut layer: usize) -> Place {
        let mut place = Place { shape: 0, offsets: [0; 3] };
        for (axis, cut) in self.cuts.iter().enumerate().rev() {
            let Index { len, strides } = cut.index;
            let start = take_digit(if axis < self.kept { &mut result } else { &mut layer }, cut.pieces()) * cut.extent;
            if !len.is_multiple_of(cut.extent) {
                place.shape = 2 * place.shape + usize::from(start + cut.extent > len);
            }
            (0..3)
                .for_each(|operand| place.offsets[operand] += (start * self.dtype.size()) as isize * strides[operand]);
        }
        place
    }

    /// Where a task that is one of several parts keeps its sums.
    fn partial(&self, job: Job<'_>, task: usize) -> *mut u8 {
        job.scratch.get().wrapping_add(self.split.threads * self.seat_bytes + task * self.sum_bytes)
    }

    /// `held` says which box of each operand the seat's buffers have.
    unsafe fn run_task(&self, job: Job<'_>, task: usize, seat: *mut u8, held: &mut [Option<(usize, isize)>; 2]) {
        let (result, part) = (task / self.parts(), task % self.parts());
        let layers = piece(part, self.layers_per_task, self.layers);
        // SAFETY: each box lies within the operands, and the seat has room for the largest.
        unsafe {
            for layer in layers.clone() {
                let Place { shape: number, offsets } = self.place(result, layer);
                let shape = &self.shapes[number];
                let [a, b] = [A, B].map(|operand| {
                    let start = job.inputs[operand ^ usize::from(self.swaps)].get().offset(offsets[operand]);
                    let Some(gather) = &shape.transfers[operand] else { return start };
                    let (buffer, name) = (seat.add(self.buffers[operand]), (number, offsets[operand]));
                    if held[operand].replace(name) != Some(name) {
                        gather.run(start, buffer, job.pool);
                    }
                    buffer
                });
                let out = job.outputs[0].get().offset(offsets[OUT]);
                let sums = match shape.transfers[OUT] {
                    None => out,
                    Some(_) if self.parts() > 1 => self.partial(job, task),
                    Some(_) => seat.add(self.buffers[OUT]),
                };
                shape.gemm.sum(a, b, sums, layer > layers.start, seat.add(self.workspace), job.pool);
                if layer + 1 == layers.end && self.parts() == 1 {
                    self.deliver(job, shape, sums, out, seat);
                }
            }
        }
    }

    /// Adds up the parts of a box of the result in pairs, and writes the total.
    unsafe fn add_parts(&self, job: Job<'_>, result: usize) {
        let Place { shape, offsets } = self.place(result, 0);
        let (shape, part) = (&self.shapes[shape], |part| self.partial(job, result * self.parts() + part));
        let add = element(ElementOp::Binary(BinaryOp::Add), Gemm::sums(self.dtype)).expect("numbers add");
        let mut left = self.parts();
        // SAFETY: the tasks wrote every part, and the first seat is free.
        unsafe {
            while left > 1 {
                let kept = left.div_ceil(2);
                for other in kept..left {
                    let terms = [other - kept, other].map(|number| Operand { ptr: part(number), repeats: false });
                    add(part(other - kept), terms.as_ptr(), shape.lens[OUT]);
                }
                left = kept;
            }
            self.deliver(job, shape, part(0), job.outputs[0].get().offset(offsets[OUT]), job.scratch.get());
        }
    }

    /// Converts finished `sums`, and scatters them to `out` unless they are there.
    unsafe fn deliver(&self, job: Job<'_>, shape: &Shape, mut sums: *mut u8, out: *mut u8, seat: *mut u8) {
        let Some(scatter) = &shape.transfers[OUT] else { return };
        // SAFETY: the caller vouches for the box and the seat.
        unsafe {
            if Gemm::sums(self.dtype) != self.dtype {
                let cast = element(ElementOp::Cast(self.dtype), Gemm::sums(self.dtype)).expect("sums convert");
                cast(seat.add(self.converted), &Operand { ptr: sums, repeats: false }, shape.lens[OUT]);
                sums = seat.add(self.converted);
            }
            scatter.run(sums, out, job.pool);
        }
    }
}

impl Task for Boxes {
    fn scratch_bytes(&self) -> usize {
        let partials = if self.parts() > 1 { self.results() * self.parts() } else { 0 };
        self.split.threads * self.seat_bytes + partials * self.sum_bytes
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        self.split.run(job.pool, |seat, claims| {
            let (seat, mut held) = (job.scratch.get().wrapping_add(seat * self.seat_bytes), [None; 2]);
            // SAFETY: seats are distinct, and so are the places that tasks write.
            claims.flatten().for_each(|task| unsafe { self.run_task(job, task, seat, &mut held) });
        });
        if self.parts() > 1 {
            // SAFETY: every task has finished.
            (0..self.results()).for_each(|result| unsafe { self.add_parts(job, result) });
        }
        Ok(())
    }
}

impl Shape {
    /// The result `may_stay` in place if its box is dense.
    fn new(problem: &Problem, cuts: &[Cut], may_stay: bool, threads: usize) -> Shape {
        let (dtype, size) = (problem.dtype, problem.dtype.size());
        let [batch, m, n, k] = Role::ALL.map(|role| volume(cuts, role));
        let side = |role| {
            let own = cuts.iter().filter(move |cut| cut.index.role() == role && cut.extent > 1);
            own.map(|cut| Index { len: cut.extent, ..cut.index })
        };
        let (mut transfers, mut lens) = ([None, None, None], [0; 3]);
        // For each operand, the strides of the batch, of its rows and of its columns, where the product finds them.
        let [a, b, _] = [A, B, OUT].map(|operand| {
            let [rows, columns] = Role::sides(operand);
            let roles = [Role::Batch, rows, columns];
            let strides = roles.map(|role| side(role).next_back().map_or(0, |index| index.strides[operand]));

            let densest = problem.densest(operand);
            let is_narrow = n * size < CACHE_LINE;
            let runs_along_depth = k >= DEEP && (densest == Some(Role::Depth) || is_narrow);
            let transposes = match operand {
                A => densest == Some(Role::Rows) && m >= DEEP && !runs_along_depth,
                B => runs_along_depth,
                _ => false,
            };
            let [height, width] =
                if transposes { [columns, rows] } else { [rows, columns] }.map(|role| volume(cuts, role));
            let pitch = if operand != OUT && width * size >= LONG_ROW_BYTES { staggered(width, size) } else { width };
            let packed = if transposes { [height * pitch, 1, pitch] } else { [height * pitch, pitch, 1] };
            let packed = packed.map(|stride| stride as isize);

            let is_packed = (0..3).all(|side| volume(cuts, roles[side]) == 1 || strides[side] == packed[side]);
            let is_usable = if operand == OUT { may_stay && is_packed } else { densest != Some(Role::Batch) };
            if is_usable && !needs_buffer(cuts, operand) {
                return strides;
            }
            let mut edges = PerAxis::new();
            for (role, mut step) in roles.into_iter().zip(packed) {
                for Index { len, strides } in side(role).rev() {
                    let (from, to) = if operand == OUT { (step, strides[OUT]) } else { (strides[operand], step) };
                    edges.push(Edge { len, from, to });
                    step *= len as isize;
                }
            }
            edges.sort_by_key(|edge| Reverse(edge.to));
            transfers[operand] = Some(Transfer::new(dtype, edges.into_iter(), operand != OUT, threads));
            lens[operand] = batch * height * pitch;
            packed
        });
        let (m, n) = (Axis { len: m, strides: [a[1]] }, Axis { len: n, strides: [b[2]] });
        let (batch, k) = ([Axis { len: batch, strides: [a[0], b[0]] }], Axis { len: k, strides: [a[2], b[1]] });
        Shape { gemm: Gemm::new(&Product { dtype, batch: &batch, m, n, k }, threads), transfers, lens }
    }
}
