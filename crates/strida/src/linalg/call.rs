//! What surrounds every routine: operands go to a dtype that the kernels take, results come back rounded once, and an
//! error names the function and the operands that the caller knows.

use std::borrow::Cow;

use strida_core::op::Op;
use strida_core::op::linalg::{Linalg, Vectors};
use strida_core::{DType, Error, Kind, Result};

use crate::Tensor;

/// One tensor, or an array of them.
pub(super) trait Results {
    fn tensors(&mut self) -> &mut [Tensor];
}

impl Results for Tensor {
    fn tensors(&mut self) -> &mut [Tensor] {
        std::slice::from_mut(self)
    }
}

impl<const N: usize> Results for [Tensor; N] {
    fn tensors(&mut self) -> &mut [Tensor] {
        self
    }
}

/// Runs `job` on behalf of the function `name`, with `operands` in one of `f32`, `f64`, `c64` and `c128`.
#[inline(always)]
pub(super) fn call<const N: usize, T: Results>(
    name: &'static str,
    operands: [&Tensor; N],
    job: impl Fn([&Tensor; N]) -> Result<T>,
) -> Result<T> {
    let dtype = operands[0].dtype;
    let is_ready = dtype == dtype.inexact().compute() && operands.iter().all(|operand| operand.dtype == dtype);
    if is_ready { job(operands) } else { convert_and_call(operands, &job) }
        .map_err(|error| blame(error, name, &operands))
}

/// Like [`call`], for a `job` that only adds and multiplies, so that integers can stay as they are.
pub(super) fn call_exact<const N: usize>(
    name: &'static str,
    operands: [&Tensor; N],
    job: impl Fn([&Tensor; N]) -> Result<Tensor>,
) -> Result<Tensor> {
    if operands.iter().any(|operand| operand.dtype.kind() >= Kind::Float) {
        return call(name, operands, job);
    }
    job(operands).map_err(|error| blame(error, name, &operands))
}

#[inline(never)]
fn convert_and_call<const N: usize, T: Results>(
    operands: [&Tensor; N],
    job: &dyn Fn([&Tensor; N]) -> Result<T>,
) -> Result<T> {
    let dtype = DType::promote_all(operands.iter().map(|operand| operand.dtype)).map_or(DType::F64, DType::inexact);
    let mut converted = operands.map(Cow::Borrowed);
    for operand in &mut converted {
        *operand = Cow::Owned(operand.cast(dtype.compute())?);
    }
    let mut results = job(converted.each_ref().map(|operand| &**operand))?;
    for result in results.tensors().iter_mut().filter(|result| result.dtype == dtype.compute()) {
        *result = result.cast(dtype)?;
    }
    Ok(results)
}

/// Attributes `error` to the function `name` and its `operands`.
#[cold]
pub(super) fn blame(error: Error, name: &'static str, operands: &[&Tensor]) -> Error {
    error.during(name).with(operands.iter().map(|operand| operand.spec()))
}

impl Tensor {
    /// The one result of `op` on this tensor. Its derivative needs the vectors that `op` may leave out.
    #[inline]
    pub(super) fn linalg(&self, op: Linalg) -> Result<Tensor> {
        match (self.is_tracked(), op) {
            (true, Linalg::Qr(_)) => self.factors(Linalg::Qr(Vectors::Thin)).map(|[_, r]| r),
            (true, Linalg::Svd(_)) => self.factors(Linalg::Svd(Vectors::Thin)).map(|[_, s, _]| s),
            (true, Linalg::Eigh { triangle, .. }) => {
                self.factors(Linalg::Eigh { triangle, vectors: true }).map(|[w, _]| w)
            }
            (true, Linalg::Eig { .. }) => self.factors(Linalg::Eig { vectors: true }).map(|[w, _]| w),
            _ => Tensor::apply(&Op::Linalg(op), &[self]),
        }
    }

    /// The `N` results of `op` on this tensor.
    pub(super) fn factors<const N: usize>(&self, op: Linalg) -> Result<[Tensor; N]> {
        Tensor::apply_all(&Op::Linalg(op), &[self])
    }
}
