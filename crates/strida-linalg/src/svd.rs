//! The singular value decomposition, by way of a bidiagonal matrix. A wide matrix is taken as its transpose.

use num_traits::{Float, One};

use crate::Refusal;
use crate::arena::Arena;
use crate::condense::Bidiagonal;
use crate::divide::{Divide, Kind};
use crate::householder::Blocks;
use crate::matrix::{conjugate, normalize, store};
use crate::problem::{Basis, Call, Driver};
use crate::qr::Factors;
use crate::scalar::{Real, Scalar};
use crate::strips::Strips;
use crate::view::MatMut;

/// From this many rows for each column, QR comes first. It adds a second set of reflectors, and shortens the slower
/// steps.
const TALL: f64 = 1.6;

enum Matrix<'a, T> {
    Squarish(MatMut<'a, T>),
    Tall(Factors<'a, T>),
}

pub(crate) struct Svd<'a, T: Scalar> {
    strips: Strips<'a, T>,
    matrix: Matrix<'a, T>,
    bidiagonal: Bidiagonal<'a, T>,
    divide: Divide<'a, T::Re>,
    blocks: Blocks<'a, T>,
    /// U and V.
    vectors: Option<[MatMut<'a, T>; 2]>,
}

impl<'a, T: Scalar> Svd<'a, T> {
    pub(crate) fn new(
        arena: &mut Arena<'a>,
        rows: usize,
        columns: usize,
        basis: Option<Basis>,
        threads: usize,
    ) -> Self {
        let n = rows.min(columns);
        let strips = Strips::new(arena, rows.max(columns), n, basis, threads);
        let m = strips.rows();
        let is_tall = m as f64 >= TALL * n as f64;
        Svd {
            strips,
            matrix: if is_tall {
                Matrix::Tall(Factors::new(arena, m, n))
            } else {
                Matrix::Squarish(arena.matrix(m, n))
            },
            bidiagonal: Bidiagonal::new(arena, if is_tall { n } else { m }, n, threads),
            divide: Divide::new(arena, Kind::Bidiagonal, n, basis.is_some(), threads),
            blocks: Blocks::new(arena, n, threads),
            vectors: basis.map(|basis| [arena.matrix(m, if basis == Basis::Full { m } else { n }), arena.matrix(n, n)]),
        }
    }
}

impl<T: Scalar> Driver<T> for Svd<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let Svd { strips, matrix, bidiagonal, divide, blocks, vectors } = self;
        let is_wide = a.rows() < a.columns();
        let a = if is_wide { a.transpose() } else { a };
        let (m, n) = a.shape();
        let (Matrix::Squarish(copy) | Matrix::Tall(Factors { a: copy, .. })) = matrix;
        // The R of a strip can overflow though its elements are finite.
        let mut load = |shrink| {
            strips.shorten(copy.as_mut(), a, shrink, team);
            normalize(copy.as_mut()).map(|scale| (scale, shrink))
        };
        let (scale, shrink) = load(T::Re::one()).or_else(|_| load(T::Re::epsilon()))?;
        let (outer, inner) = match matrix {
            Matrix::Squarish(a) => (None, a.as_mut()),
            Matrix::Tall(factors) => {
                factors.factor(blocks, team);
                let (q, r) = factors.parts();
                (Some(q), r)
            }
        };
        let (band, [q, p]) = bidiagonal.reduce(inner, team);
        let spectrum = divide.solve(band, team);
        spectrum.values.iter_mut().for_each(|value| *value /= shrink.wide());
        let (Some([u, v]), Some(left)) = (vectors, spectrum.left) else {
            // SAFETY: the real values are the one result.
            spectrum.store_values(unsafe { results.next(1, n) }, scale);
            return Ok(());
        };

        spectrum.load_vectors(u.as_mut(), left, team);
        let width = if outer.is_some() { n } else { u.columns() };
        blocks.apply(q, u.as_mut().get(..q.vectors.rows(), ..width), team);
        if let Some(outer) = outer {
            blocks.apply(outer, u.as_mut(), team);
        }
        spectrum.load_vectors(v.as_mut(), spectrum.right, team);
        blocks.apply(p, v.as_mut(), team);
        conjugate(v.as_mut());

        let [above, below] = if is_wide { [(n, n), (u.columns(), m)] } else { [(m, u.columns()), (n, n)] };
        // SAFETY: these are U, the real values, and Vᴴ.
        let (first, values, last) =
            unsafe { (results.next(above.0, above.1), results.next(1, n), results.next(below.0, below.1)) };
        spectrum.store_values(values, scale);
        // The first factor is `u` or the conjugate of `v`, and the last is the transpose of the other.
        let (long, short) = if is_wide { (last.transpose(), first) } else { (first, last.transpose()) };
        strips.lengthen(long, u.as_ref(), team);
        store(short, v.as_ref(), team);
        Ok(())
    }
}
