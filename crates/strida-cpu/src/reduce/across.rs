//! The level whose vectors run across neighbouring results. Its partials are a matrix with one column for each result.

use strida_core::PerAxis;
use strida_core::op::Reduction;
use strida_kernels::Block;

use super::{Partials, SubjectAxis, add_packed_strides, select};
use crate::axes::{self, Axes, take_digit, volume};
use crate::fused::{Graph, Pass, Results, Worker, buffered_bytes, tile_elements};
use crate::task::{Job, Split};
use crate::tiling::{MIN_ROW, Tile, Tiling, first_column};

/// Elements in a piece of a sum or product. They combine in sequence, so longer pieces are less accurate.
const ROUNDED_PIECE: usize = 32;
/// Elements in a piece of a minimum or maximum. Longer pieces leave fewer partials, but fewer to share out.
const EXACT_PIECE: usize = 256;
/// Results folded at once, straight from memory. Their partials should stay in the first-level cache.
const DIRECT_COLS: usize = 2048;
/// Results folded at once through a buffer.
const BUFFERED_COLS: usize = 768;

pub(super) struct Across {
    pass: Pass,
    split: Split,
    /// Pieces in each result.
    pub(super) pieces: usize,
    /// Elements in a whole piece.
    pub(super) piece: usize,
    /// Where the reduced axes are among the tiling's. Kept ones come before and after.
    reduced: std::ops::Range<usize>,
    /// Whether the results are so few that the innermost reduced axis is the spanned one, and a tile is one long row.
    joined: bool,
    results: usize,
    /// The operand whose strides give a tile's first result.
    result: usize,
}

impl Across {
    pub(super) fn new(
        graph: &Graph,
        mut axes: Vec<SubjectAxis>,
        operands: usize,
        reduction: Reduction,
        threads: usize,
    ) -> Across {
        let piece = if matches!(reduction, Reduction::Sum | Reduction::Prod) { ROUNDED_PIECE } else { EXACT_PIECE };
        let results = add_packed_strides(axes.iter_mut().filter(|axis| !axis.reduced), 1);
        axes.iter_mut().filter(|axis| axis.reduced).for_each(|axis| axis.axis.strides.push(0));
        let (mut outer, mut reduced) = (select(&axes, false), axes::merge(select(&axes, true).into_iter()));
        if reduced.is_empty() {
            reduced.push(axes::Axis::unit(operands + 1));
        }
        let (count, depth) = (volume(&reduced), reduced[reduced.len() - 1].len.min(piece));

        // The results inside the reduced axes are enough if a piece of them fills a row. Otherwise more are gathered.
        let inside = outer.len() - axes.iter().rev().take_while(|axis| !axis.reduced).count();
        let enough = if volume(&outer[inside..]) * depth >= MIN_ROW { inside } else { 0 };
        let mut columns: Axes = outer.drain(first_column(&outer, MIN_ROW).max(enough)..).collect();
        let joined = volume(&columns) < MIN_ROW;
        let first_reduced = outer.len();
        let reduced_len = reduced.len();
        outer.append(&mut reduced);
        if joined {
            columns.insert(0, outer.pop().expect("there is a reduced axis"));
            outer.push(axes::Axis::unit(operands + 1));
        }

        let mut tiling = Tiling::new(outer, &columns, operands + 1);
        let (is_buffered, elements) =
            (buffered_bytes(graph, &tiling, Results::Consumed) > 0, tile_elements(graph, &tiling, Results::Consumed));
        let rows_of = |cols: usize| if is_buffered { (elements / cols).clamp(1, depth) } else { depth };
        if joined {
            tiling.max_span = rows_of(tiling.inner);
        } else {
            tiling.limit_cols(if is_buffered { BUFFERED_COLS } else { DIRECT_COLS });
            tiling.max_rows = rows_of(tiling.max_cols());
        }

        let unit = if joined { tiling.inner } else { 1 };
        let pass = Pass::consumed(graph, tiling, unit);
        let (tiling, pieces) = (&pass.tiling, count.div_ceil(piece));
        let (spans, cols) = if joined {
            (1, tiling.inner)
        } else {
            (tiling.span_axis().len.div_ceil(tiling.max_span), tiling.max_cols())
        };
        let units = volume(&tiling.axes[..first_reduced]) * pieces * spans;
        let split = Split::new(units, piece.min(count) * cols * pass.cost, threads);
        let reduced = first_reduced..first_reduced + reduced_len + usize::from(joined);
        Across { pass, split, pieces, piece, reduced, joined, results, result: operands }
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.split.threads * self.pass.worker_bytes
    }

    /// # Safety
    ///
    /// The job is as planned, and `partials` has room for every piece of every result.
    pub(super) unsafe fn run(&self, job: Job<'_>, partials: Partials) {
        self.split.run(job.pool, |seat, claims| {
            let mut worker = Worker::new(&self.pass, job.inputs, job.scratch, seat);
            for unit in claims.flatten() {
                // SAFETY: the unit's partials are this thread's alone.
                unsafe { self.fold(unit, &mut worker, &partials) };
            }
        });
    }

    /// Folds one piece of a span of neighbouring results.
    unsafe fn fold(&self, mut unit: usize, worker: &mut Worker<'_>, partials: &Partials) {
        let tiling = &self.pass.tiling;
        let mut tile = Tile { origin: PerAxis::from_elem(0, tiling.row + 2), rows: 1, span: 0 };
        if !self.joined {
            let start = take_digit(&mut unit, tiling.span_axis().len.div_ceil(tiling.max_span)) * tiling.max_span;
            (tile.origin[tiling.row + 1], tile.span) = (start, tiling.max_span.min(tiling.span_axis().len - start));
        }
        let piece = take_digit(&mut unit, self.pieces);
        let place = |tile: &mut Tile, axes: std::ops::Range<usize>, mut number: usize| {
            axes.rev().for_each(|axis| tile.origin[axis] = take_digit(&mut number, tiling.axes[axis].len));
        };
        place(&mut tile, 0..self.reduced.start, unit);
        let at = piece * self.results + tiling.offset(&tile, self.result) as usize;

        let (first, innermost) = (piece * self.piece, self.reduced.end - 1);
        let len = self.piece.min(volume(&tiling.axes[self.reduced.clone()]) - first);
        let mut done = 0;
        while done < len {
            place(&mut tile, self.reduced.clone(), first + done);
            let available = (len - done).min(tiling.axes[innermost].len - tile.origin[innermost]);
            if self.joined {
                tile.span = available.min(tiling.max_span);
            } else {
                tile.rows = available.min(tiling.max_rows);
            }
            // SAFETY: the tile lies within the operands, and the caller vouches for the partials.
            unsafe {
                worker.produce(&tile, |[row, col], block| match tiling.inner {
                    cols if self.joined => {
                        let block = Block { rows: block.cols / cols, cols, row_stride: cols as isize, ..block };
                        partials.fold_columns(at, block, done + col / cols);
                    }
                    _ => partials.fold_columns(at + col, block, done + row),
                });
            }
            done += if self.joined { tile.span } else { tile.rows };
        }
    }
}
