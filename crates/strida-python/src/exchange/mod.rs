//! Memory shared with other libraries.
//!
//! What keeps imported memory alive is always a Python object. So any thread may let go of it without waiting for the
//! GIL: if it does not hold it, PyO3 drops the object at the next call. A write is the only operation that can let go
//! under a buffer's lock, and [`Array::assign`] holds on until the lock is free.

pub(crate) mod dlpack;
mod memoryview;
pub(crate) mod numpy;

use pyo3::intern;
use pyo3::prelude::*;
use strida::{Export, Tensor};

use crate::array::Array;
use crate::error::Result;
use crate::gil::Work;

/// A tensor over the memory of `object`, or over a copy if it cannot be used as it lies; or `None` if it offers none.
pub(crate) fn import(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    if let Some(tensor) = numpy::import(object)? {
        return Ok(Some(tensor));
    }
    if object.hasattr(intern!(object.py(), "__dlpack__"))? {
        return dlpack::import(object).map(Some);
    }
    memoryview::is_offered(object).then(|| memoryview::import(object, None)).transpose()
}

impl Array {
    /// Hands out the address of the elements, once they are computed.
    fn lend(&self, py: Python<'_>) -> Result<Export> {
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
