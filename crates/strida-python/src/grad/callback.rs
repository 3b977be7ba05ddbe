//! Calls from the engine back into Python, whose exceptions must pass through it whole.

use std::cell::RefCell;

use pyo3::prelude::*;

use crate::error::{Error, Result};

thread_local! {
    /// The exception for which an error of the engine's is standing in.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

/// Runs `job` in the engine, without the GIL. It may call [`python`].
pub(super) fn engine<T: Send>(py: Python<'_>, job: impl FnOnce() -> strida::Result<T> + Send) -> Result<T> {
    py.detach(job).map_err(|error| RAISED.take().map_or(Error::Engine(error), Error::from))
}

/// Runs `job` with the GIL, on behalf of [`engine`].
pub(super) fn python<T>(job: impl FnOnce(Python<'_>) -> Result<T>) -> strida::Result<T> {
    Python::attach(|py| {
        job(py).map_err(|error| {
            RAISED.set(Some(error.into()));
            strida_core::error!(Value, "grad", "a Python function raised an exception")
        })
    })
}
