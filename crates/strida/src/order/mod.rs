//! Sorting, and what follows from it: the largest elements, searches, counts, distinct values and quantiles.

mod histogram;
mod member;
mod quantile;
mod span;
mod unique;

use strida_core::layout::resolve_axis;
use strida_core::op::Op;
use strida_core::op::order::Order;
use strida_core::{DType, Kind, Result, Scalar, error};

pub use self::histogram::{Bins, Histogram};
pub use self::member::isin;
pub use self::quantile::Interpolation;
pub use self::unique::{Distinct, Unique};
use crate::arg::common_dtype;
use crate::{Arg, AsArg, Tensor};

/// How to [`sort`](Tensor::sort). A plain axis converts to the default along that axis.
#[derive(Clone, Copy, Debug)]
pub struct Sort {
    /// The axis to sort along. The default is the last.
    pub axis: isize,
    /// Whether the largest elements come first. Equal ones keep their order either way.
    pub descending: bool,
    /// Whether equal elements must keep their order, which is the default. Positions always do, so this only decides
    /// the order of −0 and +0, and of NaNs with different bits, among sorted values.
    pub stable: bool,
}

impl Default for Sort {
    fn default() -> Sort {
        Sort { axis: -1, descending: false, stable: true }
    }
}

impl From<isize> for Sort {
    fn from(axis: isize) -> Sort {
        Sort { axis, ..Sort::default() }
    }
}

/// The end of the order that [`top_k`](Tensor::top_k) takes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Top {
    /// The largest elements, in descending order.
    #[default]
    Largest,
    /// The smallest elements, in ascending order.
    Smallest,
}

