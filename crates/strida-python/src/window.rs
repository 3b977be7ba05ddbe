//! Convolution and pooling.

#![expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyString};
use strida::Tensor;
use strida::nn::{self, Conv, Pad, Pool, Sliding};
use strida_core::PerAxis;
use strida_core::layout::MAX_RANK;

use crate::add_functions;
use crate::arguments::Shape;
use crate::array::Array;
use crate::error::{Error, Result, refuse};
use crate::gil::Work;
use crate::operand::ArrayLike;

/// "valid", "same", one amount for every side, or for each axis an amount or a pair of them.
enum Padding {
    Valid,
    Same,
    Amounts(PerAxis<[usize; 2]>),
}

impl Padding {
    fn get(&self) -> Pad<'_> {
        match self {
            Padding::Valid => Pad::Valid,
            Padding::Same => Pad::Same,
            Padding::Amounts(amounts) => Pad::Uneven(amounts),
        }
    }
}

impl FromPyObject<'_, '_> for Padding {
    type Error = Error;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> Result<Padding> {
        let sides = |item: &Bound<'_, PyAny>| match *item.extract::<Shape>()? {
            [both] => Ok([both; 2]),
            [before, after] => Ok([before, after]),
            ref other => refuse!(Value, "padding", "expected an amount or a pair of them, not {other:?}"),
        };
        if let Ok(name) = object.cast::<PyString>() {
            return match &*name.to_cow()? {
                "valid" => Ok(Padding::Valid),
                "same" => Ok(Padding::Same),
                other => refuse!(Value, "padding", r#"expected "valid", "same" or amounts, not {other:?}"#),
            };
        }
        Ok(Padding::Amounts(match (!object.is_instance_of::<PyInt>()).then(|| object.try_iter()) {
            Some(Ok(items)) => items.take(MAX_RANK).map(|item| sides(&item?)).collect::<Result<_>>()?,
            _ => PerAxis::from_elem(sides(&object)?, 1),
        }))
    }
}

/// A list that was given, or the empty one that asks for the default.
fn list(given: &Option<Shape>) -> &[usize] {
    given.as_deref().unwrap_or_default()
}

/// An upper bound for a window of `kernel` that slides over `x`, unless the padding outweighs the image.
fn window_work(x: &Tensor, kernel: &[usize]) -> Work {
    let axes = if kernel.len() == 1 { x.rank().saturating_sub(2) } else { 1 };
    Work(Work::reading(x).0.saturating_mul(Work::filling(kernel).0.saturating_pow(axes as u32)))
}

/// An upper bound of the same kind, in which each input channel meets its share of `weight`.
fn conv_work(x: &Tensor, weight: &Tensor) -> Work {
    let channels = x.shape().get(1).map_or(1, |&len| len.max(1));
    Work(Work::reading(x).0.saturating_mul(Work::reading(weight).0.div_ceil(channels)))
}

/// Cross-correlates `x`, `[batch, inputs, spatial...]`, with `weight`, `[outputs, inputs / groups, kernel...]`.
///
/// `stride` and `dilation` are one integer, or one for each spatial axis. So is `padding`, whose entries may also be
/// pairs `(before, after)`; or it is "valid", or "same" for `ceil(length / stride)` results.
#[pyfunction(signature = (x, weight, /, bias=None, *, stride=None, padding=Padding::Valid, dilation=None, groups=1))]
#[pyo3(text_signature = "(x, weight, /, bias=None, *, stride=1, padding=0, dilation=1, groups=1)")]
fn conv(
    py: Python<'_>,
    x: ArrayLike<'_>,
    weight: ArrayLike<'_>,
    bias: Option<ArrayLike<'_>>,
    stride: Option<Shape>,
    padding: Padding,
    dilation: Option<Shape>,
    groups: usize,
) -> Result<Py<Array>> {
    let (x, weight, bias) = (x.read(), weight.read(), bias.map(|bias| bias.read()));
    let options =
        Conv { bias: bias.as_ref(), stride: list(&stride), padding: padding.get(), dilation: list(&dilation), groups };
    Array::compute(py, conv_work(&x, &weight), || nn::conv(&x, &weight, options))
}

/// The adjoint of `conv` with the same options. `weight` is `[inputs, outputs / groups, kernel...]`.
///
/// A stride maps several lengths to that of `x`, and `output_padding` says how much longer than the shortest the result
/// is. With "same" padding it is `stride` times as long as `x`.
#[pyfunction(signature = (
    x, weight, /, bias=None, *, stride=None, padding=Padding::Valid, output_padding=None, dilation=None, groups=1
))]
#[pyo3(text_signature = "(x, weight, /, bias=None, *, stride=1, padding=0, output_padding=0, dilation=1, groups=1)")]
fn conv_transpose(
    py: Python<'_>,
    x: ArrayLike<'_>,
    weight: ArrayLike<'_>,
    bias: Option<ArrayLike<'_>>,
    stride: Option<Shape>,
    padding: Padding,
    output_padding: Option<Shape>,
    dilation: Option<Shape>,
    groups: usize,
) -> Result<Py<Array>> {
    let (x, weight, bias) = (x.read(), weight.read(), bias.map(|bias| bias.read()));
    let options =
        Conv { bias: bias.as_ref(), stride: list(&stride), padding: padding.get(), dilation: list(&dilation), groups };
    Array::compute(py, conv_work(&x, &weight), || nn::conv_transpose(&x, &weight, options, list(&output_padding)))
}

