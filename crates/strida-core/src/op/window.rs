//! Convolution and pooling, as data.

use super::{Inferred, Rule};
use crate::{Result, Spec};

/// Convolution and pooling.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Window {}

impl Rule for Window {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn infer(&self, _: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *self {}
    }
}
