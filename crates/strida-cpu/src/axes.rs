//! The axes of a loop nest, each with every operand's stride along it. Lists of axes run from outermost to innermost.

use smallvec::SmallVec;
use strida_core::Layout;

#[derive(Clone, Debug)]
pub(crate) struct Axis {
    pub(crate) len: usize,
    /// In elements, one for each operand.
    pub(crate) strides: SmallVec<[isize; 8]>,
}

pub(crate) type Axes = SmallVec<[Axis; 4]>;

impl Axis {
    /// Axis `axis` of `shape`, which the `operands` broadcast to.
    pub(crate) fn of<'a>(shape: &[usize], axis: usize, operands: impl Iterator<Item = &'a Layout>) -> Axis {
        Axis { len: shape[axis], strides: operands.map(|layout| layout.broadcast_stride(axis, shape.len())).collect() }
    }

    /// An axis of one element, to stand where a loop is expected.
    pub(crate) fn unit(operands: usize) -> Axis {
        Axis { len: 1, strides: SmallVec::from_elem(0, operands) }
    }

    /// Whether every operand steps evenly through this axis and then `inner`, as if they were one.
    pub(crate) fn continues(&self, inner: &Axis) -> bool {
        self.strides.iter().zip(&inner.strides).all(|(&outer, &step)| outer == step * inner.len as isize)
    }
}

/// The fewest axes that visit the same positions in the same order.
pub(crate) fn merge(axes: impl Iterator<Item = Axis>) -> Axes {
    let mut merged = Axes::new();
    for axis in axes.filter(|axis| axis.len != 1) {
        match merged.last_mut() {
            Some(outer) if outer.continues(&axis) => *outer = Axis { len: outer.len * axis.len, strides: axis.strides },
            _ => merged.push(axis),
        }
    }
    merged
}

/// The number of elements that `axes` span.
pub(crate) fn volume(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.len).product()
}

/// Takes the lowest digit, of base `base`, off `number`.
#[inline]
pub(crate) fn take_digit(number: &mut usize, base: usize) -> usize {
    // The outermost digit is whole already, and a division is slow.
    if *number < base {
        return std::mem::take(number);
    }
    let digit = *number % base;
    *number /= base;
    digit
}

/// How many elements from its origin `operand` is at the `number`th index of `axes`.
pub(crate) fn offset(axes: &[Axis], operand: usize, mut number: usize) -> isize {
    axes.iter().rev().map(|axis| take_digit(&mut number, axis.len) as isize * axis.strides[operand]).sum()
}
