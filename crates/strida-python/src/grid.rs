//! Evenly spaced points, grids of coordinates, and differences between neighbours.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Arg, Buffer, DType, Diff, Endpoint, GridOrder, Tensor};

use crate::arguments::{check_room_for, choose, count};
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::{ArrayLike, operand_for};
use crate::runtime::Device;
use crate::{add_functions, number};

/// `num` evenly spaced points from `start` to `stop`. Without `endpoint`, they end one step short of `stop`.
///
/// They are computed in double precision and rounded once, downwards for an integer `dtype`.
#[pyfunction(signature = (start, stop, /, num=50, *, dtype=None, device=None, endpoint=true))]
fn linspace(
    start: &Bound<'_, PyAny>,
    stop: &Bound<'_, PyAny>,
    num: isize,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
    endpoint: bool,
) -> Result<Py<Array>> {
    const NAME: &str = "linspace";
    let (py, len) = (start.py(), count(NAME, "num", num)?);
    let device = Device::or_of(device, &[Some(start), Some(stop)]);
    let (start, stop) = (number::required(NAME, start, true)?, number::required(NAME, stop, true)?);
    let dtype = DTypeLike::or(dtype, start.promote(stop.promote(DType::F64)));
    let endpoint = if endpoint { Endpoint::Included } else { Endpoint::Excluded };
    Device::run(device, || Array::compute(py, Work(len), || Tensor::linspace(start, stop, len, endpoint, dtype)))
}

/// For each vector, a new array that repeats it over the grid that they all span.
///
/// With "ij", vector `i` runs along axis `i`. With "xy", the first two are exchanged.
#[pyfunction(signature = (*arrays, indexing="xy"))]
fn meshgrid<'py>(arrays: &Bound<'py, PyTuple>, indexing: &str) -> Result<Bound<'py, PyTuple>> {
    let order = choose("meshgrid", "indexing", indexing, [("xy", GridOrder::Cartesian), ("ij", GridOrder::Matrix)])?;
    check_room_for("meshgrid", arrays.len())?;
    let vectors: Vec<_> = arrays.extract::<Vec<ArrayLike<'_>>>()?.iter().map(|vector| vector.read()).collect();
    let job = || strida::meshgrid(&vectors, order)?.into_iter().map(|view| Buffer::new(view.contiguous()?)).collect();
    let work = vectors.iter().map(Work::reading).fold(Work(1), Work::times);
    let grid: strida::Result<Vec<_>> = work.run(arrays.py(), job);
    Ok(PyTuple::new(arrays.py(), grid?.into_iter().map(Array))?)
}

/// Each element less the one before it along `axis`, `n` times over. For bools, whether they differ.
///
/// `prepend` and `append` are first joined to the ends of the axis. A number stands for one slice of it.
#[pyfunction(signature = (x, /, n=1, axis=-1, *, prepend=None, append=None))]
#[pyo3(text_signature = "(x, /, n=1, axis=-1, *, prepend=None, append=None)")]
fn diff(
    py: Python<'_>,
    x: ArrayLike<'_>,
    n: isize,
    axis: isize,
    prepend: Option<&Bound<'_, PyAny>>,
    append: Option<&Bound<'_, PyAny>>,
) -> Result<Py<Array>> {
    let (x, order, [first, last]) = (x.read(), count("diff", "n", n)?, &mut [None, None]);
    let prepend = prepend.map(|values| operand_for(values, first, &x, x.dtype())).transpose()?;
    let append = append.map(|values| operand_for(values, last, &x, x.dtype())).transpose()?;
    let parts = [prepend, Some(Arg::Tensor(&x)), append].into_iter().flatten();
    let work = parts.map(|part| Work::combining([part])).fold(Work(0), Work::max).times(Work(order.max(1)));
    Array::compute(py, work, || x.diff(Diff { axis, order, prepend, append }))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; diff, linspace, meshgrid);
    Ok(())
}
