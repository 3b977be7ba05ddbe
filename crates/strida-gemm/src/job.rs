//! Runs the tasks of a [`Plan`].
//!
//! Tasks are independent: each packs what it needs into its seat's scratch, so a product is one fork and one join.

use std::ops::Range;

use strida_simd::CACHE_LINE;
use strida_threads::{Pool, SharedPtr, piece, pieces};

use crate::gemm::Finish;
use crate::kernel::{DOT_ROWS, Dots, Kernels, Strip};
use crate::layout::{Batch, Matrix, Panels, staggered};
use crate::plan::{ALIAS_BYTES, Method, Plan, Shape};

/// How many bytes ahead to prefetch along a row. More hide a longer wait, and leave more of a row's start uncovered.
const ALONG_ROW: usize = 512;
/// The strips of a block that are finished at once. More share the cost of a call; fewer are in a nearer cache.
const BAND_STRIPS: usize = 4;
/// Complete parts are joined up to this width. Wider ones are finished in longer rows, and later.
pub(crate) const JOINED_COLUMNS: usize = 256;

/// One run of a plan. The matrices are the first of the batch, as they were asked for.
pub(crate) struct Job<'a> {
    pub(crate) kernels: &'static Kernels,
    pub(crate) batch: &'a Batch<2>,
    pub(crate) plan: &'a Plan,
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    /// Dense, in the dtype or in the type of sums.
    pub(crate) out: Matrix,
    /// Whether to add to `out`, which then holds sums.
    pub(crate) add: bool,
    pub(crate) scratch: SharedPtr<u8>,
    /// Called on each complete part of the result, unless k is split.
    pub(crate) finish: Option<&'a Finish<'a>>,
}

/// A task's part of the product at `index` of the batch.
pub(crate) struct Part {
    index: usize,
    split: usize,
    pub(crate) rows: Range<usize>,
    pub(crate) columns: Range<usize>,
    pub(crate) depths: Range<usize>,
}

impl Part {
    /// The block at `depths` whose `rows` and `columns` count from this part's first.
    fn within(&self, rows: Range<usize>, columns: Range<usize>, depths: Range<usize>) -> Part {
        let shift = |own: Range<usize>, by: usize| by + own.start..by + own.end;
        Part { rows: shift(rows, self.rows.start), columns: shift(columns, self.columns.start), depths, ..*self }
    }
}

/// One thread's scratch memory.
pub(crate) struct Seat {
    number: usize,
    pub(crate) memory: *mut u8,
    /// The block of `b` that it holds, or of `a` if `b` was packed beforehand, with its rows and columns.
    pub(crate) holds: Option<(Matrix, usize, usize)>,
    /// The rows and columns of the output that are complete, and not yet finished.
    complete: [Range<usize>; 2],
}

