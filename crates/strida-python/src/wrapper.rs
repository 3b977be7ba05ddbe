//! Objects that wrap a function, and pass for it.

use pyo3::prelude::*;
use pyo3::{IntoPyObjectExt, intern};

use crate::error::{Result, refuse, type_name};

/// The most wrappers directly around one function. Calling or freeing them recurses with no Python frame to count.
const MAX_DEPTH: usize = 64;

/// `wrapper`, with the name and the docstring of `function`, of which `operation` made it.
pub(crate) fn of<'py>(
    operation: &'static str,
    function: &Bound<'py, PyAny>,
    wrapper: impl IntoPyObject<'py>,
) -> Result<Bound<'py, PyAny>> {
    if !function.is_callable() {
        refuse!(DType, operation, "expected a function, not {}", type_name(function));
    }
    let inner = |outer: &Bound<'py, PyAny>| outer.getattr("__dict__").ok()?.get_item("__wrapped__").ok();
    if std::iter::successors(Some(function.clone()), inner).nth(MAX_DEPTH).is_some() {
        refuse!(Value, operation, "the function has been wrapped {MAX_DEPTH} times already");
    }
    let py = function.py();
    Ok(py.import("functools")?.call_method1("update_wrapper", (wrapper.into_bound_py_any(py)?, function))?)
}

/// What `__get__` gives, which makes a `wrapper` in a class a method.
pub(crate) fn method<'py>(wrapper: Bound<'py, PyAny>, instance: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = wrapper.py();
    match instance.is_none() {
        true => Ok(wrapper),
        false => py.import(intern!(py, "types"))?.call_method1(intern!(py, "MethodType"), (wrapper, instance)),
    }
}
