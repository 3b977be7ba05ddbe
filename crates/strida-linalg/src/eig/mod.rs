//! The eigenvalues and eigenvectors of a general matrix: balance it, and reduce it to Hessenberg and then to Schur
//! form.
//!
//! A real matrix stays real, with a 2 × 2 block on the diagonal for each pair of complex eigenvalues. So the pairs, and
//! their vectors, are exact conjugates.

mod balance;
mod block;
mod schur;
mod sweep;
mod vectors;

use num_traits::Float;

use self::balance::Balance;
use self::block::Block;
use self::schur::Deflation;
use self::sweep::Similarity;
use self::vectors::Vectors;
use crate::Refusal;
use crate::arena::Arena;
use crate::condense::Hessenberg;
use crate::householder::Blocks;
use crate::kernel::Reflection;
use crate::list::List;
use crate::matrix::{clear, normalize};
use crate::problem::{Call, Driver};
use crate::scalar::{Real, Scalar};
use crate::view::MatMut;

/// The residual, in units of nε, beyond which scaling is given up. It is a quarter of what LAPACK's tests allow.
const RESIDUAL: f64 = 5.0;

/// The complex type with the precision of `T`.
type Cx<T> = <<T as Scalar>::Re as Real>::Complex;

/// An element this small is negligible in any normalised matrix.
fn tiny<R: Real>() -> R {
    R::min_positive_value() / R::epsilon()
}

pub(crate) struct Eig<'a, T: Scalar> {
    /// The matrix, and one more row and column of zeros, so that every reflection has three of each to work on.
    h: MatMut<'a, T>,
    balance: Balance<'a, T::Re>,
    hessenberg: Hessenberg<'a, T>,
    deflation: Option<Deflation<'a, T>>,
    desks: &'a mut [MatMut<'a, T>],
    log: List<'a, Reflection<T>>,
    /// The Schur vectors, and the memory for forming them and the eigenvectors.
    vectors: Option<(MatMut<'a, T>, Blocks<'a, T>, Vectors<'a, T>)>,
}

impl<'a, T: Scalar> Eig<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, vectors: bool, threads: usize) -> Self {
        let (order, deflation) = (n + 1, Deflation::new(arena, n));
        Eig {
            h: arena.matrix(order, order),
            balance: Balance::new(arena, n),
            hessenberg: Hessenberg::new(arena, order, threads),
            log: arena.list(sweep::log_len(n, deflation.is_some())),
            deflation,
            desks: arena.desks(threads, sweep::strip_rows::<T>(), order.min(sweep::MAX_WINDOW)),
            vectors: vectors
                .then(|| (arena.matrix(order, order), Blocks::new(arena, n, threads), Vectors::new(arena, n, threads))),
        }
    }
}

impl<T: Scalar> Driver<T> for Eig<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let (Eig { h, balance, hessenberg, deflation, desks, log, vectors }, n) = (self, a.rows());
        // SAFETY: the complex values come first, and the complex vectors follow.
        let (mut values, mut result) =
            unsafe { (results.next::<Cx<T>>(1, n), vectors.is_some().then(|| results.next(n, n))) };
        // Scaling back can magnify the errors of the balanced matrix's vectors. Then the work is done again without it.
        for scales in [true, false] {
            clear(h.as_mut().get(.., n..));
            balance.load(h.as_mut().get(.., ..n), a, scales, team)?;
            let scale = normalize(h.as_mut())?;
            let q = hessenberg.reduce(h.as_mut().get(.., ..n), n, team);
            let z = vectors.as_mut().map(|(z, blocks, _)| {
                blocks.expand(q, 0, z.as_mut(), team);
                z.as_mut()
            });
            Similarity { h: h.as_mut(), z, n, desks, log, team }.iterate(0, deflation.as_mut())?;
            for j in 0..n {
                let value = match Block::around(h.as_ref(), j) {
                    Some((first, block)) if first == j => block.upper_eigenvalue(),
                    Some((_, block)) => block.upper_eigenvalue().conj(),
                    None => h[(j, j)].cast(),
                };
                values[(0, j)] = value.scale(scale).scale(balance.scale);
            }
            let (Some((z, _, vectors)), Some(result)) = (&mut *vectors, &mut result) else { break };
            vectors.find(h.as_ref(), z.as_ref(), balance, result.as_mut(), team);
            let limit = T::Re::epsilon() * T::Re::of(RESIDUAL * n as f64);
            if balance.is_mild() || vectors.residual(a, values.as_ref(), result.as_ref(), team) <= limit {
                break;
            }
        }
        Ok(())
    }
}
