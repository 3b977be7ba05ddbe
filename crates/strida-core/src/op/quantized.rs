//! Quantised values, as data.

use super::{Inferred, Rule};
use crate::{Result, Spec};

/// Quantised values.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Quantized {}

impl Rule for Quantized {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn infer(&self, _: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *self {}
    }
}
