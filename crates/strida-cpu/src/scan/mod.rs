//! Running reductions.

use strida_core::op::scan::Scan;
use strida_core::{Result, Spec};

use crate::task::Task;

pub(crate) fn plan(op: Scan, _inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Result<Box<dyn Task>> {
    match op {}
}
