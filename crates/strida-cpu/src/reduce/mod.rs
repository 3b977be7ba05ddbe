//! Reductions, which consume a fused producer tile by tile.
//!
//! The elements of each result are cut into *pieces*, each folded to a partial result; a further level then folds
//! those, and so on. So error grows with the logarithm of the count, and any thread can take any piece. The cuts depend
//! only on the shape and layout of what is reduced, which fixes the order of operations.
//!
//! Vectors run along whichever axes are dense: [`along`] a result's own elements, or [`across`] neighbouring results.

mod across;
mod along;

use strida_core::layout::AxisSet;
use strida_core::op::{ElementOp, Reduce, Reduction};
use strida_core::{DType, Layout, Result, Spec};
use strida_kernels::{ArgKernels, Block, Fold, FoldKernels};
use strida_threads::SharedPtr;

pub(crate) use self::along::PIECE;
use self::{across::Across, along::Along};
use crate::axes::{Axes, Axis};
use crate::fused::Graph;
use crate::task::{Address, Job, Scratch, Task};

/// Fewer neighbouring results than this leave vectors too empty to run across them...
const NARROW: usize = 16;
/// ...unless each has fewer elements than this, which leaves vectors emptier still.
const SHORT: usize = 64;

fn fold_of(reduction: Reduction) -> Fold {
    match reduction {
        Reduction::Sum => Fold::Sum,
        Reduction::Prod => Fold::Prod,
        Reduction::Min | Reduction::ArgMin => Fold::Min,
        Reduction::Max | Reduction::ArgMax => Fold::Max,
    }
}

#[inline]
pub(crate) fn fold_kernels(reduction: Reduction, dtype: DType) -> FoldKernels {
    strida_kernels::fold(fold_of(reduction), dtype).expect("the dtype is the reduction's accumulator")
}

#[derive(Clone, Copy)]
enum Kernels {
    Values(FoldKernels),
    Positions(ArgKernels),
}

/// Where a level writes its partial results, and how it folds blocks into them.
#[derive(Clone, Copy)]
struct Partials {
    kernels: Kernels,
    size: usize,
    values: Address,
    /// For a positional reduction, where in its piece each value was found.
    positions: SharedPtr<i64>,
}

impl Partials {
    /// Folds each row of `block` into a partial, from number `at` on.
    unsafe fn fold_rows(&self, at: usize, block: Block) {
        // SAFETY: the caller vouches for the block and for these partials.
        unsafe {
            let values = self.values.get().add(at * self.size);
            match self.kernels {
                Kernels::Values(kernels) => (kernels.rows)(values, block),
                Kernels::Positions(kernels) => (kernels.rows)(values, self.positions.get().add(at), block, 0),
            }
        }
    }

    /// Folds each column of `block` into a partial, from number `at` on, which has taken in `done` rows already.
    unsafe fn fold_columns(&self, at: usize, block: Block, done: usize) {
        // SAFETY: the caller vouches for the block and for these partials.
        unsafe {
            let values = self.values.get().add(at * self.size);
            match self.kernels {
                Kernels::Values(kernels) => (kernels.columns)(values, block, done > 0),
                Kernels::Positions(kernels) => {
                    (kernels.columns)(values, self.positions.get().add(at), block, done as i64, done > 0)
                }
            }
        }
    }
}

/// An axis of what is reduced. Its strides are those of the inputs, and then of the subject itself.
struct SubjectAxis {
    axis: Axis,
    reduced: bool,
}

enum Level {
    Along(Along),
    Across(Across),
}

/// What follows the first level.
enum Rest {
    /// Nothing: each result is one piece.
    Done,
    /// Another reduction, of the partial values at this offset in the scratch.
    Fold { values: usize, next: Box<Reducer> },
    /// A choice among the partial values and positions at these offsets in the scratch.
    Choose { values: usize, positions: usize, best: usize },
}

pub(crate) struct Reducer {
    level: Level,
    rest: Rest,
    kernels: Kernels,
    size: usize,
    results: usize,
    /// Where the scratch of the workers, and later of the next level, starts.
    working: usize,
    scratch_bytes: usize,
}

