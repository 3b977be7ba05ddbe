//! The tensor's methods again, on a `Result` of one.

use strida_core::layout::{Index, Order};
use strida_core::{DType, Element, Result};

use crate::quantized::{QuantizedTensor, Scheme};
use crate::{
    AsArg, Axes, Context, Diff, Distinct, DotAxes, GatherConfig, Interpolation, Length, Padding, Pieces, Scan,
    ScatterConfig, Selector, Side, Sort, Tensor, Top, Unique, Update,
};

macro_rules! forward {
    ($(fn $name:ident $(<$($T:ident: $Bound:ident),+>)? ($($argument:ident: $type:ty),*) -> $Output:ty;)*) => {$(
        #[doc = concat!("[`Tensor::", stringify!($name), "`], unless there is an error already.")]
        #[inline]
        fn $name $(<$($T: $Bound),+>)? (self, $($argument: $type),*) -> Result<$Output> {
            self.into_result()?.$name($($argument),*)
        }
    )*};
}

macro_rules! forward_unary {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        forward! { $(fn $name() -> Tensor;)* }
    };
}

macro_rules! forward_binary {
    ($($(#[$doc:meta])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        forward! { $(fn $name(y: impl AsArg) -> Tensor;)* }
    };
}

/// Lets a chain of operations carry its first error to a single `?`.
///
/// ```
/// use strida::prelude::*;
///
/// let (a, b) = (Tensor::new([1.0, 2.0])?, Tensor::new([4.0, 6.0])?);
/// assert_eq!((&a - &b).square().sum(..).sqrt().item::<f64>()?, 5.0);
/// # Ok::<(), strida::Error>(())
/// ```
pub trait TensorResult: Sized {
    /// The result itself.
    fn into_result(self) -> Result<Tensor>;

    strida_core::unary_table!(forward_unary);
    strida_core::binary_table!(forward_binary);

    forward! {
        fn cast(dtype: DType) -> Tensor;
        fn select(on_true: impl AsArg, on_false: impl AsArg) -> Tensor;
        fn clamp(low: impl AsArg, high: impl AsArg) -> Tensor;

        fn sum(axes: impl Into<Axes>) -> Tensor;
        fn sum_as(axes: impl Into<Axes>, dtype: DType) -> Tensor;
        fn prod(axes: impl Into<Axes>) -> Tensor;
        fn prod_as(axes: impl Into<Axes>, dtype: DType) -> Tensor;
        fn min(axes: impl Into<Axes>) -> Tensor;
        fn max(axes: impl Into<Axes>) -> Tensor;
        fn argmin(axes: impl Into<Axes>) -> Tensor;
        fn argmax(axes: impl Into<Axes>) -> Tensor;
        fn any(axes: impl Into<Axes>) -> Tensor;
        fn all(axes: impl Into<Axes>) -> Tensor;
        fn count_nonzero(axes: impl Into<Axes>) -> Tensor;
        fn mean(axes: impl Into<Axes>) -> Tensor;
        fn var(axes: impl Into<Axes>, correction: f64) -> Tensor;
        fn std(axes: impl Into<Axes>, correction: f64) -> Tensor;

        fn cumulative_sum(scan: impl Into<Scan>) -> Tensor;
        fn cumulative_prod(scan: impl Into<Scan>) -> Tensor;
        fn cumulative_min(scan: impl Into<Scan>) -> Tensor;
        fn cumulative_max(scan: impl Into<Scan>) -> Tensor;

        fn isin(set: impl AsArg) -> Tensor;
        fn sort(options: impl Into<Sort>) -> Tensor;
        fn argsort(options: impl Into<Sort>) -> Tensor;
        fn top_k(k: usize, axis: isize, top: Top) -> (Tensor, Tensor);
        fn searchsorted(values: impl AsArg, side: Side, sorter: Option<&Tensor>) -> Tensor;
        fn bincount(weights: Option<&Tensor>, min_len: usize) -> Tensor;
        fn unique(options: Unique) -> Distinct;
        fn quantile(q: impl AsArg, axes: impl Into<Axes>, method: Interpolation) -> Tensor;
        fn median(axes: impl Into<Axes>) -> Tensor;

        fn nansum(axes: impl Into<Axes>) -> Tensor;
        fn nanprod(axes: impl Into<Axes>) -> Tensor;
        fn nancumsum(scan: impl Into<Scan>) -> Tensor;
        fn nancumprod(scan: impl Into<Scan>) -> Tensor;
        fn nanmin(axes: impl Into<Axes>) -> Tensor;
        fn nanmax(axes: impl Into<Axes>) -> Tensor;
        fn nanargmin(axes: impl Into<Axes>) -> Tensor;
        fn nanargmax(axes: impl Into<Axes>) -> Tensor;
        fn nanmean(axes: impl Into<Axes>) -> Tensor;
        fn nanvar(axes: impl Into<Axes>, correction: f64) -> Tensor;
        fn nanstd(axes: impl Into<Axes>, correction: f64) -> Tensor;
        fn nanquantile(q: impl AsArg, axes: impl Into<Axes>, method: Interpolation) -> Tensor;
        fn nanmedian(axes: impl Into<Axes>) -> Tensor;
        fn nan_to_num(nan: f64, positive: Option<f64>, negative: Option<f64>) -> Tensor;
        fn fmin(y: impl AsArg) -> Tensor;
        fn fmax(y: impl AsArg) -> Tensor;

        fn isclose(y: impl AsArg, closeness: crate::Closeness) -> Tensor;
        fn allclose(y: impl AsArg, closeness: crate::Closeness) -> bool;
        fn array_equal(y: &Tensor, equal_nan: bool) -> bool;
        fn round_to(decimals: i32) -> Tensor;
        fn histogram(bins: crate::Bins<'_>, weights: Option<&Tensor>) -> crate::Histogram;
        fn ptp(axes: impl Into<Axes>) -> Tensor;
        fn average(weights: &Tensor, axes: impl Into<Axes>) -> (Tensor, Tensor);
        fn cov(correction: f64) -> Tensor;
        fn corrcoef() -> Tensor;

        fn dot(other: &Tensor) -> Tensor;
        fn inner(other: &Tensor) -> Tensor;
        fn vdot(other: &Tensor) -> Tensor;
        fn outer(other: &Tensor) -> Tensor;
        fn matmul(other: &Tensor) -> Tensor;
        fn dot_general(other: &Tensor, axes: DotAxes<'_>) -> Tensor;
        fn tensordot(other: &Tensor, axes: impl AsRef<[isize]>, other_axes: impl AsRef<[isize]>) -> Tensor;
        fn vecdot(other: &Tensor, axis: isize) -> Tensor;
        fn matmul_quantized(weights: &QuantizedTensor) -> Tensor;
        fn quantize(scheme: &Scheme) -> QuantizedTensor;
        fn quantize_with(scheme: &Scheme, scales: &Tensor) -> QuantizedTensor;

        fn take(indices: &Tensor, axis: isize) -> Tensor;
        fn take_along_axis(indices: &Tensor, axis: isize) -> Tensor;
        fn gather_along(indices: &Tensor, axis: isize) -> Tensor;
        fn scatter_along(indices: &Tensor, updates: impl AsArg, axis: isize, update: impl Into<Update>) -> Tensor;
        fn index_add(indices: &Tensor, updates: impl AsArg, axis: isize) -> Tensor;
        fn index(selectors: impl AsRef<[Selector]>) -> Tensor;
        fn gather(start_indices: &Tensor, config: GatherConfig<'_>) -> Tensor;
        fn scatter(indices: &Tensor, updates: &Tensor, config: ScatterConfig<'_>, update: impl Into<Update>) -> Tensor;
        fn dynamic_slice(starts: &Tensor, sizes: impl AsRef<[usize]>) -> Tensor;
        fn dynamic_update_slice(update: &Tensor, starts: &Tensor) -> Tensor;
        fn nonzero() -> Tensor;
        fn compress(mask: &Tensor, axis: isize) -> Tensor;

        fn pad(paddings: &[Padding], value: impl AsArg) -> Tensor;
        fn tile(counts: impl AsRef<[usize]>) -> Tensor;
        fn repeat(counts: impl AsArg, axis: isize) -> Tensor;
        fn roll(shifts: impl AsRef<[isize]>, axes: impl AsRef<[isize]>) -> Tensor;
        fn tril(k: isize) -> Tensor;
        fn triu(k: isize) -> Tensor;
        fn extract_diagonal(axis_a: isize, axis_b: isize) -> Tensor;
        fn embed_diagonal(axis_a: isize, axis_b: isize) -> Tensor;
        fn diag(k: isize) -> Tensor;
        fn at_least(rank: usize) -> Tensor;
        fn array_split(count: usize, axis: isize) -> Vec<Tensor>;
        fn contiguous() -> Tensor;
        fn copy() -> Tensor;
        fn to_context(context: &Context) -> Tensor;
        fn to_device(device: &str) -> Tensor;
        fn to_gpu() -> Tensor;
        fn to_cpu() -> Tensor;

        fn reshape<L: Length>(shape: impl AsRef<[L]>) -> Tensor;
        fn reshape_in<L: Length>(shape: impl AsRef<[L]>, order: Order) -> Tensor;
        fn slice(indices: impl AsRef<[Index]>) -> Tensor;
        fn permute(axes: impl AsRef<[isize]>) -> Tensor;
        fn swap_axes(a: isize, b: isize) -> Tensor;
        fn move_axes(from: impl AsRef<[isize]>, to: impl AsRef<[isize]>) -> Tensor;
        fn split(pieces: Pieces<'_>, axis: isize) -> Vec<Tensor>;
        fn unstack(axis: isize) -> Vec<Tensor>;
        fn flip(axes: impl AsRef<[isize]>) -> Tensor;
        fn squeeze(axes: impl AsRef<[isize]>) -> Tensor;
        fn unsqueeze(axis: isize) -> Tensor;
        fn expand_dims(axes: impl AsRef<[isize]>) -> Tensor;
        fn broadcast_to(shape: impl AsRef<[usize]>) -> Tensor;
        fn broadcast_in_dim(shape: impl AsRef<[usize]>, axes: impl AsRef<[isize]>) -> Tensor;

        fn map_elements<X: Element, R: Element>(function: impl Fn(X) -> R + Send + Sync + 'static) -> Tensor;

        fn eval() -> Tensor;
        fn wait() -> Tensor;
        fn item<T: Element>() -> T;
        fn to_vec<T: Element>() -> Vec<T>;
        fn to_vec_in<T: Element>(order: Order) -> Vec<T>;
    }

    /// [`Tensor::diff`], unless there is an error already.
    #[inline]
    fn diff<'a>(self, options: impl Into<Diff<'a>>) -> Result<Tensor> {
        self.into_result()?.diff(options)
    }
}

impl TensorResult for Result<Tensor> {
    #[inline]
    fn into_result(self) -> Result<Tensor> {
        self
    }
}
