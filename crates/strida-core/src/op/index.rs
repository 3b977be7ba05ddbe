//! Reading and writing by index, as data. One [`Addressing`] describes every kind of gather and scatter.

use std::cmp::Reverse;

use super::{Inferred, Rule, operands, wrong_count};
use crate::layout::{AxisSet, elementwise_layout};
use crate::{DType, Kind, Layout, PerAxis, Result, Spec, error};

/// What becomes of an index that does not lie on its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bounds {
    /// A negative one counts from the end, and any other is an error.
    Check,
    /// It moves to the nearest that does.
    Clamp,
    /// Its update is left out.
    Drop,
}

/// Gives each point of a space an element of some data.
///
/// An axis of the data may be *indexed* by an operand of `i64` that broadcasts to the space, and may be *walked* by an
/// axis of the space. The element's coordinate is the index plus the point's own coordinate, each zero if absent. An
/// axis that is both has a *window*, and an index lies on it only if the whole window does.
#[derive(Clone, Debug, Hash)]
pub struct Addressing {
    /// The lengths of the space.
    pub shape: PerAxis<usize>,
    /// For each axis of the space, the data's axis that it walks.
    pub walks: PerAxis<Option<usize>>,
    /// For each index operand, the data's axis that it indexes.
    pub indexed: PerAxis<usize>,
    /// What becomes of an index out of range.
    pub bounds: Bounds,
}

impl Addressing {
    /// How many elements of the data's `axis` one index covers.
    pub fn window(&self, axis: usize) -> usize {
        self.walks.iter().position(|&walked| walked == Some(axis)).map_or(1, |walker| self.shape[walker])
    }

    /// The axes of the space, outermost first, in the order that goes through `data` most nearly as it lies.
    ///
    /// Those that walk nothing keep their order, and come before any window. So points that share an element are met in
    /// the order of their indices.
    pub fn order(&self, data: &Layout) -> PerAxis<usize> {
        let widest = self.indexed.iter().map(|&axis| data.step(axis)).max().unwrap_or(usize::MAX);
        let mut order: PerAxis<usize> = (0..self.shape.len()).collect();
        order.sort_by_key(|&axis| self.walks[axis].map_or((Reverse(widest), 0), |own| (Reverse(data.step(own)), 1)));
        order
    }

    /// Checks that every point's element lies in `data`, once its indices are in range.
    fn check(&self, name: &'static str, data: &Layout, indices: &[Spec<'_>]) -> Result<()> {
        if indices.len() != self.indexed.len() || self.walks.len() != self.shape.len() {
            return Err(wrong_count(name, indices.len()));
        }
        if !indices.iter().all(|index| index.dtype == DType::I64 && index.layout.broadcasts_to(&self.shape)) {
            return Err(error!(Shape, name, "expected i64 indices that broadcast to {:?}", self.shape));
        }
        AxisSet::of(name, self.walks.iter().flatten().copied(), data.rank())?;
        let indexed = AxisSet::of(name, self.indexed.iter().copied(), data.rank())?;
        let is_empty = Layout::contiguous(name, &self.shape)?.is_empty();
        for (axis, &len) in data.shape().iter().enumerate() {
            let may_miss = indexed.contains(axis) && self.bounds != Bounds::Clamp;
            if self.window(axis) > len && !may_miss && !is_empty {
                return Err(error!(Shape, name, "axis {axis} has fewer than {} elements", self.window(axis)));
            }
        }
        Ok(())
    }
}

/// The element of the first operand at each point of the space. The other operands are the indices.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Gather<'a>(pub &'a Addressing);

impl Rule for Gather<'_> {
    fn name(&self) -> &'static str {
        "gather"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (Gather(addressing), name) = (self, self.name());
        let [data, indices @ ..] = inputs else { return Err(wrong_count(name, 0)) };
        addressing.check(name, data.layout, indices)?;
        if addressing.bounds == Bounds::Drop {
            return Err(error!(Value, name, "only an update can be dropped"));
        }
        let layout = if data.layout.is_contiguous() || data.layout.strides().contains(&0) {
            Layout::contiguous(name, &addressing.shape)
        } else {
            Layout::packed(name, &addressing.shape, addressing.order(data.layout).into_iter())
        };
        Ok(Inferred { dtype: data.dtype, layout: layout? })
    }
}

/// How an update meets the element that it lands on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Combine {
    /// It replaces it. Of several updates to one element, the last remains.
    #[default]
    Set,
    /// They are added.
    Add,
    /// They are multiplied.
    Multiply,
    /// The larger remains, or NaN if there is one.
    Max,
    /// The smaller remains, or NaN if there is one.
    Min,
}

/// The first operand, with the update at each point of the space applied to that point's element.
///
/// The second operand has the updates, which broadcast to the space, and the others are the indices.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Scatter<'a> {
    /// Where each update goes.
    pub addressing: &'a Addressing,
    /// What it does there. Half precision can only be set.
    pub combine: Combine,
    /// A promise that no two updates share an element. If it is broken, such an element may miss some of them.
    pub unique: bool,
}

impl Rule for Scatter<'_> {
    fn name(&self) -> &'static str {
        "scatter"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (Scatter { addressing, combine, .. }, name) = (*self, self.name());
        let [data, updates, indices @ ..] = inputs else { return Err(wrong_count(name, inputs.len())) };
        addressing.check(name, data.layout, indices)?;
        if !updates.layout.broadcasts_to(&addressing.shape) {
            return Err(error!(Shape, name, "the updates do not broadcast to {:?}", addressing.shape));
        }
        if updates.dtype != data.dtype || (combine != Combine::Set && data.dtype != data.dtype.compute()) {
            return Err(error!(DType, name, "the operands have not been converted to one dtype that it takes"));
        }
        if data.dtype.kind() == Kind::Complex && matches!(combine, Combine::Max | Combine::Min) {
            return Err(error!(DType, name, "complex numbers have no maximum or minimum"));
        }
        Ok(Inferred { dtype: data.dtype, layout: elementwise_layout(name, [data.layout].into_iter())? })
    }
}

/// The coordinates of the first true elements of contiguous bools, in row-major order: a row of `i64` for each axis.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Nonzero {
    /// How many to find. If there are fewer, the last columns are zeros.
    pub count: usize,
}

impl Rule for Nonzero {
    fn name(&self) -> &'static str {
        "nonzero"
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let [mask] = operands(self.name(), inputs)?;
        if mask.dtype != DType::Bool || !mask.layout.is_contiguous() {
            return Err(error!(DType, self.name(), "expected contiguous bools"));
        }
        Ok(Inferred { dtype: DType::I64, layout: Layout::contiguous(self.name(), &[mask.layout.rank(), self.count])? })
    }
}
