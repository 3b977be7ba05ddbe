//! Reductions as data.

use super::{Inferred, Program, Rule};
use crate::layout::AxisSet;
use crate::{DType, Kind, Layout, PerAxis, Result, Spec, error};

/// How elements combine. The other reductions are built from these.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reduction {
    /// The sum, in the operand's dtype.
    Sum,
    /// The product, in the operand's dtype.
    Prod,
    /// The smallest element, or NaN if there is one.
    Min,
    /// The largest element, or NaN if there is one.
    Max,
    /// The row-major position, among the reduced axes, of the first smallest element or the first NaN.
    ArgMin,
    /// The row-major position, among the reduced axes, of the first largest element or the first NaN.
    ArgMax,
}

impl Reduction {
    /// The name that errors give.
    pub const fn name(self) -> &'static str {
        match self {
            Reduction::Sum => "sum",
            Reduction::Prod => "prod",
            Reduction::Min => "min",
            Reduction::Max => "max",
            Reduction::ArgMin => "argmin",
            Reduction::ArgMax => "argmax",
        }
    }

    /// Whether the result is a position.
    #[inline]
    pub const fn is_positional(self) -> bool {
        matches!(self, Reduction::ArgMin | Reduction::ArgMax)
    }

    /// The dtype in which elements of `dtype` are combined, which is the only one that the operation takes.
    #[inline]
    pub fn accumulator(self, dtype: DType) -> DType {
        match self {
            Reduction::Sum | Reduction::Prod if dtype.is_unsigned() => DType::U64,
            Reduction::Sum | Reduction::Prod if dtype.kind() <= Kind::Integer => DType::I64,
            _ => dtype.compute(),
        }
    }
}

/// A reduction of at least one element per result.
///
/// The order in which elements combine depends only on the shape, dtype and layout of what is reduced.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Reduce<'a> {
    /// How elements combine.
    pub reduction: Reduction,
    /// The axes to reduce.
    pub axes: AxisSet,
    /// Whether the reduced axes remain, with one element each.
    pub keepdims: bool,
    /// A program with one result, which is reduced as if it had been stored. Without one, the only input is.
    pub producer: Option<&'a Program>,
}

impl<'a> Reduce<'a> {
    /// What is reduced, given the operation's `inputs`.
    #[inline]
    pub fn subject(&self, inputs: &[Spec<'a>]) -> Result<Spec<'a>> {
        match (self.producer, inputs) {
            (Some(program), _) if program.results().len() == 1 => program.result(inputs, 0),
            (None, &[input]) => Ok(input),
            _ => Err(super::wrong_count(self.reduction.name(), inputs.len())),
        }
    }

    /// The layout of the result of reducing `subject`: packed, in the same order of axes.
    pub fn result_layout(&self, subject: &Layout) -> Result<Layout> {
        let (mut shape, mut steps) = (PerAxis::new(), PerAxis::new());
        for (axis, &len) in subject.shape().iter().enumerate() {
            if self.keepdims || !self.axes.contains(axis) {
                shape.push(if self.axes.contains(axis) { 1 } else { len });
                steps.push(std::cmp::Reverse(subject.step(axis)));
            }
        }
        if subject.is_contiguous() {
            return Layout::contiguous(self.reduction.name(), &shape);
        }
        let mut order: PerAxis<usize> = (0..shape.len()).collect();
        order.sort_by_key(|&axis| steps[axis]);
        Layout::packed(self.reduction.name(), &shape, order.into_iter())
    }
}

impl Rule for Reduce<'_> {
    fn name(&self) -> &'static str {
        self.reduction.name()
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (Spec { dtype, layout }, name) = (self.subject(inputs)?, self.reduction.name());
        if dtype.kind() == Kind::Complex && !matches!(self.reduction, Reduction::Sum | Reduction::Prod) {
            return Err(error!(DType, name, "expected a real dtype"));
        }
        if dtype != self.reduction.accumulator(dtype) {
            return Err(error!(DType, name, "expected the accumulator's dtype, {}", self.reduction.accumulator(dtype)));
        }
        if layout.is_empty() && self.axes.count(layout.shape()) == 0 {
            return Err(error!(Value, name, "there are no elements to reduce"));
        }
        let dtype = if self.reduction.is_positional() { DType::I64 } else { dtype };
        if !self.keepdims && self.axes == AxisSet::all(layout.rank()) {
            return Ok(Inferred { dtype, layout: Layout::SCALAR });
        }
        Ok(Inferred { dtype, layout: self.result_layout(layout)? })
    }
}
