//! Reflectors `H = I - τ v vᴴ`, with LAPACK's conventions: `v` starts with a 1 that is not stored, `Hᴴ x` is real and
//! has the opposite sign to the real part of `x`'s first element, and `H = I` where `x` is real and has that form already.

use crate::lanes::{Real, Width};
use crate::matrix::{Line, Matrix};
use crate::number::Number;

/// Finds the reflector that zeroes all of `x` but its first element. Leaves that element, then the rest of `v`, in `x`,
/// and gives τ.
#[inline(always)]
pub(crate) fn reflector<W: Width, T: Number<W>>(x: Line<T>) -> T {
    let (head, tail) = (x.at(0), x.skip(1));
    let mut peak = head.im().abs();
    for x in tail.cells() {
        peak = peak.max(x.get().peak());
    }
    // A column may be any size, whatever the size of its matrix, so each is scaled before it is squared.
    let (undo, scale) = peak.max(head.re().abs()).binade();
    let alpha = head.times(scale);
    let mut squares = alpha.im() * alpha.im();
    for x in tail.cells() {
        squares = x.get().times(scale).add_square_to(squares);
    }
    // The squares may underflow, and the peak may lose a NaN.
    let is_done = (peak + squares).is_zero();
    let beta = -alpha.re().add_square_to(squares).sqrt().copysign(alpha.re());
    let gap = (alpha - T::real(beta)).unless(is_done, T::one());
    let reciprocal = T::one().over(gap.divisor());
    for x in tail.cells() {
        x.set(x.get().times(scale) * reciprocal);
    }
    x.set(0, T::real(beta * undo).unless(is_done, head));
    gap.over(T::real(-beta).divisor()).unless(is_done, T::zero())
}

/// Multiplies `a` on the left by `I - τ v vᴴ`, where `v` is 1 and then `tail`.
#[inline(always)]
fn reflect<W: Width, T: Number<W>>(tau: T, tail: Line<T>, a: Matrix<T>) {
    for j in 0..a.columns() {
        let (head, rest) = (a.at(0, j), a.column(j).skip(1).take(tail.len()));
        let weight = tau * tail.dot(rest, head);
        a.set(0, j, head - weight);
        rest.sub_multiple(weight, tail);
    }
}

/// Reflects `a` so that its first column is zero below the top, leaves the reflector there, and gives its τ.
#[inline(always)]
pub(crate) fn eliminate<W: Width, T: Number<W>>(a: Matrix<T>) -> T {
    let tau = reflector(a.column(0));
    // One real number needs no reflection.
    if a.rows() * T::PARTS > 1 {
        reflect(tau.conj(), a.column(0).skip(1), a.corner(0, 1));
    }
    tau
}

/// Fills `q` with the first columns of the product of the reflectors that lie below the diagonal of `vectors`.
#[inline(never)]
pub(crate) fn accumulate<W: Width, T: Number<W>>(vectors: Matrix<T>, taus: Line<T>, q: Matrix<T>) {
    W::enter(
        #[inline(always)]
        || {
            // Last to first, each reflector meets only a corner that is not yet the identity.
            for k in (0..q.columns()).rev() {
                let column = q.column(k);
                column.fill(T::zero());
                column.set(k, T::one());
                if k < taus.len() {
                    let (tau, tail) = (taus.at(k), vectors.column(k).skip(k + 1));
                    reflect(tau, tail, q.corner(k, k + 1));
                    column.set(k, T::one() - tau);
                    column.skip(k + 1).sub_multiple(tau, tail);
                }
            }
        },
    );
}

/// As [`accumulate`], for reflectors that start a row lower, and so leave the first row and column of the identity.
#[inline(always)]
pub(crate) fn accumulate_bordered<W: Width, T: Number<W>>(vectors: Matrix<T>, taus: Line<T>, q: Matrix<T>) {
    q.row(0).fill(T::zero());
    q.column(0).fill(T::zero());
    q.set(0, 0, T::one());
    accumulate(vectors.corner(1, 0), taus.take(q.rows() - 1), q.corner(1, 1));
}

/// Replaces the Hermitian `a` by `Hᴴ a H`, using only its lower triangle. `v` has its leading 1, and `w` is spare.
#[inline(always)]
pub(crate) fn reflect_both_sides<W: Width, T: Number<W>>(tau: T, v: Line<T>, a: Matrix<T>, w: Line<T>) {
    // With p = τ a v and w = p - τ (pᴴ v) v / 2, the result is a - v wᴴ - w vᴴ.
    let w = w.take(v.len());
    for i in 0..v.len() {
        let (row, weight) = (a.row(i).take(i), v.at(i));
        let mut sum = weight.times(a.at(i, i).re());
        for j in 0..i {
            sum = sum.add_product(row.at(j), v.at(j));
            w.set(j, w.at(j).add_product(row.at(j).conj(), weight));
        }
        w.set(i, sum);
    }
    for x in w.cells() {
        x.set(tau * x.get());
    }
    w.sub_multiple((tau * w.dot(v, T::zero())).times(Real::splat(0.5)), v);
    for i in 0..v.len() {
        let (row, v_i, w_i) = (a.row(i).take(i + 1), v.at(i), w.at(i));
        for j in 0..row.len() {
            row.set(j, row.at(j).sub_product(v_i, w.at(j).conj()).sub_product(w_i, v.at(j).conj()));
        }
    }
}
