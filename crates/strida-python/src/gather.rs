//! The functions that read and update by index.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Arg, Combine, GatherConfig, ScatterConfig, Tensor, Update};
use strida_core::layout::resolve_axis;

use crate::add_functions;
use crate::arguments::{AxisList, Shape};
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::operand::{ArrayLike, integers, operand_for};
use crate::quantized::MaybeQuantized;

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// The slices along `axis` that the integers in `indices` name. With no `axis`, `x` is flattened first.
///
/// The axes of `indices` take that axis's place. Negative indices count from the end, and one out of range is an error.
#[pyfunction(signature = (x, indices, /, axis=None))]
pub(crate) fn take(
    py: Python<'_>,
    x: MaybeQuantized<'_>,
    indices: Object<'_, '_>,
    axis: Option<isize>,
) -> Result<Py<Array>> {
    let x = match x {
        MaybeQuantized::Plain(x) => x,
        MaybeQuantized::Quantized(x) => return x.get().take(py, &integers(indices, x.get().0.context())?, axis),
    };
    let (x, indices, axis) = (x.along(axis)?, integers(indices, &x.home())?, axis.unwrap_or(0));
    Array::compute(py, taking(&x, &indices, axis), || x.take(&indices, axis))
}

/// Reading a slice across `axis` for each index.
fn taking(x: &Tensor, indices: &Tensor, axis: isize) -> Work {
    let len = resolve_axis("take", axis, x.rank()).map_or(1, |axis| x.shape()[axis].max(1));
    Work(Work::reading(x).0 / len).times(Work::reading(indices))
}

/// For each of `indices`, the element at its own place but with that index on `axis`.
///
/// Both arrays have one rank, and their other axes broadcast together.
#[pyfunction(signature = (x, indices, /, axis=-1), text_signature = "(x, indices, /, axis=-1)")]
fn take_along_axis(py: Python<'_>, x: ArrayLike<'_>, indices: Object<'_, '_>, axis: isize) -> Result<Py<Array>> {
    let (x, indices) = (x.read(), integers(indices, &x.home())?);
    Array::compute(py, Work::reading_all([&x, &indices]), || x.take_along_axis(&indices, axis))
}

/// Like `take_along_axis`, but nothing broadcasts: the result has the shape of `indices`, whose other axes may be
/// shorter than those of `x`.
#[pyfunction(signature = (x, indices, /, *, axis))]
fn gather_along(py: Python<'_>, x: ArrayLike<'_>, indices: Object<'_, '_>, axis: isize) -> Result<Py<Array>> {
    let (x, indices) = (x.read(), integers(indices, &x.home())?);
    Array::compute(py, Work::reading_all([&x, &indices]), || x.gather_along(&indices, axis))
}

/// A copy of `x` with `updates` applied to the elements that `gather_along` would give.
///
/// `combine` is "set", "add", "multiply", "max" or "min". Of several updates that set one element, the last remains.
/// `unique_indices` promises that there are no such duplicates.
#[pyfunction(signature = (x, indices, updates, /, *, axis, combine="set", unique_indices=false))]
fn scatter_along(
    x: ArrayLike<'_>,
    indices: Object<'_, '_>,
    updates: Object<'_, '_>,
    axis: isize,
    combine: &str,
    unique_indices: bool,
) -> Result<Py<Array>> {
    let update = update("scatter_along", combine, unique_indices)?;
    updated(x, indices, updates, |x, indices, updates| x.scatter_along(indices, updates, axis, update))
}

/// A copy of `x` with `updates` added to the slices that `take` would give. Duplicates all count.
#[pyfunction(signature = (x, indices, updates, /, *, axis=0))]
fn index_add(x: ArrayLike<'_>, indices: Object<'_, '_>, updates: Object<'_, '_>, axis: isize) -> Result<Py<Array>> {
    updated(x, indices, updates, |x, indices, updates| x.index_add(indices, updates, axis))
}

