//! Iteration along the first axis.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;
use strida::Index;

use crate::array::Array;
use crate::error::Result;
use crate::object;

/// An iterator over the rows of an array, which are views, or over the elements of a vector, which are copies.
#[pyclass(frozen, immutable_type, module = "strida")]
struct Rows {
    array: Py<Array>,
    next: AtomicUsize,
}

#[pymethods]
impl Array {
    fn __iter__(slf: &Bound<'_, Self>) -> Result<Rows> {
        slf.get().__len__()?;
        Ok(Rows { array: slf.clone().unbind(), next: AtomicUsize::new(0) })
    }
}

#[pymethods]
impl Rows {
    fn __iter__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    fn __next__(&self, py: Python<'_>) -> Result<Option<Py<Array>>> {
        if self.__length_hint__() == 0 {
            return Ok(None);
        }
        // The GIL orders these, so no locked addition is needed.
        let (array, place) = (self.array.get(), self.next.load(Relaxed));
        self.next.store(place + 1, Relaxed);
        if let Some(element) = array.pluck(&[place as isize]) {
            return object::new(py, element).map(Some);
        }
        let row = array.view(|layout| layout.slice(&[Index::At(place as isize)]))?;
        if array.ndim() == 1 { Array(row).copy(py) } else { object::new(py, row) }.map(Some)
    }

    fn __length_hint__(&self) -> usize {
        self.array.get().layout().shape()[0] - self.next.load(Relaxed)
    }
}
