//! `A = Q T Qᴴ`, where A is Hermitian and T is real and tridiagonal.
//!
//! The passes cover a staircase: the lower triangle, and all of each diagonal block that is one cache line square.

use strida_simd::CACHE_LINE;

use super::{Band, PASS_WORK, Partials, from_column};
use crate::arena::Arena;
use crate::householder::{Head, Sequence};
use crate::kernel::{self, Outer};
use crate::matrix::{cut, line_start, padded};
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::MatMut;

/// The most elements in a cache line.
const MAX_LINE: usize = CACHE_LINE / size_of::<f32>();

pub(crate) struct Tridiagonal<'a, T> {
    band: Band<'a>,
    taus: &'a mut [T],
    /// The `w` for which `v wᴴ + w vᴴ` is still to be subtracted.
    partner: &'a mut [T],
    partials: Partials<'a, T>,
}

impl<'a, T: Scalar> Tridiagonal<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, threads: usize) -> Self {
        Tridiagonal {
            band: Band::new(arena, n),
            taus: arena.vector(n),
            partner: arena.vector(n),
            partials: Partials::new(arena, n, threads),
        }
    }

    /// Gives T and Q, from the lower triangle of the working matrix `a`, which has been normalised.
    pub(crate) fn reduce<'b>(&'b mut self, mut a: MatMut<'b, T>, team: Team<'_>) -> (Band<'b>, Sequence<'b, T>) {
        let Tridiagonal { band, taus, partner: w, partials } = self;
        let n = a.columns();
        for j in 0..n {
            (line_start::<T>(j)..j).for_each(|i| a[(i, j)] = a[(j, i)].conj());
        }
        for k in 0..n {
            let (done, rest) = a.as_mut().split_at_column(k);
            let (mut current, rest) = rest.split_at_column(1);
            // Before the first step, `w` is zeros.
            let last = if k == 0 { &**w } else { done.as_ref().column(k - 1) };
            let pending = [Outer { column: last, row: w }, Outer { column: w, row: last }];
            kernel::subtract(current.as_mut(), k, from_column(pending, k));
            let (v, next) = (current.into_column(0), k + 1);
            band.diagonal[k] = v[k].re().wide();
            if next == n {
                break;
            }
            let Head { beta, tau, .. } = Head::reflect(v, next);
            band.beside[k] = beta.wide();
            taus[k] = tau;

            // The slabs have equal areas, and end where blocks do.
            let (v, width) = (&*v, n - next);
            let team = team.for_work::<T>(width * width / 2 * PASS_WORK);
            let mut count = 0;
            let slabs = cut(rest, |first| {
                count += 1;
                let left = (width as f64 * (1.0 - count as f64 / team.threads() as f64).sqrt()) as usize;
                padded::<T>((n - left).max(next + first + 1)) - next
            });
            team.each(slabs.zip(partials.parts()), |((first, slab), sum)| {
                sum[line_start::<T>(next)..].fill(T::zero());
                multiply(slab, next + first, pending, v, sum, k % 2 == 1);
            });
            partials.add_up(count, tau, next, w);
            w[line_start::<T>(next)..next].fill(T::zero());
            let overlap = (tau.conj() * kernel::dot(v, w, next)).re();
            kernel::add_scaled(w, T::real(overlap * T::Re::of(-0.5)), v, next);
        }
        (band.as_mut(), Sequence { vectors: a.into_ref().get(.., ..n.saturating_sub(1)), taus, first_row: 1 })
    }
}

/// Subtracts `pending` from the columns that start with `first`, and adds their share of `A v` to `sum`. Every other
/// pass runs `backwards`, and so starts with the columns that are still in the cache.
fn multiply<T: Scalar>(
    mut slab: MatMut<'_, T>,
    first: usize,
    pending: [Outer<'_, T>; 2],
    v: &[T],
    sum: &mut [T],
    backwards: bool,
) {
    let end = first + slab.columns();
    let (blocks, mut dots) = (first / T::LINE..end.div_ceil(T::LINE), [T::zero(); MAX_LINE]);
    for index in blocks.clone() {
        let top = T::LINE * if backwards { blocks.start + blocks.end - 1 - index } else { index };
        let columns = top.max(first)..end.min(top + T::LINE);
        // The dot products count the whole diagonal block, so the combination must not count it again.
        let mut before = [T::zero(); MAX_LINE];
        before[..T::LINE].copy_from_slice(&sum[top..top + T::LINE]);
        let block = slab.as_mut().slab(columns.start - first, columns.len());
        let (terms, projection) = (from_column(pending, columns.start), (v, &mut dots[columns.start - top..]));
        kernel::subtract_project_combine(block, top, terms, projection, (&v[columns.start..], sum));
        columns.for_each(|j| before[j - top] += dots[j - top]);
        sum[top..top + T::LINE].copy_from_slice(&before[..T::LINE]);
    }
}
