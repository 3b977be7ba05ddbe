//! The protocols by which NumPy hands its functions over. `strida/_numpy.py` matches them with Strida's, and is imported
//! when NumPy first calls.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyFloat, PyInt, PyString, PyTuple};
use strida::Context;

use super::numpy;
use crate::array::Array;

const MODULE: &str = "strida._numpy";

#[pymethods]
impl Array {
    /// Computes one of NumPy's ufuncs, and gives a Strida array.
    #[pyo3(signature = (ufunc, method, /, *inputs, **kwargs))]
    fn __array_ufunc__<'py>(
        slf: &Bound<'py, Self>,
        ufunc: &Bound<'py, PyAny>,
        method: &Bound<'py, PyString>,
        inputs: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static UFUNCS: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
        static GENERAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = slf.py();
        // A plain call runs no Python code. Even `scalar * x` comes this way.
        if kwargs.is_none_or(|kwargs| kwargs.is_empty())
            && method == "__call__"
            && inputs.iter().all(|input| is_plain(&input) || is_beside(&input, slf.get()))
            && let Some(function) = UFUNCS.import(py, MODULE, "UFUNCS")?.get_item(ufunc)?
        {
            match function.call1(inputs) {
                Err(error) if error.is_instance_of::<PyTypeError>(py) => {}
                outcome => return outcome,
            }
        }
        let kwargs = kwargs.cloned().unwrap_or_else(|| PyDict::new(py));
        GENERAL.import(py, MODULE, "apply_ufunc")?.call1((slf, ufunc, method, inputs, kwargs))
    }

    /// Computes one of NumPy's functions, and gives Strida arrays.
    #[pyo3(signature = (func, types, args, kwargs, /))]
    fn __array_function__<'py>(
        slf: &Bound<'py, Self>,
        func: &Bound<'py, PyAny>,
        types: &Bound<'py, PyAny>,
        args: &Bound<'py, PyAny>,
        kwargs: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static GENERAL: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        GENERAL.import(slf.py(), MODULE, "apply_function")?.call1((slf, func, types, args, kwargs))
    }
}

/// Whether `object` is an array or a number.
fn is_plain(object: &Bound<'_, PyAny>) -> bool {
    object.is_exact_instance_of::<Array>()
        || object.is_instance_of::<PyFloat>()
        || object.is_instance_of::<PyInt>()
        || numpy::is_scalar(object).unwrap_or(false)
}

/// Whether `object` is a NumPy array, of no subclass, that a conversion would put on the device of `array`.
fn is_beside(object: &Bound<'_, PyAny>, array: &Array) -> bool {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    CLASS.import(object.py(), "numpy", "ndarray").is_ok_and(|class| object.is_exact_instance(class))
        && array.home().device() == Context::current().device()
}
