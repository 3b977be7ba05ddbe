//! Decompositions and solves: the choice between [`stacks`] of small matrices and one matrix at a time.

mod dense;
mod stacks;

use strida_core::op::linalg::Linalg;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(op: Linalg, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(stacks::plan(op, inputs, outputs, threads).unwrap_or_else(|| dense::plan(op, inputs, outputs, threads)))
}
