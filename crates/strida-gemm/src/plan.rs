//! Chooses how a product is computed: which kernel, what is packed, and the size of each block.
//!
//! Whatever sets the order of a sum (the method, `split_depth` and `block_depth`) follows from the shape and strides.
//! The number of threads only decides how rows and columns are divided.

use crate::kernel::{DOT_ROWS, Kernels};
use crate::scratch::{LINE, Regions};

/// A block of `b` stays in the second-level cache. Larger blocks reread `a` less often, until they no longer fit.
const BLOCK_BYTES: usize = 256 << 10;
/// The usual depth of a block. Deeper blocks revisit the result less often; shallower ones are wider.
const BLOCK_DEPTH: usize = 384;
/// The depth of a narrow block. Deeper blocks read longer runs of `a`, and lose more to rounding.
const NARROW_DEPTH: usize = 2048;
/// A `b` that spans no more than this stays in the first-level cache, so packing it gains nothing.
pub(crate) const RESIDENT_BYTES: usize = 32 << 10;
/// Up to this many rows, `b` is used too few times to repay packing it.
const SKINNY: usize = 32;
/// Rows of an unpacked `b` that are read side by side. More revisit the result less often; fewer prefetch better.
const STREAM_DEPTH: usize = 16;
/// The part of the result that those rows are added to, which should stay in cache.
const STREAM_RESULT_BYTES: usize = 64 << 10;
/// The length of a dot product's blocks. Longer ones share the final reduction; shorter ones round less.
const DOT_DEPTH: usize = 4096;
/// Rows of `a` that are packed at once. More read longer runs of a transposed `a`; fewer leave the cache to `b`.
const PACKED_ROWS: usize = 48;
/// The most that a task keeps of a result which must be converted or transposed. More repacks `b` less often.
const STAGE_BYTES: usize = 512 << 10;
/// A task that must repack `b` has at least this many rows, if there are enough tasks without.
const REPACK_ROWS: usize = 256;
/// The least [`Shape::cost`] that repays waking a thread.
const THREAD_COST: usize = 400_000;
/// Tasks for each thread. More even out the threads' speeds; fewer have less overhead.
const TASKS_PER_THREAD: usize = 8;
/// The most parts that k is split into. More serve more threads, and each leaves a result to be added up.
const MAX_SPLITS: usize = 64;
/// The most that those partial results take.
const PARTIAL_BYTES: usize = 2 << 20;

/// One product of a batch. Strides are in bytes, for rows and then columns.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape {
    pub(crate) m: usize,
    pub(crate) n: usize,
    pub(crate) k: usize,
    pub(crate) a: [isize; 2],
    pub(crate) b: [isize; 2],
    /// Bytes in an element, as stored.
    pub(crate) size: usize,
}

impl Shape {
    /// The product of the transposes in reverse order, which gives the transpose of the result.
    fn transposed(self) -> Shape {
        Shape { m: self.n, n: self.m, a: [self.b[1], self.b[0]], b: [self.a[1], self.a[0]], ..self }
    }

    /// A measure of time: bytes that pass through a multiplier, where a byte of memory counts for several.
    pub(crate) fn cost(&self) -> usize {
        let Shape { m, n, k, .. } = *self;
        let (area, edge) = (m.saturating_mul(n), m.saturating_add(n));
        let moved = edge.saturating_mul(k).saturating_add(area);
        area.saturating_mul(k).saturating_add(moved.saturating_mul(4)).saturating_mul(self.size.max(4))
    }

    /// Whether the outer-product kernel can read `b` where it lies, and find it in the first-level cache.
    pub(crate) fn b_is_resident(&self) -> bool {
        self.b[1] == self.size as isize && self.k.saturating_mul(self.b[0].unsigned_abs()) <= RESIDENT_BYTES
    }

    /// Whether the elements of `a` lie closest together along k.
    fn a_runs_along_k(&self) -> bool {
        self.m == 1 || (self.k > 1 && self.a[1].abs() <= self.a[0].abs())
    }
}

/// How many of `threads` are worth using on `cost`.
pub(crate) fn threads_for(cost: usize, threads: usize) -> usize {
    threads.min(cost / THREAD_COST).max(1)
}

/// How many tasks keep `threads` evenly busy on `cost`.
pub(crate) fn tasks_for(cost: usize, threads: usize) -> usize {
    if threads == 1 { 1 } else { threads * (cost / THREAD_COST / threads / 4).clamp(1, TASKS_PER_THREAD) }
}

