//! Contractions: of two tensors over pairs of axes, and of any number by [`einsum`].

mod dot;
mod einsum;
mod network;
mod plan;
mod search;
mod subscripts;

use std::borrow::Cow;

use strida_core::layout::{AxisSet, MAX_RANK, broadcast_shapes, resolve_axis};
use strida_core::op::{Contract, Op};
use strida_core::{DType, Kind, PerAxis, Result, error};

pub use self::einsum::{Einsum, Path, einsum};
pub use self::subscripts::Label;
use crate::Tensor;
use crate::arg::common_dtype;

/// The axes of [`Tensor::dot_general`]. Each field pairs a list for the left operand with one for the right.
#[derive(Clone, Copy, Debug, Default)]
pub struct DotAxes<'a> {
    /// The axes that are summed.
    pub contract: [&'a [isize]; 2],
    /// The axes along which each slice of one operand meets the same slice of the other.
    pub batch: [&'a [isize]; 2],
}

/// # Contractions
///
/// Operands are read where they lie, whatever the order of their axes. Integers are exact and wrap, and half precision
/// accumulates in `f32`.
///
/// ```
/// use strida::{DotAxes, prelude::*};
///
/// let (a, b) = (Tensor::ones([5, 2, 3], DType::F32)?, Tensor::ones([3, 4, 5], DType::F32)?);
/// assert_eq!(a.tensordot(&b, [0, 2], [2, 0])?.to_vec::<f32>()?, [15.0; 8]);
/// assert_eq!(a.dot_general(&b, DotAxes { contract: [&[2], &[0]], batch: [&[0], &[2]] })?.shape(), [5, 2, 4]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// StableHLO's general product. The result has the batch axes, then this tensor's other axes, then those of `other`.
    pub fn dot_general(&self, other: &Tensor, axes: DotAxes<'_>) -> Result<Tensor> {
        self.paired("dot_general", other, axes)
    }

    /// Sums the products over this tensor's `axes` and `other_axes`, which are paired in order. The result has this
    /// tensor's other axes, and then those of `other`.
    pub fn tensordot(
        &self,
        other: &Tensor,
        axes: impl AsRef<[isize]>,
        other_axes: impl AsRef<[isize]>,
    ) -> Result<Tensor> {
        self.paired("tensordot", other, DotAxes { contract: [axes.as_ref(), other_axes.as_ref()], batch: [&[]; 2] })
    }

    /// The dot products along `axis` of this tensor's conjugate and `other`. The other axes broadcast.
    ///
    /// A negative axis counts from the end of both, and any other from the start of each.
    pub fn vecdot(&self, other: &Tensor, axis: isize) -> Result<Tensor> {
        const NAME: &str = "vecdot";
        let dots = || {
            let (a, b) = (self.move_axes([axis], [-1])?, other.move_axes([axis], [-1])?);
            if a.shape().last() != b.shape().last() {
                return Err(error!(Shape, NAME, "the vectors differ in length"));
            }
            let shape = broadcast_shapes([a.shape(), b.shape()].into_iter())
                .ok_or_else(|| error!(Shape, NAME, "the other axes do not broadcast together"))?;
            let dtype = numeric_dtype(NAME, &[&a, &b])?;
            if a.dtype.kind() == Kind::Complex {
                // These fuse, which spares a copy of the conjugates.
                return a.conj()?.multiply(b)?.sum(-1);
            }
            let batch: PerAxis<_> = (0..shape.len() as isize - 1).collect();
            let [a, b] = [a, b].map(|x| x.into_dtype(dtype)?.broadcast_to(&shape));
            a?.dot_general(&b?, DotAxes { contract: [&[-1]; 2], batch: [&batch; 2] })
        };
        dots().map_err(|error| error.during(NAME).with([self.spec(), other.spec()]))
    }

    fn paired(&self, name: &'static str, other: &Tensor, DotAxes { contract, batch }: DotAxes<'_>) -> Result<Tensor> {
        let run = || {
            for (what, [left, right]) in [("summed", contract), ("batch", batch)] {
                if left.len() != right.len() {
                    return Err(error!(
                        Axis,
                        name, "expected as many {what} axes on each side: {left:?} and {right:?}"
                    ));
                }
            }
            let paired = [0, 1].map(|side| batch[side].iter().chain(contract[side]).copied().collect::<PerAxis<_>>());
            let taken =
                [AxisSet::resolve(name, &paired[0], self.rank())?, AxisSet::resolve(name, &paired[1], other.rank())?];

            // An axis's label is its number, counting on through the right operand. A pair has its left one's.
            let left: PerAxis<_> = (0..self.rank() as u8).collect();
            let mut right: PerAxis<_> = (0..other.rank() as u8).map(|axis| axis + MAX_RANK as u8).collect();
            let mut result = PerAxis::new();
            for (pair, (&own, &theirs)) in paired[0].iter().zip(&paired[1]).enumerate() {
                let label = left[resolve_axis(name, own, self.rank())?];
                right[resolve_axis(name, theirs, other.rank())?] = label;
                result.extend((pair < batch[0].len()).then_some(label));
            }
            for (labels, taken) in [&left, &right].into_iter().zip(taken) {
                result.extend((0..labels.len()).filter(|&axis| !taken.contains(axis)).map(|axis| labels[axis]));
            }
            let dtype = numeric_dtype(name, &[self, other])?;
            let op = Op::Contract(Contract { operands: [&left, &right], result: &result });
            Tensor::apply(&op, &[&*promoted(Cow::Borrowed(self), dtype)?, &*promoted(Cow::Borrowed(other), dtype)?])
        };
        run().map_err(|error| error.during(name).with([self.spec(), other.spec()]))
    }
}

/// `x` in `dtype`. Elements that it repeats are converted once.
fn promoted(x: Cow<'_, Tensor>, dtype: DType) -> Result<Cow<'_, Tensor>> {
    if x.dtype == dtype {
        return Ok(x);
    }
    x.unbroadcast().cast(dtype)?.eval()?.broadcast_to(x.shape()).map(Cow::Owned)
}

/// The dtype that `operands` promote to, which must have sums.
fn numeric_dtype(name: &'static str, operands: &[&Tensor]) -> Result<DType> {
    match common_dtype(name, operands)? {
        DType::Bool => Err(error!(DType, name, "expected a numeric dtype")),
        dtype => Ok(dtype),
    }
}
