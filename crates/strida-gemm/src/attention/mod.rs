//! Attention, a tile of queries and a block of keys at a time, so that no whole matrix of scores exists.
//!
//! A tile's scores and results are kept transposed, with vectors along the queries. The softmax then needs no sums
//! across lanes, and keys and values are the operand that the micro-kernel broadcasts, so they are never packed. With
//! too few queries to fill a vector, as in decoding, vectors run along the depth instead.
//!
//! Heads with few queries share a tile if they share their keys and values, which are then read once for all of them.
//! With few tiles, the keys are cut into parts whose results are merged. Neither choice depends on the threads.

mod mask;
mod tile;

use std::array::from_fn;

use strida_element::DType;
use strida_threads::{Pool, SharedPtr};

use self::mask::Mask;
use self::tile::Tile;
use crate::kernel::{Kernels, Softmax};
use crate::layout::{Axis, Batch, Matrix, piece, staggered};
use crate::plan::{ALIAS_BYTES, Shape, even_step, step_within, tasks_for, threads_for};
use crate::scratch::{self, Regions};

/// Queries in a tile, unless a panel is wider. More reread the keys less often; fewer skip more under a causal mask.
const TILE_QUERIES: usize = 32;
/// The size of a tile's block of scores. More rescales the sums less often; less stays in the first-level cache.
const SCORE_BYTES: usize = 16 << 10;
/// Keys in a narrow tile's block. More have less overhead; fewer need less scratch.
const NARROW_BLOCK_KEYS: usize = 256;
/// Keys or values that a narrow tile reads side by side. More revisit the sums less often; fewer prefetch better.
const NARROW_STEP_KEYS: usize = 16;
/// The keys are cut into parts until there are this many tasks. More serve more threads, and leave more to merge.
const LEAST_TASKS: usize = 16;
/// The fewest keys in such a part.
const LEAST_PART_KEYS: usize = 512;

/// The shape and strides of `softmax(q kᵀ · scale + mask) v`.
///
/// A query from which every key is hidden gives zeros.
#[derive(Clone, Copy, Debug)]
pub struct AttentionProblem<'a> {
    /// A real float dtype. Half precision is computed in `f32`.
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
    /// The dtype of the mask, if there is one. A bool that is false hides a key from a query. Floats of any dtype add
    /// to the scores, and −∞ hides a key.
    pub mask: Option<DType>,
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
    mask: Option<Mask>,
    /// Strides in bytes, in `q`, `k`, `v`, the mask and the result.
    batch: Batch<5>,
    /// The batch axis whose members may share a tile, with the same operands' strides.
    group: Axis<5>,
    /// The same operands' strides in bytes, for their rows and columns.
    strides: [[isize; 2]; 5],
    queries: usize,
    keys: usize,
    depth: usize,
    value_depth: usize,
    causal: bool,
    scale: f64,
    /// The members of the group in a tile, and the queries of each.
    tile_members: usize,
    tile_queries: usize,
    /// Whether a tile has too few queries for vectors to run along them.
    is_narrow: bool,
    /// Whether the keys, and whether the values, are copied to dense rows of the type of sums before they are used.
    stages: [bool; 2],
    block_keys: usize,
    part_keys: usize,
    tiles: usize,
    parts: usize,
    tasks_per_chunk: usize,
    threads: usize,
    state: StateLayout,
    seat: SeatLayout,
}

/// Offsets in what a tile knows of the keys so far.
#[derive(Clone, Copy, Debug)]
struct StateLayout {
    peaks: usize,
    totals: usize,
    sums: usize,
    bytes: usize,
}

/// Offsets in one thread's scratch memory.
#[derive(Clone, Copy, Debug)]
struct SeatLayout {
    queries: usize,
    scores: usize,
    bias: usize,
    stage: usize,
    state: usize,
    bytes: usize,
}

