//! The steps of an online softmax (Milakov and Gimelshein), which sees a query's scores one block of keys at a time.
//!
//! Each query keeps the largest score so far, and the sums of its weights and of its weighted values, both relative to
//! that score. A hidden score is −∞ whatever it was, and so has no weight.

use std::f64::consts::LOG2_E;

use half::{bf16, f16};
use strida_element::DType;
use strida_math::vector::exp2_flushed;
use strida_simd::fearless_simd::{ExtractToken, Select, SimdFloatElement};
use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, load, store};

use super::lanes::{Lane, load_first, zero};
use super::pack::{Convert, pack};
use super::{Kernels, Pack};
use crate::layout::Matrix;

/// A lane type that attention is computed in.
pub(crate) trait Float: Lane + SimdFloatElement + Into<f64> {
    const HIDDEN: Self;
    const LOWEST: Self;

    fn from_f64(value: f64) -> Self;

    fn recip<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S>;

    /// Of lanes that are at most 0. Rounding an exponent to base 2 errs by much only where the weight is negligible.
    fn exp<S: Simd, const N: usize>(vectors: [Self::Vector<S>; N]) -> [Self::Vector<S>; N];
}

/// A byte of a mask that says which keys to attend to. It packs into a bias.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Keep(u8);

macro_rules! float {
    ($type:ty, $bits:ty) => {
        impl Float for $type {
            const HIDDEN: Self = Self::NEG_INFINITY;
            const LOWEST: Self = Self::MIN;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn recip<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S> {
                vector.recip()
            }

            #[inline(always)]
            fn exp<S: Simd, const N: usize>(mut vectors: [Self::Vector<S>; N]) -> [Self::Vector<S>; N] {
                for index in 0..N {
                    vectors[index] *= LOG2_E as Self;
                }
                exp2_flushed::<S, Self, N>(vectors)
            }
        }

        impl Convert<$type> for Keep {
            #[inline(always)]
            fn convert(self) -> $type {
                // In bits, because a choice between floats is compiled to a branch.
                <$type>::from_bits(<$bits>::from(self.0 == 0).wrapping_neg() & <$type>::HIDDEN.to_bits())
            }
        }
    };
}

float!(f32, u32);
float!(f64, u64);

/// The conversions of a mask's floats that no matrix product needs.
macro_rules! bias {
    ($($from:ty => $to:ty),*) => {$(
        impl Convert<$to> for $from {
            #[inline(always)]
            fn convert(self) -> $to {
                f64::from(self) as $to
            }
        }
    )*};
}

bias!(f64 => f32, f32 => f64, f16 => f64, bf16 => f64);

/// The state of some queries.
///
/// Each matrix here has a column for each query. It is dense along the queries, which then fill whole vectors; or, if
/// they are *narrow*, dense down each column, with room for a whole last vector.
#[derive(Clone, Copy)]
pub(crate) struct Running {
    pub(crate) queries: usize,
    pub(crate) is_narrow: bool,
    pub(crate) value_depth: usize,
    /// The largest score of each query.
    pub(crate) peaks: *mut u8,
    /// The sum of each query's weights.
    pub(crate) totals: *mut u8,
    /// The sums of weighted values.
    pub(crate) sums: Matrix,
}

/// The scores of a block of keys, which become their weights.
#[derive(Clone, Copy)]
pub(crate) struct Scores {
    pub(crate) keys: usize,
    pub(crate) values: Matrix,
    /// Laid out like `values`, or with one dense column that all queries share.
    pub(crate) bias: Option<Matrix>,
    /// How many keys the first query sees. Each sees one more than the one before, starting afresh after `period`.
    pub(crate) visible: isize,
    pub(crate) period: usize,
    /// Whether this is the first block, so that there are no sums of values yet.
    pub(crate) is_first: bool,
}

