//! A batch of matrix products: its normal form, and the direct route that small ones take.
//!
//! Everything else is planned by [`Plan`] and run by [`Job`].

use std::mem::MaybeUninit;
use std::ops::Range;

use strida_element::{DType, c128};
use strida_threads::{Pool, SharedPtr, piece};

use crate::job::{JOINED_COLUMNS, Job};
use crate::kernel::{Dots, Kernels, Stack, Strip, TINY};
use crate::layout::{Axis, Batch, Matrix, Panels};
use crate::plan::{Plan, Shape, even_step, tasks_for, threads_for};
use crate::scratch;

/// Up to this size on every side, planning would take longer than anything that it could save.
const SMALL: usize = 16;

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

/// Work on a complete part of a result, given a seat, rows that count through the whole batch, and columns.
pub type Finish<'a> = dyn Fn(usize, Range<usize>, Range<usize>) + Sync + 'a;

/// How [`Gemm::run_then`] hands over a result.
#[derive(Clone, Copy, Debug)]
pub struct Finishing {
    /// The threads that share it. Every seat is below this.
    pub seats: usize,
    /// The usual number of columns in a part.
    pub columns: usize,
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
    /// `b` is small enough to need no blocks. Threads share the rows of the whole batch.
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

    /// The same product with the same bits, for a `b` that a [`Packing`](crate::Packing) has rearranged. There is none
    /// if that would be no faster, which does not depend on `threads`, or if the batch has more than one `b`.
    pub fn packed(&self, threads: usize) -> Option<Gemm> {
        let Route::Blocked(plan) = &self.route else { return None };
        let plan = plan.packed(self.shape, self.batch.len(), self.kernels, threads)?;
        self.batch.repeats(1).then(|| Gemm { route: Route::Blocked(plan), ..self.clone() })
    }

    /// The scratch memory that [`Gemm::run`] needs. Small products need none.
    pub fn scratch_bytes(&self) -> usize {
        match &self.route {
            Route::Blocked(plan) => scratch::from_caller(plan.scratch_bytes),
            _ => 0,
        }
    }

