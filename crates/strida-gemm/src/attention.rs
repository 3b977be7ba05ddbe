//! Attention, a tile of queries and a block of keys at a time, so that no whole matrix of scores exists.
//!
//! A tile's scores and results are kept transposed, with vectors along the queries. The softmax then needs no sums
//! across lanes, and keys and values are the operand that the micro-kernel broadcasts, so they are never packed. With
//! too few queries to fill a vector, each goes alone, with vectors along the depth.

use std::ops::Range;

use strida_element::DType;
use strida_simd::CACHE_LINE;
use strida_threads::{Pool, SharedPtr};

use crate::kernel::{DOT_ROWS, Dots, Kernels, Pack, Running, Scores, Softmax, Strip};
use crate::layout::{Axis, Batch, Matrix, Panels, piece, pieces};
use crate::plan::{Shape, step_within, tasks_for, threads_for};
use crate::scratch::{self, Regions};

/// Queries in a tile, unless a panel is wider. More reread the keys less often; fewer skip more under a causal mask.
const TILE_QUERIES: usize = 32;
/// The size of a tile's block of scores. More rescales the sums less often; less stays in the first-level cache.
const SCORE_BYTES: usize = 16 << 10;
/// Keys in a lone query's block. More have less overhead; fewer need less scratch.
const ROW_KEYS: usize = 256;
/// Values that a lone query reads side by side. More revisit the sums less often; fewer prefetch better.
const ROW_VALUES: usize = 16;

/// What the elements of a mask mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MaskKind {
    /// Bytes: a query attends to a key where its byte is not 0.
    Keep,
    /// Values of the problem's dtype, which are added to the scores. −∞ hides a key.
    Bias,
}

/// The shape and strides of `softmax(q kᵀ · scale + mask) v`.
///
/// A query from which every key is hidden gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct AttentionProblem<'a> {
    /// `f32` or `f64`.
    pub dtype: DType,
    /// The batch axes, with strides in `q`, `k`, `v` and the mask.
    pub batch: &'a [Axis<4>],
    /// The queries, with strides in `q` and the mask.
    pub queries: Axis<2>,
    /// The keys, with strides in `k`, `v` and the mask.
    pub keys: Axis<3>,
    /// The axis that a score sums over, with strides in `q` and `k`.
    pub depth: Axis<2>,
    /// The last axis of `v` and of the result, with its stride in `v`. It is dense in the result.
    pub value_depth: Axis<1>,
    /// The result's strides: one for each batch axis, and then one for the queries.
    pub out_strides: &'a [isize],
    /// The kind of mask, if there is one.
    pub mask: Option<MaskKind>,
    /// Whether a query sees no later key. The last query is aligned with the last key.
    pub causal: bool,
    /// The factor on each score.
    pub scale: f64,
}

/// A planned [`AttentionProblem`].
#[derive(Clone, Debug)]
pub struct Attention {
    kernels: &'static Kernels,
    softmax: &'static Softmax,
    /// Turns the mask into a bias, if there is one.
    pack_mask: Option<Pack>,
    /// Strides in bytes, in `q`, `k`, `v`, the mask and the result.
    batch: Batch<5>,
    /// The same operands' strides in bytes, for their rows and columns.
    strides: [[isize; 2]; 5],
    queries: usize,
    keys: usize,
    depth: usize,
    value_depth: usize,
    causal: bool,
    scale: f64,
    /// Queries in a task: 1, or a multiple of the vector's length.
    tile_queries: usize,
    block_keys: usize,
    tasks: usize,
    tasks_per_chunk: usize,
    threads: usize,
    seat: SeatLayout,
}

/// Offsets in one thread's scratch memory.
#[derive(Clone, Copy, Debug)]
struct SeatLayout {
    queries: usize,
    scores: usize,
    bias: usize,
    peaks: usize,
    totals: usize,
    sums: usize,
    bytes: usize,
}

