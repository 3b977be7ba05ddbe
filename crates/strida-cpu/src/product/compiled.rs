//! Matrix products with packed weights or an epilogue.

use strida_core::Spec;
use strida_core::op::Product;

use crate::task::Task;

pub(crate) fn packed_bytes(_: Spec<'_>, _: Spec<'_>) -> Option<usize> {
    None
}

pub(crate) fn overrides(_: &Product, _: &[Spec<'_>]) -> bool {
    false
}

pub(crate) fn pack(_: Spec<'_>, _: usize) -> Box<dyn Task> {
    unreachable!("nothing is packed")
}

pub(crate) fn plan(_: &Product, _: &[Spec<'_>], _: Spec<'_>, _: usize) -> Box<dyn Task> {
    unreachable!("no product is overridden")
}
