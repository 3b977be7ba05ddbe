//! Pickling. The elements go as one run of bytes, in the order in which they lie, which protocol 5 passes without a copy.
//!
//! Pickles name the two functions that load them, so those keep their names and parameters.

use std::ffi::c_int;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};
use pyo3::{IntoPyObjectExt, ffi};
use strida::{Buffer, Tensor, TensorResult};

use super::memoryview;
use crate::arguments::{Integers, Shape};
use crate::array::Array;
use crate::dtype::{DTypeLike, name_of};
use crate::error::Result;
use crate::gil::Work;
use crate::object;
use crate::quantized::QuantizedArray;
use crate::runtime::Device;

/// The first protocol that has out-of-band buffers.
const OUT_OF_BAND: i32 = 5;

/// A contiguous snapshot on the host, as read-only bytes. While it lives, a write to its array goes to a copy,
/// unless another library shares the memory.
#[pyclass(frozen, module = "strida")]
struct Snapshot(Tensor);

#[pymethods]
impl Snapshot {
    unsafe fn __getbuffer__(slf: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let bytes = slf.get().0.as_bytes().map_err(crate::error::Error::from)?;
        let (first, len) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as isize);
        // SAFETY: Python passes a description to fill, which then holds the snapshot, and so its bytes, as read-only.
        match unsafe { ffi::PyBuffer_FillInfo(view, slf.as_ptr(), first, len, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(slf.py())),
        }
    }
}

/// A function that loads, and its arguments.
type Recipe<'py> = (Bound<'py, PyAny>, Bound<'py, PyTuple>);

fn loader<'py>(py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import("strida._strida")?.getattr(name)
}

#[pymethods]
impl Array {
    #[pyo3(signature = (protocol, /))]
    fn __reduce_ex__<'py>(&self, py: Python<'py>, protocol: i32) -> Result<Recipe<'py>> {
        let x = self.read();
        let order: Vec<isize> = x.layout().axis_order().into_iter().map(|axis| axis as isize).collect();
        let packed = Work::reading(&x).run(py, || x.permute(&order).contiguous().to_cpu().eval())?;
        packed.as_bytes().map_err(|error| error.during("pickle"))?;
        let shape = PyTuple::new(py, packed.shape())?;
        let class = match protocol {
            OUT_OF_BAND.. => py.import("pickle")?.getattr("PickleBuffer")?,
            _ => py.get_type::<PyBytes>().into_any(),
        };
        let data = class.call1((Snapshot(packed),))?;
        let arguments = (data, name_of(self.dtype()), shape, PyTuple::new(py, order)?, self.device());
        Ok((loader(py, "_load_array")?, arguments.into_pyobject(py)?))
    }
}

/// The array on `device` whose axis `order[i]` is axis `i` of the row-major elements in `data`.
#[pyfunction(name = "_load_array")]
fn load_array(
    data: &Bound<'_, PyAny>,
    dtype: DTypeLike,
    shape: Shape,
    order: Integers,
    device: Device,
) -> Result<Py<Array>> {
    let (py, packed) = (data.py(), memoryview::import_bytes(data, dtype.0, &shape)?);
    // Bytes come from the pickle itself. A copy of them can be written, and operations on it fuse.
    let copies = data.is_exact_instance_of::<PyBytes>();
    let x = Work::reading(&packed).run(py, || {
        let placed = if copies && device.0.is_host() { packed.copy() } else { packed.to_context(&device.0) };
        placed.move_axes(&*Integers::or_all(None, shape.len()), &*order)
    })?;
    object::new(py, Buffer::adopt(x))
}

#[pymethods]
impl QuantizedArray {
    fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Recipe<'py>> {
        let py = slf.py();
        let parts = ["codes", "scales", "shape"].map(|name| slf.getattr(name));
        let options = slf.getattr("scheme")?;
        options.set_item("packed_axis", slf.getattr("packed_axis")?)?;
        let arguments = (PyTuple::new(py, parts.into_iter().collect::<PyResult<Vec<_>>>()?)?, options);
        Ok((loader(py, "_load_quantized")?, arguments.into_pyobject(py)?))
    }
}

/// What `QuantizedArray.from_parts` makes of these arguments.
#[pyfunction(name = "_load_quantized")]
fn load_quantized<'py>(parts: &Bound<'py, PyTuple>, options: &Bound<'py, PyDict>) -> PyResult<Bound<'py, PyAny>> {
    let py = parts.py();
    py.get_type::<QuantizedArray>().into_bound_py_any(py)?.call_method("from_parts", parts, Some(options))
}

/// Adds the loaders, but not to the names that the package exports.
pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.setattr("_load_array", wrap_pyfunction!(load_array, module)?)?;
    module.setattr("_load_quantized", wrap_pyfunction!(load_quantized, module)?)
}
