//! Householder's QR.

use crate::Stack;
use crate::householder::{accumulate, eliminate};
use crate::lanes::{Real, Width};
use crate::matrix::{Area, Work};
use crate::number::Number;
use crate::program::{Algorithm, Program, Refused};
use crate::scaling::lift;

/// Replaces `a` by R and the reflectors, and fills `q`, which may be empty. Both are stored transposed.
struct Qr {
    a: Area,
    taus: Area,
    q: Area,
}

pub(crate) fn plan(program: &mut Program, stack: &Stack, vectors: bool, full: bool) {
    let [m, n] = stack.shape();
    let (k, inner) = (m.min(n), if full { m } else { m.min(n) });
    let (a, taus, q) = (program.numbers(n, m), program.numbers(1, k), program.numbers(inner * usize::from(vectors), m));
    program.stage(stack, |i, j| Some(a.slot(j, i)), Qr { a, taus, q }, m * k * (n + q.rows));
    if vectors {
        program.write(&stack.results([m, inner]), |i, j| Some(q.slot(j, i)));
    }
    program.write(&stack.results([inner, n]), |i, j| (i <= j).then(|| a.slot(j, i)));
}

impl Algorithm for Qr {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let lifted = lift(work.numbers::<T>(self.a).elements());
        let (a, taus) = (work.numbers::<T>(self.a).transposed(), work.numbers(self.taus).row(0));
        for k in 0..taus.len() {
            taus.set(k, eliminate(a.corner(k, k)));
            if let Some(factor) = lifted {
                a.row(k).skip(k).scale(Real::one() / factor);
            }
        }
        accumulate(a, taus, work.numbers(self.q).transposed());
        Ok(())
    }
}
