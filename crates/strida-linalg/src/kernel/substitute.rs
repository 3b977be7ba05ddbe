//! Forward substitution with a small triangle.
//!
//! Each row is divided only after the earlier ones are subtracted from it, so no quotient of two elements of the
//! triangle is formed, which could overflow or underflow when its columns differ in scale.

use num_traits::Float;
use strida_simd::{Simd, dispatch};

use super::{Turned, load, store, width};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The most rows in the triangle. More spare small products; fewer stay in the first-level cache.
pub(crate) const SUBSTITUTE_ROWS: usize = 32;
/// The rows that are held in registers.
const HELD: usize = 8;

/// Solves with the lower triangle of `l`, or its conjugate, in place. It is fastest when the rows of `x` are dense.
#[inline(never)]
pub(crate) fn substitute<T: Scalar>(l: MatRef<'_, T>, conjugate: bool, unit_diagonal: bool, mut x: MatMut<'_, T>) {
    let n = x.rows();
    assert!(l.shape() == (n, n) && n <= SUBSTITUTE_ROWS);
    let read = |i, j| if conjugate { l[(i, j)].conj() } else { l[(i, j)] };
    let mut done = 0;
    if x.across() == 1 && x.columns() >= T::LINE {
        let mut inverses = [T::one(); SUBSTITUTE_ROWS];
        if !unit_diagonal {
            (0..n).for_each(|i| inverses[i] = T::one().over(read(i, i)));
        }
        if inverses[..n].iter().all(|inverse| inverse.size().is_normal()) {
            done = x.columns() - x.columns() % T::LINE;
            let (start, pitch) = (x.start(), x.down());
            // SAFETY: each of the `n` rows has `done` adjacent elements, which are whole registers.
            dispatch!(simd => unsafe { by_registers(simd, l, conjugate, &inverses, (start, pitch), done) });
        }
    }
    for column in done..x.columns() {
        for i in 0..n {
            let rest = (0..i).fold(x[(i, column)], |rest, j| rest - read(i, j) * x[(j, column)]);
            x[(i, column)] = if unit_diagonal { rest } else { rest.over(read(i, i)) };
        }
    }
}

#[inline(always)]
unsafe fn by_registers<S: Simd, T: Scalar>(
    simd: S,
    l: MatRef<'_, T>,
    conjugate: bool,
    inverses: &[T; SUBSTITUTE_ROWS],
    (x, pitch): (*mut T, isize),
    columns: usize,
) {
    /// What an element of `l` multiplies, to take its product with `x` away.
    #[inline(always)]
    fn subtrahend<S: Simd, T: Scalar>(x: Turned<S, T>, conjugate: bool) -> Turned<S, T> {
        if conjugate { Turned { x: -x.x, ix: x.ix } } else { x.negated() }
    }

    let n = l.rows();
    for first in (0..n).step_by(HELD) {
        // Rows past the end repeat the last, and are not stored.
        let rows: [isize; HELD] = std::array::from_fn(|i| (first + i).min(n - 1) as isize);
        let l_rows = rows.map(|row| l.start().wrapping_offset(row * l.down()));
        for column in (0..columns).step_by(width::<S, T>()) {
            // SAFETY: the caller vouches for `x`, and no row or column of `l` is past `n`.
            unsafe {
                let x = x.add(column);
                let mut held = [load(simd, x); HELD];
                for i in 0..HELD {
                    held[i] = load(simd, x.offset(rows[i] * pitch));
                }
                for j in 0..first as isize {
                    let solved = subtrahend(Turned::<S, T>::new(load(simd, x.offset(j * pitch))), conjugate);
                    for i in 0..HELD {
                        held[i] = solved.add_to(held[i], *l_rows[i].offset(j * l.across()));
                    }
                }
                for j in 0..HELD {
                    if first + j < n {
                        let solved = Turned::<S, T>::new(held[j]).times(inverses[first + j]);
                        store::<S, T>(x.offset(rows[j] * pitch), solved);
                        let solved = subtrahend(Turned::<S, T>::new(solved), conjugate);
                        for i in j + 1..HELD {
                            held[i] = solved.add_to(held[i], *l_rows[i].offset(rows[j] * l.across()));
                        }
                    }
                }
            }
        }
    }
}
