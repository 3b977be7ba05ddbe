//! Indexing and iteration. A key becomes a list of [`Index`] entries, whose meaning is the engine's.

use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PySlice, PyTuple};
use strida::Index;
use strida_core::PerAxis;

use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::object;

const NAME: &str = "index";

#[pymethods]
impl Array {
    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> Result<Py<Array>> {
        let (py, mut indices) = (key.py(), PerAxis::new());
        let view = self.select(key, &mut indices)?;
        // As in NumPy, one element is a value, so that `x[0], x[1] = x[1], x[0]` swaps. An ellipsis asks for a view.
        if view.ndim() == 0 && !indices.contains(&Index::Ellipsis) { view.copy(py) } else { object::new(py, view.0) }
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let target = self.select(key, &mut PerAxis::new())?;
        Ok(target.assign(value)?)
    }

    fn __delitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyValueError::new_err("the elements of an array cannot be deleted"))
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> Result<Bound<'py, PyAny>> {
        slf.get().__len__()?;
        // SAFETY: the array is alive, and the call gives a new reference or sets an exception.
        Ok(unsafe { Bound::from_owned_ptr_or_err(slf.py(), ffi::PySeqIter_New(slf.as_ptr())) }?)
    }
}

impl Array {
    /// The view that `key` selects. Its entries are left in `indices`, which is too large to return cheaply.
    #[inline(always)]
    fn select(&self, key: &Bound<'_, PyAny>, indices: &mut PerAxis<Index>) -> Result<Array> {
        for entry in key.cast::<PyTuple>().map_or(std::slice::from_ref(key), |tuple| tuple.as_slice()) {
            indices.push(index(entry)?);
        }
        Ok(Array(self.view(|layout| layout.slice(indices)).map_err(|error| error.during(NAME))?))
    }
}

#[inline(always)]
fn index(entry: &Bound<'_, PyAny>) -> Result<Index> {
    if entry.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the object is a slice. Missing and huge bounds become the furthest `isize`, which clamps alike.
        if unsafe { ffi::PySlice_Unpack(entry.as_ptr(), &mut start, &mut stop, &mut step) } != 0 {
            return Err(PyErr::fetch(entry.py()).into());
        }
        return Ok(Index::Range { start: Some(start), stop: Some(stop), step });
    }
    if entry.is_none() {
        return Ok(Index::NewAxis);
    }
    if entry.is_exact_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    match entry.extract() {
        Ok(position) if !entry.is_exact_instance_of::<PyBool>() => Ok(Index::At(position)),
        Err(error) if error.is_instance_of::<PyOverflowError>(entry.py()) => {
            refuse!(Index, NAME, "an index is out of range for any axis")
        }
        _ => refuse!(Index, NAME, "expected an integer, a slice, `...` or None, not {}", type_name(entry)),
    }
}
