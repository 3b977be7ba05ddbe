//! Reductions over any axes.

use std::ops::RangeFull;

use strida_core::layout::AxisSet;
use strida_core::op::{Op, Reduce, Reduction};
use strida_core::{DType, Kind, Result};

use crate::{Tensor, TensorResult, defer};

/// The axes to reduce: `..` for all, one axis, or a list of them. An empty list reduces nothing.
#[derive(Clone, Debug)]
pub struct Axes {
    list: List,
    keepdims: bool,
}

#[derive(Clone, Debug)]
enum List {
    All,
    One(isize),
    Several(Box<[isize]>),
}

/// The same `axes`, left in the result with one element each, so that it broadcasts against the operand.
pub fn keepdims(axes: impl Into<Axes>) -> Axes {
    Axes { keepdims: true, ..axes.into() }
}

impl Axes {
    /// The axes as they were given, for a tensor of `rank` axes.
    pub(crate) fn listed(&self, rank: usize) -> Vec<isize> {
        match &self.list {
            List::All => (0..rank as isize).collect(),
            List::One(axis) => vec![*axis],
            List::Several(axes) => axes.to_vec(),
        }
    }
}

impl From<RangeFull> for Axes {
    #[inline]
    fn from(_: RangeFull) -> Axes {
        Axes { list: List::All, keepdims: false }
    }
}

impl From<&[isize]> for Axes {
    #[inline]
    fn from(axes: &[isize]) -> Axes {
        Axes { list: if let [axis] = axes { List::One(*axis) } else { List::Several(axes.into()) }, keepdims: false }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    #[inline]
    fn from(axes: [isize; N]) -> Axes {
        Axes::from(&axes[..])
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Axes {
        Axes::from(&axes[..])
    }
}

impl From<isize> for Axes {
    #[inline]
    fn from(axis: isize) -> Axes {
        Axes { list: List::One(axis), keepdims: false }
    }
}

/// Axes that have been checked against a tensor, on behalf of a named operation.
#[derive(Clone, Copy)]
pub(crate) struct Over {
    operation: &'static str,
    pub(crate) axes: AxisSet,
    pub(crate) keepdims: bool,
}

/// # Reductions
///
/// Rounding error grows with the logarithm of the count, along every axis, and half precision accumulates in `f32`.
/// A pending operand is reduced as it is computed, and never stored.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([[1.0, 5.0], [3.0, 3.0]])?;
/// assert_eq!(x.sum(0).to_vec::<f64>()?, [4.0, 8.0]);
/// assert_eq!(x.argmax(..).item::<i64>()?, 1);
/// assert_eq!(x.var(keepdims(-1), 0.0)?.to_string(), "[[4.]\n [0.]]");
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The sum, which is zero for no elements. Integers and bools widen to 64 bits.
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.accumulate(Reduction::Sum, &axes.into(), None)
    }

    /// The sum of the elements, cast to `dtype`.
    pub fn sum_as(&self, axes: impl Into<Axes>, dtype: DType) -> Result<Tensor> {
        self.accumulate(Reduction::Sum, &axes.into(), Some(dtype))
    }

