//! 2 × 2 matrices: the blocks on the diagonal, and pairs of shifts, which are held as a matrix that has those
//! eigenvalues.

use num_traits::{Float, Zero};

use super::{Cx, tiny};
use crate::scalar::{Real, Scalar};
use crate::view::MatRef;

/// The matrix with the rows `a b` and `c d`.
#[derive(Clone, Copy)]
pub(super) struct Block<T> {
    a: T,
    b: T,
    pub(super) c: T,
    d: T,
}

impl<T: Scalar> Block<T> {
    /// The block of `h` that starts at row and column `first`.
    pub(super) fn at(h: MatRef<'_, T>, first: usize) -> Self {
        let next = first + 1;
        Block { a: h[(first, first)], b: h[(first, next)], c: h[(next, first)], d: h[(next, next)] }
    }

    /// The block of a Schur form that row `j` is in, if any, and where it starts. `h` has a spare row and column.
    pub(super) fn around(h: MatRef<'_, T>, j: usize) -> Option<(usize, Self)> {
        (j.saturating_sub(1)..=j)
            .find(|&first| !h[(first + 1, first)].is_zero())
            .map(|first| (first, Block::at(h, first)))
    }

    pub(super) fn diagonal(a: T, d: T) -> Self {
        Block { a, b: T::zero(), c: T::zero(), d }
    }

    /// Shifts that have nothing to do with the matrix but its scale, for when the usual ones go round in a cycle. They
    /// differ with each `attempt`.
    pub(super) fn exceptional(h: MatRef<'_, T>, row: usize, attempt: usize) -> Self {
        let size = T::real(h[(row, row - 1)].size() + h[(row - 1, row - 2)].size());
        let (sin, cos) = (attempt as f64).sin_cos();
        let (centre, spread) = (h[(row, row)] + size.scale(Real::of(0.75 * cos)), size.scale(Real::of(0.75 * sin)));
        Block { a: centre, b: -spread, c: spread, d: centre }
    }

    /// The `z` for which `d + z` is the eigenvalue further from `d`, and `(z, c)` its eigenvector. Of a conjugate pair,
    /// it is the one above the real axis.
    pub(super) fn far_offset(self) -> Cx<T> {
        let half = (self.a - self.d).scale(Real::of(0.5));
        let unit = half.size().max(self.b.size().sqrt() * self.c.size().sqrt()).unit_scale();
        let (half, b, c) = (half.scale(unit), self.b.scale(unit), self.c.scale(unit));
        let square = if self.b.is_zero() || self.c.is_zero() { half * half } else { half * half + b * c };
        let (half, root) = (half.cast::<Cx<T>>(), square_root(square));
        let offset = if (half.conj() * root).re() < T::Re::zero() { half - root } else { half + root };
        offset.scale(unit.recip())
    }

    pub(super) fn upper_eigenvalue(self) -> Cx<T> {
        self.d.cast::<Cx<T>>() + self.far_offset()
    }

    /// The [`Block::far_offset`], and the further and nearer eigenvalues, unless those are complex and `T` is not.
    pub(super) fn split(self) -> Option<(T, [T; 2])> {
        let z = Some(self.far_offset()).filter(|z| T::IS_COMPLEX || z.im().is_zero())?.cast::<T>();
        Some((z, [self.d + z, if z.is_zero() { self.d } else { self.d - self.b.over(z) * self.c }]))
    }

    /// Whether dropping `c` moves the eigenvalue near `d` by only a rounding error of its own size. Waiting for that
    /// keeps the small eigenvalues of a graded matrix accurate (Ahues and Tisseur, 1997).
    pub(super) fn keeps_corner(self) -> bool {
        let [b, c, d, gap] = [self.b, self.c, self.d, self.a - self.d].map(|x| x.size());
        let unit = (b.max(c) + d.max(gap)).unit_scale();
        b.min(c) * (b.max(c) * unit) <= tiny::<T::Re>().max(T::Re::epsilon() * d.min(gap) * (d.max(gap) * unit))
    }

    /// Francis's shifts, for a matrix that ends in this block: the eigenvalue nearer to the corner twice, if `T` can
    /// hold it.
    pub(super) fn shifts(self) -> Self {
        self.split().map_or(self, |(_, [_, near])| Block::diagonal(near, near))
    }

    /// A multiple of the first column of `(h - λ₁)(h - λ₂)`, for the part of `h` that starts at `first`.
    pub(super) fn first_column(self, h: MatRef<'_, T>, first: usize) -> [T; 3] {
        let (top, below) = (Block::at(h, first), h[(first + 2, first + 1)]);
        let (from_a, from_d) = (top.a - self.a, top.a - self.d);
        let unit = (from_d.size() + self.c.size() + top.c.size()).unit_scale();
        let link = top.c.scale(unit);
        let head = from_a * from_d.scale(unit) - self.b * self.c.scale(unit) + top.b * link;
        [head, link * (from_a + (top.d - self.d)), link * below]
    }
}

/// A square root of a number whose size is at most about 1. For a real `T` it has no negative part.
fn square_root<T: Scalar>(x: T) -> Cx<T> {
    let modulus = if T::IS_COMPLEX { x.re().hypot(x.im()) } else { x.size() };
    let large = ((modulus + x.re().size()) * T::Re::of(0.5)).sqrt();
    let small = if x.im().is_zero() { x.im() } else { x.im() / (large + large) };
    if x.re() >= T::Re::zero() { Scalar::new(large, small) } else { Scalar::new(small, large) }
}
