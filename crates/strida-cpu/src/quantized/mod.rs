//! Quantised values.

use strida_core::op::quantized::Quantized;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(
    op: &Quantized,
    _inputs: &[Spec<'_>],
    _outputs: &[Spec<'_>],
    _threads: usize,
) -> Result<Box<dyn Task>> {
    match *op {}
}