impl Job<'_> {
    /// # Safety
    ///
    /// As for [`Gemm::run`](crate::Gemm::run), with all of the plan's scratch.
    pub(crate) unsafe fn run(&self, pool: &Pool) {
        let plan = self.plan;
        pool.run(plan.threads, plan.tasks.div_ceil(plan.tasks_per_chunk), |number, chunks| {
            let memory = self.scratch.get().wrapping_add(number * plan.seat_bytes);
            let mut seat = Seat { number, memory, holds: None, complete: [0..0, 0..0] };
            for task in chunks.flat_map(|chunk| piece(chunk, plan.tasks_per_chunk, plan.tasks)) {
                // SAFETY: seats are distinct, and so are the tasks' parts of the result.
                unsafe { self.run_task(task, &mut seat) };
            }
            self.finish(&mut seat, [0..0, 0..0]);
        });
        if plan.partial_bytes > 0 {
            // SAFETY: every task has finished.
            (0..self.batch.len()).for_each(|index| unsafe { self.add_partials(index) });
        }
    }

    /// The operands and result at `index` of the batch, transposed if the plan is.
    fn matrices(&self, index: usize) -> [Matrix; 3] {
        let Shape { m, n, .. } = self.plan.shape;
        let [a_offset, b_offset] = self.batch.offsets(index);
        let (a, b) = (self.a.shifted(a_offset), self.b.shifted(b_offset));
        let out = self.out.shifted((index * m * n) as isize * self.out.across);
        if self.plan.transposed { [b.transposed(), a.transposed(), out.transposed()] } else { [a, b, out] }
    }

    /// Where the result of one part of k goes.
    fn partial(&self, index: usize, split: usize) -> Matrix {
        let plan = self.plan;
        let offset = plan.threads * plan.seat_bytes + (index * plan.grid[2] + split) * plan.partial_bytes;
        Matrix::dense(self.scratch.get().wrapping_add(offset), plan.shape.n, self.kernels.size)
    }

    /// Adds up the parts of k in pairs, and writes the total.
    unsafe fn add_partials(&self, index: usize) {
        let (Shape { m, n, .. }, mut left) = (self.plan.shape, self.plan.grid[2]);
        // SAFETY: the tasks wrote every partial result, and the caller vouches for the output.
        unsafe {
            while left > 1 {
                let kept = left.div_ceil(2);
                for split in kept..left {
                    let (to, from) = (self.partial(index, split - kept), self.partial(index, split));
                    (self.kernels.add)(to.start, from.start, m * n * self.kernels.size);
                }
                left = kept;
            }
            self.write(m, n, self.partial(index, 0), self.matrices(index)[2]);
        }
    }

    /// Converts finished sums into a part of the output.
    unsafe fn write(&self, rows: usize, columns: usize, sums: Matrix, out: Matrix) {
        let Shape { m, n, .. } = self.plan.shape;
        let unpack =
            if self.out.across == self.kernels.size as isize { self.kernels.copy } else { self.kernels.unpack };
        // SAFETY: the caller vouches for both. The output's rows are dense as it was asked for, and a vector is dense.
        unsafe {
            if n == 1 || (self.plan.transposed && m > 1) {
                unpack(columns, rows, sums.transposed(), Panels::of(out.transposed(), rows));
            } else {
                unpack(rows, columns, sums, Panels::of(out, columns));
            }
        }
    }

    /// What a task computes.
    #[inline]
    fn part(&self, task: usize) -> Part {
        let Plan { shape, task: size, grid: [row_parts, column_parts, splits], .. } = *self.plan;
        // A thread's next task often needs the block of `b` that it holds, or with a packed `b` the same rows of `a`.
        let (row, column, rest) = match self.plan.passage {
            None => (task % row_parts, task / row_parts % column_parts, task / row_parts / column_parts),
            Some(_) => (task / column_parts % row_parts, task % column_parts, task / column_parts / row_parts),
        };
        let (rows, columns) = (piece(row, size.rows, shape.m), piece(column, size.columns, shape.n));
        let (split, index) = (rest % splits, rest / splits);
        Part { index, split, rows, columns, depths: piece(split, size.depth, shape.k) }
    }

    unsafe fn run_task(&self, task: usize, seat: &mut Seat) {
        let part @ Part { index, split, rows, columns, .. } = &self.part(task);
        let (is_split, [a, b, out]) = (self.plan.partial_bytes > 0, self.matrices(*index));
        let (a, b, out) = (a.from(rows.start, 0), b.from(0, columns.start), out.from(rows.start, columns.start));
        let c = match self.plan.stage {
            Some(offset) => self.staggered_rows(seat, offset, columns.len()),
            None if is_split => self.partial(*index, *split).from(rows.start, columns.start),
            None => out,
        };
        // SAFETY: the part lies within the product, and the plan sized the seat's regions for it.
        unsafe {
            if self.add && *split == 0 && c != out {
                (self.kernels.copy)(rows.len(), columns.len(), out, Panels::of(c, columns.len()));
            }
            match self.plan.passage {
                Some(passage) => self.sum_panels(part, passage, a, c, seat),
                None if self.finish.is_some() && self.plan.finishes_blocks() => {
                    self.sum_blocks::<true>(part, a, b, c, seat)
                }
                None => self.sum_blocks::<false>(part, a, b, c, seat),
            }
            if self.plan.stage.is_some() {
                self.write(rows.len(), columns.len(), c, out);
            }
        }
        if self.finish.is_some() && !is_split && !self.plan.finishes_blocks() {
            self.complete(seat, *index, rows.clone(), columns.clone());
        }
    }

    /// Sums a task's `part` into `c`. The matrices start at the part's first row and column.
    ///
    /// Whether it `FINISHES` them is a constant, because even the untaken branch slows shallow blocks.
    unsafe fn sum_blocks<const FINISHES: bool>(&self, part: &Part, a: Matrix, b: Matrix, c: Matrix, seat: &mut Seat) {
        let (block, continues) = (self.plan.block, self.add && part.split == 0);
        // SAFETY: the blocks lie within the task, and the plan sized the seat's regions for them.
        unsafe {
            for depth in pieces(part.depths.clone(), block.depth) {
                for rows in pieces(0..part.rows.len(), block.rows) {
                    let a = self.block_of_a(a.from(rows.start, depth.start), rows.len(), depth.len(), seat);
                    for columns in pieces(0..part.columns.len(), block.columns) {
                        let b = self.block_of_b(b.from(depth.start, columns.start), depth.len(), columns.len(), seat);
                        let (c, add) =
                            (c.from(rows.start, columns.start), continues || depth.start > part.depths.start);
                        if FINISHES && depth.end == part.depths.end {
                            let block = part.within(rows.clone(), columns, depth.clone());
                            self.multiply_in_bands(&block, a, b, c, add, seat);
                        } else {
                            self.multiply([rows.len(), columns.len(), depth.len()], a, b, c, add);
                        }
                    }
                }
            }
        }
    }

    /// Multiplies a `block` that ends its sums, and completes it a few rows at a time.
    unsafe fn multiply_in_bands(&self, block: &Part, a: Matrix, b: Panels, c: Matrix, add: bool, seat: &mut Seat) {
        for rows in pieces(block.rows.clone(), BAND_STRIPS * self.kernels.strip_rows()) {
            let [a, c] = [a, c].map(|matrix| matrix.from(rows.start - block.rows.start, 0));
            // SAFETY: these rows are among the caller's.
            unsafe { self.multiply([rows.len(), block.columns.len(), block.depths.len()], a, b, c, add) };
            self.complete(seat, block.index, rows, block.columns.clone());
        }
    }

    /// Notes that a part of the plan's result at `index` of the batch is complete. Narrow neighbours are joined.
    fn complete(&self, seat: &mut Seat, index: usize, rows: Range<usize>, columns: Range<usize>) {
        let Shape { m, n, .. } = self.plan.shape;
        let (height, rows, columns) = if self.plan.transposed { (n, columns, rows) } else { (m, rows, columns) };
        let (rows, [old_rows, old]) = (index * height + rows.start..index * height + rows.end, &mut seat.complete);
        if *old_rows == rows && old.end == columns.start && old.len() < JOINED_COLUMNS {
            old.end = columns.end;
        } else {
            self.finish(seat, [rows, columns]);
        }
    }

    /// Hands over the part that is complete, and starts the `next`.
    #[inline]
    fn finish(&self, seat: &mut Seat, next: [Range<usize>; 2]) {
        let Some(finish) = self.finish else { return };
        let [rows, columns] = std::mem::replace(&mut seat.complete, next);
        if !rows.is_empty() {
            finish(seat.number, rows, columns);
        }
    }

    /// A matrix in a seat's scratch.
    pub(crate) fn staggered_rows(&self, seat: &Seat, offset: usize, columns: usize) -> Matrix {
        let size = self.kernels.size;
        Matrix::new(seat.memory.wrapping_add(offset), [staggered(columns * size) as isize, size as isize])
    }

    /// A block of `a` that the kernel can read.
    #[inline(always)]
    unsafe fn block_of_a(&self, a: Matrix, rows: usize, depth: usize, seat: &Seat) -> Matrix {
        let Some(offset) = self.plan.packed_a else { return a };
        let packed = self.staggered_rows(seat, offset, depth);
        // SAFETY: the caller vouches for the block and the seat.
        unsafe { (self.kernels.pack)(rows, depth, a, Panels::of(packed, depth)) };
        packed
    }

    /// A block of `b` that the kernel can read.
    #[inline(always)]
    unsafe fn block_of_b(&self, b: Matrix, depth: usize, columns: usize, seat: &mut Seat) -> Panels {
        let (plan, kernels) = (self.plan, self.kernels);
        let Some(offset) = plan.packed_b else { return Panels::of(b, plan.panel) };
        let is_new = seat.holds.replace((b, depth, columns)) != Some((b, depth, columns));
        // SAFETY: the caller vouches for the block and the seat.
        unsafe {
            if plan.method == Method::Dots {
                let packed = self.staggered_rows(seat, offset, depth);
                if is_new {
                    (kernels.pack)(columns, depth, b.transposed(), Panels::of(packed, depth));
                }
                return Panels::of(packed.transposed(), columns);
            }
            let packed = Panels::packed(seat.memory.wrapping_add(offset), depth, plan.panel, kernels.size);
            if is_new {
                (kernels.pack)(depth, columns, b, packed);
            }
            packed
        }
    }

    /// Multiplies one block, and prefetches the operand that comes from furthest away.
    #[inline(always)]
    unsafe fn multiply(&self, [rows, columns, depth]: [usize; 3], a: Matrix, b: Panels, c: Matrix, add: bool) {
        let kernels = if self.plan.reads_narrow { &self.kernels.narrow() } else { self.kernels };
        let strip = Strip::new(columns, depth, a, b, c, add);
        // SAFETY: the caller vouches for the block.
        unsafe {
            match self.plan.method {
                Method::Dots => {
                    // Reading the next tile's rows as well keeps more of memory busy, unless they evict this tile's.
                    let evicts = columns == 1 && a.down % ALIAS_BYTES == 0;
                    let next_tile = rows >= DOT_ROWS && self.plan.packed_a.is_none() && !evicts;
                    let ahead = ALONG_ROW as isize + if next_tile { DOT_ROWS as isize * a.down } else { 0 };
                    let ahead = (!self.plan.reads_cached_rows).then_some(ahead);
                    kernels.dots(columns, Dots { rows, depth, a, b: b.first, c, add, ahead });
                }
                // The strips cross the lines of `a`, so each prefetches its own part of the next block.
                Method::Blocks if a.down.abs() < a.across.abs() => {
                    kernels.outer(rows, Strip { ahead: Matrix::new(a.at(0, depth), [0, a.across]), ..strip }, a.down);
                }
                Method::Blocks => kernels.outer_reading_ahead(rows, strip),
                Method::Stream if self.plan.packed_b.is_some() => kernels.outer(rows, strip, 0),
                // With little arithmetic, loads are scarce. So prefetch only as far as the first-level cache can hold:
                // along the rows, and near their ends the starts of the next ones.
                Method::Stream if rows <= 2 => {
                    let along = |start| Matrix::new(start, [b.step, b.first.down]);
                    let panels = (columns * self.plan.shape.size).saturating_sub(ALONG_ROW) / b.step as usize;
                    let early = panels * b.width;
                    let ahead = along(b.first.start.wrapping_add(ALONG_ROW));
                    kernels.outer(rows, Strip { columns: early, ahead, ..strip }, 0);
                    let (ahead, b) = (along(b.first.at(depth, 0)), Panels { first: b.first.from(0, early), ..b });
                    kernels.outer(rows, Strip { columns: columns - early, b, c: c.from(0, early), ahead, ..strip }, 0);
                }
                // The strips share the next rows of `b` between them. They lag by a few lines, because rows that lie a
                // power of two apart would otherwise evict the ones in use.
                Method::Stream => {
                    let strips = rows.div_ceil(kernels.strip_rows()) as isize;
                    let ahead = Matrix::new(b.first.at(depth, 0), [b.step / strips, b.first.down]);
                    let ahead = ahead.shifted(-4 * CACHE_LINE as isize);
                    kernels.outer(rows, Strip { ahead, ..strip }, (columns * self.plan.shape.size / rows) as isize);
                }
            }
        }
    }
}
