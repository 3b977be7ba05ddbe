//! Evenly spaced values, as data.

use super::{Inferred, Rule, operands};
use crate::{Constant, DType, Kind, Layout, Result, Spec, error};

/// `start + i * step` for each `i` below `len`, computed in the constants' dtype, `i64` or `f64`, and then cast.
#[derive(Clone, Copy, Debug, Hash)]
#[expect(missing_docs, reason = "described above")]
pub struct Arange<'a> {
    pub start: &'a Constant,
    pub step: &'a Constant,
    pub len: usize,
    pub dtype: DType,
}

impl Rule for Arange<'_> {
    fn name(&self) -> &'static str {
        "arange"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (Arange { start, step, len, dtype }, []) = (*self, operands("arange", inputs)?);
        if start.dtype() != step.dtype()
            || !matches!(start.dtype(), DType::I64 | DType::F64)
            || dtype.kind() == Kind::Bool
        {
            return Err(error!(DType, "arange", "expected real bounds and a numeric dtype, not {dtype}"));
        }
        Ok(Inferred { dtype, layout: Layout::contiguous("arange", &[len])? })
    }
}
