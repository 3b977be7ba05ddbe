//! `strida.profile`: the kernels that a block of code runs.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{ProfileEntry, Profiler};

use crate::add_functions;
use crate::error::{Result, refuse};
use crate::tuple::NamedTuple;

thread_local! {
    /// The profiler of each block that this thread is in, by the address of its object.
    static RUNNING: RefCell<HashMap<usize, Profiler>> = RefCell::default();
}

/// The kernels that a `with` block ran, in the order of their first runs. It prints as a table.
#[pyclass(frozen, immutable_type, module = "strida")]
struct Profile(OnceLock<strida::Profile>);

/// A context manager that records the kernels that this thread runs inside it.
///
/// Work that is still pending when the block ends has not run, so `eval` the results inside.
#[pyfunction]
fn profile() -> Profile {
    Profile(OnceLock::new())
}

#[pymethods]
impl Profile {
    fn __enter__(slf: Bound<'_, Self>) -> Result<Bound<'_, Self>> {
        if slf.get().0.get().is_some() {
            refuse!(Value, "profile", "this profile has been used; make another");
        }
        RUNNING.with_borrow_mut(|running| running.insert(slf.as_ptr().addr(), Profiler::start()));
        Ok(slf)
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(slf: Bound<'_, Self>, _exception: Bound<'_, PyTuple>) -> Result<()> {
        let Some(profiler) = RUNNING.with_borrow_mut(|running| running.remove(&slf.as_ptr().addr())) else {
            refuse!(Value, "profile", "a profile ends on the thread that began it");
        };
        slf.get().0.get_or_init(|| profiler.finish());
        Ok(())
    }

    /// For each distinct kernel: its `operations`, its operands' `signature`, and its `calls`, `seconds` and `bytes`.
    /// On a GPU, also its `dispatches`, and whether it went `through_host`.
    #[getter]
    fn entries<'py>(&self, py: Python<'py>) -> Result<Vec<Bound<'py, PyAny>>> {
        static ENTRY: NamedTuple =
            NamedTuple::new("ProfileEntry", "operations signature calls seconds bytes dispatches through_host");
        let entry =
            |ProfileEntry { operations, signature, calls, time, bytes, dispatches, through_host }: &ProfileEntry| {
                let (operations, seconds) = (PyTuple::new(py, operations)?, time.as_secs_f64());
                ENTRY.of((operations, signature, calls, seconds, bytes, dispatches, through_host).into_pyobject(py)?)
            };
        let Some(profile) = self.0.get() else { refuse!(Value, "profile", "the `with` block has not ended") };
        profile.entries().iter().map(entry).collect()
    }

    fn __repr__(&self) -> String {
        self.0.get().map_or_else(|| "<a profile that has not ended>".to_owned(), ToString::to_string)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; profile);
    module.add_class::<Profile>()
}
