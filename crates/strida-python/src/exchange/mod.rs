//! Memory shared with other libraries.
//!
//! Any thread may let go of imported memory, and none waits for the GIL to do so: see [`Owner`].

mod buffer;
mod dispatch;
pub(crate) mod dlpack;
mod memoryview;
pub(crate) mod numpy;
pub(crate) mod pickle;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::{ffi, intern};
use strida::{Export, Tensor};

use crate::array::Array;
use crate::dtype::PyDType;
use crate::error::Result;
use crate::gil::Work;

/// The object that keeps imported memory alive. Without the GIL, dropping it leaves that to PyO3, at the next call.
struct Owner(Option<Py<PyAny>>);

impl Owner {
    fn new<T>(object: Bound<'_, T>) -> Owner {
        Owner(Some(object.into_any().unbind()))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        // PyO3 does not know that the GIL is held while an array is freed, or while a borrower calls a deleter.
        // SAFETY: the check may be made on any thread, at any time.
        if unsafe { ffi::PyGILState_Check() } == 1 {
            Python::try_attach(|_| self.0 = None);
        }
    }
}

/// A tensor over the memory of `object`, or over a copy if it cannot be used as it lies; or `None` if it offers none.
pub(crate) fn import(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    if let Some(tensor) = numpy::import(object)? {
        return Ok(Some(tensor));
    }
    if object.hasattr(intern!(object.py(), "__dlpack__"))? {
        return dlpack::import(object, dlpack::Terms::default()).map(Some);
    }
    memoryview::is_offered(object).then(|| memoryview::import(object, None)).transpose()
}

impl Array {
    /// Hands out the address of the elements, once they are computed. An audit hook hears of it first.
    fn lend(&self, py: Python<'_>) -> Result<Export> {
        static AUDIT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        crate::HEAP.check()?;
        let event = (intern!(py, "strida.export"), self.shape(py)?, PyDType::of(py, self.dtype())?);
        AUDIT.import(py, "sys", "audit")?.call1(event)?;
        let work = Work::reading(&self.read());
        // SAFETY: as with NumPy's arrays, it is the program's job not to write while another thread computes. The
        // binding keeps no snapshot or slice from one call to the next.
        Ok(work.run(py, || unsafe { self.export() })?)
    }

    /// Whether a borrower may write through `export`. Writes to a view that repeats elements would collide.
    fn allows_writes(&self, export: &Export) -> bool {
        export.is_writable() && !self.layout().may_overlap()
    }
}
