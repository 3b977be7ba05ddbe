//! Cholesky's factorisation. One thread factors each diagonal block, and all share what lies below it.

use num_traits::Float;

use crate::Refusal;
use crate::arena::Arena;
use crate::kernel;
use crate::matrix::{clear, line_start, load_lower, padded, slabs, store};
use crate::problem::{Call, Driver};
use crate::product::{self, adjoint};
use crate::scalar::Scalar;
use crate::triangular::Form;
use crate::view::MatMut;

/// The most columns in a block. More make faster products; fewer leave less to one thread.
const BLOCK: usize = 96;
/// The rows or columns that a thread takes at once. More repack the block less often; fewer balance better.
const SLAB: usize = 96;

pub(crate) struct Cholesky<'a, T> {
    l: MatMut<'a, T>,
    upper: bool,
}

impl<'a, T: Scalar> Cholesky<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, upper: bool) -> Self {
        Cholesky { l: arena.matrix(n, n), upper }
    }
}

impl<T: Scalar> Driver<T> for Cholesky<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let n = a.rows();
        // SAFETY: the one result is the factor.
        let factor = unsafe { results.next(n, n) };
        let (a, factor) = if self.upper { (a.transpose(), factor.transpose()) } else { (a, factor) };
        load_lower(self.l.as_mut(), a, team);
        let step = team.alone().step(n, BLOCK, 16);
        for first in (0..n).step_by(step) {
            let (width, rest) = (step.min(n - first), n.saturating_sub(first + step));
            let (block, later) = self.l.as_mut().get(.., first..).split_at_column(width);
            let (above, block) = block.split_at_row(first);
            let (mut diagonal, mut below) = block.split_at_row(padded::<T>(width));
            clear(above);
            factor_block(diagonal.as_mut())?;
            if rest == 0 {
                break;
            }
            let team = team.for_work::<T>(rest * (rest + width) * width / 2);
            let strips = slabs(below.as_mut().transpose(), team.step(rest, SLAB, T::LINE));
            team.each(strips, |(_, strip)| Form { conjugate: true, ..Form::LOWER }.solve(diagonal.as_ref(), strip));
            let most = SLAB.min(rest.div_ceil(2 * team.threads() - 1));
            team.each(slabs(later.get(first + width.., ..), team.step(rest, most, T::LINE)), |(first, slab)| {
                let below = below.as_ref().get(first.., ..);
                let level = below.get(..slab.columns(), ..);
                product::subtract_lower(slab.get(first.., ..), below, adjoint(level));
            });
        }
        store(factor, self.l.as_ref(), team);
        Ok(())
    }
}

/// Factors a working matrix one column at a time, and clears its upper triangle.
fn factor_block<T: Scalar>(mut a: MatMut<'_, T>) -> Result<(), Refusal> {
    let mut weights = [T::zero(); BLOCK];
    for j in 0..a.columns() {
        let (done, rest) = a.as_mut().split_at_column(j);
        let column = rest.into_column(0);
        weights[..j].iter_mut().enumerate().for_each(|(i, weight)| *weight = -done[(j, i)].conj());
        kernel::combine(done.as_ref(), j, &weights, column);
        let pivot = column[j].re().sqrt();
        if !pivot.is_normal() {
            return Err(Refusal::Indefinite);
        }
        kernel::scale(&mut column[line_start::<T>(j)..], T::real(pivot.recip()));
        column[..j].fill(T::zero());
        column[j] = T::real(pivot);
    }
    Ok(())
}
