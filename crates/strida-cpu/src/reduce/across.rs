//! The level whose vectors run across neighbouring results. Its partials are a matrix with one column for each result.
//!
//! Where few results are neighbours, the rows of a *band* are dealt out to several pieces in turn, so that a vector runs
//! across those pieces too. Each such group of neighbours then has a matrix of its own.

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

/// Among how many pieces to deal out a band, for `results` of `count` elements each, of which so many are `neighbours`.
pub(super) fn hands(reduction: Reduction, results: usize, neighbours: usize, count: usize) -> usize {
    let hands = (MIN_ROW / neighbours).min(count / (2 * ROUNDED_PIECE));
    // Many narrow groups mostly come of broadcasting, whose operands are gathered less often along the results' elements.
    let is_left_along = neighbours == 1 || (neighbours < super::NARROW && results > neighbours);
    if reduction.is_positional() || is_left_along || hands * neighbours < MIN_ROW / 4 { 1 } else { hands }
}

pub(super) struct Across {
    pass: Pass,
    split: Split,
    /// Pieces in each result.
    pub(super) pieces: usize,
    /// Elements of each result in a whole band, which is one piece unless it is dealt out.
    pub(super) band: usize,
    hands: usize,
    /// Where the reduced axes are among the tiling's. Kept ones come before and after.
    reduced: std::ops::Range<usize>,
    /// Whether the results are so few that the innermost reduced axis is the spanned one, and a tile is one long row.
    joined: bool,
    /// The results in a row of partials.
    pub(super) width: usize,
    /// The operand whose strides give a tile's first partial in the first piece.
    result: usize,
}

impl Across {
    pub(super) fn new(
        graph: &Graph,
        mut axes: Vec<SubjectAxis>,
        operands: usize,
        reduction: Reduction,
        hands: usize,
        threads: usize,
    ) -> Across {
        let piece = if matches!(reduction, Reduction::Sum | Reduction::Prod) { ROUNDED_PIECE } else { EXACT_PIECE };
        let (band, count) = (piece * hands, volume(&select(&axes, true)));
        let pieces = count / band * hands + (count % band).min(hands);
        let beyond = axes.iter().rposition(|axis| axis.reduced).filter(|_| hands > 1).map_or(0, |last| last + 1);
        let width = add_packed_strides(axes[beyond..].iter_mut().filter(|axis| !axis.reduced), 1);
        add_packed_strides(axes[..beyond].iter_mut().filter(|axis| !axis.reduced), width * pieces);
        axes.iter_mut().filter(|axis| axis.reduced).for_each(|axis| axis.axis.strides.push(0));
        let (mut outer, mut reduced) = (select(&axes, false), axes::merge(select(&axes, true).into_iter()));
        if reduced.is_empty() {
            reduced.push(axes::Axis::unit(operands + 1));
        }
        let depth = reduced[reduced.len() - 1].len.min(band);

        // The results inside the reduced axes are enough if a piece of them fills a row. Otherwise more are gathered.
        let inside = outer.len() - axes.iter().rev().take_while(|axis| !axis.reduced).count();
        let enough = if hands > 1 || volume(&outer[inside..]) * depth >= MIN_ROW { inside } else { 0 };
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

        let unit = if joined { hands * tiling.inner } else { 1 };
        let pass = Pass::consumed(graph, tiling, unit);
        let tiling = &pass.tiling;
        let (spans, cols) = if joined {
            (1, tiling.inner)
        } else {
            (tiling.span_axis().len.div_ceil(tiling.max_span), tiling.max_cols())
        };
        let units = volume(&tiling.axes[..first_reduced]) * count.div_ceil(band) * spans;
        let split = Split::new(units, band.min(count) * cols * pass.cost, threads);
        let reduced = first_reduced..first_reduced + reduced_len + usize::from(joined);
        Across { pass, split, pieces, band, hands, reduced, joined, width, result: operands }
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

    /// Folds one band of a span of neighbouring results.
    unsafe fn fold(&self, mut unit: usize, worker: &mut Worker<'_>, partials: &Partials) {
        let tiling = &self.pass.tiling;
        let mut tile = Tile { origin: PerAxis::from_elem(0, tiling.row + 2), rows: 1, span: 0 };
        if !self.joined {
            let start = take_digit(&mut unit, tiling.span_axis().len.div_ceil(tiling.max_span)) * tiling.max_span;
            (tile.origin[tiling.row + 1], tile.span) = (start, tiling.max_span.min(tiling.span_axis().len - start));
        }
        let band = take_digit(&mut unit, self.pieces.div_ceil(self.hands));
        let place = |tile: &mut Tile, axes: std::ops::Range<usize>, mut number: usize| {
            axes.rev().for_each(|axis| tile.origin[axis] = take_digit(&mut number, tiling.axes[axis].len));
        };
        place(&mut tile, 0..self.reduced.start, unit);
        let at = band * self.hands * self.width + tiling.offset(&tile, self.result) as usize;

        let (first, innermost) = (band * self.band, self.reduced.end - 1);
        let len = self.band.min(volume(&tiling.axes[self.reduced.clone()]) - first);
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
                worker.produce(&tile, |[row, col], block| match self.joined {
                    true => self.deal(block, at, done + col / tiling.inner, partials),
                    false => partials.fold_columns(at + col, block, done + row),
                });
            }
            done += if self.joined { tile.span } else { tile.rows };
        }
    }

    /// Folds a `block` of joined rows, which come after `done` others in their band, into the partials from `at`.
    unsafe fn deal(&self, block: Block, at: usize, mut done: usize, partials: &Partials) {
        let (width, mut ptr) = (self.pass.tiling.inner, block.ptr);
        let end = done + block.cols / width;
        while done < end {
            let hand = done % self.hands;
            let dealt = (self.hands - hand).min(end - done);
            let (rounds, cols) = (if dealt == self.hands { (end - done) / dealt } else { 1 }, dealt * width);
            // SAFETY: these are the block's next rows, and the partials of the pieces that they go to.
            unsafe {
                let next = Block { ptr, rows: rounds, cols, row_stride: cols as isize };
                partials.fold_columns(at + hand * width, next, done / self.hands);
                ptr = ptr.add(rounds * cols * partials.size);
            }
            done += rounds * dealt;
        }
    }
}
