//! Matrix products and contractions: the choice of a method.
//!
//! What is a batch of matrix products as it lies goes to `strida-gemm` whole. What has too little arithmetic for a tile
//! of registers is a fused product and sum. A small operand on a large one is [`gated`]. The
//! rest is cut into [`boxes`], each of which is packed and multiplied. A [`compiled`] product has the bits of the first
//! method, with less work.

mod boxes;
pub(crate) mod compiled;
mod cut;
mod epilogue;
mod gated;
mod problem;
mod transfer;

use strida_core::layout::AxisSet;
use strida_core::op::{BinaryOp, Contract, ElementOp, Program, Reduce, Reduction};
use strida_core::{Layout, PerAxis, Result, Spec};
use strida_gemm::{Axis, Gemm, Product};
use strida_simd::CACHE_LINE;

use self::boxes::Boxes;
use self::gated::Gated;
use self::problem::{A, B, Index, Indices, OUT, Problem, Role};
use crate::reduce::Reducer;
use crate::task::{Job, Task};

/// A side of this length repays reading the other operand again for each matrix of a batch.
const LONG_SIDE: usize = 64;
/// An operand of up to this many elements stays in the first-level cache, so rereading it costs little.
const RESIDENT: usize = 1024;
/// Up to this many matrices, a call of the kernel for each costs less than packing.
const FEW_MATRICES: usize = 8;
/// Rows of a result that are shorter than this leave most of a tile of registers idle.
const WIDE_BYTES: usize = 2 * CACHE_LINE;
/// Up to this many uses of each element of the larger operand, a fused product and sum is faster than transposing it.
const FEW_USES: usize = 8;
/// Up to this depth, a gate is faster than the GEMM on one tall matrix with short rows.
const SHALLOW: usize = 8;

