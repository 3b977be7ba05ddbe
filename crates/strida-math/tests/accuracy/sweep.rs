//! The unary functions on runs of consecutive `f32`, and on many `f64`.
//!
//! With `STRIDA_TEST_EFFORT=1000` the runs are all of the 2^32 inputs. A call of the reference for each would take
//! hours, so its values between a few calls come from a parabola, or from the addition formulas.

use strida_math::Operand;
use strida_simd::dispatch;

use crate::harness::Precision::{Double, Single};
use crate::harness::{Function, Random, assert_within, same};
use crate::real::{UNARY, check_unary};

/// Inputs in a run. They share a sign and an exponent, and so are evenly spaced.
const RUN: usize = 1 << 11;
/// The effort at which no run is left out.
const FULL_EFFORT: usize = 1000;
/// Inputs in `f64` for each unit of effort.
const SAMPLES: usize = 2000;
/// The relative error that an estimate of the reference may have, which is at most 1/256 ULP.
const SLACK: f64 = 1.0 / (1_u64 << 32) as f64;
/// Infinity counts as the number after the largest `f32`.
const INFINITY: f64 = 2.0 * (1_u128 << 127) as f64;
const MIN_NORMAL: f64 = f32::MIN_POSITIVE as f64;

fn effort() -> usize {
    std::env::var("STRIDA_TEST_EFFORT").map_or(1, |effort| effort.parse().unwrap())
}

/// Fills `exact` with parabolas through `reference`, each as long as it agrees at two more points.
fn interpolate(reference: fn(f64) -> f64, xs: &[f32], exact: &mut [f64]) {
    let (len, at) = (xs.len(), |i: usize| reference(xs[i].into()).clamp(-INFINITY, INFINITY));
    if len <= 8 {
        return (0..len).for_each(|i| exact[i] = at(i));
    }
    let (half, end) = (len / 2, len - 1);
    let (first, middle, last) = (at(0), at(half), at(end));
    let witnesses = [len / 4, half + len / 4].map(|i| (i as f64, at(i)));
    if [middle, last, witnesses[0].1, witnesses[1].1].iter().all(|&value| same(value, first)) {
        return exact.fill(first);
    }
    let slope = (middle - first) / half as f64;
    let bend = ((last - middle) / (end - half) as f64 - slope) / end as f64;
    let parabola = |i: f64| (first + i * (slope + (i - half as f64) * bend)).copysign(last);
    let slack = SLACK * first.abs().min(last.abs()).max(MIN_NORMAL);
    if witnesses.iter().all(|&(i, value)| (parabola(i) - value).abs() <= slack) {
        return dispatch!(_simd => exact.iter_mut().zip(0_i32..).for_each(|(to, i)| *to = parabola(i.into())));
    }
    interpolate(reference, &xs[..half], &mut exact[..half]);
    interpolate(reference, &xs[half..], &mut exact[half..]);
}

/// The sines and cosines of the multiples of a run's spacing.
#[derive(Default)]
struct Turns {
    spacing: f64,
    table: Vec<(f64, f64)>,
}

impl Turns {
    /// Fills `exact` with `of(sin, cos)`. Beside a zero the formulas cancel, and `reference` stands in.
    #[inline(always)]
    fn fill(&mut self, of: impl Fn(f64, f64) -> f64, reference: fn(f64) -> f64, xs: &[f32], exact: &mut [f64]) {
        let spacing = f64::from(xs[1] - xs[0]);
        if spacing != self.spacing {
            *self = Turns { spacing, table: (0..RUN).map(|i| (i as f64 * spacing).sin_cos()).collect() };
        }
        let (sin, cos) = f64::from(xs[0]).sin_cos();
        for (to, (s, c)) in exact.iter_mut().zip(&self.table) {
            let (sin, cos) = (sin * c + cos * s, cos * c - sin * s);
            *to = if (sin * cos).abs() > 4.0 * f64::EPSILON / SLACK { of(sin, cos) } else { f64::NAN };
        }
        exact.iter_mut().zip(xs).filter(|(to, _)| to.is_nan()).for_each(|(to, &x)| *to = reference(x.into()));
    }
}

/// The error in ULP, which is infinite for a wrong sign, even of zero, or a wrong NaN.
#[inline(always)]
fn error(got: f32, exact: f64) -> f64 {
    let exponent = exact.abs().clamp(MIN_NORMAL, INFINITY / 2.0).to_bits() >> 52;
    let per_ulp = f64::from_bits((2 * 1023 + 23_u64).wrapping_sub(exponent) << 52);
    let error = (f64::from(got).clamp(-INFINITY, INFINITY) - exact).abs() * per_ulp;
    let is_wrong = error.is_nan() | (got.is_sign_negative() != exact.is_sign_negative());
    match (got.is_nan() & exact.is_nan(), is_wrong) {
        (true, _) => 0.0,
        (_, true) => f64::INFINITY,
        _ => error,
    }
}

fn sweep(function: Function, bound: f64, reference: fn(f64) -> f64) {
    let (mut xs, mut got, mut exact, mut turns) = ([0_f32; RUN], [0_f32; RUN], [0.0; RUN], Turns::default());
    let mut worst = (0.0, 0.0);
    for start in (0..=u32::MAX).step_by(RUN * FULL_EFFORT.div_ceil(effort())) {
        dispatch!(_simd => {
            xs.iter_mut().zip(0..).for_each(|(x, i)| *x = f32::from_bits(start + i));
            let operand = Operand { ptr: xs.as_ptr().cast(), repeats: false };
            // SAFETY: the operand and the result each have a run of `f32`.
            unsafe { function.kernels[Single as usize](got.as_mut_ptr().cast(), &operand, RUN) };
            match (function.name, (1.0..=f32::MAX).contains(&xs[0].abs())) {
                ("sin", true) => turns.fill(|sin, _| sin, reference, &xs, &mut exact),
                ("cos", true) => turns.fill(|_, cos| cos, reference, &xs, &mut exact),
                ("tan", true) => turns.fill(|sin, cos| sin / cos, reference, &xs, &mut exact),
                _ => interpolate(reference, &xs, &mut exact),
            }
            let errors = (0..RUN).map(|i| (error(got[i], exact[i]), xs[i]));
            // Counting has no branch, so it vectorises.
            if errors.clone().filter(|error| error.0 > worst.0).count() > 0 {
                worst = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
            }
        });
    }
    assert_within(function, Single, bound, [worst].into_iter());
}

fn sweep_all(is_chosen: fn(&str) -> bool) {
    let chosen = UNARY.into_iter().filter(|unary| is_chosen(unary.0.name));
    chosen.for_each(|(function, bound, _, scalar)| sweep(function, bound, scalar));
}

#[test]
fn runs_of_f32_meet_the_bounds_of_circular_functions() {
    sweep_all(|name| ["sin", "cos", "tan"].contains(&name));
}

#[test]
fn runs_of_f32_meet_the_bounds_of_other_functions() {
    sweep_all(|name| !["sin", "cos", "tan"].contains(&name));
}

#[test]
fn a_dense_sample_of_f64_meets_the_bounds() {
    let xs = Random(8).numbers(Double, SAMPLES * effort());
    UNARY.into_iter().for_each(|unary| check_unary(unary, Double, &xs));
}
