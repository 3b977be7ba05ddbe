//! Broadcasting, and the layout of an elementwise result.

use super::{AxisSet, Layout, check_shape, resolve_axis};
use crate::{PerAxis, Result, error};

/// The shape that all of `shapes` broadcast to, if there is one.
pub fn broadcast_shapes<'a>(shapes: impl Iterator<Item = &'a [usize]> + Clone) -> Option<PerAxis<usize>> {
    let mut common = PerAxis::from_elem(1, shapes.clone().map(<[usize]>::len).max().unwrap_or(0));
    for shape in shapes {
        for (common, &len) in common.iter_mut().rev().zip(shape.iter().rev()) {
            if *common == 1 {
                *common = len;
            } else if len != 1 && len != *common {
                return None;
            }
        }
    }
    Some(common)
}

/// The layout of a new result of `operands`: packed in the axis order that they share, or row-major if they disagree.
pub fn elementwise_layout<'a>(
    operation: &'static str,
    operands: impl Iterator<Item = &'a Layout> + Clone,
) -> Result<Layout> {
    match leading_layout(operands.clone()) {
        Some(lead) => Ok(Layout { offset: 0, ..lead.clone() }),
        None => broadcast_layout(operation, &operands.collect::<PerAxis<_>>()),
    }
}

/// The operand that has the result's shape, if there is one and all are contiguous.
#[inline(always)]
pub(crate) fn leading_layout<'a>(mut operands: impl Iterator<Item = &'a Layout>) -> Option<&'a Layout> {
    let mut lead = operands.next().filter(|first| first.is_contiguous())?;
    for other in operands {
        if !other.is_contiguous() {
            return None;
        } else if !(other.rank() == 0 || other.same_shape(lead) || other.broadcasts_to(lead.shape())) {
            lead = Some(other).filter(|other| lead.rank() == 0 || lead.broadcasts_to(other.shape()))?;
        }
    }
    Some(lead)
}

fn broadcast_layout(operation: &'static str, operands: &[&Layout]) -> Result<Layout> {
    let shape = broadcast_shapes(operands.iter().map(|layout| layout.shape()))
        .ok_or_else(|| error!(Shape, operation, "the shapes do not broadcast together"))?;
    let rank = shape.len();
    if operands.iter().all(|layout| layout.is_contiguous()) {
        return Layout::contiguous(operation, &shape);
    }
    let steps_further = |outer: usize, inner: usize| {
        operands.iter().any(|layout| {
            let step = |axis| layout.broadcast_stride(axis, rank).unsigned_abs();
            step(outer) > step(inner) && step(inner) > 0
        })
    };
    // Repeatedly take the first axis that no operand wants inside another.
    let (mut left, mut order): (PerAxis<usize>, _) = ((0..rank).collect(), PerAxis::new());
    while let Some(next) = left.iter().position(|&axis| !left.iter().any(|&other| steps_further(other, axis))) {
        order.push(left.remove(next));
    }
    if left.is_empty() {
        Layout::packed(operation, &shape, order.into_iter())
    } else {
        Layout::contiguous(operation, &shape)
    }
}

impl Layout {
    /// The stride along `axis` once this layout is broadcast to `rank` axes: zero where it has one element, or no axis.
    #[inline]
    pub fn broadcast_stride(&self, axis: usize, rank: usize) -> isize {
        match (axis + self.rank()).checked_sub(rank) {
            Some(own) if self.shape()[own] != 1 => self.strides()[own],
            _ => 0,
        }
    }

    /// Whether this layout can be broadcast to `shape`.
    pub fn broadcasts_to(&self, shape: &[usize]) -> bool {
        self.rank() <= shape.len()
            && self.shape().iter().rev().zip(shape.iter().rev()).all(|(&own, &wanted)| own == wanted || own == 1)
    }

    /// Repeats elements to fill `shape`, with the last axes aligned.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Layout> {
        check_shape("broadcast_to", shape)?;
        if !self.broadcasts_to(shape) {
            return Err(error!(Shape, "broadcast_to", "the shape does not broadcast to {shape:?}"));
        }
        let axes = shape.iter().enumerate().map(|(axis, &len)| (len, self.broadcast_stride(axis, shape.len())));
        Ok(Layout::from_axes(axes, self.offset))
    }

    /// Repeats elements to fill `shape`, with axis `i` becoming axis `axes[i]`, as in StableHLO.
    pub fn broadcast_in_dim(&self, shape: &[usize], axes: &[isize]) -> Result<Layout> {
        const NAME: &str = "broadcast_in_dim";
        check_shape(NAME, shape)?;
        AxisSet::resolve(NAME, axes, shape.len())?;
        if axes.len() != self.rank() {
            return Err(error!(Axis, NAME, "expected one target for each axis, not {axes:?}"));
        }
        let mut strides = PerAxis::from_elem(0, shape.len());
        for ((len, stride), &axis) in self.axes().zip(axes) {
            let target = resolve_axis(NAME, axis, shape.len())?;
            if len == shape[target] {
                strides[target] = stride;
            } else if len != 1 {
                return Err(error!(Shape, NAME, "an axis of length {len} cannot become axis {axis} of {shape:?}"));
            }
        }
        Ok(Layout::assemble(shape, &strides, self.offset))
    }

    /// The same positions without repeats: every axis of stride zero is cut to one element.
    pub fn unbroadcast(&self) -> Layout {
        Layout::from_axes(
            self.axes().map(|(len, stride)| (if stride == 0 { len.min(1) } else { len }, stride)),
            self.offset,
        )
    }
}
