//! Random numbers, as data.

use super::{Inferred, Rule};
use crate::{Result, Spec};

/// Random numbers.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Random {}

impl Rule for Random {
    fn name(&self) -> &'static str {
        match *self {}
    }

    fn infer(&self, _: &[Spec<'_>], _: usize) -> Result<Inferred> {
        match *self {}
    }
}
