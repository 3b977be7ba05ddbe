//! Several operands brought to one shape, and axes of one element put in to line them up.

use std::borrow::Borrow;

use strida_core::layout::{self, AxisSet, MAX_RANK};
use strida_core::{Layout, Result, error};

use crate::{Buffer, Tensor};

/// The shape that all of `shapes` broadcast to, with their last axes aligned.
pub fn broadcast_shapes(shapes: &[impl AsRef<[usize]>]) -> Result<Vec<usize>> {
    let shapes = shapes.iter().map(AsRef::as_ref);
    layout::broadcast_shapes(shapes.clone()).map(|common| common.to_vec()).ok_or_else(|| {
        error!(Shape, "broadcast", "the shapes do not broadcast together: {:?}", shapes.collect::<Vec<_>>())
    })
}

/// A view of each of `tensors` with the shape that they all broadcast to.
///
/// ```
/// use strida::prelude::*;
///
/// let (column, row) = (Tensor::new([1, 2])?.expand_dims([1])?, Tensor::new([5, 6, 7])?);
/// let views = strida::broadcast_arrays(&[column, row])?;
/// assert_eq!((views[0].to_vec::<i32>()?, views[1].shape()), (vec![1, 1, 1, 2, 2, 2], &[2, 3][..]));
/// # Ok::<(), strida::Error>(())
/// ```
pub fn broadcast_arrays(tensors: &[impl Borrow<Tensor>]) -> Result<Vec<Tensor>> {
    let shape = broadcast_shapes(&tensors.iter().map(|tensor| tensor.borrow().shape()).collect::<Vec<_>>())?;
    tensors.iter().map(|tensor| tensor.borrow().broadcast_to(&shape)).collect()
}

impl Tensor {
    /// Inserts axes of one element, which become `axes` of the result.
    pub fn expand_dims(&self, axes: impl AsRef<[isize]>) -> Result<Tensor> {
        self.try_view(expanded(&self.layout, axes.as_ref()))
    }
}

impl Buffer {
    /// The view that [`Tensor::expand_dims`] gives.
    pub fn expand_dims(&self, axes: impl AsRef<[isize]>) -> Result<Buffer> {
        self.view(|layout| expanded(layout, axes.as_ref()))
    }
}

fn expanded(layout: &Layout, axes: &[isize]) -> Result<Layout> {
    const NAME: &str = "expand_dims";
    let rank = layout.rank() + axes.len();
    if rank > MAX_RANK {
        return Err(error!(Shape, NAME, "expected at most {MAX_RANK} axes, not {rank}"));
    }
    let added = AxisSet::resolve(NAME, axes, rank)?;
    let mut places = (0..rank).filter(|&axis| added.contains(axis));
    places.try_fold(layout.clone(), |layout, axis| layout.unsqueeze(axis as isize))
}
