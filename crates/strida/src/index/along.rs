//! Indexing along one axis.

use strida_core::layout::resolve_axis;
use strida_core::op::{Bounds, Combine};
use strida_core::{PerAxis, Result, error};

use super::{Indexing, Update};
use crate::arg::blame;
use crate::{Arg, AsArg, Tensor};

/// # Indexing along an axis
///
/// Indices are integers of any dtype. Negative ones count from the end, and one out of range is an error.
///
/// ```
/// use strida::{Combine, prelude::*};
///
/// let table = Tensor::new([[0, 1], [10, 11], [20, 21]])?;
/// assert_eq!(table.take(&Tensor::new([2, -3])?, 0).to_vec::<i32>()?, [20, 21, 0, 1]);
///
/// let columns = Tensor::new([[1], [0], [1]])?;
/// assert_eq!(table.take_along_axis(&columns, 1).to_vec::<i32>()?, [1, 10, 21]);
/// assert_eq!(table.scatter_along(&columns, 5, 1, Combine::Max).to_vec::<i32>()?, [0, 5, 10, 11, 20, 21]);
/// assert_eq!(table.index_add(&Tensor::new([0, 0])?, 1, 0).to_vec::<i32>()?, [2, 3, 10, 11, 20, 21]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The slices along `axis` that `indices` name. The axes of `indices` take that axis's place.
    pub fn take(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let taken = self.slices("take", indices, axis).and_then(|slices| slices.gather(self));
        taken.map_err(|error| error.with([self.spec(), indices.spec()]))
    }

    /// This tensor with `updates` added to the slices that [`take`](Self::take) would give. Duplicates all count.
    pub fn index_add(&self, indices: &Tensor, updates: impl AsArg, axis: isize) -> Result<Tensor> {
        self.updated(self.slices("index_add", indices, axis), indices, updates.as_arg()?, Combine::Add.into())
    }

    /// For each of `indices`, the element at its own place but with that index on `axis`.
    ///
    /// Both tensors have one rank, and their other axes broadcast together.
    pub fn take_along_axis(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let broadcast = |ours, theirs| match (ours, theirs) {
            (1, len) | (len, 1) => Ok(len),
            _ if ours == theirs => Ok(ours),
            _ => Err("the other axes do not broadcast together"),
        };
        let taken = self.points("take_along_axis", indices, axis, broadcast).and_then(|points| points.gather(self));
        taken.map_err(|error| error.with([self.spec(), indices.spec()]))
    }

    /// Like [`take_along_axis`](Self::take_along_axis), but nothing broadcasts: the result has the shape of `indices`,
    /// whose other axes may be shorter than this tensor's.
    pub fn gather_along(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let taken = self.points("gather_along", indices, axis, no_longer).and_then(|points| points.gather(self));
        taken.map_err(|error| error.with([self.spec(), indices.spec()]))
    }

    /// This tensor with `updates` applied to the elements that [`gather_along`](Self::gather_along) would give.
    pub fn scatter_along(
        &self,
        indices: &Tensor,
        updates: impl AsArg,
        axis: isize,
        update: impl Into<Update>,
    ) -> Result<Tensor> {
        self.updated(self.points("scatter_along", indices, axis, no_longer), indices, updates.as_arg()?, update.into())
    }

    /// Scatters by `indexing`, which was made from `indices`.
    pub(super) fn updated(
        &self,
        indexing: Result<Indexing>,
        indices: &Tensor,
        updates: Arg<'_>,
        update: Update,
    ) -> Result<Tensor> {
        let result = indexing.and_then(|indexing| indexing.scatter(self, updates, update));
        result.map_err(|error| blame(error, &[Arg::Tensor(self), Arg::Tensor(indices), updates]))
    }

    /// Each index names a whole slice.
    fn slices(&self, name: &'static str, indices: &Tensor, axis: isize) -> Result<Indexing> {
        let axis = resolve_axis(name, axis, self.rank())?;
        let walk = |other: usize| (self.shape()[other], Some(other));
        let listed = indices.shape().iter().map(|&len| (len, None));
        let axes = (0..axis).map(walk).chain(listed).chain((axis + 1..self.rank()).map(walk));
        let mut slices = Indexing::new(name, axes, Bounds::Check);
        slices.by(axis, indices, self.rank() - axis - 1)?;
        Ok(slices)
    }

    /// Each index names one element. `length` gives that of another axis, from ours and the indices'.
    fn points(
        &self,
        name: &'static str,
        indices: &Tensor,
        axis: isize,
        length: fn(usize, usize) -> Result<usize, &'static str>,
    ) -> Result<Indexing> {
        let axis = resolve_axis(name, axis, self.rank())?;
        if indices.rank() != self.rank() {
            return Err(error!(Shape, name, "expected the indices to have the same rank"));
        }
        let each = |(other, (&ours, &theirs)): (usize, (&usize, &usize))| {
            if other == axis {
                return Ok((theirs, None));
            }
            let len = length(ours, theirs).map_err(|problem| error!(Shape, name, "{problem}"))?;
            Ok((len, (ours != 1).then_some(other)))
        };
        let axes = self.shape().iter().zip(indices.shape()).enumerate().map(each);
        let mut points = Indexing::new(name, axes.collect::<Result<PerAxis<_>>>()?, Bounds::Check);
        points.by(axis, indices, 0)?;
        Ok(points)
    }
}

fn no_longer(ours: usize, theirs: usize) -> Result<usize, &'static str> {
    if theirs <= ours { Ok(theirs) } else { Err("the other axes of the indices are longer than the data's") }
}
