//! Distinct values: a sort, and then the places where its runs start. Integers that lie close together are counted instead.

use strida_core::{DType, Kind, Result, s};

use super::span::Span;
use crate::{Combine, Padding, Sort, Tensor, TensorResult, Update};

/// The fewest elements for each integer of their span at which they are counted. With fewer, the passes over the table of
/// counts, and its cache misses, cost more than a sort.
const ELEMENTS_PER_COUNT: usize = 4;

/// What [`unique`](Tensor::unique) compares, and what it finds beside the values. By default, nothing more.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unique {
    /// The axis along which whole slices are compared. With none, single elements are.
    pub axis: Option<isize>,
    /// Whether all NaNs count as one value, instead of each as its own.
    pub equal_nan: bool,
    /// Whether to find [`Distinct::indices`].
    pub indices: bool,
    /// Whether to find [`Distinct::inverse`].
    pub inverse: bool,
    /// Whether to find [`Distinct::counts`].
    pub counts: bool,
}

/// What [`unique`](Tensor::unique) found. All but the values are `i64`, and are there only if they were asked for.
#[derive(Clone, Debug)]
pub struct Distinct {
    /// The distinct elements or slices, ascending.
    pub values: Tensor,
    /// Where each first occurs: along the axis, or in row-major order.
    pub indices: Option<Tensor>,
    /// Which of them each element or slice of the operand is.
    pub inverse: Option<Tensor>,
    /// How often each occurs.
    pub counts: Option<Tensor>,
}

impl Tensor {
    /// The distinct elements, or slices along an axis. The two zeros are one value, which the earlier stands for.
    ///
    /// ```
    /// use strida::Unique;
    /// use strida::prelude::*;
    ///
    /// let found = Tensor::new([[7, 2], [7, 7]])?.unique(Unique { counts: true, ..Unique::default() })?;
    /// assert_eq!(found.values.to_vec::<i32>()?, [2, 7]);
    /// assert_eq!(found.counts.unwrap().to_vec::<i64>()?, [1, 3]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn unique(&self, options: Unique) -> Result<Distinct> {
        let find = || match options.axis {
            Some(axis) => {
                let mut found = self.move_axes([axis], [0])?.distinct_slices(options)?;
                found.values = found.values.move_axes([0], [axis])?;
                Ok(found)
            }
            None => {
                let flat = self.reshape([-1]).eval()?;
                let found = match Span::of(&flat, flat.len() / ELEMENTS_PER_COUNT)? {
                    Some(span) => flat.distinct_integers(span, options),
                    None => flat.distinct_slices(options),
                }?;
                let inverse = found.inverse.map(|inverse| inverse.reshape(self.shape())).transpose()?;
                Ok(Distinct { inverse, ..found })
            }
        };
        find().map_err(|error: strida_core::Error| error.during("unique").with([self.spec()]))
    }

    /// The distinct elements of this vector, all of which are in `span`.
    fn distinct_integers(&self, span: Span, options: Unique) -> Result<Distinct> {
        let places = span.places(self).eval()?;
        let counts = places.bincount(None, span.len)?;
        let present = counts.nonzero().slice(s![0])?;
        let firsts = || {
            let unseen = Tensor::filled("unique", self.context(), &[span.len], self.len().into(), DType::I64);
            unseen.scatter_along(&places, self.range_beside(0, self.len(), DType::I64), 0, Combine::Min)
        };
        let ranks = || counts.greater(0).cumulative_sum(0).subtract(1);
        Ok(Distinct {
            values: span.values(&present, self.dtype)?,
            indices: options.indices.then(|| firsts().take(&present, 0)).transpose()?,
            inverse: options.inverse.then(|| ranks().take(&places, 0)).transpose()?,
            counts: options.counts.then(|| counts.take(&present, 0)).transpose()?,
        })
    }

    /// The distinct slices along the first axis.
    fn distinct_slices(&self, options: Unique) -> Result<Distinct> {
        let (len, needs_order) = (self.shape()[0], options.indices || options.inverse || self.rank() > 1);
        let order = needs_order.then(|| self.slice_order()).transpose()?;
        let sorted = match &order {
            Some(order) if self.rank() > 1 || self.dtype.kind() == Kind::Complex => self.take(order, 0)?,
            _ => self.sort(Sort::default())?,
        };
        let is_start = sorted.run_starts(options.equal_nan)?;
        if order.is_none() && !options.counts {
            return Ok(Distinct { values: sorted.compress(&is_start, 0)?, indices: None, inverse: None, counts: None });
        }
        let starts = is_start.nonzero().slice(s![0])?;
        let counts = || starts.pad(&[Padding { low: -1, high: 1, interior: 0 }], len).subtract(&starts);
        let inverse = |order: &Tensor| {
            let runs = is_start.cumulative_sum(0).subtract(1)?;
            order.scatter_along(order, runs, 0, Update { unique_indices: true, ..Update::default() })
        };
        Ok(Distinct {
            values: sorted.take(&starts, 0)?,
            indices: order.as_ref().filter(|_| options.indices).map(|order| order.take(&starts, 0)).transpose()?,
            inverse: order.as_ref().filter(|_| options.inverse).map(inverse).transpose()?,
            counts: options.counts.then(counts).transpose()?,
        })
    }

    /// The stable order of the slices along the first axis, by their first element, then their second, and so on.
    fn slice_order(&self) -> Result<Tensor> {
        let len = self.shape()[0];
        if self.is_empty() || len == 1 {
            return Tensor::zeroed("unique", self.context(), &[len], DType::U8)?.argsort(0);
        }
        let table = self.reshape([len, self.len() / len])?;
        let mut order = table.slice(s![.., -1])?.argsort(0)?;
        for column in (0..table.shape()[1] as isize - 1).rev() {
            order = order.take(&table.slice(s![.., column]).take(&order, 0)?.argsort(0)?, 0)?;
        }
        Ok(order)
    }

    /// Whether each slice along the first axis differs from the one before, as the first does.
    fn run_starts(&self, equal_nan: bool) -> Result<Tensor> {
        let (earlier, later) = (self.slice(s![..-1])?, self.slice(s![1..])?);
        let mut differs = earlier.not_equal(&later)?;
        if equal_nan && self.dtype.kind() >= Kind::Float {
            differs = differs.logical_and(earlier.isnan().logical_and(later.isnan()).logical_not())?;
        }
        if self.rank() > 1 {
            differs = differs.any(&(1..self.rank() as isize).collect::<Vec<_>>()[..])?;
        }
        differs.pad(&[Padding { low: self.shape()[0].min(1) as isize, high: 0, interior: 0 }], true)
    }
}
