//! NumPy's ways to give tensors more axes, to join them whatever their rank, and to cut them unevenly.

use std::borrow::Borrow;

use strida_core::layout::{Pieces, resolve_axis};
use strida_core::op::Padding;
use strida_core::{Layout, Result, error, try_collect};

use crate::{Buffer, Tensor, TensorResult, concat};

/// Joins along the first axis, with each vector as a row.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([1, 2, 3])?;
/// assert_eq!(strida::vstack(&[&x, &x])?.shape(), [2, 3]);
/// assert_eq!(strida::hstack(&[&x, &x])?.shape(), [6]);
/// assert_eq!(strida::dstack(&[&x, &x])?.shape(), [1, 3, 2]);
/// assert_eq!(strida::column_stack(&[&x, &x])?.shape(), [3, 2]);
/// # Ok::<(), strida::Error>(())
/// ```
pub fn vstack(tensors: &[impl Borrow<Tensor>]) -> Result<Tensor> {
    join("vstack", tensors, 0, |x| x.at_least(2))
}

/// Joins along the second axis, or vectors end to end.
pub fn hstack(tensors: &[impl Borrow<Tensor>]) -> Result<Tensor> {
    let has_columns = tensors.first().is_some_and(|first| first.borrow().rank() > 1);
    join("hstack", tensors, has_columns.into(), |x| x.at_least(1))
}

/// Joins along the third axis, which each tensor is [given](Tensor::at_least) if it has fewer.
pub fn dstack(tensors: &[impl Borrow<Tensor>]) -> Result<Tensor> {
    join("dstack", tensors, 2, |x| x.at_least(3))
}

/// Joins along the second axis, with each vector as a column.
pub fn column_stack(tensors: &[impl Borrow<Tensor>]) -> Result<Tensor> {
    join("column_stack", tensors, 1, |x| if x.rank() < 2 { x.reshape([x.len(), 1]) } else { Ok(x.clone()) })
}

fn join(
    name: &'static str,
    tensors: &[impl Borrow<Tensor>],
    axis: isize,
    view: fn(&Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let parts = tensors.iter().map(|x| view(x.borrow())).collect::<Result<Vec<_>>>()?;
    concat(&parts, axis).map_err(|error| error.during(name))
}

fn at_least(layout: &Layout, rank: usize) -> Result<Layout> {
    (layout.rank()..rank).try_fold(layout.clone(), |layout, own| layout.unsqueeze(if own < 2 { 0 } else { -1 }))
}

fn split_evenly(layout: &Layout, count: usize, axis: isize) -> Result<Vec<Layout>> {
    const NAME: &str = "array_split";
    let len = layout.shape()[resolve_axis(NAME, axis, layout.rank())?];
    if count == 0 {
        return Err(error!(Value, NAME, "expected at least one piece"));
    }
    let starts =
        try_collect(NAME, (1..count).map(|piece| Ok((piece * (len / count) + piece.min(len % count)) as isize)))?;
    layout.split(Pieces::At(&starts), axis)
}

/// # NumPy's shapes
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([1, 2, 3])?;
/// assert_eq!(x.at_least(3)?.shape(), [1, 3, 1]);
/// assert_eq!(x.array_split(2, 0)?[0].to_vec::<i32>()?, [1, 2]);
/// assert_eq!(x.diag(1)?.shape(), [4, 4]);
/// assert_eq!(x.diag(1)?.diag(1).to_vec::<i32>()?, [1, 2, 3]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// The view with at least `rank` axes. New ones go in front until there are two, and then at the end.
    pub fn at_least(&self, rank: usize) -> Result<Tensor> {
        if self.rank() >= rank { Ok(self.clone()) } else { self.reshape(at_least(&self.layout, rank)?.shape()) }
    }

    /// `count` views that cut `axis`. If it does not divide evenly, the first ones are one longer.
    pub fn array_split(&self, count: usize, axis: isize) -> Result<Vec<Tensor>> {
        try_collect(
            "array_split",
            split_evenly(&self.layout, count, axis)?.into_iter().map(|layout| Ok(self.view(layout))),
        )
    }

    /// The square matrix with this vector on the diagonal that is `k` places above the main one, or that diagonal of this
    /// matrix.
    pub fn diag(&self, k: isize) -> Result<Tensor> {
        const NAME: &str = "diag";
        let (above, below) = (k.max(0), k.min(0).saturating_neg());
        let edges = [(below, above), (above, below)].map(|(low, high)| Padding { low, high, interior: 0 });
        match self.rank() {
            1 if k == 0 => self.embed_diagonal(0, 1),
            1 => self.embed_diagonal(0, 1).pad(&edges, false),
            2 => self.layout.diagonal(0, 1, k).map(|layout| self.view(layout)),
            _ => Err(error!(Shape, NAME, "expected one axis or two").with([self.spec()])),
        }
        .map_err(|error| error.during(NAME))
    }
}

impl Buffer {
    /// The view that [`Tensor::at_least`] gives.
    pub fn at_least(&self, rank: usize) -> Result<Buffer> {
        self.view(|layout| at_least(layout, rank))
    }

    /// The views that [`Tensor::array_split`] gives.
    pub fn array_split(&self, count: usize, axis: isize) -> Result<Vec<Buffer>> {
        let layouts = split_evenly(self.layout(), count, axis)?;
        try_collect("array_split", layouts.into_iter().map(|layout| self.view(|_| Ok(layout))))
    }
}
