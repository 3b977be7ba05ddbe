//! Softmax, norms, losses and attention.

use strida::Tensor;
use strida::nn::{self, Attention, BatchNorm, CrossEntropy, LayerNorm, Reduction, RmsNorm, Rope, Statistics};
use strida::random::Key;

use super::reduce::Along;
use crate::boundary::{Options, Pointed, invalid};

section! {
    "Neural networks": "A `weight` or a `bias` may be NULL. The usual `epsilon` is 1e-5.",

    enums {
        /// How the losses of all the samples become a result.
        Reduction as loss_reduction with loss {
            /// Their mean.
            MEAN => Reduction::Mean,
            /// Their sum.
            SUM => Reduction::Sum,
            /// The losses themselves.
            NONE => Reduction::None,
        }
    }

    structs {
        /// The options of `strida_attention`.
        AttentionOptions as attention_options {
            /// Broadcasts to `[..., L, S]`: bools that are true where a query attends to a key, or floats to add.
            mask: Option<Tensor>,
            /// Whether a query sees only the keys up to its own place. The last query is aligned with the last key.
            causal: bool,
            /// What the scores are multiplied by. By default, one over the square root of `D`.
            scale: f64,
        }

        /// The options of `strida_rope`.
        RopeOptions as rope_options {
            /// Each row's position, which broadcasts to `[..., L]`. By default they count from 0 along `L`.
            positions: Option<Tensor>,
            /// What is added to every position.
            offset: i64,
            /// Pair `i` turns by `base ^ (-2 i / width)` radians for each position. By default 10,000.
            base: f64,
            /// Whether pair `i` is elements `2 i` and `2 i + 1`, and not `i` and `width / 2 + i`.
            interleaved: bool,
            /// How many elements of each row turn. By default, all.
            width: usize,
        }
    }

    functions {
        /// `exp(x)` over its sum along `axis`, without overflow.
        fn softmax(x: &Tensor, axis: isize) -> (out: Tensor) { nn::softmax(x, axis) }

        /// The logarithm of `strida_softmax`, which stays accurate where that underflows.
        fn log_softmax(x: &Tensor, axis: isize) -> (out: Tensor) { nn::log_softmax(x, axis) }

        /// `log(sum(exp(x)))` over `axes`, without overflow.
        fn logsumexp(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            nn::logsumexp(x, axes.keeping(keepdims))
        }

        /// `(x - mean) / sqrt(variance + epsilon) * weight + bias` along `axis`, with the biased variance.
        fn layer_norm(
            x: &Tensor, axis: isize, weight: Option<&Tensor>, bias: Option<&Tensor>, epsilon: f64,
        ) -> (out: Tensor) {
            nn::layer_norm(x, LayerNorm { axis, weight, bias, epsilon })
        }

        /// `x / sqrt(mean(x * x) + epsilon) * weight` along `axis`.
        fn rms_norm(x: &Tensor, axis: isize, weight: Option<&Tensor>, epsilon: f64) -> (out: Tensor) {
            nn::rms_norm(x, RmsNorm { axis, weight, epsilon })
        }

        /// The mean and the biased variance of each channel along `axis`, over all the other axes.
        fn batch_statistics(x: &Tensor, axis: isize) -> (mean: Tensor, variance: Tensor) {
            nn::batch_statistics(x, axis).map(|statistics| (statistics.mean, statistics.variance))
        }

        /// `(x - mean) / sqrt(variance + epsilon) * weight + bias`, where each has an element for each channel along
        /// `axis`. If `mean` and `variance` are both NULL, they are those of `x`.
        fn batch_norm(
            x: &Tensor, axis: isize, mean: Option<Tensor>, variance: Option<Tensor>, weight: Option<&Tensor>,
            bias: Option<&Tensor>, epsilon: f64,
        ) -> (out: Tensor) {
            if mean.is_some() != variance.is_some() {
                return Err(invalid("mean", "and `variance` come together"));
            }
            let statistics = mean.zip(variance).map(|(mean, variance)| Statistics { mean, variance });
            nn::batch_norm(x, BatchNorm { axis, statistics: statistics.as_ref(), weight, bias, epsilon })
        }

        /// Replaces each element with zero with the chance `p`, and multiplies the others by `1 / (1 - p)`.
        fn dropout(x: &Tensor, p: f64, key: Key) -> (out: Tensor) { nn::dropout(x, p, &key) }

        /// The squared difference of `predictions` and `targets`.
        fn mse(predictions: &Tensor, targets: &Tensor, reduction: Reduction) -> (out: Tensor) {
            nn::mse(predictions, targets, reduction)
        }

        /// The cross entropy between `targets` and the softmax of `logits`, which are `[C]` or `[N, C, ...]`. Integer
        /// targets are classes, and floats are probabilities. `ignore_index` is NULL, or points to a class that marks
        /// the samples to leave out.
        fn cross_entropy(
            logits: &Tensor, targets: &Tensor, reduction: Reduction, ignore_index: Pointed<i64>,
        ) -> (out: Tensor) {
            nn::cross_entropy(logits, targets, CrossEntropy { reduction, ignore_index: ignore_index.0 })
        }

        /// `softmax(q k^T * scale + mask) v`, for queries `[..., H, L, D]`, keys `[..., G, S, D]` and values
        /// `[..., G, S, E]`, where `H` is a multiple of `G`. A query that may attend to nothing gives zeros.
        fn attention(q: &Tensor, k: &Tensor, v: &Tensor, options: Options<AttentionOptions>) -> (out: Tensor) {
            let AttentionOptions { mask, causal, scale } = options.0;
            nn::attention(q, k, v, Attention { mask: mask.as_ref(), causal, scale: (scale != 0.0).then_some(scale) })
        }

        /// Turns the pairs of elements in each row of `x`, which is `[..., L, D]`, by angles that grow with its
        /// position.
        fn rope(x: &Tensor, options: Options<RopeOptions>) -> (out: Tensor) {
            let RopeOptions { positions, offset, base, interleaved, width } = options.0;
            let (base, width) = (if base == 0.0 { Rope::default().base } else { base }, (width > 0).then_some(width));
            nn::rope(x, Rope { positions: positions.as_ref(), offset, base, interleaved, width })
        }
    }
}
