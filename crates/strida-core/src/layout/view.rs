//! Views that reorder, reverse, add or remove axes.

use super::{AxisSet, Layout, check_shape, resolve_axis};
use crate::{PerAxis, Result, error};

impl Layout {
    /// Reorders the axes: axis `i` of the result is axis `axes[i]`.
    pub fn permute(&self, axes: &[isize]) -> Result<Layout> {
        if AxisSet::resolve("permute", axes, self.rank())? != AxisSet::all(self.rank()) {
            return Err(error!(Axis, "permute", "expected every axis once, not {axes:?}"));
        }
        Ok(self.pick_axes(axes.iter().map(|&axis| axis.rem_euclid(self.rank() as isize) as usize)))
    }

    /// Exchanges two axes.
    pub fn swap_axes(&self, a: isize, b: isize) -> Result<Layout> {
        let mut order: PerAxis<usize> = (0..self.rank()).collect();
        order.swap(resolve_axis("swap_axes", a, self.rank())?, resolve_axis("swap_axes", b, self.rank())?);
        Ok(self.pick_axes(order))
    }

    /// Moves axis `from[i]` to the place `to[i]`. The other axes keep their order.
    pub fn move_axes(&self, from: &[isize], to: &[isize]) -> Result<Layout> {
        const NAME: &str = "move_axes";
        let moved = AxisSet::resolve(NAME, from, self.rank())?;
        let taken = AxisSet::resolve(NAME, to, self.rank())?;
        if from.len() != to.len() {
            return Err(error!(Value, NAME, "expected one place for each of {from:?}, not {to:?}"));
        }
        let outside = |set: AxisSet| (0..self.rank()).filter(move |&axis| !set.contains(axis));
        let mut order = PerAxis::from_elem(0, self.rank());
        for (axis, place) in outside(moved).zip(outside(taken)) {
            order[place] = axis;
        }
        for (&axis, &place) in from.iter().zip(to) {
            order[resolve_axis(NAME, place, self.rank())?] = resolve_axis(NAME, axis, self.rank())?;
        }
        Ok(self.pick_axes(order))
    }

    /// Reverses the order of the axes.
    pub fn transpose(&self) -> Layout {
        self.pick_axes((0..self.rank()).rev())
    }

    /// Reverses the elements along `axes`.
    pub fn flip(&self, axes: &[isize]) -> Result<Layout> {
        Ok(self.flipped(AxisSet::resolve("flip", axes, self.rank())?))
    }

    /// Removes `axes`, which must have one element each.
    pub fn squeeze(&self, axes: &[isize]) -> Result<Layout> {
        let removed = AxisSet::resolve("squeeze", axes, self.rank())?;
        if removed.count(self.shape()) != 1 {
            return Err(error!(Shape, "squeeze", "expected axes {axes:?} to have length 1"));
        }
        Ok(self.pick_axes((0..self.rank()).filter(|&axis| !removed.contains(axis))))
    }

    /// Inserts an axis of one element, which becomes `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Layout> {
        let axis = resolve_axis("unsqueeze", axis, self.rank() + 1)?;
        let (mut shape, mut strides) = (PerAxis::from_slice(self.shape()), PerAxis::from_slice(self.strides()));
        shape.insert(axis, 1);
        strides.insert(axis, 0);
        check_shape("unsqueeze", &shape)?;
        Ok(Layout::assemble(&shape, &strides, self.offset))
    }

    /// The elements whose index on axis `b` is `shift` more than on axis `a`. They run along the lower of the two axes,
    /// and the other is removed.
    pub fn diagonal(&self, a: isize, b: isize, shift: isize) -> Result<Layout> {
        const NAME: &str = "extract_diagonal";
        AxisSet::resolve(NAME, &[a, b], self.rank())?;
        let (a, b) = (resolve_axis(NAME, a, self.rank())?, resolve_axis(NAME, b, self.rank())?);
        let mut axes: PerAxis<_> = self.axes().collect();
        let (shifted, skipped) = (if shift < 0 { a } else { b }, shift.unsigned_abs());
        axes[shifted].0 = axes[shifted].0.saturating_sub(skipped);
        let len = axes[a].0.min(axes[b].0);
        let start = if len == 0 { 0 } else { self.offset as isize + skipped as isize * axes[shifted].1 };
        axes[a.min(b)] = (len, if len > 1 { axes[a].1 + axes[b].1 } else { 1 });
        axes.remove(a.max(b));
        Ok(Layout::from_axes(axes, start as usize))
    }

    /// The `len` elements from `start` along `axis`.
    ///
    /// # Panics
    ///
    /// They do not all lie on the axis.
    pub fn narrow(&self, axis: usize, start: usize, len: usize) -> Layout {
        assert!(start <= self.shape()[axis] && len <= self.shape()[axis] - start, "the part leaves its axis");
        let mut shape = PerAxis::from_slice(self.shape());
        shape[axis] = len;
        let offset = self.offset.wrapping_add_signed(start as isize * self.strides()[axis]);
        Layout::assemble(&shape, self.strides(), offset)
    }

    /// The same arrangement, with its lowest element at the position `start`.
    ///
    /// # Panics
    ///
    /// Its highest would be beyond [`MAX_LEN`](super::MAX_LEN).
    pub fn starting_at(&self, start: usize) -> Layout {
        let (before, span) = (self.offset - self.start(), self.end() - self.start());
        assert!(start <= super::MAX_LEN - span, "the layout leaves its storage");
        Layout { offset: if self.is_empty() { 0 } else { start + before }, ..self.clone() }
    }

    /// Any view of storage that has `available` elements, with `offset` counted from this layout's first element.
    pub fn as_strided(&self, shape: &[usize], strides: &[isize], offset: isize, available: usize) -> Result<Layout> {
        let start = self.offset.checked_add_signed(offset).unwrap_or(usize::MAX);
        let view = Layout::new("as_strided", shape, strides, start)?;
        if view.end() > available {
            let problem = format!("the shape {shape:?} with strides {strides:?} at offset {offset}");
            return Err(error!(Shape, "as_strided", "{problem} leaves its storage of {available} elements"));
        }
        Ok(view)
    }

    /// The layout with only `axes`, in that order. They are distinct, and include any empty axis.
    pub(super) fn pick_axes(&self, axes: impl IntoIterator<Item = usize>) -> Layout {
        let (shape, strides) = (self.shape(), self.strides());
        Layout::from_axes(axes.into_iter().map(|axis| (shape[axis], strides[axis])), self.offset)
    }

    pub(super) fn flipped(&self, axes: AxisSet) -> Layout {
        let (mut strides, mut offset) = (PerAxis::from_slice(self.strides()), self.offset as isize);
        for axis in (0..self.rank()).filter(|&axis| axes.contains(axis) && self.len > 0) {
            offset += (self.shape()[axis] as isize - 1) * strides[axis];
            strides[axis] = -strides[axis];
        }
        Layout::assemble(self.shape(), &strides, offset as usize)
    }
}
