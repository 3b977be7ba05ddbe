//! The micro-kernels of products. They run along a few rows of codes, and use each value for `M` rows of `x`.
//!
//! `RUN` is a number of steps of a row that share a scale, or is 0 if each column has one for all the rows of a part.
//! A scale multiplies whichever there are fewest of: values, elements of `x`, or sums.

use std::ops::Range;

use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, load, prefetch, store};

use crate::decode::{Code, decode, step_vectors};
use crate::matrix::{Matrix, Part, Row, Rows, STEP, TILE_ROWS};
use crate::product::Product;

/// How many bytes ahead to prefetch in a stream. More hide a longer wait, and take more of the first-level cache.
const AHEAD_BYTES: usize = 1536;
/// The most vectors in a step.
const MAX_VECTORS: usize = STEP / 4;

/// The runs along the rows of a part: the first step of each, and the number of its block.
///
/// This is one flat loop, since starting an inner one for each block costs as much as the arithmetic of a short block.
#[derive(Clone)]
struct Runs<const RUN: usize> {
    steps: Range<usize>,
    block: usize,
    block_steps: usize,
    left_in_block: usize,
}

impl<const RUN: usize> Runs<RUN> {
    const STEPS: usize = if RUN == 0 { 1 } else { RUN };

    #[inline(always)]
    fn new(matrix: &Matrix, columns: &Range<usize>) -> Self {
        let (steps, block_steps) = (columns.start / STEP..columns.end / STEP, matrix.packing.block[1].div_ceil(STEP));
        let (block, left_in_block) = (steps.start / block_steps, block_steps - steps.start % block_steps);
        Runs { steps, block, block_steps, left_in_block }
    }
}

impl<const RUN: usize> Iterator for Runs<RUN> {
    type Item = (usize, usize);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, usize)> {
        let run = (!self.steps.is_empty()).then_some((self.steps.start, self.block))?;
        self.steps.start += Self::STEPS;
        self.left_in_block -= Self::STEPS;
        if self.left_in_block == 0 {
            (self.block, self.left_in_block) = (self.block + 1, self.block_steps);
        }
        Some(run)
    }
}

/// The tiles of a part. Their rows lie far apart, so that memory is read as `R` long streams: the processor's own
/// prefetching follows those, and is confused by several short rows in one page.
struct Tiles<const R: usize> {
    streams: [Rows; R],
    /// The rows in a stream, and so the number of tiles.
    len: usize,
    /// How many tiles ahead to prefetch.
    lead: usize,
    pitch: isize,
}

impl<const R: usize> Tiles<R> {
    #[inline(always)]
    fn new<C: Code>(matrix: &Matrix, Part { rows, columns }: &Part) -> Self {
        let len = rows.len().div_ceil(R);
        let stream = |number: usize| Rows::new(matrix, &((rows.start + number * len).min(rows.end - 1)..rows.end));
        let lead = AHEAD_BYTES.div_ceil(columns.len() / STEP * C::STEP_BYTES).min(len);
        Tiles { streams: std::array::from_fn(stream), len, lead, pitch: matrix.packing.code_pitch }
    }

    /// The next tile, which is number `number`. The last ones prefetch the streams of the part below.
    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, number: usize) -> Tile<S, R> {
        let rows_ahead = self.lead + if number + self.lead < self.len { 0 } else { (R - 1) * self.len };
        let (mut rows, mut ahead) = ([self.streams[0].take(); R], [std::ptr::null(); R]);
        for row in 1..R {
            rows[row] = self.streams[row].take();
        }
        for row in 0..R {
            ahead[row] = rows[row].codes.wrapping_offset(self.pitch.wrapping_mul(rows_ahead as isize));
        }
        Tile { simd, rows, ahead }
    }
}

/// `R` rows of a matrix.
struct Tile<S: Simd, const R: usize> {
    simd: S,
    rows: [Row; R],
    /// The codes of a later tile.
    ahead: [*const u8; R],
}

impl<S: Simd, const R: usize> Tile<S, R> {
    /// Asks for one cache line of the later tile. The steps take its rows in turn, and so cover them all.
    #[inline(always)]
    fn prefetch<C: Code>(&self, step: usize) {
        prefetch(self.ahead[step % R].wrapping_add(step * C::STEP_BYTES));
    }

    #[inline(always)]
    unsafe fn values<C: Code>(&self, row: usize, step: usize, vector: usize) -> S::f32s {
        // SAFETY: the caller vouches for the step.
        unsafe { decode::<S, C>(self.simd, self.rows[row].codes.add(step * C::STEP_BYTES), vector) }
    }

    #[inline(always)]
    unsafe fn scale<const RUN: usize>(&self, row: usize, block: usize, column: usize) -> S::f32s {
        // SAFETY: the caller vouches for the block, and for a vector of columns.
        unsafe {
            match RUN {
                0 => load(self.simd, self.rows[0].scales.add(column)),
                _ => S::f32s::splat(self.simd, *self.rows[row].scales.add(block)),
            }
        }
    }
}

/// Adds to `M` rows of the result the dot products of `x` with the rows of `part`.
///
/// # Safety
///
/// As for [`Product::add`], and the part is whole runs wide.
pub(crate) unsafe fn along_rows<C: Code, const RUN: usize, const M: usize>(product: &Product, part: &Part) {
    #[inline(always)]
    unsafe fn fitted<S: Simd, C: Code, const RUN: usize, const M: usize>(simd: S, product: &Product, part: &Part) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            if const { M <= 2 || cfg!(target_arch = "aarch64") || S::u8s::LEN == 64 } {
                dots::<S, C, RUN, M, TILE_ROWS>(simd, product, part)
            } else {
                // Sixteen registers hold only half as many sums.
                dots::<S, C, RUN, M, { TILE_ROWS / 2 }>(simd, product, part)
            }
        }
    }
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { fitted::<_, C, RUN, M>(simd, product, part) })
}