/// The kernels for one float type.
#[derive(Debug)]
pub(crate) struct Softmax {
    /// Starts with no keys seen.
    pub(crate) start: unsafe fn(&Running),
    /// Multiplies some bytes of numbers by a factor.
    pub(crate) scale: unsafe fn(*mut u8, usize, f64),
    /// Takes in a block of scores, with vectors along the queries.
    pub(crate) wide: unsafe fn(&Running, &Scores),
    /// Takes in a block of scores, with vectors along the keys.
    pub(crate) narrow: unsafe fn(&Running, &Scores),
    /// Takes in what a second state knows of other keys.
    pub(crate) merge: unsafe fn(&Running, &Running),
    /// Divides the sums by the totals. A query that saw nothing gets zeros.
    pub(crate) finish: unsafe fn(&Running),
    /// Turns a mask of a dtype, bool or a real float, into a bias.
    pub(crate) pack_mask: fn(DType) -> Pack,
}

impl Softmax {
    /// The kernels for the type that `dtype`, a real float, is computed in.
    pub(crate) fn of(dtype: DType) -> &'static Softmax {
        const fn kernels<T: Float>(pack_mask: fn(DType) -> Pack) -> Softmax {
            let (start, scale, merge, finish) = (start::<T>, scale::<T>, merge::<T>, finish::<T>);
            Softmax { start, scale, wide: wide::<T>, narrow: narrow::<T>, merge, finish, pack_mask }
        }
        match dtype.compute() {
            DType::F32 => {
                const {
                    &kernels::<f32>(|mask| match mask {
                        DType::Bool => pack::<Keep, f32>,
                        DType::F64 => pack::<f64, f32>,
                        _ => Kernels::of(mask).pack,
                    })
                }
            }
            DType::F64 => {
                const {
                    &kernels::<f64>(|mask| match mask {
                        DType::Bool => pack::<Keep, f64>,
                        DType::F16 => pack::<f16, f64>,
                        DType::BF16 => pack::<bf16, f64>,
                        DType::F32 => pack::<f32, f64>,
                        _ => Kernels::of(mask).pack,
                    })
                }
            }
            _ => panic!("attention needs a real float dtype, not {dtype}"),
        }
    }
}

/// Vectors in flight together. An exponential is a long chain; more fill its gaps, and need more registers.
const ABREAST: usize = 4;

unsafe fn start<T: Float>(running: &Running) {
    // SAFETY: the caller vouches for the state.
    unsafe {
        // The peak stays finite, so that a hidden score less the peak is never ∞ − ∞.
        (0..running.queries).for_each(|query| running.peaks.cast::<T>().add(query).write(T::LOWEST));
        running.totals.cast::<T>().write_bytes(0, running.queries);
    }
}

unsafe fn scale<T: Float>(numbers: *mut u8, bytes: usize, factor: f64) {
    // SAFETY: the caller vouches for the numbers.
    let numbers = unsafe { std::slice::from_raw_parts_mut(numbers.cast::<T>(), bytes / size_of::<T>()) };
    dispatch!(_simd => numbers.iter_mut().for_each(|number| *number *= T::from_f64(factor)));
}

/// `score + bias`, or hidden where the bias hides it.
#[inline(always)]
fn biased<S: Simd, T: Float>(score: T::Vector<S>, bias: T::Vector<S>) -> T::Vector<S> {
    bias.simd_eq(T::HIDDEN).select(bias, score + bias)
}

/// The largest of `peak` and `count` vectors of scores, `step` lanes apart.
#[inline(always)]
unsafe fn highest<S: Simd, T: Float>(scores: *mut T, count: usize, step: usize, peak: T::Vector<S>) -> T::Vector<S> {
    let (mut peaks, mut done) = ([peak; ABREAST], 0);
    for abreast in [ABREAST, 1] {
        while done + abreast <= count {
            for index in 0..abreast {
                // SAFETY: the caller vouches for the vectors.
                let score: T::Vector<S> = unsafe { load(peak.token(), scores.add((done + index) * step)) };
                peaks[index] = score.max(peaks[index]);
            }
            done += abreast;
        }
    }
    peaks[0].max(peaks[1]).max(peaks[2].max(peaks[3]))
}

