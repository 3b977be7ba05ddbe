//! The globals and the enclosed variables that a function names, watched for being bound to other objects.

use pyo3::prelude::*;
use pyo3::types::{PyCode, PyDict, PyFunction};
use pyo3::{PyTraverseError, PyVisit, ffi};

/// Where a variable is.
enum Variable {
    Global(Py<PyDict>, Py<PyAny>),
    Enclosed(Py<PyAny>),
}

/// Each variable, with the object that it had when last seen, if it had one.
#[derive(Default)]
pub(super) struct Names(Vec<(Variable, Option<Py<PyAny>>)>);

impl Variable {
    fn value<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        match self {
            Variable::Global(globals, name) => globals.bind(py).get_item(name).ok().flatten(),
            // SAFETY: a closure holds cells, and this gives a new reference, or null without an error for an empty one.
            Variable::Enclosed(cell) => unsafe { Bound::from_owned_ptr_or_opt(py, ffi::PyCell_Get(cell.as_ptr())) },
        }
    }
}

impl Names {
    /// Those of `function` as they are now. Anything but a Python function or method has none.
    pub(super) fn of(function: &Bound<'_, PyAny>) -> PyResult<Names> {
        let (py, inner) = (function.py(), function.getattr_opt("__func__")?);
        let Ok(function) = inner.as_ref().unwrap_or(function).cast::<PyFunction>() else {
            return Ok(Names::default());
        };
        let globals = function.getattr("__globals__")?.cast_into::<PyDict>()?;
        let cells: Option<Vec<Py<PyAny>>> = function.getattr("__closure__")?.extract()?;
        let mut variables: Vec<_> = cells.into_iter().flatten().map(Variable::Enclosed).collect();
        // A function's code holds that of the functions and comprehensions within it.
        let mut codes = vec![function.getattr("__code__")?];
        while let Some(code) = codes.pop() {
            for name in code.getattr("co_names")?.extract::<Vec<Py<PyAny>>>()? {
                if globals.contains(&name)? {
                    variables.push(Variable::Global(globals.clone().unbind(), name));
                }
            }
            let constants: Vec<Bound<'_, PyAny>> = code.getattr("co_consts")?.extract()?;
            codes.extend(constants.into_iter().filter(|constant| constant.is_instance_of::<PyCode>()));
        }
        let watch = |variable: Variable| {
            let value = variable.value(py).map(Bound::unbind);
            (variable, value)
        };
        Ok(Names(variables.into_iter().map(watch).collect()))
    }

    /// Whether each variable still has its object.
    pub(super) fn hold(&self, py: Python<'_>) -> bool {
        self.0
            .iter()
            .all(|(variable, seen)| variable.value(py).as_ref().map(Bound::as_ptr) == seen.as_ref().map(Py::as_ptr))
    }

    pub(super) fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|(variable, seen)| {
            match variable {
                Variable::Global(globals, _) => visit.call(globals)?,
                Variable::Enclosed(cell) => visit.call(cell)?,
            }
            visit.call(seen)
        })
    }
}
