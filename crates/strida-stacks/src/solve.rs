//! Solves and inverses. One stage prepares `a` and another substitutes, so a broadcast `a` is prepared only once.

use crate::lanes::{Mask, Real, Width};
use crate::lu::{self, Elimination};
use crate::matrix::{Area, Matrix, Work, in_blocks};
use crate::number::Number;
use crate::packing::{pack, unpack};
use crate::program::{Algorithm, Program, Refused, refuse};
use crate::scaling::lift;
use crate::{Refusal, Stack, Triangular};

/// The three stacks of `a x = b`.
struct System {
    a: Stack,
    b: Stack,
    x: Stack,
}

impl System {
    /// Makes each column a system of its own, if there is only one matrix to fill the lanes.
    fn spread(mut self, program: &mut Program) -> System {
        let columns = self.b.columns.0;
        if self.a.count() == 1 {
            program.spread(columns);
            self.a.batch.push((columns, 0));
            for stack in [&mut self.b, &mut self.x] {
                stack.batch.push(std::mem::replace(&mut stack.columns, (1, 0)));
            }
        }
        self
    }
}

pub(crate) fn plan_general(program: &mut Program, a: &Stack, b: &Stack) {
    let system = System { a: a.clone(), b: b.clone(), x: b.results(b.shape()) }.spread(program);
    let [n, columns] = system.b.shape();
    let (elimination, x) = (lu::stage(program, &system.a, true), program.numbers(n, columns));
    let general = General { elimination, x, inverts: false, packs: false };
    program.stage(&system.b, |i, j| Some(x.slot(i, j)), general, 2 * n * n * columns);
    program.write(&system.x, |i, j| Some(x.slot(i, j)));
}

pub(crate) fn plan_inverse(program: &mut Program, a: &Stack) {
    let [n, _] = a.shape();
    let (elimination, x) = (lu::stage(program, a, true), program.numbers(n, n));
    program.then(General { elimination, x, inverts: true, packs: program.packs(n) }, n * n * n);
    program.write(&a.results([n, n]), |i, j| Some(x.slot(i, j)));
}

pub(crate) fn plan_triangular(program: &mut Program, a: &Stack, b: &Stack, form: Triangular) {
    // `x a = b` is `aᵀ xᵀ = bᵀ`, and an upper system is a lower one with its unknowns in reverse.
    let (transpose, x) = (form.transpose != form.right, b.results(b.shape()).transposed_if(form.right));
    let system = System { a: a.transposed_if(transpose), b: b.transposed_if(form.right), x }.spread(program);
    let [n, columns] = system.b.shape();
    let place = |i: usize| if form.upper == transpose { i } else { n - 1 - i };
    let (a, x, lifted) = (program.numbers(n, n), program.numbers(n, columns), program.reals(1, 1));
    let is_read = |i, j| place(j) < place(i) || (i == j && !form.unit_diagonal);
    let triangle = |i, j| is_read(i, j).then(|| a.slot(place(i), place(j)));
    program.stage(&system.a, triangle, Prepare { a, lifted, form }, n);
    let unknowns = |i, j| Some(x.slot(place(i), j));
    program.stage(&system.b, unknowns, Lower { a, lifted, x, unit_diagonal: form.unit_diagonal }, n * n * columns / 2);
    program.write(&system.x, unknowns);
}

/// Readies a lower triangle for [`Lower`], and refuses a singular one.
struct Prepare {
    a: Area,
    lifted: Area,
    form: Triangular,
}

impl Algorithm for Prepare {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let a = work.numbers::<T>(self.a);
        if self.form.conjugate {
            for x in a.elements().cells() {
                x.set(x.get().conj());
            }
        }
        let (mut factor, mut singular) = (None, Mask::splat(false));
        if !self.form.unit_diagonal {
            factor = lift(a.elements());
            for pivot in a.diagonal().cells() {
                singular = singular | pivot.get().is_zero();
            }
        }
        work.reals(self.lifted).set(0, 0, factor.unwrap_or(Real::one()));
        refuse(singular, Refusal::Singular)
    }
}

/// Solves a lower system in place.
struct Lower {
    a: Area,
    lifted: Area,
    x: Area,
    unit_diagonal: bool,
}

impl Algorithm for Lower {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let x = work.numbers::<T>(self.x);
        x.elements().scale(work.reals(self.lifted).at(0, 0));
        substitute(work.numbers(self.a), x, self.unit_diagonal);
        Ok(())
    }
}

/// Solves in place, by repeating an elimination's steps and then substituting in U.
struct General {
    elimination: Elimination,
    x: Area,
    /// Whether the right-hand side is the identity, rather than what `x` holds.
    inverts: bool,
    packs: bool,
}

impl Algorithm for General {
    #[inline(always)]
    fn run<W: Width, T: Number<W>>(&self, work: Work<W>) -> Result<(), Refused> {
        let Elimination { a, choices, lifted, .. } = self.elimination;
        let (a, choices, factor) = (work.numbers::<T>(a), work.reals(choices).row(0), work.reals(lifted).at(0, 0));
        let whole = work.numbers::<T>(self.x);
        if self.inverts {
            whole.elements().fill(T::zero());
            whole.diagonal().fill(T::real(factor));
        } else if Real::one().below(factor).any() {
            whole.elements().scale(factor);
        }
        let x = if self.packs { pack(whole) } else { whole };
        for k in 0..a.rows() - 1 {
            lu::step(choices.at(k), a.column(k).skip(k + 1), x.corner(k, 0));
        }
        substitute(a.upside_down().transposed().upside_down().transposed(), x.upside_down(), false);
        if self.packs {
            unpack(whole);
        }
        Ok(())
    }
}

/// Replaces `x` by the solution of the system that has it on the right, and the lower triangle of `a` on the left.
#[inline(always)]
fn substitute<W: Width, T: Number<W>>(a: Matrix<T>, x: Matrix<T>, unit_diagonal: bool) {
    in_blocks!(x, |block, WIDTH| for i in 0..block.rows() {
        let (known, pivot, mut rest) = (a.row(i).take(i), a.at(i, i).divisor(), block.row_array::<WIDTH>(i));
        for k in 0..i {
            for (j, rest) in rest.iter_mut().enumerate() {
                *rest = rest.sub_product(known.at(k), block.at(k, j));
            }
        }
        for (j, rest) in rest.into_iter().enumerate() {
            block.set(i, j, if unit_diagonal { rest } else { rest.over(pivot) });
        }
    });
}
