//! Chooses how a product is computed: which kernel, what is packed, and the size of each task and block.
//!
//! Whatever sets the order of a sum (the method, and the depths of tasks and blocks) follows from the shape and
//! strides. The number of threads only decides how rows and columns are divided.

use strida_simd::CACHE_LINE;

use crate::kernel::{DOT_ROWS, Kernels};
use crate::layout::staggered;
use crate::packed::Passage;
use crate::scratch::Regions;

/// The size of a block of `b`, which stays in the second-level cache. Larger blocks reread `a` less often, until they
/// no longer fit. Processors with vectors of 64 bytes have twice the cache, and get twice this.
const BLOCK_BYTES: usize = 256 << 10;
/// The usual depth of a block. Deeper blocks revisit the result less often; shallower ones are wider.
const BLOCK_DEPTH: usize = 512;
/// The depth of a narrow block. Deeper blocks read longer runs of `a`, and lose more to rounding.
const NARROW_DEPTH: usize = 2048;
/// The length of a dot product's blocks. Longer ones share the final reduction; shorter ones round less.
const DOT_DEPTH: usize = 4096;
/// The time to add up a vector's lanes, in steps of a dot product.
const REDUCTION_STEPS: usize = 7;
/// The vectors in a row from which it no longer matters that several rows would share the loads of the other operand.
const LONG_ROW: usize = 16;
/// A matrix up to this size is taken to be in the second-level caches when it multiplies a vector, as in an iteration.
const CACHED_BYTES: usize = 1 << 20;
/// How much less such a product counts for. It is quick, and sharing it also sends both vectors from core to core.
const CACHED_DISCOUNT: usize = 4;
/// What stays in the first-level cache. Packing a `b` that spans no more gains nothing.
const RESIDENT_BYTES: usize = 32 << 10;
/// Rows that lie a multiple of this apart compete for a few sets of the first-level cache.
pub(crate) const ALIAS_BYTES: isize = 2048;
/// The rows that such a set can hold.
const CACHE_WAYS: usize = 8;
/// Up to this many rows, `b` is used too few times to repay packing it; half as many if its rows compete for the cache.
const SKINNY: usize = 36;
/// Up to this many uses, converting a narrow element in a register each time costs less than packing it once.
const NARROW_USES: usize = 4;
/// Up to this many rows, transposing `a` and the result can cost less than transposing `b`.
const THIN: usize = 48;
/// Rows of `a` that are packed at once for a single use. More read longer runs of it; fewer leave the cache to `b`.
const PACKED_ROWS: usize = 96;
/// The part of the result that a streamed `b` is added to. More reads longer runs of `b`, until it no longer fits.
const STREAM_RESULT_BYTES: usize = 64 << 10;
/// The most that a task keeps of a packed `a`, or of a result that it must convert. More repacks `b` less often.
const TASK_BYTES: usize = 1 << 20;
/// A task that must repack an operand does at least this many rows or columns with it, if that leaves enough tasks.
const REPACK_REUSE: usize = 256;
/// The least [`Shape::cost`] that repays a thread.
const THREAD_COST: usize = 400_000;
/// The most tasks for each thread. More even out the threads' speeds; fewer have less overhead.
const TASKS_PER_THREAD: usize = 16;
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

    /// Whether `b` is compact enough, and used by few enough rows, that packing would cost more than it saves.
    fn b_is_near(&self) -> bool {
        let pitch = self.b[0].unsigned_abs();
        let is_compact = pitch < ALIAS_BYTES as usize / 2 && self.k.saturating_mul(pitch) <= BLOCK_BYTES / 2;
        self.b_is_resident() || (self.b[1] == self.size as isize && is_compact && self.m <= REPACK_REUSE)
    }

    /// Whether a strip of `a` spreads over few enough pages and cache sets to be read where it lies, given how
    /// many columns would share the cost of packing it.
    pub(crate) fn a_is_near(&self) -> bool {
        let pitch = self.a[1].unsigned_abs();
        let is_compact = pitch < 8 * CACHE_LINE && (self.n <= REPACK_REUSE / 2 || self.k <= REPACK_REUSE / 2);
        self.a_runs_along_k() || is_compact || self.k <= 2 * CACHE_WAYS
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

/// The length, a multiple of `unit` or all of `len`, that cuts `len` into at most `parts` nearly equal pieces.
pub(crate) fn even_step(len: usize, parts: usize, unit: usize) -> usize {
    if parts <= 1 { len } else { len.div_ceil(parts).next_multiple_of(unit).min(len) }
}

/// The same, for pieces that are no longer than `most`, rounded up to the unit.
pub(crate) fn step_within(len: usize, most: usize, unit: usize) -> usize {
    if len <= most { len } else { even_step(len, len.div_ceil(most.max(1)), unit) }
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
    /// The method, and whether it applies to the transposed product. Where one operand is thin, the choice lets the
    /// other be read once, in the order in which it lies.
    fn choose(shape: &Shape, lanes: usize) -> (Method, bool) {
        let is_wide = shape.n > shape.m;
        let tall = if is_wide { shape.transposed() } else { *shape };
        let (long, thin, k) = (tall.m, tall.n, tall.k);
        let wastes_lanes = thin < lanes || thin == 1;
        let repays_transposing = thin <= THIN && k.min(long) >= 2 * thin.max(lanes);
        if tall.a_runs_along_k() {
            // Dot products win where the lanes that outer products leave idle cost more than a sum across lanes.
            let idle = if 2 * thin < 3 * lanes { thin.next_multiple_of(lanes) - thin } else { 0 };
            return if thin == 1 || (idle > 0 && k >= REDUCTION_STEPS * thin * lanes / idle) {
                (Method::Dots, is_wide)
            } else {
                (Method::Blocks, is_wide && repays_transposing)
            };
        }
        let is_skinny = thin <= if tall.a[1] % ALIAS_BYTES == 0 { SKINNY / 2 } else { SKINNY };
        let is_resident = shape.b_is_resident() && !wastes_lanes && shape.a_is_near();
        if is_skinny && !is_resident && (is_wide || wastes_lanes || repays_transposing) {
            (Method::Stream, !is_wide)
        } else {
            (Method::Blocks, false)
        }
    }
}

/// The size of a part of a product. The last part along each axis may be smaller.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) depth: usize,
}

