//! Decompositions and solves: the choice between [`stacks`] of small matrices and one matrix at a time.

mod dense;
mod stacks;

use strida_core::op::linalg::Linalg;
use strida_core::{Result, Spec};

use crate::task::{Task, no_kernel};

/// Whether there is a kernel for the composite `op`.
pub(crate) fn overrides(op: Linalg, inputs: &[Spec<'_>]) -> bool {
    stacks::suits(op, inputs[0], inputs[0].layout)
}

pub(crate) fn plan(op: Linalg, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    match stacks::plan(op, inputs, outputs, threads) {
        Some(task) => Ok(task),
        None if op == Linalg::Determinant => Err(no_kernel(op.name(), inputs[0])),
        None => Ok(dense::plan(op, inputs, outputs, threads)),
    }
}
