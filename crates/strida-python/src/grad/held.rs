//! Python objects that a tape keeps alive, and the way to them for Python's collector of cycles.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

thread_local! {
    /// What has been held in the function that this thread is differentiating.
    static HOLDINGS: RefCell<Option<Holdings>> = const { RefCell::new(None) };
}

pub(super) struct Held(Arc<Py<PyAny>>);

impl Held {
    pub(super) fn new(object: Bound<'_, PyAny>) -> Held {
        let object = Arc::new(object.unbind());
        HOLDINGS.with_borrow_mut(|holdings| holdings.iter_mut().for_each(|all| all.0.push(Arc::downgrade(&object))));
        Held(object)
    }

    pub(super) fn bind<'py>(&self, py: Python<'py>) -> &Bound<'py, PyAny> {
        self.0.bind(py)
    }
}

/// The objects that one tape holds, and no other.
#[derive(Default)]
pub(super) struct Holdings(Vec<Weak<Py<PyAny>>>);

impl Holdings {
    /// Calls `function`, which is being differentiated. Within another such, both tapes share what it holds, and the
    /// collector must not hear of one reference twice, so neither claims it.
    pub(super) fn during<T>(function: impl FnOnce() -> T) -> (T, Holdings) {
        let outer = HOLDINGS.replace(Some(Holdings::default()));
        let (is_alone, result) = (outer.is_none(), function());
        (result, HOLDINGS.replace(outer).filter(|_| is_alone).unwrap_or_default())
    }

    pub(super) fn traverse(&self, visit: &PyVisit<'_>) -> Result<(), PyTraverseError> {
        self.0.iter().filter_map(Weak::upgrade).try_for_each(|object| visit.call(&*object))
    }
}
