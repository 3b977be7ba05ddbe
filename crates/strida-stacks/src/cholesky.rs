//! Cholesky's factorisation, a column at a time.

use crate::lanes::{Mask, Real, Width};
use crate::matrix::{Area, Work, in_blocks};
use crate::number::Number;
use crate::program::{Algorithm, Program, Refused, refuse};
use crate::scaling::lift;
use crate::{Refusal, Stack};

/// Replaces the lower triangle of `a` by its factor. The rest of `a` stays zero.
struct Cholesky {
    a: Area,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack, upper: bool) {
    let [n, _] = stack.shape();
    let a = program.numbers(n, n);
    // The transpose of a Hermitian matrix has the transpose of its upper factor as its lower one.
    program.stage(&stack.transposed_if(upper), |i, j| (j <= i).then(|| a.slot(i, j)), Cholesky { a }, n * n * n / 6);
    program.write(&stack.results([n, n]).transposed_if(upper), |i, j| Some(a.slot(i, j)));
}

impl Algorithm for Cholesky {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let a = work.numbers::<T>(self.a);
        let lifted = lift(a.elements());
        let mut indefinite = Mask::splat(false);
        for j in 0..a.rows() {
            let known = a.row(j).take(j);
            let pivot = a.at(j, j).re() - known.dot(known, T::zero()).re();
            indefinite = indefinite | !(Real::zero().below(pivot) & pivot.is_finite());
            let root = pivot.sqrt();
            a.set(j, j, T::real(root));
            let reciprocal = Real::one() / root;
            in_blocks!(a.corner(j + 1, 0).transposed(), |block, WIDTH| {
                let mut rest = block.row_array::<WIDTH>(j);
                for k in 0..j {
                    for (i, rest) in rest.iter_mut().enumerate() {
                        *rest = rest.sub_product(known.at(k).conj(), block.at(k, i));
                    }
                }
                for (i, rest) in rest.into_iter().enumerate() {
                    block.set(j, i, rest.times(reciprocal));
                }
            });
        }
        if let Some(factor) = lifted {
            a.elements().scale(Real::one() / factor.sqrt());
        }
        refuse(indefinite, Refusal::Indefinite)
    }
}
