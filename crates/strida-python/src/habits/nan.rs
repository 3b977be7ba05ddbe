//! Reductions that leave NaN out, and other ways to be rid of it.

use pyo3::prelude::*;
use strida::{Arg, Kind, Scan, Tensor};

use crate::arguments::Integers;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::{ArrayLike, home_of, operand_for};
use crate::reduce::{axes, correction_of, in_dtype, reductions};
use crate::{add_functions, convert};

reductions! {
    /// The sum, with NaN as zero.
    nansum(dtype: Option<DTypeLike> = None) |x, axes| keeping_nan("nansum", x, dtype, |x| x.nansum(axes));
    /// The product, with NaN as one.
    nanprod(dtype: Option<DTypeLike> = None) |x, axes| keeping_nan("nanprod", x, dtype, |x| x.nanprod(axes));
    /// The smallest element that is not NaN, or NaN if all are.
    nanmin() |x, axes| x.nanmin(axes);
    /// The largest element that is not NaN, or NaN if all are.
    nanmax() |x, axes| x.nanmax(axes);
    /// The position of the first smallest element that is not NaN. It is an error if all are.
    nanargmin() |x, axes| x.nanargmin(axes);
    /// The position of the first largest element that is not NaN. It is an error if all are.
    nanargmax() |x, axes| x.nanargmax(axes);
    /// The mean of the elements that are not NaN, or NaN if there are none.
    nanmean(dtype: Option<DTypeLike> = None) |x, axes| keeping_nan("nanmean", x, dtype, |x| x.nanmean(axes));
    /// The median of the elements that are not NaN, or NaN if there are none.
    nanmedian() |x, axes| x.nanmedian(axes);
    /// The variance of the elements that are not NaN. See `var`.
    nanvar(
        dtype: Option<DTypeLike> = None,
        #[pyo3(from_py_with = crate::number::setting)] correction: f64 = 0.0,
        #[pyo3(from_py_with = crate::number::setting)] ddof: f64 = 0.0
    ) |x, axes| {
        keeping_nan("nanvar", x, dtype, |x| x.nanvar(axes, correction_of("nanvar", correction, ddof)?))
    };
    /// The standard deviation of the elements that are not NaN. See `std`.
    nanstd(
        dtype: Option<DTypeLike> = None,
        #[pyo3(from_py_with = crate::number::setting)] correction: f64 = 0.0,
        #[pyo3(from_py_with = crate::number::setting)] ddof: f64 = 0.0
    ) |x, axes| {
        keeping_nan("nanstd", x, dtype, |x| x.nanstd(axes, correction_of("nanstd", correction, ddof)?))
    };
}

/// [`in_dtype`], unless the cast would turn NaN into a number.
fn keeping_nan(
    operation: &'static str,
    x: &Tensor,
    dtype: Option<DTypeLike>,
    reduce: impl FnOnce(&Tensor) -> strida::Result<Tensor>,
) -> strida::Result<Tensor> {
    match dtype {
        Some(DTypeLike(dtype)) if dtype.kind() < Kind::Float && x.dtype().kind() >= Kind::Float => {
            Err(strida_core::error!(DType, operation, "expected a dtype that can hold NaN, not {dtype}"))
        }
        _ => in_dtype(operation, x, dtype, reduce),
    }
}

/// `cumsum`, with NaN as zero.
#[pyfunction(signature = (x, /, axis=None, dtype=None))]
fn nancumsum(py: Python<'_>, x: ArrayLike<'_>, axis: Option<isize>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
    let dtype = dtype.map(|given| given.0);
    x.scanned(py, axis, |x, axis| x.nancumsum(Scan { axis, dtype, ..Scan::default() }))
}

/// `cumprod`, with NaN as one.
#[pyfunction(signature = (x, /, axis=None, dtype=None))]
fn nancumprod(py: Python<'_>, x: ArrayLike<'_>, axis: Option<isize>, dtype: Option<DTypeLike>) -> Result<Py<Array>> {
    let dtype = dtype.map(|given| given.0);
    x.scanned(py, axis, |x, axis| x.nancumprod(Scan { axis, dtype, ..Scan::default() }))
}

/// A new array with NaN and the infinities replaced. By default an infinity becomes the nearest finite value.
#[pyfunction(signature = (x, /, *, nan=0.0, posinf=None, neginf=None))]
fn nan_to_num(
    py: Python<'_>,
    x: ArrayLike<'_>,
    #[pyo3(from_py_with = crate::number::setting)] nan: f64,
    #[pyo3(from_py_with = crate::number::setting)] posinf: Option<f64>,
    #[pyo3(from_py_with = crate::number::setting)] neginf: Option<f64>,
) -> Result<Py<Array>> {
    x.map(py, |x| x.nan_to_num(nan, posinf, neginf))
}

/// The smaller of each pair, or the one that is not NaN.
#[pyfunction(signature = (x, y, /))]
fn fmin(x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<Py<Array>> {
    either_way(x, y, |x, y| x.fmin(y))
}

/// The larger of each pair, or the one that is not NaN.
#[pyfunction(signature = (x, y, /))]
fn fmax(x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<Py<Array>> {
    either_way(x, y, |x, y| x.fmax(y))
}

/// Applies a symmetric operation with an array first, so that a plain number on either side takes the array's dtype.
fn either_way(
    x: &Bound<'_, PyAny>,
    y: &Bound<'_, PyAny>,
    apply: fn(&Tensor, Arg<'_>) -> strida::Result<Tensor>,
) -> Result<Py<Array>> {
    let (x, y) = if crate::number::plain(x, || true)?.is_some() { (y, x) } else { (x, y) };
    let (first, mut slot) = (convert::tensor_in(|| home_of(&[y]), x, None)?, None);
    let second = operand_for(y, &mut slot, &first, first.dtype())?;
    Array::compute(x.py(), Work::combining([Arg::Tensor(&first), second]), || apply(&first, second))
}

pub(super) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; fmax, fmin, nan_to_num, nancumprod, nancumsum);
    register_reductions(module)
}
