//! Runs compiled code on a tile, gathering and scattering the operands whose rows are not dense.

use std::ops::Range;

use smallvec::SmallVec;
use strida_kernels::Block;

use super::Graph;
use super::code::{Code, Local};
use super::compile::compile;
use super::machine::{Place, SPILL_BYTES, Writes};
use crate::axes::volume;
use crate::copy::{Edge, copy_box};
use crate::task::{Address, BYTE_COST, Scratch};
use crate::tiling::{MIN_ROW, Tile, Tiling};

/// Bytes for all of a worker's buffers together: a part of the second-level cache. Fitting the first level instead
/// saves less than binding the smaller tiles costs.
const BUFFER_BYTES: usize = 128 << 10;
/// The bytes of a consumed result that are computed at once. They must still be in the first-level cache when they are
/// used, although the inputs and temporaries have passed through it since.
const PORTION_BYTES: usize = 8 << 10;
/// The bounds on a tile's elements. Within them there are `TILES` or more, so that threads finish together.
const TILE: Range<usize> = 3072..24576;
const TILES: usize = 16;
/// The operands, and the slots in all, that a worker tracks without allocating. More make every worker larger.
const INLINE_OPERANDS: usize = 16;
const INLINE_SLOTS: usize = 32;

/// How a tile's rows of one operand are reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    /// They are dense where they lie.
    Direct,
    /// Each is one element.
    Repeats,
    /// They pass through the buffer at this offset in a worker's scratch.
    Buffer(usize),
}

/// What becomes of a pass's results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Results {
    /// They are written to the operands that follow the inputs.
    Stored,
    /// Likewise, and they are too large to stay in cache.
    Streamed,
    /// There is one, which is only looked at, through [`Worker::produce`].
    Consumed,
}

/// A graph, compiled for a tiling.
pub(crate) struct Pass {
    pub(crate) tiling: Tiling,
    /// `None` when a consumed result is the input itself.
    code: Option<Code>,
    /// The route and the element size of each input, and then of each result.
    operands: SmallVec<[(Route, usize); 8]>,
    inputs: usize,
    /// The bytes from one element of each operand's row to the next, which is zero if it repeats.
    steps: Vec<usize>,
    /// Where each local is in a worker's scratch.
    locals: Vec<usize>,
    /// The most elements of a consumed result that exist at once.
    portion: usize,
    /// The scratch that each worker needs.
    pub(crate) worker_bytes: usize,
    /// Roughly how many picoseconds one element takes.
    pub(crate) cost: usize,
}

/// The route and the element size of each input, and then of each result that is computed. Buffers have no place yet.
fn routes(graph: &Graph, tiling: &Tiling, results: Results) -> impl Iterator<Item = (Route, usize)> {
    let is_input_itself = results == Results::Consumed && graph.is_copy();
    let route = move |(operand, size): (usize, usize)| {
        let is_input = operand < graph.inputs;
        if is_input && !is_input_itself && tiling.repeats(operand) {
            (Route::Repeats, size)
        } else if (is_input || (results != Results::Consumed && tiling.gap == 0)) && tiling.is_dense(operand) {
            (Route::Direct, size)
        } else {
            (Route::Buffer(0), size)
        }
    };
    graph.operand_sizes().enumerate().take(if is_input_itself { 1 } else { usize::MAX }).map(route)
}

/// The bytes of buffer that each element of a tile needs.
pub(crate) fn buffered_bytes(graph: &Graph, tiling: &Tiling, results: Results) -> usize {
    routes(graph, tiling, results).filter(|(route, _)| matches!(route, Route::Buffer(_))).map(|(_, size)| size).sum()
}

/// How many elements a tile should have.
pub(crate) fn tile_elements(graph: &Graph, tiling: &Tiling, results: Results) -> usize {
    let fitting = BUFFER_BYTES / buffered_bytes(graph, tiling, results).max(1);
    (volume(&tiling.axes) / TILES).clamp(TILE.start, TILE.end).min(fitting).max(MIN_ROW)
}

impl Pass {
    pub(crate) fn new(graph: &Graph, tiling: Tiling, results: Results) -> Pass {
        Pass::in_portions(graph, tiling, results, usize::MAX)
    }

    /// A pass whose result is consumed, in rows that may be cut at multiples of `unit`.
    pub(crate) fn consumed(graph: &Graph, tiling: Tiling, unit: usize) -> Pass {
        let size = graph.operand_sizes().last().expect("there is a result");
        Pass::in_portions(graph, tiling, Results::Consumed, (PORTION_BYTES / size / unit).max(1) * unit)
    }

