//! `A = Q H Qᴴ`, where H is zero below its first subdiagonal.

use super::{PASS_WORK, Partials, from_column};
use crate::arena::Arena;
use crate::householder::{Head, Sequence};
use crate::kernel::{self, Outer};
use crate::matrix::slabs;
use crate::scalar::Scalar;
use crate::team::Team;
use crate::view::MatMut;

pub(crate) struct Hessenberg<'a, T> {
    vectors: MatMut<'a, T>,
    taus: &'a mut [T],
    /// The row that goes with the pending reflector on the left, and the next one.
    rows: [&'a mut [T]; 2],
    /// The column that goes with it on the right.
    product: &'a mut [T],
    partials: Partials<'a, T>,
}

impl<'a, T: Scalar> Hessenberg<'a, T> {
    /// For working matrices of `rows` rows, and no more columns.
    pub(crate) fn new(arena: &mut Arena<'a>, rows: usize, threads: usize) -> Self {
        Hessenberg {
            vectors: arena.matrix(rows, rows),
            taus: arena.vector(rows),
            rows: [arena.vector(rows), arena.vector(rows)],
            product: arena.vector(rows),
            partials: Partials::new(arena, rows, threads),
        }
    }

    /// Reduces the leading `order` rows and columns of `a`, which has only zeros below them, and gives Q.
    pub(crate) fn reduce(&mut self, mut a: MatMut<'_, T>, order: usize, team: Team<'_>) -> Sequence<'_, T> {
        let Hessenberg { vectors, taus, rows: [row, next_row], product, partials } = self;
        let ((m, n), count) = (a.shape(), order.saturating_sub(2));
        [&mut *product, row, next_row].into_iter().for_each(|vector| vector.fill(T::zero()));
        for k in 0..=count {
            let (done, later) = vectors.as_mut().split_at_column(k);
            let last = if k == 0 { &**product } else { done.as_ref().column(k - 1) };
            let pending = [Outer { column: product, row: last }, Outer { column: last, row }];
            if k == count {
                kernel::subtract(a.get(.., k..), 0, from_column(pending, k));
                break;
            }
            let (mut current, rest) = a.as_mut().get(.., k..).split_at_column(1);
            kernel::subtract(current.as_mut(), 0, from_column(pending, k));
            let (current, v, next) = (current.into_column(0), later.into_column(0), k + 1);
            v.copy_from_slice(current);
            let Head { beta, tau, .. } = Head::reflect(v, next);
            current[next..].fill(T::zero());
            (current[next], taus[k]) = (T::real(beta), tau);

            let (v, width) = (&*v, n - next);
            let team = team.for_work::<T>(m * width * PASS_WORK);
            let step = team.step(width, width, 4);
            let pieces = slabs(rest, step).zip(next_row[next..].chunks_mut(step)).zip(partials.parts());
            team.each(pieces, |(((first, slab), dots), sum)| {
                sum.fill(T::zero());
                let terms = from_column(pending, next + first);
                kernel::subtract_project_combine(slab, 0, terms, (v, dots), (&v[next + first..], sum));
            });
            std::mem::swap(row, next_row);
            partials.add_up(width.div_ceil(step), tau, 0, product);
            row[..next].fill(T::zero());
            kernel::scale(row, tau);
            kernel::add_scaled(row, -tau * kernel::dot(product, v, next), v, next);
        }
        Sequence { vectors: vectors.as_ref().get(.., ..count), taus, first_row: 1 }
    }
}
