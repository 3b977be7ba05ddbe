//! Elementwise operations and copies, in the order of their first output.

mod copier;

use std::ops::Range;

use smallvec::SmallVec;
use strida_core::op::{ElementOp, Program};
use strida_core::{Result, Spec};

use self::copier::Copier;
use crate::axes::{self, Axes, Axis};
use crate::fused::{Graph, Pass, Results, Worker, Writes, tile_elements};
use crate::task::{Address, BYTE_COST, Job, Split, Task};
use crate::tiling::{MIN_ROW, Tiling, first_column};

/// The bytes that joining short rows may gather for each. Beyond it, starting the code anew on each row is cheaper.
const JOIN_BYTES: usize = 1024;
/// The longest rows, in bytes, whose gaps are bridged. Longer ones lose more to the buffer than they gain.
const BRIDGE_BYTES: usize = 512;
/// Bytes read from each row of a transposed operand at a time: two cache lines, which are often fetched as a pair.
const TRANSPOSE_BYTES: usize = 128;
/// The most elements in such a tile. Each of its columns is another page or cache set, so it must stay narrow.
const TRANSPOSE_TILE: usize = 4096;
/// The bytes that a pass must touch for its results to bypass the cache, which they would only flush. A result under
/// an eighth of this stays, since it may well be read before it is flushed.
const STREAM_FROM: usize = 32 << 20;

pub(crate) struct Map {
    method: Method,
    split: Split,
    /// The bytes that each operand spans, counted from its origin, if together they may be enough to stream.
    spans: Vec<Range<isize>>,
}

enum Method {
    Copy(Box<Copier>),
    Compute(Box<Pass>),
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
        let (tiling, transposes) = tile(graph, axes::merge(lead.axis_order().into_iter().map(axis)));

        let mut spans: Vec<_> = operands.copied().map(byte_span).collect();
        let is_large = lead.len() * outputs[0].dtype.size() >= STREAM_FROM / 8
            && spans.iter().map(Range::len).fold(0, usize::saturating_add) >= STREAM_FROM;
        if !(is_large && tiling.gap == 0 && (inputs.len()..spans.len()).all(|output| tiling.is_dense(output))) {
            spans.clear();
        }

        let (cost, method) = if graph.is_copy() {
            let size = outputs[0].dtype.size();
            (2 * size * BYTE_COST, Method::Copy(Box::new(Copier::new(tiling, size, transposes, !spans.is_empty()))))
        } else {
            let pass = Pass::new(graph, tiling, if spans.is_empty() { Results::Stored } else { Results::Streamed });
            (pass.cost, Method::Compute(Box::new(pass)))
        };
        let tiling = match &method {
            Method::Copy(copier) => &copier.tiling,
            Method::Compute(pass) => &pass.tiling,
        };
        let split = Split::new(tiling.tiles(), tiling.max_rows * tiling.max_cols() * cost, threads);
        Map { method, split, spans }
    }

    /// Whether the operands outgrow the cache. Views of one array, as in a stencil, count once.
    fn outgrows_cache<'a>(&self, origins: impl Iterator<Item = &'a Address>) -> bool {
        let at = |origin: &Address, offset| origin.get().addr().wrapping_add_signed(offset);
        let mut spans: SmallVec<[_; 16]> = self
            .spans
            .iter()
            .zip(origins)
            .map(|(span, origin)| (at(origin, span.start), at(origin, span.end)))
            .collect();
        spans.sort_unstable();
        let add = |(bytes, reached): (usize, usize), &(start, end): &(usize, usize)| {
            (bytes + end.saturating_sub(start.max(reached)), end.max(reached))
        };
        spans.iter().fold((0, 0), add).0 >= STREAM_FROM
    }
}

/// The bytes that an operand's elements lie among, counted from its origin.
pub(crate) fn byte_span(Spec { dtype, layout }: Spec<'_>) -> Range<isize> {
    let bytes = |position: usize| (position as isize - layout.offset() as isize) * dtype.size() as isize;
    bytes(layout.start())..bytes(layout.end())
}

