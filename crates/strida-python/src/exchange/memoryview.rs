//! Imports through the buffer protocol, which describes any strides and either byte order.

use std::ffi::CStr;
use std::mem::MaybeUninit;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use strida::{Access, DType, Kind, Layout, Tensor};

use super::Owner;
use crate::error::{Result, refuse};
use crate::gil::Work;

const NAME: &str = "asarray";

/// Whether `object` has the protocol.
pub(super) fn is_offered(object: &Bound<'_, PyAny>) -> bool {
    // SAFETY: the object is alive.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) == 1 }
}

/// The elements of `object`, as its format describes them or as `dtype`, which has the same size.
pub(super) fn import(object: &Bound<'_, PyAny>, dtype: Option<DType>) -> Result<Tensor> {
    let view = PyMemoryView::from(object)?;
    let Description { first, access, item_size, format, shape, strides } = Description::of(&view)?;
    let (order, code) = format.split_at(usize::from(format.starts_with(['@', '=', '<', '>', '!', '^'])));
    let Some(dtype) = dtype.or_else(|| dtype_of(code, item_size)).filter(|dtype| dtype.size() == item_size) else {
        refuse!(DType, NAME, "no dtype matches the buffer format {format:?}");
    };
    let borrow = |first, dtype, shape: &[usize], strides: &[isize]| {
        // SAFETY: the protocol keeps the memory in place while the view lives, and nothing else can release the view.
        let tensor = unsafe { Tensor::from_foreign(first, dtype, shape, strides, access, Owner::new(view)) };
        tensor.map_err(|error| error.during(NAME))
    };
    // Strida runs only on little-endian machines.
    let is_swapped = matches!(order, ">" | "!") && item_size > 1;
    let size = item_size as isize;
    let long_axes = || shape.iter().copied().zip(strides.iter().copied()).filter(|&(len, _)| len > 1);
    if shape.contains(&0) || (!is_swapped && long_axes().all(|(_, stride)| stride % size == 0)) {
        return Ok(borrow(first, dtype, &shape, &strides.iter().map(|stride| stride / size).collect::<Vec<_>>())?);
    }
    // Two more axes, over an element's parts and each part's bytes, let a plain copy put the bytes in order.
    let part = dtype.real().size();
    let inner = [(item_size / part, part as isize), (part, if is_swapped { -1 } else { 1 })];
    let (lens, steps): (Vec<_>, Vec<_>) = long_axes().chain(inner).unzip();
    let bytes = borrow(first.wrapping_add(if is_swapped { part - 1 } else { 0 }), DType::U8, &lens, &steps)?;
    let gather = || Tensor::from_bytes(bytes.contiguous()?.as_bytes()?, dtype, &shape);
    Ok(Work::reading(&bytes).run(object.py(), gather)?)
}

/// The adjacent bytes of `object` as the row-major elements of `shape`.
pub(super) fn import_bytes(object: &Bound<'_, PyAny>, dtype: DType, shape: &[usize]) -> Result<Tensor> {
    const NAME: &str = "unpickle";
    let view = PyMemoryView::from(&PyMemoryView::from(object)?.call_method1("cast", ("B",))?)?;
    let (described, layout) = (Description::of(&view)?, Layout::contiguous(NAME, shape)?);
    if described.shape != [layout.len() * dtype.size()] {
        refuse!(Value, NAME, "{} bytes are not the elements of {dtype}{shape:?}", described.shape[0]);
    }
    let Description { first, access, .. } = described;
    // SAFETY: the layout spans just the view's bytes, which stay in place while it lives. Nothing else can release it.
    let tensor = unsafe { Tensor::from_foreign(first, dtype, shape, layout.strides(), access, Owner::new(view)) };
    Ok(tensor.map_err(|error| error.during(NAME))?)
}

/// What the protocol says of some memory.
struct Description {
    first: *const u8,
    access: Access,
    item_size: usize,
    format: String,
    shape: Vec<usize>,
    /// In bytes.
    strides: Vec<isize>,
}

impl Description {
    fn of(view: &Bound<'_, PyMemoryView>) -> PyResult<Description> {
        let mut buffer = MaybeUninit::uninit();
        // SAFETY: a request that succeeds fills the buffer, with a format and, for each axis, a length and a stride.
        unsafe {
            if ffi::PyObject_GetBuffer(view.as_ptr(), buffer.as_mut_ptr(), ffi::PyBUF_RECORDS_RO) != 0 {
                return Err(PyErr::fetch(view.py()));
            }
            let buffer = buffer.assume_init_mut();
            let axes = 0..buffer.ndim as usize;
            let description = Description {
                first: buffer.buf.cast(),
                access: if buffer.readonly == 0 { Access::Shared } else { Access::ReadOnly },
                item_size: buffer.itemsize as usize,
                format: CStr::from_ptr(buffer.format).to_string_lossy().into_owned(),
                shape: axes.clone().map(|axis| *buffer.shape.add(axis) as usize).collect(),
                strides: axes.map(|axis| *buffer.strides.add(axis)).collect(),
            };
            ffi::PyBuffer_Release(buffer);
            Ok(description)
        }
    }
}

/// The dtype for a type code of the `struct` module. A code's size depends on the platform, so that is given too.
fn dtype_of(code: &str, size: usize) -> Option<DType> {
    let (kind, is_unsigned) = match code {
        "?" => (Kind::Bool, false),
        "b" | "h" | "i" | "l" | "q" | "n" => (Kind::Integer, false),
        "B" | "H" | "I" | "L" | "Q" | "N" => (Kind::Integer, true),
        "e" => return Some(DType::F16),
        "f" | "d" => (Kind::Float, false),
        "Zf" | "Zd" | "F" | "D" => (Kind::Complex, false),
        _ => return None,
    };
    DType::ALL.into_iter().find(|dtype| (dtype.kind(), dtype.is_unsigned(), dtype.size()) == (kind, is_unsigned, size))
}
