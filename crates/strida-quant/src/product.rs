//! Products of a few rows of floats with a quantised matrix, whose codes are read from memory once.
//!
//! The micro-kernels take whole strides and tiles. What is left over at the edges is dequantised first.

use std::mem::MaybeUninit;

use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, load, store};
use strida_threads::pieces;

use crate::convert::dequantize;
use crate::decode::{Code, with_code};
use crate::matrix::{Floats, Matrix, Part, STEP, STRIDE, TILE_ROWS};
use crate::tile::{along_rows, down_columns};

/// The most rows of `x` that a micro-kernel takes.
const MAX_COUNT: usize = 4;
/// The elements of `x` or of the result that one reuses, from the first-level cache. More give longer runs of codes.
const RESIDENT: usize = 4096;
/// The most rows of codes that each few rows of `x` pass over in turn. More make longer streams, and fit no cache.
pub const BAND_ROWS: usize = 64;

/// The axis of a quantised matrix that a product sums over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summed {
    /// `out = x matrix`
    Rows,
    /// `out = x matrixᵀ`
    Columns,
}

/// A product with a matrix that [suits it](crate::Packing::suits_products).
#[derive(Clone, Copy, Debug)]
pub struct Product {
    /// The quantised factor.
    pub matrix: Matrix,
    /// Which way round it is.
    pub summed: Summed,
    /// The other factor.
    pub x: Floats,
    /// The result.
    pub out: Floats,
    /// The rows of `x` and of the result.
    pub count: usize,
}

type Kernel = unsafe fn(&Product, &Part);

/// The micro-kernels for 1, 2 and 4 rows of `x`. Only a single row has so little arithmetic that longer runs help.
fn kernels<C: Code, const SINGLE_RUN: usize, const RUN: usize>(summed: Summed) -> [Kernel; 3] {
    match summed {
        Summed::Rows => [down_columns::<C, SINGLE_RUN, 1>, down_columns::<C, RUN, 2>, down_columns::<C, RUN, 4>],
        Summed::Columns => [along_rows::<C, SINGLE_RUN, 1>, along_rows::<C, RUN, 2>, along_rows::<C, RUN, 4>],
    }
}

impl Product {
    /// The most columns that a product with `count` rows reads in one pass.
    pub fn widest(count: usize) -> usize {
        RESIDENT >> count.min(MAX_COUNT).ilog2()
    }

    /// Adds the terms that `part` of the matrix has a factor in. Their order does not depend on how the axis that is not
    /// summed is cut into parts.
    ///
    /// # Safety
    ///
    /// The part lies within the matrix, and starts at multiples of [`TILE_ROWS`] and [`STRIDE`]. The elements of `x`
    /// and of the result that it meets are valid and initialised, and nothing else uses the latter.
    pub unsafe fn add(&self, Part { rows, columns }: Part) {
        let row_end = if self.summed == Summed::Rows { rows.end / TILE_ROWS * TILE_ROWS } else { rows.end };
        let column_end = columns.end / STRIDE * STRIDE;
        // SAFETY: the three parts make up the caller's, and the first is whole strides and tiles.
        unsafe {
            self.add_tiles(&Part { rows: rows.start..row_end, columns: columns.start..column_end });
            self.add_edge(&Part { rows: rows.start..row_end, columns: column_end..columns.end });
            self.add_edge(&Part { rows: row_end..rows.end, columns });
        }
    }

    unsafe fn add_tiles(&self, part: &Part) {
        let packing = self.matrix.packing;
        let kernels = with_code!(packing.encoding, C => match packing.block[1] {
            1 => kernels::<C, 0, 0>(self.summed),
            width if width.is_multiple_of(STRIDE) => kernels::<C, { STRIDE / STEP }, 1>(self.summed),
            _ => kernels::<C, 1, 1>(self.summed),
        });
        let width = part.columns.len().div_ceil(part.columns.len().div_ceil(Product::widest(self.count)).max(1));
        let mut start = part.rows.start;
        while start < part.rows.end {
            // Where columns have their own scales, a band lies in one row of blocks.
            let most = if packing.block[1] == 1 { packing.block[0] - start % packing.block[0] } else { BAND_ROWS };
            let end = part.rows.end.min(start + most.min(BAND_ROWS));
            for columns in pieces(part.columns.clone(), width.next_multiple_of(STRIDE)) {
                // SAFETY: the band is within the caller's part.
                unsafe { self.add_band(kernels, &Part { rows: start..end, columns }) };
            }
            start = end;
        }
    }

    unsafe fn add_band(&self, kernels: [Kernel; 3], band: &Part) {
        let mut done = 0;
        while done < self.count {
            let size = (self.count - done).min(MAX_COUNT).ilog2() as usize;
            let few = Product { x: self.x.from(done, 0), out: self.out.from(done, 0), ..*self };
            // SAFETY: these rows are among the caller's.
            unsafe { kernels[size](&few, band) };
            done += 1 << size;
        }
    }

    unsafe fn add_edge(&self, part: &Part) {
        let mut values = [const { MaybeUninit::uninit() }; BAND_ROWS];
        for rows in pieces(part.rows.clone(), BAND_ROWS) {
            for columns in pieces(part.columns.clone(), STEP) {
                let (part, values) = (Part { rows: rows.clone(), columns }, &mut values[..rows.len()]);
                values.fill(MaybeUninit::new([0.0; STEP]));
                // SAFETY: the part is within the caller's, and fits `values`, which are initialised.
                unsafe {
                    dequantize(&self.matrix, &part, Floats { start: values.as_mut_ptr().cast(), pitch: STEP as isize });
                    dispatch!(simd => self.add_values(simd, &part, values.assume_init_ref()));
                }
            }
        }
    }

    /// `values` are the elements of `part`, and zeros that complete each row.
    #[inline(always)]
    unsafe fn add_values<S: Simd>(&self, simd: S, Part { rows, columns }: &Part, values: &[[f32; STEP]]) {
        let lanes = (0..STEP).step_by(S::f32s::LEN);
        for index in 0..self.count {
            let mut step = [0.0; STEP];
            // SAFETY: only the elements that the part meets are touched, and vectors lie within arrays.
            unsafe {
                if self.summed == Summed::Columns {
                    self.x.at(index, columns.start).copy_to_nonoverlapping(step.as_mut_ptr(), columns.len());
                    for (row, values) in rows.clone().zip(values) {
                        let mut sum = S::f32s::splat(simd, 0.0);
                        for lane in lanes.clone() {
                            let (x, values): (S::f32s, S::f32s) =
                                (load(simd, step[lane..].as_ptr()), load(simd, values[lane..].as_ptr()));
                            sum = values.mul_add(x, sum);
                        }
                        *self.out.at(index, row) += sum.reduce_sum();
                    }
                } else {
                    for lane in lanes.clone() {
                        let mut sum = S::f32s::splat(simd, 0.0);
                        for (row, values) in rows.clone().zip(values) {
                            sum =
                                load::<S, S::f32s>(simd, values[lane..].as_ptr()).mul_add(*self.x.at(index, row), sum);
                        }
                        store(step.as_mut_ptr().add(lane), sum);
                    }
                    columns.clone().zip(step).for_each(|(column, sum)| *self.out.at(index, column) += sum);
                }
            }
        }
    }
}