fn updated(
    x: ArrayLike<'_>,
    indices: Object<'_, '_>,
    updates: Object<'_, '_>,
    job: impl FnOnce(&Tensor, &Tensor, Arg<'_>) -> strida::Result<Tensor> + Send,
) -> Result<Py<Array>> {
    let (py, x, indices, mut slot) = (updates.py(), x.read(), integers(indices, &x.home())?, None);
    let updates = operand_for(updates, &mut slot, &x, x.dtype())?;
    let work = Work::reading_all([&x, &indices]).max(Work::combining([updates]));
    Array::compute(py, work, || job(&x, &indices, updates))
}

fn update(operation: &'static str, combine: &str, unique_indices: bool) -> Result<Update> {
    let combine = match combine {
        "set" => Combine::Set,
        "add" => Combine::Add,
        "multiply" => Combine::Multiply,
        "max" => Combine::Max,
        "min" => Combine::Min,
        _ => refuse!(
            Value,
            operation,
            r#"expected `combine` to be "set", "add", "multiply", "max" or "min", not {combine:?}"#
        ),
    };
    Ok(Update { combine, unique_indices })
}

/// StableHLO's gather: the slice at each start in `start_indices`. A start moves to the nearest at which its slice fits.
///
/// The index vectors lie along the last axis unless `index_vector_dim` says otherwise. `indices_are_sorted` changes nothing.
#[pyfunction(signature = (
    x, start_indices, /, *, offset_dims, collapsed_slice_dims, start_index_map, slice_sizes, index_vector_dim=None,
    operand_batching_dims=AxisList::EMPTY, start_indices_batching_dims=AxisList::EMPTY, indices_are_sorted=false
))]
#[pyo3(text_signature = "(x, start_indices, /, *, offset_dims, collapsed_slice_dims, start_index_map, slice_sizes, \
    index_vector_dim=None, operand_batching_dims=(), start_indices_batching_dims=(), indices_are_sorted=False)")]
#[expect(clippy::too_many_arguments, unused_variables, reason = "the keywords are StableHLO's fields")]
fn gather(
    x: ArrayLike<'_>,
    start_indices: Object<'_, '_>,
    offset_dims: AxisList<usize>,
    collapsed_slice_dims: AxisList<usize>,
    start_index_map: AxisList<usize>,
    slice_sizes: Shape,
    index_vector_dim: Option<usize>,
    operand_batching_dims: AxisList<usize>,
    start_indices_batching_dims: AxisList<usize>,
    indices_are_sorted: bool,
) -> Result<Py<Array>> {
    let (py, x, indices) = (start_indices.py(), x.read(), integers(start_indices, &x.home())?);
    let config = GatherConfig {
        offset_dims: offset_dims.items("gather")?,
        collapsed_slice_dims: collapsed_slice_dims.items("gather")?,
        operand_batching_dims: operand_batching_dims.items("gather")?,
        start_indices_batching_dims: start_indices_batching_dims.items("gather")?,
        start_index_map: start_index_map.items("gather")?,
        index_vector_dim: index_vector_dim.unwrap_or(indices.rank().saturating_sub(1)),
        slice_sizes: &slice_sizes,
    };
    let work = Work::filling(&slice_sizes).times(Work::reading(&indices)).max(Work::reading(&x));
    Array::compute(py, work, || x.gather(&indices, config))
}

/// StableHLO's scatter: a copy of `x` with each window of `updates` applied at its start in `scatter_indices`.
///
/// An element that would land outside is dropped. See `gather` and `scatter_along` for the other options.
#[pyfunction(signature = (
    x, scatter_indices, updates, /, *, update_window_dims, inserted_window_dims, scatter_dims_to_operand_dims,
    index_vector_dim=None, input_batching_dims=AxisList::EMPTY, scatter_indices_batching_dims=AxisList::EMPTY,
    combine="set", indices_are_sorted=false, unique_indices=false
))]
#[pyo3(text_signature = "(x, scatter_indices, updates, /, *, update_window_dims, inserted_window_dims, \
    scatter_dims_to_operand_dims, index_vector_dim=None, input_batching_dims=(), scatter_indices_batching_dims=(), \
    combine='set', indices_are_sorted=False, unique_indices=False)")]
