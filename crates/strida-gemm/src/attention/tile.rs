//! One tile of queries on its way through the keys.
//!
//! Every matrix in scratch memory has a column for each query: all of the first member's, then the second's, and so on.

use std::ops::Range;

use strida_simd::CACHE_LINE;
use strida_threads::pieces;

use super::mask::{Effect, Mask};
use super::plan::NARROW_STEP_KEYS;
use super::{Attention, K, MASK, OUT, Q, V};
use crate::kernel::{DOT_ROWS, Dots, Pack, Running, Scores, Strip};
use crate::layout::{Matrix, Panels, staggered};

pub(super) struct Tile<'a> {
    plan: &'a Attention,
    /// The first member's matrices.
    operands: [Matrix; 5],
    members: usize,
    queries: Range<usize>,
    /// The columns, with those that only fill up a vector.
    columns: usize,
    lanes: usize,
    panel: usize,
}

impl<'a> Tile<'a> {
    pub(super) fn new(plan: &'a Attention, operands: [Matrix; 5], members: usize, queries: Range<usize>) -> Self {
        let (lanes, panel) = plan.kernels.widths();
        let columns = (members * queries.len()).next_multiple_of(if plan.tiling.is_narrow { 1 } else { lanes });
        Tile { plan, operands, members, queries, columns, lanes, panel }
    }

    /// Leaves at `state` what the queries make of `keys`.
    ///
    /// # Safety
    ///
    /// The operands are valid, and `seat` and `state` are laid out as planned and used by nothing else.
    pub(super) unsafe fn attend(&self, keys: Range<usize>, seat: *mut u8, state: *mut u8) {
        let Attention { kernels, softmax, offsets, .. } = *self.plan;
        let (depth, block_keys) = (self.plan.axes.depth.len, self.plan.tiling.block_keys);
        let region = |offset, rows| self.matrix(seat.wrapping_add(offset), rows);
        let (q, values) = (region(offsets.queries, depth), region(offsets.scores, block_keys));
        let (running, stage) = (self.running(state), seat.wrapping_add(offsets.stage));
        let seen = keys.start..keys.end.min(self.visible(self.queries.end - 1).max(0) as usize);
        let mut is_first = true;
        // SAFETY: the caller vouches for the operands, and the regions were sized for a whole tile.
        unsafe {
            (softmax.start)(&running);
            self.pack_columns(kernels.pack, Q, 0..depth, q);
            (softmax.scale)(q.start, self.bytes(depth), self.plan.scale);
            for keys in pieces(seen, block_keys) {
                let bias = match self.plan.mask.map(|mask| (mask, self.effect(&mask, &keys))) {
                    Some((_, Effect::HidesAll)) => continue,
                    Some((mask, Effect::Mixed)) => Some(self.bias(&mask, &keys, region(offsets.bias, block_keys))),
                    _ => None,
                };
                let (visible, period) = (self.visible(self.queries.start) - keys.start as isize, self.queries.len());
                let scores = Scores { keys: keys.len(), values, bias, visible, period, is_first };
                if self.plan.tiling.is_narrow {
                    self.take_in_narrow(&running, &scores, q, keys.start, stage);
                } else {
                    self.take_in_wide(&running, &scores, q, keys, stage);
                }
                is_first = false;
            }
            if is_first {
                running.sums.start.write_bytes(0, self.bytes(running.value_depth));
            }
        }
    }

    /// Merges `others` into `state`, and writes the result.
    ///
    /// # Safety
    ///
    /// [`Tile::attend`] left each of the states, and nothing else uses them or the tile's rows of the result.
    pub(super) unsafe fn finish(&self, state: *mut u8, others: impl IntoIterator<Item = *mut u8>) {
        let Attention { kernels, softmax, .. } = *self.plan;
        let running @ Running { value_depth, .. } = self.running(state);
        // SAFETY: the caller vouches for the states and the result.
        unsafe {
            others.into_iter().for_each(|other| (softmax.merge)(&running, &self.running(other)));
            (softmax.finish)(&running);
            for (column, out) in self.members(OUT, 0) {
                let sums = running.sums.from(0, column).transposed();
                (kernels.unpack)(self.queries.len(), value_depth, sums, Panels::of(out, value_depth));
            }
        }
    }

