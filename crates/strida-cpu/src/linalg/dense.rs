//! Matrices that are decomposed one at a time.

use strida_core::op::linalg::Linalg;
use strida_core::{Result, Spec};

use crate::task::{Task, no_kernel};

pub(super) fn plan(op: Linalg, inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Result<Box<dyn Task>> {
    Err(no_kernel(op.name(), inputs[0]))
}
