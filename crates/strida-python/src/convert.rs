//! Arrays from other objects, and from arrays of other dtypes.

use pyo3::prelude::*;
use strida::{Buffer, Context, DType, Tensor};

use crate::array::Array;
use crate::dtype::{DTypeLike, name_of};
use crate::error::{Result, refuse, type_name};
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::runtime::Device;
use crate::{add_functions, exchange, nested, object};

/// An array from a number, nested sequences, an array, or anything with DLPack or the buffer protocol.
///
/// Memory is shared where it can be, unless `copy` is true. If `copy` is false and it cannot be, that is an error.
/// Operations on shared memory run at once, since its owner may change it: a copy lets them fuse.
#[pyfunction(signature = (obj, /, dtype=None, *, device=None, copy=None))]
pub(crate) fn asarray<'py>(
    obj: &Bound<'py, PyAny>,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
    copy: Option<bool>,
) -> Result<Bound<'py, Array>> {
    const NAME: &str = "asarray";
    let (py, dtype) = (obj.py(), dtype.map(|given| given.0));
    if let Ok(array) = obj.cast_exact::<Array>() {
        return converted(NAME, array.clone(), dtype, device, copy);
    }
    let tensor = Device::run(device.clone(), || tensor_of(obj, dtype, 0))?;
    imported(NAME, py, tensor, dtype, device, copy)
}

/// The values of `object`, which are put in `home` unless it is an array, and so has a device of its own.
pub(crate) fn tensor_in(
    home: impl FnOnce() -> Context,
    object: &Bound<'_, PyAny>,
    dtype: Option<DType>,
) -> Result<Tensor> {
    match object.cast_exact::<Array>() {
        Ok(array) => Ok(array.get().read()),
        Err(_) => home().enter(|| tensor_of(object, dtype, 0)),
    }
}

/// The values of any `object`, which lies `depth` sequences deep. Plain numbers are given `dtype` directly.
pub(crate) fn tensor_of(object: &Bound<'_, PyAny>, dtype: Option<DType>, depth: usize) -> Result<Tensor> {
    if let Ok(array) = object.cast_exact::<Array>() {
        return Ok(array.get().read());
    }
    if let Some(tensor) = nested::import(object, dtype, depth)? {
        return Ok(tensor);
    }
    match exchange::import(object)? {
        Some(tensor) => match Context::current() {
            current if current.device() == tensor.context().device() => Ok(tensor),
            current => Ok(Work::reading(&tensor).run(object.py(), || tensor.to_context(&current))?),
        },
        None => {
            refuse!(DType, "asarray", "expected an array, a number or a sequence of them, not {}", type_name(object))
        }
    }
}

/// An array over the memory of anything with `__dlpack__`, or a copy of it if `copy` is true.
///
/// Memory on another library's GPU is taken only if `device` is given: its producer then copies it to the host.
#[pyfunction(signature = (x, /, *, device=None, copy=None))]
fn from_dlpack<'py>(x: &Bound<'py, PyAny>, device: Option<Device>, copy: Option<bool>) -> Result<Bound<'py, Array>> {
    const NAME: &str = "from_dlpack";
    match x.cast_exact::<Array>() {
        Ok(array) => converted(NAME, array.clone(), None, device, copy),
        Err(_) => {
            let terms = exchange::dlpack::Terms { moves: device.is_some(), shares: copy == Some(false) };
            imported(NAME, x.py(), exchange::dlpack::import(x, terms)?, None, device, copy)
        }
    }
}

/// An array for a `tensor` that either borrows an object's memory or is a new copy of its values.
fn imported<'py>(
    operation: &'static str,
    py: Python<'py>,
    tensor: Tensor,
    dtype: Option<DType>,
    device: Option<Device>,
    copy: Option<bool>,
) -> Result<Bound<'py, Array>> {
    let is_copy = !tensor.is_borrowed();
    if is_copy && copy == Some(false) && !tensor.is_empty() {
        refuse!(
            Value,
            operation,
            "`copy` is false, but only aligned elements in native byte order can be shared, and only on the CPU"
        );
    }
    converted(
        operation,
        object::new(py, Buffer::adopt(tensor))?.into_bound(py),
        dtype,
        device,
        copy.filter(|_| !is_copy),
    )
}

/// `array` itself, if it has `dtype`, is on `device`, and no copy is asked for.
fn converted<'py>(
    operation: &'static str,
    array: Bound<'py, Array>,
    dtype: Option<DType>,
    device: Option<Device>,
    copy: Option<bool>,
) -> Result<Bound<'py, Array>> {
    let (py, own) = (array.py(), array.get().dtype());
    if let Some(Device(context)) = device.filter(|device| device.0.device() != array.get().home().device()) {
        if copy == Some(false) {
            refuse!(Value, operation, "`copy` is false, but the array needs a copy to be on {}", context.device());
        }
        return converted(operation, Array::moved(array, &context)?, dtype, None, None);
    }
    let new = match (dtype.filter(|&dtype| dtype != own), copy) {
        (None, Some(true)) => array.get().copy(py)?,
        (None, _) => return Ok(array),
        (Some(dtype), Some(false)) => {
            refuse!(Value, operation, "`copy` is false, but {} needs a copy to become {}", name_of(own), name_of(dtype))
        }
        (Some(dtype), _) => array.get().map(py, |x| x.cast(dtype).map_err(|error| error.during(operation)))?,
    };
    Ok(new.into_bound(py))
}

/// Converts to `dtype`. If `copy` is false and `x` has it already, the result is `x`.
///
/// Floats become integers by truncating and saturating, with NaN as zero. Integers wrap.
#[pyfunction(signature = (x, dtype, /, *, copy=true, device=None))]
fn astype(x: ArrayLike<'_>, dtype: DTypeLike, copy: bool, device: Option<Device>) -> Result<Bound<'_, Array>> {
    converted("astype", x.0, Some(dtype.0), device, copy.then_some(true))
}

#[pymethods]
impl Array {
    /// See `strida.astype`.
    #[pyo3(signature = (dtype, /, *, copy=true))]
    fn astype(slf: Bound<'_, Self>, dtype: DTypeLike, copy: bool) -> Result<Bound<'_, Array>> {
        converted("astype", slf, Some(dtype.0), None, copy.then_some(true))
    }

    /// The same values in memory of their own, packed in this array's order of axes.
    pub(crate) fn copy(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.map(py, Tensor::copy)
    }

    fn __copy__(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.copy(py)
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, py: Python<'_>, _memo: &Bound<'_, PyAny>) -> Result<Py<Array>> {
        self.copy(py)
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; asarray, astype, from_dlpack);
    Ok(())
}