/// A batch of products cut into tasks, which threads claim, and those into blocks, which caches hold.
#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub(crate) method: Method,
    /// Present if `b` was packed beforehand. The method then only gives the order of summation.
    pub(crate) passage: Option<Passage>,
    /// Whether `shape` is the transpose of what was asked for.
    pub(crate) transposed: bool,
    pub(crate) shape: Shape,
    /// Whether the kernel converts the large operand as it reads it.
    pub(crate) reads_narrow: bool,
    /// Whether this is a matrix times a vector, with rows that are long enough to take one at a time, and likely in cache.
    pub(crate) reads_cached_rows: bool,
    /// Columns in a panel of the outer-product kernel.
    pub(crate) panel: usize,
    pub(crate) task: Extent,
    pub(crate) block: Extent,
    /// Tasks across one product: along rows, columns and k.
    pub(crate) grid: [usize; 3],
    pub(crate) tasks: usize,
    pub(crate) tasks_per_chunk: usize,
    pub(crate) threads: usize,
    /// Where a seat's scratch holds a block of `a`, if that is packed.
    pub(crate) packed_a: Option<usize>,
    /// Where it holds a block of `b`, if that is packed.
    pub(crate) packed_b: Option<usize>,
    /// Where it holds a task's result, if that is not summed in place.
    pub(crate) stage: Option<usize>,
    pub(crate) seat_bytes: usize,
    /// The size of the result of each part of k, or 0 if k is not split. These follow the seats.
    pub(crate) partial_bytes: usize,
    pub(crate) scratch_bytes: usize,
}

