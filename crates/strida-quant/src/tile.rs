//! The micro-kernels of products. They run along a few rows of codes, and use each value for a few rows of `x`.
//!
//! `RUNS` says that a scale serves a run of whole steps in one row. Otherwise it serves one column in all the rows of a
//! tile. With several rows of `x` the values are scaled; with one, it is cheaper to scale that row or the sums.

use std::ops::Range;

use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, load, prefetch, store};

use crate::decode::{Code, decode, step_vectors};
use crate::matrix::{Matrix, Part, Row, Rows, STEP, TILE_ROWS};
use crate::product::Product;

/// How many bytes of codes to prefetch ahead. More hide a longer wait, and take more of the first-level cache.
const AHEAD_BYTES: usize = 4096;
/// The most vectors in a step.
const MAX_VECTORS: usize = STEP / 4;

/// How to pass along the rows of a part, in steps.
struct Course {
    steps: Range<usize>,
    /// The steps in a run.
    run: usize,
    first_run: usize,
    pitch: isize,
    /// From a row to the one that is prefetched.
    ahead: isize,
}

impl Course {
    #[inline(always)]
    fn new<C: Code, const RUNS: bool>(matrix: &Matrix, columns: &Range<usize>) -> Course {
        let (steps, pitch) = (columns.start / STEP..columns.end / STEP, matrix.packing.code_pitch);
        let run = if RUNS { matrix.packing.block[1] / STEP } else { steps.end };
        let rows_ahead = (AHEAD_BYTES / (steps.len() * C::STEP_BYTES)).max(TILE_ROWS);
        Course { run, first_run: steps.start / run, steps, pitch, ahead: pitch.wrapping_mul(rows_ahead as isize) }
    }

    /// The steps of each run, with its number.
    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = (Range<usize>, usize)> {
        let (mut start, mut end, mut number) = (self.steps.start, self.first_run * self.run, self.first_run);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                (end, number) = (end + self.run, number + 1);
                let steps = start..end.min(self.steps.end);
                start = end;
                (steps.start < steps.end).then_some((steps, number - 1))
            },
        )
    }
}

/// `R` rows of a matrix, within one run.
struct Tile<S: Simd, const R: usize> {
    simd: S,
    rows: [Row; R],
    scales: [S::f32s; R],
}

impl<S: Simd, const R: usize> Tile<S, R> {
    #[inline(always)]
    fn new(simd: S, from: &mut Rows) -> Self {
        let mut rows = [from.take(); R];
        for row in 1..R {
            rows[row] = from.take();
        }
        Tile { simd, rows, scales: [S::f32s::splat(simd, 0.0); R] }
    }

    #[inline(always)]
    unsafe fn enter<const RUNS: bool>(&mut self, run: usize) {
        for row in 0..if RUNS { R } else { 0 } {
            // SAFETY: the caller vouches for the run.
            self.scales[row] = S::f32s::splat(self.simd, unsafe { *self.rows[row].scales.add(run) });
        }
    }

    /// Asks for one cache line of a later tile. The steps take the rows in turn, and so cover them all.
    #[inline(always)]
    fn prefetch<C: Code>(&self, course: &Course, step: usize) {
        let ahead = course.ahead.wrapping_add((step % R) as isize * course.pitch);
        prefetch(self.rows[0].codes.wrapping_offset(ahead).wrapping_add(step * C::STEP_BYTES));
    }

    #[inline(always)]
    unsafe fn values<C: Code>(&self, row: usize, step: usize, vector: usize) -> S::f32s {
        // SAFETY: the caller vouches for the step.
        unsafe { decode::<S, C>(self.simd, self.rows[row].codes.add(step * C::STEP_BYTES), vector) }
    }

    #[inline(always)]
    unsafe fn scale<const RUNS: bool>(&self, row: usize, column: usize) -> S::f32s {
        // SAFETY: the caller vouches for a vector of columns.
        if RUNS { self.scales[row] } else { unsafe { load(self.simd, self.rows[0].scales.add(column)) } }
    }
}

/// Adds to `M` rows of the result the dot products of `x` with the rows of `part`.
///
/// # Safety
///
/// As for [`Product::add`], and the part is whole steps wide.
pub(crate) unsafe fn along_rows<C: Code, const RUNS: bool, const M: usize>(product: &Product, part: &Part) {
    #[inline(always)]
    unsafe fn fitted<S: Simd, C: Code, const RUNS: bool, const M: usize>(simd: S, product: &Product, part: &Part) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if const { M <= 2 || cfg!(target_arch = "aarch64") || S::u8s::LEN == 64 } {
                dots::<S, C, RUNS, M, TILE_ROWS>(simd, product, part)
            } else {
                // Sixteen registers hold only half as many sums.
                dots::<S, C, RUNS, M, { TILE_ROWS / 2 }>(simd, product, part)
            }
        }
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { fitted::<_, C, RUNS, M>(simd, product, part) })
}