pub(crate) fn matmul(inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Box<dyn Task> {
    plan(Problem::of_matmul(inputs[A], inputs[B], output.layout), threads)
}

pub(crate) fn contract(op: Contract<'_>, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Box<dyn Task> {
    plan(Problem::of_contraction(op, inputs[A], inputs[B], output.layout), threads)
}

fn plan(problem: Problem, threads: usize) -> Box<dyn Task> {
    match choose(problem, threads) {
        Choice::Whole(problem) => Box::new(Whole::new(problem, threads)),
        Choice::Boxes(problem) => Box::new(Boxes::new(problem, threads)),
        Choice::Planned(task) => task,
    }
}

/// A method, and what it is to be applied to. Which one it is does not depend on the number of threads.
enum Choice {
    Whole(Problem),
    Boxes(Problem),
    /// One that had to be planned to find out whether it applies.
    Planned(Box<dyn Task>),
}

fn choose(mut problem: Problem, threads: usize) -> Choice {
    if problem.len(Role::Depth) == 0 {
        problem.summed = Indices::from_slice(&[Index { len: 0, ..Index::UNIT }]);
        return Choice::Whole(problem);
    }
    if let Some(reducer) = product_and_sum(&problem, threads) {
        return Choice::Planned(Box::new(reducer));
    }
    let is_whole = Whole::suits(&problem);
    if (!is_whole || is_narrow(&problem))
        && let Some(gated) = Gated::plan(&problem, threads)
    {
        return Choice::Planned(Box::new(gated));
    }
    if is_whole { Choice::Whole(problem) } else { Choice::Boxes(problem) }
}

/// Whether the rows of the result leave so much of the GEMM's tiles idle that a gate does better.
fn is_narrow(problem: &Problem) -> bool {
    let (dtype, columns) = (problem.dtype, problem.kept.last().map_or(1, |columns| columns.len));
    // One tall matrix keeps the tiles busier than a batch does, and a gate pays a permutation for each step.
    let is_one_matrix = problem.kept.len() == 2;
    columns * dtype.size() < WIDE_BYTES
        && (!is_one_matrix
            || (problem.len(Role::Depth) <= SHALLOW
                && (dtype != dtype.real() || columns * dtype.size() < CACHE_LINE / 2)))
}

/// A problem with one summed axis, whose result ends in the rows and columns of a matrix product.
struct Whole {
    gemm: Gemm,
    /// Whether the operands change places.
    swaps: bool,
    /// The length of the product's rows.
    columns: usize,
}

impl Whole {
    /// The batch, the rows and the columns, given that the result's last axis is not one of rows unless it is alone.
    fn sides(problem: &Problem) -> (&[Index], Index, Index) {
        let mut batch = &problem.kept[..];
        let [n, m] = [Role::Columns, Role::Rows].map(|role| match batch.split_last() {
            Some((&last, rest)) if last.role() == role => {
                batch = rest;
                last
            }
            _ => Index::UNIT,
        });
        (batch, m, n)
    }

    fn oriented(problem: Problem) -> (Problem, bool) {
        let swaps = matches!(problem.kept[..], [.., m, n] if (m.role(), n.role()) == (Role::Columns, Role::Rows));
        (if swaps { problem.swapped() } else { problem }, swaps)
    }

    fn suits(problem: &Problem) -> bool {
        let (problem, _) = Whole::oriented(problem.clone());
        let (batch, m, n) = Whole::sides(&problem);
        let is_ample = |side: Index, role, other: Index| {
            let is_resident = other.len.saturating_mul(problem.len(Role::Depth)) <= RESIDENT;
            side.len >= problem.len(role).min(LONG_SIDE)
                || (is_resident && side.len * problem.dtype.size() >= CACHE_LINE)
        };
        let matrices: usize = batch.iter().map(|index| index.len).product();
        let is_slight =
            matrices <= FEW_MATRICES && (m.len + n.len).saturating_mul(problem.len(Role::Depth)) <= RESIDENT;
        let is_interleaved = [A, B].into_iter().any(|operand| problem.densest(operand) == Some(Role::Batch))
            && problem.len(Role::Depth) > 1;
        problem.summed.len() <= 1
            && (is_slight || (!is_interleaved && is_ample(m, Role::Rows, n) && is_ample(n, Role::Columns, m)))
    }

    fn new(problem: Problem, threads: usize) -> Whole {
        let (problem, swaps) = Whole::oriented(problem);
        let (batch, m, n) = Whole::sides(&problem);
        let both = |index: &Index| Axis { len: index.len, strides: [index.strides[A], index.strides[B]] };
        let one = |index: Index, operand: usize| Axis { len: index.len, strides: [index.strides[operand]] };
        let (batch, k): (PerAxis<_>, _) = (batch.iter().map(both).collect(), problem.summed.first());
        let k = both(k.unwrap_or(&Index::UNIT));
        let product = Product { dtype: problem.dtype, batch: &batch, m: one(m, A), n: one(n, B), k };
        Whole { gemm: Gemm::new(&product, threads), swaps, columns: n.len }
    }
}

impl Task for Whole {
    fn scratch_bytes(&self) -> usize {
        self.gemm.scratch_bytes()
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let (a, b) = (inputs[usize::from(self.swaps)], inputs[usize::from(!self.swaps)]);
        // SAFETY: the operands are those that the problem describes, and the output is contiguous.
        unsafe { self.gemm.run(a.get(), b.get(), outputs[0].get(), scratch.get(), pool) };
        Ok(())
    }
}

/// A reduction whose vectors run along the densest axis, if that is a batch and the matrices are small or thin, or if
/// these are dot products that are not runs in memory.
fn product_and_sum(problem: &Problem, threads: usize) -> Option<Reducer> {
    let (dtype, lead) = (problem.dtype, problem.larger(A, B));
    let (m, n) = (problem.len(Role::Rows), problem.len(Role::Columns));
    let is_across = problem.densest(lead) == Some(Role::Batch) && problem.densest(OUT) == Some(Role::Batch);
    let is_run = |index: &Index| index.strides == [1, 1, 0] && index.len * dtype.size() >= CACHE_LINE;
    let is_dot = m.max(n) == 1 && !matches!(&problem.summed[..], [only] if is_run(only));
    let has_few_uses = if lead == A { n } else { m } <= FEW_USES;
    if problem.summed.is_empty() || Reduction::Sum.accumulator(dtype) != dtype || !(is_dot || is_across && has_few_uses)
    {
        return None;
    }
    // The result keeps its order, and each summed axis goes where the larger operand has it.
    let mut space = problem.kept.clone();
    for &index in &problem.summed {
        let is_outside = |other: &Index| other.strides[lead] != 0 && other.step(lead) >= index.step(lead);
        space.insert(space.iter().rposition(is_outside).map_or(0, |place| place + 1), index);
    }
    let name = Reduction::Sum.name();
    let shape: PerAxis<_> = space.iter().map(|index| index.len).collect();
    let layout = |operand: usize| {
        Layout::spanning(name, &shape, &space.iter().map(|index| index.strides[operand]).collect::<PerAxis<_>>()).ok()
    };
    let mut program = Program::default();
    let factors = [program.input(dtype), program.input(dtype)];
    let product = program.apply(ElementOp::Binary(BinaryOp::Multiply), &factors).ok()?;
    program.output(product, Layout::contiguous(name, &shape).ok()?);
    let summed = (0..space.len()).filter(|&axis| space[axis].role() == Role::Depth);
    let axes = AxisSet::of(name, summed, space.len()).ok()?;
    let reduce = Reduce { reduction: Reduction::Sum, axes, keepdims: false, producer: Some(&program) };
    Reducer::new(&reduce, &[layout(A)?, layout(B)?].each_ref().map(|layout| Spec { dtype, layout }), threads).ok()
}
