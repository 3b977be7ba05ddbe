//! Reductions and scans.

use strida::{Axes, DType, Result, Scan, Tensor};

use crate::boundary::{Options, Param};

/// The count that stands for every axis. An empty list cannot, since a language may well pass one as a null pointer.
const ALL_AXES: i64 = -1;

section! {
    "Reductions and scans": "An empty list of axes reduces nothing. With `keepdims`, the reduced axes remain, with one
        element each.",

    verbatim {
        /// As an `axis_count`, with NULL for the `axes`: every axis. Reductions and Fourier transforms take it.
        &format!("#define STRIDA_ALL_AXES ({ALL_AXES})");
    }

    structs {
        /// The options of a scan.
        ScanOptions as scan_options {
            /// Whether to start from the last element.
            reverse: bool,
            /// Whether to start with the result for no elements, which makes the axis one longer.
            include_initial: bool,
            /// What the elements are cast to first. By default, sums and products widen integers to 64 bits.
            dtype: Option<DType>,
        }
    }

    functions {
        /// The sum, of the elements cast to `dtype`. With `STRIDA_DTYPE_AUTO`, integers and bools widen to 64 bits.
        fn sum(x: &Tensor, axes + axis_count: Along, keepdims: bool, dtype: Option<DType>) -> (out: Tensor) {
            let axes = axes.keeping(keepdims);
            if let Some(dtype) = dtype { x.sum_as(axes, dtype) } else { x.sum(axes) }
        }

        /// The product, with `dtype` as in `strida_sum`.
        fn prod(x: &Tensor, axes + axis_count: Along, keepdims: bool, dtype: Option<DType>) -> (out: Tensor) {
            let axes = axes.keeping(keepdims);
            if let Some(dtype) = dtype { x.prod_as(axes, dtype) } else { x.prod(axes) }
        }

        /// The smallest element, or NaN if there is one. No elements are an error.
        fn min(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.min(axes.keeping(keepdims))
        }

        /// The largest element, or NaN if there is one. No elements are an error.
        fn max(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.max(axes.keeping(keepdims))
        }

        /// The `i64` position of the first smallest element or the first NaN, in row-major order among `axes`.
        fn argmin(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.argmin(axes.keeping(keepdims))
        }

        /// The `i64` position of the first largest element or the first NaN, in row-major order among `axes`.
        fn argmax(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.argmax(axes.keeping(keepdims))
        }

        /// Whether any element is true or not zero.
        fn any(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.any(axes.keeping(keepdims))
        }

        /// Whether every element is true or not zero.
        fn all(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.all(axes.keeping(keepdims))
        }

        /// The mean. Integers and bools give `f64`.
        fn mean(x: &Tensor, axes + axis_count: Along, keepdims: bool) -> (out: Tensor) {
            x.mean(axes.keeping(keepdims))
        }

        /// The variance, whose divisor is the count less `correction`: 0 for a population, and 1 for a sample.
        fn var(x: &Tensor, axes + axis_count: Along, keepdims: bool, correction: f64) -> (out: Tensor) {
            x.var(axes.keeping(keepdims), correction)
        }

        /// The square root of `strida_var`.
        fn std(x: &Tensor, axes + axis_count: Along, keepdims: bool, correction: f64) -> (out: Tensor) {
            x.std(axes.keeping(keepdims), correction)
        }

        /// The running sum.
        fn cumulative_sum(x: &Tensor, axis: isize, options: Options<ScanOptions>) -> (out: Tensor) {
            x.cumulative_sum(options.along(axis))
        }

        /// The running product.
        fn cumulative_prod(x: &Tensor, axis: isize, options: Options<ScanOptions>) -> (out: Tensor) {
            x.cumulative_prod(options.along(axis))
        }

        /// The smallest element so far, or NaN from the first NaN on.
        fn cumulative_min(x: &Tensor, axis: isize, options: Options<ScanOptions>) -> (out: Tensor) {
            x.cumulative_min(options.along(axis))
        }

        /// The largest element so far, or NaN from the first NaN on.
        fn cumulative_max(x: &Tensor, axis: isize, options: Options<ScanOptions>) -> (out: Tensor) {
            x.cumulative_max(options.along(axis))
        }
    }
}

/// Some axes, or `None` for all.
pub(crate) struct Along<'a>(pub(super) Option<&'a [isize]>);

impl Along<'_> {
    #[inline]
    pub(super) fn keeping(&self, keepdims: bool) -> Axes {
        let axes = self.0.map_or_else(|| Axes::from(..), Axes::from);
        if keepdims { strida::keepdims(axes) } else { axes }
    }
}

impl Param for Along<'_> {
    type Raw = *const i64;
    type Extra = i64;

    #[inline]
    unsafe fn from_c(axes: *const i64, count: i64, name: &'static str) -> Result<Self> {
        if axes.is_null() && count == ALL_AXES {
            return Ok(Along(None));
        }
        // SAFETY: the same conditions.
        Ok(Along(Some(unsafe { Param::from_c(axes, count, name) }?)))
    }
}

impl ScanOptions {
    fn along(&self, axis: isize) -> Scan {
        Scan { axis, reverse: self.reverse, include_initial: self.include_initial, dtype: self.dtype }
    }
}
