//! The module `strida.nn`.

use pyo3::prelude::*;
use strida::nn::{self, Attention, BatchNorm, CrossEntropy, LayerNorm, Reduction, RmsNorm, Rope, Statistics};
use strida::random::Key;
use strida::{Arg, UnaryOp};

use crate::add_functions;
use crate::arguments::Integers;
use crate::array::Array;
use crate::convert;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::ArrayLike;
use crate::reduce::axes;

/// `exp(x)` over its sum along `axis`, without overflow. A row that is all -inf, or has a NaN, gives NaN.
#[pyfunction(signature = (x, /, axis=-1), text_signature = "(x, /, axis=-1)")]
fn softmax(py: Python<'_>, x: ArrayLike<'_>, axis: isize) -> Result<Py<Array>> {
    x.map(py, |x| nn::softmax(x, axis))
}

/// The logarithm of `softmax`, which stays accurate where that underflows.
#[pyfunction(signature = (x, /, axis=-1), text_signature = "(x, /, axis=-1)")]
fn log_softmax(py: Python<'_>, x: ArrayLike<'_>, axis: isize) -> Result<Py<Array>> {
    x.map(py, |x| nn::log_softmax(x, axis))
}

/// `log(sum(exp(x)))` over `axis`, which is one axis, several, or by default all, without overflow.
#[pyfunction(signature = (x, /, axis=None, *, keepdims=false))]
fn logsumexp(py: Python<'_>, x: ArrayLike<'_>, axis: Option<Integers>, keepdims: bool) -> Result<Py<Array>> {
    x.map(py, |x| nn::logsumexp(x, axes(axis, keepdims)))
}

/// `(x - mean) / sqrt(variance + eps) * weight + bias` along `axis`, with the biased variance.
#[pyfunction(signature = (x, /, weight=None, bias=None, *, eps=1e-5, axis=-1))]
#[pyo3(text_signature = "(x, /, weight=None, bias=None, *, eps=1e-5, axis=-1)")]
fn layer_norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    weight: Option<ArrayLike<'_>>,
    bias: Option<ArrayLike<'_>>,
    #[pyo3(from_py_with = crate::number::setting)] eps: f64,
    axis: isize,
) -> Result<Py<Array>> {
    let (weight, bias) = (weight.map(|weight| weight.read()), bias.map(|bias| bias.read()));
    x.map(py, |x| nn::layer_norm(x, LayerNorm { axis, weight: weight.as_ref(), bias: bias.as_ref(), epsilon: eps }))
}

/// `x / sqrt(mean(x * x) + eps) * weight` along `axis`.
#[pyfunction(signature = (x, /, weight=None, *, eps=1e-5, axis=-1))]
#[pyo3(text_signature = "(x, /, weight=None, *, eps=1e-5, axis=-1)")]
fn rms_norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    weight: Option<ArrayLike<'_>>,
    #[pyo3(from_py_with = crate::number::setting)] eps: f64,
    axis: isize,
) -> Result<Py<Array>> {
    let weight = weight.map(|weight| weight.read());
    x.map(py, |x| nn::rms_norm(x, RmsNorm { axis, weight: weight.as_ref(), epsilon: eps }))
}

/// `(x - mean) / sqrt(var + eps) * weight + bias`, where each has an element for each channel along `axis`.
///
/// Without `mean` and `var`, they are the `batch_statistics` of `x`.
#[pyfunction(signature = (x, /, mean=None, var=None, weight=None, bias=None, *, eps=1e-5, axis=1))]
#[expect(clippy::too_many_arguments, reason = "they are the function's parameters in Python")]
fn batch_norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    mean: Option<ArrayLike<'_>>,
    var: Option<ArrayLike<'_>>,
    weight: Option<ArrayLike<'_>>,
    bias: Option<ArrayLike<'_>>,
    #[pyo3(from_py_with = crate::number::setting)] eps: f64,
    axis: isize,
) -> Result<Py<Array>> {
    let statistics = match (mean, var) {
        (Some(mean), Some(var)) => Some(Statistics { mean: mean.read(), variance: var.read() }),
        (None, None) => None,
        _ => refuse!(Value, "batch_norm", "expected both `mean` and `var`, or neither"),
    };
    let (weight, bias) = (weight.map(|weight| weight.read()), bias.map(|bias| bias.read()));
    let (statistics, weight, bias) = (statistics.as_ref(), weight.as_ref(), bias.as_ref());
    x.map(py, |x| nn::batch_norm(x, BatchNorm { axis, statistics, weight, bias, epsilon: eps }))
}

/// The mean and the biased variance of each channel along `axis`, over all the other axes. Half precision gives
/// `float32`.
#[pyfunction(signature = (x, /, *, axis=1))]
fn batch_statistics(py: Python<'_>, x: ArrayLike<'_>, axis: isize) -> Result<(Py<Array>, Py<Array>)> {
    let x = x.read();
    let Statistics { mean, variance } = Work::reading(&x).run(py, || nn::batch_statistics(&x, axis))?;
    let wrap = |vector| Array::compute(py, Work(0), || Ok(vector));
    Ok((wrap(mean)?, wrap(variance)?))
}

/// Replaces each element with zero with the chance `p`, as `key` decides, and multiplies the others by `1 / (1 - p)`.
#[pyfunction(signature = (x, /, p, key))]
fn dropout(
    py: Python<'_>,
    x: ArrayLike<'_>,
    #[pyo3(from_py_with = crate::number::setting)] p: f64,
    key: ArrayLike<'_>,
) -> Result<Py<Array>> {
    let words = key.read();
    x.map(py, |x| nn::dropout(x, p, &Key::try_from(words).map_err(|error| error.during("dropout"))?))
}

