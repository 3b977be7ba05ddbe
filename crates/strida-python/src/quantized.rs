//! Quantised arrays.

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use strida::Tensor;
use strida::quantized::{Parts, QuantizedTensor, Scheme};

use crate::add_functions;
use crate::arguments::{Integers, Shape};
use crate::array::Array;
use crate::error::{Error, Result, refuse};
use crate::gil::Work;
use crate::matmul::work_of_product;
use crate::operand::ArrayLike;
use crate::operators::Other;
use crate::runtime::Device;

/// An array that holds a code of 8, 4 or 2 bits for each element, and a scale for each block of elements.
///
/// `quantize` makes one, and it never changes. `matmul`, `take` and `dequantize` read it as an array of float32.
#[pyclass(frozen, immutable_type, module = "strida")]
pub(crate) struct QuantizedArray(pub(crate) QuantizedTensor);

/// An argument that is a quantised array, or anything that `asarray` takes.
pub(crate) enum MaybeQuantized<'py> {
    Plain(ArrayLike<'py>),
    Quantized(Bound<'py, QuantizedArray>),
}

impl<'py> FromPyObject<'_, 'py> for MaybeQuantized<'py> {
    type Error = Error;

    #[inline]
    fn extract(object: Borrowed<'_, 'py, PyAny>) -> Result<Self> {
        match object.cast_exact::<QuantizedArray>() {
            Ok(array) => Ok(MaybeQuantized::Quantized(array.to_owned())),
            Err(_) => object.extract().map(MaybeQuantized::Plain),
        }
    }
}

impl QuantizedArray {
    /// `x @ self`.
    pub(crate) fn multiply_left(&self, py: Python<'_>, x: &Array) -> Result<Py<Array>> {
        let x = x.read();
        let work = work_of_product(x.shape(), Work::reading(&x), Work(self.0.len()));
        Array::compute(py, work, || x.matmul_quantized(&self.0))
    }

    /// `self @ x`.
    pub(crate) fn multiply_right(&self, py: Python<'_>, x: &Array) -> Result<Py<Array>> {
        let x = x.read();
        let work = work_of_product(self.0.shape(), Work(self.0.len()), Work::reading(&x));
        Array::compute(py, work, || self.0.matmul(&x))
    }

    /// `strida.take`, which needs an axis unless there is only one.
    pub(crate) fn take(&self, py: Python<'_>, indices: &Tensor, axis: Option<isize>) -> Result<Py<Array>> {
        let Some(axis) = axis.or((self.0.rank() == 1).then_some(0)) else {
            refuse!(Value, "take", "expected an axis, since {} cannot be flattened", self.0);
        };
        let shortest = self.0.shape().iter().min().map_or(1, |&len| len.max(1));
        let work = Work(Work::reading(indices).0.saturating_mul(self.0.len() / shortest));
        Array::compute(py, work, || self.0.take(indices, axis))
    }
}

#[pymethods]
impl QuantizedArray {
    /// The array of `shape` with these `codes` and `scales`, which are checked and copied. See the attributes of those names.
    #[staticmethod]
    #[pyo3(signature = (codes, scales, shape, /, format="int8", *, block=None, scale_type="f32", packed_axis=-1))]
    #[pyo3(
        text_signature = "(codes, scales, shape, /, format='int8', *, block=None, scale_type='f32', packed_axis=-1)"
    )]
    fn from_parts(
        codes: ArrayLike<'_>,
        scales: ArrayLike<'_>,
        shape: Shape,
        format: &str,
        block: Option<Integers>,
        scale_type: &str,
        packed_axis: isize,
    ) -> Result<QuantizedArray> {
        let (py, scheme) = (codes.0.py(), scheme_of(format, block, scale_type)?);
        let packed_axis = strida_core::layout::resolve_axis("from_parts", packed_axis, shape.len().max(1))?;
        let (codes, scales) = (codes.read(), scales.read());
        let work = Work::reading_all([&codes, &scales]);
        // The arrays may share their memory with another library, which could write to it later.
        let parts =
            || Ok(Parts { shape: shape.to_vec(), scheme, packed_axis, codes: codes.copy()?, scales: scales.copy()? });
        Ok(QuantizedArray(work.run(py, || parts().and_then(QuantizedTensor::from_parts))?))
    }

    /// The bytes of the object, the codes and the scales.
    fn __sizeof__(&self) -> usize {
        size_of::<pyo3::ffi::PyObject>() + size_of::<Self>() + self.nbytes()
    }

    fn __copy__(slf: Py<Self>) -> Py<Self> {
        slf
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(slf: Py<Self>, _memo: &Bound<'_, PyAny>) -> Py<Self> {
        slf
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.rank()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.0.len()
    }

    /// The bytes that the codes and the scales take.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.bytes()
    }

    /// The `format`, `block` and `scale_type` that `quantize` would take to make an array like this.
    #[getter]
    fn scheme<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (scheme, fields) = (self.0.scheme(), PyDict::new(py));
        let length = |&len: &usize| isize::try_from(len).unwrap_or(-1);
        fields.set_item("format", scheme.format().name())?;
        fields
            .set_item("block", scheme.block().map(|block| PyTuple::new(py, block.iter().map(length))).transpose()?)?;
        fields.set_item("scale_type", scheme.scale_type().name())?;
        Ok(fields)
    }

    /// The codes as uint8, with those that share a byte along `packed_axis`, from the lowest bits up.
    #[getter]
    fn codes(&self, py: Python<'_>) -> Result<Py<Array>> {
        Array::compute(py, Work(0), || Ok(self.0.parts().codes))
    }

    /// The scale of each block as float32, or the only one with no axes.
    #[getter]
    fn scales(&self, py: Python<'_>) -> Result<Py<Array>> {
        Array::compute(py, Work(0), || Ok(self.0.parts().scales))
    }

    /// The axis along which neighbouring codes share a byte.
    #[getter]
    fn packed_axis(&self) -> usize {
        self.0.parts().packed_axis
    }

    /// The same with the axes in reverse order. Nothing is copied.
    #[getter(T)]
    fn transposed(&self) -> QuantizedArray {
        QuantizedArray(self.0.transpose())
    }

    /// The same with the last two axes exchanged. Nothing is copied.
    #[getter(mT)]
    fn matrix_transposed(&self) -> Result<QuantizedArray> {
        let Some(batch) = self.0.rank().checked_sub(2) else {
            refuse!(Shape, "mT", "expected at least two axes: {}", self.0);
        };
        Ok(QuantizedArray(self.0.permute((0..batch as isize).chain([-1, -2]).collect::<Vec<_>>())?))
    }

    /// The elements, as float32.
    fn dequantize(&self, py: Python<'_>) -> Result<Py<Array>> {
        Array::compute(py, Work(self.0.len()), || self.0.dequantize())
    }

    /// The name of the device that holds the array.
    #[getter]
    fn device(&self) -> &str {
        self.0.context().device()
    }

    /// The same codes and scales on `device`.
    #[pyo3(signature = (device, /))]
    fn to_device(&self, py: Python<'_>, device: Device) -> Result<QuantizedArray> {
        Ok(QuantizedArray(Work::UNBOUNDED.run(py, || self.0.to_context(&device.0))?))
    }

    fn __matmul__(&self, py: Python<'_>, other: Other<'_, '_>) -> Result<Py<Array>> {
        self.multiply_right(py, &*other.beside(|| self.0.context().clone())?)
    }

    fn __rmatmul__(&self, py: Python<'_>, other: Other<'_, '_>) -> Result<Py<Array>> {
        self.multiply_left(py, &*other.beside(|| self.0.context().clone())?)
    }

    /// Makes NumPy leave `ndarray @ self` to this class.
    #[classattr]
    fn __array_ufunc__() -> Option<()> {
        None
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let fields = self.scheme(py)?.into_iter().map(|(name, value)| Ok(format!("{name}={}", value.repr()?)));
        Ok(format!("QuantizedArray(shape={}, {})", self.shape(py)?, fields.collect::<PyResult<Vec<_>>>()?.join(", ")))
    }
}

