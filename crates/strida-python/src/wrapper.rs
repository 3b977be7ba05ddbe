//! Objects that wrap a function, and pass for it.

use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, intern};

use crate::error::{Result, refuse, type_name};

/// `wrapper`, with the name and the docstring of `function`, of which `operation` made it.
pub(crate) fn of<'py>(
    operation: &'static str,
    function: &Bound<'py, PyAny>,
    wrapper: impl IntoPyObject<'py>,
) -> Result<Bound<'py, PyAny>> {
    if !function.is_callable() {
        refuse!(DType, operation, "expected a function, not {}", type_name(function));
    }
    let py = function.py();
    // The object is tracked, and its dict allocated, before its fields are written. A collection then would visit them.
    // SAFETY: this thread is attached, and no Python code runs before the collector is as it was.
    let wrapper = unsafe {
        let was_enabled = pyo3::ffi::PyGC_Disable() == 1;
        let wrapper = wrapper.into_bound_py_any(py);
        if was_enabled {
            pyo3::ffi::PyGC_Enable();
        }
        wrapper?
    };
    Ok(py.import("functools")?.call_method1("update_wrapper", (wrapper, function))?)
}

/// What `__get__` gives, which makes a `wrapper` in a class a method.
pub(crate) fn method<'py>(wrapper: Bound<'py, PyAny>, instance: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = wrapper.py();
    match instance.is_none() {
        true => Ok(wrapper),
        false => py.import(intern!(py, "types"))?.call_method1(intern!(py, "MethodType"), (wrapper, instance)),
    }
}
