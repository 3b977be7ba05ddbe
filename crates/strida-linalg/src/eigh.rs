//! The eigenvalues and eigenvectors of a Hermitian matrix, by way of a tridiagonal one.

use crate::Refusal;
use crate::arena::Arena;
use crate::condense::Tridiagonal;
use crate::divide::{Divide, Kind};
use crate::householder::Blocks;
use crate::matrix::{conjugate, load_lower, normalize, store};
use crate::problem::{Call, Driver};
use crate::scalar::Scalar;
use crate::view::MatMut;

pub(crate) struct Eigh<'a, T: Scalar> {
    upper: bool,
    a: MatMut<'a, T>,
    tridiagonal: Tridiagonal<'a, T>,
    divide: Divide<'a, T::Re>,
    vectors: Option<(MatMut<'a, T>, Blocks<'a, T>)>,
}

impl<'a, T: Scalar> Eigh<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, upper: bool, vectors: bool, threads: usize) -> Self {
        Eigh {
            upper,
            a: arena.matrix(n, n),
            tridiagonal: Tridiagonal::new(arena, n, threads),
            divide: Divide::new(arena, Kind::Tridiagonal, n, vectors, threads),
            vectors: vectors.then(|| (arena.matrix(n, n), Blocks::new(arena, n, threads))),
        }
    }
}

impl<T: Scalar> Driver<T> for Eigh<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let n = a.rows();
        load_lower(self.a.as_mut(), if self.upper { a.transpose() } else { a }, team);
        if self.upper {
            conjugate(self.a.as_mut());
        }
        let scale = normalize(self.a.as_mut())?;
        let (band, q) = self.tridiagonal.reduce(self.a.as_mut(), team);
        let spectrum = self.divide.solve(band, team);
        // SAFETY: the real values come first.
        spectrum.store_values(unsafe { results.next(1, n) }, scale);
        if let Some((vectors, blocks)) = &mut self.vectors {
            spectrum.load_vectors(vectors.as_mut(), spectrum.right, team);
            blocks.apply(q, vectors.as_mut(), team);
            // SAFETY: the vectors follow.
            store(unsafe { results.next(n, n) }, vectors.as_ref(), team);
        }
        Ok(())
    }
}
