//! The steps of an online softmax (Milakov and Gimelshein), which sees a query's scores one block of keys at a time.
//!
//! Each query keeps the largest score so far, and the sums of its weights and of its weighted values, both relative to
//! that score. A hidden score is −∞ whatever it was, and so has no weight.

use strida_math::vector::exp_nonpositive;
use strida_simd::fearless_simd::{ExtractToken, Select, SimdFloatElement};
use strida_simd::{Simd, SimdBase, dispatch};

use super::Pack;
use super::lanes::{Lane, load, load_first, store, zero};
use super::pack::{Convert, pack};
use crate::layout::Matrix;

/// A lane type that attention is computed in.
pub(crate) trait Float: Lane + SimdFloatElement {
    const HIDDEN: Self;
    const LOWEST: Self;

    fn from_f64(value: f64) -> Self;

    /// Of lanes that are at most 0.
    fn exp<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S>;
}

/// A byte of a mask that says which keys to attend to. It packs into a bias.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
struct Keep(u8);

macro_rules! float {
    ($type:ty) => {
        impl Float for $type {
            const HIDDEN: Self = Self::NEG_INFINITY;
            const LOWEST: Self = Self::MIN;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn exp<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S> {
                exp_nonpositive::<S, Self>(vector)
            }
        }

        impl Convert<$type> for Keep {
            #[inline(always)]
            fn convert(self) -> $type {
                if self.0 == 0 { <$type>::HIDDEN } else { 0.0 }
            }
        }
    };
}

float!(f32);
float!(f64);

/// The state of some queries. Each part is dense.
#[derive(Clone, Copy)]
pub(crate) struct Running {
    /// A multiple of the vector's length for [`Softmax::tile`], and 1 for [`Softmax::row`].
    pub(crate) queries: usize,
    pub(crate) value_depth: usize,
    /// The largest score of each query.
    pub(crate) peaks: *mut u8,
    /// The sum of each query's weights.
    pub(crate) totals: *mut u8,
    /// The sums of weighted values, with a column for each query.
    pub(crate) sums: *mut u8,
}

/// The scores of a block of keys, which become their weights.
#[derive(Clone, Copy)]
pub(crate) struct Scores {
    pub(crate) keys: usize,
    /// Dense, with a row for each key and a column for each query, and room for a whole last vector.
    pub(crate) values: *mut u8,
    pub(crate) scale: f64,
    /// Laid out like `values`, or with one column that all queries share.
    pub(crate) bias: Option<Matrix>,
    /// How many keys the first query sees. Each query sees one more than the one before.
    pub(crate) visible: isize,
}

/// The kernels for one float type.
#[derive(Debug)]
pub(crate) struct Softmax {
    /// Starts with no keys seen.
    pub(crate) start: unsafe fn(&Running),
    /// Takes in a block of scores, with vectors along the queries.
    pub(crate) tile: unsafe fn(&Running, &Scores),
    /// Takes in a block of one query's scores, all visible, with vectors along the keys.
    pub(crate) row: unsafe fn(&Running, &Scores),
    /// Divides the sums by the totals. A query that saw nothing gets zeros.
    pub(crate) finish: unsafe fn(&Running),
    /// Turns the bytes of a boolean mask into a bias.
    pub(crate) pack_keep: Pack,
}

impl Softmax {
    pub(crate) const F32: Softmax = Softmax::of::<f32>(pack::<Keep, f32>);
    pub(crate) const F64: Softmax = Softmax::of::<f64>(pack::<Keep, f64>);

    const fn of<T: Float>(pack_keep: Pack) -> Softmax {
        Softmax { start: start::<T>, tile: tile::<T>, row: row::<T>, finish: finish::<T>, pack_keep }
    }
}

unsafe fn start<T: Float>(running: &Running) {
    // SAFETY: the caller vouches for the state.
    unsafe {
        // The peak stays finite, so that a hidden score less the peak is never ∞ − ∞.
        (0..running.queries).for_each(|query| running.peaks.cast::<T>().add(query).write(T::LOWEST));
        running.totals.cast::<T>().write_bytes(0, running.queries);
        running.sums.cast::<T>().write_bytes(0, running.queries * running.value_depth);
    }
}

/// `score * scale + bias`, or hidden where the bias hides it.
#[inline(always)]
fn biased<S: Simd, T: Float>(score: T::Vector<S>, scale: T::Vector<S>, bias: T::Vector<S>) -> T::Vector<S> {
    bias.simd_eq(T::HIDDEN).select(bias, T::mul_add(score, scale, bias))
}

/// Turns `count` vectors of scores, `step` lanes apart, into weights, and returns their sum.
#[inline(always)]
unsafe fn weigh<S: Simd, T: Float>(scores: *mut T, count: usize, step: usize, peak: T::Vector<S>) -> T::Vector<S> {
    let mut total: T::Vector<S> = zero(peak.token());
    for index in 0..count {
        // SAFETY: the caller vouches for the vectors.
        unsafe {
            let weight = T::exp(load::<S, T::Vector<S>>(peak.token(), scores.add(index * step)) - peak);
            store(scores.add(index * step), weight);
            total += weight;
        }
    }
    total
}

