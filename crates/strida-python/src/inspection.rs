//! What the Array API lets a program ask: about dtypes, and about the library itself.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString, PyTuple};
use strida::{Context, DType, Kind, Precision};
use strida_core::layout::MAX_RANK;

use crate::add_functions;
use crate::arguments::choose;
use crate::array::Array;
use crate::dtype::{DTypeLike, PyDType, name_of};
use crate::error::{Error, Result, refuse};
use crate::runtime::{Device, devices};
use crate::tuple::NamedTuple;

/// A dtype, or an array that stands for its own.
struct DTypeOf(DType);

impl FromPyObject<'_, '_> for DTypeOf {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<DTypeOf> {
        match object.cast_exact::<Array>() {
            Ok(array) => Ok(DTypeOf(array.get().dtype())),
            Err(_) => Ok(DTypeOf(object.extract::<DTypeLike>()?.0)),
        }
    }
}

/// The limits of a floating-point dtype or array: `bits`, `eps`, `max`, `min`, `smallest_normal` and `dtype`.
///
/// For a complex dtype they are those of its parts. `tiny` is NumPy's name for `smallest_normal`.
#[pyfunction(signature = (r#type, /))]
fn finfo(py: Python<'_>, r#type: DTypeOf) -> Result<Bound<'_, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("FloatInfo", "bits eps max min smallest_normal tiny dtype");
    let dtype = r#type.0.real();
    if dtype.kind() != Kind::Float {
        refuse!(Value, "finfo", "expected a floating-point dtype, not {}", name_of(dtype));
    }
    let Precision { epsilon, tiny, huge } = Precision::of(dtype);
    RESULT.of((8 * dtype.size(), epsilon, huge, -huge, tiny, tiny, PyDType::of(py, dtype)?).into_pyobject(py)?)
}

/// The limits of an integer dtype or array: `bits`, `max`, `min` and `dtype`.
#[pyfunction(signature = (r#type, /))]
fn iinfo(py: Python<'_>, r#type: DTypeOf) -> Result<Bound<'_, PyAny>> {
    static RESULT: NamedTuple = NamedTuple::new("IntegerInfo", "bits max min dtype");
    let dtype = r#type.0;
    let (Kind::Integer, Some((min, max))) = (dtype.kind(), dtype.integer_range()) else {
        refuse!(Value, "iinfo", "expected an integer dtype, not {}", name_of(dtype));
    };
    RESULT.of((8 * dtype.size(), max, min, PyDType::of(py, dtype)?).into_pyobject(py)?)
}

/// Whether `from_`, a dtype or an array, promotes to `to` when the two meet. So any integer can be cast to any float.
#[pyfunction(signature = (from_, to, /))]
fn can_cast(from_: DTypeOf, to: DTypeLike) -> bool {
    from_.0.promote(to.0) == Some(to.0)
}

/// Whether `dtype` is of `kind`: a dtype, the name of a kind, or a tuple of those.
///
/// The kinds are "bool", "signed integer", "unsigned integer", "integral", "real floating", "complex floating" and
/// "numeric".
#[pyfunction]
fn isdtype(dtype: DTypeLike, kind: &Bound<'_, PyAny>) -> Result<bool> {
    is_of_kind("isdtype", dtype.0, kind)
}

fn is_of_kind(operation: &'static str, dtype: DType, kinds: &Bound<'_, PyAny>) -> Result<bool> {
    let answers = [
        ("bool", dtype.kind() == Kind::Bool),
        ("signed integer", dtype.kind() == Kind::Integer && !dtype.is_unsigned()),
        ("unsigned integer", dtype.is_unsigned()),
        ("integral", dtype.kind() == Kind::Integer),
        ("real floating", dtype.kind() == Kind::Float),
        ("complex floating", dtype.kind() == Kind::Complex),
        ("numeric", dtype.kind() != Kind::Bool),
    ];
    let kinds = kinds.cast::<PyTuple>().map_or(std::slice::from_ref(kinds), |tuple| tuple.as_slice());
    kinds.iter().try_fold(false, |found, kind| match kind.cast::<PyString>() {
        Ok(name) => Ok(found | choose(operation, "kind", name.extract()?, answers)?),
        Err(_) => Ok(found | (kind.extract::<DTypeLike>()?.0 == dtype)),
    })
}

/// What the library supports, in the standard's terms. Every device has the same dtypes.
#[pyclass(frozen, immutable_type, module = "strida")]
struct NamespaceInfo;

#[pymethods]
impl NamespaceInfo {
    /// Which optional parts of the standard are there, and the most axes that an array can have.
    fn capabilities<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let capabilities = [("boolean indexing", true), ("data-dependent shapes", true)].into_py_dict(py)?;
        capabilities.set_item("max dimensions", MAX_RANK)?;
        Ok(capabilities)
    }

    /// The device of new arrays.
    fn default_device(&self) -> String {
        Context::current().device().to_owned()
    }

    /// The names that `strida.devices` gives, as a tuple.
    fn devices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, devices(py))
    }

    /// The dtypes that Python's numbers are given, and that of indices.
    #[pyo3(signature = (*, device=None))]
    fn default_dtypes<'py>(&self, py: Python<'py>, device: Option<Device>) -> Result<Bound<'py, PyDict>> {
        drop(device);
        let defaults = [
            ("real floating", DType::F64),
            ("complex floating", DType::C128),
            ("integral", DType::I64),
            ("indexing", DType::I64),
        ];
        dictionary(py, defaults)
    }

    /// The standard's dtypes by name, or only those of `kind`, which is as for `isdtype`. It has no half precision.
    #[pyo3(signature = (*, device=None, kind=None))]
    fn dtypes<'py>(
        &self,
        py: Python<'py>,
        device: Option<Device>,
        kind: Option<&Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyDict>> {
        drop(device);
        let mut found = Vec::new();
        for dtype in DType::ALL.into_iter().filter(|dtype| !matches!(dtype, DType::F16 | DType::BF16)) {
            if kind.map_or(Ok(true), |kind| is_of_kind("dtypes", dtype, kind))? {
                found.push((name_of(dtype), dtype));
            }
        }
        dictionary(py, found)
    }
}

fn dictionary(py: Python<'_>, entries: impl IntoIterator<Item = (&'static str, DType)>) -> Result<Bound<'_, PyDict>> {
    let dictionary = PyDict::new(py);
    entries.into_iter().try_for_each(|(key, dtype)| dictionary.set_item(key, PyDType::of(py, dtype)?))?;
    Ok(dictionary)
}

/// An object whose methods give the library's `capabilities`, `devices`, `dtypes` and defaults.
#[pyfunction(name = "__array_namespace_info__")]
fn namespace_info() -> NamespaceInfo {
    NamespaceInfo
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; can_cast, finfo, iinfo, isdtype, namespace_info);
    module.add("__array_api_version__", "2025.12")
}
