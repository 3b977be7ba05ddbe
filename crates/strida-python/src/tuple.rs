//! Several arrays as one result.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use strida::{Buffer, Tensor};

use crate::array::Array;
use crate::error::Result;
use crate::object;

/// A class of named tuples, which is made on first use.
pub(crate) struct NamedTuple {
    name: &'static str,
    fields: &'static str,
    class: PyOnceLock<Py<PyAny>>,
}

impl NamedTuple {
    /// `fields` are separated by spaces.
    pub(crate) const fn new(name: &'static str, fields: &'static str) -> NamedTuple {
        NamedTuple { name, fields, class: PyOnceLock::new() }
    }

    /// An instance that holds `items`.
    pub(crate) fn of<'py>(&self, items: Bound<'py, PyTuple>) -> Result<Bound<'py, PyAny>> {
        static NEW: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = items.py();
        let class = self.class.get_or_try_init(py, || {
            py.import("strida._tuples")?.call_method1("named_tuple", (self.name, self.fields)).map(Bound::unbind)
        })?;
        // The class's own constructor is Python code that only calls this one, and takes several times as long.
        let new = NEW.get_or_try_init(py, || py.get_type::<PyTuple>().getattr("__new__").map(Bound::unbind))?;
        Ok(new.bind(py).call1((class, items))?)
    }

    /// An instance that holds an array for each of `tensors`.
    pub(crate) fn of_tensors<'py, const N: usize>(
        &self,
        py: Python<'py>,
        tensors: [Tensor; N],
    ) -> Result<Bound<'py, PyAny>> {
        let mut arrays = [const { None }; N];
        for (slot, tensor) in arrays.iter_mut().zip(tensors) {
            *slot = Some(array(py, tensor)?);
        }
        self.of(PyTuple::new(py, arrays)?)
    }
}

/// A new array that holds `tensor`.
pub(crate) fn array(py: Python<'_>, tensor: Tensor) -> Result<Py<Array>> {
    object::new(py, Buffer::new(tensor)?)
}
