//! Reshaping without moving data, where strides can express it.

use super::{AxisSet, Layout, check_shape};
use crate::{PerAxis, Result, error};

/// The shape of `len` elements that `request` describes. One length may be −1, and is then inferred.
pub fn resolve_shape(request: &[isize], len: usize) -> Result<PerAxis<usize>> {
    let mut shape: PerAxis<usize> = request.iter().map(|len| len.unsigned_abs()).collect();
    let mut negative = request.iter().enumerate().filter(|&(_, &len)| len < 0);
    let inferred = match (negative.next(), negative.next()) {
        (None, _) => None,
        (Some((axis, -1)), None) => Some(axis),
        _ => return Err(error!(Shape, "reshape", "expected lengths, of which one may be -1, not {request:?}")),
    };
    check_shape("reshape", &shape)?;
    let known: usize = shape.iter().product();
    match inferred {
        None if known == len => {}
        Some(axis) if known > 0 && len.is_multiple_of(known) => shape[axis] = len / known,
        _ => return Err(error!(Shape, "reshape", "{len} elements do not fill the shape {request:?}")),
    }
    Ok(shape)
}

impl Layout {
    /// The same elements, in the same row-major order, as `shape`; or `None` if that needs a copy or the sizes differ.
    pub fn reshape(&self, shape: &[usize]) -> Option<Layout> {
        let packed = Layout::contiguous("reshape", shape).ok().filter(|packed| packed.len == self.len)?;
        if self.is_contiguous() {
            return Some(Layout { offset: self.offset, ..packed });
        }
        // From the innermost axis outwards, new axes are cut from a run of old ones that step evenly.
        let mut old = self.axes().rev().filter(|&(len, _)| len != 1);
        let mut strides = PerAxis::from_elem(0, shape.len());
        let (mut run, mut stride) = (1usize, 0);
        for (axis, &len) in shape.iter().enumerate().rev().filter(|&(_, &len)| len != 1) {
            while !run.is_multiple_of(len) {
                let (next_len, next_stride) = old.next()?;
                if run == 1 {
                    stride = next_stride;
                } else if next_stride != stride * run as isize {
                    return None;
                }
                run *= next_len;
            }
            strides[axis] = stride;
            (run, stride) = (run / len, stride * len as isize);
        }
        Some(Layout::assemble(shape, &strides, self.offset))
    }

    /// What this layout becomes when the result that it is an operand of is seen through a view.
    ///
    /// The result is stored as `result`, which this layout broadcasts to, and `view` shows each of its elements once.
    /// The answer has `view`'s shape, and reads at each index the element that the result's was computed from. It is
    /// `None` where strides cannot express that.
    pub fn through(&self, result: &Layout, view: &Layout) -> Option<Layout> {
        if view == result {
            return Some(self.clone());
        }
        let as_stored = self.broadcast_to(result.shape()).ok()?.pick_axes(result.axis_order());
        let order = view.axis_order();
        let reshaped = as_stored.reshape(view.pick_axes(order.iter().copied()).shape())?;
        let mut inverse = order.clone();
        let mut reversed = AxisSet::default();
        for (place, &axis) in order.iter().enumerate() {
            inverse[axis] = place;
            reversed = if view.strides()[axis] < 0 { reversed.with(axis) } else { reversed };
        }
        Some(reshaped.pick_axes(inverse).flipped(reversed))
    }
}
