//! Linear systems and the inverse.
//!
//! The columns of all the right-hand sides are solved together, a slab at a time. So a matrix that many share is
//! factored once, and is applied to them by matrix products.

use std::ops::Range;

use strida_threads::pieces;

use crate::Refusal;
use crate::arena::Arena;
use crate::list::List;
use crate::lu::Lu;
use crate::matrix::{clear, copy, padded, slabs};
use crate::problem::{Call, Driver, Sides};
use crate::scalar::Scalar;
use crate::team::Team;
use crate::triangular::Form;
use crate::view::{MatMut, MatRef};

/// The most columns that are solved at once. More reread the matrix less often; fewer stay in the cache.
const SLAB: usize = 96;

/// Room for each thread's slab of right-hand sides.
struct Slabs<'a, T> {
    /// The columns in all the sides.
    total: usize,
    /// Each holds a slab's transpose, so that its rows are dense. A single column is held as it is.
    desks: &'a mut [MatMut<'a, T>],
}

impl<'a, T: Scalar> Slabs<'a, T> {
    fn new(arena: &mut Arena<'a>, n: usize, total: usize, threads: usize) -> Self {
        let desks = if total == 1 { arena.desks(1, n, 1) } else { arena.desks(threads, SLAB.min(total), n) };
        Slabs { total, desks }
    }

    /// Solves every side. Row `i` of a slab comes from row `order[i]` of its sides, if there is an order.
    fn solve(
        &mut self,
        n: usize,
        (sides, order): (Sides<'_>, Option<&[usize]>),
        team: Team<'_>,
        solve: &(dyn Fn(MatMut<'_, T>) + Sync),
    ) {
        let total = self.total;
        let team = if total > T::LINE { team.for_work::<T>((n * n).saturating_mul(total)) } else { team.alone() };
        team.each_at(self.desks, pieces(0..total, team.step(total, SLAB, T::LINE)), |desk, columns| {
            let mut slab = if total == 1 { desk.as_mut().get(..n, ..) } else { with_dense_rows(desk, columns.len()) };
            // SAFETY: the caller of `Problem::run` vouches for the sides, and no other slab has these columns.
            let parts = || unsafe { parts::<T>(sides, n, columns.clone()) };
            for (first, b, _) in parts() {
                let mut to = slab.as_mut().slab(first, b.columns());
                let Some(order) = order else {
                    copy(to, b);
                    continue;
                };
                for (i, &row) in order.iter().enumerate() {
                    (0..b.columns()).for_each(|j| to[(i, j)] = b[(row, j)]);
                }
            }
            solve(slab.as_mut());
            for (first, b, x) in parts() {
                copy(x, slab.as_ref().slab(first, b.columns()));
            }
        });
    }
}

/// A slab of `columns`, and then zeros up to a whole cache line.
fn with_dense_rows<'a, T: Scalar>(desk: &'a mut MatMut<'_, T>, columns: usize) -> MatMut<'a, T> {
    let mut transpose = desk.as_mut().get(..padded::<T>(columns), ..);
    clear(transpose.as_mut().get(columns.., ..));
    transpose.transpose()
}

/// The part of each side that is among `columns` of them all: where it starts among those, the part, and its solution.
///
/// # Safety
///
/// The sides and solutions are valid, with `n` rows, and nothing else uses these columns of the solutions.
unsafe fn parts<'a, T: 'a>(
    sides: Sides<'a>,
    n: usize,
    columns: Range<usize>,
) -> impl Iterator<Item = (usize, MatRef<'a, T>, MatMut<'a, T>)> {
    (columns.start / sides.columns..columns.end.div_ceil(sides.columns)).map(move |index| {
        let start = index * sides.columns;
        let part = columns.start.saturating_sub(start)..sides.columns.min(columns.end - start);
        // SAFETY: the caller's promise is passed on.
        unsafe {
            let ([b, x], first) = ((sides.at)(index), start + part.start - columns.start);
            (first, b.view(n, sides.columns).get(.., part.clone()), x.view(n, sides.columns).get(.., part))
        }
    })
}

fn check_diagonal<T: Scalar>(a: MatRef<'_, T>) -> Result<(), Refusal> {
    if (0..a.columns()).any(|i| a[(i, i)].is_zero()) { Err(Refusal::Singular) } else { Ok(()) }
}

/// The factors of a matrix that must not be singular.
struct Regular<'a, T> {
    lu: Lu<'a, T>,
    order: List<'a, usize>,
}

impl<'a, T: Scalar> Regular<'a, T> {
    fn new(arena: &mut Arena<'a>, n: usize, threads: usize) -> Self {
        Regular { lu: Lu::new(arena, n, n, threads), order: arena.list(n) }
    }

    /// Gives L and U, and the row of the matrix that each of theirs came from.
    fn factor(&mut self, a: MatRef<'_, T>, team: Team<'_>) -> Result<(MatRef<'_, T>, &[usize]), Refusal> {
        let Regular { lu, order } = self;
        lu.factor(a, team);
        check_diagonal(lu.factors.as_ref())?;
        order.refill(0..a.rows());
        lu.permute(|row, other| order.swap(row, other));
        Ok((lu.factors.as_ref().get(..a.rows(), ..), order))
    }
}

pub(crate) struct Triangular<'a, T> {
    form: Form,
    slabs: Slabs<'a, T>,
}

impl<'a, T: Scalar> Triangular<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, form: Form, sides: usize, threads: usize) -> Self {
        Triangular { form, slabs: Slabs::new(arena, n, sides, threads) }
    }
}

