//! Exchange with NumPy, which is never imported just to recognise its objects: they exist only once it has been.

use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use strida::{DType, Export, Tensor};

use super::memoryview;
use crate::array::Array;
use crate::dtype::{name_of, type_string};
use crate::error::{Result, refuse};

static ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();

/// Whether `object` is a NumPy array.
pub(crate) fn is_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    is_instance(object, &ARRAY, "ndarray")
}

/// Whether `object` is a NumPy array and no more. A subclass, such as a masked array, means more than its elements.
pub(crate) fn is_plain_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    Ok(is_array(object)? && ARRAY.get(object.py()).is_some_and(|class| object.get_type().is(class)))
}

/// Whether `object` is a NumPy scalar.
pub(crate) fn is_scalar(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    is_instance(object, &CLASS, "generic")
}

fn is_instance(object: &Bound<'_, PyAny>, class: &PyOnceLock<Py<PyAny>>, name: &str) -> PyResult<bool> {
    let py = object.py();
    if class.get(py).is_none() {
        let numpy = py.import(intern!(py, "sys"))?.getattr("modules")?.call_method1("get", ("numpy",))?;
        if let Some(found) = numpy.getattr_opt(name)? {
            class.get_or_init(py, || found.unbind());
        }
    }
    class.get(py).map_or(Ok(false), |class| object.is_instance(class.bind(py)))
}

/// NumPy's counterpart of `dtype`.
pub(crate) fn dtype(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if dtype == DType::BF16 {
        let missing = |_| PyTypeError::new_err("NumPy has no bfloat16: install ml_dtypes, or cast to float32");
        py.import("ml_dtypes").map_err(missing)?;
    }
    CLASS.import(py, "numpy", "dtype")?.call1((name_of(dtype),))
}

/// The elements of a NumPy array or scalar, or `None` for any other object.
pub(super) fn import(object: &Bound<'_, PyAny>) -> Result<Option<Tensor>> {
    let py = object.py();
    // The buffer of a scalar that NumPy does not define itself is raw bytes, with no hint of their type.
    let array = match (is_array(object)?, is_scalar(object)?) {
        (true, _) => object.clone(),
        (_, true) => object.call_method0(intern!(py, "__array__"))?,
        _ => return Ok(None),
    };
    let dtype = array.getattr(intern!(py, "dtype"))?;
    let kind = dtype.getattr(intern!(py, "kind"))?.extract::<char>()?;
    let tensor = if "biufc".contains(kind) && dtype.getattr(intern!(py, "isbuiltin"))?.ne(USER_DEFINED)? {
        memoryview::import(&array, None)?
    } else if dtype.getattr("name")?.eq("bfloat16")? {
        memoryview::import(&array.call_method1("view", ("uint16",))?, Some(DType::BF16))?
    } else {
        refuse!(DType, "asarray", "no dtype matches NumPy's {dtype}");
    };
    Ok(Some(tensor))
}

/// The `isbuiltin` of a dtype from another package, such as `ml_dtypes`.
const USER_DEFINED: u8 = 2;

/// The base of a NumPy array over a Strida array's memory.
#[pyclass(frozen, module = "strida")]
struct Loan {
    _export: Export,
    #[pyo3(get, name = "__array_interface__")]
    interface: Py<PyDict>,
}

#[pymethods]
impl Array {
    /// Above NumPy's arrays and below Dask's, so that where chunks of both kinds meet, Dask joins them as Strida's.
    #[classattr]
    #[pyo3(name = "__array_priority__")]
    const PRIORITY: f64 = 1.0;

    /// A NumPy array over the same memory, or over a copy of a GPU's. `bfloat16` needs the package `ml_dtypes`.
    #[pyo3(signature = (dtype=None, copy=None))]
    fn __array__<'py>(
        slf: Bound<'py, Self>,
        dtype: Option<Bound<'py, PyAny>>,
        copy: Option<bool>,
    ) -> Result<Bound<'py, PyAny>> {
        let (py, shared) = (slf.py(), Array::to_cpu(slf.clone())?);
        if copy == Some(false) && !shared.is(&slf) {
            refuse!(Value, "__array__", "`copy` is false, but the array is on {}", slf.get().device());
        }
        let numpy = py.import(intern!(py, "numpy"))?;
        let mut array = numpy.call_method1(intern!(py, "asarray"), (shared.get().loan(py)?,))?;
        if slf.get().dtype() == DType::BF16 {
            array = array.call_method1("view", (self::dtype(py, DType::BF16)?,))?;
        }
        let options = copy.map(|copy| [("copy", copy)].into_py_dict(py)).transpose()?;
        Ok(numpy.call_method(if copy.is_some() { "array" } else { "asarray" }, (array, dtype), options.as_ref())?)
    }
}

impl Array {
    fn loan(&self, py: Python<'_>) -> Result<Loan> {
        let (export, dtype, interface) = (self.lend(py)?, self.dtype(), PyDict::new(py));
        let strides = self.layout().strides().iter().map(|stride| stride * dtype.size() as isize);
        interface.set_item("version", 3)?;
        interface.set_item("typestr", type_string(if dtype == DType::BF16 { DType::U16 } else { dtype }))?;
        interface.set_item("shape", self.shape(py)?)?;
        interface.set_item("strides", PyTuple::new(py, strides)?)?;
        interface.set_item("data", (export.as_ptr().expose_provenance(), !self.allows_writes(&export)))?;
        Ok(Loan { _export: export, interface: interface.unbind() })
    }
}
