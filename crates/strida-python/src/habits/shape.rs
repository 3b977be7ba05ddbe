//! NumPy's ways to make, view, join and cut arrays.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Pieces, Tensor, TensorResult};

use super::pair;
use crate::arguments::{Integers, List, count};
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::runtime::Device;
use crate::{add_functions, convert, create, movement, object};

/// `asarray`, but a copy by default, and with new axes in front until there are `ndmin`.
#[pyfunction(signature = (obj, /, dtype=None, *, copy=Some(true), ndmin=0, device=None))]
#[pyo3(text_signature = "(obj, /, dtype=None, *, copy=True, ndmin=0, device=None)")]
fn array<'py>(
    obj: &Bound<'py, PyAny>,
    dtype: Option<DTypeLike>,
    copy: Option<bool>,
    ndmin: isize,
    device: Option<Device>,
) -> Result<Bound<'py, Array>> {
    let (py, x) = (obj.py(), convert::asarray(obj, dtype, device, copy)?);
    let mut missing = x.get().ndim() as isize..ndmin;
    if missing.is_empty() {
        return Ok(x);
    }
    let view = x.get().viewed(py, "array", |layout| missing.try_fold(layout.clone(), |layout, _| layout.unsqueeze(0)));
    Ok(view?.into_bound(py))
}

/// `asarray`, with at least one axis, and with the elements adjacent and in row-major order.
#[pyfunction(signature = (obj, /, dtype=None))]
fn ascontiguousarray<'py>(obj: &Bound<'py, PyAny>, dtype: Option<DTypeLike>) -> Result<Bound<'py, Array>> {
    movement::contiguous(obj.py(), ArrayLike(array(obj, dtype, None, 1, None)?))
}

/// The same values in memory of their own.
#[pyfunction(signature = (x, /))]
fn copy(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.copy(py)
}

/// The square matrix of zeros with ones on its diagonal.
#[pyfunction(signature = (n, /, dtype=None, *, device=None))]
fn identity(py: Python<'_>, n: isize, dtype: Option<DTypeLike>, device: Option<Device>) -> Result<Py<Array>> {
    create::eye(py, n, None, 0, dtype, device)
}

/// The length of each axis.
#[pyfunction(signature = (x, /))]
fn shape<'py>(py: Python<'py>, x: ArrayLike<'py>) -> PyResult<Bound<'py, PyTuple>> {
    x.shape(py)
}

/// The number of axes.
#[pyfunction(signature = (x, /))]
fn ndim(x: ArrayLike<'_>) -> usize {
    x.ndim()
}

/// The number of elements, or of those along `axis`.
#[pyfunction(signature = (x, /, axis=None))]
fn size(x: ArrayLike<'_>, axis: Option<Integers>) -> Result<usize> {
    let axes = strida_core::layout::AxisSet::resolve("size", &Integers::or_all(axis, x.ndim()), x.ndim())?;
    Ok(axes.count(x.layout().shape()))
}

/// The view whose axis `i` is axis `axes[i]`. With no `axes`, their order is reversed.
#[pyfunction(signature = (x, /, axes=None))]
fn transpose(py: Python<'_>, x: ArrayLike<'_>, axes: Option<Integers>) -> Result<Py<Array>> {
    x.viewed(py, "transpose", |layout| axes.map_or_else(|| Ok(layout.transpose()), |axes| layout.permute(&axes)))
}

/// The view with two axes exchanged.
#[pyfunction(signature = (x, axis1, axis2, /))]
fn swapaxes(py: Python<'_>, x: ArrayLike<'_>, axis1: isize, axis2: isize) -> Result<Py<Array>> {
    x.viewed(py, "swapaxes", |layout| layout.swap_axes(axis1, axis2))
}

/// The elements along one axis, in row-major order: a view if they lie so in memory, and otherwise a copy.
#[pyfunction(signature = (x, /))]
fn ravel(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.ravel(py)
}

/// The view with the first axis reversed.
#[pyfunction(signature = (x, /))]
fn flipud(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.viewed(py, "flipud", |layout| layout.flip(&[0]))
}

/// The view with the second axis reversed.
#[pyfunction(signature = (x, /))]
fn fliplr(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.viewed(py, "fliplr", |layout| layout.flip(&[1]))
}

