//! How a scan's elements are cut into tiles, each of which a kernel sees as a matrix.
//!
//! A *line* is the elements along the scanned axis. A tile holds one piece each of a *bundle* of neighbouring lines,
//! which spans up to two other axes. The method, and the length of the pieces along rows, decide the order in which
//! elements combine, so neither depends on the number of threads.

use strida_kernels::{RowScan, ScanKernels, Slab, SlabScan};
use strida_simd::{Simd, SimdBase, dispatch};

use crate::axes::{self, Axes, Axis, take_digit};
use crate::copy::Edge;

/// Bytes in a tile: more spread the cost of the calls on it, fewer keep its stages in the first-level cache.
const TILE_BYTES: usize = 16 << 10;
/// Lines up to this long are always scanned side by side. Along each, its scalar tail would be much of the work.
const SHORT_LINE: usize = 32;
/// Packed lines up to this long are scanned where they lie. The work for each element of longer ones exceeds a transpose.
const SLAB_LINE: usize = 9;
/// The bytes of lines side by side that fill the widest vector.
const VECTOR_BYTES: usize = 64;
/// The most bytes of lines side by side: more make longer runs of memory, fewer keep the lines' state in the cache.
const WIDE_BYTES: usize = 4096;
/// The fewest bytes of a row that a thread takes for itself. Fewer would share too many cache lines with the next.
const SHARE_BYTES: usize = 256;
/// The fewest lines that repay a transpose, when they have no kernel along rows.
const FEW_LINES: usize = 8;
/// A matrix of fewer bytes than this is gathered with its neighbours, which costs less than a call for each.
const SMALL_BYTES: usize = 1024;

/// The most lines in a bundle, when each has several pieces along rows.
pub(super) const MAX_LONG_LINES: usize = VECTOR_BYTES / 4;

/// Which way the lines lie in a tile's matrix, and the kernels that suit that.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// The tile's first two axes number the rows, each of which is a line.
    Rows(RowScan),
    /// The tile's last two axes number the columns, each of which is a line.
    Columns,
    /// The tile is one row, of whole slabs.
    Slabs(SlabScan, Slab),
}

pub(super) struct Tiling {
    pub(super) method: Method,
    /// The axes that tiles cut, in a tile's order, with the input's and the output's strides.
    edges: [Edge; 3],
    /// The lengths of a whole tile.
    extents: [usize; 3],
    /// The number of tiles along each of `edges`.
    counts: [usize; 3],
    /// The other axes.
    rest: Axes,
}

/// A box of elements.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    /// Where it starts in the input and in the output, in elements.
    pub(super) from: isize,
    pub(super) to: isize,
    pub(super) edges: [Edge; 3],
}

