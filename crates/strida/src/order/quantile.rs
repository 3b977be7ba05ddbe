//! Quantiles: one selection of all the ranks that they lie between, and then a weighted mean of each pair.

use strida_core::layout::Index;
use strida_core::op::Op;
use strida_core::op::order::Order;
use strida_core::{Contents, DType, Element, Kind, Layout, PerAxis, Result, error, try_collect};

use crate::{Arg, AsArg, Axes, Tensor, TensorResult, keepdims};

/// What a quantile is when it falls between two elements. The names are NumPy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Interpolation {
    /// The point that far between them.
    #[default]
    Linear,
    /// The smaller.
    Lower,
    /// The larger.
    Higher,
    /// The nearer, or if they tie, the one whose rank is even.
    Nearest,
    /// Their mean.
    Midpoint,
}

impl Interpolation {
    /// Whether the result may be a value that is not an element.
    fn blends(self) -> bool {
        matches!(self, Interpolation::Linear | Interpolation::Midpoint)
    }

    /// The ranks that the result at a fractional `rank` lies between, and the weight of the higher.
    fn neighbours(self, rank: f64) -> (f64, f64, f64) {
        // No weight is zero, since that would turn an infinite element into NaN.
        match self {
            Interpolation::Linear if rank.fract() > 0.0 => (rank.floor(), rank.ceil(), rank.fract()),
            Interpolation::Linear | Interpolation::Midpoint => (rank.floor(), rank.ceil(), 0.5),
            Interpolation::Lower => (rank.floor(), rank.floor(), 0.5),
            Interpolation::Higher => (rank.ceil(), rank.ceil(), 0.5),
            Interpolation::Nearest => (rank.round_ties_even(), rank.round_ties_even(), 0.5),
        }
    }
}

