//! The array class and its attributes. Its other methods are with their families.

use std::ops::Deref;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use strida::{Buffer, Layout, Tensor};

use crate::dtype::PyDType;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::object;

/// An array of any dtype and rank. Its views share its memory, and see each other's writes.
///
/// `asarray` and the other creation functions make one.
#[pyclass(frozen, immutable_type, module = "strida")]
pub(crate) struct Array(pub(crate) Buffer);

impl Deref for Array {
    type Target = Buffer;

    #[inline]
    fn deref(&self) -> &Buffer {
        &self.0
    }
}

impl Array {
    /// A snapshot of the values.
    #[inline(always)]
    pub(crate) fn read(&self) -> Tensor {
        self.0.read().expect("an array's buffer is never freed or acquired")
    }

    /// A new array with the values that `job` gives.
    #[inline(always)]
    pub(crate) fn compute(
        py: Python<'_>,
        work: Work,
        job: impl FnOnce() -> strida::Result<Tensor> + Send,
    ) -> Result<Py<Array>> {
        if work.is_large() {
            return Array::compute_detached(py, job);
        }
        // Each `?` would move the result once more, and the moves show in the time of a small call.
        match job() {
            Ok(tensor) => match Buffer::new(tensor) {
                Ok(buffer) => object::new(py, buffer),
                Err(error) => Err(error.into()),
            },
            Err(error) => Err(error.into()),
        }
    }

    #[inline(never)]
    fn compute_detached(py: Python<'_>, job: impl FnOnce() -> strida::Result<Tensor> + Send) -> Result<Py<Array>> {
        let result = object::new(py, py.detach(|| Buffer::new(job()?))?)?;
        // A loop that is not Python code, such as `functools.reduce`, would never look for Ctrl-C.
        py.check_signals()?;
        Ok(result)
    }

    /// A new array with the values that `job` makes from this one's.
    #[inline(always)]
    pub(crate) fn map(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Tensor) -> strida::Result<Tensor> + Send,
    ) -> Result<Py<Array>> {
        let x = self.read();
        Array::compute(py, Work::reading(&x), || job(&x))
    }

    /// The view with the layout that `change` makes. An error names `operation`.
    #[inline(always)]
    pub(crate) fn viewed(
        &self,
        py: Python<'_>,
        operation: &'static str,
        change: impl FnOnce(&Layout) -> strida::Result<Layout>,
    ) -> Result<Py<Array>> {
        object::new(py, self.view(change).map_err(|error| error.during(operation))?)
    }
}

#[pymethods]
impl Array {
    /// The type of the elements.
    #[getter(dtype)]
    fn dtype_object<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDType>> {
        PyDType::of(py, self.dtype())
    }

    /// The length of each axis.
    #[getter]
    pub(crate) fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout().shape())
    }

    /// The distance between neighbours along each axis, in elements.
    #[getter]
    fn strides<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.layout().strides())
    }

    /// The number of axes.
    #[getter]
    pub(crate) fn ndim(&self) -> usize {
        self.layout().rank()
    }

    /// The number of elements.
    #[getter]
    pub(crate) fn size(&self) -> usize {
        self.layout().len()
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.dtype().size()
    }

    /// The bytes in all the elements.
    #[getter]
    fn nbytes(&self) -> usize {
        self.size() * self.itemsize()
    }

    /// The bytes of the object and of the elements. A view counts only those that it shows, and each of them once.
    fn __sizeof__(&self, py: Python<'_>) -> PyResult<usize> {
        let header: usize = py.get_type::<Array>().getattr("__basicsize__")?.extract()?;
        Ok(header + self.layout().unbroadcast().len() * self.itemsize())
    }

    pub(crate) fn __len__(&self) -> Result<usize> {
        match self.layout().shape() {
            [] => refuse!(DType, "len", "an array with no axes has no length, and cannot be iterated over"),
            [first, ..] => Ok(*first),
        }
    }

    /// The module `strida`, which follows the Array API standard.
    #[pyo3(signature = (*, api_version=None))]
    fn __array_namespace__<'py>(&self, py: Python<'py>, api_version: Option<&str>) -> Result<Bound<'py, PyModule>> {
        const VERSIONS: [&str; 5] = ["2021.12", "2022.12", "2023.12", "2024.12", "2025.12"];
        if let Some(version) = api_version.filter(|version| !VERSIONS.contains(version)) {
            refuse!(Value, "__array_namespace__", "expected one of the versions {VERSIONS:?}, not {version:?}");
        }
        Ok(py.import("strida")?)
    }
}