    /// The product, which is one for no elements. Integers and bools widen to 64 bits.
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.accumulate(Reduction::Prod, &axes.into(), None)
    }

    /// The product of the elements, cast to `dtype`.
    pub fn prod_as(&self, axes: impl Into<Axes>, dtype: DType) -> Result<Tensor> {
        self.accumulate(Reduction::Prod, &axes.into(), Some(dtype))
    }

    /// The smallest element, or NaN if there is one. No elements are an error.
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.extreme(Reduction::Min, &axes.into())
    }

    /// The largest element, or NaN if there is one. No elements are an error.
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.extreme(Reduction::Max, &axes.into())
    }

    /// The position of the first smallest element or the first NaN, as `i64`, in row-major order among `axes`.
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.extreme(Reduction::ArgMin, &axes.into())
    }

    /// The position of the first largest element or the first NaN, as `i64`, in row-major order among `axes`.
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.extreme(Reduction::ArgMax, &axes.into())
    }

    /// Whether any element is true or non-zero.
    pub fn any(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.cast(DType::Bool)?.fold(Reduction::Max, self.over("any", &axes.into())?, Some(0))
    }

    /// Whether every element is true or non-zero.
    pub fn all(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.cast(DType::Bool)?.fold(Reduction::Min, self.over("all", &axes.into())?, Some(1))
    }

    /// How many elements are true or non-zero, as `i64`.
    pub fn count_nonzero(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        self.cast(DType::Bool)?.fold(Reduction::Sum, self.over("count_nonzero", &axes.into())?, Some(0))
    }

    /// The mean, which is NaN for no elements. Integers and bools give `f64`.
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Tensor> {
        let (over, dtype) = (self.over("mean", &axes.into())?, self.dtype.inexact());
        self.converted(dtype.compute(), "mean")?.sum_over_count(over, 0.0)?.into_dtype(dtype)
    }

    /// The variance: the sum of squared distances from the mean, over the count less `correction`.
    ///
    /// A `correction` of 0 describes a population and 1 a sample. One that leaves no count gives NaN.
    pub fn var(&self, axes: impl Into<Axes>, correction: f64) -> Result<Tensor> {
        self.variance(self.over("var", &axes.into())?, correction)?.into_dtype(self.dtype.inexact().real())
    }

    /// The square root of [`var`](Self::var).
    pub fn std(&self, axes: impl Into<Axes>, correction: f64) -> Result<Tensor> {
        self.variance(self.over("std", &axes.into())?, correction)?
            .root(Tensor::sqrt)?
            .into_dtype(self.dtype.inexact().real())
    }

    #[inline(always)]
    pub(crate) fn over(&self, operation: &'static str, Axes { list, keepdims }: &Axes) -> Result<Over> {
        let resolve =
            |list: &[isize]| AxisSet::resolve(operation, list, self.rank()).map_err(|error| error.with([self.spec()]));
        let axes = match list {
            List::All => AxisSet::all(self.rank()),
            List::One(axis) => resolve(&[*axis])?,
            List::Several(list) => resolve(list)?,
        };
        Ok(Over { operation, axes, keepdims: *keepdims })
    }

    fn accumulate(&self, reduction: Reduction, axes: &Axes, dtype: Option<DType>) -> Result<Tensor> {
        let over = self.over(reduction.name(), axes)?;
        let identity = Some(u8::from(reduction == Reduction::Prod));
        match dtype {
            None if self.dtype == self.dtype.compute() => self.fold(reduction, over, identity),
            _ => {
                let dtype = dtype.unwrap_or(self.dtype);
                self.converted(dtype, over.operation)?.fold(reduction, over, identity)?.into_dtype(dtype)
            }
        }
    }

    fn extreme(&self, reduction: Reduction, axes: &Axes) -> Result<Tensor> {
        let over = self.over(reduction.name(), axes)?;
        if reduction.is_positional() || self.dtype == self.dtype.compute() {
            return self.fold(reduction, over, None);
        }
        self.fold(reduction, over, None)?.cast(self.dtype)
    }

    /// The sum over the count less `correction`.
    fn sum_over_count(&self, over: Over, correction: f64) -> Result<Tensor> {
        let count = over.axes.count(self.shape()) as f64 - correction;
        self.fold(Reduction::Sum, over, Some(0))?.divide(if count > 0.0 { count } else { f64::NAN })
    }

    /// Two passes, the first for the mean, so that nothing cancels.
    fn variance(&self, over: Over, correction: f64) -> Result<Tensor> {
        let stored = self.eval()?;
        let widened = || stored.cast(self.dtype.inexact().compute());
        let mean = widened()?.sum_over_count(Over { keepdims: true, ..over }, 0.0)?;
        let squares = match widened().subtract(mean)? {
            distance if distance.dtype.kind() == Kind::Complex => {
                distance.real().square().add(distance.imag().square())
            }
            distance => distance.square(),
        };
        squares?.sum_over_count(over, correction)
    }

    /// Reduces in the accumulator's dtype. With no elements to reduce, the result is `identity`, or an error.
    #[inline(always)]
    fn fold(
        &self,
        reduction: Reduction,
        Over { operation, axes, keepdims }: Over,
        identity: Option<u8>,
    ) -> Result<Tensor> {
        let reduce = Reduce { reduction, axes, keepdims, producer: None };
        // With nothing converted, the operation's own errors describe the operand.
        if reduction.accumulator(self.dtype) == self.dtype && !self.is_empty() && !self.is_pending() {
            return Tensor::apply(&Op::Reduce(reduce), &[self]);
        }
        self.convert_and_fold(operation, reduce, identity).map_err(|error| error.during(operation).with([self.spec()]))
    }

    fn convert_and_fold(&self, operation: &'static str, reduce: Reduce<'_>, identity: Option<u8>) -> Result<Tensor> {
        let (context, accumulator) = (self.context(), reduce.reduction.accumulator(self.dtype));
        if let Some(identity) = identity.filter(|_| self.is_empty()) {
            return Tensor::filled(
                operation,
                context,
                reduce.result_layout(&self.layout)?.shape(),
                identity.into(),
                accumulator,
            );
        }
        let converted = self.converted(accumulator, operation)?;
        if converted.is_tracked() {
            return Tensor::apply(&Op::Reduce(reduce), &[&converted]);
        }
        defer::absorb(&converted, |producer, inputs| {
            strida_core::apply(context, &Op::Reduce(Reduce { producer, ..reduce }), inputs)
        })
    }

    /// A `root` of the elements. Its slope at zero is infinite, and makes a corner in a length, so it is taken to be zero.
    pub(crate) fn root(&self, root: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
        if !self.is_tracked() {
            return root(self);
        }
        let is_zero = self.equal(0.0)?;
        is_zero.select(root(&self.stop_gradient()), root(&is_zero.select(1.0, self)?))
    }

    #[inline]
    pub(crate) fn into_dtype(self, dtype: DType) -> Result<Tensor> {
        if dtype == self.dtype { Ok(self) } else { self.cast(dtype) }
    }
}