    fn in_portions(graph: &Graph, tiling: Tiling, results: Results, portion: usize) -> Pass {
        let (mut scratch, tile) = (Scratch::default(), tiling.max_rows * tiling.max_cols());
        let place = |(operand, (route, size))| match route {
            Route::Buffer(_) if operand < graph.inputs => (Route::Buffer(scratch.reserve(tile * size)), size),
            Route::Buffer(_) => (Route::Buffer(scratch.reserve(tile.min(portion) * size)), size),
            _ => (route, size),
        };
        let operands: SmallVec<[_; 8]> = routes(graph, &tiling, results).enumerate().map(place).collect();

        let repeats: SmallVec<[_; 16]> =
            operands[..graph.inputs].iter().map(|&(route, _)| route == Route::Repeats).collect();
        let code = (operands.len() > graph.inputs).then(|| compile(graph, &repeats, results == Results::Streamed));
        let mut reserve = |code: &Code, local| {
            scratch.reserve(if local == Local::Spill { SPILL_BYTES } else { code.temporary_bytes })
        };
        let locals = code
            .iter()
            .flat_map(|code| code.locals.iter().map(move |&local| (code, local)))
            .map(|(code, local)| reserve(code, local))
            .collect();
        let steps = operands.iter().map(|&(route, size)| if route == Route::Repeats { 0 } else { size }).collect();
        let traffic = |&(route, size): &(Route, usize)| match route {
            Route::Direct => size,
            Route::Repeats => 0,
            Route::Buffer(_) => 2 * size,
        };
        let cost = graph.cost() + operands.iter().map(traffic).sum::<usize>() * BYTE_COST;
        Pass { tiling, code, operands, inputs: graph.inputs, steps, locals, portion, worker_bytes: scratch.bytes, cost }
    }

    /// Whether making a [`Worker`] allocates.
    pub(crate) fn allocates(&self) -> bool {
        self.operands.len() > INLINE_OPERANDS || self.operands.len() + self.locals.len() > INLINE_SLOTS
    }
}

/// One thread's state while it runs a pass.
pub(crate) struct Worker<'a> {
    pass: &'a Pass,
    inputs: &'a [Address],
    scratch: *mut u8,
    slots: SmallVec<[Place; INLINE_SLOTS]>,
    /// Bytes from one row to the next in each operand's slot.
    row_steps: SmallVec<[isize; INLINE_OPERANDS]>,
    /// The address, rows and span that each input's buffer holds, so that a broadcast one is gathered only once.
    gathered: SmallVec<[(*mut u8, usize, usize); INLINE_OPERANDS]>,
}

