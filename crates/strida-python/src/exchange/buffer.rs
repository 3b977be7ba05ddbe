//! Exports through the buffer protocol.

use std::ffi::{CString, c_int};
use std::ptr::null_mut;

use pyo3::exceptions::PyBufferError;
use pyo3::ffi;
use pyo3::prelude::*;
use strida::{DType, Export, Kind};

use crate::array::Array;
use crate::dtype::letter_of;

/// What a borrower's description points to, until it is released.
struct Loan {
    export: Export,
    format: CString,
    shape: Vec<isize>,
    /// In bytes.
    strides: Vec<isize>,
}

#[pymethods]
impl Array {
    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        // SAFETY: Python passes a description to fill. It must name no object if the request fails.
        unsafe { (*view).obj = null_mut() };
        let (array, asks) = (slf.get(), |request: c_int| flags & request == request);
        let (dtype, layout) = (array.dtype(), array.layout());
        let (by_rows, by_columns) = (layout.is_contiguous(), layout.transpose().is_contiguous());
        if !array.home().is_host() {
            return Err(failure(format_args!("memory on {} cannot be shared; call `to_cpu` first", array.device())));
        } else if dtype == DType::BF16 && asks(ffi::PyBUF_FORMAT) {
            return Err(failure("there is no format for bfloat16"));
        } else if (!by_rows && (asks(ffi::PyBUF_C_CONTIGUOUS) || !asks(ffi::PyBUF_STRIDES)))
            || (!by_columns && asks(ffi::PyBUF_F_CONTIGUOUS))
            || (!by_rows && !by_columns && asks(ffi::PyBUF_ANY_CONTIGUOUS))
        {
            return Err(failure("the elements are not adjacent in the order asked for; call `contiguous` first"));
        }
        let export = array.lend(slf.py())?;
        let is_writable = array.allows_writes(&export);
        if asks(ffi::PyBUF_WRITABLE) && !is_writable {
            return Err(failure("the memory is read-only"));
        }
        let prefix = if dtype.kind() == Kind::Complex { "Z" } else { "" };
        let size = dtype.size() as isize;
        let loan = Box::leak(Box::new(Loan {
            export,
            format: CString::new(format!("{prefix}{}", letter_of(dtype.real())))?,
            shape: layout.shape().iter().map(|&len| len as isize).collect(),
            strides: layout.strides().iter().map(|stride| stride * size).collect(),
        }));
        let has_axes = layout.rank() > 0;
        // SAFETY: as above. All that the description points to is the loan's, which lives until it is released.
        unsafe {
            (*view).buf = loan.export.as_ptr().cast();
            (*view).len = layout.len() as isize * size;
            (*view).itemsize = size;
            (*view).readonly = c_int::from(!is_writable);
            (*view).ndim = if asks(ffi::PyBUF_ND) { layout.rank() as c_int } else { 1 };
            (*view).format = if asks(ffi::PyBUF_FORMAT) { loan.format.as_ptr().cast_mut() } else { null_mut() };
            (*view).shape = if has_axes && asks(ffi::PyBUF_ND) { loan.shape.as_mut_ptr() } else { null_mut() };
            (*view).strides = if has_axes && asks(ffi::PyBUF_STRIDES) { loan.strides.as_mut_ptr() } else { null_mut() };
            (*view).suboffsets = null_mut();
            (*view).internal = std::ptr::from_mut(loan).cast();
            (*view).obj = slf.into_ptr();
        }
        Ok(())
    }

    unsafe fn __releasebuffer__(&self, view: *mut ffi::Py_buffer) {
        // SAFETY: Python releases each description once, and `__getbuffer__` left a boxed loan in it.
        drop(unsafe { Box::from_raw((*view).internal.cast::<Loan>()) });
    }
}

fn failure(problem: impl std::fmt::Display) -> PyErr {
    PyBufferError::new_err(format!("buffer: {problem}"))
}
