//! Takes back what a function did to the objects that it can reach, when its trace will never give the arrays that it
//! left in them their values.

use std::collections::HashMap;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

/// What some objects held, by their addresses.
#[derive(Default)]
pub(super) struct Undo<'py> {
    dicts: HashMap<usize, [Bound<'py, PyDict>; 2]>,
    lists: HashMap<usize, (Bound<'py, PyList>, Vec<Bound<'py, PyAny>>)>,
    /// Each is an object, an attribute's name and its value.
    attributes: Vec<(Bound<'py, PyAny>, String, Bound<'py, PyAny>)>,
    /// Each is a module's globals, a name and its value.
    globals: Vec<(Bound<'py, PyAny>, String, Bound<'py, PyAny>)>,
}

impl<'py> Undo<'py> {
    /// Notes the items of `object`, if it is a dict or a list.
    pub(super) fn note_items(&mut self, object: &Bound<'py, PyAny>) -> PyResult<()> {
        if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.dicts.insert(object.as_ptr().addr(), [dict.clone(), dict.copy()?]);
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            self.lists.insert(object.as_ptr().addr(), (list.clone(), list.iter().collect()));
        }
        Ok(())
    }

    pub(super) fn note_attribute(&mut self, object: &Bound<'py, PyAny>, name: &str, value: Bound<'py, PyAny>) {
        self.attributes.push((object.clone(), name.to_owned(), value));
    }

    pub(super) fn note_global(&mut self, globals: &Bound<'py, PyAny>, name: &str, value: Bound<'py, PyAny>) {
        self.globals.push((globals.clone(), name.to_owned(), value));
    }

    /// Whether any of the dicts or lists has changed.
    pub(super) fn finds_other_items(&self) -> bool {
        self.dicts.values().any(dict_differs) || self.lists.values().any(list_differs)
    }

    /// Puts back whatever has changed.
    pub(super) fn restore(self) -> PyResult<()> {
        for [dict, copy] in self.dicts.into_values().filter(dict_differs) {
            dict.clear();
            dict.update(copy.as_mapping())?;
        }
        for (list, items) in self.lists.into_values().filter(list_differs) {
            list.set_slice(0, list.len(), PyList::new(list.py(), items)?.as_any())?;
        }
        for (object, name, value) in self.attributes {
            if !object.getattr(&name).is_ok_and(|now| now.is(&value)) {
                object.setattr(name, value)?;
            }
        }
        self.globals.into_iter().try_for_each(|(globals, name, value)| globals.set_item(name, value))
    }
}

fn dict_differs([dict, copy]: &[Bound<'_, PyDict>; 2]) -> bool {
    dict.len() != copy.len() || dict.iter().zip(copy).any(|(now, then)| !(now.0.is(then.0) && now.1.is(then.1)))
}

fn list_differs((list, items): &(Bound<'_, PyList>, Vec<Bound<'_, PyAny>>)) -> bool {
    list.len() != items.len() || list.iter().zip(items).any(|(now, then)| !now.is(then))
}
