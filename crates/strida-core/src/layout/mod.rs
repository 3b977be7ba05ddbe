//! Where a tensor's elements lie in its storage: a shape, signed strides and an offset, all in elements.
//!
//! Every [`Layout`] has at most [`MAX_RANK`] axes and at most [`MAX_LEN`] elements, and reaches no position below zero
//! or above `MAX_LEN`. So arithmetic on positions cannot overflow, even in bytes.

mod axes;
mod broadcast;
mod index;
mod reshape;
mod split;
mod view;

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

pub use axes::{AxisSet, resolve_axis};
pub(crate) use broadcast::leading_layout;
pub use broadcast::{broadcast_shapes, elementwise_layout};
pub use index::Index;
pub use reshape::resolve_shape;
pub use split::Pieces;

use crate::{PerAxis, Result, error};

/// The most axes that a tensor has.
pub const MAX_RANK: usize = 64;
/// The most elements that a tensor has: as many of the widest dtype as an `isize` can count in bytes.
pub const MAX_LEN: usize = isize::MAX as usize / 16;
/// The most axes held without an allocation. More would make every tensor slower to move.
const INLINE_RANK: usize = 4;
const CONTIGUOUS: usize = 1 << 8;

/// Which end of a shape varies fastest in memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// The last axis, as in C and NumPy.
    #[default]
    RowMajor,
    /// The first axis, as in Fortran.
    ColumnMajor,
}

/// A mapping from indices to positions in storage.
#[derive(Clone)]
pub struct Layout {
    /// Ones beyond the rank.
    shape: [usize; INLINE_RANK],
    strides: [isize; INLINE_RANK],
    /// The shape and strides, when the rank is above `INLINE_RANK`.
    spilled: Option<Arc<(Vec<usize>, Vec<isize>)>>,
    offset: usize,
    len: usize,
    /// The rank, and the `CONTIGUOUS` bit. As one word, it moves without a stall.
    form: usize,
}

impl Layout {
    /// The layout of a single element with no axes.
    pub const SCALAR: Layout = Layout {
        shape: [1; INLINE_RANK],
        strides: [0; INLINE_RANK],
        spilled: None,
        offset: 0,
        len: 1,
        form: CONTIGUOUS,
    };