impl Attention {
    /// Plans `problem` for up to `threads` threads. Their number does not change the result.
    ///
    /// # Panics
    ///
    /// If a dtype is not as the problem describes, or `out_strides` has the wrong length.
    pub fn new(problem: &AttentionProblem, threads: usize) -> Attention {
        let AttentionProblem { dtype, queries, keys, depth, value_depth, out_strides, mask, scale, .. } = *problem;
        assert_eq!(out_strides.len(), problem.batch.len() + 1, "a stride for each batch axis, and for the queries");
        let (kernels, softmax) = (Kernels::of(dtype), Softmax::of(dtype));
        let (size, (lanes, panel)) = (kernels.size, kernels.widths());
        let most_queries = TILE_QUERIES.max(panel);

        let sizes = [dtype, dtype, dtype, mask.unwrap_or(dtype), dtype].map(|dtype| dtype.size() as isize);
        let in_bytes = |len, [q, k, v, mask]: [isize; 4], out| {
            let strides = [q, k, v, mask, out];
            Axis { len, strides: from_fn(|operand| strides[operand].wrapping_mul(sizes[operand])) }
        };
        let batch = problem.batch.iter().zip(out_strides).map(|(axis, &out)| in_bytes(axis.len, axis.strides, out));
        let shares_keys =
            |(_, axis): &(usize, Axis<5>)| axis.strides[1..3] == [0; 2] && queries.len <= most_queries / 2;
        let grouped = batch.clone().enumerate().filter(shares_keys).max_by_key(|(_, axis)| axis.len);
        let batch = Batch::new(
            batch
                .enumerate()
                .filter(|&(number, _)| grouped.is_none_or(|(taken, _)| number != taken))
                .map(|(_, axis)| axis),
        );
        let mut group = grouped.map_or(Axis { len: 1, strides: [0; 5] }, |(_, axis)| axis);
        let causal = problem.causal && queries.len > 1;
        let mut queries =
            in_bytes(queries.len, [queries.strides[0], 0, 0, queries.strides[1]], out_strides[problem.batch.len()]);
        if queries.len == 1 {
            // The members' lone queries are then the rows of one matrix.
            std::mem::swap(&mut queries, &mut group);
        }
        let [_, k_down, v_down, mask_across, _] =
            in_bytes(0, [0, keys.strides[0], keys.strides[1], keys.strides[2]], 0).strides;
        let [q_across, k_across, v_across, _, out_across] =
            in_bytes(0, [depth.strides[0], depth.strides[1], value_depth.strides[0], 0], 1).strides;
        let [q_down, _, _, mask_down, out_down] = queries.strides;
        let strides = [
            [q_down, q_across],
            [k_down, k_across],
            [v_down, v_across],
            [mask_down, mask_across],
            [out_down, out_across],
        ];

        let (queries, keys, depth, value_depth) = (queries.len, keys.len, depth.len, value_depth.len);
        let tile_queries = queries.clamp(1, most_queries);
        let tile_members = step_within(group.len, most_queries / tile_queries, 1).max(1);
        let is_narrow = 2 * tile_members * tile_queries <= lanes;
        let columns = (tile_members * tile_queries).next_multiple_of(if is_narrow { 1 } else { lanes });
        let tiles = [group.len.div_ceil(tile_members), queries.div_ceil(tile_queries), value_depth.min(1)]
            .into_iter()
            .fold(batch.len(), usize::saturating_mul);
        let most_parts = if queries <= tile_queries { LEAST_TASKS.div_ceil(tiles.max(1)) } else { 1 };
        let part_keys = even_step(keys, most_parts.min(keys / LEAST_PART_KEYS), NARROW_STEP_KEYS).max(1);
        let parts = keys.div_ceil(part_keys).max(1);
        let most_keys = if is_narrow { NARROW_BLOCK_KEYS } else { SCORE_BYTES / (most_queries * size) };
        let block_keys = step_within(part_keys, most_keys, if is_narrow { NARROW_STEP_KEYS } else { 1 });
        let stages = match (dtype.size() < size, is_narrow) {
            (true, _) => [true; 2],
            (false, true) => [k_across, v_across].map(|across| across != size as isize),
            // The strips cross the rows of the values, which must not compete for the cache.
            (false, false) => [false, v_down != 0 && v_down % (ALIAS_BYTES / 2) == 0],
        };

        let tasks = tiles.saturating_mul(parts);
        let task = Shape { m: columns, n: part_keys, k: depth + value_depth, a: [0; 2], b: [0; 2], size };
        let cost = task.cost().saturating_mul(tasks);
        let threads = threads_for(cost, threads.min(tasks));

        // Either way round, there is room for whole vectors.
        let matrix_bytes = |rows: usize| rows.next_multiple_of(lanes) * columns * size;
        let (mut regions, staged_keys) = (Regions::default(), if is_narrow { NARROW_STEP_KEYS } else { block_keys });
        let state = StateLayout {
            peaks: regions.add(columns * size),
            totals: regions.add(columns * size),
            sums: regions.add(matrix_bytes(value_depth)),
            bytes: regions.seat_bytes(1),
        };
        let mut regions = Regions::default();
        let seat = SeatLayout {
            queries: regions.add(matrix_bytes(depth)),
            scores: regions.add(matrix_bytes(block_keys)),
            bias: regions.add(if mask.is_some() { matrix_bytes(block_keys) } else { 0 }),
            stage: regions.add(if stages == [false; 2] {
                0
            } else {
                staged_keys * staggered(depth.max(value_depth) * size)
            }),
            state: regions.add(state.bytes),
            bytes: regions.seat_bytes(threads),
        };
        Attention {
            kernels,
            softmax,
            mask: mask.map(|mask| Mask::new(mask, softmax)),
            batch,
            group,
            strides,
            queries,
            keys,
            depth,
            value_depth,
            causal,
            scale,
            tile_members,
            tile_queries,
            is_narrow,
            stages,
            block_keys,
            part_keys,
            tiles,
            parts,
            tasks_per_chunk: (tasks / (4 * tasks_for(cost, threads))).max(1),
            threads,
            state,
            seat,
        }
    }

