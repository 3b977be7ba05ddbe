//! Softmax and layer norm along the rows of a block.
//!
//! Both alternate folds with elementwise sweeps, over a band of rows that stays in cache. So no row waits on its own
//! sums, and long rows get the folds' accuracy. A band of short rows is transposed first, which gives each row a lane.
//! Either way, a row's bits depend only on its values.

use strida_core::DType;
use strida_math::vector::exp_nonpositive;
use strida_simd::{Simd, SimdBase, dispatch};

use crate::copy_matrix;
use crate::family::families;
use crate::reduce::{Block, Combine, Extreme, FoldKernels, Ring, Sum, SumOfSquares, Tiles, min_long_row};
use crate::vector::{Lane, Scratch, load, store, width};

/// Writes the softmax of each row, as dense rows at `out`, which may be a dense block's own pointer.
///
/// A row that holds NaN or +∞, or only −∞, gives NaN.
pub type Softmax = unsafe fn(out: *mut u8, block: Block);

/// Writes `(x − mean) / sqrt(variance + epsilon) × weight + bias` for each row, with the biased variance.
///
/// `out` is as for [`Softmax`]. `weight` and `bias` each have one element per column, or are null.
pub type LayerNorm = unsafe fn(out: *mut u8, block: Block, weight: *const u8, bias: *const u8, epsilon: f64);

/// The softmax kernel for `f32` or `f64`.
pub fn softmax(dtype: DType) -> Option<Softmax> {
    families!(dtype, T; float => softmax_block::<T> as Softmax)
}

/// The layer norm kernel for `f32` or `f64`.
pub fn layer_norm(dtype: DType) -> Option<LayerNorm> {
    families!(dtype, T; float => layer_norm_block::<T> as LayerNorm)
}

/// Bytes of long rows in a band: more hide the latency of each row's sums, fewer stay in the first-level cache.
const BAND_BYTES: usize = 8192;

/// The most bytes that one number per row of a band takes.
const STATISTIC_BYTES: usize = 2048;

/// One number for each row of a band.
type Statistic = Scratch<STATISTIC_BYTES>;

/// A float type, with what its vectors can do beyond arithmetic.
trait Float: Lane + Ring {
    fn from_f64(x: f64) -> Self;
    fn sqrt(self) -> Self;
    fn exp_nonpositive<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! floats {
    ($($T:ident),*) => {$(
        impl Float for $T {
            #[inline(always)]
            fn from_f64(x: f64) -> Self {
                x as $T
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                $T::sqrt(self)
            }

            #[inline(always)]
            fn exp_nonpositive<S: Simd>(x: Self::Vector<S>) -> Self::Vector<S> {
                exp_nonpositive::<S, $T>(x)
            }
        }
    )*};
}
floats!(f32, f64);

unsafe fn softmax_block<T: Float>(out: *mut u8, block: Block) {
    let mut statistic = Statistic::new();
    let statistic = statistic.ptr::<T>();
    // SAFETY: the contracts are the same, and each statistic is written before it is read.
    unsafe {
        each_band(out.cast(), block, |band: &mut Band<T>| {
            band.fold::<Extreme<T, true>>(statistic);
            sweep!(band, |x, at| T::exp_nonpositive(x - at.of_row(statistic)));
            band.fold::<Sum<T>>(statistic);
            band.each_row(|row| *statistic.add(row) = T::from(true) / *statistic.add(row));
            sweep!(band, |x, at| x * at.of_row(statistic));
        });
    }
}

unsafe fn layer_norm_block<T: Float>(out: *mut u8, block: Block, weight: *const u8, bias: *const u8, epsilon: f64) {
    let (weight, bias) = (weight.cast::<T>(), bias.cast::<T>());
    let (count, epsilon, zero) = (T::from_f64(block.cols as f64), T::from_f64(epsilon), T::from(false));
    let (mut mean, mut scale) = (Statistic::new(), Statistic::new());
    let (mean, scale) = (mean.ptr::<T>(), scale.ptr::<T>());
    // SAFETY: the contracts are the same, and each statistic is written before it is read.
    unsafe {
        each_band(out.cast(), block, |band: &mut Band<T>| {
            band.fold::<Sum<T>>(mean);
            band.each_row(|row| *mean.add(row) /= count);
            sweep!(band, |x, at| x - at.of_row(mean));
            // What is left has a mean of its own: the first one's rounding error, which may rival the deviation.
            band.fold::<Sum<T>>(mean);
            band.fold::<SumOfSquares<T>>(scale);
            band.each_row(|row| {
                let error = *mean.add(row) / count;
                let variance = *scale.add(row) / count - error * error;
                let variance = if variance < zero { zero } else { variance };
                (*mean.add(row), *scale.add(row)) = (error, T::from(true) / (variance + epsilon).sqrt());
            });
            sweep!(band, |x, at| {
                let y = (x - at.of_row(mean)) * at.of_row(scale);
                let y = if weight.is_null() { y } else { y * at.of_column(weight) };
                if bias.is_null() { y } else { y + at.of_column(bias) }
            });
        });
    }
}

/// Some rows on their way from the input to the output.
struct Band<T> {
    /// Where the values are now. If `transposed`, each row of this block holds one column.
    values: Block,
    /// Where the next sweep puts them, in the same orientation and with no gaps.
    out: *mut T,
    transposed: bool,
}

/// Calls `work`, which must sweep at least once, on bands that make up `block`.
#[inline(always)]
unsafe fn each_band<T: Float>(out: *mut T, block: Block, work: impl Fn(&mut Band<T>)) {
    let (size, cols) = (size_of::<T>(), block.cols);
    let transposed = cols < 2 * min_long_row::<T>(dispatch!(simd => width(simd)));
    let count = if transposed { Tiles::band_rows::<T>(cols) } else { BAND_BYTES / size / cols };
    let count = count.clamp(1, STATISTIC_BYTES / size);
    let mut tiles = Tiles::new();
    for first in (0..block.rows).step_by(count) {
        let rows = block.band::<T>(first, count);
        // SAFETY: the bands make up the block, and a tile's rows have room for whole vectors.
        unsafe {
            let out = out.add(first * cols);
            let values = if transposed { tiles.load_padded::<T>(rows) } else { rows };
            work(&mut Band { values, out: if transposed { values.ptr.cast_mut().cast() } else { out }, transposed });
            if transposed {
                copy_matrix(
                    size,
                    values.ptr,
                    [1, values.row_stride],
                    out.cast(),
                    [cols as isize, 1],
                    [rows.rows, cols],
                );
            }
        }
    }
}

impl<T: Float> Band<T> {
    /// Folds each row into `statistic`.
    #[inline(always)]
    unsafe fn fold<C: Combine>(&self, statistic: *mut T) {
        let FoldKernels { rows, columns } = FoldKernels::of::<C>();
        // SAFETY: a statistic has room for every row.
        unsafe {
            if self.transposed {
                columns(statistic.cast(), self.values, false)
            } else {
                rows(statistic.cast(), self.values)
            }
        }
    }

