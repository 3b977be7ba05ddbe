//! The steps of an online softmax (Milakov and Gimelshein), which sees a query's scores one block of keys at a time.
//!
//! Each query keeps the largest score so far, and the sums of its weights and of its weighted values, both relative to
//! that score. A hidden score is −∞ whatever it was, and so has no weight.

use strida_math::vector::exp_nonpositive;
use strida_simd::fearless_simd::{ExtractToken, Select, SimdFloatElement};
use strida_simd::{Simd, SimdBase, SimdFloat, dispatch, load, store};

use super::Pack;
use super::lanes::{Lane, load_first, zero};
use super::pack::{Convert, pack};
use crate::layout::Matrix;

/// A lane type that attention is computed in.
pub(crate) trait Float: Lane + SimdFloatElement {
    const HIDDEN: Self;
    const LOWEST: Self;

    fn from_f64(value: f64) -> Self;

    fn recip<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S>;

    /// Of lanes that are at most 0.
    fn exp<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S>;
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
            fn exp<S: Simd>(vector: Self::Vector<S>) -> Self::Vector<S> {
                exp_nonpositive::<S, Self>(vector)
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
    /// The sums of weighted values, with a column for each query, and room for a whole last vector.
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
    /// Whether this is the first block, so that there are no sums of values yet.
    pub(crate) is_first: bool,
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
    /// Exponentials in flight together. Each is a long chain; more fill its gaps, and need more registers.
    const ABREAST: usize = 4;

    let (simd, mut done) = (peak.token(), 0);
    let mut total: T::Vector<S> = zero(simd);
    for abreast in [ABREAST, 1] {
        while done + abreast <= count {
            let mut weights = [peak; ABREAST];
            // SAFETY: the caller vouches for the vectors.
            unsafe {
                for index in 0..abreast {
                    weights[index] = T::exp(load::<S, T::Vector<S>>(simd, scores.add((done + index) * step)) - peak);
                }
                for index in 0..abreast {
                    store(scores.add((done + index) * step), weights[index]);
                    total += weights[index];
                }
            }
            done += abreast;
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
    let step = running.queries;
    for query in (0..running.queries).step_by(T::Vector::<S>::LEN) {
        // SAFETY: the caller vouches for these columns of the state and the scores.
        unsafe {
            let (peaks, totals) = (running.peaks.cast::<T>().add(query), running.totals.cast::<T>().add(query));
            let old_peak: T::Vector<S> = load(simd, peaks);
            // The usual cases repeat the last call with values that the compiler knows.
            let peak = match (scores.bias, scores.visible + query as isize >= scores.keys as isize) {
                (None, true) => adjust::<S, T>(&scores, None, false, query, step, old_peak),
                (Some(bias), true) => adjust::<S, T>(&scores, Some(bias), false, query, step, old_peak),
                (bias, _) => adjust::<S, T>(&scores, bias, true, query, step, old_peak),
            };
            let decay = T::exp(old_peak - peak);
            let total = weigh::<S, T>(scores.values.cast::<T>().add(query), scores.keys, step, peak);
            store(peaks, peak);
            store(totals, T::mul_add(load(simd, totals), decay, total));
            for row in 0..if scores.is_first { 0 } else { running.value_depth } {
                let sums = running.sums.cast::<T>().add(row * step + query);
                store(sums, decay * load::<S, T::Vector<S>>(simd, sums));
            }
        }
    }
}

/// Scales and masks the scores of one vector of queries, and returns the largest of them and `peak`.
#[inline(always)]
unsafe fn adjust<S: Simd, T: Float>(
    scores: &Scores,
    bias: Option<Matrix>,
    hides_later_keys: bool,
    query: usize,
    step: usize,
    mut peak: T::Vector<S>,
) -> T::Vector<S> {
    let simd = peak.token();
    let (scale, hidden) =
        (T::Vector::<S>::splat(simd, T::from_f64(scores.scale)), T::Vector::<S>::splat(simd, T::HIDDEN));
    // How many more keys each query sees. A count too large to be exact is also too large to reach 0 in one block.
    let mut left = T::Vector::<S>::from_fn(simd, |lane| T::from_f64(lane as f64));
    left += T::from_f64((scores.visible + query as isize) as f64);
    for key in 0..scores.keys {
        // SAFETY: the caller vouches for these columns of the scores and the bias.
        unsafe {
            let place = scores.values.cast::<T>().add(key * step + query);
            let score: T::Vector<S> = load(simd, place);
            let mut score = match bias {
                None => score * scale,
                Some(bias) if bias.across == 0 => biased::<S, T>(score, scale, SimdBase::splat(simd, *bias.at(key, 0))),
                Some(bias) => biased::<S, T>(score, scale, load(simd, bias.at(key, query))),
            };
            if hides_later_keys {
                score = left.simd_le(T::default()).select(hidden, score);
                left -= T::from_f64(1.0);
            }
            store(place, score);
            peak = score.max(peak);
        }
    }
    peak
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
        for row in 0..if scores.is_first { 0 } else { running.value_depth } {
            *sums.add(row) *= decay;
        }
    }
}

unsafe fn finish<T: Float>(running: &Running) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { finish_with::<_, T>(simd, *running) })
}

#[inline(always)]
unsafe fn finish_with<S: Simd, T: Float>(simd: S, running: Running) {
    let Running { queries, value_depth, .. } = running;
    let (totals, sums) = (running.totals.cast::<T>(), running.sums.cast::<T>());
    let (lanes, zero) = (T::Vector::<S>::LEN, zero::<S, T::Vector<S>>(simd));
    let (vectors, step) = if queries == 1 { (value_depth.div_ceil(lanes), lanes) } else { (value_depth, queries) };
    for query in (0..queries).step_by(lanes) {
        // SAFETY: the caller vouches for the state.
        unsafe {
            let total: T::Vector<S> =
                if queries == 1 { SimdBase::splat(simd, *totals) } else { load(simd, totals.add(query)) };
            let (factor, saw_nothing) = (T::recip(total), total.simd_eq(zero));
            for vector in 0..vectors {
                let place = sums.add(vector * step + query);
                let count = if queries == 1 { lanes.min(value_depth - vector * lanes) } else { lanes };
                store(place, saw_nothing.select(zero, factor * load_first::<S, T::Vector<S>>(simd, place, count)));
            }
        }
    }
}
