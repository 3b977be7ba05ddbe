//! Histograms: a search among the edges, and a count of what it finds.

use strida_core::op::order::Order;
use strida_core::op::{Op, Reduction};
use strida_core::{DType, Kind, Result, error, s};

use super::Side;
use crate::{Tensor, TensorResult};

const NAME: &str = "histogram";

/// The bins of a histogram. Each has its lower edge and not its upper one, but for the last, which has both.
#[derive(Clone, Copy, Debug)]
pub enum Bins<'a> {
    /// This many of one width, from the smallest element to the largest.
    Count(usize),
    /// This many of one width, between two bounds.
    Between(usize, [f64; 2]),
    /// Those between the neighbours in a vector that never descends.
    Edges(&'a Tensor),
}

/// What [`Tensor::histogram`] finds.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// The `i64` count in each bin, or the sum of the weights there.
    pub counts: Tensor,
    /// The edges, of which there is one more.
    pub edges: Tensor,
}

impl Histogram {
    /// The counts as an `f64` density, whose integral over the bins is one.
    pub fn density(&self) -> Result<Tensor> {
        let (counts, edges) = (self.counts.cast(DType::F64)?, self.edges.cast(DType::F64)?);
        counts.divide(edges.slice(s![1..]).subtract(edges.slice(s![..-1]))).divide(counts.sum(..))
    }
}

impl Tensor {
    /// How many of the elements fall in each of `bins`. NaN falls in none.
    ///
    /// With `weights`, of the same shape, a bin has the sum of its elements' weights, in the dtype that
    /// [`sum`](Self::sum) gives. Bounds that are equal move half a unit apart, and bounds that are not finite are an error.
    ///
    /// ```
    /// use strida::{Bins, prelude::*};
    ///
    /// let found = Tensor::new([0, 1, 1, 4])?.histogram(Bins::Count(2), None)?;
    /// assert_eq!(found.counts.to_vec::<i64>()?, [3, 1]);
    /// assert_eq!(found.edges.to_vec::<f64>()?, [0.0, 2.0, 4.0]);
    /// assert_eq!(found.density().to_vec::<f64>()?, [0.375, 0.125]);
    /// # Ok::<(), strida::Error>(())
    /// ```
    pub fn histogram(&self, bins: Bins<'_>, weights: Option<&Tensor>) -> Result<Histogram> {
        let count = || {
            if self.dtype.kind() == Kind::Complex {
                return Err(error!(DType, NAME, "expected real numbers"));
            } else if weights.is_some_and(|weights| weights.shape() != self.shape()) {
                return Err(error!(Shape, NAME, "expected a weight for each element"));
            }
            let x = self.reshape([self.len()]).eval()?;
            let edges = match bins {
                Bins::Count(_) if x.is_tracked() => {
                    return Err(error!(Trace, NAME, "bounds that come from the data have no derivative; give them"));
                }
                Bins::Count(count) => x.even_edges(count, x.bounds()?)?,
                Bins::Between(count, bounds) => x.even_edges(count, bounds)?,
                Bins::Edges(edges) => checked(edges)?,
            };
            // Place 0 is below the bins, and the last is above them.
            let last = edges.len() - 1;
            let found = x.equal(edges.slice(s![-1])).select(last, edges.searchsorted(&x, Side::Right, None));
            let (found, op) = (found.contiguous()?, Op::Order(Order::Count { bins: last + 2 }));
            let counts = match weights {
                Some(weights) if weights.dtype.kind() <= Kind::Integer => {
                    let dtype = Reduction::Sum.accumulator(weights.dtype);
                    let zeros = Tensor::zeroed(NAME, x.context(), &[last + 2], dtype)?;
                    zeros.index_add(&found, weights.reshape([x.len()]), 0)
                }
                Some(weights) => {
                    Tensor::apply(&op, &[&found, &weights.cast(DType::F64).reshape([x.len()]).contiguous()?])
                        .cast(weights.dtype)
                }
                None => Tensor::apply(&op, &[&found]),
            };
            Ok(Histogram { counts: counts.slice(s![1..-1])?, edges })
        };
        count().map_err(|error| error.during(NAME).with([self].into_iter().chain(weights).map(Tensor::spec)))
    }

    /// The smallest element and the largest, or the unit interval if there are none.
    fn bounds(&self) -> Result<[f64; 2]> {
        if self.is_empty() {
            return Ok([0.0, 1.0]);
        }
        Ok([self.min(..)?.to_scalar()?.to_f64(), self.max(..)?.to_scalar()?.to_f64()])
    }

    fn even_edges(&self, count: usize, [low, high]: [f64; 2]) -> Result<Tensor> {
        if count == 0 {
            return Err(error!(Value, NAME, "expected at least one bin"));
        } else if !((high - low).is_finite() && low <= high) {
            return Err(error!(Value, NAME, "expected finite bounds that ascend, not {low} and {high}"));
        }
        let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
        let places = self.context().enter(|| Tensor::arange(0, count.saturating_add(1), 1, DType::F64))?;
        let edges = places.equal(count).select(high, places.multiply((high - low) / count as f64).add(low));
        edges.cast(self.dtype.inexact()).eval()
    }
}

fn checked(edges: &Tensor) -> Result<Tensor> {
    if edges.rank() != 1 || edges.len() < 2 {
        return Err(error!(Shape, NAME, "expected the edges to be a vector of at least two"));
    } else if edges.slice(s![..-1]).less_equal(edges.slice(s![1..])).logical_not()?.any_unusual()? {
        return Err(error!(Value, NAME, "expected the edges to ascend"));
    }
    edges.eval()
}
