//! The QR factorisation, by Householder reflectors.
//!
//! Elements of the matrix are only multiplied together in a reflector's norm, which is scaled. So columns may have any
//! scales. A reflector can double a column on its way, so a matrix that overflows is factored again, scaled down.

use num_traits::{Float, One};

use crate::Refusal;
use crate::arena::Arena;
use crate::householder::{BLOCK, Blocks, Head, SHORT, SLAB, Sequence, repays_blocks};
use crate::kernel::{self, Outer};
use crate::matrix::{COPY_WORK, clear, largest, rescale, slabs, store};
use crate::problem::{Basis, Call, Driver};
use crate::product::{self, conjugated_if};
use crate::scalar::Scalar;
use crate::strips::Strips;
use crate::team::Team;
use crate::view::MatMut;

/// The most columns of a wide R that a thread takes at once. More have less overhead; fewer balance better.
const WIDE_SLAB: usize = 512;

/// A matrix with no more columns than rows, which is factored in place.
pub(crate) struct Factors<'a, T> {
    /// The matrix, which becomes the reflectors.
    pub(crate) a: MatMut<'a, T>,
    r: MatMut<'a, T>,
    taus: &'a mut [T],
}

impl<'a, T: Scalar> Factors<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize) -> Self {
        Factors { a: arena.matrix(m, n), r: arena.matrix(n, n), taus: arena.vector(n) }
    }

    /// Q and R, once the matrix is factored.
    pub(crate) fn parts(&mut self) -> (Sequence<'_, T>, MatMut<'_, T>) {
        (Sequence { vectors: self.a.as_ref(), taus: self.taus, first_row: 0 }, self.r.as_mut())
    }

    /// Factors the matrix. Gives the number of reflectors whose triangles it has left in `blocks`.
    pub(crate) fn factor(&mut self, blocks: &mut Blocks<'_, T>, team: Team<'_>) -> usize {
        let Factors { a, r, taus } = self;
        let ((m, n), mut panel) = (a.shape(), Panel { first: 0, r: r.as_mut(), taus });
        if !repays_blocks(m, n, n) {
            panel.factor(a.as_mut());
            return 0;
        }
        panel.factor_block(a.as_mut().get(.., ..BLOCK), blocks.triangles.as_mut());
        for end in (BLOCK..n).step_by(BLOCK) {
            let (first, (done, rest)) = (end - BLOCK, a.as_mut().split_at_column(end));
            let (triangles, later_triangles) = blocks.triangles.as_mut().split_at_column(end);
            let q = Sequence { vectors: done.as_ref().get(.., first..), taus: &[], first_row: first };
            let team = team.for_work::<T>((m - first) * (n - end) * 2 * BLOCK);
            panel.first = end;
            let mut ahead = Some((&mut panel, later_triangles));
            let slabs = team.look_ahead(rest, BLOCK.min(n - end), SLAB).map(|slab| (slab, ahead.take()));
            team.each_at(blocks.desks, slabs, |desk, (mut slab, ahead)| {
                q.apply_block(triangles.as_ref().get(.., first..), true, slab.as_mut(), desk.as_mut());
                if let Some((panel, triangle)) = ahead {
                    panel.factor_block(slab, triangle);
                }
            });
        }
        n
    }
}

/// What factors columns one at a time.
struct Panel<'a, T> {
    /// The index of the next column.
    first: usize,
    r: MatMut<'a, T>,
    taus: &'a mut [T],
}

impl<T: Scalar> Panel<'_, T> {
    /// Turns up to [`SHORT`] columns into reflectors. Each pass applies one reflector and prepares the next.
    fn factor(&mut self, mut a: MatMut<'_, T>) {
        let ([mut row, mut dots], width) = ([[T::zero(); SHORT]; 2], a.columns());
        for j in 0..width {
            let at = self.first + j;
            let (done, rest) = a.as_mut().split_at_column(j);
            let (mut next, rest) = rest.split_at_column(1);
            let pending = |skip: usize| [Outer { column: done.as_ref().column(j - 1), row: &row[skip..] }];
            if j > 0 {
                kernel::subtract(next.as_mut(), at - 1, pending(j));
            }
            let (v, r) = (next.into_column(0), self.r.column_mut(at));
            r[..at].copy_from_slice(&v[..at]);
            r[at..].fill(T::zero());
            let Head { beta, tau, .. } = Head::reflect(v, at);
            (r[at], self.taus[at]) = (T::real(beta), tau);
            match j {
                0 => kernel::project(rest.as_ref(), at, v, &mut dots[1..]),
                _ => kernel::subtract_project(rest, at - 1, pending(j + 1), (v, &mut dots[j + 1..])),
            }
            row[j + 1..width].iter_mut().zip(&dots[j + 1..]).for_each(|(row, &dot)| *row = tau * dot);
        }
    }

    fn factor_block(&mut self, mut a: MatMut<'_, T>, triangle: MatMut<'_, T>) {
        self.factor(a.as_mut());
        Sequence { vectors: a.as_ref(), taus: &self.taus[self.first..], first_row: self.first }.find_triangle(triangle);
    }
}

/// A wide matrix has only its leading square factored. The rest of R is Qᴴ times the rest of the matrix, where that lies.
pub(crate) struct Qr<'a, T> {
    basis: Option<Basis>,
    strips: Strips<'a, T>,
    factors: Factors<'a, T>,
    blocks: Blocks<'a, T>,
    /// It has no columns if it is not needed.
    q: MatMut<'a, T>,
}

impl<'a, T: Scalar> Qr<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize, basis: Option<Basis>, threads: usize) -> Self {
        let k = m.min(n);
        let width = match basis {
            None if m >= n => 0,
            None | Some(Basis::Thin) => k,
            Some(Basis::Full) => m,
        };
        let strips = Strips::new(arena, m, k, basis, threads);
        Qr {
            basis,
            factors: Factors::new(arena, strips.rows(), k),
            blocks: Blocks::new(arena, k, threads),
            q: arena.matrix(strips.rows(), width),
            strips,
        }
    }
}

impl<T: Scalar> Driver<T> for Qr<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let (Qr { basis, strips, factors, blocks, q }, (m, n)) = (self, a.shape());
        if m == 0 {
            return Ok(());
        }
        let k = m.min(n);
        let mut factor = |factors: &mut Factors<'_, T>, scale| {
            strips.shorten(factors.a.as_mut(), a.get(.., ..k), scale, team);
            factors.factor(blocks, team)
        };
        let known = factor(factors, T::Re::one());
        if largest(factors.r.as_ref()).is_err() {
            factor(factors, T::Re::epsilon());
            rescale(factors.r.as_mut(), T::Re::epsilon().recip());
        }
        if q.columns() > 0 {
            blocks.expand(factors.parts().0, known, q.as_mut(), team);
        }
        if basis.is_some() {
            // SAFETY: Q comes first.
            strips.lengthen(unsafe { results.next(m, q.columns()) }, q.as_ref(), team);
        }
        // SAFETY: R comes last, and has a row for each column of Q.
        let (r, below) = unsafe { results.next(k.max(q.columns()), n) }.split_at_row(k);
        let (square, beside) = r.split_at_column(k);
        store(square, factors.r.as_ref(), team);
        clear(below.transpose());
        let team = team.for_work::<T>((n - k) * m * (m + COPY_WORK));
        team.each(slabs(beside, team.step(n - k, WIDE_SLAB, T::LINE)), |(first, slab)| {
            let columns = a.slab(k + first, slab.columns());
            product::set(slab.transpose(), columns.transpose(), conjugated_if(true, q.as_ref().get(..m, ..)));
        });
        Ok(())
    }
}
