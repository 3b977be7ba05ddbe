//! How attention is cut into tiles of queries and blocks of keys, and what scratch memory that takes.
//!
//! The cuts follow from the shape and strides, and never from the number of threads.

use std::array::from_fn;

use super::{AttentionProblem, K, V};
use crate::kernel::Kernels;
use crate::layout::{Axis, Batch, staggered};
use crate::plan::{ALIAS_BYTES, even_step, step_within};
use crate::scratch::Regions;

/// Queries in a tile, unless a panel is wider. More reread the keys less often; fewer skip more under a causal mask.
const TILE_QUERIES: usize = 32;
/// The size of a tile's block of scores. More rescales the sums less often; less stays in the first-level cache.
const SCORE_BYTES: usize = 16 << 10;
/// Keys in a narrow tile's block. More have less overhead; fewer need less scratch.
const NARROW_BLOCK_KEYS: usize = 256;
/// Keys or values that a narrow tile reads side by side. More revisit the sums less often; fewer prefetch better.
pub(super) const NARROW_STEP_KEYS: usize = 16;
/// The keys are cut into parts until there are this many tasks. More serve more threads, and leave more to merge.
const LEAST_TASKS: usize = 16;
/// The fewest keys in such a part.
const LEAST_PART_KEYS: usize = 512;

fn most_queries(kernels: &Kernels) -> usize {
    TILE_QUERIES.max(kernels.widths().1)
}

/// A problem's axes, with strides in bytes in `q`, `k`, `v`, the mask and the result.
#[derive(Clone, Debug)]
pub(super) struct Axes {
    pub(super) batch: Batch<5>,
    /// The batch axis whose members may share a tile, because they share their keys and values.
    pub(super) group: Axis<5>,
    pub(super) queries: Axis<5>,
    pub(super) keys: Axis<5>,
    pub(super) depth: Axis<5>,
    pub(super) value_depth: Axis<5>,
    pub(super) causal: bool,
}

impl Axes {
    pub(super) fn new(problem: &AttentionProblem, kernels: &Kernels) -> Axes {
        let AttentionProblem { dtype, queries, keys, depth, value_depth, out_strides, mask, .. } = *problem;
        let sizes = [dtype, dtype, dtype, mask.unwrap_or(dtype), dtype].map(|dtype| dtype.size() as isize);
        let axis = |len, strides: [isize; 5]| Axis { len, strides: from_fn(|at| strides[at].wrapping_mul(sizes[at])) };
        let batch_axis = |number: usize| {
            let Axis { len, strides: [q, k, v, mask] } = problem.batch[number];
            axis(len, [q, k, v, mask, out_strides[number]])
        };
        let numbers = 0..problem.batch.len();
        let has_room = 2 * queries.len <= most_queries(kernels);
        let sharing = numbers.clone().filter(|&number| has_room && problem.batch[number].strides[K..=V] == [0; 2]);
        let grouped = sharing.max_by_key(|&number| problem.batch[number].len);

        let group = grouped.map_or(axis(1, [0; 5]), batch_axis);
        let own = axis(queries.len, [queries.strides[0], 0, 0, queries.strides[1], out_strides[numbers.end]]);
        // The members' lone queries are the rows of one matrix, and each sees every key.
        let (group, rows) = if queries.len == 1 { (own, group) } else { (group, own) };
        Axes {
            batch: Batch::new(numbers.filter(|&number| Some(number) != grouped).map(batch_axis)),
            group,
            queries: rows,
            keys: axis(keys.len, [0, keys.strides[0], keys.strides[1], keys.strides[2], 0]),
            depth: axis(depth.len, [depth.strides[0], depth.strides[1], 0, 0, 0]),
            value_depth: axis(value_depth.len, [0, 0, value_depth.strides[0], 0, 1]),
            causal: problem.causal && queries.len > 1,
        }
    }

    /// The strides of an operand's rows and columns.
    pub(super) fn strides(&self, operand: usize) -> [isize; 2] {
        let Axes { queries, keys, depth, value_depth, .. } = self;
        let [rows, columns] =
            [[queries, depth], [keys, depth], [keys, value_depth], [queries, keys], [queries, value_depth]][operand];
        [rows.strides[operand], columns.strides[operand]]
    }
}

