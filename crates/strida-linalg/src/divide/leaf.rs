//! Small blocks, by the implicit QR iteration with Wilkinson's shift, which takes less time than their merges would.

use strida_simd::dispatch;

use super::{Kind, Node};
use crate::kernel;
use crate::scalar::Real;
use crate::view::MatMut;

/// The most columns in a leaf. More spare merges, and take longer for each column.
pub(super) const LEAF: usize = 16;
/// The sweeps for each value, on average, before the leaf is given up. About two are usual.
const MAX_SWEEPS: usize = 6;

/// Orthonormal vectors, which start as the identity.
#[repr(align(64))]
struct Basis([[f64; LEAF]; LEAF]);

/// A block that is scaled to about 1.
struct Leaf {
    diagonal: [f64; LEAF],
    beside: [f64; LEAF],
    left: Basis,
    right: Basis,
}

impl<R: Real> Node<'_, R> {
    /// Solves a block of up to [`LEAF`] columns. It changes nothing and says no if the iteration stalls, as it can on a
    /// singular bidiagonal block.
    pub(super) fn solve_leaf(&mut self) -> bool {
        let (n, columns) = (self.values.len(), self.right.columns());
        let beside = &self.beside[..columns - 1];
        let unit = kernel::largest_part(self.values).max(kernel::largest_part(beside)).unit_scale();
        let mut leaf = Leaf { diagonal: [0.0; LEAF], beside: [0.0; LEAF], left: Basis::new(), right: Basis::new() };
        leaf.diagonal.iter_mut().zip(&*self.values).for_each(|(to, from)| *to = from * unit);
        leaf.beside.iter_mut().zip(beside).for_each(|(to, from)| *to = from * unit);
        if !leaf.iterate(self.kind, n, R::epsilon().wide() / 2.0) {
            return false;
        }
        for (j, value) in self.values.iter_mut().enumerate() {
            *value = leaf.diagonal[j] / unit;
            if self.kind == Kind::Bidiagonal && value.is_sign_negative() {
                (*value, leaf.left.0[j]) = (-*value, leaf.left.0[j].map(|x| -x));
            }
        }
        leaf.right.store(self.right.as_mut(), self.first_row);
        if let Some(left) = &mut self.left {
            leaf.left.store(left.as_mut(), self.first_row);
        }
        true
    }
}

impl Basis {
    fn new() -> Basis {
        let mut identity = Basis([[0.0; LEAF]; LEAF]);
        (0..LEAF).for_each(|j| identity.0[j][j] = 1.0);
        identity
    }

    #[inline(always)]
    fn rotate(&mut self, one: usize, other: usize, c: f64, s: f64) {
        let [x, y] = self.0.get_disjoint_mut([one, other]).expect("a rotation is of two vectors");
        for (x, y) in x.iter_mut().zip(y) {
            (*x, *y) = (c * *x + s * *y, c * *y - s * *x);
        }
    }

    /// Writes a node's columns from `first_row` on, or else their first and last elements.
    fn store<R: Real>(&self, mut to: MatMut<'_, R>, first_row: Option<usize>) {
        let n = to.columns();
        for (j, from) in self.0[..n].iter().enumerate() {
            let ends = [from[0], from[n - 1]];
            let (first, from) = first_row.map_or((0, &ends[..]), |first| (first, &from[..n]));
            to.column_mut(j)[first..].iter_mut().zip(from).for_each(|(to, &from)| *to = R::of(from));
        }
    }
}

/// The cosine and sine that rotate `(x, y)` onto the first axis, and its length.
#[inline(always)]
fn rotation(x: f64, y: f64) -> (f64, f64, f64) {
    let square = x * x + y * y;
    if !square.is_safe_square() {
        return (1.0, 0.0, x);
    }
    let length = square.sqrt();
    (x / length, y / length, length)
}

/// The eigenvalue nearer to `d` of the symmetric matrix with the rows `a b` and `b d`.
#[inline(always)]
fn shift(a: f64, b: f64, d: f64) -> f64 {
    let half = (a - d) / 2.0;
    let far = half + (half * half + b * b).sqrt().copysign(half);
    if far == 0.0 { d } else { d - b * b / far }
}

impl Leaf {
    /// Brings all that is beside the diagonal within `tolerance` of zero, and says whether it could.
    #[inline(never)]
    fn iterate(&mut self, kind: Kind, n: usize, tolerance: f64) -> bool {
        dispatch!(_simd => {
            self.clear_last_column(n);
            let mut last = n - 1;
            for _ in 0..=MAX_SWEEPS * n {
                while last > 0 && self.beside[last - 1].abs() <= tolerance {
                    last -= 1;
                }
                if last == 0 {
                    return true;
                }
                let first = self.beside[..last].iter().rposition(|link| link.abs() <= tolerance).map_or(0, |at| at + 1);
                match kind {
                    Kind::Tridiagonal => self.sweep_tridiagonal(first, last),
                    Kind::Bidiagonal => self.sweep_bidiagonal(first, last),
                }
            }
            false
        })
    }

    /// Rotates column `n` into the others, if a bidiagonal block has one.
    #[inline(always)]
    fn clear_last_column(&mut self, n: usize) {
        let mut bulge = std::mem::take(&mut self.beside[n - 1]);
        for i in (0..n).rev() {
            if bulge == 0.0 {
                return;
            }
            let (c, s, length) = rotation(self.diagonal[i], bulge);
            self.diagonal[i] = length;
            self.right.rotate(i, n, c, s);
            if i > 0 {
                (bulge, self.beside[i - 1]) = (-s * self.beside[i - 1], c * self.beside[i - 1]);
            }
        }
    }

    #[inline(always)]
    fn sweep_tridiagonal(&mut self, first: usize, last: usize) {
        let Leaf { diagonal: d, beside: e, right, .. } = self;
        let (mut x, mut bulge) = (d[first] - shift(d[last - 1], e[last - 1], d[last]), e[first]);
        for k in first..last {
            let (c, s, length) = rotation(x, bulge);
            if k > first {
                e[k - 1] = length;
            }
            let turn = s * (d[k + 1] - d[k]) + c * (2.0 * e[k]);
            (d[k], d[k + 1], x) = (d[k] + s * turn, d[k + 1] - s * turn, c * turn - e[k]);
            (bulge, e[k + 1]) = (s * e[k + 1], c * e[k + 1]);
            right.rotate(k, k + 1, c, s);
        }
        e[last - 1] = x;
    }

    #[inline(always)]
    fn sweep_bidiagonal(&mut self, first: usize, last: usize) {
        let Leaf { diagonal: d, beside: e, left, right } = self;
        let (above, corner, link) = (if last > first + 1 { e[last - 2] } else { 0.0 }, d[last - 1], e[last - 1]);
        let shift = shift(corner * corner + above * above, corner * link, d[last] * d[last] + link * link);
        let (mut x, mut bulge) = (d[first] * d[first] - shift, d[first] * e[first]);
        for k in first..last {
            let (c, s, length) = rotation(x, bulge);
            if k > first {
                e[k - 1] = length;
            }
            right.rotate(k, k + 1, c, s);
            let (link, next) = (c * e[k] - s * d[k], c * d[k + 1]);
            let (c, s, length) = rotation(c * d[k] + s * e[k], s * d[k + 1]);
            left.rotate(k, k + 1, c, s);
            (d[k], d[k + 1], x) = (length, c * next - s * link, c * link + s * next);
            (bulge, e[k + 1]) = (s * e[k + 1], c * e[k + 1]);
        }
        e[last - 1] = x;
    }
}
