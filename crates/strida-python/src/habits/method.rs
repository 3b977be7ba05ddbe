//! The methods of NumPy's arrays that the standard has only as functions, or not at all.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyTuple};
use strida::UnaryOp;

use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::quantized::MaybeQuantized;
use crate::{gather, movement, number, order};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

#[pymethods]
impl Array {
    /// Writes the number `value` over every element.
    #[pyo3(signature = (value, /))]
    fn fill(&self, value: Object<'_, '_>) -> Result<()> {
        if !value.cast_exact::<Array>().is_ok_and(|array| array.get().ndim() == 0) {
            number::required("fill", value, true)?;
        }
        self.assign(None, value)
    }

    /// Sorts in place. See `strida.sort`.
    #[pyo3(signature = (axis=-1, *, descending=false, stable=true))]
    #[pyo3(text_signature = "($self, axis=-1, *, descending=False, stable=True)")]
    fn sort(slf: &Bound<'_, Self>, axis: isize, descending: bool, stable: bool) -> Result<()> {
        let sorted = order::sort(slf.py(), ArrayLike(slf.clone()), Some(axis), descending, stable)?;
        slf.get().write_back(slf.py(), "sort", sorted)
    }

    /// See `strida.argsort`.
    #[pyo3(signature = (axis=Some(-1), *, descending=false, stable=true))]
    #[pyo3(text_signature = "($self, axis=-1, *, descending=False, stable=True)")]
    fn argsort(slf: Bound<'_, Self>, axis: Option<isize>, descending: bool, stable: bool) -> Result<Py<Array>> {
        order::argsort(slf.py(), ArrayLike(slf), axis, descending, stable)
    }

    /// See `strida.searchsorted`.
    #[pyo3(signature = (v, /, side="left", sorter=None))]
    fn searchsorted(
        slf: Bound<'_, Self>,
        v: Object<'_, '_>,
        side: &str,
        sorter: Option<ArrayLike<'_>>,
    ) -> Result<Py<Array>> {
        order::searchsorted(slf.py(), ArrayLike(slf), v, side, sorter)
    }

    /// See `strida.nonzero`.
    fn nonzero(slf: Bound<'_, Self>) -> Result<Bound<'_, PyTuple>> {
        gather::nonzero(slf.py(), ArrayLike(slf))
    }

    /// See `strida.take`.
    #[pyo3(signature = (indices, /, axis=None))]
    fn take(slf: Bound<'_, Self>, indices: Object<'_, '_>, axis: Option<isize>) -> Result<Py<Array>> {
        gather::take(slf.py(), MaybeQuantized::Plain(ArrayLike(slf)), indices, axis)
    }

    /// See `strida.repeat`.
    #[pyo3(signature = (repeats, /, axis=None))]
    fn repeat(slf: Bound<'_, Self>, repeats: Object<'_, '_>, axis: Option<isize>) -> Result<Py<Array>> {
        movement::repeat(slf.py(), ArrayLike(slf), repeats, axis)
    }

    /// The complex conjugate.
    fn conjugate(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Conj)
    }

    /// A copy of the elements' bytes, in row-major order.
    fn tobytes<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyBytes>> {
        let x = self.read();
        let packed = Work::reading(&x).run(py, || x.contiguous()?.to_cpu()?.eval())?;
        let bytes = packed.as_bytes()?;
        // Unlike `PyBytes::new`, this reports refused memory as an exception.
        Ok(PyBytes::new_with(py, bytes.len(), |target| {
            target.copy_from_slice(bytes);
            Ok(())
        })?)
    }

    /// What Python's `round` gives for the element of an array with no axes.
    #[pyo3(signature = (ndigits=None, /))]
    fn __round__<'py>(&self, py: Python<'py>, ndigits: Option<Object<'_, 'py>>) -> Result<Bound<'py, PyAny>> {
        if self.ndim() > 0 {
            refuse!(DType, "round", "Python's round takes an array with no axes; use the method `round`");
        }
        let value = number::to_python(py, self.scalar(py)?)?;
        Ok(py.import("builtins")?.call_method1("round", (value, ndigits))?)
    }
}
