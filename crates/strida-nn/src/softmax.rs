//! Softmax and its logarithms. Each shifts a row by its largest value, so that no exponential overflows.
//!
//! A NaN spreads through the sum of the exponentials, whatever the largest value was taken to be.

use std::f64::consts::LOG2_E;

use strida_math::vector::{exp_nonpositive, exp2_flushed};
use strida_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};

use crate::Tile;
use crate::float::{Float, splat};
use crate::group::Group;
use crate::line::{Line, Lines};
use crate::statistic::{Room, Statistic};

#[inline(always)]
pub(crate) unsafe fn softmax<S: Simd, T: Float, const ACROSS: bool>(simd: S, tile: &Tile) {
    // SAFETY: the contracts are the same.
    let (lines, mut room) = (unsafe { Lines::<S, T, ACROSS>::of(simd, tile) }, Room::uninit());
    let mut numbers = peaks(simd, lines, &mut room, tile.rows);
    for line in lines.iter() {
        let peak = numbers.of(line);
        numbers.set(line, line.fetching().sum::<true>(inlined!(|x| Group(exp_nonpositive::<S, T, _>((x - peak).0)))));
    }
    numbers.update(inlined!(|total| total.recip()));
    for line in lines.iter() {
        let scale = numbers.of(line);
        line.written().map(inlined!(|x, _| x * scale));
    }
}

#[inline(always)]
pub(crate) unsafe fn log_softmax<S: Simd, T: Float, const ACROSS: bool>(simd: S, tile: &Tile) {
    // SAFETY: the contracts are the same.
    let (lines, [first, second]) = (unsafe { Lines::<S, T, ACROSS>::of(simd, tile) }, &mut [Room::uninit(); 2]);
    let (peaks, mut totals) = (peaks(simd, lines, first, tile.rows), Statistic::new(simd, second, tile.rows));
    for line in lines.iter() {
        totals.set(line, sum_of_exponentials(line.fetching(), peaks.of(line)));
    }
    totals.take_logarithms();
    for line in lines.iter() {
        let (peak, log_total) = (peaks.of(line), totals.of(line));
        line.map(inlined!(|x, _| x - peak - log_total));
    }
}

#[inline(always)]
pub(crate) unsafe fn log_sum_exp<S: Simd, T: Float, const ACROSS: bool>(simd: S, tile: &Tile) {
    // SAFETY: the contracts are the same, and no line is written.
    let (lines, [first, second]) = (unsafe { Lines::<S, T, ACROSS>::of(simd, tile) }, &mut [Room::uninit(); 2]);
    let (mut shifts, mut totals) = (peaks(simd, lines, first, tile.rows), Statistic::new(simd, second, tile.rows));
    let overflows = shifts.vectors().any(inlined!(|number| shifts.vector(number).simd_eq(T::INFINITY).any_true()));
    shifts.update(inlined!(|peak| peak.max(-T::MAX).min(T::MAX)));
    for line in lines.iter() {
        totals.set(line, sum_of_exponentials(line.fetching(), shifts.of(line)));
    }
    if overflows {
        // The sum of a row that holds +∞ is +∞, unless it also holds a NaN.
        let zero = splat::<S, T>(simd, 0.0);
        for line in lines.iter() {
            let total = line.sum::<false>(inlined!(|x| x.map(inlined!(|x| x.simd_lt(T::INFINITY).select(zero, x)))));
            totals.set(line, total.zip(totals.of(line), inlined!(|new, old| new.simd_eq(zero).select(old, new))));
        }
    }
    totals.take_logarithms();
    // SAFETY: each output has room for a number from each row.
    unsafe {
        shifts.report(tile.outputs[0]);
        totals.report(tile.outputs[1]);
    }
}

#[inline(always)]
fn peaks<S: Simd, T: Float, const ACROSS: bool>(
    simd: S,
    lines: Lines<S, T, ACROSS>,
    room: &mut Room<T>,
    rows: usize,
) -> Statistic<'_, S, T> {
    let mut peaks = Statistic::new(simd, room, rows);
    for line in lines.iter() {
        peaks.set(line, line.peak());
    }
    peaks
}

/// The sum of `exp(x − peak)`. Rounding a term's exponent to base 2 errs by much only where the term is negligible.
#[inline(always)]
fn sum_of_exponentials<S: Simd, T: Float, const ACROSS: bool>(
    line: Line<S, T, ACROSS>,
    peak: Group<S, T>,
) -> Group<S, T> {
    let factor = T::from_f64(LOG2_E);
    line.sum::<false>(inlined!(|x| Group(exp2_flushed::<S, T, _>((x - peak).map(inlined!(|x| x * factor)).0))))
}
