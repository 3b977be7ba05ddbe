//! Runs a batch of matrix products.
//!
//! Tasks are independent: each packs what it needs into its seat's scratch, so a product is one fork and one join.

use std::ops::Range;

use strida_core::DType;
use strida_threads::{Pool, SharedPtr};

use crate::kernel::{DOT_ROWS, Dots, Kernels, Stack, Strip, TINY};
use crate::layout::{Axis, Batch, Matrix, Panels, piece, pieces};
use crate::plan::{Method, Plan, Shape, tasks_for, threads_for};
use crate::scratch::{self, LINE};

/// The shape and strides of `out[batch.., m, n] = Σ a[batch.., m, k] · b[batch.., k, n]`.
#[derive(Clone, Copy, Debug)]
pub struct Product<'a> {
    /// The type of all three matrices: any but bool. Integers wrap, and half floats are summed in `f32`.
    pub dtype: DType,
    /// The batch axes, with strides in `a` and `b`.
    pub batch: &'a [Axis<2>],
    /// The rows, with their stride in `a`.
    pub m: Axis<1>,
    /// The columns, with their stride in `b`.
    pub n: Axis<1>,
    /// The summed axis, with strides in `a` and `b`.
    pub k: Axis<2>,
}

/// A planned [`Product`].
#[derive(Clone, Debug)]
pub struct Gemm {
    kernels: &'static Kernels,
    /// With strides in bytes.
    batch: Batch<2>,
    shape: Shape,
    route: Route,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "planning must not allocate")]
enum Route {
    /// Some length is 0.
    Empty,
    /// `b` is small, and is read where it lies. Threads share the rows of the whole batch.
    Direct { threads: usize, chunk_rows: usize },
    /// Anything else.
    Blocked(Plan),
}

impl Gemm {
    /// Plans `product` for up to `threads` threads. Their number does not change the result.
    ///
    /// # Panics
    ///
    /// If the dtype is bool.
    pub fn new(product: &Product, threads: usize) -> Gemm {
        let Product { dtype, batch, mut m, n, k } = *product;
        let (kernels, size) = (Kernels::of(dtype), dtype.size());
        let bytes = |stride: isize| stride.wrapping_mul(size as isize);
        let mut batch = Batch::new(batch.iter().map(|axis| Axis { len: axis.len, strides: axis.strides.map(bytes) }));
        m.strides = m.strides.map(bytes);
        while let Axis { len: len @ 2.., strides: [step, 0] } = batch.innermost()
            && (m.len == 1 || step == m.strides[0].wrapping_mul(m.len as isize))
        {
            m = Axis { len: m.len.saturating_mul(len), strides: if m.len == 1 { [step] } else { m.strides } };
            batch.remove_innermost();
        }
        // An axis of one element is as good as dense.
        let step = |len: usize, stride: isize| if len == 1 { size as isize } else { stride };
        let a = [step(m.len, m.strides[0]), step(k.len, bytes(k.strides[0]))];
        let b = [step(k.len, bytes(k.strides[1])), step(n.len, bytes(n.strides[0]))];
        let shape = Shape { m: m.len, n: n.len, k: k.len, a, b, size };
        let route = Route::choose(&shape, batch.len(), kernels, threads);
        Gemm { kernels, batch, shape, route }
    }

    /// The scratch memory that [`Gemm::run`] needs. Small products need none.
    pub fn scratch_bytes(&self) -> usize {
        match &self.route {
            Route::Blocked(plan) => scratch::from_caller(plan.scratch_bytes()),
            _ => 0,
        }
    }

