//! Uniform and normal floats.

use std::f64::consts::FRAC_PI_2;
use std::mem::MaybeUninit;

use strida_element::DType;
use strida_math::{Kernel, Operand};
use strida_simd::fearless_simd::SimdFloatElement;
use strida_simd::{Bytes, ExtractToken, Select, Simd, SimdBase, SimdFloat, SimdInt, dispatch, load, store};

use crate::Part;
use crate::stream::Batch;

/// Uniform values are `min(low + u * width, last)`, for a fraction `u` below 1. Each is a value of the draw's dtype.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "described above")]
pub struct Interval {
    pub low: f64,
    pub width: f64,
    pub last: f64,
}

/// Uniform values of `dtype`, which is `f32` or `f64`. The fraction is as many of a word's top bits as it holds exactly.
///
/// # Safety
///
/// See [`Part`].
pub unsafe fn uniform(part: Part, dtype: DType, interval: Interval) {
    // SAFETY: the contracts are the same.
    unsafe { if dtype == DType::F32 { spread::<f32>(part, interval) } else { spread::<f64>(part, interval) } }
}

/// Normal values of `dtype`, which is `f32` or `f64`, with a mean of zero.
///
/// By Box and Muller's method, each two are the coordinates of a point: one word gives its radius and the next its angle.
///
/// # Safety
///
/// See [`Part`].
pub unsafe fn normal(part: Part, dtype: DType, variance: f64) {
    // SAFETY: the contracts are the same.
    unsafe { if dtype == DType::F32 { scatter::<f32>(part, variance) } else { scatter::<f64>(part, variance) } }
}

/// The Taylor series of `(sin(x) - x) / x^3` in `x^2`, with enough terms for `f64` up to `π/4`.
const SINE: [f64; 7] = {
    let (mut terms, mut index) = ([-1.0 / 6.0; 7], 1);
    while index < terms.len() {
        terms[index] = -terms[index - 1] / ((2 * index + 2) * (2 * index + 3)) as f64;
        index += 1;
    }
    terms
};

/// `f32` or `f64`, and the word that one is made from.
trait Real: SimdFloatElement {
    /// The terms of [`SINE`] that it needs.
    const TERMS: usize;
    /// What a word is multiplied by to read it as a fraction.
    const UNIT: f64;
    const LOG: Kernel;

    fn round(x: f64) -> Self;
    /// As many of the word's top bits as fit exactly, as a fraction.
    fn fraction(word: Self::Bits) -> Self;
    fn unsigned<S: Simd>(words: Words<S, Self>) -> Self::Native<S>;
    /// The words in two's complement.
    fn signed<S: Simd>(words: Words<S, Self>) -> Self::Native<S>;
}

type Words<S, F> = <<F as SimdFloatElement>::Native<S> as SimdFloat<S>>::Bits;

macro_rules! reals {
    ($($F:ident from $W:ident or $signed:ident, $terms:literal;)*) => {$(
        impl Real for $F {
            const TERMS: usize = $terms;
            const UNIT: f64 = 1.0 / (1u128 << $W::BITS) as f64;
            const LOG: Kernel = strida_math::$F::log;

            #[inline(always)]
            fn round(x: f64) -> $F {
                x as $F
            }

            #[inline(always)]
            fn fraction(word: $W) -> $F {
                // Before AVX-512, vectors convert 32 bits fastest if they are signed, and 64 only if they are not.
                let unused = $W::BITS - $F::MANTISSA_DIGITS;
                if $W::BITS == 32 {
                    (word >> unused) as $F * ($F::EPSILON / 2.0)
                } else {
                    (word >> unused << unused) as $F * Self::UNIT as $F
                }
            }

            #[inline(always)]
            fn unsigned<S: Simd>(words: Words<S, $F>) -> Self::Native<S> {
                words.to_float()
            }

            #[inline(always)]
            fn signed<S: Simd>(words: Words<S, $F>) -> Self::Native<S> {
                words.bitcast::<S::$signed>().to_float()
            }
        }
    )*};
}
reals! {
    f32 from u32 or i32s, 4;
    f64 from u64 or i64s, 7;
}

