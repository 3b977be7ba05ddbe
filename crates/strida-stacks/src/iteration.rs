//! What the QR iterations on tridiagonal and bidiagonal matrices share.
//!
//! Each lane sweeps its own last unreduced block, so it takes exactly the steps that it would take alone. A lane that is
//! outside its block keeps its band by a mask, and its vectors by a rotation through no angle. That can change only the
//! sign of a zero, which [`sort`] takes away.

use crate::Refusal;
use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Line, Matrix};
use crate::number::Number;
use crate::pivot::{Exchanges, largest};
use crate::program::{Refused, refuse};

/// The most sweeps for each row before a matrix is refused. Two or three are usual.
const SWEEPS_PER_ROW: usize = 30;

/// A diagonal and the one beside it, of a matrix that [`normalize`](crate::scaling::normalize) has scaled.
pub(crate) struct Band<'a, W: Width> {
    pub(crate) d: Line<'a, Real<W>>,
    /// Only as far as the last element that is not zero in some lane.
    pub(crate) e: Line<'a, Real<W>>,
    sweeps_left: usize,
}

/// Each lane's last block with no zero beside its diagonal. In a lane that has none, only `contains` means anything.
pub(crate) struct Block<W: Width> {
    /// The first and last places in `e`.
    first: Real<W>,
    last: Real<W>,
    /// The first element of the diagonal.
    pub(crate) top: Real<W>,
    /// The last two elements of the diagonal, and between them the one beside it.
    pub(crate) bottom: [Real<W>; 3],
    /// The least magnitude on the diagonal, and the greatest anywhere.
    pub(crate) least: Real<W>,
    pub(crate) greatest: Real<W>,
}

impl<'a, W: Width> Band<'a, W> {
    /// The band whose diagonals are the rows of `rows`.
    #[inline(always)]
    pub(crate) fn new(rows: Matrix<'a, Real<W>>) -> Self {
        let d = rows.row(0);
        Band { d, e: rows.row(1).take(d.len() - 1), sweeps_left: SWEEPS_PER_ROW * d.len() }
    }

    /// Zeroes the negligible elements of `e`, and gives the blocks to sweep next, unless every lane has converged.
    #[inline(always)]
    pub(crate) fn next_block(&mut self) -> Result<Option<Block<W>>, Refused> {
        let (zero, nowhere) = (Real::zero(), Real::splat(-1.0));
        let mut block = Block { first: zero, last: nowhere, top: zero, bottom: [zero; 3], least: zero, greatest: zero };
        let (mut was_live, mut index, mut end) = (Mask::splat(false), zero, 0);
        for k in 0..self.e.len() {
            let (d, e, next) = (self.d.at(k), self.e.at(k), self.d.at(k + 1));
            // The second term keeps the square of whatever is left from underflowing.
            let live = (d.abs() + next.abs()).mul_add(Real::splat(W::EPSILON), Real::splat(W::MIN_ROOT)).below(e.abs());
            self.e.set(k, live.select(e, zero));
            let (starts, [a, b, c]) = (live & !was_live, block.bottom);
            let (least, greatest) = (starts.select(d.abs(), block.least), starts.select(d.abs(), block.greatest));
            block = Block {
                first: starts.select(index, block.first),
                last: live.select(index, block.last),
                top: starts.select(d, block.top),
                bottom: [live.select(d, a), live.select(e, b), live.select(next, c)],
                least: live.select(least.min(next.abs()), least),
                greatest: live.select(greatest.max(next.abs().max(e.abs())), greatest),
            };
            end = if live.any() { k + 1 } else { end };
            (was_live, index) = (live, index + Real::one());
        }
        self.e = self.e.take(end);
        if self.sweeps_left == 0 {
            refuse(nowhere.below(block.last), Refusal::NoConvergence)?;
        }
        self.sweeps_left = self.sweeps_left.saturating_sub(1);
        Ok((end > 0).then_some(block))
    }
}

impl<W: Width> Block<W> {
    /// The lanes whose block holds place `k` of `e`.
    #[inline(always)]
    pub(crate) fn contains(&self, k: usize) -> Mask<W> {
        self.first.at_most(Real::index(k)) & Real::index(k).at_most(self.last)
    }
}

/// A plane rotation.
#[derive(Clone, Copy)]
pub(crate) struct Rotation<W: Width> {
    pub(crate) cos: Real<W>,
    pub(crate) sin: Real<W>,
}

impl<W: Width> Rotation<W> {
    /// The rotation that takes `(x, y)` to `(r, 0)` in `lanes`, and does nothing in the rest; and that `r`. In those
    /// lanes the sum of the squares is a normal number.
    #[inline(always)]
    pub(crate) fn zeroing(x: Real<W>, y: Real<W>, lanes: Mask<W>) -> (Self, Real<W>) {
        let r = x.add_square_to(y * y).sqrt();
        (Rotation { cos: lanes.select(x / r, Real::one()), sin: lanes.select(y / r, Real::zero()) }, r)
    }

    #[inline(always)]
    pub(crate) fn turn(self, x: Real<W>, y: Real<W>) -> (Real<W>, Real<W>) {
        ((self.sin * y).add_product(self.cos, x), (self.cos * y).sub_product(self.sin, x))
    }

    /// Turns rows `k` and `k + 1`.
    #[inline(always)]
    pub(crate) fn turn_rows(self, vectors: Matrix<Real<W>>, k: usize) {
        for (x, y) in vectors.row(k).pairs(vectors.row(k + 1)) {
            let turned = self.turn(x.get(), y.get());
            x.set(turned.0);
            y.set(turned.1);
        }
    }
}

/// Puts `values` in descending order, with the rows of each of `vectors`, and makes those rows' zeros positive.
#[inline(always)]
pub(crate) fn sort<W: Width>(values: Line<Real<W>>, vectors: &[Matrix<Real<W>>]) {
    for k in 0..values.len() {
        let (chosen, _) = largest(values.skip(k), Real::re);
        for (place, lanes) in Exchanges::new(chosen, values.len() - k) {
            let row = k + place;
            let (displaced, chosen) = (values.at(k), values.at(row));
            values.set(k, lanes.select(chosen, displaced));
            values.set(row, lanes.select(displaced, chosen));
            for vectors in vectors {
                vectors.swap_rows(lanes, k, row);
            }
        }
        for vectors in vectors {
            for x in vectors.row(k).cells() {
                x.set(x.get() + Real::zero());
            }
        }
    }
}
