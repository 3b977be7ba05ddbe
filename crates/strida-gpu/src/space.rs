//! What a launch works on: a box of indices, whose axes are in groups, and operands that are views of it.
//!
//! A shader counts through each group with one 32-bit index, and can bind only so much of a buffer. So a large box is cut
//! into *windows*, which are launched one after another.

use std::ops::Range;

use smallvec::SmallVec;
use strida_core::PerAxis;

use crate::view::{Origin, View};

/// The most indices in one group of a window.
const MAX_GROUP: usize = 1 << 30;
/// What a cut is made at a multiple of, where it can be, so that narrow elements keep their place in a word.
const GRAIN: usize = 256;

/// What a kernel does with an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Read,
    Write,
    /// It changes elements that other invocations change too.
    Atomic,
}

#[derive(Clone)]
pub(crate) struct Operand {
    pub(crate) view: View,
    pub(crate) role: Role,
    /// The adjacent elements that an index gives access to. A table, which a kernel reads where it likes, has many.
    pub(crate) extent: usize,
}

impl View {
    pub(crate) fn read(&self) -> Operand {
        Operand { view: self.clone(), role: Role::Read, extent: 1 }
    }

    pub(crate) fn written(&self) -> Operand {
        Operand { role: Role::Write, ..self.read() }
    }

    /// The `positions` of this view's block, as one table for all indices.
    pub(crate) fn table(&self, positions: Range<usize>, role: Role) -> Operand {
        let view = View { offset: positions.start, ..self.arranged(&[], |_| None) };
        Operand { view, role, extent: positions.len() }
    }
}

#[derive(Clone)]
pub(crate) struct Space {
    pub(crate) shape: PerAxis<usize>,
    /// The axes of each group, outermost first.
    pub(crate) groups: SmallVec<[PerAxis<usize>; 5]>,
    /// Each has the shape of the space.
    pub(crate) operands: Vec<Operand>,
}

impl Space {
    /// The `operands` broadcast to `shape`.
    pub(crate) fn new(
        shape: &[usize],
        groups: impl IntoIterator<Item = PerAxis<usize>>,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Space {
        let spread = |operand: Operand| Operand { view: operand.view.broadcast_to(shape), ..operand };
        let operands = operands.into_iter().map(spread).collect();
        Space { shape: shape.into(), groups: groups.into_iter().collect(), operands }
    }

    /// The indices in `group`.
    pub(crate) fn len(&self, group: usize) -> usize {
        self.points(group..group + 1)
    }

    pub(crate) fn points(&self, groups: Range<usize>) -> usize {
        self.axes(groups).fold(1, |points, axis| points.saturating_mul(self.shape[axis]))
    }

    fn axes(&self, groups: Range<usize>) -> impl DoubleEndedIterator<Item = usize> {
        self.groups[groups].iter().flatten().copied().filter(|&axis| self.shape[axis] > 1)
    }

    /// The smallest step that `operand` takes along an axis of `group`, or the greatest value if it takes none.
    pub(crate) fn least_step(&self, operand: usize, group: usize) -> usize {
        let steps = self.axes(group..group + 1).map(|axis| self.operands[operand].view.strides[axis].unsigned_abs());
        steps.filter(|&step| step > 0).min().unwrap_or(usize::MAX)
    }

    /// The length of each axis of `group` and an axis with its strides, innermost first, once neighbours that step alike
    /// in every operand have been merged.
    pub(crate) fn merged(&self, group: usize) -> PerAxis<(usize, usize)> {
        let mut merged = PerAxis::<(usize, usize)>::new();
        for axis in self.axes(group..group + 1).rev() {
            let continues = |len: usize, inner: usize| {
                let mut strides = self.operands.iter().map(|operand| &operand.view.strides);
                strides.all(|strides| strides[inner].checked_mul(len as isize) == Some(strides[axis]))
            };
            match merged.last_mut() {
                Some((len, inner)) if continues(*len, *inner) => *len *= self.shape[axis],
                _ => merged.push((self.shape[axis], axis)),
            }
        }
        merged
    }

    /// Whether `groups` alone stay within `bytes` of every operand, and can be counted through.
    pub(crate) fn fits(&self, groups: Range<usize>, bytes: usize) -> bool {
        self.too_wide(groups.clone(), bytes).is_none() && groups.into_iter().all(|group| self.len(group) <= MAX_GROUP)
    }

    /// An operand that reaches over more than `bytes` along the axes of `groups`.
    fn too_wide(&self, groups: Range<usize>, bytes: usize) -> Option<&View> {
        let is_too_wide = |Operand { view, extent, .. }: &&Operand| {
            let reach = self.axes(groups.clone()).map(|axis| self.reach(view, axis)).sum::<usize>() + extent;
            reach > if let Origin::Counter = view.origin { 2 * MAX_GROUP } else { bytes / view.dtype.size() }
        };
        self.operands.iter().find(is_too_wide).map(|operand| &operand.view)
    }

    fn reach(&self, view: &View, axis: usize) -> usize {
        (self.shape[axis] - 1) * view.strides[axis].unsigned_abs()
    }

    /// Parts in which the groups that `count` fit in `bytes`, and have at most `points` indices together if that is possible.
    ///
    /// Only the groups in `cut` are cut, so the others that count must fit by themselves.
    pub(crate) fn cut(self, cut: Range<usize>, count: Range<usize>, bytes: usize, points: usize) -> Vec<Space> {
        let (mut parts, mut left) = (Vec::new(), vec![self]);
        while let Some(space) = left.pop() {
            let longest = |groups| space.axes(groups).rev().max_by_key(|&axis| space.shape[axis]);
            let axis = match space.too_wide(count.clone(), bytes) {
                Some(view) => {
                    let widest = space.axes(cut.clone()).max_by_key(|&axis| space.reach(view, axis));
                    Some(widest.expect("the groups that are not cut fit"))
                }
                None => match cut.clone().find(|&group| space.len(group) > MAX_GROUP) {
                    Some(group) => longest(group..group + 1),
                    None => longest(cut.clone()).filter(|_| space.points(count.clone()) > points),
                },
            };
            let Some(axis) = axis else {
                parts.push(space);
                continue;
            };
            let len = space.shape[axis];
            let half = if len > 4 * GRAIN { (len / 2).next_multiple_of(GRAIN) } else { len / 2 };
            left.extend([space.clone().narrow(axis, half, len - half), space.narrow(axis, 0, half)]);
        }
        parts
    }

    /// The `len` indices from `start` along `axis`.
    pub(crate) fn narrow(mut self, axis: usize, start: usize, len: usize) -> Space {
        self.shape[axis] = len;
        self.operands.iter_mut().for_each(|operand| operand.view = operand.view.clone().narrow(axis, start, len));
        self
    }

    /// Adds a last axis to the shape and to `group`, along which every operand repeats.
    pub(crate) fn push_axis(&mut self, group: usize, len: usize) {
        self.groups[group].push(self.shape.len());
        self.shape.push(len);
        self.operands.iter_mut().for_each(|operand| operand.view = operand.view.clone().with_axis(len, 0));
    }
}