impl Attention {
    /// Plans `problem` for up to `threads` threads. Their number does not change the result.
    ///
    /// # Panics
    ///
    /// If the dtype is not `f32` or `f64`, or `out_strides` has the wrong length.
    pub fn new(problem: &AttentionProblem, threads: usize) -> Attention {
        let AttentionProblem { dtype, queries, keys, depth, value_depth, out_strides, mask, causal, scale, .. } =
            *problem;
        let softmax = match dtype {
            DType::F32 => &Softmax::F32,
            DType::F64 => &Softmax::F64,
            _ => panic!("attention needs f32 or f64, not {dtype}"),
        };
        assert_eq!(out_strides.len(), problem.batch.len() + 1, "a stride for each batch axis, and for the queries");
        let (kernels, size) = (Kernels::of(dtype), dtype.size());
        let (pack_mask, mask_size) = match mask {
            None => (None, 0),
            Some(MaskKind::Keep) => (Some(softmax.pack_keep), 1),
            Some(MaskKind::Bias) => (Some(kernels.pack), size),
        };
        let bytes =
            |operand: usize, stride: isize| stride.wrapping_mul(if operand == 3 { mask_size } else { size } as isize);
        let batch = Batch::new(problem.batch.iter().zip(out_strides).map(|(axis, &out)| {
            let strides = std::array::from_fn(|operand| bytes(operand, *axis.strides.get(operand).unwrap_or(&out)));
            Axis { len: axis.len, strides }
        }));
        let strides = [
            [queries.strides[0], depth.strides[0]],
            [keys.strides[0], depth.strides[1]],
            [keys.strides[1], value_depth.strides[0]],
            [queries.strides[1], keys.strides[2]],
            [out_strides[problem.batch.len()], 1],
        ];
        let strides = std::array::from_fn(|operand| strides[operand].map(|stride| bytes(operand, stride)));

        let (lanes, panel) = kernels.widths();
        let goes_alone = 2 * queries.len <= lanes && depth.strides[1] == 1 && value_depth.strides[0] == 1;
        let (queries, keys, depth, value_depth) = (queries.len, keys.len, depth.len, value_depth.len);
        let most_queries = TILE_QUERIES.max(panel);
        let tile_queries = if goes_alone { 1 } else { queries.clamp(1, most_queries).next_multiple_of(lanes) };
        let block_keys = step_within(keys, if goes_alone { ROW_KEYS } else { SCORE_BYTES / (most_queries * size) }, 1);
        let tasks = if value_depth == 0 { 0 } else { batch.len().saturating_mul(queries.div_ceil(tile_queries)) };
        let task = Shape { m: tile_queries, n: keys, k: depth + value_depth, a: [0; 2], b: [0; 2], size };
        let cost = task.cost().saturating_mul(tasks);
        let threads = threads_for(cost, threads.min(tasks));

        let (mut regions, column) = (Regions::default(), tile_queries * size);
        let seat = SeatLayout {
            queries: regions.add(depth * column),
            scores: regions.add(block_keys * column),
            bias: regions.add(if mask.is_some() { block_keys * column } else { 0 }),
            peaks: regions.add(column),
            totals: regions.add(column),
            sums: regions.add(value_depth * column),
            bytes: regions.seat_bytes(threads),
        };
        Attention {
            kernels,
            softmax,
            pack_mask,
            batch,
            strides,
            queries,
            keys,
            depth,
            value_depth,
            causal,
            scale,
            tile_queries,
            block_keys,
            tasks,
            tasks_per_chunk: (tasks / (4 * tasks_for(cost, threads))).max(1),
            threads,
            seat,
        }
    }

    /// The scratch memory that [`Attention::run`] needs. It does not grow with the number of queries or keys, and small
    /// problems need none.
    pub fn scratch_bytes(&self) -> usize {
        scratch::from_caller(self.threads * self.seat.bytes)
    }

    /// Writes the result to `out`. It allocates nothing.
    ///
    /// # Safety
    ///
    /// Each pointer is to the element at index 0, is aligned for its type, and is valid at every index; `mask` is
    /// ignored if there is none. No two elements of `out` overlap. `scratch` is aligned to 64 bytes and valid for
    /// [`Attention::scratch_bytes`]. Nothing else uses `out` or `scratch`, and neither need be initialised.
    pub unsafe fn run(&self, [q, k, v, mask]: [*const u8; 4], out: *mut u8, scratch: *mut u8, pool: &Pool) {
        let starts = [q, k, v, mask, out].map(SharedPtr::new);
        let tiles = self.queries.div_ceil(self.tile_queries);
        scratch::with(self.threads * self.seat.bytes, scratch, |scratch| {
            let scratch = SharedPtr::new(scratch);
            pool.run(self.threads, self.tasks.div_ceil(self.tasks_per_chunk), |seat, chunks| {
                let memory = scratch.get().wrapping_add(seat * self.seat.bytes);
                for task in chunks.flat_map(|chunk| piece(chunk, self.tasks_per_chunk, self.tasks)) {
                    let offsets = self.batch.offsets(task / tiles);
                    let matrices = std::array::from_fn(|operand| {
                        Matrix::new(starts[operand].get(), self.strides[operand]).shifted(offsets[operand])
                    });
                    // Under a causal mask the last tile takes longest, so it goes first.
                    let queries = piece(tiles - 1 - task % tiles, self.tile_queries, self.queries);
                    // SAFETY: the caller vouches for the memory. Seats are distinct, and so are the tasks' queries.
                    unsafe { self.attend(matrices, queries, memory) };
                }
            });
        });
    }

    /// How many keys `query` sees. It may be less than none.
    fn visible(&self, query: usize) -> isize {
        self.keys as isize - if self.causal { (self.queries - 1 - query) as isize } else { 0 }
    }

