//! The QR iteration, from Hessenberg to Schur form.
//!
//! A small matrix takes Francis's double steps. A large one first finds the Schur form of a window at its bottom. That
//! shows eigenvalues that have converged before the subdiagonal does, and the window's others are the shifts of the
//! next sweep (aggressive early deflation: Braman, Byers and Mathias, 2002).

use std::mem::MaybeUninit;
use std::ops::Range;

use num_traits::{Float, Zero};

use super::block::Block;
use super::sweep::{MAX_BULGES, MAX_WINDOW, Similarity};
use super::tiny;
use crate::Refusal;
use crate::arena::Arena;
use crate::condense::Hessenberg;
use crate::householder::Blocks;
use crate::list::List;
use crate::matrix::{clear, copy, largest, set_identity};
use crate::product::{self, conjugated_if};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The fewest rows that repay early deflation.
const LARGE: usize = 80;
/// A block of up to this many rows is taken whole as the window.
const WHOLE: usize = 24;
/// A window that deflates one row in this many is followed by another, and not by a sweep.
const WORTH_ANOTHER: usize = 5;
/// After each run of this many sweeps that deflate nothing, one takes exceptional shifts.
const PATIENCE: usize = 8;
/// After this many, a subdiagonal element need only be small beside the whole matrix, and not beside its neighbours.
const RELAXED: usize = 3 * PATIENCE;
/// After this many, the iteration has failed.
const MAX_SWEEPS: usize = 100 * PATIENCE;

/// The rows in the window of a block with `rows`. More deflate more and give more shifts, at a cost that grows as the
/// cube.
fn window_rows(rows: usize) -> usize {
    if rows <= WHOLE { rows } else { (2 * rows.isqrt()).min(MAX_WINDOW) }
}

impl<T: Scalar> Similarity<'_, '_, T> {
    /// Brings the rows from `first` on to Schur form.
    pub(super) fn iterate(
        &mut self,
        first: usize,
        mut deflation: Option<&mut Deflation<'_, T>>,
    ) -> Result<(), Refusal> {
        let mut room = [const { MaybeUninit::uninit() }; MAX_BULGES];
        let (mut end, mut stalls, mut shifts) = (self.n, 0, List::new(&mut room));
        while end > first + 1 {
            let floor = match stalls {
                ..RELAXED => tiny(),
                RELAXED..MAX_SWEEPS => largest(self.h.as_ref())? * T::Re::epsilon() + tiny::<T::Re>(),
                _ => return Err(Refusal::NoConvergence),
            };
            let block = self.last_block(first..end, floor);
            if block.len() <= 2 {
                self.finish(block.clone());
                (end, stalls) = (block.start, 0);
                continue;
            }
            stalls += 1;
            shifts.clear();
            if let Some(deflation) = &mut deflation {
                let (rows, deflated) =
                    (window_rows(block.len()), deflation.run(self, block.clone(), floor, &mut shifts)?);
                if deflated > 0 {
                    (end, stalls) = (end - deflated, 0);
                }
                if deflated * WORTH_ANOTHER >= rows || end - block.start <= WHOLE {
                    continue;
                }
            }
            if stalls > 0 && stalls % PATIENCE == 0 {
                let rows = (block.start + 2..end).rev().step_by(2).take(shifts.len().max(1));
                shifts.refill(rows.map(|row| Block::exceptional(self.h.as_ref(), row, stalls + end - row)));
            } else if shifts.is_empty() {
                shifts.push(Block::at(self.h.as_ref(), end - 2).shifts());
            }
            self.sweep(block.start..end, &shifts);
        }
        Ok(())
    }

    /// The last block of `rows` that has no negligible element on its subdiagonal. The one before it is cleared.
    fn last_block(&mut self, rows: Range<usize>, floor: T::Re) -> Range<usize> {
        let h = &mut self.h;
        let is_negligible = |&row: &usize| {
            let (size, mut scale) = (h[(row, row - 1)].size(), h[(row - 1, row - 1)].size() + h[(row, row)].size());
            if scale.is_zero() {
                scale = h[(row + 1, row)].size() + h[(row - 1, row.saturating_sub(2))].size();
            }
            size <= floor || (size <= scale * T::Re::epsilon() && Block::at(h.as_ref(), row - 1).keeps_corner())
        };
        let Some(start) = (rows.start + 1..rows.end).rfind(is_negligible) else { return rows };
        h[(start, start - 1)] = T::zero();
        start..rows.end
    }

    /// Makes a block of two rows triangular, unless it is a real one with complex eigenvalues.
    fn finish(&mut self, rows: Range<usize>) {
        let (first, block) = (rows.start, Block::at(self.h.as_ref(), rows.start));
        if rows.len() == 2
            && let Some((z, [far, near])) = block.split()
        {
            self.chase(rows, 1, &|_, _| [z, block.c, T::zero()]);
            (self.h[(first, first)], self.h[(first + 1, first)], self.h[(first + 1, first + 1)]) =
                (far, T::zero(), near);
        }
    }
}