    /// Writes the product to `out`, which is dense and row-major. It allocates nothing.
    ///
    /// # Safety
    ///
    /// `a` and `b` point to the elements at index 0, and are valid for reads at every index. `out` is valid for the
    /// result. All three are aligned for the dtype. `scratch` is aligned to 64 bytes and valid for
    /// [`Gemm::scratch_bytes`]. Nothing else uses `out` or `scratch`, and neither need be initialised.
    pub unsafe fn run(&self, a: *const u8, b: *const u8, out: *mut u8, scratch: *mut u8, pool: &Pool) {
        let Shape { m, n, size, .. } = self.shape;
        let (a, b) = (Matrix::new(a, self.shape.a), Matrix::new(b, self.shape.b));
        let rows = self.batch.len().saturating_mul(m);
        // SAFETY: the caller vouches for the memory, and no two chunks share a row.
        unsafe {
            match self.route {
                Route::Empty if rows == 0 || n == 0 => {}
                Route::Empty => out.write_bytes(0, rows * n * size),
                Route::Direct { threads: 1, .. } if rows == m => {
                    self.run_stack(1, m, a, b, Matrix::dense(out, n, size))
                }
                Route::Direct { threads, chunk_rows } => {
                    let out = Matrix::dense(out, n, size);
                    pool.run(threads, rows.div_ceil(chunk_rows), move |_, chunks| {
                        chunks.for_each(|chunk| self.run_rows(piece(chunk, chunk_rows, rows), a, b, out));
                    });
                }
                Route::Blocked(ref plan) => scratch::with(plan.scratch_bytes(), scratch, |scratch| {
                    let (out, scratch) = (Matrix::dense(out, n, size), SharedPtr::new(scratch));
                    Job { kernels: self.kernels, batch: &self.batch, plan, a, b, out, scratch }.run(pool);
                }),
            }
        }
    }

    /// Computes some rows of the whole batch, on the direct route.
    unsafe fn run_rows(&self, mut rows: Range<usize>, a: Matrix, b: Matrix, out: Matrix) {
        let (m, inner) = (self.shape.m, self.batch.innermost().len);
        while !rows.is_empty() {
            let (index, row) = (rows.start / m, rows.start % m);
            let height = rows.len().min(m - row);
            let count = if height < m { 1 } else { (rows.len() / m).min(inner - index % inner) };
            let [a_offset, b_offset] = self.batch.offsets(index);
            let (a, b) = (a.shifted(a_offset).from(row, 0), b.shifted(b_offset));
            // SAFETY: these rows are among the caller's.
            unsafe { self.run_stack(count, height, a, b, out.from(rows.start, 0)) };
            rows.start += count * height;
        }
    }

    /// Computes `rows` rows of each of `count` neighbours in the batch, on the direct route.
    #[inline]
    unsafe fn run_stack(&self, count: usize, rows: usize, a: Matrix, b: Matrix, c: Matrix) {
        let (Shape { n, k, .. }, steps) = (self.shape, self.batch.innermost().strides);
        // SAFETY: the caller vouches for these products.
        unsafe {
            if let Some(stacks) = self.kernels.stacks
                && n.max(k) <= TINY
            {
                return stacks[k - 1][n - 1](&Stack { count, rows, a, b, steps, c: c.start });
            }
            let panel = self.kernels.widths().1;
            for index in 0..count {
                let (a, b) = (a.shifted(index as isize * steps[0]), b.shifted(index as isize * steps[1]));
                let (b, c) = (Panels::of(b, panel), c.from(index * rows, 0));
                let ahead = Matrix::new(a.start, [0, 0]);
                self.kernels.outer(rows, Strip { columns: n, depth: k, a, b, c, add: false, ahead }, 0);
            }
        }
    }
}

impl Route {
    #[inline]
    fn choose(shape: &Shape, count: usize, kernels: &Kernels, threads: usize) -> Route {
        /// Up to this depth and width, planning would take longer than anything that it could save.
        const SMALL: usize = 16;

        let Shape { m, n, k, .. } = *shape;
        if count == 0 || m == 0 || n == 0 || k == 0 {
            return Route::Empty;
        }
        let is_tiny = kernels.stacks.is_some() && n.max(k) <= TINY;
        let is_small = n.max(k) <= SMALL && shape.size == kernels.size && shape.b[1] == shape.size as isize;
        if !(is_tiny || (is_small && (m <= SMALL || n > TINY))) {
            return Route::Blocked(Plan::new(*shape, count, kernels, threads));
        }
        let cost = shape.cost().saturating_mul(count);
        match threads_for(cost, threads) {
            1 => Route::Direct { threads: 1, chunk_rows: count * m },
            threads => Route::Direct { threads, chunk_rows: (count * m).div_ceil(tasks_for(cost, threads)) },
        }
    }
}

