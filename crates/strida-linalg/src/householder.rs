//! Householder reflectors `I - τ v vᴴ`, and products of them.
//!
//! Each `v` is a whole working column: zeros, a one, and then its tail. `τ` is chosen so that what is left of the
//! reflected vector is real, as in LAPACK. Only a tail that is negligible beside its own head is ever dropped, so rank
//! does not matter.

use num_traits::{Float, One, Zero};

use crate::arena::Arena;
use crate::kernel::{self, Outer};
use crate::matrix::{line_start, padded, set_identity, slabs};
use crate::product::{self, adjoint};
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The reflectors in a block. More make faster products, and waste more on the block's own triangle.
pub(crate) const BLOCK: usize = 32;
/// Up to this many rows, reflectors are applied one by one: blocks would not repay their preparation.
pub(crate) const SHORT: usize = 128;
/// The most columns that a block is applied to at once. More repack it less often; fewer stay in the cache.
pub(crate) const SLAB: usize = 128;
/// The most columns that single reflectors are applied to at once, which stay in the first-level cache if they are
/// short.
const NARROW_SLAB: usize = 32;

/// Whether `count` reflectors are applied to a matrix of this shape faster by blocks than singly.
pub(crate) fn repays_blocks(rows: usize, columns: usize, count: usize) -> bool {
    rows > SHORT && columns > BLOCK && count >= BLOCK / 2
}

/// The scalars of a reflector.
pub(crate) struct Head<T: Scalar> {
    /// What is left of the vector.
    pub(crate) beta: T::Re,
    pub(crate) tau: T,
    /// What turns the vector's tail into that of `v`.
    pub(crate) factor: T,
}

impl<T: Scalar> Head<T> {
    /// For a vector of moderate size that starts with `alpha`, and whose tail's squares add up to `tail`.
    #[inline(always)]
    pub(crate) fn new(alpha: T, tail: T::Re) -> Self {
        if tail.is_zero() && alpha.im().is_zero() {
            return Head { beta: alpha.re(), tau: T::zero(), factor: T::zero() };
        }
        let beta = -(alpha.norm_sqr() + tail).sqrt().copysign(alpha.re());
        let lead = alpha - T::real(beta);
        let tau = T::new(-lead.re() / beta, -lead.im() / beta);
        Head { beta, tau, factor: if T::IS_COMPLEX { T::one().over(lead) } else { T::one() / lead } }
    }

    /// Replaces the working column `x` with the `v` whose adjoint reflector clears it below row `at`.
    pub(crate) fn reflect(x: &mut [T], at: usize) -> Self {
        let mut alpha = x[at];
        x[..=at].fill(T::zero());
        let lines = &mut x[line_start::<T>(at)..];
        let (mut tail, mut unit) = (kernel::dot(lines, lines, 0).re(), T::Re::one());
        if !(tail + alpha.norm_sqr()).is_safe_square() {
            unit = kernel::largest_part(lines).max(alpha.size()).unit_scale();
            kernel::scale_parts(lines, unit);
            (alpha, tail) = (alpha.scale(unit), kernel::dot(lines, lines, 0).re());
        }
        let Head { beta, tau, factor } = Head::new(alpha, tail);
        kernel::scale(lines, factor);
        x[at] = T::one();
        Head { beta: beta / unit, tau, factor: factor.scale(unit) }
    }
}

/// The product Q of a sequence of reflectors.
#[derive(Clone, Copy)]
pub(crate) struct Sequence<'a, T> {
    pub(crate) vectors: MatRef<'a, T>,
    pub(crate) taus: &'a [T],
    /// The row of the first vector's one. Each of the others has it one lower.
    pub(crate) first_row: usize,
}

