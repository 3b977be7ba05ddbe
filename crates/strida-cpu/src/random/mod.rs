//! Random numbers.

use strida_core::op::random::Random;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(op: &Random, _inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Result<Box<dyn Task>> {
    match *op {}
}
