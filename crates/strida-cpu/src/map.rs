//! Elementwise operations and copies, in the order of their first output.

use strida_core::op::{ElementOp, Program};
use strida_core::{Result, Spec};

use crate::axes::{self, Axes, Axis};
use crate::copy::copy_box;
use crate::fused::{Graph, MIN_ROW, Pass, Results, Tiling, Worker, first_column};
use crate::task::{BYTE_COST, Job, Split, Task};

/// Elements in a tile when no operand needs a buffer. Fewer share out better; more are bound less often.
const DIRECT_TILE: usize = 4096;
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

        let (cost, method) = if graph.is_copy() {
            let size = outputs[0].dtype.size();
            (2 * size * BYTE_COST, Method::Copy(tiling, size))
        } else {
            let pass = Pass::new(graph, tiling, Results::Stored);
            (pass.cost, Method::Compute(pass))
        };
        Map { method, split: Split::new(tiles, tile_len * cost, threads), stream: touched >= STREAM_FROM }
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
        match &self.method {
            Method::Copy(..) if !apart => {}
            Method::Copy(tiling, size) => self.split.run(pool, |_, claims| {
                for numbers in claims {
                    tiling.for_each(numbers, |tile| {
                        let at = |operand: usize| tiling.offset(tile, operand) * *size as isize;
                        // SAFETY: the tile lies within both operands, and is this thread's alone.
                        unsafe {
                            let (from, to) = (inputs[0].get().offset(at(0)), outputs[0].get().offset(at(1)));
                            copy_box(*size, from, to, tiling.copy_edges(tile, 0, 1));
                        }
                    });
                }
            }),
            Method::Compute(pass) => self.split.run(pool, |seat, claims| {
                let mut worker = Worker::new(pass, inputs, scratch, seat);
                let stream = self.stream && apart && worker.stores_directly();
                for numbers in claims {
                    // SAFETY: the tile is this thread's alone, and the fence follows.
                    pass.tiling.for_each(numbers, |tile| unsafe { worker.store(tile, outputs, apart, stream) });
                }
                if stream {
                    strida_simd::fence_streams();
                }
            }),
        }
        Ok(())
    }
}
