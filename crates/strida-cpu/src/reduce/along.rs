//! The level whose vectors run along the reduced axes. Its partials are a matrix with one row for each result.

use strida_core::op::Reduction;
use strida_kernels::Block;

use super::{Partials, SubjectAxis, add_packed_strides, select};
use crate::axes::{Axes, Axis, volume};
use crate::fused::{Graph, Pass, Results, Worker, buffered_bytes, tile_elements};
use crate::task::{Job, Split};
use crate::tiling::{MIN_ROW, Tiling, first_column};

/// The most elements in a piece. Each vector lane sums its share in sequence, so longer pieces are less accurate.
pub(crate) const PIECE: usize = 1024;

/// The same when positions are wanted. Nothing is rounded then, and each piece ends in a search.
const SEARCHED_PIECE: usize = 8192;

pub(super) struct Along {
    pass: Pass,
    split: Split,
    /// Pieces in each result.
    pub(super) pieces: usize,
    /// Elements in a whole piece.
    piece: usize,
    /// Elements in the reduced axes that pieces are cut from. The last piece of each such stretch may be short.
    stretch: usize,
    /// Whether a row of a tile holds the elements of several results, one after another.
    joined: bool,
    /// The operand whose strides give a tile's first partial. It has none along a spanned axis that is reduced.
    partial: usize,
}

impl Along {
    pub(super) fn new(
        graph: &Graph,
        mut axes: Vec<SubjectAxis>,
        operands: usize,
        reduction: Reduction,
        threads: usize,
    ) -> Along {
        // A piece is some of one reduced axis, times all of those inside it.
        let reduced = select(&axes, true);
        let first = (1..reduced.len()).rev().find(|&first| volume(&reduced[first..]) > PIECE / 2).unwrap_or(0);
        let (stretch, inner) = (volume(&reduced[first..]), volume(reduced.get(first + 1..).unwrap_or_default()));
        let piece = (if reduction.is_positional() { SEARCHED_PIECE } else { PIECE } / inner * inner).min(stretch);

        let mut outer_reduced = 0..first;
        let mut columns = Axes::new();
        axes.retain(|axis| {
            let is_column = axis.reduced && outer_reduced.next().is_none();
            columns.extend(is_column.then(|| axis.axis.clone()));
            !is_column
        });
        columns.iter_mut().for_each(|axis| axis.strides.push(0));
        let pieces = add_packed_strides(axes.iter_mut().filter(|axis| axis.reduced), stretch.div_ceil(piece));
        add_packed_strides(axes.iter_mut().filter(|axis| !axis.reduced), pieces);
        let mut outer: Axes = axes.into_iter().map(|axis| axis.axis).collect();

        // Rows are joined for the sake of a producer or a gather, if they are short or follow each other anyway. The fold
        // itself takes them as they lie.
        let is_direct = || {
            let apart = Tiling::new(outer.clone(), &columns, operands + 1);
            apart.row_axis().len >= super::NARROW && buffered_bytes(graph, &apart, Results::Consumed) == 0
        };
        let is_free = |rows: &Axis, first: &Axis| {
            (0..operands).all(|operand| rows.strides[operand] == first.strides[operand] * first.len as isize)
        };
        let joined = pieces == 1
            && match (outer.last(), &columns[..]) {
                (None, _) => false,
                (Some(rows), [only]) if !graph.is_copy() && is_free(rows, only) => true,
                _ => stretch < MIN_ROW && !is_direct(),
            };
        if joined {
            let first = first_column(&outer, MIN_ROW.div_ceil(stretch));
            columns.insert_many(0, outer.drain(first..));
        }
        let mut tiling = Tiling::new(outer, &columns, operands + 1);
        let elements = tile_elements(graph, &tiling, Results::Consumed);
        if joined {
            tiling.limit_cols(elements);
            tiling.limit_rows(elements);
        } else {
            // Results that interleave in memory are gathered together, so that their cache lines are read once.
            let step = |axis: &Axis| axis.strides[operands - 1].unsigned_abs();
            let interleaved = (1..step(&tiling.axes[tiling.axes.len() - 1])).contains(&step(tiling.row_axis()));
            let rows = if interleaved { tiling.row_axis().len.min(super::NARROW) } else { 1 };
            tiling.max_span = ((elements / rows / piece).max(1) * piece / inner).min(tiling.span_axis().len);
            tiling.limit_rows(elements.max(rows * tiling.max_cols()));
        }

        let pass = Pass::consumed(graph, tiling, piece);
        let split = Split::new(pass.tiling.tiles(), pass.tiling.max_rows * pass.tiling.max_cols() * pass.cost, threads);
        Along { pass, split, pieces, piece, stretch, joined, partial: operands }
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.split.threads * self.pass.worker_bytes
    }

    /// The position of a piece's first element among its result's.
    pub(super) fn piece_start(&self, piece: usize) -> usize {
        let per_stretch = self.stretch.div_ceil(self.piece);
        piece / per_stretch * self.stretch + piece % per_stretch * self.piece
    }

    /// # Safety
    ///
    /// The job is as planned, and `partials` has room for every piece of every result.
    pub(super) unsafe fn run(&self, job: Job<'_>, partials: Partials) {
        self.split.run(job.pool, |seat, claims| {
            let mut worker = Worker::new(&self.pass, job.inputs, job.scratch, seat);
            let tiling = &self.pass.tiling;
            let row_step = tiling.row_axis().strides[self.partial] as usize;
            tiling.for_each(claims, |tile| {
                let skipped = if self.joined { 0 } else { tile.origin[tiling.row + 1] * tiling.inner };
                let first = tiling.offset(tile, self.partial) as usize;
                // SAFETY: each piece is in one portion of one tile, which is this thread's alone.
                unsafe {
                    worker.produce(tile, |[row, col], block| {
                        self.fold(block, first + row * row_step + (skipped + col) / self.piece, row_step, &partials)
                    });
                }
            });
        });
    }

    /// Folds `block` into the partials from `first`, of which each of its rows starts `row_step` further on.
    unsafe fn fold(&self, block: Block, first: usize, row_step: usize, partials: &Partials) {
        // SAFETY: each call folds whole pieces of the block into their own partials.
        unsafe {
            if block.cols <= self.piece && row_step == 1 {
                return partials.fold_rows(first, block);
            }
            let (whole, rest) = (block.cols / self.piece, block.cols % self.piece);
            for row in 0..block.rows {
                let (ptr, at) = (
                    block.ptr.offset(row as isize * block.row_stride * partials.size as isize),
                    first + row * row_step,
                );
                if whole > 0 {
                    partials
                        .fold_rows(at, Block { ptr, rows: whole, cols: self.piece, row_stride: self.piece as isize });
                }
                if rest > 0 {
                    let ptr = ptr.add(whole * self.piece * partials.size);
                    partials.fold_rows(at + whole, Block { ptr, rows: 1, cols: rest, row_stride: 0 });
                }
            }
        }
    }
}