    /// The matrix of `rows` rows that starts at `start` in scratch memory.
    fn matrix(&self, start: *mut u8, rows: usize) -> Matrix {
        if self.plan.tiling.is_narrow {
            Matrix::dense(start, rows.next_multiple_of(self.lanes), self.plan.kernels.size).transposed()
        } else {
            Matrix::dense(start, self.columns, self.plan.kernels.size)
        }
    }

    /// The size of such a matrix.
    fn bytes(&self, rows: usize) -> usize {
        rows.next_multiple_of(if self.plan.tiling.is_narrow { self.lanes } else { 1 })
            * self.columns
            * self.plan.kernels.size
    }

    fn running(&self, state: *mut u8) -> Running {
        let Attention { axes, tiling, offsets, .. } = self.plan;
        let (is_narrow, value_depth) = (tiling.is_narrow, axes.value_depth.len);
        let [peaks, totals, sums] = [offsets.peaks, offsets.totals, offsets.sums].map(|at| state.wrapping_add(at));
        Running { queries: self.columns, is_narrow, value_depth, peaks, totals, sums: self.matrix(sums, value_depth) }
    }

    /// How many keys `query` sees. It may be less than none.
    fn visible(&self, query: usize) -> isize {
        let axes = &self.plan.axes;
        axes.keys.len as isize - if axes.causal { (axes.queries.len - 1 - query) as isize } else { 0 }
    }

    /// Each member's first column, and its queries' rows of an operand from element `first` on.
    fn members(&self, operand: usize, first: usize) -> impl Iterator<Item = (usize, Matrix)> {
        let (rows, step) =
            (self.operands[operand].from(self.queries.start, first), self.plan.axes.group.strides[operand]);
        (0..self.members).map(move |member| (member * self.queries.len(), rows.shifted(member as isize * step)))
    }

    /// Packs the `elements` of each query's row of an operand as its column of `to`, and clears the padding.
    unsafe fn pack_columns(&self, pack: Pack, operand: usize, elements: Range<usize>, to: Matrix) {
        let (count, len) = (self.queries.len(), elements.len());
        // SAFETY: the caller vouches for the operand and the matrix.
        unsafe {
            if self.bytes(len) > self.members * count * len * self.plan.kernels.size {
                to.start.write_bytes(0, self.bytes(len));
            }
            for (column, from) in self.members(operand, elements.start) {
                if self.plan.tiling.is_narrow {
                    pack(count, len, from, Panels::of(to.from(0, column).transposed(), len));
                } else {
                    pack(len, count, from.transposed(), Panels::of(to.from(0, column), count));
                }
            }
        }
    }

    /// What the mask does to the scores of `keys`.
    unsafe fn effect(&self, mask: &Mask, keys: &Range<usize>) -> Effect {
        // SAFETY: the caller vouches for the mask.
        let effect = |(_, block)| unsafe { mask.effect(block, self.queries.len(), keys.len()) };
        let effects = self.members(MASK, keys.start).map(effect);
        effects.reduce(|all, next| if all == next { all } else { Effect::Mixed }).unwrap_or(Effect::Mixed)
    }

    /// The mask of `keys` as a bias, in the memory of `to`.
    unsafe fn bias(&self, mask: &Mask, keys: &Range<usize>, to: Matrix) -> Matrix {
        let (from, size) = (self.operands[MASK].from(self.queries.start, keys.start), self.plan.kernels.size);
        let is_shared = from.down == 0 && (self.members == 1 || self.plan.axes.group.strides[MASK] == 0);
        // SAFETY: the caller vouches for the mask and the matrix.
        unsafe {
            if is_shared {
                (mask.pack)(1, keys.len(), from, Panels::of(Matrix::dense(to.start, 0, size), keys.len()));
                return Matrix::new(to.start, [size as isize, 0]);
            }
            self.pack_columns(mask.pack, MASK, keys.clone(), to);
        }
        to
    }

