//! Objects that wrap a function, and pass for it.

use std::ops::Deref;

use pyo3::intern;
use pyo3::prelude::*;

use crate::error::{Result, refuse, type_name};

/// The fields of a wrapper.
///
/// Python zeroes the object and then allocates its dict, before they are written. That can start a collection, which
/// visits the object, or fail, which frees it. So all zeros must be a value.
pub(crate) struct Fields<T>(Option<Box<T>>);

impl<T> Fields<T> {
    pub(crate) fn new(fields: T) -> Fields<T> {
        Fields(Some(Box::new(fields)))
    }

    /// The fields, unless the object is still being made.
    pub(crate) fn written(&self) -> Option<&T> {
        self.0.as_deref()
    }
}

impl<T> Deref for Fields<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.written().expect("only the collector sees a wrapper that is being made")
    }
}

/// `wrapper`, with the name and the docstring of `function`, of which `operation` made it.
pub(crate) fn of<'py>(
    operation: &'static str,
    function: &Bound<'py, PyAny>,
    wrapper: impl IntoPyObject<'py>,
) -> Result<Bound<'py, PyAny>> {
    if !function.is_callable() {
        refuse!(DType, operation, "expected a function, not {}", type_name(function));
    }
    Ok(function.py().import("functools")?.call_method1("update_wrapper", (wrapper, function))?)
}

/// What `__get__` gives, which makes a `wrapper` in a class a method.
pub(crate) fn method<'py>(wrapper: Bound<'py, PyAny>, instance: Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = wrapper.py();
    match instance.is_none() {
        true => Ok(wrapper),
        false => py.import(intern!(py, "types"))?.call_method1(intern!(py, "MethodType"), (wrapper, instance)),
    }
}
