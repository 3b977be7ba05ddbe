//! Fourier transforms.

use strida_core::op::fft::Fft;
use strida_core::{Result, Spec};

use crate::task::{Task, no_kernel};

pub(crate) fn plan(_op: &Fft, input: Spec<'_>, _output: Spec<'_>, _threads: usize) -> Result<Box<dyn Task>> {
    Err(no_kernel("fft", input))
}
