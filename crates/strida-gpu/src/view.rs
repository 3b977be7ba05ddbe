//! The operands of kernels. Unlike a layout, a view may have any number of axes, so a kernel can add its own.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use strida_core::{Constant, DType, Element, Layout, PerAxis};

use crate::memory::Block;

/// Where the elements of a view come from.
#[derive(Clone)]
pub(crate) enum Origin {
    Block(Arc<Block>),
    Constant(Constant),
    /// Each element is its own position, as an `i64`.
    Counter,
}

#[derive(Clone)]
pub(crate) struct View {
    pub(crate) dtype: DType,
    pub(crate) shape: PerAxis<usize>,
    pub(crate) strides: PerAxis<isize>,
    pub(crate) offset: usize,
    pub(crate) origin: Origin,
}

/// The strides that pack `shape` with its axes in `order`, outermost first. Any other axis has none.
pub(crate) fn packed_strides(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> PerAxis<isize> {
    let (mut strides, mut step) = (PerAxis::from_elem(0, shape.len()), 1);
    for axis in order.rev() {
        strides[axis] = step as isize;
        step *= shape[axis];
    }
    strides
}

impl View {
    pub(crate) fn new(dtype: DType, layout: &Layout, origin: Origin) -> View {
        View { dtype, shape: layout.shape().into(), strides: layout.strides().into(), offset: layout.offset(), origin }
    }

    pub(crate) fn constant(constant: Constant) -> View {
        View::new(constant.dtype(), &Layout::SCALAR, Origin::Constant(constant))
    }

    pub(crate) fn of(element: impl Element) -> View {
        View::constant(Constant::of(element))
    }

    /// A counter that numbers the indices of the axes in `order`, outermost first, and ignores the others.
    pub(crate) fn counter(shape: &[usize], order: impl DoubleEndedIterator<Item = usize>) -> View {
        let strides = packed_strides(shape, order);
        View { dtype: DType::I64, shape: shape.into(), strides, offset: 0, origin: Origin::Counter }
    }

    /// A counter whose elements are the positions of this view's.
    pub(crate) fn positions(self) -> View {
        View { dtype: DType::I64, origin: Origin::Counter, ..self }
    }

    pub(crate) fn block(&self) -> Option<&Arc<Block>> {
        if let Origin::Block(block) = &self.origin { Some(block) } else { None }
    }

    pub(crate) fn shares_block(&self, other: &View) -> bool {
        self.block().zip(other.block()).is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }

    /// Whether each index has the same bytes in both.
    pub(crate) fn coincides(&self, other: &View) -> bool {
        let mut axes = self.shape.iter().zip(self.strides.iter().zip(&other.strides));
        self.shares_block(other)
            && (self.dtype.size(), self.offset, &self.shape) == (other.dtype.size(), other.offset, &other.shape)
            && axes.all(|(&len, (ours, theirs))| len == 1 || ours == theirs)
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The positions from the lowest element to the highest. There is at least one.
    pub(crate) fn span(&self) -> Range<usize> {
        let reaches =
            self.shape.iter().zip(&self.strides).map(|(&len, &stride)| len.saturating_sub(1) as isize * stride);
        let (low, high) = reaches.fold((0, 0), |(low, high), reach| (low + reach.min(0), high + reach.max(0)));
        self.offset.wrapping_add_signed(low)..self.offset + high as usize + 1
    }

    /// The axes from outermost to innermost: those that repeat elements, then by falling size of stride.
    pub(crate) fn axis_order(&self) -> PerAxis<usize> {
        let mut order: PerAxis<usize> = (0..self.shape.len()).collect();
        let step = |axis: usize| if self.shape[axis] == 1 { 0 } else { self.strides[axis].unsigned_abs() };
        order.sort_by_key(|&axis| Reverse(step(axis).wrapping_sub(1)));
        order
    }

    /// The innermost axis that has more than one element.
    pub(crate) fn innermost(&self) -> Option<usize> {
        self.axis_order().into_iter().rfind(|&axis| self.shape[axis] > 1)
    }

    /// The view with `shape`, whose axis `i` is this one's axis `own(i)`. Any other, and one of one element, repeats.
    pub(crate) fn arranged(&self, shape: &[usize], own: impl Fn(usize) -> Option<usize>) -> View {
        let stride = |axis| own(axis).filter(|&own| self.shape[own] != 1).map_or(0, |own| self.strides[own]);
        View {
            shape: shape.into(),
            strides: (0..shape.len()).map(stride).collect(),
            origin: self.origin.clone(),
            ..*self
        }
    }

    pub(crate) fn broadcast_to(&self, shape: &[usize]) -> View {
        self.arranged(shape, |axis| (axis + self.shape.len()).checked_sub(shape.len()))
    }

    /// The same elements, with each that repeats shown once.
    pub(crate) fn unbroadcast(&self) -> View {
        let once = |(&len, &stride): (&usize, &isize)| if stride == 0 { len.min(1) } else { len };
        View { shape: self.shape.iter().zip(&self.strides).map(once).collect(), ..self.clone() }
    }

    /// The `len` elements from `start` along `axis`.
    pub(crate) fn narrow(mut self, axis: usize, start: usize, len: usize) -> View {
        self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        self.shape[axis] = len;
        self
    }

    /// The view with one more axis, the last.
    pub(crate) fn with_axis(mut self, len: usize, stride: isize) -> View {
        self.shape.push(len);
        self.strides.push(stride);
        self
    }

    /// The two parts of each stored complex number, along a new last axis.
    pub(crate) fn parts(&self) -> View {
        let strides = self.strides.iter().map(|stride| 2 * stride).collect();
        View { dtype: self.dtype.real(), strides, offset: 2 * self.offset, ..self.clone() }.with_axis(2, 1)
    }
}
