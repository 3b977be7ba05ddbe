//! Running reductions along an axis.

use strida_core::layout::resolve_axis;
use strida_core::op::scan::{self, Running};
use strida_core::op::{Op, Reduction};
use strida_core::{DType, PerAxis, Result, Scalar};

use crate::{Tensor, concat};

/// The options of [`Tensor::cumulative_sum`] and its siblings. A plain axis converts to one.
#[derive(Clone, Copy, Debug)]
pub struct Scan {
    /// The axis to run along. The default is the last.
    pub axis: isize,
    /// Whether to start from the last element, so that each result covers its own element and those after it.
    pub reverse: bool,
    /// Whether to start with the result for no elements, which makes the axis one longer. That is 0 for a sum, 1 for
    /// a product, and the dtype's lowest or highest value for a maximum or a minimum.
    pub include_initial: bool,
    /// What the elements are cast to first, and the result's dtype.
    pub dtype: Option<DType>,
}

impl Default for Scan {
    fn default() -> Scan {
        Scan { axis: -1, reverse: false, include_initial: false, dtype: None }
    }
}

impl From<isize> for Scan {
    #[inline]
    fn from(axis: isize) -> Scan {
        Scan { axis, ..Scan::default() }
    }
}

/// # Scans
///
/// Each result combines an element with all those before it along an axis. Half precision accumulates in `f32`.
///
/// ```
/// use strida::{Scan, Tensor, TensorResult};
///
/// let x = Tensor::new([[3, 1, 4], [1, 5, 9]])?;
/// assert_eq!(x.cumulative_sum(1).to_vec::<i64>()?, [3, 4, 8, 1, 6, 15]);
/// assert_eq!(x.cumulative_min(Scan { reverse: true, ..Scan::default() }).to_vec::<i32>()?, [1, 1, 4, 1, 5, 9]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The running sum. Integers and bools widen to 64 bits, and rounding error does not grow with the length.
    pub fn cumulative_sum(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.scan(Running::Sum, scan.into())
    }

    /// The running product, multiplied strictly in order. Integers and bools widen to 64 bits.
    pub fn cumulative_prod(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.scan(Running::Prod, scan.into())
    }

    /// The smallest element so far, or NaN from the first NaN on.
    pub fn cumulative_min(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.scan(Running::Min, scan.into())
    }

    /// The largest element so far, or NaN from the first NaN on.
    pub fn cumulative_max(&self, scan: impl Into<Scan>) -> Result<Tensor> {
        self.scan(Running::Max, scan.into())
    }

    fn scan(&self, running: Running, Scan { axis, reverse, include_initial, dtype }: Scan) -> Result<Tensor> {
        let name = running.name();
        let widens = matches!(running, Running::Sum | Running::Prod) && self.dtype.integer_range().is_some();
        let dtype = dtype.unwrap_or(if widens { Reduction::Sum.accumulator(self.dtype) } else { self.dtype });
        let run = || {
            let op = scan::Scan { running, axis: resolve_axis(name, axis, self.rank())?, reverse, dtype };
            let operand = self.converted(if op.takes(self.dtype) { self.dtype } else { dtype }, name)?;
            let scanned = Tensor::apply(&Op::Scan(op), &[&operand])?;
            if !include_initial {
                return Ok(scanned);
            }
            let mut shape = PerAxis::from_slice(self.shape());
            shape[op.axis] = 1;
            let initial = Tensor::filled(name, self.context(), &shape, initial(running, dtype), dtype)?;
            concat(&if reverse { [scanned, initial] } else { [initial, scanned] }, axis)
        };
        run().map_err(|error| error.during(name).with([self.spec()]))
    }
}

/// The result for no elements.
fn initial(running: Running, dtype: DType) -> Scalar {
    match (running, dtype.integer_range()) {
        (Running::Sum, _) => 0.into(),
        (Running::Prod, _) => 1.into(),
        (Running::Min, range) => range.map_or(f64::INFINITY.into(), |(_, highest)| Scalar::Integer(highest)),
        (Running::Max, range) => range.map_or(f64::NEG_INFINITY.into(), |(lowest, _)| Scalar::Integer(lowest)),
    }
}