/// The sizes of the pieces of work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    /// The members of the group in a tile, and the queries of each.
    pub(super) members: usize,
    pub(super) queries: usize,
    /// All of a tile's queries, with those that only fill up a vector.
    pub(super) columns: usize,
    /// Whether they are too few for vectors to run along them.
    pub(super) is_narrow: bool,
    pub(super) tiles: usize,
    /// Into how many parts a tile's keys are cut, each of which is a task, and the keys in a part and in a block.
    pub(super) parts: usize,
    pub(super) part_keys: usize,
    pub(super) block_keys: usize,
    /// Whether the keys, and whether the values, are copied to dense rows of the type of sums before they are used.
    pub(super) stages: [bool; 2],
}

impl Tiling {
    /// `stored_size` is the bytes in an element of the operands.
    pub(super) fn new(axes: &Axes, kernels: &Kernels, stored_size: usize) -> Tiling {
        let (size, lanes, most_queries) = (kernels.size, kernels.widths().0, most_queries(kernels));
        let queries = axes.queries.len.clamp(1, most_queries);
        let members = step_within(axes.group.len, most_queries / queries, 1).max(1);
        let is_narrow = 2 * members * queries <= lanes;
        let columns = (members * queries).next_multiple_of(if is_narrow { 1 } else { lanes });
        let counts =
            [axes.group.len.div_ceil(members), axes.queries.len.div_ceil(queries), axes.value_depth.len.min(1)];
        let tiles = counts.into_iter().fold(axes.batch.len(), usize::saturating_mul);

        let (keys, most_parts) = (axes.keys.len, if counts[1] == 1 { LEAST_TASKS.div_ceil(tiles.max(1)) } else { 1 });
        let part_keys = even_step(keys, most_parts.min(keys / LEAST_PART_KEYS), NARROW_STEP_KEYS).max(1);
        let block_keys = if is_narrow {
            step_within(part_keys, NARROW_BLOCK_KEYS, NARROW_STEP_KEYS)
        } else {
            step_within(part_keys, SCORE_BYTES / (most_queries * size), 1)
        };
        let ([_, k_across], [v_down, v_across]) = (axes.strides(K), axes.strides(V));
        let stages = match (stored_size < size, is_narrow) {
            (true, _) => [true; 2],
            (false, true) => [k_across, v_across].map(|across| across != size as isize),
            // The strips cross the rows of the values, which must not compete for the cache.
            (false, false) => [false, v_down != 0 && v_down % (ALIAS_BYTES / 2) == 0],
        };
        let parts = keys.div_ceil(part_keys).max(1);
        Tiling { members, queries, columns, is_narrow, tiles, parts, part_keys, block_keys, stages }
    }
}

/// Offsets in scratch memory.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    /// Within a *state*: what a tile knows of the keys so far.
    pub(super) peaks: usize,
    pub(super) totals: usize,
    pub(super) sums: usize,
    pub(super) state_bytes: usize,
    /// Within a thread's seat.
    pub(super) queries: usize,
    pub(super) scores: usize,
    pub(super) bias: usize,
    pub(super) stage: usize,
    pub(super) state: usize,
    pub(super) seat_bytes: usize,
}

impl Offsets {
    pub(super) fn new(axes: &Axes, tiling: &Tiling, kernels: &Kernels, has_mask: bool, threads: usize) -> Offsets {
        let Tiling { columns, is_narrow, block_keys, stages, .. } = *tiling;
        let (size, lanes, depth, value_depth) =
            (kernels.size, kernels.widths().0, axes.depth.len, axes.value_depth.len);
        // Either way round, there is room for whole vectors.
        let matrix_bytes = |rows: usize| rows.next_multiple_of(lanes) * columns * size;
        let staged_keys = if is_narrow { NARROW_STEP_KEYS } else { block_keys };
        let stage_bytes = staged_keys * staggered(depth.max(value_depth) * size);
        let (mut state, mut seat) = (Regions::default(), Regions::default());
        Offsets {
            peaks: state.add(columns * size),
            totals: state.add(columns * size),
            sums: state.add(matrix_bytes(value_depth)),
            state_bytes: state.seat_bytes(1),
            queries: seat.add(matrix_bytes(depth)),
            scores: seat.add(matrix_bytes(block_keys)),
            bias: seat.add(if has_mask { matrix_bytes(block_keys) } else { 0 }),
            stage: seat.add(if stages.contains(&true) { stage_bytes } else { 0 }),
            state: seat.add(state.seat_bytes(1)),
            seat_bytes: seat.seat_bytes(threads),
        }
    }
}