/// The memory for early deflation. The window lies from row and column 1 of these matrices, and the *spike*, which
/// links it to the rest of its block, in column 0.
pub(super) struct Deflation<'a, T> {
    window: MatMut<'a, T>,
    /// The window's Schur vectors, the return to Hessenberg form, and their product.
    transforms: [MatMut<'a, T>; 3],
    hessenberg: Hessenberg<'a, T>,
    blocks: Blocks<'a, T>,
}

impl<'a, T: Scalar> Deflation<'a, T> {
    /// For a matrix of order `n`, if that is large enough.
    pub(super) fn new(arena: &mut Arena<'a>, n: usize) -> Option<Self> {
        let order = window_rows(n).max(WHOLE) + 2;
        (n >= LARGE).then(|| Deflation {
            window: arena.matrix(order, order),
            transforms: [(); 3].map(|()| arena.matrix(order, order)),
            hessenberg: Hessenberg::new(arena, order, 1),
            blocks: Blocks::new(arena, order, 1),
        })
    }

    /// Deflates what it can at the bottom of `block`, and gives the number of rows. Adds to `shifts`.
    fn run(
        &mut self,
        whole: &mut Similarity<'_, '_, T>,
        block: Range<usize>,
        floor: T::Re,
        shifts: &mut List<'_, Block<T>>,
    ) -> Result<usize, Refusal> {
        let Deflation { window: t, transforms: [v, q, both], hessenberg, blocks } = self;
        let (rows, team) = (window_rows(block.len()), whole.team.alone());
        let (window, inner) = (block.end - rows..block.end, 1..rows + 1);
        let link = if window.start > block.start { whole.h[(window.start, window.start - 1)] } else { T::zero() };
        clear(t.as_mut());
        copy(t.as_mut().get(inner.clone(), inner.clone()), whole.h.as_ref().get(window.clone(), window.clone()));
        set_identity(v.as_mut(), 0);
        let (h, z) = (t.as_mut(), Some(v.as_mut()));
        Similarity { h, z, n: inner.end, desks: whole.desks, log: whole.log, team }.iterate(1, None)?;

        let spike = |row: usize| link * v[(1, row)].conj();
        let mut kept = rows;
        while kept > 0 {
            let (first, scale) = match Block::around(t.as_ref(), kept) {
                Some((first, pair)) => (first, pair.upper_eigenvalue().size()),
                None => (kept, t[(kept, kept)].size()),
            };
            let scale = if scale.is_zero() { link.size() } else { scale };
            if (first..=kept).any(|row| spike(row).size() > floor.max(scale * T::Re::epsilon())) {
                break;
            }
            kept = first - 1;
        }
        collect_shifts(t.as_ref(), kept, (rows / 3).min(MAX_BULGES), shifts);
        if kept == rows {
            return Ok(0);
        }

        (1..=kept).for_each(|row| t[(row, 0)] = spike(row));
        let back = hessenberg.reduce(t.as_mut().get(.., ..inner.end), kept + 1, team);
        blocks.expand(back, 0, q.as_mut().get(.., ..inner.end), team);
        let mut transform = both.as_mut().get(..rows, ..rows);
        product::set(
            transform.as_mut(),
            v.as_ref().get(inner.clone(), inner.clone()),
            q.as_ref().get(inner.clone(), inner.clone()),
        );
        copy(whole.h.as_mut().get(window.clone(), window.clone()), t.as_ref().get(inner.clone(), inner));
        if window.start > block.start {
            whole.h[(window.start, window.start - 1)] = t[(1, 0)];
        }
        whole.catch_up(
            &block,
            window.clone(),
            [window.start, window.end],
            rows * rows,
            &|strip, is_transposed, desk| {
                let mut desk = desk.get(..strip.rows(), ..rows);
                product::set(desk.as_mut(), strip.as_ref(), conjugated_if(is_transposed, transform.as_ref()));
                copy(strip, desk.as_ref());
            },
        );
        Ok(rows - kept)
    }
}

/// Pairs up the eigenvalues of a Schur form, from row `last` up to row 1, until there are `most` pairs.
fn collect_shifts<T: Scalar>(t: MatRef<'_, T>, mut last: usize, most: usize, shifts: &mut List<'_, Block<T>>) {
    let mut single = None;
    while last > 0 && shifts.len() < most {
        if let Some((_, pair)) = Block::around(t, last) {
            shifts.push(pair);
            last -= 1;
        } else if let Some(other) = single.take() {
            shifts.push(Block::diagonal(other, t[(last, last)]));
        } else {
            single = Some(t[(last, last)]);
        }
        last -= 1;
    }
}