    /// The rows of the keys or of the values that belong to `keys`, where they lie or copied to `stage`.
    unsafe fn rows(&self, operand: usize, keys: Range<usize>, stage: *mut u8) -> Matrix {
        let Attention { kernels, axes, tiling, .. } = self.plan;
        let from = self.operands[operand].from(keys.start, 0);
        if !tiling.stages[operand - K] {
            return from;
        }
        let len = if operand == K { axes.depth.len } else { axes.value_depth.len };
        let to = Matrix::new(stage, [staggered(len * kernels.size) as isize, kernels.size as isize]);
        // SAFETY: the caller vouches for the rows, and the stage was sized for them.
        unsafe { (kernels.pack)(keys.len(), len, from, Panels::of(to, len)) };
        to
    }

    /// Adds a block of keys and values to the state, with vectors along the queries.
    unsafe fn take_in_wide(&self, running: &Running, scores: &Scores, q: Matrix, keys: Range<usize>, stage: *mut u8) {
        let Attention { kernels, softmax, axes, .. } = self.plan;
        let (depth, value_depth) = (axes.depth.len, axes.value_depth.len);
        let [q, weights] = [q, scores.values].map(|matrix| Panels::of(matrix, self.panel));
        // SAFETY: the caller vouches for the block and the state.
        unsafe {
            let k = self.rows(K, keys.clone(), stage);
            kernels.outer_reading_ahead(keys.len(), Strip::new(self.columns, depth, k, q, scores.values, false));
            (softmax.wide)(running, scores);
            let v = self.rows(V, keys.clone(), stage);
            let sum = Strip::new(self.columns, keys.len(), v.transposed(), weights, running.sums, !scores.is_first);
            // The strips cross the rows of `v`, so each prefetches a cache line further along all of them.
            let ahead = Matrix::new(v.at(0, CACHE_LINE / kernels.size), [0, v.down]);
            kernels.outer(value_depth, Strip { ahead, ..sum }, v.across);
        }
    }

    /// Adds a block of keys and values, from number `first`, to the state, with vectors along the depth.
    unsafe fn take_in_narrow(&self, running: &Running, scores: &Scores, q: Matrix, first: usize, stage: *mut u8) {
        let Attention { kernels, softmax, axes, tiling, .. } = self.plan;
        let (depth, value_depth) = (axes.depth.len, axes.value_depth.len);
        let rows = |operand, keys: &Range<usize>| {
            // SAFETY: the caller vouches for the block.
            unsafe { self.rows(operand, first + keys.start..first + keys.end, stage) }
        };
        // SAFETY: the caller vouches for the block and the state.
        unsafe {
            for keys in pieces(0..scores.keys, if tiling.stages[0] { NARROW_STEP_KEYS } else { scores.keys }) {
                let (a, c) = (rows(K, &keys), scores.values.from(keys.start, 0));
                let ahead = Some(2 * DOT_ROWS as isize * a.down);
                kernels.dots(self.columns, Dots { rows: keys.len(), depth, a, b: q, c, add: false, ahead });
            }
            (softmax.narrow)(running, scores);
            for keys in pieces(0..scores.keys, NARROW_STEP_KEYS) {
                let (a, v) = (scores.values.from(keys.start, 0).transposed(), rows(V, &keys));
                let (b, c) = (Panels::of(v, self.panel), running.sums.transposed());
                let sum = Strip::new(value_depth, keys.len(), a, b, c, !scores.is_first || keys.start > 0);
                let ahead = Matrix::new(v.at(keys.len(), 0), [b.step, v.down]);
                kernels.outer(self.columns, Strip { ahead, ..sum }, 0);
            }
        }
    }
}