impl<'a> Worker<'a> {
    /// `scratch` has the pass's `worker_bytes` for each seat.
    pub(crate) fn new(pass: &'a Pass, inputs: &'a [Address], scratch: Address, seat: usize) -> Worker<'a> {
        let scratch = scratch.get().wrapping_add(seat * pass.worker_bytes);
        let mut slots = SmallVec::from_elem(Place { start: scratch, mask: usize::MAX }, pass.operands.len());
        for (&offset, &local) in pass.locals.iter().zip(pass.code.iter().flat_map(|code| &code.locals)) {
            slots.push(Place {
                start: scratch.wrapping_add(offset),
                mask: if local == Local::Spill { 0 } else { usize::MAX },
            });
        }
        let row_steps = SmallVec::from_elem(0, pass.operands.len());
        Worker {
            pass,
            inputs,
            scratch,
            slots,
            row_steps,
            gathered: SmallVec::from_elem((std::ptr::null_mut(), 0, 0), pass.inputs),
        }
    }

    /// Computes `tile` of the stored results.
    ///
    /// # Safety
    ///
    /// The addresses are those of the operands that the tiling describes, and no other thread has this tile. If
    /// `writes.stream`, the thread fences its streams before the results are used.
    pub(crate) unsafe fn store(&mut self, tile: &Tile, outputs: &[Address], writes: Writes) {
        let Pass { tiling, operands, inputs, .. } = self.pass;
        // SAFETY: the caller vouches for the operands, and the pass reserved the buffers.
        unsafe {
            self.bind_inputs(tile);
            for (operand, output) in (*inputs..).zip(outputs) {
                self.bind(operand, self.locate(tile, operand, *output), tile.span * tiling.inner);
            }
            self.run_rows(tile, writes);
            for (operand, output) in (*inputs..).zip(outputs) {
                if let (Route::Buffer(buffer), size) = operands[operand] {
                    let edges = tiling.gather_edges(operand, tile.rows, tile.span);
                    let edges = edges.map(|edge| Edge { from: edge.to, to: edge.from, ..edge });
                    copy_box(size, self.scratch.add(buffer), self.locate(tile, operand, *output), edges);
                }
            }
        }
    }

    /// Computes `tile` of the consumed result, and gives it to `consume` in portions, each with its first row and column.
    ///
    /// # Safety
    ///
    /// The inputs' addresses are those of the operands that the tiling describes.
    #[inline(always)]
    pub(crate) unsafe fn produce(&mut self, tile: &Tile, mut consume: impl FnMut([usize; 2], Block)) {
        let Pass { code, operands, steps, portion, .. } = self.pass;
        let (result, width) = (operands.len() - 1, tile.span * self.pass.tiling.inner);
        // SAFETY: the caller vouches for the inputs, and the pass reserved the buffers.
        unsafe { self.bind_inputs(tile) };
        let Some(code) = code else {
            let row_stride = self.row_steps[0] >> operands[0].1.trailing_zeros();
            return consume([0, 0], Block { ptr: self.slots[0].start, rows: tile.rows, cols: width, row_stride });
        };
        self.bind(result, std::ptr::null_mut(), width);
        let (ptr, height, mut at) = (self.slots[result].start, (portion / width).max(1), [0, 0]);
        while let [row, col] = at
            && row < tile.rows
        {
            let (rows, cols) = (height.min(tile.rows - row), (width - col).min(*portion));
            let ends_row = col + cols == width;
            self.slots[result].start = ptr;
            for _ in 0..rows {
                // SAFETY: the inputs' slots are at this row and column of the tile, and the result's within its buffer.
                unsafe { code.run(&mut self.slots, steps, cols, Writes { apart: true, stream: false }) };
                for ((slot, &down), &across) in self.slots.iter_mut().zip(&self.row_steps).zip(steps) {
                    let step = if ends_row { down - (col * across) as isize } else { (cols * across) as isize };
                    slot.start = slot.start.wrapping_offset(step);
                }
            }
            consume(at, Block { ptr, rows, cols, row_stride: cols as isize });
            at = if ends_row { [row + rows, 0] } else { [row, col + cols] };
        }
    }

    #[inline]
    fn locate(&self, tile: &Tile, operand: usize, origin: Address) -> *mut u8 {
        origin.get().wrapping_offset(self.pass.tiling.offset(tile, operand) * self.pass.operands[operand].1 as isize)
    }

    /// Points an operand's slot at the first row of a tile that lies at `address`.
    #[inline]
    fn bind(&mut self, operand: usize, address: *mut u8, cols: usize) {
        let (route, size) = self.pass.operands[operand];
        let (start, row_stride) = match route {
            Route::Buffer(buffer) => (self.scratch.wrapping_add(buffer), cols as isize),
            Route::Direct | Route::Repeats => (address, self.pass.tiling.row_axis().strides[operand]),
        };
        self.slots[operand].start = start;
        self.row_steps[operand] = row_stride * size as isize;
    }

    unsafe fn bind_inputs(&mut self, tile: &Tile) {
        let tiling = &self.pass.tiling;
        for (operand, &input) in self.inputs.iter().enumerate() {
            let address = self.locate(tile, operand, input);
            self.bind(operand, address, tile.span * tiling.inner);
            if let (Route::Buffer(_), size) = self.pass.operands[operand] {
                let rows_differ = tiling.row_axis().strides[operand] != 0;
                let wanted = (address, if rows_differ { tile.rows } else { 1 }, tile.span);
                if std::mem::replace(&mut self.gathered[operand], wanted) != wanted {
                    // SAFETY: the tile lies within the input, and the buffer holds the largest tile.
                    unsafe {
                        copy_box(
                            size,
                            address,
                            self.slots[operand].start,
                            tiling.gather_edges(operand, wanted.1, tile.span),
                        )
                    };
                }
                self.row_steps[operand] *= isize::from(rows_differ);
            }
        }
    }

    unsafe fn run_rows(&mut self, tile: &Tile, writes: Writes) {
        let Pass { code: Some(code), tiling, steps, .. } = self.pass else { return };
        for _ in 0..tile.rows {
            // SAFETY: the slots are bound to this row of the tile.
            unsafe { code.run(&mut self.slots, steps, tile.span * tiling.inner - tiling.gap, writes) };
            for (slot, &step) in self.slots.iter_mut().zip(&self.row_steps) {
                slot.start = slot.start.wrapping_offset(step);
            }
        }
    }
}