    /// Elements packed in row-major order.
    ///
    /// # Errors
    ///
    /// The shape has too many axes or elements.
    #[inline(always)]
    pub fn contiguous(operation: &'static str, shape: &[usize]) -> Result<Layout> {
        if shape.len() > INLINE_RANK {
            return Layout::packed(operation, shape, 0..shape.len());
        }
        check_shape(operation, shape)?;
        // Fixed-size arrays stay in registers, which matters since nearly every result comes through here.
        let lengths: [usize; INLINE_RANK] = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1));
        let strides = std::array::from_fn(|axis| lengths[axis + 1..].iter().map(|&len| len.max(1) as isize).product());
        Ok(Layout {
            shape: lengths,
            strides,
            len: lengths.iter().product(),
            form: shape.len() | CONTIGUOUS,
            ..Layout::SCALAR
        })
    }

    /// Elements packed in `order`.
    pub fn in_order(operation: &'static str, shape: &[usize], order: Order) -> Result<Layout> {
        match order {
            Order::RowMajor => Layout::contiguous(operation, shape),
            Order::ColumnMajor => Layout::packed(operation, shape, (0..shape.len()).rev()),
        }
    }

    /// Elements packed with the axes in `order`, which is a permutation that lists the outermost first.
    #[inline]
    pub(crate) fn packed(
        operation: &'static str,
        shape: &[usize],
        order: impl DoubleEndedIterator<Item = usize>,
    ) -> Result<Layout> {
        check_shape(operation, shape)?;
        let mut strides = PerAxis::from_elem(0, shape.len());
        let mut step = 1;
        for axis in order.rev() {
            strides[axis] = step as isize;
            step *= shape[axis].max(1);
        }
        Ok(Layout::assemble(shape, &strides, 0))
    }

    /// Elements of `shape`, which has this rank, packed with the axes in this layout's order.
    #[inline]
    pub fn packed_alike(&self, operation: &'static str, shape: &[usize]) -> Result<Layout> {
        match self.is_contiguous() {
            true => Layout::contiguous(operation, shape),
            false => Layout::packed(operation, shape, self.axis_order().into_iter()),
        }
    }

    /// Any layout.
    ///
    /// # Errors
    ///
    /// The shape is too large, there is not one stride per axis, or an element would lie before position zero.
    pub fn new(operation: &'static str, shape: &[usize], strides: &[isize], offset: usize) -> Result<Layout> {
        check_shape(operation, shape)?;
        if strides.len() != shape.len() {
            return Err(error!(Shape, operation, "the shape {shape:?} needs one stride per axis, not {strides:?}"));
        }
        if shape.contains(&0) {
            return Layout::contiguous(operation, shape);
        }
        let (low, high) = reach(shape, strides);
        if offset as i128 + low < 0 || offset as i128 + high >= MAX_LEN as i128 {
            let problem = format!("the shape {shape:?} with strides {strides:?} at offset {offset} leaves its storage");
            return Err(error!(Shape, operation, "{problem}"));
        }
        // The stride of an axis with one element is never applied, so nothing has bounded it.
        let bounded =
            |(&len, &stride): (&usize, &isize)| if len == 1 && stride.unsigned_abs() > MAX_LEN { 0 } else { stride };
        Ok(Layout::assemble(shape, &shape.iter().zip(strides).map(bounded).collect::<PerAxis<_>>(), offset))
    }

    /// A layout whose lowest position is zero. Its offset tells how far that is before the element at index zero.
    pub fn spanning(operation: &'static str, shape: &[usize], strides: &[isize]) -> Result<Layout> {
        check_shape(operation, shape)?;
        let (low, _) = reach(shape, strides);
        Layout::new(operation, shape, strides, usize::try_from(-low).unwrap_or(usize::MAX))
    }

    /// Builds a layout that is known to meet the module's invariant.
    #[inline]
    fn assemble(shape: &[usize], strides: &[isize], offset: usize) -> Layout {
        let mut layout = Layout { offset, form: shape.len() | CONTIGUOUS, ..Layout::SCALAR };
        for (axis, (&len, &stride)) in shape.iter().zip(strides).enumerate().rev() {
            if len != 1 && stride != layout.len as isize {
                layout.form &= !CONTIGUOUS;
            }
            layout.len *= len;
            if axis < INLINE_RANK {
                (layout.shape[axis], layout.strides[axis]) = (len, stride);
            }
        }
        if layout.len == 0 {
            (layout.form, layout.offset) = (layout.form | CONTIGUOUS, 0);
        }
        if shape.len() > INLINE_RANK {
            layout.spilled = Some(Arc::new((shape.to_vec(), strides.to_vec())));
        }
        layout
    }

    /// Like `assemble`, from each axis's length and stride.
    fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>, offset: usize) -> Layout {
        let (mut shape, mut strides) = (PerAxis::new(), PerAxis::new());
        for (len, stride) in axes {
            shape.push(len);
            strides.push(stride);
        }
        Layout::assemble(&shape, &strides, offset)
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.spilled.as_ref().map_or_else(|| &self.shape[..self.rank().min(INLINE_RANK)], |axes| &axes.0)
    }

    /// The distance between neighbours along each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        self.spilled.as_ref().map_or_else(|| &self.strides[..self.rank().min(INLINE_RANK)], |axes| &axes.1)
    }

    /// Each axis's length and stride.
    #[inline]
    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// The position of the element at index zero.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        self.form & !CONTIGUOUS
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether both have the same shape.
    #[inline]
    pub fn same_shape(&self, other: &Layout) -> bool {
        self.rank() == other.rank()
            && self.shape == other.shape
            && (self.spilled.is_none() || self.shape() == other.shape())
    }

    /// Whether both have the same shape, and differ at most in where their elements start.
    #[inline(always)]
    pub fn same_arrangement(&self, other: &Layout) -> bool {
        self.same_shape(other) && ((self.is_contiguous() && other.is_contiguous()) || self.same_strides(other))
    }

    fn same_strides(&self, other: &Layout) -> bool {
        self.axes().zip(other.strides()).all(|((len, ours), &theirs)| len == 1 || ours == theirs)
    }

    /// Whether the elements are adjacent, in row-major order.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.form & CONTIGUOUS != 0
    }

    /// Whether the elements are adjacent in some order of the axes, each running in either direction.
    #[inline]
    pub fn is_packed(&self) -> bool {
        self.is_contiguous() || (!self.may_overlap() && self.end() - self.start() == self.len)
    }

    /// Whether two indices might share a position. A few exotic layouts that interleave without overlap count too.
    pub fn may_overlap(&self) -> bool {
        let mut extent = 1;
        !self.is_contiguous()
            && self.axis_order().iter().rev().any(|&axis| {
                let (len, step) = (self.shape()[axis], self.strides()[axis].unsigned_abs());
                let clashes = len > 1 && step < extent;
                extent += (len - 1) * step;
                clashes
            })
    }

    /// The lowest position of any element.
    pub fn start(&self) -> usize {
        (self.offset as i128 + reach(self.shape(), self.strides()).0) as usize
    }

    /// One past the highest position of any element: how many elements the storage must have.
    #[inline]
    pub fn end(&self) -> usize {
        if self.is_contiguous() {
            self.offset + self.len
        } else {
            self.axes().fold(self.offset + 1, |end, (len, stride)| end + (len - 1) * stride.max(0) as usize)
        }
    }

    /// How far out `axis` is: the size of its stride, or the greatest value if it only repeats elements.
    #[inline]
    pub(crate) fn step(&self, axis: usize) -> usize {
        match self.strides()[axis] {
            0 => usize::MAX,
            stride => stride.unsigned_abs(),
        }
    }

    /// The axes from outermost to innermost: those of stride zero, then by falling size of stride.
    pub fn axis_order(&self) -> PerAxis<usize> {
        let mut order: PerAxis<usize> = (0..self.rank()).collect();
        if !self.is_contiguous() {
            order.sort_by_key(|&axis| std::cmp::Reverse(self.step(axis)));
        }
        order
    }

    /// Every element's position, in row-major order of the indices.
    pub fn positions(&self) -> impl ExactSizeIterator<Item = usize> + use<> {
        let mut axes: PerAxis<_> = self.axes().rev().map(|(len, stride)| (0, len, stride)).collect();
        let mut next = self.offset as isize;
        (0..self.len).map(move |_| {
            let position = next as usize;
            for (index, len, stride) in &mut axes {
                *index += 1;
                next += *stride;
                if index < len {
                    break;
                }
                next -= *stride * std::mem::take(index) as isize;
            }
            position
        })
    }
}

