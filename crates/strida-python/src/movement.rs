//! Operations that move elements without changing them.

use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use strida::Tensor;
use strida_core::layout::resolve_axis;

use crate::add_functions;
use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::operand::ArrayLike;

/// The same values, adjacent and in row-major order. If they are so already, the result is `x`.
#[pyfunction(signature = (x, /))]
fn contiguous<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, Array>> {
    if x.layout().is_contiguous() { Ok(x.0) } else { Ok(x.map(py, Tensor::contiguous)?.into_bound(py)) }
}

/// The slices along `axis` that the integers in `indices` name. With no `axis`, `x` is flattened first.
///
/// The axes of `indices` take that axis's place. Negative indices count from the end, and one out of range is an error.
#[pyfunction(signature = (x, indices, /, *, axis=None))]
fn take(py: Python<'_>, x: ArrayLike<'_>, indices: ArrayLike<'_>, axis: Option<isize>) -> Result<Py<Array>> {
    let (x, indices) = (along(&x, axis)?, indices.read());
    let work = Work(Work::reading(&x).0.saturating_mul(Work::reading(&indices).0) / rows(&x, axis));
    Array::compute(py, work, || x.take(&indices, axis.unwrap_or(0)))
}

/// The length of `axis`, or 1 if there is none to divide by.
fn rows(x: &Tensor, axis: Option<isize>) -> usize {
    resolve_axis("take", axis.unwrap_or(0), x.rank()).map_or(1, |axis| x.shape()[axis].max(1))
}

/// Joins arrays along `axis`. If that is None, they are flattened first.
#[pyfunction(signature = (arrays, /, *, axis=Some(0)), text_signature = "(arrays, /, *, axis=0)")]
fn concat(arrays: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<Py<Array>> {
    if !arrays.is_instance_of::<PyTuple>() && !arrays.is_instance_of::<PyList>() {
        refuse!(DType, "concat", "expected a tuple or list of arrays, not {}", type_name(arrays));
    }
    let parts = arrays.try_iter()?.map(|part| along(&part?.extract()?, axis)).collect::<Result<Vec<_>>>()?;
    Array::compute(arrays.py(), Work::reading_all(&parts), || strida::concat(&parts, axis.unwrap_or(0)))
}

/// The values of `x`, flattened if there is no `axis`.
fn along(x: &ArrayLike<'_>, axis: Option<isize>) -> Result<Tensor> {
    Ok(if axis.is_some() { x.read() } else { x.ravel(x.0.py())?.get().read() })
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; concat, contiguous, take);
    Ok(())
}