    /// The scratch memory that [`Attention::run`] needs. It does not grow with the number of queries or keys, and small
    /// problems need none.
    pub fn scratch_bytes(&self) -> usize {
        scratch::from_caller(self.working_bytes())
    }

    /// The seats, and then the state of each part if there are several to a tile.
    fn working_bytes(&self) -> usize {
        self.threads * self.seat.bytes + if self.parts > 1 { self.tiles * self.parts * self.state.bytes } else { 0 }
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
        let Attention { tiles, parts, threads, seat, .. } = *self;
        scratch::with(self.working_bytes(), scratch, |scratch| {
            let scratch = SharedPtr::new(scratch);
            let part_state = |task: usize| scratch.get().wrapping_add(threads * seat.bytes + task * self.state.bytes);
            pool.run(threads, (tiles * parts).div_ceil(self.tasks_per_chunk), |number, chunks| {
                let memory = scratch.get().wrapping_add(number * seat.bytes);
                for task in chunks.flat_map(|chunk| piece(chunk, self.tasks_per_chunk, tiles * parts)) {
                    let (tile, keys) =
                        (self.tile(task / parts, &starts), piece(task % parts, self.part_keys, self.keys));
                    // SAFETY: the caller vouches for the memory. Seats are distinct, and so are tiles and parts.
                    unsafe {
                        if parts > 1 {
                            tile.attend(keys, memory, part_state(task));
                        } else {
                            tile.attend(keys, memory, memory.add(seat.state));
                            tile.finish(memory.add(seat.state), []);
                        }
                    }
                }
            });
            for number in 0..if parts > 1 { tiles } else { 0 } {
                let others = (1..parts).map(|part| part_state(number * parts + part));
                // SAFETY: every part's state has been written.
                unsafe { self.tile(number, &starts).finish(part_state(number * parts), others) };
            }
        });
    }

    /// Tile number `number` of the operands that begin at `starts`.
    fn tile(&self, number: usize, starts: &[SharedPtr<u8>; 5]) -> Tile<'_> {
        let (high, wide) = (self.group.len.div_ceil(self.tile_members), self.queries.div_ceil(self.tile_queries));
        let (offsets, members) =
            (self.batch.offsets(number / wide / high), piece(number / wide % high, self.tile_members, self.group.len));
        // Under a causal mask the last queries take longest, so they go first.
        let queries = piece(wide - 1 - number % wide, self.tile_queries, self.queries);
        let operands = from_fn(|operand| {
            let offset = offsets[operand] + members.start as isize * self.group.strides[operand];
            Matrix::new(starts[operand].get(), self.strides[operand]).shifted(offset)
        });
        Tile::new(self, operands, members.len(), queries)
    }
}
