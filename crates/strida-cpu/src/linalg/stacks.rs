//! Small matrices, one in each lane of a vector: which operations `strida-stacks` takes, and its threads.

use std::mem::MaybeUninit;
use std::sync::Mutex;

use strida_core::op::linalg::{Linalg, Side, Transpose, Triangle, Vectors};
use strida_core::{Kind, Layout, PerAxis, Result, Spec};
use strida_stacks::{self as stacks, Failure, MAX_SIDE, Program, Routine, Stack, Triangular, Worker};
use strida_threads::piece;

use crate::task::{Job, Scratch, Split, Task};

/// The most elements in a matrix, or in the right-hand sides of one. More fall out of the second-level cache.
const MAX_ELEMENTS: usize = 3000;
/// The elements of right-hand sides that cost a group as much as a whole matrix costs by itself.
const SIDE_ELEMENTS: f64 = 200.0;
/// How much larger a complex matrix counts than a real one with the same sides.
const COMPLEX_SIZE: f64 = 1.28;
/// The picoseconds of work in a run of groups. Each run ends with a slower store, but longer ones balance worse.
const RUN_COST: usize = 3_000_000;
/// The largest workspace that goes on the stack, which saves a small call from allocating.
const STACK_BYTES: usize = 16 << 10;

#[repr(C, align(64))]
struct Local([u8; STACK_BYTES]);