/// Turns such vectors of scores into weights, and returns their sum.
#[inline(always)]
unsafe fn weigh<S: Simd, T: Float>(scores: *mut T, count: usize, step: usize, peak: T::Vector<S>) -> T::Vector<S> {
    let mut total = zero(peak.token());
    // SAFETY: the caller vouches for the vectors.
    unsafe {
        for first in (0..count / ABREAST).map(|group| group * ABREAST) {
            total = weigh_some::<S, T, ABREAST>(scores.add(first * step), step, peak, total);
        }
        for index in count / ABREAST * ABREAST..count {
            total = weigh_some::<S, T, 1>(scores.add(index * step), step, peak, total);
        }
    }
    total
}

/// The same for `N` vectors, whose sum it adds to `total`.
#[inline(always)]
unsafe fn weigh_some<S: Simd, T: Float, const N: usize>(
    scores: *mut T,
    step: usize,
    peak: T::Vector<S>,
    total: T::Vector<S>,
) -> T::Vector<S> {
    let mut weights = [peak; N];
    // SAFETY: the caller vouches for the vectors.
    unsafe {
        for index in 0..N {
            weights[index] = load::<S, T::Vector<S>>(peak.token(), scores.add(index * step)) - peak;
        }
        weights = T::exp(weights);
        for index in 0..N {
            store(scores.add(index * step), weights[index]);
        }
    }
    total
        + weights[1..].iter().fold(
            weights[0],
            #[inline(always)]
            |sum, &weight| sum + weight,
        )
}

unsafe fn wide<T: Float>(running: &Running, scores: &Scores) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { wide_with::<_, T>(simd, *running, *scores) })
}

#[inline(always)]
unsafe fn wide_with<S: Simd, T: Float>(simd: S, running: Running, scores: Scores) {
    let (step, mut places) = (running.queries, (0..scores.period).cycle());
    for query in (0..running.queries).step_by(T::Vector::<S>::LEN) {
        // SAFETY: the caller vouches for these columns of the state and the scores.
        unsafe {
            let (peaks, totals) = (running.peaks.cast::<T>().add(query), running.totals.cast::<T>().add(query));
            let values = scores.values.at::<T>(0, query);
            if let Some(bias) = scores.bias {
                for key in 0..scores.keys {
                    let from = bias.at::<T>(key, query);
                    let bias = if bias.across == 0 { SimdBase::splat(simd, *from) } else { load(simd, from) };
                    store(values.add(key * step), biased::<S, T>(load(simd, values.add(key * step)), bias));
                }
            }
            if scores.visible < scores.keys as isize {
                let place = T::Vector::<S>::from_fn(simd, |_| T::from(places.next().unwrap_or(0) as u8));
                let hidden = T::Vector::<S>::splat(simd, T::HIDDEN);
                for key in scores.visible.max(0) as usize..scores.keys {
                    let sees = place.simd_gt(T::from_f64((key as isize - scores.visible) as f64));
                    store(values.add(key * step), sees.select(load(simd, values.add(key * step)), hidden));
                }
            }
            let old_peak: T::Vector<S> = load(simd, peaks);
            let peak = highest::<S, T>(values, scores.keys, step, old_peak);
            let [decay] = T::exp([old_peak - peak]);
            let total = weigh::<S, T>(values, scores.keys, step, peak);
            store(peaks, peak);
            store(totals, T::mul_add(load(simd, totals), decay, total));
            for row in 0..if scores.is_first { 0 } else { running.value_depth } {
                let sums = running.sums.at::<T>(row, query);
                store(sums, decay * load::<S, T::Vector<S>>(simd, sums));
            }
        }
    }
}

unsafe fn narrow<T: Float>(running: &Running, scores: &Scores) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { narrow_with::<_, T>(simd, *running, *scores) })
}

