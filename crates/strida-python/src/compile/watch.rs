//! The arrays and settings that a trace depends on, watched for being replaced.
//!
//! The engine sees a write to an array, but not `model.weight = other`. So each path that the [search](super::search)
//! found from the function to an array or a setting is followed again at each call. No user's code runs on the way.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMappingProxy, PyString, PyTuple};
use strida::Layout;

use crate::array::Array;
use crate::tree::is_plain;

/// What one object must be like.
pub(super) enum Watch {
    /// An array, by its memory and layout, so that it is not kept alive.
    Array(usize, Layout),
    /// Another library's array.
    Foreign(Py<PyAny>),
    /// A number, a string or the like, with the name that code knows it by, if it has one.
    Setting(Py<PyAny>, Option<String>),
    /// Anything with these parts; and of this length, if it is a container.
    Parts(Vec<(Part, Watch)>, Option<usize>),
}

pub(super) enum Part {
    Attribute(Py<PyString>),
    Key(Py<PyAny>),
    Place(usize),
}

impl Part {
    pub(super) fn named(py: Python<'_>, name: &str) -> Part {
        Part::Attribute(PyString::intern(py, name).unbind())
    }

    pub(super) fn key(py: Python<'_>, name: &str) -> Part {
        Part::Key(PyString::intern(py, name).into_any().unbind())
    }

    /// This part of `object`, as it is stored: a class's own `__getattr__` or `__getitem__` could do anything.
    #[inline]
    pub(super) fn of<'py>(&self, object: &Bound<'py, PyAny>) -> Option<Bound<'py, PyAny>> {
        match self {
            // SAFETY: both objects are alive, and this gives a new reference or sets an error.
            Part::Attribute(name) => unsafe {
                Bound::from_owned_ptr_or_err(object.py(), ffi::PyObject_GenericGetAttr(object.as_ptr(), name.as_ptr()))
                    .ok()
            },
            Part::Key(key) if object.is_exact_instance_of::<PyMappingProxy>() => object.get_item(key).ok(),
            Part::Key(key) => object.cast::<PyDict>().ok()?.get_item(key).ok()?,
            Part::Place(place) if object.is_instance_of::<PyList>() => {
                object.cast::<PyList>().ok()?.get_item(*place).ok()
            }
            Part::Place(place) => object.cast::<PyTuple>().ok()?.get_item(*place).ok(),
        }
    }
}

/// The number of items in a dict, a list or a tuple.
pub(super) fn stored_len(object: &Bound<'_, PyAny>) -> Option<usize> {
    let sequence = || {
        object.cast::<PyList>().map(PyListMethods::len).or_else(|_| object.cast::<PyTuple>().map(PyTupleMethods::len))
    };
    object.cast::<PyDict>().map(PyDictMethods::len).ok().or_else(|| sequence().ok())
}

impl Watch {
    /// Whether `object` is as it was.
    pub(super) fn holds(&self, object: &Bound<'_, PyAny>) -> bool {
        match self {
            Watch::Array(memory, layout) => object
                .cast_exact::<Array>()
                .is_ok_and(|array| array.get().memory_id() == *memory && array.get().layout() == layout),
            Watch::Foreign(seen) => seen.is(object),
            Watch::Setting(seen, _) => seen.is(object) || is_same_value(seen.bind(object.py()), object),
            Watch::Parts(parts, len) => {
                (len.is_none() || *len == stored_len(object))
                    && parts.iter().all(|(part, watch)| part.of(object).is_some_and(|part| watch.holds(&part)))
            }
        }
    }

    /// Stops watching the tallies that the function has just changed itself: the length of a container without arrays,
    /// and a setting whose name `is_tally`.
    pub(super) fn excuse_tallies(&mut self, object: &Bound<'_, PyAny>, is_tally: &impl Fn(&str) -> bool) {
        let has_array = self.has_array();
        let Watch::Parts(parts, len) = self else { return };
        len.take_if(|len| !has_array && Some(*len) != stored_len(object));
        parts.retain_mut(|(part, watch)| {
            let now = part.of(object);
            now.iter().for_each(|now| watch.excuse_tallies(now, is_tally));
            let is_excused = matches!(watch, Watch::Setting(_, name) if name.as_deref().is_none_or(is_tally));
            !is_excused || now.is_some_and(|now| watch.holds(&now))
        });
    }

    pub(super) fn has_array(&self) -> bool {
        match self {
            Watch::Array(..) | Watch::Foreign(_) => true,
            Watch::Setting(..) => false,
            Watch::Parts(parts, _) => parts.iter().any(|(_, watch)| watch.has_array()),
        }
    }
}

/// By their texts, since equality would confuse the two zeros.
#[cold]
fn is_same_value(seen: &Bound<'_, PyAny>, now: &Bound<'_, PyAny>) -> bool {
    let text = |object: &Bound<'_, PyAny>| object.repr().map(|text| text.to_string()).ok();
    is_plain(seen) && seen.get_type().is(now.get_type()) && text(seen).is_some_and(|seen| Some(seen) == text(now))
}
