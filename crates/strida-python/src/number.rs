//! Python's numbers as [`Scalar`]s and back, and the constants.

use pyo3::IntoPyObjectExt;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use strida::{Complex, DType, Scalar};

use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::{Result, refuse, type_name};
use crate::exchange::numpy;

/// The value of a `bool`, `int`, `float` or `complex`, or `None` for any other object.
///
/// A scalar's integers have 128 bits. A larger one is rounded if it `becomes_float` anyway, and is otherwise an error.
#[inline(always)]
pub(crate) fn builtin(object: &Bound<'_, PyAny>, becomes_float: impl FnOnce() -> bool) -> Result<Option<Scalar>> {
    Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
        Scalar::Float(float.value())
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Scalar::Bool(truth.is_true())
    } else if object.is_instance_of::<PyInt>() {
        match object.extract::<i64>() {
            Ok(value) => Scalar::Integer(value.into()),
            Err(_) => wide(object, becomes_float())?,
        }
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Scalar::Float(float.value())
    } else if let Ok(complex) = object.cast::<PyComplex>() {
        Scalar::Complex(Complex::new(complex.real(), complex.imag()))
    } else {
        return Ok(None);
    }))
}

#[cold]
fn wide(integer: &Bound<'_, PyAny>, becomes_float: bool) -> Result<Scalar> {
    match integer.extract::<i128>() {
        Ok(value) => Ok(Scalar::Integer(value)),
        Err(_) if becomes_float => Ok(Scalar::Float(integer.extract()?)),
        Err(_) => refuse!(Overflow, "convert", "an integer of more than 127 bits fits no integer dtype"),
    }
}

/// Like [`builtin`], and a NumPy scalar counts as the Python number with its value.
#[inline]
pub(crate) fn plain(object: &Bound<'_, PyAny>, becomes_float: impl FnOnce() -> bool) -> Result<Option<Scalar>> {
    match builtin(object, becomes_float)? {
        None if numpy::is_scalar(object)? => builtin(&object.call_method0("item")?, || false),
        number => Ok(number),
    }
}

/// The dtype of `object`, which is [`plain`] and has `value`, if it is one of NumPy's integers. Such a number widens an
/// array of integers, which would otherwise wrap where NumPy's does not.
#[inline(always)]
pub(crate) fn integer_dtype(object: &Bound<'_, PyAny>, value: Scalar) -> Result<Option<DType>> {
    if !matches!(value, Scalar::Integer(_)) || object.is_instance_of::<PyInt>() {
        return Ok(None);
    }
    Ok(Some(object.getattr("dtype")?.extract::<DTypeLike>()?.0))
}

/// Like [`plain`], for an argument of `operation` that must be a number. An array with no axes will do.
pub(crate) fn required(operation: &'static str, object: &Bound<'_, PyAny>, becomes_float: bool) -> Result<Scalar> {
    match (object.cast_exact::<Array>(), plain(object, || becomes_float)?) {
        (Ok(array), _) if array.get().ndim() == 0 => {
            refuse_tracked(operation, object)?;
            array.get().scalar(object.py())
        }
        (_, Some(number)) => Ok(number),
        _ => refuse!(DType, operation, "expected a number, not {}", type_name(object)),
    }
}

/// A real number that configures an operation, or several, for `from_py_with`.
pub(crate) fn setting<'py, T: FromPyObjectOwned<'py>>(object: &Bound<'py, PyAny>) -> PyResult<T> {
    match crate::nested::is_sequence(object) {
        true => object.try_iter()?.try_for_each(|item| refuse_tracked("grad", &item?))?,
        false => refuse_tracked("grad", object)?,
    }
    object.extract().map_err(Into::into)
}

/// Refuses to take `object` for a plain number if that would lose its derivative.
fn refuse_tracked(operation: &'static str, object: &Bound<'_, PyAny>) -> Result<()> {
    if object.cast_exact::<Array>().is_ok_and(|array| array.get().read().is_tracked()) {
        refuse!(Trace, operation, "this argument is a plain number, but its value is being differentiated");
    }
    Ok(())
}

/// The Python number with `scalar`'s value. PyO3's own conversions would panic if Python had no memory for it.
#[inline(always)]
pub(crate) fn to_python(py: Python<'_>, scalar: Scalar) -> PyResult<Bound<'_, PyAny>> {
    // SAFETY: the thread is attached, and each call gives a new reference, or null with an exception.
    unsafe {
        let number = match scalar {
            Scalar::Bool(value) => ffi::PyBool_FromLong(value.into()),
            Scalar::Integer(value) => match (i64::try_from(value), u64::try_from(value)) {
                (Ok(signed), _) => ffi::PyLong_FromLongLong(signed),
                (_, Ok(unsigned)) => ffi::PyLong_FromUnsignedLongLong(unsigned),
                _ => return value.into_bound_py_any(py),
            },
            Scalar::Float(value) => ffi::PyFloat_FromDouble(value),
            Scalar::Complex(value) => ffi::PyComplex_FromDoubles(value.re, value.im),
        };
        Bound::from_owned_ptr_or_err(py, number)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    use std::f64::consts::{E, PI};
    for (name, value) in [("e", E), ("inf", f64::INFINITY), ("nan", f64::NAN), ("pi", PI)] {
        module.add(name, value)?;
    }
    module.add("newaxis", module.py().None())
}
