//! The shape rule of Fourier transforms.

use super::{Inferred, Rule, operands};
use crate::{Layout, Result, Spec};

/// A discrete Fourier transform.
#[derive(Clone, Debug, Hash)]
pub struct Fft {}

impl Rule for Fft {
    fn name(&self) -> &'static str {
        "fft"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let [x] = operands(self.name(), inputs)?;
        Ok(Inferred { dtype: x.dtype, layout: Layout::contiguous(self.name(), x.layout.shape())? })
    }
}
