//! Gaussian elimination, in which each lane chooses its own pivot rows.
//!
//! Lanes choose different rows, so exchanging them would cost more than eliminating. Each step does both in one pass.

use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Area, Line, Matrix, Work, in_blocks};
use crate::number::Number;
use crate::pivot::{Exchanges, largest};
use crate::program::{Algorithm, Program, Refused, refuse};
use crate::scaling::lift;
use crate::{MAX_SIDE, Refusal, Stack};

/// Replaces `a`, multiplied by `lifted`, by U and, below its diagonal, each step's multipliers.
#[derive(Clone, Copy)]
pub(crate) struct Elimination {
    pub(crate) a: Area,
    /// How far below the diagonal each step found its pivot.
    pub(crate) choices: Area,
    pub(crate) lifted: Area,
    refuses_singular: bool,
}

/// Turns an elimination's record into the factors.
struct Factors {
    elimination: Elimination,
    /// A column with the number that each row had at first.
    order: Area,
    parity: Area,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack) {
    let [m, n] = stack.shape();
    assert!(m <= MAX_SIDE);
    let (elimination, order, parity) = (stage(program, stack, false), program.reals(m, 1), program.numbers(1, 1));
    program.then(Factors { elimination, order, parity }, m * m * m.min(n) / 4);
    program.write(&stack.results([m, n]), |i, j| Some(elimination.a.slot(i, j)));
    program.write_indices(&stack.results([m, 1]), order);
    program.write(&stack.results([1, 1]), |_, _| Some(parity.start));
}

/// Adds the stage that reads and eliminates.
pub(crate) fn stage(program: &mut Program, stack: &Stack, refuses_singular: bool) -> Elimination {
    let [m, n] = stack.shape();
    let (a, choices, lifted) = (program.numbers(m, n), program.reals(1, m.min(n)), program.reals(1, 1));
    let elimination = Elimination { a, choices, lifted, refuses_singular };
    program.stage(stack, |i, j| Some(a.slot(i, j)), elimination, m * n * m.min(n) / 2);
    elimination
}

impl Algorithm for Elimination {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let (a, choices) = (work.numbers::<T>(self.a), work.reals(self.choices).row(0));
        work.reals(self.lifted).set(0, 0, lift(a.elements()).unwrap_or(Real::one()));
        let mut singular = Mask::splat(false);
        for k in 0..a.diagonal().len() {
            let column = a.column(k).skip(k);
            let (top, (chosen, pivot)) = (column.at(0), largest(column, T::size));
            // Below a zero pivot there are only zeros, which stay as they are.
            let (divisor, mut place) = (pivot.unless(pivot.is_zero(), T::one()).divisor(), Real::zero());
            singular = singular | pivot.is_zero();
            column.set(0, pivot);
            for x in column.skip(1).cells() {
                place = place + Real::one();
                x.set(x.get().unless(chosen.equals(place), top).over(divisor));
            }
            choices.set(k, chosen);
            step(chosen, column.skip(1), a.corner(k, k + 1));
        }
        if self.refuses_singular { refuse(singular, Refusal::Singular) } else { Ok(()) }
    }
}

/// Exchanges the first row of `a` with the `chosen` one, and subtracts its `multipliers` from the rows below.
#[inline(always)]
pub(crate) fn step<W: Width, T: Number<W>>(chosen: Real<W>, multipliers: Line<T>, a: Matrix<T>) {
    in_blocks!(a, |block, WIDTH| {
        let (top, below) = (block.row_array::<WIDTH>(0), block.corner(1, 0));
        let (mut pivots, mut place) = (top, Real::zero());
        for i in 0..below.rows() {
            place = place + Real::one();
            for (j, pivot) in pivots.iter_mut().enumerate() {
                *pivot = pivot.unless(chosen.equals(place), below.at(i, j));
            }
        }
        let (multipliers, mut place) = (multipliers.take(below.rows()), Real::zero());
        for i in 0..below.rows() {
            let multiplier = multipliers.at(i);
            place = place + Real::one();
            for j in 0..WIDTH {
                below.set(i, j, below.at(i, j).unless(chosen.equals(place), top[j]).sub_product(multiplier, pivots[j]));
            }
        }
        for (j, pivot) in pivots.into_iter().enumerate() {
            block.set(0, j, pivot);
        }
    });
}

impl Algorithm for Factors {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let Elimination { a, choices, lifted, .. } = self.elimination;
        let (a, choices, order) = (work.numbers::<T>(a), work.reals(choices).row(0), work.reals(self.order));
        for i in 0..order.rows() {
            order.set(i, 0, Real::index(i));
        }
        let (mut sign, factor) = (Real::one(), work.reals(lifted).at(0, 0));
        for k in 0..choices.len() {
            sign = choices.at(k).is_zero().select(sign, -sign);
            for (place, lanes) in Exchanges::new(choices.at(k), a.rows() - k) {
                a.left(k).swap_rows(lanes, k, k + place);
                order.left(1).swap_rows(lanes, k, k + place);
            }
            if Real::one().below(factor).any() {
                a.row(k).skip(k).scale(Real::one() / factor);
            }
        }
        work.numbers(self.parity).set(0, 0, T::real(sign));
        Ok(())
    }
}
