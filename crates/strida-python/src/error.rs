//! Errors, and the exceptions that they become: the ones that NumPy's users already catch.

use std::io;

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyOverflowError, PyTypeError, PyValueError, PyZeroDivisionError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyType};
use strida::ErrorKind;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

pyo3::create_exception!(
    strida.linalg,
    LinAlgError,
    PyValueError,
    "A routine cannot take a matrix: it is singular, not positive definite, or not finite."
);

/// An error from either side, so that `?` works on both. Each is one pointer, which keeps results cheap to return.
pub(crate) enum Error {
    Engine(strida::Error),
    Python(Box<PyErr>),
}

impl Error {
    /// Whether it says only that memory was refused, and nothing about the arguments.
    pub(crate) fn is_of_memory(&self, py: Python<'_>) -> bool {
        match self {
            Error::Engine(error) => error.kind() == ErrorKind::Memory,
            Error::Python(error) => error.is_instance_of::<PyMemoryError>(py),
        }
    }
}

impl From<strida::Error> for Error {
    fn from(error: strida::Error) -> Error {
        Error::Engine(error)
    }
}

impl From<PyErr> for Error {
    #[cold]
    fn from(error: PyErr) -> Error {
        Error::Python(Box::new(error))
    }
}

impl From<Error> for PyErr {
    #[cold]
    fn from(error: Error) -> PyErr {
        let (kind, message) = match error {
            Error::Engine(error) => (error.kind(), error.to_string()),
            Error::Python(error) => return *error,
        };
        match kind {
            ErrorKind::Shape | ErrorKind::Value | ErrorKind::Device | ErrorKind::Format => {
                PyValueError::new_err(message)
            }
            ErrorKind::Linalg => LinAlgError::new_err(message),
            ErrorKind::Axis => Python::attach(|py| {
                axis_error(py).map_or_else(|failure| failure, |class| PyErr::from_type(class.clone(), message))
            }),
            ErrorKind::Index => PyIndexError::new_err(message),
            ErrorKind::DType | ErrorKind::Trace => PyTypeError::new_err(message),
            ErrorKind::Overflow => PyOverflowError::new_err(message),
            ErrorKind::ZeroDivision => PyZeroDivisionError::new_err(message),
            ErrorKind::Memory => PyMemoryError::new_err(message),
            ErrorKind::Io(kind) => io::Error::new(kind, message).into(),
        }
    }
}

/// Returns the error that [`strida_core::error!`] builds from these arguments.
macro_rules! refuse {
    ($($arguments:tt)+) => {
        return Err(strida_core::error!($($arguments)+).into())
    };
}
pub(crate) use refuse;

/// The name of `object`'s type, for a message.
#[cold]
pub(crate) fn type_name(object: &Bound<'_, PyAny>) -> String {
    object.get_type().name().map_or_else(|_| "an unknown type".to_owned(), |name| name.to_string())
}

fn axis_error(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let create = || -> PyResult<_> {
        let bases = (py.get_type::<PyValueError>(), py.get_type::<PyIndexError>());
        let members = [("__module__", "strida"), ("__doc__", "An axis is out of range, or is named twice.")];
        let class = py.get_type::<PyType>().call1(("AxisError", bases, members.into_py_dict(py)?))?;
        Ok(class.cast_into::<PyType>()?.unbind())
    };
    Ok(CLASS.get_or_try_init(py, create)?.bind(py))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("AxisError", axis_error(module.py())?)
}