impl Tiling {
    /// `others` are in the output's order, and elements have `size` bytes in the kernels.
    pub(super) fn new(line: Edge, mut others: Axes, size: usize, kernels: &ScanKernels, threads: usize) -> Tiling {
        let edge = |axis: Option<Axis>| match axis {
            Some(Axis { len, strides }) => Edge { len, from: strides[0], to: strides[1] },
            None => Edge { len: 1, from: 0, to: 0 },
        };
        let (tile, vector, wide) = (TILE_BYTES / size, VECTOR_BYTES / size, WIDE_BYTES / size);
        let inner = edge(others.last().is_some_and(|axis| axis.strides[1] == 1).then(|| others.pop()).flatten());
        let longest = (0..others.len()).max_by_key(|&axis| others[axis].len.min(vector));
        let outer = edge(longest.map(|axis| others.remove(axis)));
        let is_inside = outer.len > 1 && outer.to < line.to.abs();

        let slab = Slab { rows: line.len, cols: inner.len };
        let period = slab.rows * slab.cols;
        let is_packed = [(inner, 1), (line, slab.cols), (outer, period)]
            .iter()
            .all(|&(edge, step)| edge.len == 1 || (edge.from == step as isize && edge.to == step as isize));

        let (method, edges, extents) = if let Some(kernel) = kernels.slabs
            && is_packed
            && line.len <= SLAB_LINE
            && period <= Slab::MAX_LEN
        {
            let flat = Edge { len: outer.len * period, from: 1, to: 1 };
            let extents = [1, 1, flat.len.min(tile / period * period)];
            (Method::Slabs(kernel, slab), [edge(None), edge(None), flat], extents)
        } else if inner.len * size >= dispatch!(simd => register_bytes(simd)) {
            let shares = threads.div_ceil(outer.len * axes::volume(&others)).min(inner.len * size / SHARE_BYTES);
            let width =
                inner.len.div_ceil(shares.max(inner.len.div_ceil(wide))).next_multiple_of(vector).min(inner.len);
            let depth = line.len.min(tile / width);
            let count = if depth * width * size < SMALL_BYTES { (tile / line.len).min(wide) / width } else { 1 };
            (Method::Columns, [line, outer, inner], [depth, count.min(outer.len), width])
        } else if let Some(rows) = kernels.rows
            && line.len > SHORT_LINE
            && !is_inside
        {
            let depth = line.len.min(tile / inner.len.next_power_of_two());
            let count = if depth < line.len { 1 } else { tile / (depth * inner.len) };
            (Method::Rows(rows), [outer, inner, line], [count.min(outer.len), inner.len, depth])
        } else if outer.len < FEW_LINES {
            (Method::Columns, [line, outer, inner], [line.len.min(tile / inner.len), 1, inner.len])
        } else {
            let lines = if is_inside { wide } else { (tile / line.len).min(wide) };
            let count = (lines / inner.len / vector * vector).max(vector).min(outer.len);
            (Method::Columns, [line, inner, outer], [line.len.min(tile / (count * inner.len)), inner.len, count])
        };
        let counts = [0, 1, 2].map(|axis| edges[axis].len.div_ceil(extents[axis]));
        Tiling { method, edges, extents, counts, rest: others }
    }

    /// The scanned axis's place in a tile.
    fn line_axis(&self) -> usize {
        if let Method::Rows(_) = self.method { 2 } else { 0 }
    }

    pub(super) fn piece_len(&self) -> usize {
        self.extents[self.line_axis()]
    }

    pub(super) fn pieces(&self) -> usize {
        self.counts[self.line_axis()]
    }

    pub(super) fn tile_len(&self) -> usize {
        self.extents.iter().product()
    }

    pub(super) fn bundles(&self) -> usize {
        self.counts.iter().product::<usize>() / self.pieces() * axes::volume(&self.rest)
    }

    pub(super) fn tile(&self, mut bundle: usize, piece: usize) -> Tile {
        let mut tile = Tile { from: 0, to: 0, edges: self.edges };
        for (axis, edge) in tile.edges.iter_mut().enumerate().rev() {
            let number = if axis == self.line_axis() { piece } else { take_digit(&mut bundle, self.counts[axis]) };
            let start = number * self.extents[axis];
            edge.len = self.extents[axis].min(edge.len - start);
            tile.from += start as isize * edge.from;
            tile.to += start as isize * edge.to;
        }
        tile.from += axes::offset(&self.rest, 0, bundle);
        tile.to += axes::offset(&self.rest, 1, bundle);
        tile
    }
}

#[inline(always)]
fn register_bytes<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

impl Tile {
    pub(super) fn len(&self) -> usize {
        self.edges.iter().map(|edge| edge.len).product()
    }

    /// The numbers of rows and columns.
    pub(super) fn matrix(&self, method: Method) -> [usize; 2] {
        let [first, middle, last] = self.edges.map(|edge| edge.len);
        if let Method::Rows(_) = method { [first * middle, last] } else { [first, middle * last] }
    }

    /// The stride between the matrix's rows on the side whose strides `side` gives, if they are dense there.
    pub(super) fn row_stride(&self, side: fn(&Edge) -> isize) -> Option<isize> {
        let [first, middle, last] = &self.edges;
        (middle.len == 1 && (last.len == 1 || side(last) == 1)).then(|| side(first))
    }

    /// The strides of a dense copy.
    pub(super) fn dense_strides(&self) -> [isize; 3] {
        let [_, middle, last] = self.edges.map(|edge| edge.len as isize);
        [middle * last, last, 1]
    }

    /// Whether the side whose strides `side` gives is like a dense copy.
    pub(super) fn is_dense(&self, side: fn(&Edge) -> isize) -> bool {
        self.edges.iter().zip(self.dense_strides()).all(|(edge, dense)| edge.len == 1 || side(edge) == dense)
    }
}