/// A task, if the matrices are small enough.
pub(super) fn plan(op: Linalg, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Option<Box<dyn Task>> {
    // A solve's batch is that of its result, to which both operands broadcast.
    let batched = if inputs.len() == 2 { outputs[0].layout } else { inputs[0].layout };
    let (routine, dtype) = (routine(op).filter(|_| suits(op, inputs[0], batched))?, inputs[0].dtype);
    let batch = PerAxis::from_slice(&batched.shape()[..batched.rank() - 2]);
    let (a, b) = (stack(inputs[0].layout, &batch), inputs.get(1).map(|b| stack(b.layout, &batch)));
    let program = stacks::plan(routine, dtype, &a, b.as_ref());
    let run_len = RUN_COST.div_ceil(program.group_cost());
    let split = Split::new(program.groups().div_ceil(run_len), run_len * program.group_cost(), threads);
    let mut workspace = Scratch::default();
    workspace.reserve(program.workspace_bytes());
    Some(Box::new(Stacks { op, batch, program, run_len, split, workspace_bytes: workspace.bytes }))
}

fn routine(op: Linalg) -> Option<Routine> {
    Some(match op {
        Linalg::Cholesky(triangle) => Routine::Cholesky { upper: triangle == Triangle::Upper },
        Linalg::TriangularSolve(form) => Routine::Triangular(Triangular {
            upper: form.triangle == Triangle::Upper,
            right: form.side == Side::Right,
            transpose: form.transpose != Transpose::None,
            conjugate: form.transpose == Transpose::Adjoint,
            unit_diagonal: form.unit_diagonal,
        }),
        Linalg::Lu => Routine::Lu,
        Linalg::Determinant => Routine::Determinant,
        Linalg::Solve => Routine::Solve,
        Linalg::Inverse => Routine::Inverse,
        Linalg::Qr(form) => Routine::Qr { vectors: form != Vectors::None, full: form == Vectors::Full },
        Linalg::Svd(form) => Routine::Svd { vectors: form != Vectors::None, full: form == Vectors::Full },
        Linalg::Eigh { triangle, vectors } => Routine::Eigh { upper: triangle == Triangle::Upper, vectors },
        Linalg::Eig { .. } => return None,
    })
}

fn stack(layout: &Layout, batch: &[usize]) -> Stack {
    let axis = |axis: usize| (layout.shape()[axis], layout.strides()[axis]);
    let batch_axis = |(axis, &len)| (len, layout.broadcast_stride(axis, batch.len() + 2));
    let batch = batch.iter().enumerate().map(batch_axis).collect();
    Stack { batch, rows: axis(layout.rank() - 2), columns: axis(layout.rank() - 1) }
}

/// Whether `op` on `a` is quicker in lanes than a matrix at a time. `batched` is a solve's result, and otherwise `a`.
///
/// A group takes as long with one lane filled as with all, so the larger the matrices, the more it must hold. The
/// number of threads has no say, since the two ways round differently.
pub(super) fn suits(op: Linalg, a: Spec<'_>, batched: &Layout) -> bool {
    let (&[.., m, n], &[ref batch @ .., rows, columns]) = (a.layout.shape(), batched.shape()) else { return false };
    if batched.is_empty() || (op == Linalg::Lu && m > MAX_SIDE) {
        return false;
    }
    let long = m.max(n);
    // The measured side at which one real matrix takes as long either way, and the elements that count towards it.
    let (even_side, elements) = match op {
        Linalg::Eig { .. } => return false,
        Linalg::Eigh { .. } => (26.0, m * n),
        Linalg::Cholesky(_) => (22.0, m * n),
        Linalg::Determinant => (17.0, m * n),
        Linalg::Svd(Vectors::Full) => (14.0, long.saturating_mul(long)),
        Linalg::Svd(_) | Linalg::Lu | Linalg::Solve | Linalg::TriangularSolve(_) => (14.0, m * n),
        Linalg::Qr(Vectors::Full) => (11.0, m.saturating_mul(long)),
        Linalg::Qr(_) | Linalg::Inverse => (11.0, m * n),
    };
    let (count, lanes) = (batch.iter().product::<usize>(), stacks::group_len(a.dtype));
    let sides = if matches!(op, Linalg::Solve | Linalg::TriangularSolve(_)) { rows * columns } else { 0 };
    // One matrix spreads its right-hand sides over the lanes.
    let sides = if count == 1 { sides / lanes } else { sides };
    let size = (elements as f64).sqrt() / even_side * if a.dtype.kind() == Kind::Complex { COMPLEX_SIZE } else { 1.0 };
    let (needed, filled) =
        (size * size.sqrt() + sides as f64 / SIDE_ELEMENTS, count as f64 / count.div_ceil(lanes) as f64);
    elements.max(sides) <= MAX_ELEMENTS && needed <= filled
}

struct Stacks {
    op: Linalg,
    batch: PerAxis<usize>,
    program: Program,
    /// The groups in each unit of `split`.
    run_len: usize,
    split: Split,
    workspace_bytes: usize,
}

impl Task for Stacks {
    fn scratch_bytes(&self) -> usize {
        if self.workspace_bytes <= STACK_BYTES { 0 } else { self.split.threads * self.workspace_bytes }
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let earliest = Mutex::new(None);
        self.split.run(pool, |seat, claims| {
            let inputs = [0, 1].map(|index| inputs[index.min(inputs.len() - 1)].get().cast_const());
            let outputs = [0, 1, 2].map(|index| outputs[index.min(outputs.len() - 1)].get());
            let mut local = MaybeUninit::<Local>::uninit();
            let work = match self.scratch_bytes() {
                0 => local.as_mut_ptr().cast(),
                _ => scratch.get().wrapping_add(seat * self.workspace_bytes),
            };
            // SAFETY: the operands are those that were planned for, and the claims and the workspace are this seat's.
            let mut worker = unsafe { Worker::new(&self.program, inputs, outputs, work) };
            // After a failure, only earlier claims can change the error.
            let mut limit = usize::MAX;
            for claim in claims {
                let groups = claim.start * self.run_len..piece(claim.end - 1, self.run_len, self.program.groups()).end;
                if claim.start < limit
                    && let Err(failure) = worker.run(groups)
                {
                    let mut earliest = earliest.lock().expect("nothing panics under the lock");
                    (*earliest, limit) = (Some(failure.min(earliest.unwrap_or(failure))), claim.start);
                }
            }
        });
        let Ok(Some(Failure { matrix, refusal })) = earliest.into_inner() else { return Ok(()) };
        Err(self.op.refuse(refusal, &self.batch, matrix))
    }
}
