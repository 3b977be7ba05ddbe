//! Operations for neural networks, in PyTorch's order of axes. Activations such as [`Tensor::gelu`] are methods.
//!
//! Each is a *composite*: it has one definition in primitives, which a backend may override with a kernel.
//! Half precision is computed in `f32` and rounded once.
//!
//! ```
//! use strida::prelude::*;
//!
//! let logits = Tensor::new([1000.0f32, 1000.0, f32::NEG_INFINITY])?;
//! assert_eq!(nn::softmax(&logits, -1).to_vec::<f32>()?, [0.5, 0.5, 0.0]);
//!
//! // With equal scores, each query takes the mean of the values that it can see.
//! let (flat, values) = (Tensor::zeros([2, 4], DType::F32)?, Tensor::new([[2.0f32], [4.0]])?);
//! let mixed = nn::attention(&flat, &flat, &values, nn::Attention { causal: true, ..Default::default() })?;
//! assert_eq!(mixed.to_vec::<f32>()?, [2.0, 3.0]);
//! # Ok::<(), strida::Error>(())
//! ```

mod definition;
mod window;

use std::borrow::Cow;

use strida_core::layout::resolve_axis;
use strida_core::op::rows::Rows;
use strida_core::op::{self, Op, Real};
use strida_core::{DType, Kind, PerAxis, Result, error};

pub use self::window::*;
use crate::Tensor;
use crate::arg::common_dtype;

/// `exp(x)` over its sum along `axis`, without overflow. A row that is all −∞, or has a NaN, gives NaN.
pub fn softmax(x: &Tensor, axis: isize) -> Result<Tensor> {
    let resolved = resolve_axis("softmax", axis, x.rank()).map_err(|error| error.with([x.spec()]))?;
    composite(&Op::Rows(Rows::Softmax { axis: resolved }), &[x], None, |inputs| definition::softmax(inputs[0], axis))
}

/// The options of [`layer_norm`].
#[derive(Clone, Copy, Debug)]
pub struct LayerNorm<'a> {
    /// The axis to normalise along. The default is the last.
    pub axis: isize,
    /// A vector that the normalised values are multiplied by.
    pub weight: Option<&'a Tensor>,
    /// A vector that is then added.
    pub bias: Option<&'a Tensor>,
    /// What is added to the variance. The default is 1e-5.
    pub epsilon: f64,
}

impl Default for LayerNorm<'_> {
    fn default() -> Self {
        LayerNorm { axis: -1, weight: None, bias: None, epsilon: 1e-5 }
    }
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias` along one axis, with the biased variance.
pub fn layer_norm(x: &Tensor, options: LayerNorm<'_>) -> Result<Tensor> {
    let LayerNorm { axis, weight, bias, epsilon } = options;
    let axis = resolve_axis("layer_norm", axis, x.rank()).map_err(|error| error.with([x.spec()]))?;
    let op = Op::Rows(Rows::LayerNorm { axis, epsilon: Real(epsilon), weight: weight.is_some(), bias: bias.is_some() });
    let inputs: PerAxis<_> = [Some(x), weight, bias].into_iter().flatten().collect();
    composite(&op, &inputs, None, |inputs| {
        let (weight, bias) = (weight.map(|_| inputs[1]), bias.map(|_| inputs[inputs.len() - 1]));
        definition::layer_norm(inputs[0], axis, weight, bias, epsilon)
    })
}

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<'a> {
    /// Broadcasts to `[..., L, S]`: bools that are true where a query attends to a key, or floats to add to the scores.
    pub mask: Option<&'a Tensor>,
    /// Whether a query sees only the keys up to its own place.
    ///
    /// The last query is aligned with the last key, which is right when earlier keys come from a cache.
    pub causal: bool,
    /// What the scores are multiplied by. The default is one over the square root of `D`.
    pub scale: Option<f64>,
}

/// `softmax(q kᵀ * scale + mask) v`, in memory that is linear in the sequence length.
///
/// The queries are `[..., L, D]`, the keys `[..., S, D]` and the values `[..., S, E]`, and the axes before those
/// broadcast. A query that may attend to nothing gives zeros.
pub fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: Attention<'_>) -> Result<Tensor> {
    let depth = q.shape().last().map_or(1, |&depth| depth.max(1));
    let config =
        op::Attention { causal: options.causal, scale: Real(options.scale.unwrap_or((depth as f64).sqrt().recip())) };
    composite(&Op::Attention(config), &[q, k, v], options.mask, |inputs| {
        definition::attention(inputs[0], inputs[1], inputs[2], inputs.get(3).copied(), config)
    })
}

/// Runs `op` by the backend's kernel or by its `definition`. A `mask` is its last input, but no part of promotion.
fn composite(
    op: &Op<'_>,
    operands: &[&Tensor],
    mask: Option<&Tensor>,
    definition: impl FnOnce(&[&Tensor]) -> Result<Tensor>,
) -> Result<Tensor> {
    let given = || operands.iter().copied().chain(mask);
    let dtype = common_dtype(op.name(), operands)?.inexact();
    let run = || {
        let mut converted = smallvec::SmallVec::<[_; 4]>::new();
        for tensor in operands {
            converted.push(tensor.converted(dtype.compute(), op.name())?);
        }
        match mask {
            Some(mask) if mask.dtype == DType::Bool => converted.push(Cow::Borrowed(mask)),
            Some(mask) if mask.dtype.kind() == Kind::Float => {
                converted.push(mask.converted(dtype.compute(), op.name())?)
            }
            Some(_) => return Err(error!(DType, op.name(), "expected a mask of bools or floats")),
            None => {}
        }
        let inputs: PerAxis<&Tensor> = converted.iter().map(|tensor| &**tensor).collect();
        let specs: PerAxis<_> = inputs.iter().map(|tensor| tensor.spec()).collect();
        if inputs[0].context().overrides(op, &specs) || op.infer(&specs, 0)?.layout.is_empty() {
            Tensor::apply(op, &inputs)
        } else {
            definition(&inputs)
        }
    };
    run()
        .and_then(|result| result.into_dtype(dtype))
        .map_err(|error| error.during(op.name()).with(given().map(Tensor::spec)))
}
