//! Python objects as the operands of operations.

use std::ops::Deref;

use pyo3::prelude::*;
use strida::{Arg, AsArg, DType, Kind, Scalar, Tensor};

use crate::array::Array;
use crate::error::{Error, Result};
use crate::{convert, nested, number};

/// An array argument. Anything else that `asarray` takes is converted.
pub(crate) struct ArrayLike<'py>(pub(crate) Bound<'py, Array>);

impl<'py> FromPyObject<'_, 'py> for ArrayLike<'py> {
    type Error = Error;

    #[inline]
    fn extract(object: Borrowed<'_, 'py, PyAny>) -> Result<Self> {
        match object.cast_exact::<Array>() {
            Ok(array) => Ok(ArrayLike(array.to_owned())),
            Err(_) => convert::asarray(&object, None, None, None).map(ArrayLike),
        }
    }
}

impl Deref for ArrayLike<'_> {
    type Target = Array;

    #[inline]
    fn deref(&self) -> &Array {
        self.0.get()
    }
}

/// An operand of an elementwise operation: a snapshot of an array, or a plain number.
pub(crate) enum Operand {
    Tensor(Tensor),
    Scalar(Scalar),
}

impl Operand {
    /// The operand that `object` stands for. See [`number::builtin`] for `becomes_float`.
    #[inline(always)]
    pub(crate) fn new(object: &Bound<'_, PyAny>, becomes_float: impl FnOnce() -> bool) -> Result<Operand> {
        if let Ok(array) = object.cast_exact::<Array>() {
            return Ok(Operand::Tensor(array.get().read()));
        }
        match number::plain(object, becomes_float)? {
            Some(scalar) => Ok(Operand::Scalar(scalar)),
            None => Ok(Operand::Tensor(object.extract::<ArrayLike>()?.read())),
        }
    }

    /// The value to write to an array of `dtype`. Numbers in sequences become that directly, so none wraps or rounds.
    pub(crate) fn with_dtype(object: &Bound<'_, PyAny>, dtype: DType) -> Result<Operand> {
        if nested::is_sequence(object) {
            return convert::tensor_of(object, Some(dtype), 0).map(Operand::Tensor);
        }
        Operand::new(object, || dtype.kind() >= Kind::Float)
    }

    #[inline]
    pub(crate) fn tensor(&self) -> Option<&Tensor> {
        if let Operand::Tensor(tensor) = self { Some(tensor) } else { None }
    }
}

impl AsArg for Operand {
    #[inline]
    fn as_arg(&self) -> strida::Result<Arg<'_>> {
        Ok(match self {
            Operand::Tensor(tensor) => Arg::Tensor(tensor),
            Operand::Scalar(scalar) => Arg::Scalar(*scalar),
        })
    }
}

/// Whether `object` is an array of floats or complex numbers, so that an integer that meets it becomes one.
pub(crate) fn is_inexact(object: &Bound<'_, PyAny>) -> bool {
    object.cast_exact::<Array>().is_ok_and(|array| array.get().dtype().kind() >= Kind::Float)
}
