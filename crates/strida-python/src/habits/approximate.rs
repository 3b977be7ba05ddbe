//! Comparing within a tolerance, rounding to decimal places, and the units of angles.

use std::f64::consts::PI;

use pyo3::prelude::*;
use strida::{Arg, Closeness, Kind, Tensor};

use super::pair;
use crate::add_functions;
use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::{ArrayLike, home_of, operand};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// Whether each element of `a` is within `atol + rtol * abs(b)` of `b`. An infinity is close only to itself.
#[pyfunction(signature = (a, b, /, rtol=1e-5, atol=1e-8, equal_nan=false))]
fn isclose(a: Object<'_, '_>, b: Object<'_, '_>, rtol: f64, atol: f64, equal_nan: bool) -> Result<Py<Array>> {
    let (x, mut slot) = (crate::convert::tensor_in(|| home_of(&[b]), a, None)?, None);
    let y = operand(b, &mut slot, || x.context().clone(), || true)?;
    let closeness = Closeness { relative: rtol, absolute: atol, equal_nan };
    Array::compute(a.py(), Work::combining([Arg::Tensor(&x), y]), || x.isclose(y, closeness))
}

/// Whether `isclose` holds everywhere, as a Python bool.
#[pyfunction(signature = (a, b, /, rtol=1e-5, atol=1e-8, equal_nan=false))]
fn allclose(a: Object<'_, '_>, b: Object<'_, '_>, rtol: f64, atol: f64, equal_nan: bool) -> Result<bool> {
    Array::all(isclose(a, b, rtol, atol, equal_nan)?.bind(a.py()), a.py(), None, false)?.get().__bool__(a.py())
}

/// Whether the two have the same shape and equal elements, as a Python bool. With `equal_nan`, NaN equals NaN.
#[pyfunction(signature = (a1, a2, /, equal_nan=false))]
fn array_equal(a1: Object<'_, '_>, a2: Object<'_, '_>, equal_nan: bool) -> Result<bool> {
    let (x, y) = pair(a1, a2)?;
    Ok(Work::reading_all([&x, &y]).run(a1.py(), || x.array_equal(&y, equal_nan))?)
}

/// Rounds to `decimals` places after the point, or before it if that is negative. Halves go to the even neighbour.
#[pyfunction(signature = (x, /, decimals=0))]
fn round(py: Python<'_>, x: ArrayLike<'_>, decimals: i32) -> Result<Py<Array>> {
    x.round(py, decimals)
}

/// Degrees as radians.
#[pyfunction(signature = (x, /))]
fn deg2rad(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map(py, |x| in_other_unit("deg2rad", x, PI / 180.0))
}

/// Radians as degrees.
#[pyfunction(signature = (x, /))]
fn rad2deg(py: Python<'_>, x: ArrayLike<'_>) -> Result<Py<Array>> {
    x.map(py, |x| in_other_unit("rad2deg", x, 180.0 / PI))
}

fn in_other_unit(operation: &'static str, angles: &Tensor, factor: f64) -> strida::Result<Tensor> {
    let dtype = angles.dtype().inexact();
    if dtype.kind() == Kind::Complex {
        return Err(strida_core::error!(DType, operation, "expected real numbers, not {dtype}"));
    }
    angles.cast(dtype.compute())?.multiply(factor)?.cast(dtype)
}

#[pymethods]
impl Array {
    /// See `strida.round`.
    #[pyo3(signature = (decimals=0))]
    fn round(&self, py: Python<'_>, decimals: i32) -> Result<Py<Array>> {
        self.map(py, |x: &Tensor| x.round_to(decimals))
    }
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; allclose, array_equal, deg2rad, isclose, rad2deg);
    // This takes the place of the elementwise table's, which has no `decimals`.
    module.setattr("round", wrap_pyfunction!(self::round, module)?)
}