/// Layouts are equal when they have one shape and put each index at the same position.
impl PartialEq for Layout {
    #[inline]
    fn eq(&self, other: &Layout) -> bool {
        self.offset == other.offset && self.same_arrangement(other)
    }
}

impl Eq for Layout {}

/// Covers the arrangement of the elements, and not where they start.
impl Hash for Layout {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.form.hash(state);
        for (len, stride) in self.axes() {
            len.hash(state);
            if !self.is_contiguous() && len != 1 {
                stride.hash(state);
            }
        }
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Layout");
        fields.field("shape", &self.shape()).field("strides", &self.strides()).field("offset", &self.offset).finish()
    }
}

/// Refuses a shape that is too large. Empty axes count as one, since any of them may later be reduced away.
#[inline]
fn check_shape(operation: &'static str, shape: &[usize]) -> Result<()> {
    if shape.len() > MAX_RANK {
        return Err(too_many_axes(operation, shape.len()));
    }
    match shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len.max(1))) {
        Some(count) if count <= MAX_LEN => Ok(()),
        _ => Err(error!(Shape, operation, "the shape {shape:?} has too many elements to address")),
    }
}

#[cold]
fn too_many_axes(operation: &'static str, rank: usize) -> crate::Error {
    error!(Shape, operation, "{rank} axes are more than the limit of {MAX_RANK}")
}

/// How far before and after the element at index zero the others lie.
fn reach(shape: &[usize], strides: &[isize]) -> (i128, i128) {
    if shape.contains(&0) {
        return (0, 0);
    }
    let spans = shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
    spans.fold((0, 0), |(low, high), span| (low + span.min(0), high + span.max(0)))
}
