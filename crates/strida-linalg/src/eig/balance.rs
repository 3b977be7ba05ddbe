//! Balancing, which changes no eigenvalue and rounds nothing.
//!
//! A permutation first moves to the ends the eigenvalues that lie exposed on the diagonal. Powers of two then even out
//! the norms of each other row and column. Those norms count the diagonal, since scaling further than that harms the
//! eigenvectors (James, Langou and Lowery, 2014).

use std::ops::Range;

use num_traits::{Float, One, Zero};

use crate::Refusal;
use crate::arena::Arena;
use crate::kernel;
use crate::matrix::{largest, load, rescale};
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// A row and column are scaled only if that leaves less than this share of their norms. More balances further, and
/// slower.
const GAIN: f64 = 0.95;
/// The most sweeps. A long chain of rows can creep towards balance for ever, and stopping early is harmless.
const MAX_SWEEPS: usize = 100;

/// The matrix is `scale P D B D⁻¹ Pᵀ`, where B is the balanced one.
pub(super) struct Balance<'a, R> {
    /// The row of the matrix that each row of B came from.
    pub(super) order: &'a mut [usize],
    /// The diagonal of D.
    pub(super) factors: &'a mut [R],
    pub(super) scale: R,
    /// The nonzeros of each row and column that are off the diagonal, and not yet isolated.
    nonzeros: [&'a mut [usize]; 2],
}

impl<'a, R: Real> Balance<'a, R> {
    pub(super) fn new(arena: &mut Arena<'a>, n: usize) -> Self {
        let nonzeros = [arena.filled(n, 0), arena.filled(n, 0)];
        Balance { order: arena.filled(n, 0), factors: arena.filled(n, R::one()), scale: R::one(), nonzeros }
    }

    /// Fills the working matrix `b` with the balanced form of `a`, which is only permuted unless it `scales`.
    pub(super) fn load<T: Scalar<Re = R>>(
        &mut self,
        mut b: MatMut<'_, T>,
        a: MatRef<'_, T>,
        scales: bool,
        team: Team<'_>,
    ) -> Result<(), Refusal> {
        let (Balance { order, factors, scale, nonzeros }, n) = (self, a.rows());
        load(b.as_mut(), a, team);
        // Norms must not overflow.
        *scale = if largest(b.as_ref())? > R::max_value() * R::epsilon() { R::epsilon().recip() } else { R::one() };
        let coupled = isolate(b.as_ref(), order, nonzeros);
        if coupled.len() < n {
            for (j, &from) in order.iter().enumerate() {
                b.column_mut(j).iter_mut().zip(&**order).for_each(|(to, &row)| *to = a[(row, from)]);
            }
        }
        if !scale.is_one() {
            rescale(b.as_mut(), scale.recip());
        }
        factors.fill(R::one());
        for _ in 0..if scales { MAX_SWEEPS } else { 0 } {
            if coupled.clone().filter(|&i| even_out(b.as_mut(), i, coupled.clone(), &mut factors[i])).count() == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Whether D is too near a multiple of the identity to magnify any error much.
    pub(super) fn is_mild(&self) -> bool {
        let least = self.factors.iter().fold(R::infinity(), |least, &factor| least.min(factor));
        self.factors.iter().all(|&factor| factor <= least + least)
    }
}

/// Finds an `order` of the rows and columns in which the matrix is upper triangular outside one diagonal block, and
/// gives that block.
fn isolate<T: Scalar>(
    a: MatRef<'_, T>,
    order: &mut [usize],
    [in_row, in_column]: &mut [&mut [usize]; 2],
) -> Range<usize> {
    in_row.fill(0);
    in_column.fill(0);
    for (j, in_column) in in_column.iter_mut().enumerate() {
        for (i, (in_row, element)) in in_row.iter_mut().zip(a.column(j)).enumerate() {
            let counts = usize::from(i != j && !element.is_zero());
            *in_row += counts;
            *in_column += counts;
        }
    }
    order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
    let mut block = 0..a.columns();
    loop {
        let index;
        if let Some(place) = block.clone().rfind(|&place| in_row[order[place]] == 0) {
            (index, block.end) = (order[place], block.end - 1);
            order.swap(place, block.end);
        } else if let Some(place) = block.clone().find(|&place| in_column[order[place]] == 0) {
            (index, block.start) = (order[place], block.start + 1);
            order.swap(place, block.start - 1);
        } else {
            return block;
        }
        for &other in &order[block.clone()] {
            in_row[other] -= usize::from(!a[(other, index)].is_zero());
            in_column[other] -= usize::from(!a[(index, other)].is_zero());
        }
    }
}

/// Multiplies column `i` and `factor` by a power of two, and divides row `i` by it, if that is a gain. Says whether it
/// was.
fn even_out<T: Scalar>(mut a: MatMut<'_, T>, i: usize, block: Range<usize>, factor: &mut T::Re) -> bool {
    let (n, zero) = (a.columns(), T::Re::zero());
    let (down, across) = block.fold((zero, zero), |sums, j| (sums.0 + a[(j, i)].size(), sums.1 + a[(i, j)].size()));
    // The power of two within a factor of √2 of the square root of their ratio.
    let step = (across.sqrt() / down.sqrt() * T::Re::of(std::f64::consts::SQRT_2)).unit_scale().recip();
    if down * step + across / step >= (down + across) * T::Re::of(GAIN) {
        return false;
    }
    // The elements outside the block grow too, and so does the factor.
    let limit = T::Re::max_value() * T::Re::epsilon();
    let row_peak = (0..n).fold(zero, |peak, j| peak.max(a[(i, j)].size()));
    let peak = if step > T::Re::one() { kernel::largest_part(a.as_ref().column(i)) * step } else { row_peak / step };
    if peak > limit || !(limit.recip()..limit).contains(&(*factor * step)) {
        return false;
    }
    let diagonal = a[(i, i)];
    kernel::scale_parts(a.column_mut(i), step);
    (0..n).for_each(|j| a[(i, j)] = a[(i, j)].scale(step.recip()));
    a[(i, i)] = diagonal;
    *factor *= step;
    true
}