macro_rules! least_ranks {
    ($($(#[$doc:meta])* $name:ident $rank:literal,)*) => {$(
        $(#[$doc])*
        /// Several arrays give a tuple.
        #[pyfunction(signature = (*arrays))]
        fn $name<'py>(arrays: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyAny>> {
            at_least(arrays, $rank)
        }
    )*};
}

least_ranks! {
    /// A view with at least one axis.
    atleast_1d 1,
    /// A view with at least two axes, in which a vector is a row.
    atleast_2d 2,
    /// A view with at least three axes: `atleast_2d`, and then a new last axis.
    atleast_3d 3,
}

fn at_least<'py>(arrays: &Bound<'py, PyTuple>, rank: usize) -> Result<Bound<'py, PyAny>> {
    let py = arrays.py();
    let view = |x: Bound<'py, PyAny>| object::new(py, x.extract::<ArrayLike<'_>>()?.at_least(rank)?);
    let views = PyTuple::new(py, arrays.iter().map(view).collect::<Result<Vec<_>>>()?)?;
    Ok(if views.len() == 1 { views.get_item(0)? } else { views.into_any() })
}

macro_rules! stacks {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[pyfunction(signature = (arrays, /))]
        fn $name(arrays: &Bound<'_, PyAny>) -> Result<Py<Array>> {
            let parts = movement::parts(stringify!($name), arrays, Some(0))?;
            Array::compute(arrays.py(), Work::reading_all(&parts), || strida::$name(&parts))
        }
    )*};
}

stacks! {
    /// Joins arrays along the first axis, with each vector as a row.
    vstack,
    /// Joins arrays along the second axis, or vectors end to end.
    hstack,
    /// Joins what `atleast_3d` makes of the arrays along the third axis.
    dstack,
    /// Joins arrays along the second axis, with each vector as a column.
    column_stack,
}

/// A new array with `values` after `x` along `axis`. With no `axis`, both are flattened first.
#[pyfunction(signature = (x, values, /, axis=None))]
fn append(x: &Bound<'_, PyAny>, values: &Bound<'_, PyAny>, axis: Option<isize>) -> Result<Py<Array>> {
    let (py, (x, y)) = (x.py(), pair(x, values)?);
    Array::compute(py, Work::reading_all([&x, &y]), || {
        let parts = if axis.is_some() { [x, y] } else { [x.reshape([x.len()])?, y.reshape([y.len()])?] };
        strida::concat(&parts, axis.unwrap_or(0)).map_err(|error| error.during("append"))
    })
}

/// `split`, but a number of pieces need not divide the axis: the first ones are then one longer.
#[pyfunction(signature = (x, indices_or_sections, /, axis=0))]
fn array_split(x: ArrayLike<'_>, indices_or_sections: &Bound<'_, PyAny>, axis: isize) -> Result<Vec<Array>> {
    if let Ok(pieces) = indices_or_sections.extract::<isize>() {
        let views = x.array_split(count("array_split", "indices_or_sections", pieces)?, axis)?;
        return Ok(views.into_iter().map(Array).collect());
    }
    let positions: List<isize> = indices_or_sections.extract()?;
    x.views(|layout| layout.split(Pieces::At(&positions), axis))
}

/// The square matrix with a vector on the diagonal `k` places above the main one, or a copy of that diagonal of a matrix.
#[pyfunction(signature = (x, /, k=0))]
fn diag(py: Python<'_>, x: ArrayLike<'_>, k: isize) -> Result<Py<Array>> {
    let x = x.read();
    let side = Work(Work::reading(&x).0.saturating_add(k.unsigned_abs()));
    Array::compute(py, side.times(side), || if x.rank() == 2 { x.diag(k).copy() } else { x.diag(k) })
}

/// The row-major positions of the elements that are not zero.
#[pyfunction(signature = (x, /))]
fn flatnonzero(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map(py, |x| x.reshape([x.len()]).nonzero().squeeze([0]))
}

/// The indices of the elements that are not zero, with a row for each element.
#[pyfunction(signature = (x, /))]
fn argwhere(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map(py, |x: &Tensor| Ok(x.nonzero()?.transpose()))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; array, ascontiguousarray, copy, diag, identity, ndim, shape, size);
    add_functions!(module; atleast_1d, atleast_2d, atleast_3d, fliplr, flipud, ravel, swapaxes, transpose);
    add_functions!(module; append, argwhere, array_split, column_stack, dstack, flatnonzero, hstack, vstack);
    Ok(())
}
