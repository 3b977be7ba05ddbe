//! Running reductions, as data.

use super::{Inferred, Rule, operands};
use crate::layout::{elementwise_layout, resolve_axis};
use crate::{DType, Kind, Result, Spec, error};

/// How a scan combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Running {
    /// The sum. Integers wrap, and for bools it is whether any is true.
    Sum,
    /// The product. Integers wrap, and for bools it is whether all are true.
    Prod,
    /// The smallest element, or NaN from the first NaN on.
    Min,
    /// The largest element, or NaN from the first NaN on.
    Max,
}

impl Running {
    /// The name that errors give.
    pub const fn name(self) -> &'static str {
        match self {
            Running::Sum => "cumulative_sum",
            Running::Prod => "cumulative_prod",
            Running::Min => "cumulative_min",
            Running::Max => "cumulative_max",
        }
    }
}

/// Each element combined with all those before it along an axis. The result keeps the operand's order of axes.
///
/// Half precision accumulates in `f32`. The order in which elements combine depends only on the shape, dtype and layout.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Scan {
    /// How elements combine.
    pub running: Running,
    /// The axis to run along.
    pub axis: usize,
    /// Whether the scan starts from the last element.
    pub reverse: bool,
    /// The result's dtype, which the operand's must be [taken](Self::takes) for.
    pub dtype: DType,
}

impl Scan {
    /// Whether the operand may have `dtype`: the result's, or a bool or an integer that widens to a result of 64 bits.
    #[inline]
    pub fn takes(&self, dtype: DType) -> bool {
        dtype == self.dtype || (dtype.kind() <= Kind::Integer && matches!(self.dtype, DType::I64 | DType::U64))
    }
}

impl Rule for Scan {
    fn name(&self) -> &'static str {
        self.running.name()
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (name, [x]) = (self.name(), operands(self.name(), inputs)?);
        resolve_axis(name, self.axis.try_into().unwrap_or(isize::MAX), x.layout.rank())?;
        if !self.takes(x.dtype) {
            return Err(error!(DType, name, "expected an operand that is {} or widens to it", self.dtype));
        }
        if self.dtype.kind() == Kind::Complex && matches!(self.running, Running::Min | Running::Max) {
            return Err(error!(DType, name, "expected a real dtype"));
        }
        Ok(Inferred { dtype: self.dtype, layout: elementwise_layout(name, [x.layout].into_iter())? })
    }
}
