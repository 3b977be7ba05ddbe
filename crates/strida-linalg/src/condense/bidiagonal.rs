//! `A = Q B Pᴴ`, where B is real and upper bidiagonal.
//!
//! A row's reflector is only known once the pass is over. But its tail is a multiple of the row, so the pass multiplies
//! by the row as it appears, and the product is scaled afterwards (Howell, Demmel, Fulton, Hammarling and Marmol,
//! 2008).

use super::{Band, PASS_WORK, Partials, from_column};
use crate::arena::Arena;
use crate::householder::{Head, Sequence};
use crate::kernel::{self, Outer};
use crate::matrix::{line_start, slabs};
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::MatMut;

/// The columns that are read twice in a row. More have less overhead, until they leave the first-level cache.
const GROUP_BYTES: usize = 16 << 10;

pub(crate) struct Bidiagonal<'a, T> {
    band: Band<'a>,
    /// The reflectors of P. Those of Q replace the matrix.
    right: MatMut<'a, T>,
    taus: [&'a mut [T]; 2],
    /// The row that goes with the pending left reflector, and the next one.
    rows: [&'a mut [T]; 2],
    /// The column that goes with the pending right reflector.
    product: &'a mut [T],
    partials: Partials<'a, T>,
}

impl<'a, T: Scalar> Bidiagonal<'a, T> {
    /// For a matrix with no more columns than rows.
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize, threads: usize) -> Self {
        Bidiagonal {
            band: Band::new(arena, n),
            right: arena.matrix(n, n.saturating_sub(1)),
            taus: [arena.vector(n), arena.vector(n)],
            rows: [arena.vector(n), arena.vector(n)],
            product: arena.vector(m),
            partials: Partials::new(arena, m, threads),
        }
    }

    /// Gives B, Q and P. The working matrix `a` has been normalised.
    pub(crate) fn reduce<'b>(&'b mut self, mut a: MatMut<'b, T>, team: Team<'_>) -> (Band<'b>, [Sequence<'b, T>; 2]) {
        let Bidiagonal { band, right, taus: [left_taus, right_taus], rows: [row, next_row], product, partials } = self;
        let (m, n) = a.shape();
        for k in 0..n {
            let (done, rest) = a.as_mut().split_at_column(k);
            let (mut current, mut rest) = rest.split_at_column(1);
            let (right_done, right_rest) = right.as_mut().split_at_column(k);
            // Before the first step, these vectors are zeros.
            let (last_u, last_v) = match k {
                0 => (&**product, &**row),
                _ => (done.as_ref().column(k - 1), right_done.as_ref().column(k - 1)),
            };
            let pending = [Outer { column: last_u, row }, Outer { column: product, row: last_v }];
            kernel::subtract(current.as_mut(), k, from_column(pending, k));
            let u = current.into_column(0);
            let Head { beta, tau, .. } = Head::reflect(u, k);
            band.diagonal[k] = beta.wide();
            left_taus[k] = tau;
            if k + 1 == n {
                break;
            }

            let (u, v, width) = (&*u, right_rest.into_column(0), n - k - 1);
            let team = team.for_work::<T>((m - k) * width * PASS_WORK);
            let step = team.step(width, width, 4);
            let group = (GROUP_BYTES / size_of::<T>() / (m - k)).max(4) / 4 * 4;
            let rows = next_row[k + 1..n].chunks_mut(step).zip(v[k + 1..n].chunks_mut(step));
            team.each(
                slabs(rest.as_mut(), step).zip(rows).zip(partials.parts()),
                |(((first, mut slab), (row, v)), sum)| {
                    sum[line_start::<T>(k)..].fill(T::zero());
                    // Every other pass runs backwards, and so starts with the columns that are still in the cache.
                    let groups = row.len().div_ceil(group);
                    for start in (0..groups).map(|index| group * if k % 2 == 0 { index } else { groups - 1 - index }) {
                        let range = start..row.len().min(start + group);
                        let (mut columns, row, v) =
                            (slab.as_mut().get(.., range.clone()), &mut row[range], &mut v[start..]);
                        kernel::subtract_project(
                            columns.as_mut(),
                            k,
                            from_column(pending, k + 1 + first + start),
                            (u, row),
                        );
                        for (j, (row, v)) in row.iter_mut().zip(&mut *v).enumerate() {
                            *row *= tau;
                            *v = columns[(k, j)].conj() - *row;
                        }
                        let head = usize::from(first + start == 0);
                        kernel::combine(columns.as_ref().get(.., head..), k, &v[head..], sum);
                    }
                },
            );
            std::mem::swap(row, next_row);
            v[n..].fill(T::zero());
            let Head { beta, tau, factor } = Head::reflect(v, k + 1);
            band.beside[k] = beta.wide();
            right_taus[k] = tau;

            if (beta * beta).is_safe_square() {
                partials.add_up(width.div_ceil(step), factor, k, product);
                kernel::add_scaled(product, T::one(), rest.as_ref().column(0), k);
            } else {
                // Products with so small a row may have underflowed.
                product.fill(T::zero());
                kernel::combine(rest.as_ref(), k, &v[k + 1..], product);
            }
            kernel::add_scaled(product, -kernel::dot(row, v, k + 1), u, k);
            kernel::scale(&mut product[line_start::<T>(k)..], tau);
            product[line_start::<T>(k)..=k].fill(T::zero());
        }
        let q = Sequence { vectors: a.into_ref(), taus: left_taus, first_row: 0 };
        (band.as_mut(), [q, Sequence { vectors: right.as_ref(), taus: right_taus, first_row: 1 }])
    }
}