/// One run of a [`Plan`]. The matrices are the first of the batch, as they were asked for.
struct Job<'a> {
    kernels: &'static Kernels,
    batch: &'a Batch<2>,
    plan: &'a Plan,
    a: Matrix,
    b: Matrix,
    out: Matrix,
    scratch: SharedPtr<u8>,
}

/// One thread's scratch memory.
struct Seat {
    memory: *mut u8,
    /// The block of `b` that it holds, with its depth and width.
    holds: Option<(Matrix, usize, usize)>,
}

impl Job<'_> {
    unsafe fn run(&self, pool: &Pool) {
        let plan = self.plan;
        let tasks = self.batch.len() * plan.grid.iter().product::<usize>();
        pool.run(plan.threads, tasks.div_ceil(plan.tasks_per_chunk), |seat, chunks| {
            let mut seat = Seat { memory: self.scratch.get().wrapping_add(seat * plan.seat_bytes), holds: None };
            for task in chunks.flat_map(|chunk| piece(chunk, plan.tasks_per_chunk, tasks)) {
                // SAFETY: seats are distinct, and so are the tasks' parts of the result.
                unsafe { self.run_task(task, &mut seat) };
            }
        });
        if plan.partial_bytes > 0 {
            // SAFETY: every task has finished.
            (0..self.batch.len()).for_each(|index| unsafe { self.add_partials(index) });
        }
    }

    /// The operands and result at `index` of the batch, transposed if the plan is.
    fn matrices(&self, index: usize) -> [Matrix; 3] {
        let Shape { m, n, size, .. } = self.plan.shape;
        let [a_offset, b_offset] = self.batch.offsets(index);
        let (a, b) = (self.a.shifted(a_offset), self.b.shifted(b_offset));
        let out = self.out.shifted((index * m * n * size) as isize);
        if self.plan.transposed { [b.transposed(), a.transposed(), out.transposed()] } else { [a, b, out] }
    }

    /// Where the result of one part of k goes.
    fn partial(&self, index: usize, split: usize) -> Matrix {
        let (plan, size) = (self.plan, self.kernels.size);
        let bytes = (plan.shape.m * plan.shape.n * size).next_multiple_of(LINE);
        let offset = plan.threads * plan.seat_bytes + (index * plan.grid[2] + split) * bytes;
        Matrix::dense(self.scratch.get().wrapping_add(offset), plan.shape.n, size)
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
        // SAFETY: the caller vouches for both. The output's rows are dense as it was asked for.
        unsafe {
            if self.plan.transposed || self.plan.shape.n == 1 {
                (self.kernels.unpack)(columns, rows, sums.transposed(), Panels::of(out.transposed(), rows));
            } else {
                (self.kernels.unpack)(rows, columns, sums, Panels::of(out, columns));
            }
        }
    }

    unsafe fn run_task(&self, task: usize, seat: &mut Seat) {
        let (plan, size) = (self.plan, self.kernels.size);
        // Rows vary fastest, so that a thread's next task often needs the block of `b` that it holds.
        let [row_parts, column_parts, splits] = plan.grid;
        let (rows, rest) = (piece(task % row_parts, plan.task_rows, plan.shape.m), task / row_parts);
        let (columns, rest) = (piece(rest % column_parts, plan.task_columns, plan.shape.n), rest / column_parts);
        let (split, index) = (rest % splits, rest / splits);
        let depths = piece(split, plan.split_depth, plan.shape.k);

        let [a, b, out] = self.matrices(index);
        let (a, b, out) = (a.from(rows.start, 0), b.from(0, columns.start), out.from(rows.start, columns.start));
        let c = match plan.stage {
            Some(offset) => Matrix::dense(seat.memory.wrapping_add(offset), columns.len(), size),
            None if splits > 1 => self.partial(index, split).from(rows.start, columns.start),
            None => out,
        };
        // SAFETY: the blocks lie within the task, and the plan sized the seat's regions for them.
        unsafe {
            for block in pieces(depths.clone(), plan.block_depth) {
                let (depth, add) = (block.len(), block.start > depths.start);
                let b = self.block_of_b(b.from(block.start, 0), depth, columns.len(), seat);
                for rows in pieces(0..rows.len(), plan.block_rows) {
                    let a = self.block_of_a(a.from(rows.start, block.start), rows.len(), depth, seat);
                    self.multiply([rows.len(), columns.len(), depth], a, b, c.from(rows.start, 0), add);
                }
            }
            if plan.stage.is_some() {
                self.write(rows.len(), columns.len(), c, out);
            }
        }
    }

    /// A block of `a` that the kernel can read.
    unsafe fn block_of_a(&self, a: Matrix, rows: usize, depth: usize, seat: &Seat) -> Matrix {
        let Some(offset) = self.plan.packed_a else { return a };
        // Outer products take any strides, so the copy may keep whichever axis is closer to dense.
        let flips = self.plan.method != Method::Dots && rows > 1 && a.down.abs() < a.across.abs();
        let (a, rows, columns) = if flips { (a.transposed(), depth, rows) } else { (a, rows, depth) };
        let packed = Matrix::dense(seat.memory.wrapping_add(offset), columns, self.kernels.size);
        // SAFETY: the caller vouches for the block and the seat.
        unsafe { (self.kernels.pack)(rows, columns, a, Panels::of(packed, columns)) };
        if flips { packed.transposed() } else { packed }
    }

    /// A block of `b` that the kernel can read.
    unsafe fn block_of_b(&self, b: Matrix, depth: usize, columns: usize, seat: &mut Seat) -> Panels {
        let (plan, size) = (self.plan, self.kernels.size);
        let Some(offset) = plan.packed_b else {
            return Panels { first: b, width: plan.panel, step: (plan.panel * size) as isize };
        };
        let memory = seat.memory.wrapping_add(offset);
        let is_new = seat.holds.replace((b, depth, columns)) != Some((b, depth, columns));
        // SAFETY: the caller vouches for the block and the seat.
        unsafe {
            if plan.method == Method::Dots {
                let packed = Matrix::dense(memory, depth, size);
                if is_new {
                    (self.kernels.pack)(columns, depth, b.transposed(), Panels::of(packed, depth));
                }
                return Panels::of(packed.transposed(), columns);
            }
            let packed = Panels::packed(memory, depth, plan.panel, size);
            if is_new {
                (self.kernels.pack)(depth, columns, b, packed);
            }
            packed
        }
    }

    /// Multiplies one block, and prefetches the operand that comes from furthest away.
    unsafe fn multiply(&self, [rows, columns, depth]: [usize; 3], a: Matrix, b: Panels, c: Matrix, add: bool) {
        let kernels = self.kernels;
        let strip = |ahead| Strip { columns, depth, a, b, c, add, ahead };
        // SAFETY: the caller vouches for the block.
        unsafe {
            match self.plan.method {
                Method::Dots => {
                    let ahead = if rows < DOT_ROWS { 1024 } else { DOT_ROWS as isize * a.down };
                    kernels.dots(columns, Dots { rows, depth, a, b: b.first, c, add, ahead });
                }
                // The strips share the next rows of `b` between them, by columns.
                Method::Stream => {
                    let strips = rows.div_ceil(kernels.strip_rows()) as isize;
                    let ahead = Matrix::new(b.first.at(depth, 0), [b.step / strips, b.first.down]);
                    kernels.outer(rows, strip(ahead), (columns * kernels.size / rows) as isize);
                }
                // The panels share the next strip of `a` between them, by rows.
                Method::Blocks => {
                    let rows_each = kernels.strip_rows().div_ceil(columns.div_ceil(b.width)) as isize;
                    let ahead = Matrix::new(a.at(kernels.strip_rows(), 0), [rows_each * a.down, rows_each * a.across]);
                    kernels.outer(rows, strip(ahead), a.down);
                }
            }
        }
    }
}
