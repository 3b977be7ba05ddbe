//! Views: arrays that share their operand's memory, so that a write through one is seen through the other.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::add_functions;
use crate::arguments::{Integers, Shape};
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::operand::ArrayLike;

/// The same elements, in row-major order, as `shape`. One length may be -1, and is inferred.
///
/// This is a view where strides can express it, and otherwise a copy. `copy` demands one or the other.
#[pyfunction(signature = (x, /, shape, *, copy=None))]
fn reshape(py: Python<'_>, x: ArrayLike<'_>, shape: Integers, copy: Option<bool>) -> Result<Array> {
    x.reshaped(py, &shape, copy)
}

/// Reorders the axes: axis `i` of the result is axis `axes[i]`.
#[pyfunction(signature = (x, /, axes))]
fn permute_dims(x: ArrayLike<'_>, axes: Integers) -> Result<Array> {
    x.viewed("permute_dims", |layout| layout.permute(&axes))
}

/// Exchanges the last two axes.
#[pyfunction(signature = (x, /))]
fn matrix_transpose(x: ArrayLike<'_>) -> Result<Array> {
    x.matrix_transpose()
}

/// Moves each axis in `source` to its place in `destination`. The other axes keep their order.
#[pyfunction(signature = (x, source, destination, /))]
fn moveaxis(x: ArrayLike<'_>, source: Integers, destination: Integers) -> Result<Array> {
    x.viewed("moveaxis", |layout| layout.move_axes(&source, &destination))
}

/// Reverses the elements along `axis`, or along every axis.
#[pyfunction(signature = (x, /, *, axis=None))]
fn flip(x: ArrayLike<'_>, axis: Option<Integers>) -> Result<Array> {
    x.viewed("flip", |layout| layout.flip(&Integers::or_all(axis, layout.rank())))
}

/// Removes axes, which must have one element each.
#[pyfunction(signature = (x, /, axis))]
fn squeeze(x: ArrayLike<'_>, axis: Integers) -> Result<Array> {
    x.squeeze(axis)
}

/// Inserts an axis of one element, which becomes `axis` of the result.
#[pyfunction(signature = (x, /, axis=0))]
fn expand_dims(x: ArrayLike<'_>, axis: isize) -> Result<Array> {
    x.viewed("expand_dims", |layout| layout.unsqueeze(axis))
}

/// Repeats elements to fill `shape`, with the last axes aligned. A view that repeats elements cannot be written.
#[pyfunction(signature = (x, /, shape))]
fn broadcast_to(x: ArrayLike<'_>, shape: Shape) -> Result<Array> {
    x.viewed("broadcast_to", |layout| layout.broadcast_to(&shape))
}

/// Repeats elements to fill `shape`, with axis `i` becoming axis `axes[i]`, as in StableHLO.
#[pyfunction(signature = (x, /, shape, axes))]
fn broadcast_in_dim(x: ArrayLike<'_>, shape: Shape, axes: Integers) -> Result<Array> {
    x.viewed("broadcast_in_dim", |layout| layout.broadcast_in_dim(&shape, &axes))
}

/// Any view of the storage of `x`. One that would leave the storage is an error.
///
/// `strides` and `offset` are in elements, and `offset` counts from the first element of `x`.
#[pyfunction(signature = (x, /, shape, strides, offset=0))]
fn as_strided(x: ArrayLike<'_>, shape: Shape, strides: Integers, offset: isize) -> Result<Array> {
    Ok(Array(x.as_strided(&shape, &strides, offset)?))
}

#[pymethods]
impl Array {
    /// The view with the order of the axes reversed.
    #[getter(T)]
    fn reversed(&self) -> Result<Array> {
        self.viewed("T", |layout| Ok(layout.transpose()))
    }

    /// The view with the last two axes exchanged.
    #[getter(mT)]
    fn matrix_transpose(&self) -> Result<Array> {
        self.viewed("matrix_transpose", |layout| layout.swap_axes(-2, -1))
    }

    /// See `strida.reshape`. The lengths may be separate arguments.
    #[pyo3(name = "reshape", signature = (*shape, copy=None))]
    fn reshape_spread(&self, shape: &Bound<'_, PyTuple>, copy: Option<bool>) -> Result<Array> {
        self.reshaped(shape.py(), &Integers::spread(shape)?, copy)
    }

    /// The elements along one axis, in row-major order: a view if strides can express that.
    pub(crate) fn ravel(&self, py: Python<'_>) -> Result<Array> {
        self.reshaped(py, &[-1], None)
    }

    /// A copy of the elements along one axis, in row-major order.
    fn flatten(&self, py: Python<'_>) -> Result<Array> {
        self.reshaped(py, &[-1], Some(true))
    }

    /// The view whose axis `i` is axis `axes[i]`. With no axes given, their order is reversed.
    #[pyo3(signature = (*axes))]
    fn transpose(&self, axes: &Bound<'_, PyTuple>) -> Result<Array> {
        if axes.is_empty() {
            return self.reversed();
        }
        let axes = Integers::spread(axes)?;
        self.viewed("transpose", |layout| layout.permute(&axes))
    }

    /// The view with two axes exchanged.
    #[pyo3(signature = (axis1, axis2, /))]
    fn swapaxes(&self, axis1: isize, axis2: isize) -> Result<Array> {
        self.viewed("swapaxes", |layout| layout.swap_axes(axis1, axis2))
    }

    /// See `strida.squeeze`.
    fn squeeze(&self, axis: Integers) -> Result<Array> {
        self.viewed("squeeze", |layout| layout.squeeze(&axis))
    }
}

impl Array {
    fn reshaped(&self, py: Python<'_>, shape: &[isize], copy: Option<bool>) -> Result<Array> {
        match (self.reshape(shape)?.map(Array), copy) {
            (Some(view), Some(true)) => view.copy(py),
            (Some(view), _) => Ok(view),
            (None, Some(false)) => {
                refuse!(Value, "reshape", "`copy` is false, but no view of {:?} has the shape {shape:?}", self.layout())
            }
            (None, _) => self.map(py, |x| x.reshape(shape)),
        }
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; as_strided, broadcast_in_dim, broadcast_to, expand_dims, flip, matrix_transpose);
    add_functions!(module; moveaxis, permute_dims, reshape, squeeze);
    Ok(())
}
