//! The composites that work on each row.

use strida_core::op::rows::Rows;
use strida_core::{Result, Spec};

use crate::task::{Task, no_kernel};

pub(crate) fn overrides(_: Rows, _: &[Spec<'_>]) -> bool {
    false
}

pub(crate) fn plan(op: Rows, inputs: &[Spec<'_>], _: &[Spec<'_>], _: usize) -> Result<Box<dyn Task>> {
    Err(no_kernel(strida_core::op::Op::Rows(op).name(), inputs[0]))
}