#[inline(always)]
unsafe fn dots<S: Simd, C: Code, const RUNS: bool, const M: usize, const R: usize>(
    simd: S,
    &Product { ref matrix, x, out, .. }: &Product,
    part: &Part,
) {
    let (course, mut rows) = (Course::new::<C, RUNS>(matrix, &part.columns), Rows::new(matrix, &part.rows));
    let zero = S::f32s::splat(simd, 0.0);
    for first in part.rows.clone().step_by(R) {
        let mut tile = Tile::<S, R>::new(simd, &mut rows);
        let mut sums = [[zero; M]; R];
        // SAFETY: the tile's rows and steps lie within the part.
        unsafe {
            for (steps, run) in course.runs() {
                tile.enter::<RUNS>(run);
                let mut unscaled = [zero; R];
                for step in steps {
                    tile.prefetch::<C>(&course, step);
                    for vector in 0..step_vectors::<S>() {
                        let column = step * STEP + vector * S::f32s::LEN;
                        for row in 0..R {
                            let (values, scale) =
                                (tile.values::<C>(row, step, vector), tile.scale::<RUNS>(row, column));
                            for index in 0..M {
                                let (x, sum): (S::f32s, _) = (load(simd, x.at(index, column)), &mut sums[row][index]);
                                match (M, RUNS) {
                                    (1, true) => unscaled[row] = values.mul_add(x, unscaled[row]),
                                    (1 | 2, false) => *sum = values.mul_add(x * scale, *sum),
                                    _ => *sum = (values * scale).mul_add(x, *sum),
                                }
                            }
                        }
                    }
                }
                for row in 0..if M == 1 && RUNS { R } else { 0 } {
                    sums[row][0] = unscaled[row].mul_add(tile.scales[row], sums[row][0]);
                }
            }
            for row in 0..R {
                for index in 0..M {
                    if first + row < part.rows.end {
                        *out.at(index, first + row) += sums[row][index].reduce_sum();
                    }
                }
            }
        }
    }
}

/// Adds to `M` rows of the result the rows of `part`, each times its element of `x`.
///
/// # Safety
///
/// As for [`Product::add`], and the part is whole steps wide and whole tiles high.
pub(crate) unsafe fn down_columns<C: Code, const RUNS: bool, const M: usize>(product: &Product, part: &Part) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { multiples::<_, C, RUNS, M>(simd, product, part) })
}

#[inline(always)]
unsafe fn multiples<S: Simd, C: Code, const RUNS: bool, const M: usize>(
    simd: S,
    &Product { ref matrix, x, out, .. }: &Product,
    part: &Part,
) {
    let (course, mut rows) = (Course::new::<C, RUNS>(matrix, &part.columns), Rows::new(matrix, &part.rows));
    let (zero, lanes) = (S::f32s::splat(simd, 0.0), S::f32s::LEN);
    for first in part.rows.clone().step_by(TILE_ROWS) {
        let mut tile = Tile::<S, TILE_ROWS>::new(simd, &mut rows);
        let mut factors = [[zero; M]; TILE_ROWS];
        // SAFETY: the tile's rows and steps lie within the part.
        unsafe {
            for row in 0..TILE_ROWS {
                for index in 0..M {
                    factors[row][index] = S::f32s::splat(simd, *x.at(index, first + row));
                }
            }
            for (steps, run) in course.runs() {
                tile.enter::<RUNS>(run);
                for step in steps {
                    tile.prefetch::<C>(&course, step);
                    let (start, mut sums) = (step * STEP, [[zero; M]; MAX_VECTORS]);
                    let scales_sums = M <= 2 && !RUNS;
                    for vector in 0..if scales_sums { 0 } else { step_vectors::<S>() } {
                        for index in 0..M {
                            sums[vector][index] = load(simd, out.at(index, start + vector * lanes));
                        }
                    }
                    for row in 0..TILE_ROWS {
                        for vector in 0..step_vectors::<S>() {
                            let values = tile.values::<C>(row, step, vector);
                            let scale = tile.scale::<RUNS>(row, start + vector * lanes);
                            for index in 0..M {
                                let (factor, sum) = (factors[row][index], &mut sums[vector][index]);
                                *sum = match (M, RUNS) {
                                    _ if scales_sums => values.mul_add(factor, *sum),
                                    (1, true) => values.mul_add(factor * scale, *sum),
                                    _ => (values * scale).mul_add(factor, *sum),
                                };
                            }
                        }
                    }
                    for vector in 0..step_vectors::<S>() {
                        for index in 0..M {
                            let (column, mut sum) = (start + vector * lanes, sums[vector][index]);
                            if scales_sums {
                                let old: S::f32s = load(simd, out.at(index, column));
                                sum = sum.mul_add(tile.scale::<RUNS>(0, column), old);
                            }
                            store(out.at(index, column), sum);
                        }
                    }
                }
            }
        }
    }
}
