//! Softmax and layer norm along the rows of a block.
//!
//! Both alternate folds with elementwise sweeps, over a band of rows that stays in cache. So no row waits on its own
//! sums, and long rows get the folds' accuracy. A band of short rows is transposed first, which gives each row a lane.
//! Either way, a row's bits depend only on its values.

use strida_element::DType;
use strida_math::vector::exp_nonpositive;
use strida_simd::{Simd, SimdBase, dispatch, load, prefetch, store};

use crate::copy_matrix;
use crate::family::families;
use crate::reduce::{Block, Combine, FoldKernels, Peak, Ring, Sum, SumOfSquares, Tiles};
use crate::vector::{Lane, Scratch, current_width};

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
const BAND_BYTES: usize = 4096;

/// The longest row, in bytes, whose successor is fetched while it is worked on.
const PREFETCH_MAX_BYTES: usize = 64 << 10;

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
            // A NaN spreads through the sum, whatever the peak is.
            band.fold::<Peak<T>>(statistic);
            let ahead = [band.next_input, band.next_output];
            sweep!(band, ahead, [statistic], |x, [max], _| T::exp_nonpositive(x - max));
            band.fold::<Sum<T>>(statistic);
            band.each_row(move |row| *statistic.add(row) = T::from(true) / *statistic.add(row));
            sweep!(band, [], [statistic], |x, [scale], _| x * scale);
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
            band.moments(mean, scale, count);
            // The variance cancels in a row whose mean exceeds its deviation. Shifting by that mean leaves only its
            // rounding error. The other rows shift by zero, so that their bits do not depend on their neighbours.
            let is_centred = move |row: usize| {
                let (mean, variance) = (*mean.add(row), *scale.add(row));
                (mean * mean <= variance) & (variance < T::from_f64(f64::INFINITY))
            };
            if !(0..band.rows()).fold(true, |all, row| all & is_centred(row)) {
                band.each_row(move |row| *mean.add(row) = if is_centred(row) { zero } else { *mean.add(row) });
                sweep!(band, [], [mean], |x, [shift], _| x - shift);
                band.moments(mean, scale, count);
            }
            band.each_row(move |row| {
                let variance = if *scale.add(row) < zero { zero } else { *scale.add(row) };
                *scale.add(row) = T::from(true) / (variance + epsilon).sqrt();
            });
            sweep!(band, [band.next_input, band.next_output], [mean, scale], |x, [mean, scale], place| {
                let y = (x - mean) * scale;
                let y = if weight.is_null() { y } else { y * place.of_column(weight) };
                if bias.is_null() { y } else { y + place.of_column(bias) }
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
    /// Where the next band starts on each side, for a sweep to prefetch.
    next_input: *const T,
    next_output: *const T,
}

/// Calls `work`, which must sweep at least once, on bands that make up `block`.
#[inline(always)]
unsafe fn each_band<T: Float>(out: *mut T, block: Block, work: impl Fn(&mut Band<T>)) {
    let (size, cols) = (size_of::<T>(), block.cols);
    let lanes = current_width() / size;
    // A row must fill a vector, and one that ends with a mostly repeated vector wastes more than a transpose costs.
    let transposed = cols < lanes || (cols > lanes && 2 * cols < 3 * lanes);
    let count = if transposed { Tiles::band_rows::<T>(cols) } else { block.rows_in::<T>(BAND_BYTES) };
    let mut tiles = Tiles::new();
    for (first, rows) in block.bands::<T>(count.min(STATISTIC_BYTES / size)) {
        // SAFETY: the bands make up the block, and a tile's rows have room for whole vectors.
        unsafe {
            let out = out.add(first * cols);
            let values = if transposed { tiles.load_padded::<T>(rows, lanes) } else { rows };
            // Rows so long that they leave the cache between sweeps gain nothing from prefetching the next.
            let ahead = if cols * size > PREFETCH_MAX_BYTES { 0 } else { rows.rows };
            let (next_input, next_output) = (rows.row(ahead), out.add(ahead * cols).cast_const());
            let to = if transposed { values.ptr.cast_mut().cast() } else { out };
            work(&mut Band { values, out: to, transposed, next_input, next_output });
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

    /// Writes the mean of each row of `count` values, and its mean square less its squared mean.
    #[inline(always)]
    unsafe fn moments(&self, mean: *mut T, variance: *mut T, count: T) {
        // SAFETY: a statistic has room for every row, and is written before it is read.
        unsafe {
            self.fold::<Sum<T>>(mean);
            self.fold::<SumOfSquares<T>>(variance);
            self.each_row(move |row| {
                let average = *mean.add(row) / count;
                (*mean.add(row), *variance.add(row)) = (average, *variance.add(row) / count - average * average);
            });
        }
    }

    #[inline(always)]
    fn rows(&self) -> usize {
        if self.transposed { self.values.cols } else { self.values.rows }
    }

    /// Calls `f` with the number of each row.
    #[inline(always)]
    fn each_row(&self, f: impl Fn(usize) + Copy) {
        let rows = self.rows();
        dispatch!(_simd => (0..rows).for_each(f));
    }

    /// Replaces each vector of values with `f` of it and its rows' `statistics`, and prefetches as much at `ahead`.
    #[inline(always)]
    unsafe fn sweep<S: Simd, const TRANSPOSED: bool, const AHEAD: usize, const N: usize>(
        &mut self,
        simd: S,
        ahead: [*const T; AHEAD],
        statistics: [*mut T; N],
        f: impl Fn(T::Vector<S>, [T::Vector<S>; N], Place<S, TRANSPOSED>) -> T::Vector<S>,
    ) {
        let (values, out, lanes) = (self.values, self.out, T::Vector::<S>::LEN);
        let stride = if TRANSPOSED { values.row_stride as usize } else { values.cols };
        let last = values.cols - lanes;
        for line in 0..values.rows {
            // SAFETY: every vector lies within its line, and a statistic has a number for every row.
            unsafe {
                let (from, to) = (values.row::<T>(line), out.add(line * stride));
                // The last vector overlaps the one before, whose store may overwrite its values.
                let spare = load(simd, from.add(last));
                let mut numbers = [spare; N];
                if !TRANSPOSED {
                    for index in 0..N {
                        numbers[index] = T::Vector::<S>::splat(simd, *statistics[index].add(line));
                    }
                }
                macro_rules! step {
                    ($at:expr, $x:expr) => {
                        if TRANSPOSED {
                            for index in 0..N {
                                numbers[index] = load(simd, statistics[index].add($at));
                            }
                        }
                        store(to.add($at), f($x, numbers, Place { simd, line, at: $at }));
                    };
                }
                let mut at = 0;
                loop {
                    for next in ahead {
                        prefetch(next.wrapping_add(line * stride + at));
                    }
                    if at >= last {
                        break;
                    }
                    step!(at, load(simd, from.add(at)));
                    at += lanes;
                }
                step!(last, spare);
            }
        }
        self.values = Block { ptr: out.cast(), row_stride: stride as isize, ..values };
    }
}

/// Runs [`Band::sweep`] for the current instruction set and the band's orientation.
macro_rules! sweep {
    ($band:ident, $ahead:expr, $statistics:expr, |$($parameter:pat_param),+| $body:expr) => {{
        let (ahead, statistics) = ($ahead, $statistics);
        dispatch!(simd => if $band.transposed {
            $band.sweep::<_, true, _, _>(simd, ahead, statistics, #[inline(always)] move |$($parameter),+| $body)
        } else {
            $band.sweep::<_, false, _, _>(simd, ahead, statistics, #[inline(always)] move |$($parameter),+| $body)
        })
    }};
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
    /// For each lane, the one of `numbers` that belongs to its column.
    #[inline(always)]
    unsafe fn of_column<T: Lane>(self, numbers: *const T) -> T::Vector<S> {
        // SAFETY: the caller has a number for every column.
        unsafe {
            if TRANSPOSED {
                T::Vector::<S>::splat(self.simd, *numbers.add(self.line))
            } else {
                load(self.simd, numbers.add(self.at))
            }
        }
    }
}
