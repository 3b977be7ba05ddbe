//! Dtypes as Python objects. There is one for each, which NumPy takes for its own, and which compares and hashes as that.

use pyo3::exceptions::PyAttributeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString, PyTuple, PyType};
use strida::{DType, Kind};

use crate::array::Array;
use crate::error::{Error, Result, refuse};
use crate::exchange::numpy;
use crate::{add_functions, convert, number};

/// The type of an array's elements, such as `strida.float32`.
///
/// It equals whatever else names it as a `dtype` argument, such as `"float32"` or `numpy.float32`. Calling it converts a
/// value, as `strida.array` does.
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

    /// NumPy's letter for the kind: "b" for bools, "i" or "u" for integers, "f" for floats and "c" for complex numbers.
    #[getter]
    fn kind(&self) -> char {
        kind_of(self.0)
    }

    /// NumPy's letter for the dtype itself.
    #[getter]
    fn char(&self) -> char {
        letter_of(self.0)
    }

    /// The byte order, kind and size, such as "<f4". `bfloat16` has only its size, as "<V2".
    #[getter]
    fn str(&self) -> String {
        type_string(self.0)
    }

    /// Always true: elements are in the machine's byte order.
    #[getter]
    fn isnative(&self) -> bool {
        true
    }

    /// Always false: elements are never Python objects.
    #[getter]
    fn hasobject(&self) -> bool {
        false
    }

    /// Always None: elements have no fields.
    #[getter]
    fn names(&self) -> Option<()> {
        None
    }

    /// NumPy's dtype of this name, which is where `numpy.dtype` looks for it. `bfloat16` needs the package `ml_dtypes`.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        // Code that probes for the attribute expects no other exception.
        numpy::dtype(py, self.0).map_err(|error| PyAttributeError::new_err(error.value(py).to_string()))
    }

    /// NumPy's type for a scalar of this dtype.
    #[getter(r#type)]
    fn scalar_type<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.dtype(py)?.getattr(intern!(py, "type"))
    }

    #[pyo3(signature = (value, /))]
    fn __call__<'py>(&self, value: &Bound<'py, PyAny>) -> Result<Bound<'py, Array>> {
        convert::asarray(value, Some(DTypeLike(self.0)), None, Some(true))
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> PyResult<bool> {
        if let Ok(own) = other.cast_exact::<PyDType>() {
            return Ok(own.get().0 == self.0);
        }
        // NumPy's dtypes have one name for both byte orders.
        let is_swapped = || other.getattr_opt("isnative")?.map_or(Ok(false), |is_native| is_native.eq(false));
        Ok(named_by(other)? == Some(self.0) && !is_swapped()?)
    }

    /// NumPy hashes the kind, byte order, flags, size and alignment. Doing the same here spares importing it.
    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        static ALL: PyOnceLock<Vec<isize>> = PyOnceLock::new();
        let hash = |dtype: DType| {
            let text = type_string(dtype).into_bytes();
            let (order, kind) = (PyBytes::new(py, &text[..1]), PyBytes::new(py, &text[1..2]));
            let flags = if dtype == DType::BF16 { BFLOAT16_FLAGS } else { 0 };
            (kind, order, flags, dtype.size(), dtype.real().size()).into_pyobject(py)?.hash()
        };
        Ok(ALL.get_or_try_init(py, || DType::ALL.into_iter().map(hash).collect())?[self.0 as usize])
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

/// The flags of the NumPy dtype that `ml_dtypes` registers.
const BFLOAT16_FLAGS: u8 = 64;

fn kind_of(dtype: DType) -> char {
    match dtype.kind() {
        Kind::Bool => 'b',
        Kind::Integer if dtype.is_unsigned() => 'u',
        Kind::Integer => 'i',
        Kind::Float => 'f',
        Kind::Complex => 'c',
    }
}

/// The letter that NumPy and the `struct` module have for `dtype`, or that `ml_dtypes` has.
pub(crate) fn letter_of(dtype: DType) -> char {
    const LONG_IS_WIDE: bool = size_of::<std::ffi::c_long>() == 8;
    match dtype {
        DType::Bool => '?',
        DType::I8 => 'b',
        DType::I16 => 'h',
        DType::I32 => 'i',
        DType::I64 if LONG_IS_WIDE => 'l',
        DType::I64 => 'q',
        DType::U8 => 'B',
        DType::U16 => 'H',
        DType::U32 => 'I',
        DType::U64 if LONG_IS_WIDE => 'L',
        DType::U64 => 'Q',
        DType::F16 => 'e',
        DType::BF16 => 'E',
        DType::F32 => 'f',
        DType::F64 => 'd',
        DType::C64 => 'F',
        DType::C128 => 'D',
    }
}

/// The description of `dtype` in NumPy's array interface.
pub(crate) fn type_string(dtype: DType) -> String {
    let (order, kind) = (if dtype.size() == 1 { '|' } else { '<' }, kind_of(dtype));
    format!("{order}{}{}", if dtype == DType::BF16 { 'V' } else { kind }, dtype.size())
}

/// The dtype that NumPy's users mean by `name`, such as "float32", "single", "f4" or "f".
fn parse(name: &str) -> Option<DType> {
    let known = match name {
        "int" | "intp" | "longlong" | "q" => Some(DType::I64),
        "uint" | "uintp" | "ulonglong" | "Q" => Some(DType::U64),
        "half" => Some(DType::F16),
        "single" => Some(DType::F32),
        "float" | "double" => Some(DType::F64),
        "complex" => Some(DType::C128),
        _ => DType::ALL.into_iter().find(|&dtype| name_of(dtype) == name),
    };
    known.or_else(|| {
        let code = name.strip_prefix(['<', '=', '|']).unwrap_or(name);
        let is_meant = |&dtype: &DType| code.chars().eq([letter_of(dtype)]) || type_string(dtype)[1..] == *code;
        DType::ALL.into_iter().filter(|&dtype| dtype != DType::BF16).find(is_meant)
    })
}

/// The dtype that a string, a type or another library's dtype names.
fn named_by(object: &Bound<'_, PyAny>) -> PyResult<Option<DType>> {
    let name = match object.cast::<PyType>() {
        Ok(class) => Some(class.name()?.into_any()),
        Err(_) if object.is_instance_of::<PyString>() => Some(object.clone()),
        Err(_) => object.getattr_opt(intern!(object.py(), "name"))?,
    };
    Ok(name.as_ref().and_then(|name| name.extract::<&str>().ok()).and_then(parse))
}

/// A dtype as an argument: Strida's own, its name or code, a Python number type, or a NumPy dtype or scalar type.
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
        match named_by(&object)? {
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
            match number::integer_dtype(&item, number)? {
                Some(dtype) => dtypes.push(dtype),
                None => numbers.push(number),
            }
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
