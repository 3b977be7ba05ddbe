//! Views: arrays that share their operand's memory, so that a write through one is seen through the other.

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Layout, Pieces};
use strida_core::Spec;

use crate::arguments::{Integers, List, Shape, check_room_for};
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::operand::ArrayLike;
use crate::{add_functions, object};

/// The same elements, in row-major order, as `shape`. One length may be -1, and is inferred.
///
/// This is a view where strides can express it, and otherwise a copy. `copy` demands one or the other.
#[pyfunction(signature = (x, /, shape, *, copy=None))]
fn reshape(py: Python<'_>, x: ArrayLike<'_>, shape: Integers, copy: Option<bool>) -> Result<Py<Array>> {
    x.reshaped(py, &shape, copy)
}

/// Reorders the axes: axis `i` of the result is axis `axes[i]`.
#[pyfunction(signature = (x, /, axes))]
fn permute_dims(py: Python<'_>, x: ArrayLike<'_>, axes: Integers) -> Result<Py<Array>> {
    x.viewed(py, "permute_dims", |layout| layout.permute(&axes))
}

/// Exchanges the last two axes.
#[pyfunction(signature = (x, /))]
fn matrix_transpose(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.matrix_transpose(py)
}

/// Moves each axis in `source` to its place in `destination`. The other axes keep their order.
#[pyfunction(signature = (x, source, destination, /))]
fn moveaxis(py: Python<'_>, x: ArrayLike<'_>, source: Integers, destination: Integers) -> Result<Py<Array>> {
    x.viewed(py, "moveaxis", |layout| layout.move_axes(&source, &destination))
}

/// Reverses the elements along `axis`, or along every axis.
#[pyfunction(signature = (x, /, axis=None))]
fn flip(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>) -> Result<Py<Array>> {
    x.viewed(py, "flip", |layout| layout.flip(&Integers::or_all(axis, layout.rank())))
}

/// Removes axes, which must have one element each. With no `axis`, it removes all that do.
#[pyfunction(signature = (x, /, axis=None))]
fn squeeze(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>) -> Result<Py<Array>> {
    x.squeeze(py, axis)
}

/// Inserts an axis of one element, which becomes `axis` of the result, or one for each of several.
#[pyfunction(signature = (x, /, axis=None), text_signature = "(x, /, axis=0)")]
fn expand_dims(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>) -> Result<Py<Array>> {
    object::new(py, x.expand_dims(axis.as_deref().unwrap_or(&[0]))?)
}

/// Repeats elements to fill `shape`, with the last axes aligned. A view that repeats elements cannot be written.
#[pyfunction(signature = (x, /, shape))]
fn broadcast_to(py: Python<'_>, x: ArrayLike<'_>, shape: Shape) -> Result<Py<Array>> {
    x.viewed(py, "broadcast_to", |layout| layout.broadcast_to(&shape))
}

/// A view of each array with the shape that they all broadcast to.
#[pyfunction(signature = (*arrays))]
fn broadcast_arrays<'py>(arrays: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    check_room_for("broadcast_arrays", arrays.len())?;
    let (py, arrays) = (arrays.py(), arrays.extract::<Vec<ArrayLike<'_>>>()?);
    let shape = strida::broadcast_shapes(&arrays.iter().map(|x| x.layout().shape()).collect::<Vec<_>>())?;
    let views = arrays.iter().map(|x| x.viewed(py, "broadcast_arrays", |layout| layout.broadcast_to(&shape)));
    Ok(PyTuple::new(py, views.collect::<Result<Vec<_>>>()?)?)
}

/// The shape that all of `shapes` broadcast to, with their last axes aligned.
#[pyfunction(signature = (*shapes))]
fn broadcast_shapes<'py>(shapes: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyTuple>> {
    check_room_for("broadcast_shapes", shapes.len())?;
    let (py, shapes) = (shapes.py(), shapes.extract::<Vec<Shape>>()?);
    Ok(PyTuple::new(py, strida::broadcast_shapes(&shapes.iter().map(|shape| &**shape).collect::<Vec<_>>())?)?)
}

/// Repeats elements to fill `shape`, with axis `i` becoming axis `axes[i]`, as in StableHLO.
#[pyfunction(signature = (x, /, shape, axes))]
fn broadcast_in_dim(py: Python<'_>, x: ArrayLike<'_>, shape: Shape, axes: Integers) -> Result<Py<Array>> {
    x.viewed(py, "broadcast_in_dim", |layout| layout.broadcast_in_dim(&shape, &axes))
}

/// Any view of the storage of `x`. One that would leave the storage is an error.
///
/// `strides` and `offset` are in elements, and `offset` counts from the first element of `x`.
#[pyfunction(signature = (x, /, shape, strides, offset=0))]
fn as_strided(py: Python<'_>, x: ArrayLike<'_>, shape: Shape, strides: Integers, offset: isize) -> Result<Py<Array>> {
    object::new(py, x.as_strided(&shape, &strides, offset)?)
}

/// Views that cut `axis`: into a number of equal pieces, or before each of some positions.
#[pyfunction(signature = (x, indices_or_sections, /, axis=0))]
fn split(x: ArrayLike<'_>, indices_or_sections: &Bound<'_, PyAny>, axis: isize) -> Result<Vec<Array>> {
    if let Ok(count) = indices_or_sections.extract::<isize>() {
        return x.views(|layout| layout.split(Pieces::Equal(count.max(0) as usize), axis));
    }
    let positions: List<isize> = indices_or_sections.extract()?;
    x.views(|layout| layout.split(Pieces::At(&positions), axis))
}

