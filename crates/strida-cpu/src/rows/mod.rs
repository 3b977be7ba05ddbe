//! The one driver of the row kernels: it cuts the rows into tiles that suit the cache, and shares them among threads.
//!
//! A row stays whole. Rows that are too long for a tile run as the composite's definition, whose passes are threaded.

mod cut;
mod stage;

use strida_core::op::Op;
use strida_core::op::rows::Rows;
use strida_core::{Layout, Result, Spec};
use strida_nn::{Ahead, Kernel, Operation, Order, Table, Tile};

use self::cut::Cut;
use self::stage::Stage;
use crate::axes::{self, Axes, Axis, take_digit};
use crate::copy::Edge;
use crate::task::{Address, BYTE_COST, Job, Scratch, Split, Task, no_kernel};

/// The picoseconds that a byte takes, in about as many passes over its row as these kernels make.
const ROW_BYTE_COST: usize = 8 * BYTE_COST;

/// The operands' places in an [`Axis`]: the input, the first output, and the two tables.
const INPUT: usize = 0;
const OUTPUT: usize = 1;
const TABLES: [usize; 2] = [2, 3];

pub(crate) fn overrides(op: Rows, inputs: &[Spec<'_>]) -> bool {
    let (x, tables) = (inputs[0], &inputs[1..]);
    let is_dense = |table: &Spec<'_>| table.layout.axes().next_back().is_some_and(|(len, step)| len <= 1 || step == 1);
    op.axis() < x.layout.rank() && Cut::of(op, x).is_some() && tables.iter().all(is_dense)
}

pub(crate) fn plan(op: Rows, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    let (operation, epsilon) = match op {
        Rows::Softmax { .. } => (Operation::Softmax, 0.0),
        Rows::LogSoftmax { .. } => (Operation::LogSoftmax, 0.0),
        Rows::LogSumExp { .. } => (Operation::LogSumExp, 0.0),
        Rows::LayerNorm { epsilon, .. } => (Operation::LayerNorm, epsilon.0),
        Rows::RmsNorm { epsilon, .. } => (Operation::RmsNorm, epsilon.0),
        Rows::Rotate { interleaved, .. } => (Operation::Rotate { interleaved }, 0.0),
    };
    let refusal = || no_kernel(Op::Rows(op).name(), inputs[0]);
    let cut = Cut::of(op, inputs[0]).filter(|_| overrides(op, inputs)).ok_or_else(refusal)?;
    let kernel = strida_nn::kernel(operation, inputs[0].dtype.compute(), cut.order).ok_or_else(refusal)?;
    let (x, output, rotates) = (inputs[0], outputs[0], matches!(op, Rows::Rotate { .. }));
    let (size, wide_size, shared) = (x.dtype.size(), x.dtype.compute().size(), Layout::SCALAR);

    let [cos, sin] = [1, 2].map(|table| if rotates { inputs[table].layout } else { &shared });
    let axis_of = |axis| Axis::of(x.layout.shape(), axis, [x.layout, output.layout, cos, sin].into_iter());
    let mut rest = axes::merge(output.layout.axis_order().into_iter().filter(|&axis| axis != op.axis()).map(axis_of));
    let along = axis_of(op.axis());
    let [inner, outer] = [(); 2].map(|()| rest.pop().unwrap_or_else(|| Axis::unit(along.strides.len())));

    let is_dense = |operand: usize| cut.order == Order::Along && along.strides[operand] == 1;
    let has_gaps = inner.len > 1 && inner.strides[INPUT] != along.len as isize;
    let gathers = !is_dense(INPUT) || (size < wide_size && has_gaps);
    // Rows that a kernel reads where they lie, or whose tables it does, must be evenly spaced.
    let outer_step = if gathers && !rotates { (cut.rows / inner.len).clamp(1, outer.len) } else { 1 };
    let inner_step = cut.rows.min(inner.len);
    let counts = [outer.len.div_ceil(outer_step), inner.len.div_ceil(inner_step)];

    let (capacity, mut scratch) =
        ((outer_step * inner_step).next_multiple_of(cut.unit) * along.len, Scratch::default());
    let input = Stage::input(x.dtype, gathers, capacity, &mut scratch);
    let writes_rows = !matches!(op, Rows::LogSumExp { .. });
    let output = writes_rows.then(|| Stage::output(x.dtype, !is_dense(OUTPUT), capacity, &mut scratch));
    let tiles = axes::volume(&rest) * counts[0] * counts[1];
    Ok(Box::new(Driver {
        kernel,
        epsilon,
        tables: op.tables(),
        table_len: inputs.get(1).and_then(|table| table.layout.shape().last().copied()).unwrap_or(0),
        size,
        wide_size,
        cut,
        along,
        rest,
        outer,
        inner,
        steps: [outer_step, inner_step],
        counts,
        input,
        output,
        seat_bytes: scratch.bytes,
        split: Split::new(tiles, capacity * wide_size * ROW_BYTE_COST, threads),
    }))
}

struct Driver {
    kernel: Kernel,
    epsilon: f64,
    /// Which tables there are, and the length of their vectors.
    tables: [bool; 2],
    table_len: usize,
    /// The bytes in an element of the input, and of the computation.
    size: usize,
    wide_size: usize,
    cut: Cut,
    /// The axis of the rows, and then the others in the output's order.
    along: Axis,
    rest: Axes,
    outer: Axis,
    inner: Axis,
    /// How much of the last two a tile takes, and how many tiles that makes of each. A tile's rows are consecutive.
    steps: [usize; 2],
    counts: [usize; 2],
    input: Stage,
    /// How new rows reach the output. Without it, the outputs have a number for each row.
    output: Option<Stage>,
    seat_bytes: usize,
    split: Split,
}

/// Where a tile lies.
struct Span {
    /// Each operand's offset, in elements.
    offsets: [isize; 4],
    /// Its lengths along the outer axis and the inner one, and the rows that it is padded to.
    high: usize,
    wide: usize,
    padded: usize,
}

impl Driver {
    fn span(&self, mut number: usize) -> Span {
        let Driver { outer, inner, steps, counts, .. } = self;
        let inner_start = take_digit(&mut number, counts[1]) * steps[1];
        let outer_start = take_digit(&mut number, counts[0]) * steps[0];
        let mut offsets = [0; 4];
        let mut advance = |axis: &Axis, index: usize| {
            offsets.iter_mut().zip(&axis.strides).for_each(|(offset, stride)| *offset += index as isize * stride);
        };
        advance(inner, inner_start);
        advance(outer, outer_start);
        self.rest.iter().rev().for_each(|axis| advance(axis, take_digit(&mut number, axis.len)));
        let (high, wide) = (steps[0].min(outer.len - outer_start), steps[1].min(inner.len - inner_start));
        Span { offsets, high, wide, padded: (high * wide).next_multiple_of(self.cut.unit) }
    }

    /// The strides from `operand` to a copy of the tile, in the copy's order.
    fn edges(&self, &Span { high, wide, padded, .. }: &Span, operand: usize) -> [Edge; 3] {
        let Driver { along, outer, inner, .. } = self;
        let edge = |axis: &Axis, len, to: usize| Edge { len, from: axis.strides[operand], to: to as isize };
        match self.cut.order {
            Order::Across => [edge(along, along.len, padded), edge(outer, high, wide), edge(inner, wide, 1)],
            Order::Along => {
                [edge(outer, high, wide * along.len), edge(inner, wide, along.len), edge(along, along.len, 1)]
            }
        }
    }

    /// The next tile of `operand`, given that this one is at `start`.
    fn ahead(&self, span: &Span, operand: usize, start: *const u8) -> Ahead {
        let (along, inner) = (self.along.strides[operand], self.inner.strides[operand]);
        let next =
            if span.high > 1 { span.high as isize * self.outer.strides[operand] } else { span.wide as isize * inner };
        // A tile that is transposed, or takes several matrices, is usually one block, which any order of runs covers.
        let step = match self.cut.order {
            Order::Across if span.high == 1 && inner == 1 => along,
            Order::Across => span.padded as isize,
            Order::Along if along == 1 => inner,
            Order::Along => self.along.len as isize,
        };
        let size = self.size as isize;
        Ahead { start: start.wrapping_offset(next.wrapping_mul(size)), step: step.wrapping_mul(size) }
    }

    /// Computes one tile.
    ///
    /// # Safety
    ///
    /// The job's operands are those that were planned for, and `seat` is this thread's prepared scratch.
    unsafe fn compute(&self, span: &Span, Job { inputs, outputs, .. }: &Job<'_>, seat: *mut u8) {
        let Driver { size, wide_size, table_len, epsilon, .. } = *self;
        let at = |start: Address, operand: usize, size: usize| {
            start.get().wrapping_offset(span.offsets[operand] * size as isize)
        };
        let table = |which: usize, input: usize| Table {
            start: if self.tables[which] { at(inputs[input], TABLES[which], wide_size) } else { std::ptr::null() },
            stride: self.inner.strides[TABLES[which]],
        };
        let (source, target, len) = (at(inputs[0], INPUT, size), at(outputs[0], OUTPUT, size), self.along.len);
        // SAFETY: the tile lies within each operand and is this thread's alone, and the stages were sized for the
        // largest.
        unsafe {
            let mut tile = Tile {
                input: self.input.load(source, span.padded * len, || self.edges(span, INPUT), seat),
                outputs: [target; 2],
                rows: span.high * span.wide,
                len,
                stride: if self.input.is_direct() { self.inner.strides[INPUT] } else { len as isize },
                tables: [table(0, 1), table(1, inputs.len() - 1)],
                table_len,
                epsilon,
                ahead: [self.ahead(span, INPUT, source), self.ahead(span, OUTPUT, target)],
            };
            if let Some(stage) = &self.output {
                tile.outputs[0] = stage.place(target, seat);
                (self.kernel)(&tile);
                stage.store(target, span.padded * len, || self.edges(span, OUTPUT), seat);
            } else {
                tile.outputs = [at(outputs[0], OUTPUT, wide_size), at(outputs[1], OUTPUT, wide_size)];
                (self.kernel)(&tile);
            }
        }
    }
}

impl Task for Driver {
    fn scratch_bytes(&self) -> usize {
        self.split.threads * self.seat_bytes
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        self.split.run(job.pool, |seat, claims| {
            let seat = job.scratch.get().wrapping_add(seat * self.seat_bytes);
            // SAFETY: the seat and the tiles that it claims are this thread's alone.
            unsafe {
                if self.cut.order == Order::Across {
                    self.input.clear(seat);
                }
                claims.flatten().for_each(|tile| self.compute(&self.span(tile), &job, seat));
            }
        });
        Ok(())
    }
}