unsafe fn tile<T: Float>(running: &Running, scores: &Scores) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { tile_with::<_, T>(simd, *running, *scores) })
}

#[inline(always)]
unsafe fn tile_with<S: Simd, T: Float>(simd: S, running: Running, scores: Scores) {
    let (lanes, step) = (T::Vector::<S>::LEN, running.queries);
    let (scale, hidden) =
        (T::Vector::<S>::splat(simd, T::from_f64(scores.scale)), T::Vector::<S>::splat(simd, T::HIDDEN));
    let lane_numbers = T::Vector::<S>::from_fn(simd, |lane| T::from_f64(lane as f64));
    for query in (0..running.queries).step_by(lanes) {
        // SAFETY: the caller vouches for these columns of the state and the scores.
        unsafe {
            let [values, peaks, totals, sums] =
                [scores.values, running.peaks, running.totals, running.sums].map(|start| start.cast::<T>().add(query));
            let old_peak: T::Vector<S> = load(simd, peaks);
            let mut peak = old_peak;
            for key in 0..scores.keys {
                let score: T::Vector<S> = load(simd, values.add(key * step));
                let mut score = match scores.bias {
                    None => score * scale,
                    Some(bias) if bias.across == 0 => {
                        biased::<S, T>(score, scale, SimdBase::splat(simd, *bias.at(key, 0)))
                    }
                    Some(bias) => biased::<S, T>(score, scale, load(simd, bias.at(key, query))),
                };
                let last_blind_lane = key as isize - scores.visible - query as isize;
                if last_blind_lane >= 0 {
                    score = lane_numbers.simd_le(T::from_f64(last_blind_lane as f64)).select(hidden, score);
                }
                store(values.add(key * step), score);
                peak = score.max(peak);
            }
            let decay = T::exp(old_peak - peak);
            store(peaks, peak);
            store(totals, T::mul_add(load(simd, totals), decay, weigh::<S, T>(values, scores.keys, step, peak)));
            for row in 0..running.value_depth {
                store(sums.add(row * step), decay * load::<S, T::Vector<S>>(simd, sums.add(row * step)));
            }
        }
    }
}

unsafe fn row<T: Float>(running: &Running, scores: &Scores) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { row_with::<_, T>(simd, *running, *scores) })
}

#[inline(always)]
unsafe fn row_with<S: Simd, T: Float>(simd: S, running: Running, scores: Scores) {
    let lanes = T::Vector::<S>::LEN;
    let scale = T::Vector::<S>::splat(simd, T::from_f64(scores.scale));
    let [values, peak, total, sums] =
        [scores.values, running.peaks, running.totals, running.sums].map(<*mut u8>::cast::<T>);
    let vectors = scores.keys.div_ceil(lanes);
    // SAFETY: the caller vouches for the state, and for the scores with their padding.
    unsafe {
        for key in (0..scores.keys).step_by(lanes) {
            let count = lanes.min(scores.keys - key);
            let score: T::Vector<S> = load_first(simd, values.add(key), count);
            store(
                values.add(key),
                match scores.bias {
                    None => score * scale,
                    Some(bias) => biased::<S, T>(score, scale, load_first(simd, bias.at(key, 0), count)),
                },
            );
        }
        (scores.keys..vectors * lanes).for_each(|key| values.add(key).write(T::HIDDEN));
        let mut peaks = T::Vector::<S>::splat(simd, *peak);
        for vector in 0..vectors {
            peaks = load::<S, T::Vector<S>>(simd, values.add(vector * lanes)).max(peaks);
        }
        let peaks = T::Vector::<S>::splat(simd, peaks.reduce_max());
        let decay = T::exp(T::Vector::<S>::splat(simd, *peak) - peaks)[0];
        *peak = peaks[0];
        *total = *total * decay + weigh::<S, T>(values, vectors, lanes, peaks).reduce_sum();
        for row in 0..running.value_depth {
            *sums.add(row) *= decay;
        }
    }
}

unsafe fn finish<T: Float>(running: &Running) {
    let Running { queries, value_depth, .. } = *running;
    // SAFETY: the caller vouches for the state, whose parts are distinct.
    let (totals, sums) = unsafe {
        let totals = std::slice::from_raw_parts_mut(running.totals.cast::<T>(), queries);
        (totals, std::slice::from_raw_parts_mut(running.sums.cast::<T>(), queries * value_depth))
    };
    let (zero, one) = (T::default(), T::from_f64(1.0));
    dispatch!(_simd => {
        for total in totals.iter_mut() {
            *total = if *total == zero { zero } else { one / *total };
        }
        for row in sums.chunks_exact_mut(queries) {
            for (sum, &factor) in row.iter_mut().zip(totals.iter()) {
                *sum = if factor == zero { zero } else { *sum * factor };
            }
        }
    })
}
