//! Feeds the rows along any axis to a [`Sorter`], a tile of dense rows at a time.
//!
//! An operand whose rows are not dense passes through a buffer. Threads take tiles of their own, unless the rows are so
//! few or so long that they do better to share each one.

use smallvec::SmallVec;
use strida_core::{Result, Spec};
use strida_sort::{Buffers, Goal, Sorter, Team, Tile};

use super::after;
use crate::axes::{self, Axes, Axis};
use crate::copy::{Edge, copy_box};
use crate::task::{Address, Job, Scratch, Split, Task};

/// The elements in a tile of short rows. More spread the cost of the calls; fewer stay in the first-level cache.
const TILE: usize = 1024;
/// The rows in a tile when they lie side by side, so that a copy uses whole cache lines.
const SIDE_BY_SIDE: usize = 16;
/// The most elements that a thread sorts alone, which bounds its scratch and keeps that within reach of the cache.
const LARGEST_TILE: usize = 256 << 10;
/// With this many rows for each thread, the last to finish keeps the others waiting less than sharing rows would cost.
const ROWS_PER_THREAD: usize = 4;
/// The picoseconds that sorting takes for an element.
const ELEMENT_COST: usize = 1500;

/// The rows of the input or of one result.
struct Side {
    size: usize,
    len: usize,
    /// The distance between a row's elements, and between the rows of a tile.
    strides: [isize; 2],
    /// Where the rows are made dense in a thread's scratch, unless they are so already.
    buffer: Option<usize>,
}

pub(super) struct Tiles {
    sorter: Sorter,
    /// The input, and then each result.
    sides: SmallVec<[Side; 3]>,
    /// The other axes, with each side's strides. A tile's rows lie along the last.
    axes: Axes,
    tile_rows: usize,
    split: Split,
    /// The threads that share a row. Either this or the split has only one.
    team: usize,
    buffers: Buffers<usize>,
    scratch_per_thread: usize,
}

impl Tiles {
    pub(super) fn new(sorter: Sorter, x: Spec<'_>, outputs: &[Spec<'_>], axis: usize, threads: usize) -> Tiles {
        let specs = || [x].into_iter().chain(outputs.iter().copied());
        let others = outputs[0].layout.axis_order().into_iter().filter(|&other| other != axis);
        let mut axes =
            axes::merge(others.map(|other| Axis::of(x.layout.shape(), other, specs().map(|spec| spec.layout))));
        match (0..axes.len()).max_by_key(|&other| axes[other].len.min(SIDE_BY_SIDE)) {
            Some(longest) => axes[longest..].rotate_left(1),
            None => axes.push(Axis::unit(1 + outputs.len())),
        }
        let (inner, rows, len) = (&axes[axes.len() - 1], axes::volume(&axes), sorter.len);

        let is_uneven = rows < ROWS_PER_THREAD * threads && !rows.is_multiple_of(threads);
        let team = if is_uneven || len > LARGEST_TILE { sorter.useful_threads(threads) } else { 1 };
        let is_across = x.layout.strides()[axis].unsigned_abs() > inner.strides[0].unsigned_abs();
        let least = if is_across { SIDE_BY_SIDE.min(LARGEST_TILE / len).min(rows.div_ceil(threads)) } else { 1 };
        let tile_rows = if team > 1 { 1 } else { (TILE / len).max(least).clamp(1, inner.len) };
        let tiles = rows / inner.len * inner.len.div_ceil(tile_rows);
        let split =
            Split::new(tiles, (tile_rows * len).saturating_mul(ELEMENT_COST), if team > 1 { 1 } else { threads });

        let mut scratch = Scratch::default();
        let buffers = sorter.buffers(tile_rows, team).map(|bytes| scratch.reserve(bytes));
        let side = |(Spec { dtype, layout }, &between): (Spec<'_>, &isize)| {
            let (size, len, along) = (dtype.size(), layout.shape()[axis], layout.strides()[axis]);
            let is_dense = (len == 1 || along == 1) && (tile_rows == 1 || between == len as isize);
            let buffer = (!is_dense).then(|| scratch.reserve(tile_rows * len * size));
            Side { size, len, strides: [along, between], buffer }
        };
        let sides = specs().zip(&inner.strides).map(side).collect();
        Tiles { sorter, sides, axes, tile_rows, split, team, buffers, scratch_per_thread: scratch.bytes }
    }

    /// Sorts tile number `number`.
    unsafe fn run_tile(&self, job: Job<'_>, scratch: Address, number: usize) {
        let (team, inner) = (Team { pool: job.pool, threads: self.team }, self.axes[self.axes.len() - 1].len);
        let mut outer = number;
        let first = axes::take_digit(&mut outer, inner.div_ceil(self.tile_rows)) * self.tile_rows;
        let rows = self.tile_rows.min(inner - first);
        let strided = |side: usize| {
            let origin = if side == 0 { job.inputs[0] } else { job.outputs[side - 1] };
            let offset = axes::offset(&self.axes, side, outer * inner + first) * self.sides[side].size as isize;
            Address::new(origin.get().wrapping_offset(offset))
        };
        let dense = |side: usize| self.sides[side].buffer.map_or_else(|| strided(side), |at| after(scratch, at));
        let tile = Tile {
            rows,
            elements: dense(0),
            ranks: job.inputs[job.inputs.len() - 1],
            values: dense(1),
            positions: dense(if matches!(self.sorter.goal, Goal::First(_)) { 2 } else { 1 }),
            buffers: self.buffers.map(|at| after(scratch, at)),
        };
        // SAFETY: these rows of each result, and this scratch, are the caller's alone.
        unsafe {
            if self.sides[0].buffer.is_some() {
                self.sides[0].copy(team, rows, strided(0), tile.elements, Direction::In);
            }
            self.sorter.run(team, &tile);
            for side in (1..self.sides.len()).filter(|&side| self.sides[side].buffer.is_some()) {
                self.sides[side].copy(team, rows, strided(side), dense(side), Direction::Out);
            }
        }
    }
}

/// Into a buffer, or out of it.
#[derive(Clone, Copy)]
enum Direction {
    In,
    Out,
}

impl Side {
    unsafe fn copy(&self, team: Team<'_>, rows: usize, strided: Address, dense: Address, direction: Direction) {
        let Side { size, len, strides: [along, between], .. } = *self;
        team.cover(len, &|columns| {
            let edges =
                [Edge { len: rows, from: between, to: len as isize }, Edge { len: columns.len(), from: along, to: 1 }];
            let strided = strided.get().wrapping_offset((columns.start * size) as isize * along);
            let dense = after(dense, columns.start * size).get();
            let back = |edge: Edge| Edge { from: edge.to, to: edge.from, ..edge };
            // SAFETY: the caller vouches for the rows on both sides, and these columns are this thread's alone.
            unsafe {
                match direction {
                    Direction::In => copy_box(size, strided, dense, edges.into_iter()),
                    Direction::Out => copy_box(size, dense, strided, edges.into_iter().map(back)),
                }
            }
        });
    }
}

impl Task for Tiles {
    fn scratch_bytes(&self) -> usize {
        self.scratch_per_thread.saturating_mul(self.split.threads)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        self.split.run(job.pool, |seat, claims| {
            for number in claims.flatten() {
                // SAFETY: each tile is claimed once, and each seat has its own scratch.
                unsafe { self.run_tile(job, after(job.scratch, seat * self.scratch_per_thread), number) };
            }
        });
        Ok(())
    }
}
