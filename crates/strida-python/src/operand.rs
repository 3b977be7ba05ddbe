//! Python objects as the operands of operations.

use std::cell::LazyCell;
use std::ops::Deref;

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PyTuple};
use strida::{Arg, Context, DType, Kind, Tensor};

use crate::array::Array;
use crate::error::{Error, Result};
use crate::{convert, number};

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

impl ArrayLike<'_> {
    /// [`Array::map`] for a job that would consume a pending array without storing it. Costly values that have a name, as
    /// the exponentials of a softmax do, are likely to be used again, so those are stored first.
    #[inline(always)]
    pub(crate) fn reduce(
        &self,
        py: Python<'_>,
        job: impl FnOnce(&Tensor) -> strida::Result<Tensor> + Send,
    ) -> Result<Py<Array>> {
        // A temporary has the caller's reference and this one.
        // SAFETY: the object is alive.
        let is_named = unsafe { pyo3::ffi::Py_REFCNT(self.0.as_ptr()) } > 2;
        self.map(py, |x| {
            if is_named && x.is_worth_storing() {
                // If there is no room, the job does without.
                _ = x.eval();
            }
            job(x)
        })
    }

    /// The values, flattened if there is no `axis`.
    #[inline]
    pub(crate) fn along(&self, axis: Option<isize>) -> Result<Tensor> {
        Ok(if axis.is_some() { self.read() } else { self.read().reshape([self.size()])? })
    }
}

impl Deref for ArrayLike<'_> {
    type Target = Array;

    #[inline]
    fn deref(&self) -> &Array {
        self.0.get()
    }
}

/// `object` as an operand of an elementwise operation: a plain number, or a snapshot of an array, which is put in `slot`
/// so that it is never moved. A list or another library's array is put in `home`, which is where the other operands are.
/// See [`number::builtin`] for `becomes_float`.
#[inline(always)]
pub(crate) fn operand<'a>(
    object: &Bound<'_, PyAny>,
    slot: &'a mut Option<Tensor>,
    home: impl FnOnce() -> Context,
    becomes_float: impl FnOnce() -> bool,
) -> Result<Arg<'a>> {
    if let Ok(array) = object.cast_exact::<Array>() {
        return Ok(Arg::Tensor(slot.insert(array.get().read())));
    }
    // The usual number skips the general path, whose nested results cost more than its checks.
    if let Ok(float) = object.cast_exact::<PyFloat>() {
        return Ok(Arg::Scalar(float.value().into()));
    }
    let becomes_float = LazyCell::new(becomes_float);
    Ok(match number::plain(object, || *becomes_float)? {
        Some(scalar) => match number::integer_dtype(object, scalar)?.filter(|_| !*becomes_float) {
            Some(dtype) => Arg::Tensor(slot.insert(home().enter(|| Tensor::full([], scalar, dtype))?)),
            None => Arg::Scalar(scalar),
        },
        None => Arg::Tensor(slot.insert(convert::tensor_in(home, object, None)?)),
    })
}

/// `object` as a value to put among elements of `dtype`, in the context of `x`.
pub(crate) fn operand_for<'a>(
    object: &Bound<'_, PyAny>,
    slot: &'a mut Option<Tensor>,
    x: &Tensor,
    dtype: DType,
) -> Result<Arg<'a>> {
    operand(object, slot, || x.context().clone(), || dtype.kind() >= Kind::Float)
}

/// `object` as indices or counts for an array in `home`. A list with nothing in it has no numbers to give it a dtype, and
/// is taken for integers.
pub(crate) fn integers(object: &Bound<'_, PyAny>, home: &Context) -> Result<Tensor> {
    let tensor = convert::tensor_in(|| home.clone(), object, None)?;
    let is_list = || object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>();
    Ok(if tensor.is_empty() && is_list() { tensor.cast(DType::I64)? } else { tensor })
}

/// Whether `object` is an array of floats or complex numbers, so that an integer that meets it becomes one.
pub(crate) fn is_inexact(object: &Bound<'_, PyAny>) -> bool {
    object.cast_exact::<Array>().is_ok_and(|array| array.get().dtype().kind() >= Kind::Float)
}

/// The context of the first array among `objects`, or else that of new arrays.
pub(crate) fn home_of(objects: &[&Bound<'_, PyAny>]) -> Context {
    let array = objects.iter().find_map(|object| object.cast_exact::<Array>().ok());
    array.map_or_else(Context::current, |array| array.get().home())
}