unsafe fn spread<F: Real>(part: Part, Interval { low, width, last }: Interval) {
    let [low, width, last] = [low, width, last].map(F::round);
    // SAFETY: the contracts are the same.
    unsafe {
        dispatch!(_simd => part.map(|word| {
            // Without a fused multiply-add, every instruction set gives the same bits.
            let x = low + F::fraction(word) * width;
            if x < last { x } else { last }
        }));
    }
}

unsafe fn scatter<F: Real>(part: Part, variance: f64) {
    let scale = F::round(-2.0 * variance);
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => part.in_batches(#[inline(always)] |_, words, out| points(simd, words, out, scale))) }
}

/// Fills `out` with points whose squared radii are `scale` times the logarithms of fractions.
#[inline(always)]
fn points<S: Simd, F: Real>(simd: S, words: &[F::Bits], out: &mut [MaybeUninit<F>], scale: F) {
    let (lanes, mut buffers) = (F::Native::<S>::LEN, [const { Batch::new() }; 2]);
    let (count, logs, angles) = (out.len().div_ceil(2 * lanes), buffers[0].ptr::<F>(), buffers[1].ptr::<F::Bits>());
    // SAFETY: a buffer has room for all of a batch's words, and each loop reads only what the step before wrote.
    unsafe {
        for (index, pairs) in words[..2 * count * lanes].chunks_exact(2 * lanes).enumerate() {
            let [low, high] =
                [Words::<S, F>::from_slice(simd, &pairs[..lanes]), SimdBase::from_slice(simd, &pairs[lanes..])];
            let (radius, angle) = low.deinterleave(high);
            // Being odd keeps the logarithm finite, and small fractions keep all their bits, for the sake of the tails.
            store(logs.add(index * lanes), F::unsigned::<S>(radius | F::Bits::from(true)) * F::round(F::UNIT));
            store(angles.add(index * lanes), angle);
        }
        F::LOG(logs.cast(), &Operand { ptr: logs.cast(), repeats: false }, count * lanes);
        for (index, slots) in out.chunks_mut(2 * lanes).enumerate() {
            let radius = (load::<S, F::Native<S>>(simd, logs.add(index * lanes)) * scale).sqrt();
            let (x, y) = polar::<S, F>(radius, load(simd, angles.add(index * lanes)));
            let (low, high) = x.interleave(y);
            if slots.len() == 2 * lanes {
                store(slots.as_mut_ptr().cast(), low);
                store(slots.as_mut_ptr().add(lanes).cast(), high);
            } else {
                let values = [low.to_array(), high.to_array()];
                slots.as_mut_ptr().copy_from_nonoverlapping(values.as_ptr().cast(), slots.len());
            }
        }
    }
}

/// The coordinates of points at `radius` from the origin, whose `angle` is a fraction of a turn.
#[inline(always)]
fn polar<S: Simd, F: Real>(radius: F::Native<S>, angle: Words<S, F>) -> (F::Native<S>, F::Native<S>) {
    let constant = |x| F::Native::<S>::splat(radius.token(), F::round(x));
    let sign = constant(-0.0).to_bits();
    // The top two bits become the nearest quarter turn, and the rest is at most an eighth either way.
    let (quarters, rest) = (angle + (sign >> 2), F::signed::<S>(angle << 2) * F::round(FRAC_PI_2 * F::UNIT));
    let (square, mut series) = (rest * rest, constant(SINE[F::TERMS - 1]));
    for &term in SINE[..F::TERMS - 1].iter().rev() {
        series = series.mul_add(square, constant(term));
    }
    let sin = (rest * square).mul_add(series, rest);
    let cos = sin.mul_add(-sin, constant(1.0)).sqrt();
    let is_upright = F::Native::<S>::from_bits(quarters << 1).is_sign_negative();
    let radius = F::Native::<S>::from_bits(radius.to_bits() ^ (quarters & sign));
    (radius * is_upright.select(-sin, cos), radius * is_upright.select(cos, sin))
}