/// Rotary embeddings: turns the pairs of elements in each row of `x`, which is `[..., L, D]`, by the row's position.
///
/// `positions` broadcast to `[..., L]` and by default count from 0, and `offset` is added to them. Of each row the
/// first `width` elements turn, by default all. Pair `i` turns by `base ** (-2 * i / width)` radians for each position.
/// It is elements `2 * i` and `2 * i + 1` if `interleaved`, and otherwise `i` and `width // 2 + i`.
#[pyfunction(signature = (x, /, positions=None, *, offset=0, base=10000.0, interleaved=false, width=None))]
fn rope(
    py: Python<'_>,
    x: ArrayLike<'_>,
    positions: Option<&Bound<'_, PyAny>>,
    offset: i64,
    #[pyo3(from_py_with = crate::number::setting)] base: f64,
    interleaved: bool,
    width: Option<usize>,
) -> Result<Py<Array>> {
    let positions = positions.map(|positions| convert::tensor_in(|| x.home(), positions, None)).transpose()?;
    x.map(py, |x| nn::rope(x, Rope { positions: positions.as_ref(), offset, base, interleaved, width }))
}

/// The cross entropy between `targets` and the softmax of `logits`, which are `[C]` or `[N, C, ...]`.
///
/// Integer targets are class indices, without the axis `C`; a sample whose index is `ignore_index` is left out. Float
/// targets are probabilities, with the shape of the logits. `reduction` is "mean", "sum" or "none".
#[pyfunction(signature = (logits, targets, /, *, reduction="mean", ignore_index=None))]
fn cross_entropy(
    py: Python<'_>,
    logits: ArrayLike<'_>,
    targets: &Bound<'_, PyAny>,
    reduction: &str,
    ignore_index: Option<i64>,
) -> Result<Py<Array>> {
    let options = CrossEntropy { reduction: reduction_named("cross_entropy", reduction)?, ignore_index };
    let (logits, targets) = (logits.read(), convert::tensor_in(|| logits.home(), targets, None)?);
    Array::compute(py, Work::reading_all([&logits, &targets]), || nn::cross_entropy(&logits, &targets, options))
}

/// The squared difference of `predictions` and `targets`, which broadcast. `reduction` is "mean", "sum" or "none".
#[pyfunction(signature = (predictions, targets, /, *, reduction="mean"))]
fn mse(py: Python<'_>, predictions: ArrayLike<'_>, targets: ArrayLike<'_>, reduction: &str) -> Result<Py<Array>> {
    let (predictions, targets, reduction) = (predictions.read(), targets.read(), reduction_named("mse", reduction)?);
    let work = Work::combining([&predictions, &targets].map(Arg::Tensor));
    Array::compute(py, work, || nn::mse(&predictions, &targets, reduction))
}

fn reduction_named(operation: &'static str, name: &str) -> Result<Reduction> {
    match name {
        "mean" => Ok(Reduction::Mean),
        "sum" => Ok(Reduction::Sum),
        "none" => Ok(Reduction::None),
        other => refuse!(Value, operation, r#"expected `reduction` to be "mean", "sum" or "none", not {other:?}"#),
    }
}

/// `softmax(q @ k.mT * scale + mask) @ v`, in memory that is linear in the sequence length.
///
/// The queries are `[..., H, L, D]`, the keys `[..., G, S, D]` and the values `[..., G, S, E]`. The axes before the
/// last two broadcast, but `H` may also be a multiple of `G`: each head of keys then serves neighbouring heads of
/// queries. `mask` broadcasts to `[..., H, L, S]`: bools that are true where a query attends to a key, or floats to
/// add. `causal` aligns the last query with the last key, which is right when earlier keys come from a cache. The
/// default `scale` is `1 / sqrt(D)`. A query that may attend to nothing gives zeros.
#[pyfunction(signature = (q, k, v, /, *, mask=None, causal=false, scale=None))]
fn attention(
    py: Python<'_>,
    q: ArrayLike<'_>,
    k: ArrayLike<'_>,
    v: ArrayLike<'_>,
    mask: Option<ArrayLike<'_>>,
    causal: bool,
    #[pyo3(from_py_with = crate::number::setting)] scale: Option<f64>,
) -> Result<Py<Array>> {
    let (q, k, v, mask) = (q.read(), k.read(), v.read(), mask.map(|mask| mask.read()));
    let work = product_work(&q, &k).max(Work::reading(&v));
    Array::compute(py, work, || nn::attention(&q, &k, &v, Attention { mask: mask.as_ref(), causal, scale }))
}

/// The Gaussian error linear unit: exact, or as GPT-2 computes it if `approximate` is "tanh".
#[pyfunction(signature = (x, /, approximate="none"))]
fn gelu(py: Python<'_>, x: ArrayLike<'_>, approximate: &str) -> Result<Py<Array>> {
    match approximate {
        "none" => x.unary(py, UnaryOp::Gelu),
        "tanh" => x.unary(py, UnaryOp::GeluTanh),
        other => refuse!(Value, "gelu", r#"expected `approximate` to be "none" or "tanh", not {other:?}"#),
    }
}

pub(crate) fn register(module: &Bound<'_, PyModule>, package: &Bound<'_, PyModule>) -> PyResult<()> {
    module.setattr("__doc__", "Operations for neural networks, in PyTorch's order of axes.")?;
    add_functions!(module; attention, batch_norm, batch_statistics, cross_entropy, dropout, gelu, layer_norm);
    add_functions!(module; log_softmax, logsumexp, mse, rms_norm, rope, softmax);
    let activations = [UnaryOp::Relu, UnaryOp::Sigmoid, UnaryOp::Silu, UnaryOp::Tanh];
    activations.iter().try_for_each(|op| module.add(op.name(), package.getattr(op.name())?))
}
