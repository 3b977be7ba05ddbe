//! Shortens a very tall matrix for QR or the SVD, by factoring strips of its rows on their own.
//!
//! A strip stays in one thread's cache until its Q is formed. Its R takes its place in the short matrix, which has the
//! same R and singular values as the whole. The leading square is in no strip. That way each reflector of the short
//! matrix meets the head that it would have met in the whole, and gives the same sign to its row of R.

use num_traits::One;

use crate::arena::Arena;
use crate::householder::Blocks;
use crate::kernel;
use crate::matrix::{COPY_WORK, clear, copy, load, rescale, slabs, store};
use crate::problem::Basis;
use crate::product;
use crate::qr::Factors;
use crate::scalar::Scalar;
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The size of a strip. Larger ones leave a shorter matrix, until they leave the second-level cache.
const STRIP_BYTES: usize = 256 << 10;
/// The fewest rows in a strip for each column. Fewer leave too much to do again in the short matrix.
const SHORTENING: usize = 16;
/// The most columns. The blocks of a wider matrix make good use of caches and threads as it is.
const MAX_COLUMNS: usize = 128;
/// Up to this many columns, a row fills too little of a register for a product to write it.
const NARROW: usize = 4;

pub(crate) struct Strips<'a, T> {
    /// The leading rows that are in no strip. Unless the matrix is very tall, they are all of its rows.
    head: usize,
    count: usize,
    /// The rows in a strip. The last is made up with zeros.
    height: usize,
    columns: usize,
    /// The Q of each strip, side by side. It has no columns if they are not needed.
    bases: MatMut<'a, T>,
    desks: &'a mut [(Factors<'a, T>, Blocks<'a, T>)],
}

impl<'a, T: Scalar> Strips<'a, T> {
    /// For an m × n matrix with no more columns than rows, of which `basis` is wanted.
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize, basis: Option<Basis>, threads: usize) -> Self {
        let most = (STRIP_BYTES / size_of::<T>() / n.max(1)).max(n.saturating_mul(SHORTENING));
        if !(1..=MAX_COLUMNS).contains(&n) || m < 2 * most || basis == Some(Basis::Full) {
            return Strips { head: m, count: 0, height: 0, columns: n, bases: arena.matrix(0, 0), desks: &mut [] };
        }
        // An even number of strips keeps two threads level.
        let height = (m - n).div_ceil((m - n).div_ceil(most).next_multiple_of(2));
        let count = (m - n).div_ceil(height);
        let bases = arena.matrix(height, if basis.is_some() { count * n } else { 0 });
        let desks = arena.per_thread(threads, |arena| (Factors::new(arena, height, n), Blocks::new(arena, n, 1)));
        Strips { head: n, count, height, columns: n, bases, desks }
    }

    /// The rows of the short matrix.
    pub(crate) fn rows(&self) -> usize {
        self.head + self.count * self.columns
    }

    /// Fills the working matrix `short` from `a` times `scale`.
    pub(crate) fn shorten(&mut self, mut short: MatMut<'_, T>, a: MatRef<'_, T>, scale: T::Re, team: Team<'_>) {
        let load_scaled = |mut to: MatMut<'_, T>, from: MatRef<'_, T>, team: Team<'_>| {
            load(to.as_mut(), from, team);
            if !scale.is_one() {
                rescale(to, scale);
            }
        };
        let ((head, tail), rows, n, height) = (a.split_at_row(self.head), self.rows(), self.columns, self.height);
        load_scaled(short.as_mut(), head, team);
        if self.count == 0 {
            return;
        }
        let (team, mut bases) = (self.share(team), slabs(self.bases.as_mut(), n));
        let places = slabs(short.get(n..rows, ..).transpose(), n).map(|(first, r)| (first / n, r, bases.next()));
        team.each_at(self.desks, places, |(factors, blocks), (index, r, basis)| {
            let strip = tail.get(index * height..tail.rows().min((index + 1) * height), ..);
            load_scaled(factors.a.as_mut(), strip, team.alone());
            let known = factors.factor(blocks, team.alone());
            let (q, found) = factors.parts();
            copy(r.transpose(), found.as_ref().get(..n, ..));
            if let Some((_, basis)) = basis {
                blocks.expand(q, known, basis, team.alone());
            }
        });
    }

    /// Fills `to` with the vectors of the whole matrix that those of the `short` one stand for.
    pub(crate) fn lengthen(&mut self, to: MatMut<'_, T>, short: MatRef<'_, T>, team: Team<'_>) {
        let ((head, tail), n) = (to.split_at_row(self.head), self.columns);
        store(head, short, team);
        if self.count == 0 {
            return;
        }
        let strips = slabs(tail.transpose(), self.height).map(|(_, strip)| strip.transpose()).enumerate();
        self.share(team).each_at(self.desks, strips, |(Factors { a: desk, .. }, _), (index, strip)| {
            let (basis, weights) = (self.bases.as_ref().slab(index * n, n), short.get((index + 1) * n.., ..));
            let rows = strip.rows();
            if n > NARROW {
                return product::set(strip, basis.get(..rows, ..), weights.get(..n, ..));
            }
            clear(desk.as_mut());
            (0..n).for_each(|j| kernel::combine(basis, 0, weights.column(j), desk.column_mut(j)));
            copy(strip, desk.as_ref().get(..rows, ..));
        });
    }

    /// The threads that a pass over the strips repays.
    fn share<'b>(&self, team: Team<'b>) -> Team<'b> {
        team.for_work::<T>((self.count * self.height).saturating_mul(self.columns * (self.columns + COPY_WORK)))
    }
}