    /// Writes the product to `out`, which is dense and row-major. It allocates nothing.
    ///
    /// # Safety
    ///
    /// `a` and `b` point to the elements at index 0, and are valid for reads at every index. `out` is valid for the
    /// result. All three are aligned for the dtype. `scratch` is aligned to 64 bytes and valid for
    /// [`Gemm::scratch_bytes`]. Nothing else uses `out` or `scratch`, and neither need be initialised. If the product
    /// is [packed](Gemm::packed), `b` points to the packed form instead.
    pub unsafe fn run(&self, a: *const u8, b: *const u8, out: *mut u8, scratch: *mut u8, pool: &Pool) {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.write([a, b], Matrix::dense(out, self.shape.n, self.shape.size), false, scratch, pool, None) }
    }

    /// Like [`Gemm::run`], and calls `finish` on parts that cover the result once. As far as it can, the thread that
    /// completes a part does so while it is in cache. The product does not touch that part again.
    ///
    /// # Safety
    ///
    /// As for [`Gemm::run`].
    pub unsafe fn run_then(
        &self,
        a: *const u8,
        b: *const u8,
        out: *mut u8,
        scratch: *mut u8,
        pool: &Pool,
        finish: &Finish<'_>,
    ) {
        let Shape { m, n, size, .. } = self.shape;
        // SAFETY: the caller's promise is passed on.
        unsafe { self.write([a, b], Matrix::dense(out, n, size), false, scratch, pool, Some(finish)) };
        if self.finishing_plan().is_none() {
            finish(0, 0..self.batch.len() * m, 0..n);
        }
    }

    /// How [`Gemm::run_then`] calls its `finish`.
    pub fn finishing(&self) -> Finishing {
        let Some(plan) = self.finishing_plan() else { return Finishing { seats: 1, columns: self.shape.n } };
        let part = if plan.finishes_blocks() { plan.block } else { plan.task };
        let (columns, n) = (if plan.transposed { part.rows } else { part.columns }, self.shape.n);
        // A thread's next task is the neighbour, if tasks count along the output's rows first.
        let joins = plan.passage.is_some() || (plan.grid[usize::from(plan.transposed)] == 1 && !plan.finishes_blocks());
        let share = n.div_ceil(plan.threads.div_ceil(plan.tasks.div_ceil(n.div_ceil(columns))));
        let joined = JOINED_COLUMNS.next_multiple_of(columns).min(share);
        Finishing { seats: plan.threads, columns: if joins { joined.max(columns) } else { columns } }
    }

    /// The plan, if its tasks complete their own parts of the result.
    fn finishing_plan(&self) -> Option<&Plan> {
        match &self.route {
            Route::Blocked(plan) if plan.partial_bytes == 0 => Some(plan),
            _ => None,
        }
    }

    /// The dtype in which products of `dtype` are summed.
    pub fn sums(dtype: DType) -> DType {
        if dtype.size() < 4 && dtype.integer_range().is_some() { DType::U32 } else { dtype.compute() }
    }

    /// Like [`Gemm::run`], but leaves the result in the dtype of [`Gemm::sums`], and may `add` it to what `out` holds.
    ///
    /// # Safety
    ///
    /// As for [`Gemm::run`], with that dtype for `out`.
    pub unsafe fn sum(&self, a: *const u8, b: *const u8, out: *mut u8, add: bool, scratch: *mut u8, pool: &Pool) {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.write([a, b], Matrix::dense(out, self.shape.n, self.kernels.size), add, scratch, pool, None) }
    }

    #[inline(always)]
    unsafe fn write(
        &self,
        [a, b]: [*const u8; 2],
        out: Matrix,
        add: bool,
        scratch: *mut u8,
        pool: &Pool,
        finish: Option<&Finish<'_>>,
    ) {
        let Shape { m, n, .. } = self.shape;
        let (a, b) = (Matrix::new(a, self.shape.a), Matrix::new(b, self.shape.b));
        let rows = self.batch.len().saturating_mul(m);
        // SAFETY: the caller vouches for the memory, and no two chunks share a row.
        unsafe {
            match self.route {
                Route::Empty if rows == 0 || n == 0 || add => {}
                Route::Empty => out.start.write_bytes(0, rows * out.down as usize),
                Route::Direct { threads: 1, .. } if rows == m => self.run_stack(1, m, a, b, out, add),
                Route::Direct { threads, chunk_rows } => {
                    pool.run(threads, rows.div_ceil(chunk_rows), move |_, chunks| {
                        chunks.for_each(|chunk| self.run_rows(piece(chunk, chunk_rows, rows), a, b, out, add));
                    });
                }
                Route::Blocked(ref plan) => scratch::with(plan.scratch_bytes, scratch, |scratch| {
                    let scratch = SharedPtr::new(scratch);
                    Job { kernels: self.kernels, batch: &self.batch, plan, a, b, out, add, scratch, finish }.run(pool);
                }),
            }
        }
    }

    /// Computes some rows of the whole batch, on the direct route.
    unsafe fn run_rows(&self, mut rows: Range<usize>, a: Matrix, b: Matrix, out: Matrix, add: bool) {
        let (m, inner) = (self.shape.m, self.batch.innermost().len);
        while !rows.is_empty() {
            let (index, row) = (rows.start / m, rows.start % m);
            let height = rows.len().min(m - row);
            let count = if height < m { 1 } else { (rows.len() / m).min(inner - index % inner) };
            let [a_offset, b_offset] = self.batch.offsets(index);
            let (a, b) = (a.shifted(a_offset).from(row, 0), b.shifted(b_offset));
            // SAFETY: these rows are among the caller's.
            unsafe { self.run_stack(count, height, a, b, out.from(rows.start, 0), add) };
            rows.start += count * height;
        }
    }

    /// Computes `rows` rows of each of `count` neighbours in the batch, on the direct route.
    #[inline]
    unsafe fn run_stack(&self, count: usize, rows: usize, a: Matrix, b: Matrix, c: Matrix, add: bool) {
        let (Shape { n, k, size, .. }, steps) = (self.shape, self.batch.innermost().strides);
        let kernels = self.kernels;
        // SAFETY: the caller vouches for these products, and `packed` holds the largest `b` of this route.
        unsafe {
            if let Some(stacks) = kernels.stacks
                && n.max(k) <= TINY
            {
                return stacks[k - 1][n - 1](&Stack { count, rows, a, b, steps, c: c.start, add });
            }
            let mut packed = MaybeUninit::<[c128; SMALL * SMALL]>::uninit();
            let packed = Matrix::dense(packed.as_mut_ptr().cast(), n, size);
            let panel = kernels.widths().1;
            for index in 0..count {
                let (a, mut b) = (a.shifted(index as isize * steps[0]), b.shifted(index as isize * steps[1]));
                let c = c.from(index * rows, 0);
                if n == 1 && [a.across, b.down] == [size as isize; 2] {
                    kernels.dots(1, Dots { rows, depth: k, a, b, c, add, ahead: Some(0) });
                    continue;
                }
                if b.across != size as isize {
                    (kernels.pack)(k, n, b, Panels::of(packed, n));
                    b = packed;
                }

                kernels.outer(rows, Strip::new(n, k, a, Panels::of(b, panel), c, add), 0);
            }
        }
    }
}

impl Route {
    #[inline]
    fn choose(shape: &Shape, count: usize, kernels: &Kernels, threads: usize) -> Route {
        let Shape { m, n, k, .. } = *shape;
        if count == 0 || m == 0 || n == 0 || k == 0 {
            return Route::Empty;
        }
        let is_tiny = kernels.stacks.is_some() && n.max(k) <= TINY;
        let is_small = m.max(n).max(k) <= SMALL && shape.size == kernels.size;
        if !is_tiny && !is_small {
            return Route::Blocked(Plan::new(*shape, count, kernels, threads));
        }
        let cost = shape.cost().saturating_mul(count);
        match threads_for(cost, threads) {
            1 => Route::Direct { threads: 1, chunk_rows: count * m },
            threads => {
                let unit = if m <= SMALL { m } else { 1 };
                Route::Direct { threads, chunk_rows: even_step(count * m, tasks_for(cost, threads), unit) }
            }
        }
    }
}
