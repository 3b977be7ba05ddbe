//! Sweeps of the QR iteration: a chain of bulges, one for each pair of shifts, runs down the diagonal.
//!
//! The chain advances within a small window, which is all that its next steps depend on. The rest of the matrix then
//! catches up in strips that stay in the first-level cache, and that threads share.

use std::ops::Range;

use super::block::Block;
use crate::kernel::{Chase, Reflection, reflect_columns};
use crate::list::List;
use crate::matrix::{copy, line_start, load, padded, slabs};
use crate::scalar::Scalar;
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The most bulges in a chain. More need fewer sweeps, and a wider window.
pub(super) const MAX_BULGES: usize = 24;
/// The steps that each bulge takes in a window. More spread the cost of copying strips; fewer keep the window narrow.
const STRIDE: usize = 24;
/// The most columns in any window.
pub(super) const MAX_WINDOW: usize = 3 * MAX_BULGES + STRIDE;
/// The time to apply a reflection to a row, in multiply-adds.
const REFLECTION_WORK: usize = 8;

/// The rows in a strip. More hide the wait for the last reflection; fewer stay in the first-level cache.
pub(super) fn strip_rows<T: Scalar>() -> usize {
    8 * T::LINE
}

/// The most reflections in a window of a matrix of order `n`. A lone bulge runs down its whole block in one window, and
/// each bulge of a chain takes a stride.
pub(super) fn log_len(n: usize, has_chains: bool) -> usize {
    if has_chains { n.max(MAX_BULGES * STRIDE) } else { n }
}

/// A Hessenberg matrix that is being transformed, and the product of the transformations. Without that product, only
/// the diagonal blocks are kept up to date.
pub(super) struct Similarity<'a, 'b, T> {
    /// It has a spare row and column of zeros.
    pub(super) h: MatMut<'a, T>,
    pub(super) z: Option<MatMut<'a, T>>,
    pub(super) n: usize,
    /// A strip for each thread.
    pub(super) desks: &'a mut [MatMut<'b, T>],
    /// The reflections of one window, with room for [`log_len`].
    pub(super) log: &'a mut List<'b, Reflection<T>>,
    pub(super) team: Team<'a>,
}

/// What multiplies a strip on the right, at a desk. The flag says that the strip is the transpose of some columns, and
/// so takes the conjugate.
pub(super) type StripWork<'a, T> = &'a (dyn Fn(MatMut<'_, T>, bool, MatMut<'_, T>) + Sync);

impl<T: Scalar> Similarity<'_, '_, T> {
    /// The end of the columns that are kept up to date while `block` is worked on.
    fn end(&self, block: &Range<usize>) -> usize {
        if self.z.is_some() { self.n } else { block.end }
    }

    /// One sweep over a diagonal block of three rows or more.
    pub(super) fn sweep(&mut self, block: Range<usize>, shifts: &[Block<T>]) {
        let first = block.start;
        self.chase(block, shifts.len(), &|h, bulge| shifts[bulge].first_column(h, first));
    }

    /// Runs `bulges` down `block`. `start` gives the vector that brings in each of them.
    pub(super) fn chase(&mut self, block: Range<usize>, bulges: usize, start: &dyn Fn(MatRef<'_, T>, usize) -> [T; 3]) {
        let (steps, lag) = (block.len() - 1, 3 * (bulges - 1));
        // One bulge would not repay the copying of strips.
        let stride = if bulges == 1 { steps } else { STRIDE };
        let mut log = std::mem::take(self.log);
        for time in (0..steps + lag).step_by(stride) {
            let place = |time: usize, lag: usize| block.start + time.saturating_sub(lag).min(steps);
            let window = place(time, lag)..place(time + stride, 0) + 2;
            let reach = if bulges == 1 { self.end(&block) } else { window.end };
            log.clear();
            for bulge in 0..bulges {
                let steps = place(time, 3 * bulge)..place(time + stride, 3 * bulge);
                let start = if steps.contains(&block.start) { start(self.h.as_ref(), bulge) } else { [T::zero(); 3] };
                Chase { block: block.clone(), steps, start, top: window.start, reach }.run(self.h.as_mut(), &mut log);
            }
            let (first, top, team) = (window.start, line_start::<T>(window.start), self.team.alone());
            self.catch_up(&block, window, [top, reach], log.len() * REFLECTION_WORK, &|strip, is_transposed, desk| {
                if !is_transposed {
                    return reflect_columns(strip, first, &log, false);
                }
                let (rows, columns) = strip.shape();
                let mut desk = desk.get(..padded::<T>(rows), ..columns);
                load(desk.as_mut(), strip.as_ref(), team);
                reflect_columns(desk.as_mut(), first, &log, true);
                copy(strip, desk.as_ref().get(..rows, ..));
            });
        }
        *self.log = log;
    }

    /// Applies a transformation of `window` to its columns above `top`, to its rows from `reach` on, and to `z`. It
    /// takes `row_work` multiply-adds for each row of a strip.
    pub(super) fn catch_up(
        &mut self,
        block: &Range<usize>,
        window: Range<usize>,
        [top, reach]: [usize; 2],
        row_work: usize,
        work: StripWork<'_, T>,
    ) {
        let end = self.end(block).max(reach);
        let start = if self.z.is_some() { 0 } else { line_start::<T>(block.start) };
        let (above, level) = self.h.as_mut().split_at_row(top);
        let above = above.get(start.., window.clone()).transpose();
        let beside = level.get(window.start - top..window.end - top, reach..end);
        let z = self.z.as_mut().map(|z| z.as_mut().get(..padded::<T>(self.n), window).transpose());
        let team = self
            .team
            .for_work::<T>(row_work * (above.columns() + beside.columns() + z.as_ref().map_or(0, |z| z.columns())));
        let parts = [(above, false), (beside, true)].into_iter().chain(z.map(|z| (z, false)));
        let strips = parts.flat_map(|(part, flag)| slabs(part, strip_rows::<T>()).map(move |(_, strip)| (strip, flag)));
        team.each_at(self.desks, strips, |desk, (strip, flag)| work(strip.transpose(), flag, desk.as_mut()));
    }
}
