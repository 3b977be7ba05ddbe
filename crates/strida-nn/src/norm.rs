//! Layer norm and RMS norm: one pass for a row's moments, and one to rescale it.

use strida_simd::fearless_simd::ExtractToken;
use strida_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask};

use crate::Tile;
use crate::float::{Float, Vector, splat};
use crate::group::Group;
use crate::line::{Line, Lines};
use crate::statistic::{Room, Statistic};

#[inline(always)]
pub(crate) unsafe fn layer_norm<S: Simd, T: Float, const ACROSS: bool>(simd: S, tile: &Tile) {
    // SAFETY: the contracts are the same.
    let (lines, [a, b, c]) = (unsafe { Lines::<S, T, ACROSS>::of(simd, tile) }, &mut [Room::uninit(); 3]);
    let (mut sums, mut squares) = (Statistic::new(simd, a, tile.rows), Statistic::new(simd, b, tile.rows));
    let mut shifts = Statistic::new(simd, c, tile.rows);
    let (zero, count) = (splat::<S, T>(simd, 0.0), T::from_f64(tile.len as f64));
    for line in lines.iter() {
        sum_powers(line, inlined!(|x| x), [&mut sums, &mut squares]);
    }

    // The variance cancels in a row whose mean exceeds its deviation. Shifting by that mean leaves only its rounding
    // error. The other rows shift by zero, so that their bits do not depend on their neighbours.
    let mut are_centred = true;
    for number in shifts.vectors() {
        let (mean, variance) = moments::<S, T>(sums.vector(number), squares.vector(number), count);
        let is_centred = (mean * mean).simd_le(variance) & variance.simd_lt(T::INFINITY);
        shifts.set_vector(number, is_centred.select(zero, mean));
        are_centred &= is_centred.all_true();
    }
    if !are_centred {
        for line in lines.iter() {
            let shift = shifts.of(line);
            if ACROSS || shift.0[0][0] != T::default() {
                sum_powers(line, inlined!(|x| x - shift), [&mut sums, &mut squares]);
            }
        }
    }

    let (mut means, mut scales) = (sums, squares);
    for number in shifts.vectors() {
        let (mean, variance) = moments::<S, T>(means.vector(number), scales.vector(number), count);
        means.set_vector(number, mean);
        scales.set_vector(number, (variance + T::from_f64(tile.epsilon)).sqrt().recip());
    }
    for line in lines.iter() {
        let (shift, mean, scale) = (shifts.of(line), means.of(line), scales.of(line));
        // SAFETY: the caller vouches for the weight and the bias.
        unsafe { write_affine(line, tile, inlined!(|x| (x - shift - mean) * scale)) };
    }
}

#[inline(always)]
pub(crate) unsafe fn rms_norm<S: Simd, T: Float, const ACROSS: bool>(simd: S, tile: &Tile) {
    // SAFETY: the contracts are the same.
    let (lines, mut room) = (unsafe { Lines::<S, T, ACROSS>::of(simd, tile) }, Room::uninit());
    let mut scales = Statistic::new(simd, &mut room, tile.rows);
    for line in lines.iter() {
        scales.set(line, line.sums(inlined!(|x| x), inlined!(|[squares], x| [x.mul_add(x, squares)]))[0]);
    }
    let (count, epsilon) = (T::from_f64(tile.len as f64), T::from_f64(tile.epsilon));
    scales.update(inlined!(|squares| (squares / count + epsilon).sqrt().recip()));
    for line in lines.iter() {
        let scale = scales.of(line);
        // SAFETY: the caller vouches for the weight.
        unsafe { write_affine(line, tile, inlined!(|x| x * scale)) };
    }
}

/// Notes the line's sums of `f(x)` and of its square.
#[inline(always)]
fn sum_powers<S: Simd, T: Float, const ACROSS: bool>(
    line: Line<S, T, ACROSS>,
    f: impl Fn(Group<S, T>) -> Group<S, T>,
    statistics: [&mut Statistic<'_, S, T>; 2],
) {
    let totals = line.sums(f, inlined!(|[sum, squares], x| [sum + x, x.mul_add(x, squares)]));
    statistics[0].set(line, totals[0]);
    statistics[1].set(line, totals[1]);
}

/// The mean and the variance that such sums of `count` values give.
#[inline(always)]
fn moments<S: Simd, T: Float>(sum: Vector<S, T>, squares: Vector<S, T>, count: T) -> (Vector<S, T>, Vector<S, T>) {
    let (mean, zero) = (sum / count, splat::<S, T>(sum.token(), 0.0));
    let variance = squares * (T::from(true) / count) - mean * mean;
    (mean, variance.simd_lt(zero).select(zero, variance))
}

/// Writes `normal(x) × weight + bias`, with whichever of them the tile has.
#[inline(always)]
unsafe fn write_affine<S: Simd, T: Float, const ACROSS: bool>(
    line: Line<S, T, ACROSS>,
    tile: &Tile,
    normal: impl Fn(Group<S, T>) -> Group<S, T>,
) {
    let (weight, bias) = (tile.tables[0].start.cast::<T>(), tile.tables[1].start.cast::<T>());
    // SAFETY: the caller vouches for each that is not null.
    unsafe {
        match (weight.is_null(), bias.is_null()) {
            (true, true) => line.map(inlined!(|x, _| normal(x))),
            (false, true) => line.map(inlined!(|x, at| normal(x) * line.look_up(weight, at))),
            (true, false) => line.map(inlined!(|x, at| normal(x) + line.look_up(bias, at))),
            (false, false) => {
                line.map(inlined!(|x, at| normal(x).mul_add(line.look_up(weight, at), line.look_up(bias, at))));
            }
        }
    }
}