#[expect(clippy::too_many_arguments, unused_variables, reason = "the keywords are StableHLO's fields")]
fn scatter(
    x: ArrayLike<'_>,
    scatter_indices: Object<'_, '_>,
    updates: ArrayLike<'_>,
    update_window_dims: AxisList<usize>,
    inserted_window_dims: AxisList<usize>,
    scatter_dims_to_operand_dims: AxisList<usize>,
    index_vector_dim: Option<usize>,
    input_batching_dims: AxisList<usize>,
    scatter_indices_batching_dims: AxisList<usize>,
    combine: &str,
    indices_are_sorted: bool,
    unique_indices: bool,
) -> Result<Py<Array>> {
    let (py, x, indices, updates) =
        (scatter_indices.py(), x.read(), integers(scatter_indices, &x.home())?, updates.read());
    let config = ScatterConfig {
        update_window_dims: update_window_dims.items("scatter")?,
        inserted_window_dims: inserted_window_dims.items("scatter")?,
        input_batching_dims: input_batching_dims.items("scatter")?,
        scatter_indices_batching_dims: scatter_indices_batching_dims.items("scatter")?,
        scatter_dims_to_operand_dims: scatter_dims_to_operand_dims.items("scatter")?,
        index_vector_dim: index_vector_dim.unwrap_or(indices.rank().saturating_sub(1)),
    };
    let update = update("scatter", combine, unique_indices)?;
    Array::compute(py, Work::reading_all([&x, &indices, &updates]), || x.scatter(&indices, &updates, config, update))
}

/// The slice of `sizes` at `starts`. A start moves to the nearest at which the slice fits.
#[pyfunction(signature = (x, starts, sizes, /))]
fn dynamic_slice(py: Python<'_>, x: ArrayLike<'_>, starts: Object<'_, '_>, sizes: Shape) -> Result<Py<Array>> {
    let starts = integers(starts, &x.home())?;
    x.map(py, |x| x.dynamic_slice(&starts, &*sizes))
}

/// A copy of `x` with `update` in place of the `dynamic_slice` of its shape.
#[pyfunction(signature = (x, update, starts, /))]
fn dynamic_update_slice(x: ArrayLike<'_>, update: ArrayLike<'_>, starts: Object<'_, '_>) -> Result<Py<Array>> {
    let (py, x, update, starts) = (starts.py(), x.read(), update.read(), integers(starts, &x.home())?);
    Array::compute(py, Work::reading_all([&x, &update]), || x.dynamic_update_slice(&update, &starts))
}

/// The coordinates of the elements that are not zero, in row-major order: an array for each axis.
#[pyfunction(signature = (x, /))]
pub(crate) fn nonzero<'py>(py: Python<'py>, x: ArrayLike<'py>) -> Result<Bound<'py, PyTuple>> {
    if x.ndim() == 0 {
        refuse!(Shape, "nonzero", "expected at least one axis");
    }
    Ok(PyTuple::new(py, x.map(py, Tensor::nonzero)?.get().views(|layout| layout.unstack(0))?)?)
}

/// The slices along `axis` at which `condition`, a vector of that axis's length, is not zero.
///
/// With no `axis`, `x` is flattened first.
#[pyfunction(signature = (condition, x, /, axis=None))]
fn compress(py: Python<'_>, condition: ArrayLike<'_>, x: ArrayLike<'_>, axis: Option<isize>) -> Result<Py<Array>> {
    let (x, mask) = (x.along(axis)?, condition.read());
    Array::compute(py, Work::reading_all([&x, &mask]), || x.compress(&mask, axis.unwrap_or(0)))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; compress, dynamic_slice, dynamic_update_slice, gather, gather_along, index_add, nonzero);
    add_functions!(module; scatter, scatter_along, take, take_along_axis);
    Ok(())
}