impl Plan {
    /// Plans `count` products. No length is 0.
    pub(crate) fn new(asked: Shape, count: usize, kernels: &Kernels, threads: usize) -> Plan {
        let (size, (lanes, panel)) = (kernels.size, kernels.widths());
        let (method, transposed) = Method::choose(&asked, lanes);
        let shape = if transposed { asked.transposed() } else { asked };
        let Shape { m, n, k, .. } = shape;

        let task_depth = even_step(k, splits(&shape, method, count, size), 2 * CACHE_WAYS);
        let splits = k.div_ceil(task_depth);
        let converts = shape.size != size;
        let is_dense = |stride: isize| stride == size as isize;

        let reads_narrow = converts
            && match method {
                Method::Blocks => false,
                Method::Stream => m <= NARROW_USES && shape.b[1] == shape.size as isize,
                Method::Dots => n <= NARROW_USES && shape.a[1] == shape.size as isize,
            };
        let (packs_a, packs_b) = match method {
            _ if reads_narrow => (method == Method::Stream, method == Method::Dots),
            _ if converts => (true, true),
            Method::Blocks => (!shape.a_is_near(), !shape.b_is_near()),
            Method::Stream => (false, !is_dense(shape.b[1])),
            Method::Dots => (!is_dense(shape.a[1]), !is_dense(shape.b[0])),
        };
        let needs_stage = match method {
            _ if converts => true,
            Method::Stream if m > CACHE_WAYS && k > 4 * CACHE_WAYS && (n * size) as isize % ALIAS_BYTES == 0 => true,
            Method::Stream | Method::Blocks => transposed && m > 1 && n > 1,
            Method::Dots => false,
        };
        let stages = needs_stage && splits == 1;

        let reads_cached_rows = method == Method::Dots
            && n == 1
            && k >= LONG_ROW * lanes
            && (count * m).saturating_mul(k * shape.size) <= CACHED_BYTES;
        let cost = shape.cost().saturating_mul(count) / if reads_cached_rows { CACHED_DISCOUNT } else { 1 };
        let threads = threads_for(cost, threads);
        let all_tasks = tasks_for(cost, threads);
        let wanted = all_tasks.div_ceil(count * splits);
        let cutter = Cutter { shape, size, panel, task_depth, packs_a, packs_b, stages, threads, wanted };
        let (task, block) = match method {
            Method::Blocks => cutter.blocks(kernels.strip_rows(), BLOCK_BYTES * (lanes * size / 32).max(1)),
            Method::Stream => cutter.stream(),
            Method::Dots => cutter.dots(),
        };
        let grid = [m.div_ceil(task.rows), n.div_ceil(task.columns), splits];
        let tasks = count * grid.iter().product::<usize>();
        let threads = threads.min(tasks);

        let mut seat = Regions::default();
        let b_bytes = match method {
            Method::Dots => n * staggered(block.depth * size),
            _ => block.columns.div_ceil(panel) * staggered(block.depth * panel * size),
        };
        let partial_bytes = if splits > 1 { (m * n * size).next_multiple_of(CACHE_LINE) } else { 0 };
        Plan {
            method,
            passage: None,
            transposed,
            shape,
            reads_narrow,
            reads_cached_rows,
            panel,
            task,
            block,
            grid,
            tasks,
            tasks_per_chunk: (tasks / (4 * all_tasks)).max(1),
            threads,
            packed_a: packs_a.then(|| seat.add(block.rows * staggered(block.depth * size))),
            packed_b: packs_b.then(|| seat.add(b_bytes)),
            stage: stages.then(|| seat.add(task.rows * staggered(task.columns * size))),
            seat_bytes: seat.seat_bytes(threads),
            partial_bytes,
            scratch_bytes: threads * seat.seat_bytes(threads) + count * splits * partial_bytes,
        }
    }

    /// Whether the result is finished block by block, because a task's may be too large for the cache.
    pub(crate) fn finishes_blocks(&self) -> bool {
        self.method == Method::Blocks && self.passage.is_none() && self.stage.is_none() && self.partial_bytes == 0
    }
}

/// How many parts to split k into: several where the result is too small to share, or cannot be cut without also
/// cutting the long rows that memory delivers fastest.
fn splits(shape: &Shape, method: Method, count: usize, size: usize) -> usize {
    let Shape { m, n, k, .. } = *shape;
    let shallowest = match method {
        Method::Stream => 64 * m,
        Method::Dots if m <= 64 => DOT_DEPTH,
        Method::Blocks if m.max(n) <= REPACK_REUSE => 2 * BLOCK_DEPTH,
        _ => return 1,
    };
    if k < 2 * shallowest {
        return 1;
    }
    let fit = PARTIAL_BYTES / (m * n * size) / count;
    let most = (k / shallowest).min(shape.cost() / THREAD_COST).min(fit).min(MAX_SPLITS);
    1 << most.max(1).ilog2()
}