/// The view at each index along `axis`, without that axis.
#[pyfunction(signature = (x, /, *, axis=0))]
fn unstack<'py>(py: Python<'py>, x: ArrayLike<'py>, axis: isize) -> Result<Bound<'py, PyTuple>> {
    Ok(PyTuple::new(py, x.views(|layout| layout.unstack(axis))?)?)
}

/// The view of the elements whose indices on two axes are equal. The lower axis remains, and the other is removed.
#[pyfunction(signature = (x, /, axis_a=-2, axis_b=-1), text_signature = "(x, /, axis_a=-2, axis_b=-1)")]
fn extract_diagonal(py: Python<'_>, x: ArrayLike<'_>, axis_a: isize, axis_b: isize) -> Result<Py<Array>> {
    x.viewed(py, "extract_diagonal", |layout| layout.diagonal(axis_a, axis_b, 0))
}

/// The view of the diagonal of two axes that is `offset` places above the main one, as the last axis.
#[pyfunction(signature = (x, /, offset=0, axis1=0, axis2=1))]
fn diagonal(py: Python<'_>, x: ArrayLike<'_>, offset: isize, axis1: isize, axis2: isize) -> Result<Py<Array>> {
    x.diagonal(py, offset, axis1, axis2)
}

#[pymethods]
impl Array {
    /// The view with the order of the axes reversed.
    #[getter(T)]
    fn reversed(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.viewed(py, "T", |layout| Ok(layout.transpose()))
    }

    /// The view with the last two axes exchanged.
    #[getter(mT)]
    fn matrix_transpose(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.viewed(py, "matrix_transpose", |layout| layout.swap_axes(-2, -1))
    }

    /// See `strida.reshape`. The lengths may be separate arguments.
    #[pyo3(name = "reshape", signature = (*shape, copy=None))]
    fn reshape_spread(&self, shape: &Bound<'_, PyTuple>, copy: Option<bool>) -> Result<Py<Array>> {
        self.reshaped(shape.py(), &Integers::spread(shape)?, copy)
    }

    /// The elements along one axis, in row-major order: a view if they lie so in memory, and otherwise a copy.
    pub(crate) fn ravel(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.reshaped(py, &[-1], Some(!self.layout().is_contiguous()))
    }

    /// A copy of the elements along one axis, in row-major order.
    fn flatten(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.reshaped(py, &[-1], Some(true))
    }

    /// The view whose axis `i` is axis `axes[i]`. With no axes given, their order is reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, py: Python<'_>, axes: &Bound<'_, PyTuple>) -> Result<Py<Array>> {
        if axes.is_empty() {
            return self.reversed(py);
        }
        let axes = Integers::spread(axes)?;
        self.viewed(py, "transpose", |layout| layout.permute(&axes))
    }

    /// The view with two axes exchanged.
    #[pyo3(signature = (axis1, axis2, /))]
    fn swapaxes(&self, py: Python<'_>, axis1: isize, axis2: isize) -> Result<Py<Array>> {
        self.viewed(py, "swapaxes", |layout| layout.swap_axes(axis1, axis2))
    }

    /// See `strida.diagonal`.
    #[pyo3(signature = (offset=0, axis1=0, axis2=1))]
    pub(crate) fn diagonal(&self, py: Python<'_>, offset: isize, axis1: isize, axis2: isize) -> Result<Py<Array>> {
        self.viewed(py, "diagonal", |layout| layout.move_axes(&[axis1, axis2], &[-2, -1])?.diagonal(-2, -1, offset))
    }

    /// See `strida.squeeze`.
    #[pyo3(signature = (axis=None))]
    fn squeeze(&self, py: Python<'_>, axis: Option<Integers>) -> Result<Py<Array>> {
        let singles = (0..).zip(self.layout().shape()).filter(|(_, len)| **len == 1).map(|(axis, _)| axis);
        let axis = axis.unwrap_or_else(|| Integers(singles.collect()));
        self.viewed(py, "squeeze", |layout| layout.squeeze(&axis))
    }
}

impl Array {
    /// The view with each of the layouts that `cut` makes.
    pub(crate) fn views(&self, cut: impl FnOnce(&Layout) -> strida::Result<Vec<Layout>>) -> Result<Vec<Array>> {
        let layouts =
            cut(self.layout()).map_err(|error| error.with([Spec { dtype: self.dtype(), layout: self.layout() }]))?;
        Ok(strida_core::try_collect("split", layouts.into_iter().map(|layout| self.view(|_| Ok(layout)).map(Array)))?)
    }

    fn reshaped(&self, py: Python<'_>, shape: &[isize], copy: Option<bool>) -> Result<Py<Array>> {
        match (self.reshape(shape)?, copy) {
            (Some(view), Some(true)) => Array(view).copy(py),
            (Some(view), _) => object::new(py, view),
            (None, Some(false)) => {
                refuse!(Value, "reshape", "`copy` is false, but no view of {:?} has the shape {shape:?}", self.layout())
            }
            (None, _) => self.map(py, |x| x.reshape(shape)),
        }
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; as_strided, broadcast_in_dim, broadcast_to, expand_dims, flip, matrix_transpose);
    add_functions!(module; broadcast_arrays, broadcast_shapes, moveaxis, permute_dims, reshape, squeeze);
    add_functions!(module; diagonal, extract_diagonal, split, unstack);
    Ok(())
}