/// The tiles for `graph`, and whether they are tall because an operand is transposed.
fn tile(graph: &Graph, mut axes: Axes) -> (Tiling, bool) {
    if let Some(tiling) = bridged(graph, &axes) {
        return (tiling, false);
    }
    let sizes = || graph.operand_sizes().enumerate();
    let joining_gathers = |outer: &Axis, inner: &Axis| {
        let is_gathered = |&(operand, _): &(usize, usize)| {
            ![0, inner.strides[operand] * inner.len as isize].contains(&outer.strides[operand])
        };
        sizes().filter(is_gathered).map(|(_, size)| size * inner.len).sum::<usize>()
    };
    let first = match &axes[..] {
        [.., outer, inner]
            if inner.strides.iter().all(|stride| (0..=1).contains(stride))
                && joining_gathers(outer, inner) > JOIN_BYTES =>
        {
            axes.len() - 1
        }
        _ => first_column(&axes, MIN_ROW),
    };
    let columns: Axes = axes.drain(first..).collect();

    // An operand that is denser along an outer axis than along the rows is read in tiles that are tall along that one.
    let transposed = sizes().find_map(|(operand, size)| {
        let step = |axis: &Axis| Some(axis.strides[operand].unsigned_abs()).filter(|&step| step > 0);
        let along_rows = columns.iter().filter_map(step).min()?;
        let (finest, axis) = axes.iter().enumerate().filter_map(|(index, axis)| Some((step(axis)?, index))).min()?;
        (finest < along_rows).then_some((axis, size))
    });
    if let Some((axis, _)) = transposed {
        axes[axis..].rotate_left(1);
    }

    let mut tiling = Tiling::new(axes, &columns, sizes().count());
    let elements = tile_elements(graph, &tiling, Results::Stored);
    if let Some((_, size)) = transposed {
        tiling.max_rows = (TRANSPOSE_BYTES / size).min(tiling.row_axis().len);
        tiling.limit_cols(MIN_ROW.max(elements.min(TRANSPOSE_TILE) / tiling.max_rows));
    } else {
        tiling.limit_cols(elements);
        tiling.limit_rows(elements);
    }
    (tiling, transposed.is_some())
}

/// The tiles for several inputs with short rows, which all lie the same way with small gaps between them, as in a stencil.
/// Computing the gaps too joins the rows where they lie, and only the results pass through a buffer.
fn bridged(graph: &Graph, axes: &Axes) -> Option<Tiling> {
    let [rest @ .., outer, inner] = &axes[..] else { return None };
    let (operands, inputs) = (inner.strides.len(), graph.inputs());
    let moving = || (0..inputs).map(|input| [outer.strides[input], inner.strides[input]]).filter(|&own| own != [0; 2]);
    let pitch = usize::try_from(moving().next()?[0]).ok()?;
    let gap = pitch.checked_sub(inner.len).filter(|gap| (1..=inner.len / 2).contains(gap))?;
    let is_short = graph.operand_sizes().all(|size| inner.len * size <= BRIDGE_BYTES);
    if !is_short || moving().count() <= operands - inputs || moving().any(|own| own != [pitch as isize, 1]) {
        return None;
    }
    let columns = [outer.clone(), Axis { len: pitch, ..inner.clone() }];
    let mut tiling = Tiling { gap, ..Tiling::new(rest.iter().cloned().collect(), &columns, operands) };
    let elements = tile_elements(graph, &tiling, Results::Stored);
    tiling.limit_cols(elements);
    tiling.limit_rows(elements);
    Some(tiling)
}

impl Task for Map {
    fn scratch_bytes(&self) -> usize {
        match &self.method {
            Method::Copy(copier) => self.split.threads * copier.buffer_bytes,
            Method::Compute(pass) => self.split.threads * pass.worker_bytes,
        }
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let apart = outputs.iter().all(|output| inputs.iter().all(|input| input.get() != output.get()));
        if !apart && matches!(self.method, Method::Copy(..)) {
            return Ok(());
        }
        // A result that overwrites an input is in the cache already.
        let stream = apart && !self.spans.is_empty() && self.outgrows_cache(inputs.iter().chain(outputs));
        self.split.run(pool, |seat, claims| {
            // SAFETY: each tile lies within the operands and is this thread's alone, and the fence follows.
            unsafe {
                match &self.method {
                    Method::Copy(copier) => {
                        let buffer = scratch.get().wrapping_add(seat * copier.buffer_bytes);
                        copier
                            .tiling
                            .for_each(claims, |tile| copier.copy(tile, [inputs[0], outputs[0]], buffer, stream));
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
