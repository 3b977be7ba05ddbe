//! Python's operators: plain, reflected and in place.

#![expect(unsafe_op_in_unsafe_fn, reason = "PyO3's wrappers trip it when a macro names the methods")]

use pyo3::basic::CompareOp;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyComplex, PyFloat, PyInt, PyNone};
use strida::{BinaryOp, Context, UnaryOp};

use crate::array::Array;
use crate::elementwise::binary;
use crate::error::Result;
use crate::exchange::numpy;
use crate::nested;
use crate::operand::ArrayLike;

/// The other operand of an operator: an array, a number, nested sequences, or a NumPy array or scalar.
///
/// PyO3 answers `NotImplemented` when an operand cannot be extracted, which gives any other type its turn. So this only
/// checks the type, and errors in the value are raised later.
pub(crate) struct Other<'a, 'py>(pub(crate) Borrowed<'a, 'py, PyAny>);

impl<'a, 'py> FromPyObject<'a, 'py> for Other<'a, 'py> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let is_known = object.is_exact_instance_of::<Array>()
            || object.is_instance_of::<PyInt>()
            || object.is_instance_of::<PyFloat>()
            || object.is_instance_of::<PyComplex>()
            || nested::is_sequence(&object)
            || numpy::is_scalar(&object)?
            || numpy::is_plain_array(&object)?;
        if is_known { Ok(Other(object)) } else { Err(PyTypeError::new_err(())) }
    }
}

/// The operand of an operator in place. That takes the elements of a subclass of NumPy's array too, since giving the
/// subclass its turn would rebind the name and write nothing.
struct Term<'a, 'py>(Other<'a, 'py>);

impl<'a, 'py> FromPyObject<'a, 'py> for Term<'a, 'py> {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'a, 'py, PyAny>) -> PyResult<Self> {
        let subclass = |refusal| if numpy::is_array(&object)? { Ok(Other(object)) } else { Err(refusal) };
        Other::extract(object).or_else(subclass).map(Term)
    }
}

impl<'py> Other<'_, 'py> {
    /// The operand as an array, which is made in `home` unless it is one already.
    #[inline]
    pub(crate) fn beside(&self, home: impl FnOnce() -> Context) -> Result<ArrayLike<'py>> {
        if self.0.is_exact_instance_of::<Array>() { self.0.extract() } else { home().enter(|| self.0.extract()) }
    }
}

/// The third argument of `pow`. Only its absence is supported.
type Modulus<'a, 'py> = &'a Bound<'py, PyNone>;

macro_rules! binary_operators {
    ($($op:ident: $plain:ident $reflected:ident $in_place:ident $(($modulus:ident))?,)*) => {
        #[pymethods]
        impl Array {$(
            fn $plain(slf: &Bound<'_, Self>, other: Other<'_, '_> $(, $modulus: Modulus<'_, '_>)?) -> Result<Py<Array>> {
                binary(BinaryOp::$op, slf, &other.0)
            }

            fn $reflected(slf: &Bound<'_, Self>, other: Other<'_, '_> $(, $modulus: Modulus<'_, '_>)?) -> Result<Py<Array>> {
                binary(BinaryOp::$op, &other.0, slf)
            }

            fn $in_place(slf: &Bound<'_, Self>, other: Term<'_, '_> $(, $modulus: Modulus<'_, '_>)?) -> PyResult<()> {
                Ok(slf.get().update(BinaryOp::$op, &other.0.0)?)
            }
        )*}
    };
}

binary_operators! {
    Add: __add__ __radd__ __iadd__,
    Subtract: __sub__ __rsub__ __isub__,
    Multiply: __mul__ __rmul__ __imul__,
    Divide: __truediv__ __rtruediv__ __itruediv__,
    FloorDivide: __floordiv__ __rfloordiv__ __ifloordiv__,
    Remainder: __mod__ __rmod__ __imod__,
    Pow: __pow__ __rpow__ __ipow__ (_modulus),
    BitwiseAnd: __and__ __rand__ __iand__,
    BitwiseOr: __or__ __ror__ __ior__,
    BitwiseXor: __xor__ __rxor__ __ixor__,
    LeftShift: __lshift__ __rlshift__ __ilshift__,
    RightShift: __rshift__ __rrshift__ __irshift__,
}

#[pymethods]
impl Array {
    fn __richcmp__(slf: &Bound<'_, Self>, other: Other<'_, '_>, comparison: CompareOp) -> Result<Py<Array>> {
        let op = match comparison {
            CompareOp::Lt => BinaryOp::Less,
            CompareOp::Le => BinaryOp::LessEqual,
            CompareOp::Eq => BinaryOp::Equal,
            CompareOp::Ne => BinaryOp::NotEqual,
            CompareOp::Gt => BinaryOp::Greater,
            CompareOp::Ge => BinaryOp::GreaterEqual,
        };
        binary(op, slf, &other.0)
    }

    fn __contains__(slf: &Bound<'_, Self>, value: &Bound<'_, PyAny>) -> Result<bool> {
        let Ok(other) = value.extract::<Other>() else { return Ok(false) };
        Array::any(binary(BinaryOp::Equal, slf, &other.0)?.bind(slf.py()), slf.py(), None, false)?
            .get()
            .__bool__(slf.py())
    }

    fn __divmod__(slf: &Bound<'_, Self>, other: Other<'_, '_>) -> Result<(Py<Array>, Py<Array>)> {
        divmod(slf, &other.0)
    }

    fn __rdivmod__(slf: &Bound<'_, Self>, other: Other<'_, '_>) -> Result<(Py<Array>, Py<Array>)> {
        divmod(&other.0, slf)
    }

    fn __matmul__(&self, py: Python<'_>, other: Other<'_, '_>) -> Result<Py<Array>> {
        self.matmul(py, &*other.beside(|| self.home())?)
    }

    fn __rmatmul__(&self, py: Python<'_>, other: Other<'_, '_>) -> Result<Py<Array>> {
        other.beside(|| self.home())?.matmul(py, self)
    }

    fn __imatmul__(&self, py: Python<'_>, other: Term<'_, '_>) -> PyResult<()> {
        Ok(self.write_back(py, "matmul", self.__matmul__(py, other.0)?)?)
    }

    fn __neg__(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Negative)
    }

    fn __pos__(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Positive)
    }

    fn __abs__(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::Abs)
    }

    fn __invert__(&self, py: Python<'_>) -> Result<Py<Array>> {
        self.unary(py, UnaryOp::BitwiseInvert)
    }
}

fn divmod(x: &Bound<'_, PyAny>, y: &Bound<'_, PyAny>) -> Result<(Py<Array>, Py<Array>)> {
    Ok((binary(BinaryOp::FloorDivide, x, y)?, binary(BinaryOp::Remainder, x, y)?))
}
