//! Losses. Half precision is widened until they have been reduced.

use strida_core::{DType, Kind, PerAxis, Result, error};

use super::definition::widened;
use super::softmax::log_sum_exp;
use super::{blame, float_dtype};
use crate::{Tensor, TensorResult, select};

/// How the losses of all the samples become a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// The losses themselves.
    None,
}

impl Reduction {
    fn apply(self, losses: Result<Tensor>) -> Result<Tensor> {
        match self {
            Reduction::Mean => losses.mean(..),
            Reduction::Sum => losses.sum(..),
            Reduction::None => losses,
        }
    }
}

/// The squared difference of `predictions` and `targets`, which broadcast together.
pub fn mse(predictions: &Tensor, targets: &Tensor, reduction: Reduction) -> Result<Tensor> {
    let run = || {
        let dtype = float_dtype("mse", &[predictions, targets])?;
        let errors = predictions.cast(dtype.compute()) - targets.cast(dtype.compute())?;
        reduction.apply(errors.square())?.into_dtype(dtype)
    };
    run().map_err(blame("mse", [predictions, targets]))
}

/// The options of [`cross_entropy`].
#[derive(Clone, Copy, Debug, Default)]
pub struct CrossEntropy {
    /// How the samples' losses become the result.
    pub reduction: Reduction,
    /// A class index that marks a sample to leave out: its loss is zero, and a mean does not count it.
    pub ignore_index: Option<i64>,
}

/// The cross entropy between `targets` and the softmax of `logits`, which are `[C]` or `[N, C, ...]`.
///
/// Integer targets are class indices, without the axis `C`. Negative ones count from the end, and one out of range is
/// an error. Float targets are probabilities with the shape of the logits, and a class of probability zero adds
/// nothing.
///
/// ```
/// use strida::prelude::*;
///
/// let (logits, classes) = (Tensor::new([[0.0, 0.0], [0.0, 300.0], [1.0, 2.0]])?, Tensor::new([1, 0, -100])?);
/// let options = nn::CrossEntropy { reduction: nn::Reduction::None, ignore_index: Some(-100) };
/// assert_eq!(nn::cross_entropy(&logits, &classes, options).to_vec::<f64>()?, [2f64.ln(), 300.0, 0.0]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn cross_entropy(logits: &Tensor, targets: &Tensor, options: CrossEntropy) -> Result<Tensor> {
    let axis = usize::from(logits.rank() > 1);
    let loss = match targets.dtype.kind() {
        _ if logits.rank() == 0 => Err(error!(Shape, NAME, "expected logits with an axis of classes")),
        Kind::Integer => of_indices(logits, targets, axis, options),
        Kind::Float if options.ignore_index.is_some() => Err(error!(Value, NAME, "only class indices can be ignored")),
        Kind::Float => of_probabilities(logits, targets, axis, options.reduction),
        _ => Err(error!(DType, NAME, "expected targets that are integer indices or float probabilities")),
    };
    loss.map_err(blame(NAME, [logits, targets]))
}

const NAME: &str = "cross_entropy";

fn of_indices(logits: &Tensor, targets: &Tensor, axis: usize, options: CrossEntropy) -> Result<Tensor> {
    let (dtype, mut samples) = (float_dtype(NAME, &[logits])?, PerAxis::from_slice(logits.shape()));
    samples.remove(axis);
    if targets.shape() != &samples[..] {
        return Err(error!(Shape, NAME, "expected class indices of the shape {samples:?}"));
    }
    let logits = logits.cast(dtype).eval()?;
    let losses = |classes: &Tensor| {
        let chosen = logits.take_along_axis(&classes.unsqueeze(axis as isize)?, axis as isize)?;
        let [shift, rest] = log_sum_exp(&logits, axis)?;
        // Large logits cancel exactly in the difference, before the small term is added.
        (shift - widened(&chosen) + rest).squeeze([axis as isize])
    };
    let Some(ignored) = options.ignore_index else {
        return options.reduction.apply(losses(targets))?.into_dtype(dtype);
    };
    let counts = targets.not_equal(ignored).eval()?;
    let losses = select(&counts, losses(&counts.select(targets, 0)?), 0.0);
    match options.reduction {
        Reduction::Mean => losses.sum(..) / counts.sum_as(.., DType::I64)?,
        other => other.apply(losses),
    }?
    .into_dtype(dtype)
}

fn of_probabilities(logits: &Tensor, targets: &Tensor, axis: usize, reduction: Reduction) -> Result<Tensor> {
    let dtype = float_dtype(NAME, &[logits, targets])?;
    if targets.shape() != logits.shape() {
        return Err(error!(Shape, NAME, "expected probabilities of the same shape as the logits"));
    }
    let (logits, targets) = (logits.cast(dtype).eval()?, targets.cast(dtype.compute())?);
    let [shift, rest] = log_sum_exp(&logits, axis)?;
    let terms = select(targets.equal(0.0), 0.0, (shift - widened(&logits) + rest) * &targets);
    // A cast that nothing else holds is never stored.
    drop(targets);
    reduction.apply(terms.sum(axis as isize))?.into_dtype(dtype)
}
