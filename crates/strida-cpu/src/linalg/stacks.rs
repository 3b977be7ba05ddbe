//! Small matrices, one in each lane of a vector.

use strida_core::Spec;
use strida_core::op::linalg::Linalg;

use crate::task::Task;

/// A task, if the matrices are small enough.
pub(super) fn plan(_op: Linalg, _inputs: &[Spec<'_>], _outputs: &[Spec<'_>], _threads: usize) -> Option<Box<dyn Task>> {
    None
}
