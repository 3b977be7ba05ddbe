//! The module `strida.nn`.

use pyo3::prelude::*;
use strida::UnaryOp;
use strida::nn::{self, Attention, LayerNorm};

use crate::add_functions;
use crate::array::Array;
use crate::error::{Result, refuse};
use crate::gil::Work;
use crate::matmul::product_work;
use crate::operand::ArrayLike;

/// `exp(x)` over its sum along `axis`, without overflow. A row that is all -inf, or has a NaN, gives NaN.
#[pyfunction(signature = (x, /, axis=-1), text_signature = "(x, /, axis=-1)")]
fn softmax(py: Python<'_>, x: ArrayLike<'_>, axis: isize) -> Result<Py<Array>> {
    x.map(py, |x| nn::softmax(x, axis))
}

/// `(x - mean) / sqrt(variance + eps) * weight + bias` along `axis`, with the biased variance.
#[pyfunction(signature = (x, /, weight=None, bias=None, *, eps=1e-5, axis=-1))]
#[pyo3(text_signature = "(x, /, weight=None, bias=None, *, eps=1e-5, axis=-1)")]
fn layer_norm(
    py: Python<'_>,
    x: ArrayLike<'_>,
    weight: Option<ArrayLike<'_>>,
    bias: Option<ArrayLike<'_>>,
    eps: f64,
    axis: isize,
) -> Result<Py<Array>> {
    let (weight, bias) = (weight.map(|weight| weight.read()), bias.map(|bias| bias.read()));
    x.map(py, |x| nn::layer_norm(x, LayerNorm { axis, weight: weight.as_ref(), bias: bias.as_ref(), epsilon: eps }))
}

/// `softmax(q @ k.mT * scale + mask) @ v`, in memory that is linear in the sequence length.
///
/// The queries are `[..., L, D]`, the keys `[..., S, D]` and the values `[..., S, E]`, and the axes before those
/// broadcast. `mask` broadcasts to `[..., L, S]`: bools that are true where a query attends to a key, or floats to add.
/// `causal` aligns the last query with the last key, which is right when earlier keys come from a cache. The default
/// `scale` is `1 / sqrt(D)`. A query that may attend to nothing gives zeros.
#[pyfunction(signature = (q, k, v, /, *, mask=None, causal=false, scale=None))]
fn attention(
    py: Python<'_>,
    q: ArrayLike<'_>,
    k: ArrayLike<'_>,
    v: ArrayLike<'_>,
    mask: Option<ArrayLike<'_>>,
    causal: bool,
    scale: Option<f64>,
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
    add_functions!(module; attention, gelu, layer_norm, softmax);
    let activations = [UnaryOp::Relu, UnaryOp::Sigmoid, UnaryOp::Silu, UnaryOp::Tanh];
    activations.iter().try_for_each(|op| module.add(op.name(), package.getattr(op.name())?))
}