impl Reducer {
    pub(crate) fn new(reduce: &Reduce<'_>, inputs: &[Spec<'_>], threads: usize) -> Result<Reducer> {
        let Spec { dtype, layout } = reduce.subject(inputs)?;
        let graph = match reduce.producer {
            Some(program) => Graph::of_program(program, inputs),
            None => Graph::of_step(ElementOp::Cast(dtype), inputs),
        };
        let positional = reduce.reduction.is_positional();
        let axes = subject_axes(layout, inputs, reduce.axes, positional);
        let count = reduce.axes.count(layout.shape());
        let results = layout.len() / count;

        let neighbours: usize = axes.iter().rev().take_while(|axis| !axis.reduced).map(|axis| axis.axis.len).product();
        let operands = inputs.len() + 1;
        let hands = across::hands(reduce.reduction, results, neighbours, count);
        let level = if neighbours == 1 || (neighbours < NARROW && count >= SHORT && hands == 1) {
            Level::Along(Along::new(&graph, axes, operands, reduce.reduction, threads))
        } else {
            Level::Across(Across::new(&graph, axes, operands, reduce.reduction, hands, threads))
        };
        let (pieces, mut working_bytes) = match &level {
            Level::Along(level) => (level.pieces, level.scratch_bytes()),
            Level::Across(level) => (level.pieces, level.scratch_bytes()),
        };

        let mut scratch = Scratch::default();
        let mut reserve = |count: usize, size: usize| scratch.reserve(count * size);
        let (kernels, rest) = if positional {
            let kernels = strida_kernels::arg_fold(fold_of(reduce.reduction), dtype).expect("the dtype is ordered");
            let (values, best) = (reserve(results * pieces, dtype.size()), reserve(results, dtype.size()));
            let positions = reserve(if pieces > 1 { results * pieces } else { 0 }, size_of::<i64>());
            (Kernels::Positions(kernels), Rest::Choose { values, positions, best })
        } else if pieces > 1 {
            let width = if let Level::Across(level) = &level { level.width } else { 1 };
            let shape = [results / width, pieces, width];
            let partials = Spec { dtype, layout: &Layout::contiguous(reduce.reduction.name(), &shape)? };
            let again = Reduce { axes: AxisSet::default().with(1), producer: None, ..*reduce };
            let next = Box::new(Reducer::new(&again, &[partials], threads)?);
            working_bytes = working_bytes.max(next.scratch_bytes);
            let values = reserve(results * pieces, dtype.size());
            (Kernels::Values(fold_kernels(reduce.reduction, dtype)), Rest::Fold { values, next })
        } else {
            (Kernels::Values(fold_kernels(reduce.reduction, dtype)), Rest::Done)
        };
        let working = reserve(working_bytes, 1);
        Ok(Reducer { level, rest, kernels, size: dtype.size(), results, working, scratch_bytes: scratch.bytes })
    }

    /// Finds each result's best piece, and turns its position in that piece into one among all its elements.
    unsafe fn choose(&self, partials: Partials, best: Address, output: SharedPtr<i64>) {
        let (chooser, ptr) = (Partials { values: best, positions: output, ..partials }, partials.values.get());
        // SAFETY: the level wrote a matrix of partials, with one row or column for each of the output's elements.
        unsafe {
            match &self.level {
                Level::Along(Along { pieces, .. }) => {
                    chooser
                        .fold_rows(0, Block { ptr, rows: self.results, cols: *pieces, row_stride: *pieces as isize });
                }
                Level::Across(Across { pieces, .. }) => {
                    chooser.fold_columns(
                        0,
                        Block { ptr, rows: *pieces, cols: self.results, row_stride: self.results as isize },
                        0,
                    );
                }
            }
            for (result, position) in std::slice::from_raw_parts_mut(output.get(), self.results).iter_mut().enumerate()
            {
                let piece = *position as usize;
                let (partial, start) = match &self.level {
                    Level::Along(level) => (result * level.pieces + piece, level.piece_start(piece)),
                    Level::Across(level) => (piece * self.results + result, piece * level.band),
                };
                *position = start as i64 + *partials.positions.get().add(partial);
            }
        }
    }
}

/// The axes with more than one element, in the subject's order. Kept ones are merged where every operand allows.
fn subject_axes(subject: &Layout, inputs: &[Spec<'_>], reduced: AxisSet, positional: bool) -> Vec<SubjectAxis> {
    let order = subject.axis_order().into_iter().filter(|&axis| subject.shape()[axis] > 1);
    // Positions count in row-major order, whatever the layout.
    let mut row_major = (0..subject.rank()).filter(|&axis| reduced.contains(axis) && subject.shape()[axis] > 1);
    let mut axes: Vec<SubjectAxis> = Vec::with_capacity(subject.rank());
    for index in order {
        let reduced = reduced.contains(index);
        let index = if reduced && positional { row_major.next().expect("the same axes, reordered") } else { index };
        let axis = Axis::of(subject.shape(), index, inputs.iter().map(|input| input.layout).chain([subject]));
        match axes.last_mut() {
            Some(outer) if !reduced && !outer.reduced && outer.axis.continues(&axis) => {
                outer.axis = Axis { len: outer.axis.len * axis.len, ..axis };
            }
            _ => axes.push(SubjectAxis { axis, reduced }),
        }
    }
    axes
}

/// The reduced or the kept ones among `axes`.
fn select(axes: &[SubjectAxis], reduced: bool) -> Axes {
    axes.iter().filter(|axis| axis.reduced == reduced).map(|axis| axis.axis.clone()).collect()
}

/// Gives `axes` one more stride, that of an array packed over them in units of `step`, and returns the array's size.
fn add_packed_strides<'a>(axes: impl DoubleEndedIterator<Item = &'a mut SubjectAxis>, mut step: usize) -> usize {
    for SubjectAxis { axis, .. } in axes.rev() {
        axis.strides.push(step as isize);
        step *= axis.len;
    }
    step
}

impl Task for Reducer {
    fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let in_scratch = |offset: usize| SharedPtr::new(job.scratch.get().wrapping_add(offset));
        let output = job.outputs[0];
        let pieces = match &self.level {
            Level::Along(level) => level.pieces,
            Level::Across(level) => level.pieces,
        };
        let (values, positions) = match self.rest {
            Rest::Done => (output, output),
            Rest::Fold { values, .. } => (in_scratch(values), output),
            Rest::Choose { values, positions, .. } => {
                (in_scratch(values), if pieces > 1 { in_scratch(positions) } else { output })
            }
        };
        let partials = Partials {
            kernels: self.kernels,
            size: self.size,
            values,
            positions: SharedPtr::new(positions.get().cast()),
        };
        let job = Job { scratch: in_scratch(self.working), ..job };
        // SAFETY: the partials and the working memory are separate parts of the scratch, of the sizes planned.
        unsafe {
            match &self.level {
                Level::Along(level) => level.run(job, partials),
                Level::Across(level) => level.run(job, partials),
            }
            match &self.rest {
                Rest::Fold { next, .. } => next.run(Job { inputs: &[values], ..job })?,
                Rest::Choose { best, .. } if pieces > 1 => {
                    self.choose(partials, in_scratch(*best), SharedPtr::new(output.get().cast()))
                }
                _ => {}
            }
        }
        Ok(())
    }
}