/// What the sizes of tasks and blocks depend on. Each method gives the size of a task, and then of a block.
struct Cutter {
    shape: Shape,
    /// Bytes in a sum.
    size: usize,
    panel: usize,
    task_depth: usize,
    packs_a: bool,
    packs_b: bool,
    stages: bool,
    threads: usize,
    /// Tasks across the result that would keep the threads evenly busy.
    wanted: usize,
}

impl Cutter {
    fn blocks(&self, strip_rows: usize, block_bytes: usize) -> (Extent, Extent) {
        let Cutter { shape: Shape { m, n, k, .. }, size, panel, threads, wanted, .. } = *self;
        let deepest = if self.packs_a {
            BLOCK_DEPTH
        } else if self.shape.a_runs_along_k() {
            (block_bytes / (n.next_multiple_of(panel) * size)).clamp(BLOCK_DEPTH, NARROW_DEPTH)
        } else {
            // Each step along k takes another cache line of `a`.
            RESIDENT_BYTES / 4 / CACHE_LINE
        };
        let depth = step_within(self.task_depth, deepest, 1);
        let widest = (block_bytes / (depth * size) / panel).max(1) * panel;

        // A task is one block wide, unless it has a packed `a` to make use of.
        let mut column_parts = n.div_ceil(if self.packs_a { widest.max(2 * REPACK_REUSE) } else { widest });
        // Threads that take different columns each pack only their part of `b`, but write to the same rows.
        let b_outweighs_rows = n.saturating_mul(k) / m >= 2 * REPACK_REUSE && n >= (2 * m).min(threads * REPACK_REUSE);
        if self.packs_b && wanted > 1 && b_outweighs_rows {
            column_parts = column_parts.next_multiple_of(threads);
        }
        let columns = even_step(n, column_parts, panel);
        let block_columns = step_within(columns, widest, panel);

        let mut row_parts = wanted.div_ceil(column_parts);
        if self.packs_b && (depth < k || block_columns < columns) {
            row_parts = row_parts.min(m.div_ceil(REPACK_REUSE).max(threads.div_ceil(column_parts)));
        }
        let kept = usize::from(self.stages) * columns + usize::from(self.packs_a && block_columns < columns) * depth;
        let rows = even_step(m, row_parts.max(m.saturating_mul(kept * size).div_ceil(TASK_BYTES)), strip_rows);
        // With one block of `b`, `a` is packed just before its only use, a few cache lines' worth of rows at a time.
        let block_rows = if self.packs_a && block_columns == columns { rows.min(PACKED_ROWS) } else { rows };
        (Extent { rows, columns, depth: self.task_depth }, Extent { rows: block_rows, columns: block_columns, depth })
    }

    fn stream(&self) -> (Extent, Extent) {
        let Cutter { shape: Shape { m, n, .. }, size, panel, .. } = *self;
        let parts = n.div_ceil(STREAM_RESULT_BYTES / (m * size)).max(self.wanted.min(2 * self.threads));
        let columns = even_step(n, if self.wanted > 1 { parts.next_multiple_of(self.threads) } else { parts }, panel);
        // More rows of `b` at once revisit the result less often; fewer stay in the first-level cache.
        let side_by_side = if m <= CACHE_WAYS && !self.packs_b { CACHE_WAYS } else { 4 * CACHE_WAYS };
        let short_rows = RESIDENT_BYTES / 4 / (n.next_multiple_of(panel) * size);
        let depth = side_by_side.max(short_rows).min(self.task_depth);
        let widest = if self.packs_b { RESIDENT_BYTES / 2 / (depth * size) } else { columns };
        let task = Extent { rows: m, columns, depth: self.task_depth };
        (task, Extent { columns: step_within(columns, widest, panel), depth, ..task })
    }

    fn dots(&self) -> (Extent, Extent) {
        let Cutter { shape: Shape { m, n, .. }, size, .. } = *self;
        let depth = step_within(self.task_depth, DOT_DEPTH, CACHE_LINE);
        let staged_parts = if self.stages { m.div_ceil(TASK_BYTES / staggered(n * size)) } else { 1 };
        let task =
            Extent { rows: even_step(m, self.wanted.max(staged_parts), DOT_ROWS), columns: n, depth: self.task_depth };
        let rows = if self.packs_a { RESIDENT_BYTES / 2 / staggered(depth * size) } else { task.rows };
        (task, Extent { rows: step_within(task.rows, rows, DOT_ROWS), depth, ..task })
    }
}
