//! Elimination with row pivoting. A column with no pivot is left as it is, so a singular matrix has finite factors.

use crate::Refusal;
use crate::arena::Arena;
use crate::kernel::{self, Outer};
use crate::matrix::{COPY_WORK, clear, copy, line_start, load, padded, slabs, store};
use crate::problem::{Call, Driver};
use crate::product;
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::triangular::Form;
use crate::view::{MatMut, MatRef};

/// The columns in a block of a large matrix. More make faster products; fewer leave less to one thread.
const BLOCK: usize = 64;
/// The columns in a block of such a block, or of a small matrix. They are eliminated one at a time.
const NARROW: usize = 16;
/// Up to this many columns, a matrix is small.
const SMALL: usize = 160;
/// The most columns that a thread updates at once. More repack the block less often; fewer balance better.
const SLAB: usize = 128;

pub(crate) struct Lu<'a, T> {
    /// U, and L below its diagonal.
    pub(crate) factors: MatMut<'a, T>,
    /// The row that each step exchanged with its own.
    swaps: &'a mut [usize],
    multipliers: &'a mut [T],
    /// Rows of U, transposed.
    desks: &'a mut [MatMut<'a, T>],
}

impl<'a, T: Scalar> Lu<'a, T> {
    pub(crate) fn new(arena: &mut Arena<'a>, m: usize, n: usize, threads: usize) -> Self {
        let desks = arena.desks(threads, SLAB.min(n), BLOCK.min(m));
        Lu { factors: arena.matrix(m, n), swaps: arena.filled(m.min(n), 0), multipliers: arena.vector(m), desks }
    }

    pub(crate) fn factor(&mut self, a: MatRef<'_, T>, team: Team<'_>) {
        let (m, n) = a.shape();
        if !self.swaps.is_empty() {
            load(self.factors.as_mut(), a, team);
            let panel = Panel { rows: m, swaps: self.swaps, multipliers: self.multipliers };
            panel.factor(self.factors.as_mut(), if m.min(n) > SMALL { BLOCK } else { NARROW }, self.desks, team);
        }
    }

    /// Exchanges rows, given by their indices, as the elimination did.
    pub(crate) fn permute(&self, mut exchange: impl FnMut(usize, usize)) {
        self.swaps
            .iter()
            .enumerate()
            .filter(|&(row, &other)| row != other)
            .for_each(|(row, &other)| exchange(row, other));
    }
}

impl<T: Scalar> Driver<T> for Lu<'_, T> {
    fn run(&mut self, Call { a, mut results, team, .. }: Call<'_, T>) -> Result<(), Refusal> {
        let (m, n) = a.shape();
        self.factor(a, team);
        // SAFETY: these are the three results.
        let (factors, order, mut parity) =
            unsafe { (results.next(m, n), results.next::<i64>(1, m), results.next::<T>(1, 1)) };
        if m > 0 && n > 0 {
            store(factors, self.factors.as_ref(), team);
        }
        let (order, mut sign) = (order.transpose().into_column(0), T::Re::of(1.0));
        order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
        self.permute(|row, other| {
            order.swap(row, other);
            sign = -sign;
        });
        parity[(0, 0)] = T::real(sign);
        Ok(())
    }
}

/// The steps that eliminate some columns, of a matrix that starts on the diagonal.
struct Panel<'a, T> {
    /// The rows that are not padding.
    rows: usize,
    /// One for each step, counted from the first of these rows.
    swaps: &'a mut [usize],
    multipliers: &'a mut [T],
}