    /// Computes one tile of queries.
    unsafe fn attend(&self, [q, k, v, mask, out]: [Matrix; 5], queries: Range<usize>, memory: *mut u8) {
        let Attention { kernels, softmax, seat, depth, value_depth, .. } = *self;
        let size = kernels.size;
        let goes_alone = self.tile_queries == 1;
        let width = if goes_alone { 1 } else { queries.len().next_multiple_of(kernels.widths().0) };
        let region = |offset| Matrix::dense(memory.wrapping_add(offset), width, size);
        let (packed_q, bias, sums) = (region(seat.queries), region(seat.bias), region(seat.sums));
        let (values, peaks, totals) = (region(seat.scores).start, region(seat.peaks).start, region(seat.totals).start);
        let running = Running { queries: width, value_depth, peaks, totals, sums: sums.start };
        let seen = self.visible(queries.end - 1).max(0) as usize;
        // SAFETY: the caller vouches for the operands, and the seat's regions were sized for a whole tile.
        unsafe {
            if seen == 0 {
                return queries.for_each(|query| out.at::<u8>(query, 0).write_bytes(0, value_depth * size));
            }
            (softmax.start)(&running);
            self.pack_columns(kernels.pack, q.from(queries.start, 0), queries.len(), depth, packed_q);
            for keys in pieces(0..seen, self.block_keys) {
                let (k, v, mask) = (k.from(keys.start, 0), v.from(keys.start, 0), mask.from(queries.start, keys.start));
                let bias = self.pack_mask.map(|pack| {
                    let is_shared = mask.down == 0;
                    let bias = if is_shared { Matrix::dense(bias.start, 1, size) } else { bias };
                    self.pack_columns(pack, mask, if is_shared { 1 } else { queries.len() }, keys.len(), bias);
                    Matrix { across: if is_shared { 0 } else { bias.across }, ..bias }
                });
                let visible = self.visible(queries.start) - keys.start as isize;
                let scores =
                    Scores { keys: keys.len(), values, scale: self.scale, bias, visible, is_first: keys.start == 0 };
                if goes_alone {
                    self.take_in_alone(&running, &scores, packed_q, k, v);
                } else {
                    self.take_in(&running, &scores, packed_q, k, v);
                }
            }
            (softmax.finish)(&running);
            let out = Panels::of(out.from(queries.start, 0), value_depth);
            (kernels.unpack)(queries.len(), value_depth, sums.transposed(), out);
        }
    }

    /// Packs `count` rows of `len` elements as the first columns of the dense matrix `to`, and clears the others.
    unsafe fn pack_columns(&self, pack: Pack, from: Matrix, count: usize, len: usize, to: Matrix) {
        // SAFETY: the caller vouches for both matrices.
        unsafe {
            if to.down == to.across {
                return pack(1, len, from, Panels::of(to, len));
            }
            if to.down > count as isize * to.across {
                to.start.write_bytes(0, len * to.down as usize);
            }
            pack(len, count, from.transposed(), Panels::of(to, count));
        }
    }

    /// Adds a block of keys and values to a tile's state.
    unsafe fn take_in(&self, running: &Running, scores: &Scores, q: Matrix, k: Matrix, v: Matrix) {
        let (kernels, columns, panel) = (self.kernels, running.queries, self.kernels.widths().1);
        let [weights, sums] = [scores.values, running.sums].map(|start| Matrix { start, ..q });
        let score = Strip::new(columns, self.depth, k, Panels::of(q, panel), weights, false);
        let sum = Strip::new(columns, scores.keys, v.transposed(), Panels::of(weights, panel), sums, !scores.is_first);
        // The strips cross the rows of `v`, so each prefetches a cache line further along all of them.
        let ahead = Matrix::new(v.at(0, CACHE_LINE / kernels.size), [0, v.down]);
        // SAFETY: the caller vouches for the block and the state.
        unsafe {
            kernels.outer_reading_ahead(scores.keys, score);
            (self.softmax.tile)(running, scores);
            kernels.outer(self.value_depth, Strip { ahead, ..sum }, v.across);
        }
    }

    /// Adds a block of keys and values to a lone query's state.
    unsafe fn take_in_alone(&self, running: &Running, scores: &Scores, q: Matrix, k: Matrix, v: Matrix) {
        let (kernels, panel) = (self.kernels, self.kernels.widths().1);
        let [weights, c] = [scores.values, running.sums].map(|start| Matrix { start, ..q });
        let ahead = 2 * DOT_ROWS as isize * k.down;
        // SAFETY: the caller vouches for the block and the state.
        unsafe {
            kernels.dots(1, Dots { rows: scores.keys, depth: self.depth, a: k, b: q, c: weights, add: false, ahead });
            (self.softmax.row)(running, scores);
            for keys in pieces(0..scores.keys, ROW_VALUES) {
                let (a, b) = (weights.from(0, keys.start), Panels::of(v.from(keys.start, 0), panel));
                let ahead = Matrix::new(v.at(keys.end, 0), [b.step, v.down]);
                let add = !scores.is_first || keys.start > 0;
                kernels.outer(1, Strip { columns: self.value_depth, depth: keys.len(), a, b, c, add, ahead }, 0);
            }
        }
    }
}