/// Where [`searchsorted`](Tensor::searchsorted) puts a value among the elements that equal it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// # Sorting
///
/// NaN is above every number, whatever its sign, and the two zeros are equal. Complex numbers go by real and then
/// imaginary part, with those that have a NaN last.
///
/// ```
/// use strida::prelude::*;
/// use strida::{Side, Sort, Top};
///
/// let x = Tensor::new([3, 1, 4, 1])?;
/// assert_eq!(x.sort(-1).to_vec::<i32>()?, [1, 1, 3, 4]);
/// assert_eq!(x.argsort(Sort { descending: true, ..Sort::default() }).to_vec::<i64>()?, [2, 0, 1, 3]);
///
/// let (values, positions) = x.top_k(2, -1, Top::Largest)?;
/// assert_eq!((values.to_vec::<i32>()?, positions.to_vec::<i64>()?), (vec![4, 3], vec![2, 0]));
/// assert_eq!(x.sort(0)?.searchsorted(&x, Side::Right, None).to_vec::<i64>()?, [3, 2, 4, 2]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The elements in order along an axis.
    pub fn sort(&self, options: impl Into<Sort>) -> Result<Tensor> {
        let Sort { axis, descending, stable } = options.into();
        self.order(Order::Sort { axis: self.sorted_axis("sort", axis)?, descending, stable })
    }

    /// The `i64` positions that sort along an axis. Those of equal elements ascend.
    pub fn argsort(&self, options: impl Into<Sort>) -> Result<Tensor> {
        let Sort { axis, descending, .. } = options.into();
        self.order(Order::Argsort { axis: self.sorted_axis("argsort", axis)?, descending })
    }

    /// The `k` largest or smallest elements along `axis`, the most extreme first, and their `i64` positions.
    ///
    /// Ties go to the lower position. A `k` beyond the axis's length is an error.
    pub fn top_k(&self, k: usize, axis: isize, top: Top) -> Result<(Tensor, Tensor)> {
        let op = Order::TopK { axis: self.sorted_axis("top_k", axis)?, k, descending: top == Top::Largest };
        Tensor::apply_all(&Op::Order(op), &[self]).map(Into::into)
    }

    /// The `i64` position at which each of `values` would go in this ascending vector to keep it sorted.
    ///
    /// With a `sorter`, the vector ascends when it is taken at those indices. The two operands promote to one dtype.
    pub fn searchsorted(&self, values: impl AsArg, side: Side, sorter: Option<&Tensor>) -> Result<Tensor> {
        match values.as_arg()? {
            Arg::Tensor(values) => self.search(values, side, sorter),
            // As in a comparison, an integer keeps its true value, so one that the dtype cannot hold goes at an end.
            Arg::Scalar(Scalar::Integer(value)) if self.dtype.kind() == Kind::Integer && !self.dtype.holds(value) => {
                self.searchsorted(0, side, sorter)?.multiply(0)?.add(if value < 0 { 0 } else { self.len() })
            }
            Arg::Scalar(value) => {
                let values = Tensor::filled("searchsorted", self.context(), &[], value, value.promote(self.dtype))?;
                self.search(&values, side, sorter)
            }
        }
    }

    fn search(&self, values: &Tensor, side: Side, sorter: Option<&Tensor>) -> Result<Tensor> {
        const NAME: &str = "searchsorted";
        let search = || {
            let taken = match sorter {
                Some(sorter) if sorter.shape() != self.shape() => {
                    return Err(error!(Shape, NAME, "expected the sorter to have the shape of the sorted operand"));
                }
                Some(sorter) if self.rank() == 1 => Some(self.take(sorter, 0)?),
                _ => None,
            };
            let dtype = common_dtype(NAME, &[self, values])?;
            let sorted = taken.as_ref().unwrap_or(self).converted(dtype, NAME)?;
            let op = Op::Order(Order::Search { after_equals: side == Side::Right });
            Tensor::apply(&op, &[&sorted, &values.converted(dtype, NAME)?.contiguous()?])
        };
        search().map_err(|error| error.during(NAME).with([self, values].into_iter().chain(sorter).map(Tensor::spec)))
    }

    /// How often each number from zero to the largest is in this vector of integers, in at least `min_len` bins.
    ///
    /// The counts are `i64`. With `weights`, one for each element, a bin has the `f64` sum of its elements' weights.
    /// A negative element is an error.
    pub fn bincount(&self, weights: Option<&Tensor>, min_len: usize) -> Result<Tensor> {
        const NAME: &str = "bincount";
        let count = || {
            if self.dtype.kind() > Kind::Integer {
                return Err(error!(DType, NAME, "expected integers"));
            }
            let x = self.cast(if self.dtype == DType::Bool { DType::U8 } else { self.dtype })?.contiguous()?;
            let op = Op::Order(Order::Count { bins: x.bins_needed()?.max(min_len) });
            match weights {
                Some(weights) => Tensor::apply(&op, &[&x, &weights.cast(DType::F64)?.contiguous()?]),
                None => Tensor::apply(&op, &[&x]),
            }
        };
        count().map_err(|error| error.during(NAME).with([self].into_iter().chain(weights).map(Tensor::spec)))
    }

    /// One more than the largest of these integers, none of which may be negative.
    fn bins_needed(&self) -> Result<usize> {
        if self.is_empty() {
            return Ok(0);
        }
        // Read as unsigned, a negative number is larger than any other, so one pass finds both.
        let mut unsigned = DType::ALL.into_iter().filter(|dtype| dtype.is_unsigned());
        let dtype = unsigned.find(|dtype| dtype.size() == self.dtype.size()).unwrap_or(self.dtype);
        let largest = Tensor { dtype, ..self.eval()? }.max(..)?.cast(DType::U64)?.item::<u64>()?;
        if !self.dtype.holds(largest.into()) {
            return Err(error!(Value, "bincount", "an element is negative"));
        }
        Ok(usize::try_from(largest).unwrap_or(usize::MAX).saturating_add(1))
    }

    fn sorted_axis(&self, operation: &'static str, axis: isize) -> Result<usize> {
        resolve_axis(operation, axis, self.rank()).map_err(|error| error.with([self.spec()]))
    }

    fn order(&self, op: Order) -> Result<Tensor> {
        Tensor::apply(&Op::Order(op), &[self])
    }
}
