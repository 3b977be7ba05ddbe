//! Gaussian elimination, in which each lane chooses its own pivot rows.

use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Area, Work};
use crate::number::Number;
use crate::pivot::Choice;
use crate::program::{Algorithm, Program, Refused, refuse};
use crate::scaling::lift;
use crate::{MAX_SIDE, Refusal, Stack};

/// Replaces `a` by U and, below its diagonal, L.
#[derive(Clone, Copy)]
pub(crate) struct Lu {
    pub(crate) a: Area,
    /// A column with the number that each row had at first.
    pub(crate) order: Area,
    ending: Ending,
}

#[derive(Clone, Copy)]
enum Ending {
    /// The factors are the result, with the parity of the order.
    Factors { parity: Area },
    /// A solve follows: a singular matrix is refused, and U is left multiplied by `lifted`.
    Solve { lifted: Area },
}

pub(crate) fn plan(program: &mut Program, stack: &Stack) {
    let parity = program.numbers(1, 1);
    let Lu { a, order, .. } = stage(program, stack, Ending::Factors { parity });
    program.write(&stack.results(stack.shape()), |i, j| Some(a.slot(i, j)));
    program.write_indices(&stack.results([a.rows, 1]), order);
    program.write(&stack.results([1, 1]), |_, _| Some(parity.start));
}

/// Adds the stage that factors the matrices of a solve, and leaves in `lifted` what they were multiplied by.
pub(crate) fn stage_for_solve(program: &mut Program, stack: &Stack, lifted: Area) -> Lu {
    stage(program, stack, Ending::Solve { lifted })
}

fn stage(program: &mut Program, stack: &Stack, ending: Ending) -> Lu {
    let [m, n] = stack.shape();
    assert!(m <= MAX_SIDE);
    let lu = Lu { a: program.numbers(m, n), order: program.reals(m, 1), ending };
    program.stage(stack, |i, j| Some(lu.a.slot(i, j)), lu, m * n * m.min(n) / 2);
    lu
}

impl Algorithm for Lu {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let (a, order) = (work.numbers::<T>(self.a), work.reals(self.order));
        let factor = lift(a.elements());
        for i in 0..order.rows() {
            order.set(i, 0, Real::index(i));
        }
        let (mut sign, mut singular) = (Real::one(), Mask::splat(false));
        let steps = a.diagonal().len();
        for k in 0..steps {
            for (row, lanes) in Choice::largest(a.column(k), k, T::size) {
                a.swap_rows(lanes, k, row);
                order.swap_rows(lanes, k, row);
                sign = lanes.select(-sign, sign);
            }
            // Below a zero pivot there are only zeros, which stay as they are.
            let is_zero = a.at(k, k).is_zero();
            let pivot = a.at(k, k).unless(is_zero, T::one()).divisor();
            singular = singular | is_zero;
            for i in k + 1..a.rows() {
                let multiplier = a.at(i, k).over(pivot);
                a.set(i, k, multiplier);
                a.row(i).skip(k + 1).sub_multiple(multiplier, a.row(k).skip(k + 1));
            }
        }
        match self.ending {
            Ending::Factors { parity } => {
                work.numbers(parity).set(0, 0, T::real(sign));
                if let Some(factor) = factor {
                    for k in 0..steps {
                        a.row(k).skip(k).scale(Real::one() / factor);
                    }
                }
                Ok(())
            }
            Ending::Solve { lifted } => {
                work.reals(lifted).set(0, 0, factor.unwrap_or(Real::one()));
                refuse(singular, Refusal::Singular)
            }
        }
    }
}
