//! Sorting, searching, counting and quantiles.

use strida::{Distinct, Interpolation, Side, Sort, Tensor, Top, Unique};

use super::reduce::Along;
use crate::boundary::{Options, Pointed};

section! {
    "Sorting": "NaN is above every number, and equal elements keep their order. Positions and counts are `i64`.",

    enums {
        /// What a quantile is when it falls between two elements.
        Interpolation as interpolation with quantile {
            /// The point that far between them.
            LINEAR => Interpolation::Linear,
            /// The smaller.
            LOWER => Interpolation::Lower,
            /// The larger.
            HIGHER => Interpolation::Higher,
            /// The nearer, or if they tie, the one whose rank is even.
            NEAREST => Interpolation::Nearest,
            /// Their mean.
            MIDPOINT => Interpolation::Midpoint,
        }
    }

    structs {
        /// What `strida_unique` compares, and what it finds beside the values.
        UniqueOptions as unique_options {
            /// The axis along which whole slices are compared. By default, single elements are.
            axis: Pointed<isize>,
            /// Whether all NaNs count as one value.
            equal_nan: bool,
            /// Whether to find where each value first occurs.
            indices: bool,
            /// Whether to find which value each element is.
            inverse: bool,
            /// Whether to find how often each value occurs.
            counts: bool,
        }
    }

    functions {
        /// The elements in order along `axis`.
        fn sort(x: &Tensor, axis: isize, descending: bool) -> (out: Tensor) {
            x.sort(Sort { axis, descending, stable: true })
        }

        /// The positions that sort along `axis`.
        fn argsort(x: &Tensor, axis: isize, descending: bool) -> (out: Tensor) {
            x.argsort(Sort { axis, descending, stable: true })
        }

        /// The `k` largest or `smallest` elements along `axis`, the most extreme first, and their positions.
        fn top_k(x: &Tensor, k: usize, axis: isize, smallest: bool) -> (values: Tensor, positions: Tensor) {
            x.top_k(k, axis, if smallest { Top::Smallest } else { Top::Largest })
        }

        /// Where each of `values` would go in the ascending vector `x`: before the elements that equal it, or `after`
        /// them. `sorter` is NULL, or the positions that put `x` in order.
        fn searchsorted(x: &Tensor, values: &Tensor, after: bool, sorter: Option<&Tensor>) -> (out: Tensor) {
            x.searchsorted(values, if after { Side::Right } else { Side::Left }, sorter)
        }

        /// How often each number from zero is in a vector of integers, in at least `min_length` bins; or, unless
        /// `weights` is NULL, the `f64` sums of their weights.
        fn bincount(x: &Tensor, weights: Option<&Tensor>, min_length: usize) -> (out: Tensor) {
            x.bincount(weights, min_length)
        }

        /// The distinct `values`, ascending. Each other result is NULL unless the options ask for it.
        fn unique(x: &Tensor, options: Options<UniqueOptions>)
            -> (values: Tensor, indices: Option<Tensor>, inverse: Option<Tensor>, counts: Option<Tensor>)
        {
            let UniqueOptions { axis: Pointed(axis), equal_nan, indices, inverse, counts } = options.0;
            let Distinct { values, indices, inverse, counts } =
                x.unique(Unique { axis, equal_nan, indices, inverse, counts })?;
            Ok((values, indices, inverse, counts))
        }

        /// The values that the fractions `q` of the elements over `axes` lie below. The axes of `q` come first.
        fn quantile(
            x: &Tensor, q: &Tensor, axes + axis_count: Along, keepdims: bool, method: Interpolation,
        ) -> (out: Tensor) {
            x.quantile(q, axes.keeping(keepdims), method)
        }

        /// The middle element over `axes`, or the mean of the middle two.
        fn median(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.median(axes.keeping(keepdims))
        }
    }
}
