//! Matrices that are decomposed one at a time. Threads share the matrices of a batch, or the work on each large one.
//!
//! A solve visits each distinct matrix once, with all the right-hand sides that it is broadcast to.

use std::sync::{Mutex, PoisonError};

use smallvec::SmallVec;
use strida_core::op::linalg::{Linalg, Refusal, Side, Transpose, Triangle, Vectors};
use strida_core::{PerAxis, Result, Spec};
use strida_linalg::{Basis, Form, Operands, Problem, Routine, Sides, Strided};

use crate::axes::{Axes, Axis, merge, offset, volume};
use crate::task::{Address, Job, Split, Task};

/// The picoseconds that a matrix takes at least, and for each multiply-add of a product with its shape.
const COSTS: (usize, usize) = (500_000, 100);
/// From this many such multiply-adds, one matrix can keep two threads busy. Below it, results do not depend on threads.
const SHARED_WORK: usize = 64 * 64 * 64;
/// A narrower matrix counts as this wide, since its time goes on moving elements.
const LEAST_WIDTH: usize = 8;

/// The operands that a batch axis has a stride for. Without a solve, `b` and `x` stand in for nothing.
const A: usize = 0;
const B: usize = 1;
const X: usize = 2;
/// The stride that counts matrices in the order of the whole batch.
const NUMBER: usize = 3;

struct Dense {
    op: Linalg,
    problem: Problem,
    batch: PerAxis<usize>,
    /// The batch axes along which the matrix changes.
    matrices: Axes,
    /// Those along which only a right-hand side does.
    sides: Axes,
    /// The steps within `a`, `b` and `x`, as the routine sees them.
    strides: [[isize; 2]; 3],
    side_columns: usize,
    /// The size of each result for one matrix.
    result_bytes: SmallVec<[usize; 3]>,
    split: Split,
    seat_bytes: usize,
}

