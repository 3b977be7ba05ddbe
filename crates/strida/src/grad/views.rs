//! The one rule of all views: a cotangent of what a layout shows is added where those elements lie.

use strida_core::{DType, Layout, PerAxis, Result};

use super::rules::Places;
use crate::arg::Term;
use crate::{BinaryOp, Buffer, Tensor, TensorResult, keepdims};

const NAME: &str = "grad";

/// Adds `cotangent` to `sum`. That has the shape of `whole`, which is packed, and `view` lies within it and broadcasts
/// to the cotangent.
pub(super) fn accumulate(sum: &mut Option<Tensor>, whole: &Layout, view: &Layout, cotangent: Tensor) -> Result<()> {
    let (view, cotangent) = without_repeats(view, cotangent)?;
    *sum = Some(if view.len() == whole.len() && view.is_packed() {
        let term = if view == *whole { cotangent } else { relabelled(cotangent, &view, whole)? };
        sum.take().map_or(Ok(term.clone()), |sum| sum + term)?
    } else {
        let sum = so_far(sum, whole, &cotangent)?;
        if view.may_overlap() { scatter(&sum, &view, &cotangent)? } else { add_in_place(sum, view, cotangent)? }
    });
    Ok(())
}

/// Adds `cotangent` to `sum` at `places` in the `view`.
pub(super) fn accumulate_at(
    sum: &mut Option<Tensor>,
    whole: &Layout,
    view: &Layout,
    places: &Places,
    cotangent: Tensor,
) -> Result<()> {
    let is_narrow = cotangent.dtype.compute() != cotangent.dtype;
    if view.may_overlap() || is_narrow || cotangent.is_tracked() || sum.as_ref().is_some_and(Tensor::is_tracked) {
        return accumulate(sum, whole, view, places.sums(&cotangent)?);
    }
    let total = Buffer::adopt(so_far(sum, whole, &cotangent)?);
    places.add(&total.view(|_| Ok(view.clone()))?, cotangent)?;
    total.read().map(|total| *sum = Some(total))
}

/// Takes `sum`, laid out as `whole`, or else gives zeros to which `cotangent` can be added.
fn so_far(sum: &mut Option<Tensor>, whole: &Layout, cotangent: &Tensor) -> Result<Tensor> {
    let zeros = || Ok(Tensor::zeroed(NAME, cotangent.context(), &[whole.len()], cotangent.dtype)?.view(whole.clone()));
    sum.take().map_or_else(zeros, |sum| arranged(sum, whole))
}

/// `tensor`, broadcast, in storage that `layout` shows all of.
pub(super) fn arranged(tensor: Tensor, layout: &Layout) -> Result<Tensor> {
    if tensor.layout == *layout && tensor.is_whole() {
        return Ok(tensor);
    }
    Tensor::copy_of(NAME, tensor.context(), Term::Tensor(&tensor), layout.clone())
}

/// Sums `cotangent` along the axes on which `view` only repeats elements, and cuts those from the view.
fn without_repeats(view: &Layout, cotangent: Tensor) -> Result<(Layout, Tensor)> {
    let (shape, rank) = (cotangent.shape(), cotangent.rank());
    let repeats = (0..rank).filter(|&axis| shape[axis] > 1 && view.broadcast_stride(axis, rank) == 0);
    let repeats: PerAxis<_> = repeats.map(|axis| axis as isize).collect();
    if repeats.is_empty() && view.rank() == rank {
        return Ok((view.clone(), cotangent));
    }
    let view = view.broadcast_to(shape)?.unbroadcast();
    Ok((view, if repeats.is_empty() { cotangent } else { cotangent.sum(keepdims(&repeats[..]))? }))
}

/// `cotangent`, which is of `view`, as one of `whole`. Both show every element once, so this is seldom a copy.
fn relabelled(cotangent: Tensor, view: &Layout, whole: &Layout) -> Result<Tensor> {
    let is_ascending = view.strides().iter().all(|&stride| stride >= 0);
    Ok(match is_ascending.then(|| cotangent.layout.through(view, whole)).flatten() {
        Some(layout) => cotangent.view(layout),
        None => arranged(cotangent, view)?.view(whole.clone()),
    })
}

/// A loop over the slices of a tensor therefore costs no more than they do.
fn add_in_place(sum: Tensor, view: Layout, cotangent: Tensor) -> Result<Tensor> {
    let sum = Buffer::adopt(sum);
    sum.view(|_| Ok(view))?.update(BinaryOp::Add, cotangent)?;
    sum.read()
}

/// For a view that may show an element several times, such as sliding windows.
fn scatter(sum: &Tensor, view: &Layout, cotangent: &Tensor) -> Result<Tensor> {
    let positions = sum.range_beside(0, sum.len(), DType::I64)?.view(view.clone());
    let added = sum.view(Layout::contiguous(NAME, &[sum.len()])?).index_add(&positions, cotangent, 0);
    Ok(added.contiguous()?.view(sum.layout.clone()))
}
