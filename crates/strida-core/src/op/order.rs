//! Sorting, selecting and searching, as data.

use super::{Inferred, Rule};
use crate::{Result, Spec};

/// Sorting, selecting and searching.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Order {}

impl Rule for Order {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn infer(&self, _: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *self {}
    }
}
