//! Normalisation by each row's statistics, or by each channel's.

use strida_core::op::Real;
use strida_core::op::rows::Rows;
use strida_core::{Kind, PerAxis, Result, error};

use super::definition::widened;
use super::{axis_of, blame, float_dtype, weighted_rows};
use crate::{Tensor, TensorResult};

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
    let (axis, epsilon) = (axis_of("layer_norm", x, axis)?, Real(epsilon));
    weighted_rows(Rows::LayerNorm { axis, epsilon, weight: weight.is_some(), bias: bias.is_some() }, x, [weight, bias])
}

/// The options of [`rms_norm`].
#[derive(Clone, Copy, Debug)]
pub struct RmsNorm<'a> {
    /// The axis to normalise along. The default is the last.
    pub axis: isize,
    /// A vector that the normalised values are multiplied by.
    pub weight: Option<&'a Tensor>,
    /// What is added to the mean square. The default is 1e-5.
    pub epsilon: f64,
}

impl Default for RmsNorm<'_> {
    fn default() -> Self {
        RmsNorm { axis: -1, weight: None, epsilon: 1e-5 }
    }
}

/// `x / sqrt(mean(x * x) + epsilon) * weight` along one axis.
pub fn rms_norm(x: &Tensor, options: RmsNorm<'_>) -> Result<Tensor> {
    let RmsNorm { axis, weight, epsilon } = options;
    let (axis, epsilon) = (axis_of("rms_norm", x, axis)?, Real(epsilon));
    weighted_rows(Rows::RmsNorm { axis, epsilon, weight: weight.is_some() }, x, [weight, None])
}

/// The mean and the variance of each channel, as vectors.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Statistics {
    pub mean: Tensor,
    pub variance: Tensor,
}

/// The options of [`batch_norm`].
#[derive(Clone, Copy, Debug)]
pub struct BatchNorm<'a> {
    /// The axis of the channels. The default is 1.
    pub axis: isize,
    /// What to normalise by, which takes no part in promotion. The default is the [`batch_statistics`] of the operand.
    pub statistics: Option<&'a Statistics>,
    /// A vector that the normalised values are multiplied by.
    pub weight: Option<&'a Tensor>,
    /// A vector that is then added.
    pub bias: Option<&'a Tensor>,
    /// What is added to the variance. The default is 1e-5.
    pub epsilon: f64,
}

impl Default for BatchNorm<'_> {
    fn default() -> Self {
        BatchNorm { axis: 1, statistics: None, weight: None, bias: None, epsilon: 1e-5 }
    }
}

/// The mean and the biased variance of each channel along `axis`, over all the other axes.
///
/// Half precision gives `f32`, since a variance soon overflows it.
pub fn batch_statistics(x: &Tensor, axis: isize) -> Result<Statistics> {
    const NAME: &str = "batch_statistics";
    let axis = axis_of(NAME, x, axis)? as isize;
    let others: PerAxis<isize> = (0..x.rank() as isize).filter(|&other| other != axis).collect();
    let run = || {
        let x = x.cast(float_dtype(NAME, &[x])?).eval()?;
        let mean = widened(&x).mean(&others[..])?;
        let variance = (widened(&x) - mean.broadcast_in_dim(x.shape(), [axis])?).square().mean(&others[..])?;
        Ok(Statistics { mean, variance })
    };
    run().map_err(blame(NAME, [x]))
}

/// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, where each has an element for each channel.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1.0, 10.0], [3.0, 30.0]])?;
/// let statistics = nn::batch_statistics(&x, 1)?;
/// assert_eq!(statistics.variance.to_vec::<f64>()?, [1.0, 100.0]);
///
/// let options = nn::BatchNorm { statistics: Some(&statistics), epsilon: 0.0, ..Default::default() };
/// assert_eq!(nn::batch_norm(&x, options).to_vec::<f64>()?, [-1.0, -1.0, 1.0, 1.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn batch_norm(x: &Tensor, options: BatchNorm<'_>) -> Result<Tensor> {
    const NAME: &str = "batch_norm";
    let BatchNorm { axis, statistics, weight, bias, epsilon } = options;
    let channels = x.shape()[axis_of(NAME, x, axis)?];
    let given = statistics.into_iter().flat_map(|given| [&given.mean, &given.variance]);
    let vectors = given.chain(weight).chain(bias);
    let run = || {
        let dtype = float_dtype(NAME, &[x, weight.unwrap_or(x), bias.unwrap_or(x)])?;
        if vectors.clone().any(|vector| vector.dtype.kind() == Kind::Complex) {
            return Err(error!(DType, NAME, "expected real statistics"));
        }
        if vectors.clone().any(|vector| vector.shape() != [channels]) {
            return Err(error!(Shape, NAME, "expected each vector to have the shape [{channels}]"));
        }
        let Statistics { mean, variance } = statistics.cloned().map_or_else(|| batch_statistics(x, axis), Ok)?;
        let cast = |tensor: &Tensor| tensor.cast(dtype.compute());
        let spread = |vector: Result<Tensor>| vector.broadcast_in_dim(x.shape(), [axis]);
        let mut scale = cast(&variance).add(epsilon).rsqrt();
        if let Some(weight) = weight {
            scale = scale * cast(weight)?;
        }
        // Folding the mean into the bias would save a step, and cancel where the mean is large.
        let scaled = cast(x).subtract(spread(cast(&mean))).multiply(spread(scale));
        if let Some(bias) = bias { scaled.add(spread(cast(bias))) } else { scaled }?.into_dtype(dtype)
    };
    run().map_err(blame(NAME, std::iter::once(x).chain(vectors.clone())))
}
