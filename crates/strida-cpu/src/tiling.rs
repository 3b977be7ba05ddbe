//! Cuts an index space into tiles.
//!
//! A tile is some rows, all along one axis. A row is a *span* of one axis times the whole of every axis inside it, so a
//! short inner axis, such as three colour channels, still gives long rows.

use strida_core::PerAxis;

use crate::axes::{Axes, Axis, take_digit, volume};
use crate::copy::Edge;

/// The shortest row that is run as it lies. Shorter ones are joined, which costs a gather but fills the vectors.
pub(crate) const MIN_ROW: usize = 256;
/// Rows hold a multiple of this many elements where they can, so that the machine meets no ragged end.
const ROW_MULTIPLE: usize = 128;

/// Where the axes of a row start among `axes`, for rows of at least `len` elements if there are that many.
pub(crate) fn first_column(axes: &[Axis], len: usize) -> usize {
    (1..axes.len()).rev().find(|&first| volume(&axes[first..]) >= len).unwrap_or(0)
}

#[derive(Clone)]
pub(crate) struct Tiling {
    /// The outer axes, the axis of the rows, the spanned axis and the inner axes.
    pub(crate) axes: Axes,
    /// Where the axis of the rows is.
    pub(crate) row: usize,
    /// The number of elements that the inner axes span.
    pub(crate) inner: usize,
    /// How many indices at the end of the innermost axis do not exist. They only bridge the gaps between the inputs' rows.
    pub(crate) gap: usize,
    pub(crate) max_rows: usize,
    pub(crate) max_span: usize,
}

pub(crate) struct Tile {
    /// The first index along each axis, up to the spanned one.
    pub(crate) origin: PerAxis<usize>,
    pub(crate) rows: usize,
    pub(crate) span: usize,
}

impl Tiling {
    /// Rows run over `columns`, and follow each other along the last of `outer`. Tiles are still one short row.
    pub(crate) fn new(mut outer: Axes, columns: &[Axis], operands: usize) -> Tiling {
        if outer.is_empty() {
            outer.push(Axis::unit(operands));
        }
        let row = outer.len() - 1;
        outer.extend(columns.iter().cloned());
        if columns.is_empty() {
            outer.push(Axis::unit(operands));
        }
        Tiling { inner: volume(&outer[row + 2..]), axes: outer, row, gap: 0, max_rows: 1, max_span: 1 }
    }

    pub(crate) fn row_axis(&self) -> &Axis {
        &self.axes[self.row]
    }

    pub(crate) fn span_axis(&self) -> &Axis {
        &self.axes[self.row + 1]
    }

    /// The elements in the longest row.
    pub(crate) fn max_cols(&self) -> usize {
        self.max_span * self.inner
    }

    /// Makes rows about `cols` elements long.
    pub(crate) fn limit_cols(&mut self, cols: usize) {
        let (len, span) = (self.span_axis().len, (cols / self.inner).max(1));
        let multiple = ROW_MULTIPLE >> self.inner.trailing_zeros().min(ROW_MULTIPLE.ilog2());
        // A row that is only a little too long is better left whole.
        self.max_span = if len <= span + span / 4 {
            len
        } else if span >= multiple {
            span / multiple * multiple
        } else {
            span
        };
    }

    /// Gives tiles as many rows as make about `elements` elements.
    pub(crate) fn limit_rows(&mut self, elements: usize) {
        self.max_rows = (elements / self.max_cols()).clamp(1, self.row_axis().len);
    }

    /// Whether `operand`'s rows are dense.
    pub(crate) fn is_dense(&self, operand: usize) -> bool {
        let mut expected = 1;
        self.axes[self.row + 1..].iter().rev().all(|axis| {
            let steps_evenly = axis.len == 1 || axis.strides[operand] == expected;
            expected *= axis.len as isize;
            steps_evenly
        })
    }

    /// Whether `operand` is one element for a whole row.
    pub(crate) fn repeats(&self, operand: usize) -> bool {
        self.axes[self.row + 1..].iter().all(|axis| axis.strides[operand] == 0)
    }

    pub(crate) fn tiles(&self) -> usize {
        self.cuts(self.axes.len())
    }

    /// Into how many parts the tiles cut the first `axes` axes. The tiles of each have consecutive numbers.
    pub(crate) fn cuts(&self, axes: usize) -> usize {
        (0..axes.min(self.row + 2)).map(|axis| self.axes[axis].len.div_ceil(self.extent(axis))).product()
    }

    /// The tile with this `number`, counting along the rows first.
    fn tile(&self, mut number: usize) -> Tile {
        let mut tile = Tile { origin: PerAxis::from_elem(0, self.row + 2), rows: 0, span: 0 };
        for (axis, origin) in tile.origin.iter_mut().enumerate().rev() {
            let extent = self.extent(axis);
            *origin = take_digit(&mut number, self.axes[axis].len.div_ceil(extent)) * extent;
        }
        self.clip(&mut tile);
        tile
    }

    /// Moves to the tile with the next number.
    #[inline]
    fn advance(&self, tile: &mut Tile) {
        for (axis, origin) in tile.origin.iter_mut().enumerate().rev() {
            *origin += self.extent(axis);
            if *origin < self.axes[axis].len {
                break;
            }
            *origin = 0;
        }
        self.clip(tile);
    }

    /// Calls `visit` on each tile whose number is in one of `claims`.
    #[inline]
    pub(crate) fn for_each(&self, claims: impl Iterator<Item = std::ops::Range<usize>>, mut visit: impl FnMut(&Tile)) {
        let (mut tile, mut number) = (self.tile(0), 0);
        for claim in claims {
            if claim.start != number {
                tile = self.tile(claim.start);
            }
            number = claim.end;
            for _ in claim {
                visit(&tile);
                self.advance(&mut tile);
            }
        }
    }

    #[inline]
    fn extent(&self, axis: usize) -> usize {
        match axis.checked_sub(self.row) {
            None => 1,
            Some(0) => self.max_rows,
            Some(_) => self.max_span,
        }
    }

    #[inline]
    fn clip(&self, tile: &mut Tile) {
        tile.rows = self.max_rows.min(self.row_axis().len - tile.origin[self.row]);
        tile.span = self.max_span.min(self.span_axis().len - tile.origin[self.row + 1]);
    }

    /// How many elements from its origin `operand` is at the start of `tile`.
    #[inline]
    pub(crate) fn offset(&self, tile: &Tile, operand: usize) -> isize {
        tile.origin.iter().zip(&self.axes).map(|(&index, axis)| index as isize * axis.strides[operand]).sum()
    }

    /// The edges for copying `rows` rows of `span` from `operand` to a dense buffer.
    pub(crate) fn gather_edges(&self, operand: usize, rows: usize, span: usize) -> impl Iterator<Item = Edge> {
        let mut edges: PerAxis<Edge> = PerAxis::new();
        let mut to = 1;
        for (place, axis) in self.axes[self.row..].iter().enumerate().rev() {
            let len = [rows, span].get(place).copied().unwrap_or(axis.len);
            edges.push(Edge {
                len: if edges.is_empty() { len - self.gap } else { len },
                from: axis.strides[operand],
                to,
            });
            to *= len as isize;
        }
        edges.into_iter().rev()
    }

    /// The edges for copying `tile` between two operands.
    pub(crate) fn copy_edges(&self, tile: &Tile, from: usize, to: usize) -> impl Iterator<Item = Edge> {
        let edges = self.gather_edges(from, tile.rows, tile.span).zip(&self.axes[self.row..]);
        edges.map(move |(edge, axis)| Edge { to: axis.strides[to], ..edge })
    }
}
