//! Dtypes as Python objects, of which there is one for each, so that they compare and hash by identity.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyString, PyTuple, PyType};
use strida::DType;

use crate::array::Array;
use crate::error::{Error, Result, refuse};
use crate::{add_functions, number};

/// The type of an array's elements, such as `strida.float32`.
#[pyclass(frozen, immutable_type, name = "DType", module = "strida")]
pub(crate) struct PyDType(DType);

impl PyDType {
    /// The object for `dtype`.
    pub(crate) fn of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyDType>> {
        static ALL: PyOnceLock<Vec<Py<PyDType>>> = PyOnceLock::new();
        let all = ALL.get_or_try_init(py, || DType::ALL.iter().map(|&dtype| Py::new(py, PyDType(dtype))).collect())?;
        Ok(all[dtype as usize].bind(py).clone())
    }
}

#[pymethods]
impl PyDType {
    /// The name that it has in the module, and in NumPy.
    #[getter]
    fn name(&self) -> &'static str {
        name_of(self.0)
    }

    /// The bytes in one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    fn __str__(&self) -> &'static str {
        self.name()
    }

    fn __repr__(&self) -> String {
        format!("strida.{}", self.name())
    }

    /// A copy or a pickle is the module's own object again.
    fn __reduce__(&self) -> &'static str {
        self.name()
    }
}

/// The name of `dtype` in Python.
pub(crate) fn name_of(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "bool",
        DType::I8 => "int8",
        DType::I16 => "int16",
        DType::I32 => "int32",
        DType::I64 => "int64",
        DType::U8 => "uint8",
        DType::U16 => "uint16",
        DType::U32 => "uint32",
        DType::U64 => "uint64",
        DType::F16 => "float16",
        DType::BF16 => "bfloat16",
        DType::F32 => "float32",
        DType::F64 => "float64",
        DType::C64 => "complex64",
        DType::C128 => "complex128",
    }
}

/// A dtype as an argument: Strida's own, its name, a Python number type, or a NumPy dtype or scalar type.
#[derive(Clone, Copy)]
pub(crate) struct DTypeLike(pub(crate) DType);

impl DTypeLike {
    /// The dtype that was given, or else `default`.
    pub(crate) fn or(given: Option<DTypeLike>, default: DType) -> DType {
        given.map_or(default, |given| given.0)
    }
}

impl FromPyObject<'_, '_> for DTypeLike {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<DTypeLike> {
        if let Ok(own) = object.cast_exact::<PyDType>() {
            return Ok(DTypeLike(own.get().0));
        }
        let name = match object.cast::<PyType>() {
            Ok(class) => Some(class.name()?.into_any()),
            Err(_) if object.is_instance_of::<PyString>() => Some(object.to_owned()),
            Err(_) => object.getattr_opt("name")?,
        };
        let dtype = match name.as_ref().and_then(|name| name.extract::<&str>().ok()) {
            Some("int") => Some(DType::I64),
            Some("float") => Some(DType::F64),
            Some("complex") => Some(DType::C128),
            name => DType::ALL.into_iter().find(|&dtype| Some(name_of(dtype)) == name),
        };
        match dtype {
            Some(dtype) => Ok(DTypeLike(dtype)),
            None => refuse!(DType, "dtype", "expected a dtype such as strida.float32, not {}", object.repr()?),
        }
    }
}

/// The dtype in which arrays, dtypes and plain numbers combine.
#[pyfunction(signature = (*arrays_and_dtypes))]
fn result_type<'py>(arrays_and_dtypes: &Bound<'py, PyTuple>) -> Result<Bound<'py, PyDType>> {
    const NAME: &str = "result_type";
    let (mut dtypes, mut numbers) = (Vec::new(), Vec::new());
    for item in arrays_and_dtypes {
        if let Ok(array) = item.cast_exact::<Array>() {
            dtypes.push(array.get().dtype());
        } else if let Some(number) = number::plain(&item, || false)? {
            numbers.push(number);
        } else {
            dtypes.push(item.extract::<DTypeLike>()?.0);
        }
    }
    if dtypes.is_empty() {
        refuse!(Value, NAME, "expected at least one array or dtype");
    }
    let Some(common) = DType::promote_all(dtypes.into_iter()) else {
        refuse!(DType, NAME, "no dtype holds both u64 and a signed integer");
    };
    Ok(PyDType::of(arrays_and_dtypes.py(), numbers.iter().fold(common, |common, number| number.promote(common)))?)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    add_functions!(module; result_type);
    DType::ALL.into_iter().try_for_each(|dtype| module.add(name_of(dtype), PyDType::of(module.py(), dtype)?))
}
