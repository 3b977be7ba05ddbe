//! Convolution and pooling.

use strida_core::op::window::Window;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(op: &Window, _inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Result<Box<dyn Task>> {
    match *op {}
}

pub(crate) fn overrides(op: &Window, _inputs: &[Spec<'_>]) -> bool {
    match *op {}
}