impl<T: Scalar> Driver<T> for Triangular<'_, T> {
    fn run(&mut self, Call { a, sides, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let form = self.form;
        if !form.unit_diagonal {
            check_diagonal(a)?;
        }
        self.slabs.solve(a.rows(), (sides, None), team, &|x| form.solve(a, x));
        Ok(())
    }
}

pub(crate) struct General<'a, T> {
    lu: Regular<'a, T>,
    slabs: Slabs<'a, T>,
}

impl<'a, T: Scalar> General<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, sides: usize, threads: usize) -> Self {
        General { lu: Regular::new(arena, n, threads), slabs: Slabs::new(arena, n, sides, threads) }
    }
}

impl<T: Scalar> Driver<T> for General<'_, T> {
    fn run(&mut self, Call { a, sides, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let (factors, order) = self.lu.factor(a, team)?;
        self.slabs.solve(a.rows(), (sides, Some(order)), team, &|mut x| {
            Form::UNIT_LOWER.solve(factors, x.as_mut());
            Form::UPPER.solve(factors, x);
        });
        Ok(())
    }
}

pub(crate) struct Inverse<'a, T> {
    lu: Regular<'a, T>,
    /// The transpose of `U⁻¹ L⁻¹`, which is the inverse with its columns out of order.
    transpose: MatMut<'a, T>,
}

impl<'a, T: Scalar> Inverse<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, n: usize, threads: usize) -> Self {
        Inverse { lu: Regular::new(arena, n, threads), transpose: arena.matrix(n, n) }
    }
}

impl<T: Scalar> Driver<T> for Inverse<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let (n, (factors, order)) = (a.rows(), self.lu.factor(a, team)?);
        let team = team.for_work::<T>(n * n * n / 2);
        team.each(slabs(self.transpose.as_mut().transpose(), team.step(n, SLAB, T::LINE)), |(first, mut x)| {
            clear(x.as_mut().transpose());
            (0..x.columns().min(n - first)).for_each(|j| x[(first + j, j)] = T::one());
            Form::UNIT_LOWER.solve(factors.get(first.., first..), x.as_mut().get(first.., ..));
            Form::UPPER.solve(factors, x);
        });
        // SAFETY: the one result is the inverse.
        let inverse = unsafe { results.next::<T>(n, n) };
        team.each(slabs(inverse.transpose(), team.step(n, n.max(1), 1)), |(first, mut rows)| {
            for i in 0..rows.columns() {
                let (to, from) = (rows.column_mut(i), self.transpose.as_ref().column(first + i));
                order.iter().zip(from).for_each(|(&j, &value)| to[j] = value);
            }
        });
        Ok(())
    }
}
