//! Reductions that leave NaN out, and other ways to be rid of it. Each is composed of operations that fuse.

use strida_core::op::Reduction;
use strida_core::{DType, Kind, Result, Scalar, bf16, error, f16};

use crate::{AsArg, Axes, Scan, Tensor, TensorResult, keepdims};

/// # Leaving NaN out
///
/// A complex number is NaN if either part is. On integers and bools, each of these is its plain sibling.
/// See also [`nanmedian`](Self::nanmedian) and [`nanquantile`](Self::nanquantile).
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1.0, f64::NAN, 3.0], [f64::NAN, 2.0, 5.0]])?;
/// assert_eq!(x.nanmean(0).to_vec::<f64>()?, [1.0, 2.0, 4.0]);
/// assert_eq!(x.nanargmin(1).to_vec::<i64>()?, [0, 1]);
/// assert_eq!(x.nan_to_num(-1.0, None, None).min(..).item::<f64>()?, -1.0);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The sum, with NaN as zero.
    pub fn nansum(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_as(false).sum(axes).map_err(|error| error.during("nansum"))
    }

    /// The product, with NaN as one.
    pub fn nanprod(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_as(true).prod(axes).map_err(|error| error.during("nanprod"))
    }

    /// The running sum, with NaN as zero.
    pub fn nancumsum(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.nan_as(false).cumulative_sum(scan).map_err(|error| error.during("nancumsum"))
    }

    /// The running product, with NaN as one.
    pub fn nancumprod(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.nan_as(true).cumulative_prod(scan).map_err(|error| error.during("nancumprod"))
    }

    /// The smallest element that is not NaN, or NaN if all are. No elements are an error.
    pub fn nanmin(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_extreme(Reduction::Min, axes.into()).map_err(|error| error.during("nanmin"))
    }

    /// The largest element that is not NaN, or NaN if all are. No elements are an error.
    pub fn nanmax(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_extreme(Reduction::Max, axes.into()).map_err(|error| error.during("nanmax"))
    }

    /// The position of the first smallest element that is not NaN. It is an error if all are.
    pub fn nanargmin(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_position("nanargmin", Reduction::Min, axes.into())
    }

    /// The position of the first largest element that is not NaN. It is an error if all are.
    pub fn nanargmax(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.nan_position("nanargmax", Reduction::Max, axes.into())
    }

    /// The mean of the elements that are not NaN, or NaN if there are none.
    pub fn nanmean(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        let axes = axes.into();
        let mean = || {
            let x = self.eval()?;
            let total = x.widened()?.nansum(axes.clone());
            total.divide(x.count_numbers(axes))?.into_dtype(x.dtype.inexact())
        };
        mean().map_err(|error| error.during("nanmean"))
    }

    /// The [variance](Self::var) of the elements that are not NaN. It is NaN if they are no more than `correction`.
    pub fn nanvar(&self, axes: impl Into<Axes>, correction: f64) -> Result<Tensor> {
        let variance = self.nan_variance(axes.into(), correction);
        variance.cast(self.dtype.inexact().real()).map_err(|error| error.during("nanvar"))
    }

    /// The square root of [`nanvar`](Self::nanvar).
    pub fn nanstd(&self, axes: impl Into<Axes>, correction: f64) -> Result<Tensor> {
        let variance = self.nan_variance(axes.into(), correction);
        variance
            .and_then(|variance| variance.root(Tensor::sqrt))
            .cast(self.dtype.inexact().real())
            .map_err(|error| error.during("nanstd"))
    }

    /// The smaller of each pair, or the one that is not NaN.
    pub fn fmin(&self, y: impl AsArg) -> Result<Tensor> {
        self.greater(&y).logical_or(self.not_equal(self)).select(y, self).map_err(|error| error.during("fmin"))
    }

    /// The larger of each pair, or the one that is not NaN.
    pub fn fmax(&self, y: impl AsArg) -> Result<Tensor> {
        self.less(&y).logical_or(self.not_equal(self)).select(y, self).map_err(|error| error.during("fmax"))
    }

    /// Replaces NaN and the infinities, in each part of a complex number. By default an infinity becomes the finite
    /// value that is nearest to it.
    pub fn nan_to_num(&self, nan: f64, positive: Option<f64>, negative: Option<f64>) -> Result<Tensor> {
        let largest = match self.dtype {
            DType::F16 => f16::MAX.to_f64(),
            DType::BF16 => bf16::MAX.to_f64(),
            DType::F32 => f32::MAX.into(),
            DType::F64 => f64::MAX,
            DType::C64 | DType::C128 => return self.by_parts(|part| part.nan_to_num(nan, positive, negative)),
            _ => return Ok(self.clone()),
        };
        let below = self.equal(f64::INFINITY).select(positive.unwrap_or(largest), self.nan_as(nan));
        self.equal(f64::NEG_INFINITY).select(negative.unwrap_or(-largest), below)
    }

    /// How many elements are not NaN, as `i64`.
    pub(crate) fn count_numbers(&self, axes: Axes) -> Result<Tensor> {
        self.equal(self).sum(axes)
    }

    /// The values in the dtype that a mean of them is computed in.
    pub(crate) fn widened(&self) -> Result<Tensor> {
        self.cast(self.dtype.inexact().compute())
    }

    fn nan_as(&self, value: impl Into<Scalar>) -> Result<Tensor> {
        if self.dtype.kind() < Kind::Float { Ok(self.clone()) } else { self.isnan().select(value.into(), self) }
    }

    fn nan_extreme(&self, reduction: Reduction, axes: Axes) -> Result<Tensor> {
        let is_min = reduction == Reduction::Min;
        let fold = |x: &Tensor, axes| if is_min { x.min(axes) } else { x.max(axes) };
        if self.dtype.kind() != Kind::Float {
            return fold(self, axes);
        }
        let x = self.eval()?;
        let extreme = fold(&x.nan_as(if is_min { f64::INFINITY } else { f64::NEG_INFINITY })?, axes.clone())?;
        x.isnan().all(axes).select(f64::NAN, extreme)
    }

    /// It looks for the extreme's value, since an infinity that stood in for NaN could tie with a real one.
    fn nan_position(&self, name: &'static str, reduction: Reduction, axes: Axes) -> Result<Tensor> {
        let find = || {
            let x = self.eval()?;
            let extreme = x.nan_extreme(reduction, keepdims(axes.clone()))?;
            if extreme.not_equal(&extreme)?.any_unusual()? {
                return Err(error!(Value, name, "a slice has only NaN").with([self.spec()]));
            }
            x.equal(extreme).argmax(axes)
        };
        find().map_err(|error| error.during(name))
    }

    fn nan_variance(&self, axes: Axes, correction: f64) -> Result<Tensor> {
        let x = self.eval()?;
        let mean = x.widened().nanmean(keepdims(axes.clone()))?;
        let squares = match x.not_equal(&x).select(0, x.widened().subtract(mean))? {
            distance if distance.dtype.kind() == Kind::Complex => {
                distance.real().square().add(distance.imag().square())
            }
            distance => distance.square(),
        };
        let total = squares.sum(axes.clone())?;
        let count = x.count_numbers(axes).cast(total.dtype).subtract(correction)?;
        count.greater(0).select(total.divide(&count), f64::NAN)
    }
}
