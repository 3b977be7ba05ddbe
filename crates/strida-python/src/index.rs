//! Indexing. A key becomes a list of [`Index`] or [`Selector`] entries, whose meaning is the engine's.

use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;
use strida::{Context, Index, Kind, Scalar, Selector};
use strida_core::PerAxis;

use crate::array::Array;
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::operand::integers;
use crate::{number, object};

const NAME: &str = "index";

#[pymethods]
impl Array {
    fn __getitem__(&self, key: &Bound<'_, PyAny>) -> Result<Py<Array>> {
        if let Some(element) = self.at(key, |index| self.pluck(index)) {
            return object::new(key.py(), element);
        }
        let (py, mut indices) = (key.py(), PerAxis::new());
        let Some(view) = self.select(key, &mut indices)? else {
            let x = self.read();
            let selectors = selectors(key, x.context())?;
            return Array::compute(py, picking(&x, &selectors), || x.index(&selectors));
        };
        // As in NumPy, one element is a value, so that `x[0], x[1] = x[1], x[0]` swaps. An ellipsis asks for a view.
        if view.ndim() == 0 && !indices.contains(&Index::Ellipsis) { view.copy(py) } else { object::new(py, view.0) }
    }

    fn __setitem__(&self, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
        let poke = |index: &[isize]| self.poke(index, self.number_in(value)?).then_some(());
        if self.at(key, poke).is_some() {
            return Ok(());
        }
        match self.select(key, &mut PerAxis::new())? {
            Some(target) => Ok(target.assign(None, value)?),
            None => Ok(self.assign(Some(&selectors(key, &self.home())?), value)?),
        }
    }

    fn __delitem__(&self, _key: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyValueError::new_err("the elements of an array cannot be deleted"))
    }
}

impl Array {
    /// Calls `visit` with the index of the element that `key` names, if it is a plain integer for each of a few axes.
    #[inline(always)]
    fn at<T>(&self, key: &Bound<'_, PyAny>, visit: impl FnOnce(&[isize]) -> Option<T>) -> Option<T> {
        let (entries, mut index) = (entries(key), [0; 4]);
        let index = index.get_mut(..entries.len()).filter(|index| index.len() == self.ndim())?;
        for (place, entry) in index.iter_mut().zip(entries) {
            *place = match entry.cast_exact::<Array>() {
                Ok(array) => match array.get().peek(&[])? {
                    Scalar::Integer(value) => value.try_into().ok()?,
                    _ => return None,
                },
                Err(_) => entry.cast_exact::<PyInt>().ok()?.extract().ok()?,
            };
        }
        visit(index)
    }

    /// What `value` writes, if it is a plain number, or one element of this dtype on the host.
    #[inline(always)]
    fn number_in(&self, value: &Bound<'_, PyAny>) -> Option<Scalar> {
        match value.cast_exact::<Array>() {
            // A narrower float would not keep the bits of every NaN.
            Ok(array) if array.get().dtype() == self.dtype() => array.get().peek(&[]).filter(is_number),
            _ => number::builtin(value, || false).ok()?,
        }
    }

    /// The view that `key` selects, unless it has an array. Its entries are left in `indices`, which is too large to
    /// return cheaply.
    #[inline(always)]
    fn select(&self, key: &Bound<'_, PyAny>, indices: &mut PerAxis<Index>) -> Result<Option<Array>> {
        for entry in entries(key) {
            let Some(index) = index(entry)? else { return Ok(None) };
            indices.push(index);
        }
        Ok(Some(Array(self.view(|layout| layout.slice(indices)).map_err(|error| error.during(NAME))?)))
    }
}

fn is_number(value: &Scalar) -> bool {
    match value {
        Scalar::Float(value) => !value.is_nan(),
        Scalar::Complex(value) => !value.is_nan(),
        _ => true,
    }
}

#[inline(always)]
fn entries<'a, 'py>(key: &'a Bound<'py, PyAny>) -> &'a [Bound<'py, PyAny>] {
    key.cast::<PyTuple>().map_or(std::slice::from_ref(key), |tuple| tuple.as_slice())
}

fn selectors(key: &Bound<'_, PyAny>, home: &Context) -> Result<SmallVec<[Selector; 2]>> {
    let selector = |entry| match index(entry)? {
        Some(index) => Ok(Selector::Basic(index)),
        None => match integers(entry, home) {
            Ok(tensor) if tensor.dtype().kind() <= Kind::Integer => Ok(Selector::Tensor(tensor)),
            Err(error) if error.is_of_memory(key.py()) => Err(error),
            found => {
                let found = found
                    .map_or_else(|_| type_name(entry), |tensor| format!("{} of {}", type_name(entry), tensor.dtype()));
                refuse!(Index, NAME, "expected an integer, a slice, `...`, None, or integers or bools, not {found}")
            }
        },
    };
    entries(key).iter().map(selector).collect()
}

/// At most this much is read to index `x`.
fn picking(x: &strida::Tensor, selectors: &[Selector]) -> Work {
    let tensors =
        selectors.iter().filter_map(|entry| if let Selector::Tensor(tensor) = entry { Some(tensor) } else { None });
    tensors.map(Work::reading).fold(Work::reading(x), Work::times)
}

/// `entry` as a basic index, or `None` if it may be an array.
#[inline(always)]
fn index(entry: &Bound<'_, PyAny>) -> Result<Option<Index>> {
    if entry.is_exact_instance_of::<PySlice>() {
        let (mut start, mut stop, mut step) = (0, 0, 0);
        // SAFETY: the object is a slice. Missing and huge bounds become the furthest `isize`, which clamps alike.
        if unsafe { ffi::PySlice_Unpack(entry.as_ptr(), &mut start, &mut stop, &mut step) } != 0 {
            return Err(PyErr::fetch(entry.py()).into());
        }
        return Ok(Some(Index::Range { start: Some(start), stop: Some(stop), step }));
    }
    if entry.is_none() {
        return Ok(Some(Index::NewAxis));
    }
    if entry.is_exact_instance_of::<PyEllipsis>() {
        return Ok(Some(Index::Ellipsis));
    }
    // An array with no axes converts to an integer, but indexes as an array does, with a copy.
    // SAFETY: the object is alive, and the check cannot fail.
    if unsafe { ffi::PySequence_Check(entry.as_ptr()) } != 0 || entry.is_exact_instance_of::<PyBool>() {
        return Ok(None);
    }
    match entry.extract() {
        Ok(position) => Ok(Some(Index::At(position))),
        Err(error) if error.is_instance_of::<PyOverflowError>(entry.py()) => {
            refuse!(Index, NAME, "an index is out of range for any axis")
        }
        Err(_) => Ok(None),
    }
}
