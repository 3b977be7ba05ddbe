//! Running reductions, as data.

use super::{Inferred, Rule};
use crate::{Result, Spec};

/// Running reductions.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Scan {}

impl Rule for Scan {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn infer(&self, _: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *self {}
    }
}