impl<T: Scalar> Sequence<'_, T> {
    fn len(self) -> usize {
        self.vectors.columns()
    }

    /// Up to [`BLOCK`] reflectors from `first`.
    fn block(self, first: usize) -> Self {
        let vectors = self.vectors.slab(first, BLOCK.min(self.len() - first));
        Sequence { vectors, taus: &self.taus[first..], first_row: self.first_row + first }
    }

    /// Finds the upper triangular `t` for which one block's Q is `I - V t Vᴴ`.
    pub(crate) fn find_triangle(self, mut t: MatMut<'_, T>) {
        let (v, count) = (self.vectors.get(line_start::<T>(self.first_row).., ..), self.len());
        product::set(t.as_mut().get(..count, ..count), adjoint(v), v);
        for j in 0..count {
            let (known, rest) = t.as_mut().split_at_column(j);
            let (next, mut weights) = (rest.into_column(0), [T::zero(); BLOCK]);
            weights.iter_mut().zip(&next[..j]).for_each(|(weight, &dot)| *weight = -self.taus[j] * dot);
            next.fill(T::zero());
            kernel::combine(known.as_ref().get(..padded::<T>(j), ..), 0, &weights, next);
            next[j] = self.taus[j];
        }
    }

    /// Multiplies `c` by one block's Q, or its adjoint. `desk` has room for two blocks of rows.
    pub(crate) fn apply_block(self, t: MatRef<'_, T>, is_adjoint: bool, c: MatMut<'_, T>, desk: MatMut<'_, T>) {
        let (top, count) = (line_start::<T>(self.first_row), self.len());
        let (v, c, t) = (self.vectors.get(top.., ..), c.get(top.., ..), t.get(..count, ..count));
        let (dots, weights) = desk.get(.., ..c.columns()).split_at_row(BLOCK);
        let (mut dots, mut weights) = (dots.get(..count, ..), weights.get(..count, ..));
        product::set(dots.as_mut(), adjoint(v), c.as_ref());
        product::set(weights.as_mut(), if is_adjoint { adjoint(t) } else { t.into() }, dots.as_ref());
        product::subtract(c, v, weights.as_ref());
    }

    /// Multiplies up to [`NARROW_SLAB`] columns by Q, one reflector at a time. If they are those of the identity from
    /// column `identity` on, reflectors skip the ones that they would not change.
    fn apply_singly(self, mut c: MatMut<'_, T>, identity: Option<usize>) {
        let (mut row, mut dots) = ([T::zero(); NARROW_SLAB], [T::zero(); NARROW_SLAB]);
        let mut pending = None;
        for j in (0..self.len()).rev() {
            let (from, v) = (self.first_row + j, self.vectors.column(j));
            let first = identity.map_or(0, |first| from.saturating_sub(first));
            if first >= c.columns() {
                continue;
            }
            let c = c.as_mut().get(.., first..);
            let live = first..first + c.columns();
            match pending.replace(v) {
                None => kernel::project(c.as_ref(), from, v, &mut dots[first..]),
                Some(column) => {
                    kernel::subtract_project(c, from, [Outer { column, row: &row[first..] }], (v, &mut dots[first..]));
                }
            }
            row[live.clone()].iter_mut().zip(&dots[live]).for_each(|(row, &dot)| *row = self.taus[j].conj() * dot);
        }
        if let Some(column) = pending {
            kernel::subtract(c, self.first_row, [Outer { column, row: &row }]);
        }
    }
}

/// The memory in which sequences are applied by blocks.
pub(crate) struct Blocks<'a, T> {
    /// The triangle of each block, side by side.
    pub(crate) triangles: MatMut<'a, T>,
    pub(crate) desks: &'a mut [MatMut<'a, T>],
}

impl<'a, T: Scalar> Blocks<'a, T> {
    /// For up to `count` reflectors.
    pub(crate) fn new(arena: &mut Arena<'a>, count: usize, threads: usize) -> Self {
        Blocks { triangles: arena.matrix(BLOCK, count), desks: arena.desks(threads, 2 * BLOCK, SLAB) }
    }

    /// Multiplies the working matrix `c` by Q.
    pub(crate) fn apply(&mut self, q: Sequence<'_, T>, c: MatMut<'_, T>, team: Team<'_>) {
        self.multiply(q, 0, c, false, team);
    }

    /// Writes the first columns of Q. The triangles of the first `known` reflectors have been found already.
    pub(crate) fn expand(&mut self, q: Sequence<'_, T>, known: usize, c: MatMut<'_, T>, team: Team<'_>) {
        self.multiply(q, known, c, true, team);
    }

    fn multiply(&mut self, q: Sequence<'_, T>, known: usize, c: MatMut<'_, T>, expands: bool, team: Team<'_>) {
        let ((rows, columns), count) = (c.shape(), q.len());
        let team = team.for_work::<T>(rows * columns * count);
        if !repays_blocks(rows, columns, count) {
            return team.each(slabs(c, team.step(columns, NARROW_SLAB, 4)), |(first, mut slab)| {
                if expands {
                    set_identity(slab.as_mut(), first);
                }
                q.apply_singly(slab, expands.then_some(first));
            });
        }
        let unknown = slabs(self.triangles.as_mut().get(.., known..count), BLOCK);
        team.each(unknown, |(first, t)| q.block(known + first).find_triangle(t));
        // The later columns of Q take longer, so threads need more slabs to finish together.
        let most = if expands && team.threads() > 1 { SLAB.min(columns.div_ceil(2 * team.threads())) } else { SLAB };
        let triangles = self.triangles.as_ref();
        team.each_at(self.desks, slabs(c, team.step(columns, most, 8)), |desk, (first, mut slab)| {
            if expands {
                set_identity(slab.as_mut(), first);
            }
            for start in (0..count).step_by(BLOCK).rev() {
                let skipped = if expands { (q.first_row + start).saturating_sub(first) } else { 0 };
                if skipped < slab.columns() {
                    let c = slab.as_mut().get(.., skipped..);
                    q.block(start).apply_block(triangles.get(.., start..), false, c, desk.as_mut());
                }
            }
        });
    }
}
