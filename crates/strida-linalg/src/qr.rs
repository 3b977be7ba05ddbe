//! The QR factorisation, by Householder reflectors.
//!
//! Nothing multiplies two elements of the matrix but a reflector's own scaled norm, so columns may have any scales.

use crate::arena::Arena;
use crate::householder::{BLOCK, Blocks, Head, SLAB, Sequence, repays_blocks};
use crate::kernel::{self, Outer};
use crate::matrix::{clear, load, store};
use crate::problem::{Basis, Call, Driver, Failure};
use crate::scalar::Scalar;
use crate::team::Team;
use crate::view::MatMut;

/// A matrix that is factored in place.
pub(crate) struct Factors<'a, T> {
    /// The matrix. Its first k columns become the reflectors, and any others become those of R.
    pub(crate) a: MatMut<'a, T>,
    /// The first k columns of R.
    pub(crate) r: MatMut<'a, T>,
    taus: &'a mut [T],
    rows: [&'a mut [T]; 2],
}

impl<'a, T: Scalar> Factors<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize) -> Self {
        let (k, n) = (m.min(n), if m == 0 { 0 } else { n });
        let rows = [arena.vector(n), arena.vector(n)];
        Factors { a: arena.matrix(m, n), r: arena.matrix(k, k), taus: arena.vector(k), rows }
    }

    /// Q, once the matrix is factored, and R's first k columns.
    pub(crate) fn parts(&mut self) -> (Sequence<'_, T>, MatMut<'_, T>) {
        let vectors = self.a.as_ref().get(.., ..self.r.columns());
        (Sequence { vectors, taus: self.taus, first_row: 0 }, self.r.as_mut())
    }

    /// Factors the matrix. Gives the number of reflectors whose triangles it has left in `blocks`.
    pub(crate) fn factor(&mut self, blocks: &mut Blocks<'_, T>, team: Team<'_>) -> usize {
        let Factors { a, r, taus, rows } = self;
        let ((m, n), k) = (a.shape(), r.columns());
        let mut panel = Panel { first: 0, r: r.as_mut(), taus, rows: rows.each_mut().map(|row| &mut **row) };
        if !repays_blocks(m.max(n), n, k) {
            panel.factor(a.as_mut(), k);
            return 0;
        }
        panel.factor_block(a.as_mut().get(.., ..k.min(BLOCK)), blocks.triangles.as_mut());
        for first in (0..k).step_by(BLOCK) {
            let end = k.min(first + BLOCK);
            let (next, (done, rest)) = (BLOCK.min(k - end), a.as_mut().split_at_column(end));
            let (triangles, later_triangles) = blocks.triangles.as_mut().split_at_column(end);
            let q = Sequence { vectors: done.as_ref().get(.., first..), taus: &[], first_row: first };
            let team = team.for_work::<T>((m - first) * (n - end) * 2 * BLOCK);
            let slabs = team.look_ahead(rest, next, SLAB);
            panel.first = end;
            let mut ahead = (next > 0).then_some((&mut panel, later_triangles));
            team.each_at(&mut blocks.desks, slabs.map(|slab| (slab, ahead.take())), |desk, (mut slab, ahead)| {
                q.apply_block(triangles.as_ref().get(.., first..), true, slab.as_mut(), desk.as_mut());
                if let Some((panel, triangle)) = ahead {
                    panel.factor_block(slab, triangle);
                }
            });
        }
        k
    }
}

/// What factors columns one at a time.
struct Panel<'a, T> {
    /// The index of the next column.
    first: usize,
    r: MatMut<'a, T>,
    taus: &'a mut [T],
    rows: [&'a mut [T]; 2],
}

impl<T: Scalar> Panel<'_, T> {
    /// Turns `count` columns of `a` into reflectors, and applies them to its other columns. Each pass applies one
    /// reflector and prepares the next.
    fn factor(&mut self, mut a: MatMut<'_, T>, count: usize) {
        let ([row, dots], width) = (&mut self.rows, a.columns());
        for j in 0..count {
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
        if count > 0 {
            let (done, rest) = a.split_at_column(count);
            let last = Outer { column: done.as_ref().column(count - 1), row: &row[count..] };
            kernel::subtract(rest, self.first + count - 1, [last]);
        }
    }

    fn factor_block(&mut self, mut a: MatMut<'_, T>, triangle: MatMut<'_, T>) {
        let count = a.columns();
        self.factor(a.as_mut(), count);
        Sequence { vectors: a.as_ref(), taus: &self.taus[self.first..], first_row: self.first }.find_triangle(triangle);
    }
}

pub(crate) struct Qr<'a, T> {
    factors: Factors<'a, T>,
    blocks: Blocks<'a, T>,
    q: Option<MatMut<'a, T>>,
}

impl<'a, T: Scalar> Qr<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize, basis: Option<Basis>, threads: usize) -> Self {
        let q = basis.map(|basis| arena.matrix(m, if basis == Basis::Full { m } else { m.min(n) }));
        Qr { factors: Factors::new(arena, m, n), blocks: Blocks::new(arena, m.min(n), threads), q }
    }
}

impl<T: Scalar> Driver<T> for Qr<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Failure> {
        let (Qr { factors, blocks, q }, (m, n)) = (self, a.shape());
        if m == 0 {
            return Ok(());
        }
        load(factors.a.as_mut(), a, team);
        let known = factors.factor(blocks, team);
        if let Some(q) = q {
            blocks.expand(factors.parts().0, known, q.as_mut(), team);
            // SAFETY: Q comes first.
            store(unsafe { results.next(m, q.columns()) }, q.as_ref(), team);
        }
        let k = m.min(n);
        // SAFETY: R comes last, and has a row for each column of Q.
        let r = unsafe { results.next(q.as_ref().map_or(k, |q| q.columns()), n) };
        let (r, below) = r.split_at_row(k);
        let (square, beside) = r.split_at_column(k);
        store(square, factors.r.as_ref(), team);
        store(beside, factors.a.as_ref().get(.., k..), team);
        clear(below.transpose());
        Ok(())
    }
}