/// The length, a multiple of `unit`, that cuts `len` into at most `parts` nearly equal pieces.
fn even_step(len: usize, parts: usize, unit: usize) -> usize {
    len.div_ceil(parts.max(1)).next_multiple_of(unit)
}

/// How a block is multiplied.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Method {
    /// Outer products: strips of `a` pass over a block of `b` that stays in cache.
    Blocks,
    /// Outer products: `a` has few rows, and `b` passes through once, a few rows at a time.
    Stream,
    /// Dot products: `b` has few columns, and `a` passes through once.
    Dots,
}

impl Method {
    /// The method, and whether it applies to the transposed product. The larger operand is never transposed in memory
    /// if the other is thin.
    fn choose(shape: &Shape, lanes: usize) -> (Method, bool) {
        let is_wide = shape.n > shape.m;
        let tall = if is_wide { shape.transposed() } else { *shape };
        let (long, thin, k) = (tall.m, tall.n, tall.k);
        let is_thinner_than_a_vector = thin < lanes || thin <= 2;
        if thin > SKINNY {
            (Method::Blocks, false)
        } else if !tall.a_runs_along_k() {
            let repays_transposing = is_thinner_than_a_vector || (k >= 2 * thin && long >= 2 * thin);
            if is_wide || repays_transposing { (Method::Stream, !is_wide) } else { (Method::Blocks, false) }
        } else if is_thinner_than_a_vector && (thin == 1 || k >= 2 * thin * lanes) {
            (Method::Dots, is_wide)
        } else {
            (Method::Blocks, is_wide && k >= 2 * thin)
        }
    }
}

/// A product cut into tasks. A task is a range of rows, columns and k of one matrix of the batch.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) method: Method,
    /// Whether `shape` is the transpose of what was asked for.
    pub(crate) transposed: bool,
    pub(crate) shape: Shape,
    pub(crate) threads: usize,
    /// Columns in a panel of the outer-product kernel.
    pub(crate) panel: usize,
    pub(crate) task_rows: usize,
    pub(crate) task_columns: usize,
    pub(crate) split_depth: usize,
    pub(crate) block_rows: usize,
    pub(crate) block_depth: usize,
    /// Tasks across one matrix: along rows, columns and k.
    pub(crate) grid: [usize; 3],
    pub(crate) tasks_per_chunk: usize,
    /// Where a seat's scratch holds a block of `a`, if that is packed.
    pub(crate) packed_a: Option<usize>,
    /// Where it holds a block of `b`, if that is packed.
    pub(crate) packed_b: Option<usize>,
    /// Where it holds a task's result, if the kernel cannot write that in place.
    pub(crate) stage: Option<usize>,
    pub(crate) seat_bytes: usize,
    /// The size of the results of every part of k, if it is split. They follow the seats.
    pub(crate) partial_bytes: usize,
}

