//! Elementwise operations and copies, in the order of their first output.

use strida_core::op::{ElementOp, Program};
use strida_core::{Result, Spec};

use crate::axes::{self, Axes, Axis};
use crate::copy::{copy_box, copy_streaming};
use crate::fused::{Graph, MIN_ROW, Pass, Results, Tile, Tiling, Worker, Writes, first_column};
use crate::task::{Address, BYTE_COST, Job, Split, Task};

/// Elements in a tile when no operand needs a buffer. Fewer share out better; more are bound less often.
const DIRECT_TILE: usize = 6144;
/// Elements in a tile that passes through buffers, which should stay in the first-level cache.
const BUFFERED_TILE: usize = 1536;
/// Bytes read from each row of a transposed operand at a time: two cache lines, which are often fetched as a pair.
const TRANSPOSE_BYTES: usize = 128;
/// The bytes that a pass must touch for its results to bypass the cache, which they would only flush.
const STREAM_FROM: usize = 32 << 20;

enum Method {
    /// Elements of this size go straight from the input to the output.
    Copy(Tiling, usize),
    Compute(Pass),
}

pub(crate) struct Map {
    method: Method,
    split: Split,
    stream: bool,
}

impl Map {
    pub(crate) fn of_step(op: ElementOp, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Map {
        Map::new(&Graph::of_step(op, inputs), inputs, &[output], threads)
    }

    pub(crate) fn of_program(program: &Program, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Map {
        Map::new(&Graph::of_program(program, inputs), inputs, outputs, threads)
    }

    fn new(graph: &Graph, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Map {
        let (operands, lead) = (inputs.iter().chain(outputs), outputs[0].layout);
        let axis = |axis| Axis::of(lead.shape(), axis, operands.clone().map(|spec| spec.layout));
        let tiling =
            tile(axes::merge(lead.axis_order().into_iter().map(axis)), operands.clone().map(|spec| spec.dtype.size()));
        let (tiles, tile_len) = (tiling.tiles(), tiling.max_rows * tiling.max_cols());
        let touched = operands.fold(0, |bytes: usize, spec| {
            bytes.saturating_add(spec.layout.len().min(spec.layout.end()) * spec.dtype.size())
        });

        let stream = touched >= STREAM_FROM
            && (inputs.len()..inputs.len() + outputs.len()).all(|output| tiling.is_dense(output));

        let (cost, method) = if graph.is_copy() {
            let size = outputs[0].dtype.size();
            (2 * size * BYTE_COST, Method::Copy(tiling, size))
        } else {
            let pass = Pass::new(graph, tiling, if stream { Results::Streamed } else { Results::Stored });
            (pass.cost, Method::Compute(pass))
        };
        Map { method, split: Split::new(tiles, tile_len * cost, threads), stream }
    }
}

fn tile(mut axes: Axes, sizes: impl Iterator<Item = usize> + Clone) -> Tiling {
    let operands = sizes.clone().count();
    let columns: Axes = axes.drain(first_column(&axes, MIN_ROW)..).collect();

    // An operand that is denser along an outer axis than along the rows is read in tiles that are tall along that one.
    let transposed = sizes.enumerate().find_map(|(operand, size)| {
        let step = |axis: &Axis| Some(axis.strides[operand].unsigned_abs()).filter(|&step| step > 0);
        let along_rows = columns.iter().filter_map(step).min()?;
        let (finest, axis) = axes.iter().enumerate().filter_map(|(index, axis)| Some((step(axis)?, index))).min()?;
        (finest < along_rows).then_some((axis, size))
    });
    if let Some((axis, _)) = transposed {
        axes[axis..].rotate_left(1);
    }

    let mut tiling = Tiling::new(axes, &columns, operands);
    if let Some((_, size)) = transposed {
        tiling.max_rows = (TRANSPOSE_BYTES / size).min(tiling.row_axis().len);
        tiling.limit_cols(MIN_ROW.max(BUFFERED_TILE / tiling.max_rows));
    } else {
        let elements = if tiling.is_direct(operands) { DIRECT_TILE } else { BUFFERED_TILE };
        tiling.limit_cols(elements);
        tiling.limit_rows(elements);
    }
    tiling
}

impl Task for Map {
    fn scratch_bytes(&self) -> usize {
        match &self.method {
            Method::Copy(..) => 0,
            Method::Compute(pass) => self.split.threads * pass.worker_bytes,
        }
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let apart = outputs.iter().all(|output| inputs.iter().all(|input| input.get() != output.get()));
        if !apart && matches!(self.method, Method::Copy(..)) {
            return Ok(());
        }
        // A result that overwrites an input is in the cache already.
        let stream = self.stream && apart;
        self.split.run(pool, |seat, claims| {
            // SAFETY: each tile lies within the operands and is this thread's alone, and the fence follows.
            unsafe {
                match &self.method {
                    Method::Copy(tiling, size) => {
                        tiling.for_each(claims, |tile| copy(tiling, tile, *size, inputs[0], outputs[0], stream));
                    }
                    Method::Compute(pass) => {
                        let mut worker = Worker::new(pass, inputs, scratch, seat);
                        pass.tiling.for_each(claims, |tile| worker.store(tile, outputs, Writes { apart, stream }));
                    }
                }
            }
            if stream {
                strida_simd::fence_streams();
            }
        });
        Ok(())
    }
}

unsafe fn copy(tiling: &Tiling, tile: &Tile, size: usize, from: Address, to: Address, stream: bool) {
    // SAFETY: the caller vouches for the tile on both sides.
    unsafe {
        let at = |operand, origin: Address| origin.get().offset(tiling.offset(tile, operand) * size as isize);
        if stream && tile.rows == 1 && tiling.is_dense(0) {
            copy_streaming(at(0, from), at(1, to), tile.span * tiling.inner * size);
        } else {
            copy_box(size, at(0, from), at(1, to), tiling.copy_edges(tile, 0, 1));
        }
    }
}
