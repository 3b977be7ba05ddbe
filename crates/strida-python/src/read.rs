//! An array's values as Python numbers, lists and text.

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt};
use strida::{DType, Element, Kind, Scalar, Tensor, with_dtype};

use crate::array::Array;
use crate::dtype::name_of;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::number;

/// Enough digits after the point to identify any `f64` that is printed without an exponent.
const EXACT_DIGITS: usize = 24;

#[pymethods]
impl Array {
    /// The only element, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(number::to_python(py, self.scalar(py)?)?)
    }

    /// The elements as nested lists of Python numbers. An array with no axes gives a number.
    fn tolist<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let shape = self.layout().shape();
        with_dtype!(self.dtype(), T => {
            let values = self.inspect(py, Tensor::to_vec::<T>)?;
            // Only memory can fail here. The lists alone take a word for each number.
            let lists = || nest(py, shape, &values).map_err(|_| values.len().saturating_mul(size_of::<usize>()));
            Ok(strida_core::reserve::retry(lists).map_err(|error| error.during("tolist"))?)
        })
    }

    pub(crate) fn __bool__(&self, py: Python<'_>) -> Result<bool> {
        if self.size() != 1 {
            refuse!(Value, "bool", "the truth of {} elements is ambiguous; use `any` or `all`", self.size());
        }
        Ok(bool::from_scalar(self.scalar(py)?))
    }

    fn __int__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let number = self.number(py, "int")?;
        Ok(if self.dtype().kind() == Kind::Integer { number } else { py.get_type::<PyInt>().call1((number,))? })
    }

    fn __float__(&self, py: Python<'_>) -> Result<f64> {
        match self.peek(&[]) {
            Some(Scalar::Float(value)) => Ok(value),
            _ => Ok(self.number(py, "float")?.extract()?),
        }
    }

    fn __complex__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(py.get_type::<PyComplex>().call1((self.number(py, "complex")?,))?)
    }

    fn __index__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        if self.dtype().kind() != Kind::Integer {
            refuse!(DType, "index", "expected an integer dtype, not {}", name_of(self.dtype()));
        }
        self.number(py, "index")
    }

    fn __str__(&self, py: Python<'_>) -> Result<String> {
        if self.ndim() > 0 {
            return self.text(py, "", " ", None);
        }
        // One element prints as a Python number does, with the digits that identify it in its own dtype.
        let number = match self.dtype().kind() {
            Kind::Float => py.get_type::<PyFloat>().call1((self.text(py, "", "", Some(EXACT_DIGITS))?,))?,
            _ => self.item(py)?,
        };
        Ok(number.str()?.to_string())
    }

    fn __repr__(&self, py: Python<'_>) -> Result<String> {
        let values = self.text(py, "Array(", ", ", None)?;
        let hides_shape = values.contains("...") || (self.size() == 0 && self.ndim() > 1);
        let shape = if hides_shape { format!(", shape={}", self.shape(py)?) } else { String::new() };
        let device = Some(self.device()).filter(|name| name != "cpu").map(|name| format!(", device='{name}'"));
        Ok(format!("{values}{shape}, dtype={}{})", name_of(self.dtype()), device.unwrap_or_default()))
    }

    #[pyo3(signature = (format_spec, /))]
    fn __format__(&self, py: Python<'_>, format_spec: &str) -> Result<String> {
        if format_spec.is_empty() {
            return self.__str__(py);
        }
        Ok(self.number(py, "format")?.call_method1("__format__", (format_spec,))?.extract()?)
    }
}

impl Array {
    /// The only element.
    #[inline]
    pub(crate) fn scalar(&self, py: Python<'_>) -> Result<Scalar> {
        self.peek(&[]).map_or_else(|| self.inspect(py, Tensor::to_scalar), Ok)
    }

    /// The element of an array with no axes, for the conversion `operation`.
    fn number<'py>(&self, py: Python<'py>, operation: &'static str) -> Result<Bound<'py, PyAny>> {
        if self.ndim() > 0 {
            refuse!(DType, operation, "expected an array with no axes, not the shape {:?}", self.layout().shape());
        }
        self.item(py)
    }

    fn text(&self, py: Python<'_>, prefix: &str, separator: &str, precision: Option<usize>) -> Result<String> {
        let text = self.inspect(py, |x| x.render(prefix, separator, precision))?;
        Ok(if self.dtype() == DType::Bool { text.replace("true", "True").replace("false", "False") } else { text })
    }

    fn inspect<T: Send>(&self, py: Python<'_>, job: impl FnOnce(&Tensor) -> strida::Result<T> + Send) -> Result<T> {
        let x = self.read();
        Ok(Work::reading(&x).run(py, || job(&x))?)
    }
}

/// The `values`, which fill `shape`, as nested lists.
fn nest<'py, T: Element>(py: Python<'py>, shape: &[usize], values: &[T]) -> PyResult<Bound<'py, PyAny>> {
    match *shape {
        [] => number::to_python(py, values[0].into()),
        [len] => list(py, len, |place| number::to_python(py, values[place].into())),
        [len, ref inner @ ..] => {
            let size = inner.iter().product::<usize>();
            list(py, len, |place| nest(py, inner, &values[place * size..][..size]))
        }
    }
}

/// Unlike `PyList::new`, this reports refused memory as an exception.
#[inline(always)]
fn list<'py>(
    py: Python<'py>,
    len: usize,
    item: impl Fn(usize) -> PyResult<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: each slot of the new list is set once, and takes over a reference. A list may be dropped with empty slots.
    unsafe {
        let list = Bound::from_owned_ptr_or_err(py, ffi::PyList_New(len as isize))?;
        for place in 0..len {
            ffi::PyList_SET_ITEM(list.as_ptr(), place as isize, item(place)?.into_ptr());
        }
        Ok(list)
    }
}