#[inline(always)]
unsafe fn dots<S: Simd, C: Code, const RUN: usize, const M: usize, const R: usize>(
    simd: S,
    &Product { ref matrix, x, out, .. }: &Product,
    part: &Part,
) {
    let (runs, mut tiles) = (Runs::<RUN>::new(matrix, &part.columns), Tiles::<R>::new::<C>(matrix, part));
    let zero = S::f32s::splat(simd, 0.0);
    for number in 0..tiles.len {
        let (tile, first) = (tiles.take(simd, number), part.rows.start + number);
        let mut sums = [[zero; M]; R];
        // SAFETY: the tile's rows and runs lie within the part.
        unsafe {
            for (start, block) in runs.clone() {
                let mut unscaled = [zero; R];
                for offset in 0..Runs::<RUN>::STEPS {
                    let step = start + offset;
                    tile.prefetch::<C>(step);
                    for vector in 0..step_vectors::<S>() {
                        let column = step * STEP + vector * S::f32s::LEN;
                        for row in 0..R {
                            let values = tile.values::<C>(row, step, vector);
                            let scale = tile.scale::<RUN>(row, block, column);
                            for index in 0..M {
                                let (x, sum): (S::f32s, _) = (load(simd, x.at(index, column)), &mut sums[row][index]);
                                match (M, RUN) {
                                    (1, 1..) => unscaled[row] = values.mul_add(x, unscaled[row]),
                                    (1 | 2, 0) => *sum = values.mul_add(x * scale, *sum),
                                    _ => *sum = (values * scale).mul_add(x, *sum),
                                }
                            }
                        }
                    }
                }
                for row in 0..if M == 1 && RUN > 0 { R } else { 0 } {
                    sums[row][0] = unscaled[row].mul_add(tile.scale::<RUN>(row, block, 0), sums[row][0]);
                }
            }
            for row in 0..R {
                for index in 0..M {
                    if first + row * tiles.len < part.rows.end {
                        *out.at(index, first + row * tiles.len) += sums[row][index].reduce_sum();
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
/// As for [`Product::add`], and the part is whole runs wide and whole tiles high.
pub(crate) unsafe fn down_columns<C: Code, const RUN: usize, const M: usize>(product: &Product, part: &Part) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { multiples::<_, C, RUN, M>(simd, product, part) })
}

#[inline(always)]
unsafe fn multiples<S: Simd, C: Code, const RUN: usize, const M: usize>(
    simd: S,
    &Product { ref matrix, x, out, .. }: &Product,
    part: &Part,
) {
    let (runs, mut tiles) = (Runs::<RUN>::new(matrix, &part.columns), Tiles::<TILE_ROWS>::new::<C>(matrix, part));
    let (zero, lanes, scales_sums) = (S::f32s::splat(simd, 0.0), S::f32s::LEN, M <= 2 && RUN == 0);
    for number in 0..tiles.len {
        let (tile, first) = (tiles.take(simd, number), part.rows.start + number);
        let mut factors = [[zero; M]; TILE_ROWS];
        // SAFETY: the tile's rows and runs lie within the part.
        unsafe {
            for row in 0..TILE_ROWS {
                for index in 0..M {
                    factors[row][index] = S::f32s::splat(simd, *x.at(index, first + row * tiles.len));
                }
            }
            for (start, block) in runs.clone() {
                // For all that the compiler knows, a store changes the scales, so they are read before any.
                let mut scales = [zero; TILE_ROWS];
                for row in 0..if RUN > 0 { TILE_ROWS } else { 0 } {
                    scales[row] = tile.scale::<RUN>(row, block, 0);
                }
                for offset in 0..Runs::<RUN>::STEPS {
                    let (step, mut sums) = (start + offset, [[zero; M]; MAX_VECTORS]);
                    tile.prefetch::<C>(step);
                    for vector in 0..if scales_sums { 0 } else { step_vectors::<S>() } {
                        for index in 0..M {
                            sums[vector][index] = load(simd, out.at(index, step * STEP + vector * lanes));
                        }
                    }
                    for row in 0..TILE_ROWS {
                        for vector in 0..step_vectors::<S>() {
                            let (values, column) = (tile.values::<C>(row, step, vector), step * STEP + vector * lanes);
                            let scale = if RUN > 0 { scales[row] } else { tile.scale::<0>(row, block, column) };
                            for index in 0..M {
                                let (factor, sum) = (factors[row][index], &mut sums[vector][index]);
                                *sum = match M {
                                    _ if scales_sums => values.mul_add(factor, *sum),
                                    1 => values.mul_add(factor * scale, *sum),
                                    _ => (values * scale).mul_add(factor, *sum),
                                };
                            }
                        }
                    }
                    for vector in 0..step_vectors::<S>() {
                        for index in 0..M {
                            let (column, mut sum) = (step * STEP + vector * lanes, sums[vector][index]);
                            if scales_sums {
                                let old: S::f32s = load(simd, out.at(index, column));
                                sum = sum.mul_add(tile.scale::<0>(0, block, column), old);
                            }
                            store(out.at(index, column), sum);
                        }
                    }
                }
            }
        }
    }
}