    /// Calls `f` with the number of each row.
    #[inline(always)]
    fn each_row(&self, f: impl Fn(usize)) {
        let rows = if self.transposed { self.values.cols } else { self.values.rows };
        dispatch!(_simd => for row in 0..rows {
            f(row);
        });
    }

    /// Replaces each vector of values with `f` of it.
    #[inline(always)]
    unsafe fn sweep<S: Simd, const TRANSPOSED: bool>(
        &mut self,
        simd: S,
        f: impl Fn(T::Vector<S>, Place<S, TRANSPOSED>) -> T::Vector<S>,
    ) {
        let (values, out, lanes) = (self.values, self.out, T::Vector::<S>::LEN);
        let stride = if TRANSPOSED { values.row_stride } else { values.cols as isize };
        let last = values.cols - lanes;
        for line in 0..values.rows {
            // SAFETY: every vector lies within its line.
            unsafe {
                let (from, to) = (values.row::<T>(line), out.offset(line as isize * stride));
                // The last vector overlaps the one before, whose store may overwrite its values.
                let spare = load(simd, from.add(last));
                let mut at = 0;
                while at < last {
                    store(to.add(at), f(load(simd, from.add(at)), Place { simd, line, at }));
                    at += lanes;
                }
                store(to.add(last), f(spare, Place { simd, line, at: last }));
            }
        }
        self.values = Block { ptr: out.cast(), row_stride: stride, ..values };
    }
}

/// Runs [`Band::sweep`] for the current instruction set and the band's orientation.
macro_rules! sweep {
    ($band:ident, |$x:ident, $at:ident| $body:expr) => {
        dispatch!(simd => if $band.transposed {
            $band.sweep::<_, true>(simd, #[inline(always)] move |$x, $at| $body)
        } else {
            $band.sweep::<_, false>(simd, #[inline(always)] move |$x, $at| $body)
        })
    };
}
use sweep;

/// Where a vector lies in a band.
#[derive(Clone, Copy)]
struct Place<S, const TRANSPOSED: bool> {
    simd: S,
    line: usize,
    at: usize,
}

impl<S: Simd, const TRANSPOSED: bool> Place<S, TRANSPOSED> {
    /// For each lane, the number that belongs to its row.
    #[inline(always)]
    unsafe fn of_row<T: Lane>(self, numbers: *const T) -> T::Vector<S> {
        // SAFETY: the caller has a number for every row.
        unsafe { self.pick(numbers, TRANSPOSED) }
    }

    /// For each lane, the number that belongs to its column.
    #[inline(always)]
    unsafe fn of_column<T: Lane>(self, numbers: *const T) -> T::Vector<S> {
        // SAFETY: the caller has a number for every column.
        unsafe { self.pick(numbers, !TRANSPOSED) }
    }

    #[inline(always)]
    unsafe fn pick<T: Lane>(self, numbers: *const T, along_line: bool) -> T::Vector<S> {
        // SAFETY: the caller vouches for the numbers.
        unsafe {
            if along_line {
                load(self.simd, numbers.add(self.at))
            } else {
                T::Vector::<S>::splat(self.simd, *numbers.add(self.line))
            }
        }
    }
}