/// # Quantiles
///
/// They are NaN where any element is, or where there are none. Integers and bools give `f64`, unless the method only
/// picks an element.
///
/// ```
/// use strida::Interpolation;
/// use strida::prelude::*;
///
/// let x = Tensor::new([[7, 1, 4, 2], [0, 0, 5, 9]])?;
/// assert_eq!(x.median(-1).to_vec::<f64>()?, [3.0, 2.5]);
/// assert_eq!(x.quantile(&Tensor::new([0.0, 0.9])?, .., Interpolation::Lower).to_vec::<i32>()?, [0, 7]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The values that the fractions `q`, from 0 to 1, of the elements over `axes` lie below.
    ///
    /// `q` is a number or a tensor, whose axes come first in the result.
    pub fn quantile(&self, q: impl AsArg, axes: impl Into<Axes>, method: Interpolation) -> Result<Tensor> {
        self.quantiles("quantile", q.as_arg()?, &axes.into(), method, Tensor::row_quantiles)
    }

    /// The middle element over `axes`, or the mean of the middle two.
    pub fn median(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.quantiles("median", Arg::Scalar(0.5.into()), &axes.into(), Interpolation::Midpoint, Tensor::row_quantiles)
    }

    /// The [quantiles](Self::quantile) of the elements that are not NaN, or NaN if there are none.
    pub fn nanquantile(&self, q: impl AsArg, axes: impl Into<Axes>, method: Interpolation) -> Result<Tensor> {
        self.quantiles("nanquantile", q.as_arg()?, &axes.into(), method, Tensor::row_nanquantiles)
    }

    /// The [median](Self::median) of the elements that are not NaN, or NaN if there are none.
    pub fn nanmedian(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.quantiles(
            "nanmedian",
            Arg::Scalar(0.5.into()),
            &axes.into(),
            Interpolation::Midpoint,
            Tensor::row_nanquantiles,
        )
    }

    fn quantiles(
        &self,
        name: &'static str,
        q: Arg<'_>,
        axes: &Axes,
        method: Interpolation,
        of_rows: fn(&Tensor, &[f64], Interpolation) -> Result<Tensor>,
    ) -> Result<Tensor> {
        let over = self.over(name, axes)?;
        let compute = || {
            // The order of the reduced elements does not matter, and their order in memory is likeliest to merge.
            let mut order: PerAxis<usize> = (0..self.rank()).filter(|&axis| !over.axes.contains(axis)).collect();
            let mut rows: PerAxis<usize> = order.iter().map(|&axis| self.shape()[axis]).collect();
            order.extend(self.layout.axis_order().into_iter().filter(|&axis| over.axes.contains(axis)));
            rows.push(over.axes.count(self.shape()));
            let rows = self.permute(order.iter().map(|&axis| axis as isize).collect::<PerAxis<_>>()).reshape(rows)?;

            let (quantiles, mut shape) = match q {
                Arg::Tensor(q) if q.is_tracked() => {
                    return Err(error!(
                        Trace,
                        name, "there is no derivative with respect to q; call `stop_gradient` on it"
                    ));
                }
                Arg::Tensor(q) if q.dtype.kind() != Kind::Complex => {
                    let dtype = if method.blends() { self.dtype.inexact() } else { self.dtype };
                    let shape = [&[q.len()], &rows.shape()[..rows.rank() - 1]].concat();
                    let pick = move |[rows, q]: [&Tensor; 2]| of_rows(rows, &q.cast(DType::F64).to_vec()?, method);
                    let quantiles = if q.is_traced() {
                        Tensor::with_values([&rows, q], dtype, &shape, pick)
                    } else {
                        pick([&rows, q])
                    };
                    (quantiles.contiguous(), PerAxis::from_slice(q.shape()))
                }
                Arg::Scalar(q) if q.kind() != Kind::Complex => (of_rows(&rows, &[q.to_f64()], method), PerAxis::new()),
                _ => return Err(error!(DType, name, "expected q to be real")),
            };
            let kept = self.shape().iter().enumerate().filter(|&(axis, _)| over.keepdims || !over.axes.contains(axis));
            shape.extend(kept.map(|(axis, &len)| if over.axes.contains(axis) { 1 } else { len }));
            quantiles.reshape(shape)
        };
        compute().map_err(|error| error.during(name).with([self.spec()]))
    }

    /// The quantiles along the last axis, with one for each fraction along the first.
    fn row_quantiles(&self, fractions: &[f64], method: Interpolation) -> Result<Tensor> {
        check_fractions(fractions)?;
        let (count, last, is_inexact) = (fractions.len(), self.rank() - 1, self.dtype.kind() >= Kind::Float);
        let dtype = if method.blends() { self.dtype.inexact() } else { self.dtype };
        let Some(top) = self.shape()[last].checked_sub(1) else {
            if dtype.kind() < Kind::Float {
                return Err(error!(Value, "quantile", "there is no element to pick"));
            }
            let shape = [&[count], &self.shape()[..last]].concat();
            return Tensor::filled("quantile", self.context(), &shape, f64::NAN.into(), dtype);
        };
        let neighbours = || fractions.iter().map(|fraction| method.neighbours(fraction * top as f64));
        let blends = neighbours().any(|(lower, higher, _)| lower != higher);

        // The lower ranks; the higher ones, if they differ; and the last, which shows whether the row has a NaN.
        let higher = neighbours().take(if blends { count } else { 0 }).map(|(_, higher, _)| higher);
        let ranks = neighbours().map(|(lower, ..)| lower).chain(higher).chain(is_inexact.then_some(top as f64));
        let ranks = try_collect("quantile", ranks.map(|rank| Ok(rank as i64)))?;
        let picked = self.at_ranks(&self.column(&ranks, 1)?)?.move_axes([-1], [0])?;
        let part = |start: usize, len: usize| picked.slice([Index::from(start as isize..(start + len) as isize)]);

        let mut result = part(0, count)?;
        if blends {
            let weights = |of: fn(f64) -> f64| {
                let weights = try_collect("quantile", neighbours().map(|(.., weight)| Ok(of(weight))))?;
                self.column(&weights, self.rank()).cast(dtype.compute().real())
            };
            let (lower, higher) = (result.cast(dtype.compute())?, part(count, count).cast(dtype.compute())?);
            result = blend([&lower, &higher], [weights(|weight| 1.0 - weight)?, weights(|weight| weight)?])?;
        }
        result = result.into_dtype(dtype)?;
        if is_inexact {
            let largest = part(ranks.len() - 1, 1)?;
            result = largest.equal(&largest).select(&result, &largest)?;
        }
        Ok(result)
    }

    /// The same without NaN. Each row then has ranks of its own, so the rows are sorted, which puts NaN last.
    fn row_nanquantiles(&self, fractions: &[f64], method: Interpolation) -> Result<Tensor> {
        if self.dtype.kind() < Kind::Float || self.is_empty() {
            return self.row_quantiles(fractions, method);
        }
        check_fractions(fractions)?;
        let (sorted, top) = (self.sort(-1)?, self.count_numbers(keepdims(-1)).subtract(1).maximum(0));
        let rank = top.multiply(self.column(fractions, 1))?;
        let at = |rank: Result<Tensor>| sorted.take_along_axis(&rank.cast(DType::I64)?, -1);
        let quantiles = match method {
            Interpolation::Lower => at(rank.floor()),
            Interpolation::Higher => at(rank.ceil()),
            Interpolation::Nearest => at(rank.round()),
            Interpolation::Linear | Interpolation::Midpoint => {
                let (lower, higher) = (at(rank.floor())?.widened()?, at(rank.ceil())?.widened()?);
                let past = rank.subtract(rank.floor())?;
                let weight = past.greater(0).logical_and(method == Interpolation::Linear).select(&past, 0.5)?;
                let share = |weight: Result<Tensor>| weight.cast(lower.dtype.real());
                blend([&lower, &higher], [share(1.0 - &weight)?, share(Ok(weight))?]).cast(self.dtype)
            }
        };
        quantiles.move_axes([-1], [0])
    }

    /// The elements that sorting the last axis would put at `ranks`.
    fn at_ranks(&self, ranks: &Tensor) -> Result<Tensor> {
        match self.dtype.kind() {
            Kind::Complex => self.sort(-1).take(ranks, -1),
            _ => Tensor::apply(&Op::Order(Order::Select { axis: self.rank() - 1 }), &[self, ranks]),
        }
    }

    /// `values` along the first of `rank` axes, in this tensor's context.
    fn column<T: Element>(&self, values: &[T], rank: usize) -> Result<Tensor> {
        let mut shape = PerAxis::from_elem(1, rank);
        shape[0] = values.len();
        let (layout, bytes) = (Layout::contiguous("quantile", &shape)?, bytemuck::cast_slice(values));
        Tensor::upload("quantile", self.context(), T::DTYPE, layout, Contents::Copy(bytes))
    }
}

fn check_fractions(fractions: &[f64]) -> Result<()> {
    match fractions.iter().find(|fraction| !(0.0..=1.0).contains(*fraction)) {
        Some(fraction) => Err(error!(Value, "quantile", "expected q to be from 0 to 1, not {fraction}")),
        None => Ok(()),
    }
}

/// The weighted mean of two neighbours. Rounding must not lead outside the pair, least of all when they are equal.
fn blend([lower, higher]: [&Tensor; 2], [lower_weight, higher_weight]: [Tensor; 2]) -> Result<Tensor> {
    let mean = (lower * lower_weight).add(higher * higher_weight)?;
    if mean.dtype.kind() == Kind::Float { mean.clamp(lower, higher) } else { Ok(mean) }
}