impl<T: Scalar> Panel<'_, T> {
    /// Factors `a` in blocks of `width` columns.
    fn factor(self, mut a: MatMut<'_, T>, width: usize, desks: &mut [MatMut<'_, T>], team: Team<'_>) {
        let Panel { rows, swaps, multipliers } = self;
        let (k, n) = (swaps.len(), a.columns());
        let factor_block = |panel: Panel<'_, T>, a: MatMut<'_, T>, desk: MatMut<'_, T>| match width {
            NARROW => panel.eliminate(a),
            _ => panel.factor(a, NARROW, &mut [desk], team.alone()),
        };
        let panel = Panel { rows, swaps: &mut swaps[..width.min(k)], multipliers };
        factor_block(panel, a.as_mut().get(.., ..width.min(k)), desks[0].as_mut());
        for first in (0..k).step_by(width) {
            let end = k.min(first + width);
            let (next, (done, later)) = (width.min(k - end), swaps.split_at_mut(end));
            let (block, rest) = a.as_mut().get(first.., first..).split_at_column(end - first);
            let team = team.for_work::<T>((rows - first) * (n - end) * width);
            let slabs = team.look_ahead(rest, next, SLAB);
            let mut ahead = (next > 0).then_some(Panel { rows: rows - end, swaps: &mut later[..next], multipliers });
            team.each_at(desks, slabs.map(|slab| (slab, ahead.take())), |desk, (mut slab, ahead)| {
                update(block.as_ref(), &done[first..], slab.as_mut(), desk.as_mut());
                if let Some(panel) = ahead {
                    factor_block(panel, slab.get(end - first.., ..), desk.as_mut());
                }
            });
        }
        swaps.iter_mut().enumerate().for_each(|(step, other)| *other += step - step % width);
        team.for_work::<T>(k * k * COPY_WORK).each(slabs(a.get(.., ..k), width), |(first, block)| {
            exchange(block, first + width, swaps.get(first + width..).unwrap_or_default());
        });
    }

    /// Factors up to [`NARROW`] columns, one at a time.
    fn eliminate(self, mut a: MatMut<'_, T>) {
        let (multipliers, mut row) = (&mut self.multipliers[..a.rows()], [T::zero(); NARROW]);
        for (j, other) in self.swaps.iter_mut().enumerate() {
            *other = j + kernel::pivot(&a.as_ref().column(j)[j..self.rows]);
            exchange(a.as_mut(), j, &[*other]);
            let (done, rest) = a.as_mut().split_at_column(j + 1);
            let (current, top) = (done.into_column(j), line_start::<T>(j));
            let pivot = current[j];
            multipliers[top..].copy_from_slice(&current[top..]);
            // Without a pivot the multipliers are zero, but the step still carries any NaN on to the diagonal.
            if !pivot.is_zero() {
                kernel::divide(&mut multipliers[top..], pivot);
            }
            multipliers[top..=j].fill(T::zero());
            current[j + 1..].copy_from_slice(&multipliers[j + 1..]);
            (0..rest.columns()).for_each(|i| row[i] = rest[(j, i)].conj());
            kernel::subtract(rest, j, [Outer { column: multipliers, row: &row }]);
        }
    }
}

/// Does to `slab` what the elimination of `block` did, with its `swaps`.
fn update<T: Scalar>(block: MatRef<'_, T>, swaps: &[usize], mut slab: MatMut<'_, T>, desk: MatMut<'_, T>) {
    exchange(slab.as_mut(), 0, swaps);
    let ((mut u, rest), (diagonal, below)) = (slab.split_at_row(swaps.len()), block.split_at_row(swaps.len()));
    let mut rows = desk.get(..padded::<T>(u.columns()), ..u.rows());
    clear(rows.as_mut().get(u.columns().., ..));
    copy(rows.as_mut().get(..u.columns(), ..), u.as_ref().transpose());
    Form::UNIT_LOWER.solve(diagonal, rows.as_mut().transpose());
    let solved = rows.as_ref().get(..u.columns(), ..).transpose();
    copy(u.as_mut(), solved);
    product::subtract(rest, below, u.as_ref());
}

/// Exchanges the rows from `first` on with those that `swaps` gives.
#[inline(never)]
fn exchange<T: Copy>(a: MatMut<'_, T>, first: usize, swaps: &[usize]) {
    for (_, mut slab) in slabs(a, NARROW) {
        for (row, &other) in (first..).zip(swaps).filter(|&(row, &other)| row != other) {
            (0..slab.columns()).for_each(|j| (slab[(row, j)], slab[(other, j)]) = (slab[(other, j)], slab[(row, j)]));
        }
    }
}
