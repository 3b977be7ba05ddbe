//! The product of an elimination's pivots. Its exponent is kept apart, so only the result itself can leave the range.

use crate::Stack;
use crate::lanes::{Real, Width};
use crate::lu::{self, Elimination};
use crate::matrix::{Area, Work};
use crate::number::Number;
use crate::program::{Algorithm, Program, Refused};

struct Determinant {
    elimination: Elimination,
    result: Area,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack) {
    let (elimination, result) = (lu::stage(program, stack, false), program.numbers(1, 1));
    program.then(Determinant { elimination, result }, 10 * stack.rows.0);
    program.write(&stack.results([1, 1]), |_, _| Some(result.start));
}

/// Divides `x` by the power of two that brings it near 1, whose exponent it adds to `exponent`.
#[inline(always)]
fn near_one<W: Width, T: Number<W>>(x: T, exponent: &mut Real<W>) -> T {
    let (power, reciprocal) = x.peak().binade();
    *exponent = *exponent + power.exponent();
    x.times(reciprocal)
}

impl Algorithm for Determinant {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let Elimination { a, choices, lifted, .. } = self.elimination;
        let (pivots, choices) = (work.numbers::<T>(a).diagonal(), work.reals(choices).row(0));
        let mut exponent = -Real::index(pivots.len()) * work.reals(lifted).at(0, 0).exponent();
        let mut product = T::one();
        for (pivot, choice) in pivots.pairs(choices) {
            let sign = choice.get().is_zero().select(Real::one(), -Real::one());
            let factor = near_one(pivot.get(), &mut exponent).times(sign);
            product = near_one(product * factor, &mut exponent);
        }
        // Two normal powers reach past both ends of the range, and only the second can round.
        let limit = Real::splat(1.0 / W::MIN_POSITIVE).exponent();
        for _ in 0..2 {
            let part = exponent.max(-limit).min(limit);
            (product, exponent) = (product.times(part.power_of_two()), exponent - part);
        }
        // Adding zero turns -0 into 0.
        work.numbers(self.result).set(0, 0, product + T::zero());
        Ok(())
    }
}
