//! An elementwise program that the fused executor runs in place, on parts of a product as they are completed.

use std::ops::Range;

use smallvec::SmallVec;
use strida_core::op::Epilogue;
use strida_core::{PerAxis, Spec};
use strida_gemm::Finishing;
use strida_threads::pieces;

use crate::axes::{self, Axis, take_digit, volume};
use crate::fused::{Graph, Pass, Results, Worker, Writes, tile_elements};
use crate::task::{Address, Split};
use crate::tiling::{Tile, Tiling};

/// From this length, starting the code on each row of a part costs less than another pass over the result.
const LONG_ROW: usize = 192;
/// The same if the weights are not packed. Threads then work in the same rows at once, and contend for their ends.
const LONG_SHARED_ROW: usize = 256;
/// Up to this many shorter rows, it costs less than starting another operation.
const FEW_ROWS: usize = 8;

pub(super) struct Finisher {
    pass: Pass,
    /// Which of the program's inputs is the product.
    product: usize,
    finishing: Finishing,
}

impl Finisher {
    /// There is none unless every input steps evenly through a row of the product, which has `columns` elements, and
    /// running it would allocate nothing.
    pub(super) fn new(
        epilogue: &Epilogue,
        inputs: &[Spec<'_>],
        output: Spec<'_>,
        columns: usize,
        finishing: Finishing,
    ) -> Option<Finisher> {
        let (inputs, shape) = (epilogue.inputs(inputs, output), output.layout.shape());
        let layouts = inputs.iter().chain([&output]).map(|spec| spec.layout);
        let merged = |axes: Range<usize>| axes::merge(axes.map(|axis| Axis::of(shape, axis, layouts.clone())));
        let first = (0..=shape.len()).find(|&first| shape[first..].iter().product::<usize>() == columns)?;
        let (outer, row) = (merged(0..first), merged(first..shape.len()));
        if row.len() > 1 || outer.len() >= PerAxis::<usize>::new().inline_size() {
            return None;
        }
        let graph = Graph::of_program(&epilogue.program, &inputs);
        let mut tiling = Tiling::new(outer, &row, inputs.len() + 1);
        let elements = tile_elements(&graph, &tiling, Results::Stored);
        tiling.limit_cols(elements.min(2 * finishing.columns));
        tiling.limit_rows(elements);
        let pass = Pass::new(&graph, tiling, Results::Stored);
        (!pass.allocates()).then_some(Finisher { pass, product: epilogue.product, finishing })
    }

    /// Whether starting the code on each row of each part costs no more than a pass of its own.
    pub(super) fn has_long_rows(&self, is_packed: bool) -> bool {
        let (len, columns) = (volume(&self.pass.tiling.axes), self.finishing.columns);
        columns >= if is_packed { LONG_ROW } else { LONG_SHARED_ROW } || len / columns <= FEW_ROWS
    }

    /// Whether as many of `threads` run it as would run a pass of its own.
    pub(super) fn is_shared(&self, threads: usize) -> bool {
        Split::new(volume(&self.pass.tiling.axes), self.pass.cost.max(1), threads).threads <= self.finishing.seats
    }

    pub(super) fn scratch_bytes(&self) -> usize {
        self.finishing.seats * self.pass.worker_bytes
    }

    /// The program's inputs, given the operation's and the address of the product.
    pub(super) fn inputs(&self, inputs: &[Address], product: Address) -> SmallVec<[Address; 16]> {
        let mut all = SmallVec::from_slice(&inputs[2..]);
        all.insert(self.product, product);
        all
    }

    /// Replaces a part of the product by the program's result.
    ///
    /// # Safety
    ///
    /// `inputs` are those that were planned for. Nothing else uses that part of the product, or the seat of `scratch`.
    pub(super) unsafe fn run(
        &self,
        inputs: &[Address],
        scratch: Address,
        seat: usize,
        mut rows: Range<usize>,
        columns: Range<usize>,
    ) {
        let (tiling, mut worker) = (&self.pass.tiling, Worker::new(&self.pass, inputs, scratch, seat));
        let mut tile = Tile { origin: PerAxis::from_elem(0, tiling.row + 2), rows: 0, span: 0 };
        while !rows.is_empty() {
            let mut number = rows.start;
            for axis in (0..=tiling.row).rev() {
                tile.origin[axis] = take_digit(&mut number, tiling.axes[axis].len);
            }
            tile.rows = rows.len().min(tiling.max_rows).min(tiling.row_axis().len - tile.origin[tiling.row]);
            for span in pieces(columns.clone(), tiling.max_span) {
                (tile.origin[tiling.row + 1], tile.span) = (span.start, span.len());
                // SAFETY: the tile lies within the caller's part. Any step after the result's own is unused.
                unsafe { worker.store(&tile, &[inputs[self.product]], Writes { apart: false, stream: false }) };
            }
            rows.start += tile.rows;
        }
    }
}