#[inline(always)]
unsafe fn narrow_with<S: Simd, T: Float>(simd: S, running: Running, scores: Scores) {
    let lanes = T::Vector::<S>::LEN;
    let vectors = scores.keys.div_ceil(lanes);
    for (query, place) in (0..running.queries).zip((0..scores.period as isize).cycle()) {
        let (values, sums) = (scores.values.at::<T>(0, query), running.sums.at::<T>(0, query));
        let seen = (scores.visible + place).clamp(0, scores.keys as isize) as usize;
        // SAFETY: the caller vouches for this column of the state, and of the scores with its padding.
        unsafe {
            let (peak, total) = (running.peaks.cast::<T>().add(query), running.totals.cast::<T>().add(query));
            if let Some(bias) = scores.bias {
                for key in (0..seen).step_by(lanes) {
                    let count = lanes.min(seen - key);
                    let bias = load_first(simd, bias.at(key, query), count);
                    store(values.add(key), biased::<S, T>(load_first(simd, values.add(key), count), bias));
                }
            }
            (seen..vectors * lanes).for_each(|key| values.add(key).write(T::HIDDEN));
            let old_peak = T::Vector::<S>::splat(simd, *peak);
            let peaks = T::Vector::<S>::splat(simd, highest::<S, T>(values, vectors, lanes, old_peak).reduce_max());
            let decay = T::exp([old_peak - peaks])[0][0];
            *peak = peaks[0];
            *total = *total * decay + weigh::<S, T>(values, vectors, lanes, peaks).reduce_sum();
            for row in 0..if scores.is_first { 0 } else { running.value_depth } {
                *sums.add(row) *= decay;
            }
        }
    }
}

/// This is a small part of the work on hundreds of keys, and takes one number at a time.
unsafe fn merge<T: Float>(ours: &Running, theirs: &Running) {
    for query in 0..ours.queries {
        // SAFETY: the caller vouches for both states.
        unsafe {
            let peaks = [ours, theirs].map(|state| *state.peaks.cast::<T>().add(query));
            let peak = if peaks[0] > peaks[1] { peaks[0] } else { peaks[1] };
            let decays = peaks.map(|old| T::from_f64(f64::exp((old - peak).into())));
            let combine = |to: *mut T, from: *mut T| *to = *to * decays[0] + *from * decays[1];
            ours.peaks.cast::<T>().add(query).write(peak);
            combine(ours.totals.cast::<T>().add(query), theirs.totals.cast::<T>().add(query));
            (0..ours.value_depth).for_each(|row| combine(ours.sums.at(row, query), theirs.sums.at(row, query)));
        }
    }
}

unsafe fn finish<T: Float>(running: &Running) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { finish_with::<_, T>(simd, *running) })
}

#[inline(always)]
unsafe fn finish_with<S: Simd, T: Float>(simd: S, running: Running) {
    let Running { queries, is_narrow, value_depth, sums, .. } = running;
    let (lanes, zero) = (T::Vector::<S>::LEN, zero::<S, T::Vector<S>>(simd));
    let (query_step, row_step) = if is_narrow { (1, lanes) } else { (lanes, 1) };
    for query in (0..queries).step_by(query_step) {
        // SAFETY: the caller vouches for the state.
        unsafe {
            let total = running.totals.cast::<T>().add(query);
            let total: T::Vector<S> = if is_narrow { SimdBase::splat(simd, *total) } else { load(simd, total) };
            let (factor, saw_nothing) = (T::recip(total), total.simd_eq(zero));
            for row in (0..value_depth).step_by(row_step) {
                let place = sums.at::<T>(row, query);
                let sum: T::Vector<S> =
                    if is_narrow { load_first(simd, place, lanes.min(value_depth - row)) } else { load(simd, place) };
                store(place, saw_nothing.select(zero, factor * sum));
            }
        }
    }
}