/// The maximum of each window of `x`, `[batch, channels, spatial...]`, or NaN if the window holds one.
///
/// The options are as for `conv`, but the default `stride` is `kernel_size`. With `ceil_mode` a last window may reach
/// beyond the padding, if it starts before the image ends.
#[pyfunction(signature = (x, /, kernel_size, *, stride=None, padding=Padding::Valid, dilation=None, ceil_mode=false))]
#[pyo3(text_signature = "(x, /, kernel_size, *, stride=None, padding=0, dilation=1, ceil_mode=False)")]
fn max_pool(
    py: Python<'_>,
    x: ArrayLike<'_>,
    kernel_size: Shape,
    stride: Option<Shape>,
    padding: Padding,
    dilation: Option<Shape>,
    ceil_mode: bool,
) -> Result<Py<Array>> {
    let (x, stride, dilation) = (x.read(), list(&stride), list(&dilation));
    let options = Pool { stride, padding: padding.get(), dilation, ceil_mode, ..Pool::default() };
    Array::compute(py, window_work(&x, &kernel_size), || nn::max_pool(&x, &kernel_size, options))
}

/// The mean of each window, with the options of `max_pool`. Integers give `float64`.
///
/// `count_include_pad` says whether padding counts as zeros, or is left out.
#[pyfunction(signature = (
    x, /, kernel_size, *, stride=None, padding=Padding::Valid, dilation=None, ceil_mode=false, count_include_pad=true
))]
#[pyo3(text_signature = "(x, /, kernel_size, *, stride=None, padding=0, dilation=1, ceil_mode=False, \
        count_include_pad=True)")]
fn avg_pool(
    py: Python<'_>,
    x: ArrayLike<'_>,
    kernel_size: Shape,
    stride: Option<Shape>,
    padding: Padding,
    dilation: Option<Shape>,
    ceil_mode: bool,
    count_include_pad: bool,
) -> Result<Py<Array>> {
    let (x, stride, dilation) = (x.read(), list(&stride), list(&dilation));
    let options = Pool { stride, padding: padding.get(), dilation, ceil_mode, count_include_pad };
    Array::compute(py, window_work(&x, &kernel_size), || nn::avg_pool(&x, &kernel_size, options))
}

/// Every window of `x`, `[batch, channels, spatial...]`, as a column of `[batch, channels * kernel elements, windows]`.
///
/// A row's number is the channel times the elements in the kernel, plus the offset in the kernel. The options are as
/// for `conv`.
#[pyfunction(signature = (x, /, kernel_size, *, stride=None, padding=Padding::Valid, dilation=None))]
#[pyo3(text_signature = "(x, /, kernel_size, *, stride=1, padding=0, dilation=1)")]
fn unfold(
    py: Python<'_>,
    x: ArrayLike<'_>,
    kernel_size: Shape,
    stride: Option<Shape>,
    padding: Padding,
    dilation: Option<Shape>,
) -> Result<Py<Array>> {
    let (x, options) = (x.read(), Sliding { stride: list(&stride), padding: padding.get(), dilation: list(&dilation) });
    Array::compute(py, window_work(&x, &kernel_size), || nn::unfold(&x, &kernel_size, options))
}

/// The adjoint of `unfold`: adds the columns of `x` into an image, with a length in `output_size` for each spatial
/// axis.
#[pyfunction(signature = (x, /, output_size, kernel_size, *, stride=None, padding=Padding::Valid, dilation=None))]
#[pyo3(text_signature = "(x, /, output_size, kernel_size, *, stride=1, padding=0, dilation=1)")]
fn fold(
    py: Python<'_>,
    x: ArrayLike<'_>,
    output_size: Shape,
    kernel_size: Shape,
    stride: Option<Shape>,
    padding: Padding,
    dilation: Option<Shape>,
) -> Result<Py<Array>> {
    let (x, options) = (x.read(), Sliding { stride: list(&stride), padding: padding.get(), dilation: list(&dilation) });
    let work = Work::reading(&x).max(Work::filling(&output_size));
    Array::compute(py, work, || nn::fold(&x, &output_size, &kernel_size, options))
}

pub(crate) fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module; avg_pool, conv, conv_transpose, fold, max_pool, unfold);
    Ok(())
}
