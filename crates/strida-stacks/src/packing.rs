//! When every lane holds the same matrix, its columns can go in the lanes instead, for work that treats them all alike.
//! Each element meets the same arithmetic either way.

use crate::lanes::{Real, Width};
use crate::matrix::Matrix;
use crate::number::Number;

/// Moves each row of `a`, whose lanes are all equal, into the lanes of its first elements, and gives those.
#[inline(never)]
pub(crate) fn pack<W: Width, T: Number<W>>(a: Matrix<T>) -> Matrix<T> {
    W::enter(
        #[inline(always)]
        || {
            for i in 0..a.rows() {
                let (row, mut packed) = (a.row(i), T::zero());
                for j in 0..row.len() {
                    packed = packed.unless(Real::lane_numbers().equals(Real::index(j % W::LANES)), row.at(j));
                    row.set(j / W::LANES, packed);
                }
            }
        },
    );
    a.left(a.columns().div_ceil(W::LANES))
}

/// Undoes [`pack`].
#[inline(never)]
pub(crate) fn unpack<W: Width, T: Number<W>>(a: Matrix<T>) {
    W::enter(
        #[inline(always)]
        || {
            for i in 0..a.rows() {
                let row = a.row(i);
                for j in (0..row.len()).rev() {
                    row.set(j, row.at(j / W::LANES).lane(j % W::LANES));
                }
            }
        },
    );
}