pub(super) fn plan(op: Linalg, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Box<dyn Task> {
    let (a, solves) = (inputs[0].layout, inputs.len() == 2);
    let layouts = if solves { [a, inputs[1].layout, outputs[0].layout] } else { [a; 3] };
    let (shape, rank) = (layouts[X].shape(), layouts[X].shape().len() - 2);
    let axes = (0..rank).map(|axis| {
        let mut found = Axis::of(shape, axis, layouts.into_iter());
        found.strides.push(shape[axis + 1..rank].iter().product::<usize>() as isize);
        found
    });
    let is_shared = |axis: &Axis| solves && axis.strides[A] == 0;
    let (matrices, sides) = (merge(axes.clone().filter(|axis| !is_shared(axis))), merge(axes.filter(is_shared)));

    let mut strides = layouts.map(|layout| *layout.strides().last_chunk().expect("operands are matrices"));
    let [rows, columns] = *a.shape().last_chunk().expect("operands are matrices");
    let is_right = matches!(op, Linalg::TriangularSolve(form) if form.side == Side::Right);
    let side_columns = if solves { shape[rank + usize::from(!is_right)] } else { 0 };
    let all_sides = side_columns * volume(&sides);
    let routine = routine(op, all_sides, &mut strides);

    let count = volume(&matrices);
    let width = rows.min(columns).max(LEAST_WIDTH).saturating_add(all_sides);
    let work = rows.saturating_mul(columns).saturating_mul(width);
    let split = Split::new(count, work.saturating_mul(COSTS.1).saturating_add(COSTS.0), threads);
    // A few large matrices would leave threads idle if each took its own.
    let inner_threads = threads.min(work / SHARED_WORK * 2);
    let (split, threads) = if inner_threads > count { (Split::new(count, 1, 1), inner_threads) } else { (split, 1) };
    let problem = Problem { routine, dtype: inputs[0].dtype, rows, columns, threads };
    Box::new(Dense {
        op,
        problem,
        batch: PerAxis::from_slice(&shape[..rank]),
        matrices,
        sides,
        strides,
        side_columns,
        result_bytes: outputs
            .iter()
            .map(|out| (out.layout.len() / count.max(1)).saturating_mul(out.dtype.size()))
            .collect(),
        split,
        seat_bytes: problem.scratch_bytes(),
    })
}

/// The routine for `op`. A triangular system becomes one with the matrix on the left, by transposing `strides`.
fn routine(op: Linalg, sides: usize, strides: &mut [[isize; 2]; 3]) -> Routine {
    let basis = |vectors| match vectors {
        Vectors::None => None,
        Vectors::Thin => Some(Basis::Thin),
        Vectors::Full => Some(Basis::Full),
    };
    match op {
        Linalg::Cholesky(triangle) => Routine::Cholesky { upper: triangle == Triangle::Upper },
        Linalg::TriangularSolve(form) => {
            let is_right = form.side == Side::Right;
            let transposes = (form.transpose != Transpose::None) != is_right;
            for (strides, swaps) in strides.iter_mut().zip([transposes, is_right, is_right]) {
                strides.rotate_left(usize::from(swaps));
            }
            let (upper, conjugate) =
                ((form.triangle == Triangle::Upper) != transposes, form.transpose == Transpose::Adjoint);
            Routine::TriangularSolve { form: Form { upper, conjugate, unit_diagonal: form.unit_diagonal }, sides }
        }
        Linalg::Lu => Routine::Lu,
        Linalg::Solve => Routine::Solve { sides },
        Linalg::Inverse => Routine::Inverse,
        Linalg::Determinant => unreachable!("only stacks have a kernel for it"),
        Linalg::Qr(vectors) => Routine::Qr(basis(vectors)),
        Linalg::Svd(vectors) => Routine::Svd(basis(vectors)),
        Linalg::Eigh { triangle, vectors } => Routine::Eigh { upper: triangle == Triangle::Upper, vectors },
        Linalg::Eig { vectors } => Routine::Eig { vectors },
    }
}

impl Dense {
    /// Runs the routine on the `index`th distinct matrix.
    ///
    /// # Safety
    ///
    /// As for [`Task::run`], and no other thread has this index or this seat.
    unsafe fn run_one(&self, job: Job<'_>, seat: usize, index: usize) -> std::result::Result<(), Refusal> {
        let place = |operand: usize, origin: Address, side: usize| {
            let elements = offset(&self.matrices, operand, index) + offset(&self.sides, operand, side);
            let start = origin.get().wrapping_offset(elements.wrapping_mul(self.problem.dtype.size() as isize));
            Strided { start, strides: self.strides[operand] }
        };
        let at = |side| [place(B, job.inputs[1], side), place(X, job.outputs[0], side)];
        let results =
            job.outputs.iter().zip(&self.result_bytes).map(|(start, bytes)| start.get().wrapping_add(index * bytes));
        let results: SmallVec<[_; 3]> = results.collect();
        let operands = Operands {
            a: place(A, job.inputs[0], 0),
            results: &results,
            sides: Sides { columns: self.side_columns, at: &at },
        };
        // SAFETY: the problem was planned for these operands, and each matrix has its own part of the results.
        unsafe { self.problem.run(&operands, job.scratch.get().add(seat * self.seat_bytes), job.pool) }
    }
}

impl Task for Dense {
    fn scratch_bytes(&self) -> usize {
        self.seat_bytes.saturating_mul(self.split.threads)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        // Only matrices after the earliest failure so far are skipped, so the one that is reported is the earliest of
        // all.
        let earliest = Mutex::new(None);
        let earliest = || earliest.lock().unwrap_or_else(PoisonError::into_inner);
        self.split.run(job.pool, |seat, claims| {
            let is_wanted = |index: &usize| earliest().is_none_or(|(failed, _)| *index < failed);
            for index in claims.flatten().filter(is_wanted) {
                // SAFETY: the caller's conditions are passed on, and seats and claims are distinct.
                if let Err(refusal) = unsafe { self.run_one(job, seat, index) } {
                    let mut earliest = earliest();
                    *earliest = earliest.filter(|&(failed, _)| failed < index).or(Some((index, refusal)));
                }
            }
        });
        let Some((index, refusal)) = *earliest() else { return Ok(()) };
        Err(self.op.refuse(refusal, &self.batch, offset(&self.matrices, NUMBER, index) as usize))
    }
}