fn scheme_of(format: &str, block: Option<Integers>, scale_type: &str) -> Result<Scheme> {
    let (format, scale_type) = (format.parse()?, scale_type.parse()?);
    let Some(block) = block else { return Ok(Scheme::per_tensor(format).with_scale_type(scale_type)) };
    let length = |&len: &isize| if len == -1 { Some(Scheme::WHOLE) } else { usize::try_from(len).ok() };
    match block.iter().map(length).collect::<Option<Vec<_>>>() {
        Some(lengths) => Ok(Scheme::per_block(format, lengths).with_scale_type(scale_type)),
        None => refuse!(Value, "scheme", "expected a block of lengths above 0, or -1, not {:?}", &*block),
    }
}

/// Real floats as codes of `format`, with one scale in all, or one for each `block`.
///
/// `format` is "int8", "int4" or "int2", each also with "_full" to use its lowest code, or "e4m3", "e5m2" or "e2m1".
/// `block` has the lengths along the last axes, where -1 is a whole axis. By default a scale lets the codes just reach
/// its block's largest magnitude; `scales` gives them instead. Either way they are rounded up to `scale_type`: "f32",
/// "f16", "bf16", "ue8m0" or "ue4m3".
#[pyfunction(signature = (x, /, format="int8", *, block=None, scale_type="f32", scales=None))]
fn quantize(
    py: Python<'_>,
    x: ArrayLike<'_>,
    format: &str,
    block: Option<Integers>,
    scale_type: &str,
    scales: Option<ArrayLike<'_>>,
) -> Result<QuantizedArray> {
    let (x, scheme, scales) = (x.read(), scheme_of(format, block, scale_type)?, scales.map(|scales| scales.read()));
    let job = || match &scales {
        Some(scales) => x.quantize_with(&scheme, scales),
        None => x.quantize(&scheme),
    };
    Ok(QuantizedArray(Work::reading_all(scales.iter().chain([&x])).run(py, job)?))
}

/// The elements of a quantised array, as float32.
#[pyfunction(signature = (x, /))]
fn dequantize(py: Python<'_>, x: &QuantizedArray) -> Result<Py<Array>> {
    x.dequantize(py)
}

/// The `format`, `block` and `scale_type` of a quantised array, so that `quantize(y, **scheme(x))` makes one like it.
#[pyfunction(signature = (x, /))]
fn scheme<'py>(py: Python<'py>, x: &QuantizedArray) -> PyResult<Bound<'py, PyDict>> {
    x.scheme(py)
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<QuantizedArray>()?;
    add_functions!(module; dequantize, quantize, scheme);
    Ok(())
}