impl Plan {
    /// Plans `count` products. No length is 0.
    pub(crate) fn new(asked: Shape, count: usize, kernels: &Kernels, threads: usize) -> Plan {
        let (size, (lanes, panel)) = (kernels.size, kernels.widths());
        let (method, transposed) = Method::choose(&asked, lanes);
        let shape = if transposed { asked.transposed() } else { asked };
        let Shape { m, n, k, .. } = shape;
        let converts = shape.size != size;
        let is_dense = |stride: isize| stride == size as isize;
        let a_is_near = shape.a_runs_along_k() || shape.a[1].unsigned_abs() <= 4 * LINE || k <= STREAM_DEPTH;
        let (packs_a, packs_b) = match method {
            _ if converts => (true, true),
            Method::Blocks => (!a_is_near, !shape.b_is_resident()),
            Method::Stream => (false, !is_dense(shape.b[1])),
            Method::Dots => (!is_dense(shape.a[1]), !is_dense(shape.b[0])),
        };

        let cost = shape.cost().saturating_mul(count);
        let split_depth = even_step(k, splits(&shape, method, count, size), STREAM_DEPTH).min(k);
        let splits = k.div_ceil(split_depth);
        let row_bytes = n.next_multiple_of(panel).saturating_mul(size);
        let deepest = match method {
            Method::Blocks if packs_a || !shape.a_runs_along_k() => BLOCK_DEPTH,
            Method::Blocks => (BLOCK_BYTES / row_bytes).clamp(BLOCK_DEPTH, NARROW_DEPTH),
            Method::Stream => (RESIDENT_BYTES / 4 / row_bytes).max(STREAM_DEPTH),
            Method::Dots => DOT_DEPTH,
        };
        let block_depth = even_step(split_depth, split_depth.div_ceil(deepest), STREAM_DEPTH).min(split_depth);

        let threads = threads_for(cost, threads);
        let all_tasks = tasks_for(cost, threads);
        let wanted = all_tasks.div_ceil(count * splits);
        let stages = splits == 1 && (converts || (transposed && method != Method::Dots && m > 1 && n > 1));
        let (row_parts, column_parts) = match method {
            Method::Dots => (wanted, 1),
            Method::Stream => {
                let widest = STREAM_RESULT_BYTES / (size * if packs_b { m.max(STREAM_DEPTH) } else { m });
                (1, n.div_ceil(widest).max(wanted.min(threads * 2)))
            }
            Method::Blocks => {
                let mut column_parts = n.div_ceil((BLOCK_BYTES / (block_depth * size)).max(panel));
                let repacks = packs_b && block_depth < k;
                if packs_b && wanted > 1 && n >= m.min(threads * 128) {
                    column_parts = column_parts.next_multiple_of(threads);
                }
                let mut row_parts = wanted.div_ceil(column_parts);
                if repacks {
                    row_parts = row_parts.min(m.div_ceil(REPACK_ROWS).max(threads.div_ceil(column_parts)));
                }
                (row_parts, column_parts)
            }
        };
        let task_columns = even_step(n, column_parts, panel).min(n);
        let row_unit = if method == Method::Dots { DOT_ROWS } else { kernels.strip_rows() };
        let staged_parts = if stages && method != Method::Stream {
            m.div_ceil((STAGE_BYTES / (task_columns * size)).max(1))
        } else {
            1
        };
        let task_rows = even_step(m, row_parts.max(staged_parts), row_unit).min(m);
        let block_rows = match method {
            _ if !packs_a => task_rows,
            Method::Dots => (RESIDENT_BYTES / 2 / (block_depth * size)).max(1).next_multiple_of(DOT_ROWS),
            _ => PACKED_ROWS,
        }
        .min(task_rows);
        let grid = [m.div_ceil(task_rows), n.div_ceil(task_columns), splits];
        let tasks = count * grid.iter().product::<usize>();

        let mut seat = Regions::default();
        let padded_columns = if method == Method::Dots { n } else { task_columns.next_multiple_of(panel) };
        Plan {
            method,
            transposed,
            shape,
            threads: threads.min(tasks),
            panel,
            task_rows,
            task_columns,
            split_depth,
            block_rows,
            block_depth,
            grid,
            tasks_per_chunk: (tasks / (all_tasks * TASKS_PER_THREAD)).max(1),
            packed_a: packs_a.then(|| seat.add(block_rows * block_depth * size)),
            packed_b: packs_b.then(|| seat.add(block_depth * padded_columns * size)),
            stage: stages.then(|| seat.add(task_rows * task_columns * size)),
            seat_bytes: seat.bytes,
            partial_bytes: if splits > 1 { count * splits * (m * n * size).next_multiple_of(LINE) } else { 0 },
        }
    }

    pub(crate) fn scratch_bytes(&self) -> usize {
        self.threads * self.seat_bytes + self.partial_bytes
    }
}

/// How many parts to split k into: several where the result is too small to share, or cannot be cut without also
/// cutting the long rows that memory delivers fastest.
fn splits(shape: &Shape, method: Method, count: usize, size: usize) -> usize {
    let Shape { m, n, k, .. } = *shape;
    let shallowest = match method {
        Method::Stream => 64 * m,
        Method::Dots if m <= 64 => DOT_DEPTH,
        Method::Blocks if m.max(n) <= REPACK_ROWS => 2 * BLOCK_DEPTH,
        _ => return 1,
    };
    if k < 2 * shallowest {
        return 1;
    }
    let fit = PARTIAL_BYTES / (m * n * size) / count;
    let most = (k / shallowest).min(shape.cost() / THREAD_COST).min(fit).min(MAX_SPLITS);
    1 << most.max(1).ilog2()
}
