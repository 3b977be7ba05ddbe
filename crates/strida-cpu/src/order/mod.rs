//! Sorting, selecting and searching.

use strida_core::op::order::Order;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(op: Order, _inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Result<Box<dyn Task>> {
    match op {}
}
