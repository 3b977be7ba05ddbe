//! A contraction of two operands in normal form: its axes, each with a stride in both operands and in the result.

use std::cmp::Reverse;

use smallvec::SmallVec;
use strida_core::op::Contract;
use strida_core::{DType, Layout, Spec};

/// The places of the operands and the result in [`Index::strides`].
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const OUT: usize = 2;

/// The side of a matrix product that an axis belongs to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    Batch,
    Rows,
    Columns,
    Depth,
}

impl Role {
    pub(super) const ALL: [Role; 4] = [Role::Batch, Role::Rows, Role::Columns, Role::Depth];

    /// The rows and the columns of an operand's matrices.
    pub(super) const fn sides(operand: usize) -> [Role; 2] {
        match operand {
            A => [Role::Rows, Role::Depth],
            B => [Role::Depth, Role::Columns],
            _ => [Role::Rows, Role::Columns],
        }
    }
}

/// One axis, with strides in elements.
#[derive(Clone, Copy, Debug)]
pub(super) struct Index {
    pub(super) len: usize,
    pub(super) strides: [isize; 3],
}

impl Index {
    pub(super) const UNIT: Index = Index { len: 1, strides: [0; 3] };

    /// This follows from the strides, so an axis along which an operand is broadcast is not a batch.
    pub(super) fn role(&self) -> Role {
        match self.strides {
            [_, _, 0] => Role::Depth,
            [_, 0, _] => Role::Rows,
            [0, _, _] => Role::Columns,
            _ => Role::Batch,
        }
    }

    /// How far an operand steps along this axis. One that does not counts as stepping furthest.
    pub(super) fn step(&self, operand: usize) -> usize {
        self.strides[operand].unsigned_abs().wrapping_sub(1).saturating_add(1)
    }
}

pub(super) type Indices = SmallVec<[Index; 4]>;

/// No axis has one element, and no two neighbours could be one.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub(super) dtype: DType,
    /// The axes of the result, outermost first.
    pub(super) kept: Indices,
    /// The summed axes, outermost first in the larger operand.
    pub(super) summed: Indices,
}

impl Problem {
    pub(super) fn of_matmul(a: Spec<'_>, b: Spec<'_>, result: &Layout) -> Problem {
        let (mut left, mut right) = (a.layout.axes().rev(), b.layout.axes().rev());
        let (k, k_in_a) = left.next().expect("a has an axis");
        // A vector has no axis in the result.
        let (m, n) = (left.next(), if b.layout.rank() > 1 { right.next() } else { None });
        let (_, k_in_b) = right.next().expect("b has an axis");
        let stride = |axis: Option<(usize, isize)>| axis.filter(|&(len, _)| len != 1).map_or(0, |(_, stride)| stride);
        let sides = n.map(|_| [0, stride(n)]).into_iter().chain(m.map(|_| [stride(m), 0]));
        let batch = std::iter::repeat_with(|| [stride(left.next()), stride(right.next())]);
        let mut kept: SmallVec<[_; 4]> = sides.chain(batch).take(result.rank()).collect();
        kept.reverse();
        Problem::new(a.dtype, result, kept, [Index { len: k, strides: [k_in_a, k_in_b, 0] }])
    }

    pub(super) fn of_contraction(op: Contract<'_>, a: Spec<'_>, b: Spec<'_>, result: &Layout) -> Problem {
        let strides = |label| {
            let axes = op.axes(label);
            [(a, axes[A]), (b, axes[B])].map(|(x, axis)| axis.map_or(0, |axis| x.layout.strides()[axis]))
        };
        let summed = op.operands[A].iter().zip(a.layout.shape()).filter(|(label, _)| !op.result.contains(label));
        let summed = summed.map(|(&label, &len)| Index { len, strides: [strides(label)[A], strides(label)[B], 0] });
        Problem::new(a.dtype, result, op.result.iter().map(|&label| strides(label)), summed)
    }

    /// `kept` has the operands' strides along each axis of the `result`, which is row-major and not empty.
    fn new(
        dtype: DType,
        result: &Layout,
        kept: impl IntoIterator<Item = [isize; 2]>,
        summed: impl IntoIterator<Item = Index>,
    ) -> Problem {
        let kept = result.axes().zip(kept).map(|((len, out), [a, b])| Index { len, strides: [a, b, out] });
        let mut problem = Problem { dtype, kept: merged(kept), summed: summed.into_iter().collect() };
        let lead = problem.larger(A, B);
        problem.summed.sort_by_key(|index| Reverse(index.step(lead)));
        problem.summed = merged(problem.summed.iter().copied());
        problem
    }

    /// The same contraction, with the operands in each other's places.
    pub(super) fn swapped(mut self) -> Problem {
        self.kept.iter_mut().chain(&mut self.summed).for_each(|index| index.strides.swap(A, B));
        self
    }

    pub(super) fn indices(&self) -> impl Iterator<Item = Index> + Clone {
        self.kept.iter().chain(&self.summed).copied()
    }

    /// The length of one side of the matrix product.
    pub(super) fn len(&self, role: Role) -> usize {
        self.indices().filter(|index| index.role() == role).fold(1, |len, index| len.saturating_mul(index.len))
    }

    /// Of two operands, the one with more elements.
    pub(super) fn larger(&self, first: usize, second: usize) -> usize {
        let len = |operand: usize| {
            let own = self.indices().filter(|index| index.strides[operand] != 0);
            own.fold(1usize, |len, index| len.saturating_mul(index.len))
        };
        if len(second) > len(first) { second } else { first }
    }

    /// The role of the axis along which an operand is densest, if it has any.
    pub(super) fn densest(&self, operand: usize) -> Option<Role> {
        let own = self.indices().filter(|index| index.strides[operand] != 0);
        own.min_by_key(|index| index.step(operand)).map(|index| index.role())
    }
}

/// The fewest axes that visit the same positions in the same order.
fn merged(indices: impl Iterator<Item = Index>) -> Indices {
    let mut merged = Indices::new();
    for index in indices.filter(|index| index.len != 1) {
        match merged.last_mut() {
            Some(outer) if outer.strides == index.strides.map(|stride| stride.wrapping_mul(index.len as isize)) => {
                *outer = Index { len: outer.len * index.len, ..index };
            }
            _ => merged.push(index),
        }
    }
    merged
}
