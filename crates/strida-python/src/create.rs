//! New arrays. The default dtypes are `bool`, `int64`, `float64` and `complex128`.

use pyo3::prelude::*;
use pyo3::types::PyInt;
use strida::{Context, DType, Kind, Scalar, Tensor};

use crate::arguments::Shape;
use crate::array::Array;
use crate::dtype::DTypeLike;
use crate::error::Result;
use crate::gil::Work;
use crate::operand::ArrayLike;
use crate::runtime::Device;
use crate::{add_functions, number};

macro_rules! constant_arrays {
    ($($(#[$doc:meta])* $name:ident $like:ident,)*) => {$(
        $(#[$doc])*
        #[pyfunction(signature = (shape, dtype=None, *, device=None))]
        fn $name(py: Python<'_>, shape: Shape, dtype: Option<DTypeLike>, device: Option<Device>) -> Result<Py<Array>> {
            let dtype = DTypeLike::or(dtype, DType::F64);
            Device::run(device, || Array::compute(py, Work::filling(&shape), || Tensor::$name(&*shape, dtype)))
        }

        $(#[$doc])*
        /// The shape is that of `x`, as are the default dtype and device.
        #[pyfunction(signature = (x, /, dtype=None, *, device=None))]
        fn $like(py: Python<'_>, x: ArrayLike<'_>, dtype: Option<DTypeLike>, device: Option<Device>) -> Result<Py<Array>> {
            let (shape, dtype) = (x.layout().shape(), DTypeLike::or(dtype, x.dtype()));
            like(&x, device).enter(|| Array::compute(py, Work::filling(shape), || Tensor::$name(shape, dtype)))
        }
    )*};
}

constant_arrays! {
    /// An array to be written over.
    empty empty_like,
    /// An array of zeros.
    zeros zeros_like,
    /// An array of ones.
    ones ones_like,
}

/// An array with `fill_value` everywhere. If that is an array, it gives the default dtype and device.
#[pyfunction(signature = (shape, fill_value, dtype=None, *, device=None))]
fn full(
    shape: Shape,
    fill_value: &Bound<'_, PyAny>,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
) -> Result<Py<Array>> {
    let own = || fill_value.cast_exact::<Array>().ok().map(|array| array.get().dtype());
    let dtype = dtype.map(|given| given.0).or_else(own);
    Device::run(Device::or_of(device, &[Some(fill_value)]), || filled(&shape, fill_value, dtype))
}

/// An array with `fill_value` everywhere. The shape is that of `x`, as are the default dtype and device.
#[pyfunction(signature = (x, /, fill_value, dtype=None, *, device=None))]
fn full_like(
    x: ArrayLike<'_>,
    fill_value: &Bound<'_, PyAny>,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
) -> Result<Py<Array>> {
    like(&x, device).enter(|| filled(x.layout().shape(), fill_value, Some(DTypeLike::or(dtype, x.dtype()))))
}

fn like(x: &Array, device: Option<Device>) -> Context {
    device.map_or_else(|| x.home(), |device| device.0)
}

fn filled(shape: &[usize], fill_value: &Bound<'_, PyAny>, dtype: Option<DType>) -> Result<Py<Array>> {
    if let Some(array) = fill_value.cast_exact::<Array>().ok().filter(|array| array.get().read().is_tracked()) {
        let value = array.get().read().reshape([0usize; 0])?.to_context(&Context::current())?;
        let fill = || value.cast(dtype.unwrap_or(value.dtype()))?.broadcast_to(shape)?.copy();
        return Array::compute(fill_value.py(), Work::filling(shape), fill);
    }
    let value = number::required("full", fill_value, dtype.is_some_and(|dtype| dtype.kind() >= Kind::Float))?;
    let dtype = dtype.unwrap_or(value.default_dtype());
    Array::compute(fill_value.py(), Work::filling(shape), || Tensor::full(shape, value, dtype))
}

/// The values from `start`, `step` apart, that come before `stop`. With no `stop`, they run from zero up to `start`.
#[pyfunction(signature = (start, /, stop=None, step=None, *, dtype=None, device=None))]
#[pyo3(text_signature = "(start, /, stop=None, step=1, *, dtype=None, device=None)")]
fn arange<'py>(
    start: &Bound<'py, PyAny>,
    stop: Option<&Bound<'py, PyAny>>,
    step: Option<&Bound<'py, PyAny>>,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
) -> Result<Py<Array>> {
    let (py, device) = (start.py(), Device::or_of(device, &[Some(start), stop, step]));
    let read = |bound: Option<&Bound<'py, PyAny>>, default: u8| {
        bound.map_or(Ok(Scalar::from(default)), |bound| number::required("arange", bound, false))
    };
    let (start, stop) = if stop.is_some() { (Some(start), stop) } else { (None, Some(start)) };
    let bounds @ [start, stop, step] = [read(start, 0)?, read(stop, 0)?, read(step, 1)?];
    let dtype = DTypeLike::or(dtype, bounds.iter().fold(DType::I64, |dtype, bound| bound.promote(dtype)));
    let work = Work(((stop.to_f64() - start.to_f64()) / step.to_f64()) as usize);
    Device::run(device, || Array::compute(py, work, || Tensor::arange(start, stop, step, dtype)))
}

/// A matrix of zeros, with ones on the diagonal that is `k` places above the main one.
#[pyfunction(signature = (n_rows, n_cols=None, /, k=0, *, dtype=None, device=None))]
pub(crate) fn eye(
    py: Python<'_>,
    n_rows: isize,
    n_cols: Option<isize>,
    #[pyo3(from_py_with = clamped)] k: isize,
    dtype: Option<DTypeLike>,
    device: Option<Device>,
) -> Result<Py<Array>> {
    let (shape, dtype) = (Shape::new(&[n_rows, n_cols.unwrap_or(n_rows)])?, DTypeLike::or(dtype, DType::F64));
    let job = || Tensor::shifted_eye([shape[0], shape[1]], k, dtype);
    Device::run(device, || Array::compute(py, Work::filling(&shape), job))
}

/// An integer, or the nearest that is an `isize`, whose diagonal is just as far outside any matrix.
fn clamped(k: &Bound<'_, PyAny>) -> PyResult<isize> {
    match k.extract() {
        Err(_) if k.is_instance_of::<PyInt>() => Ok(if k.lt(0)? { isize::MIN } else { isize::MAX }),
        other => other,
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; arange, empty, empty_like, eye, full, full_like, ones, ones_like, zeros, zeros_like);
    Ok(())
}
