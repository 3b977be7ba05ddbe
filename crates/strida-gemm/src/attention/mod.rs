//! Attention, a tile of queries and a block of keys at a time, so that no whole matrix of scores exists.
//!
//! A tile's scores and results are kept transposed, with vectors along the queries. The softmax then needs no sums
//! across lanes, and keys and values are the operand that the micro-kernel broadcasts, so they are never packed. With
//! too few queries to fill a vector, as in decoding, vectors run along the depth instead.
//!
//! Heads with few queries share a tile if they share their keys and values, which are then read once for all of them.
//! With few tiles, the keys are cut into parts whose results are merged.

mod mask;
mod plan;
mod tile;

use std::array::from_fn;

use strida_element::DType;
use strida_threads::{Pool, SharedPtr, piece};

use self::mask::Mask;
use self::plan::{Axes, Offsets, Tiling};
use self::tile::Tile;
use crate::kernel::{Kernels, Softmax};
use crate::layout::{Axis, Matrix};
use crate::plan::{Shape, tasks_for, threads_for};
use crate::scratch;

/// The operands' places in an array of five.
const Q: usize = 0;
const K: usize = 1;
const V: usize = 2;
const MASK: usize = 3;
const OUT: usize = 4;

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
    scale: f64,
    axes: Axes,
    tiling: Tiling,
    offsets: Offsets,
    tasks_per_chunk: usize,
    threads: usize,
}

impl Attention {
    /// Plans `problem` for up to `threads` threads. Their number does not change the result.
    ///
    /// # Panics
    ///
    /// If a dtype is not as the problem describes, or `out_strides` has the wrong length.
    pub fn new(problem: &AttentionProblem, threads: usize) -> Attention {
        let AttentionProblem { dtype, batch, out_strides, mask, scale, .. } = *problem;
        assert_eq!(out_strides.len(), batch.len() + 1, "a stride for each batch axis, and for the queries");
        let (kernels, softmax) = (Kernels::of(dtype), Softmax::of(dtype));
        let axes = Axes::new(problem, kernels);
        let tiling = Tiling::new(&axes, kernels, dtype.size());

        let (tasks, k) = (tiling.tiles.saturating_mul(tiling.parts), axes.depth.len + axes.value_depth.len);
        let task = Shape { m: tiling.columns, n: tiling.part_keys, k, a: [0; 2], b: [0; 2], size: kernels.size };
        let cost = task.cost().saturating_mul(tasks);
        let threads = threads_for(cost, threads.min(tasks));
        let tasks_per_chunk = (tasks / (4 * tasks_for(cost, threads))).max(1);
        let offsets = Offsets::new(&axes, &tiling, kernels, mask.is_some(), threads);
        let mask = mask.map(|mask| Mask::new(mask, softmax));
        Attention { kernels, softmax, mask, scale, axes, tiling, offsets, tasks_per_chunk, threads }
    }

    /// The scratch memory that [`Attention::run`] needs. It does not grow with the number of queries or keys, and small
    /// problems need none.
    pub fn scratch_bytes(&self) -> usize {
        scratch::from_caller(self.working_bytes())
    }

    /// The seats, and then the state of each part if there are several to a tile.
    fn working_bytes(&self) -> usize {
        let (Tiling { tiles, parts, .. }, Offsets { seat_bytes, state_bytes, .. }) = (self.tiling, self.offsets);
        self.threads * seat_bytes + if parts > 1 { tiles * parts * state_bytes } else { 0 }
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
        let Attention { tiling: Tiling { tiles, parts, part_keys, .. }, offsets, threads, .. } = *self;
        scratch::with(self.working_bytes(), scratch, |scratch| {
            let scratch = SharedPtr::new(scratch);
            let part_state =
                |task: usize| scratch.get().wrapping_add(threads * offsets.seat_bytes + task * offsets.state_bytes);
            pool.run(threads, (tiles * parts).div_ceil(self.tasks_per_chunk), |number, chunks| {
                let memory = scratch.get().wrapping_add(number * offsets.seat_bytes);
                for task in chunks.flat_map(|chunk| piece(chunk, self.tasks_per_chunk, tiles * parts)) {
                    let (tile, keys) =
                        (self.tile(task / parts, &starts), piece(task % parts, part_keys, self.axes.keys.len));
                    // SAFETY: the caller vouches for the memory. Seats are distinct, and so are tiles and parts.
                    unsafe {
                        if parts > 1 {
                            tile.attend(keys, memory, part_state(task));
                        } else {
                            tile.attend(keys, memory, memory.add(offsets.state));
                            tile.finish(memory.add(offsets.state), []);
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
        let (Attention { axes, tiling, .. }, group) = (self, self.axes.group);
        let (high, wide) = (group.len.div_ceil(tiling.members), axes.queries.len.div_ceil(tiling.queries));
        let offsets = axes.batch.offsets(number / wide / high);
        let members = piece(number / wide % high, tiling.members, group.len);
        // Under a causal mask the last queries take longest, so they go first.
        let queries = piece(wide - 1 - number % wide, tiling.queries, axes.queries.len);
        let operands = from_fn(|operand| {
            let offset = offsets[operand] + members.start as isize * group.strides[operand];
            Matrix::new(starts[operand].get(), axes.strides(operand)).shifted(offset)
        });
        Tile::new(self, operands, members.len(), queries)
    }
}
