//! From floats to the nearest codes, ties to even, in loops that the compiler vectorises.

use crate::matrix::Encoding;

/// Writes the code of each of `values` over its scale, clamped to `range`, in the low bits of a byte of its own.
#[inline(always)]
pub(crate) fn encode(encoding: Encoding, [low, high]: [f32; 2], values: &[f32], scales: &[f32], codes: &mut [u8]) {
    let lanes = codes.iter_mut().zip(values.iter().zip(scales));
    let Some((mantissa, bias)) = encoding.mantissa_and_bias() else {
        for (code, (value, scale)) in lanes {
            *code = integer(value / scale, low, high);
        }
        return;
    };
    let sign = 1 << (encoding.bits() - 1);
    let nan = if encoding == Encoding::E2M1 { 0 } else { 0x7f };
    for (code, (value, scale)) in lanes {
        let x = value / scale;
        let magnitude = float(if x.abs() < high { x.abs() } else { high }, mantissa, bias);
        *code = if x.is_nan() { nan } else { magnitude | if x.is_sign_negative() { sign } else { 0 } } as u8;
    }
}

#[inline(always)]
fn integer(x: f32, low: f32, high: f32) -> u8 {
    /// A sum with this has no fraction, and the two's complement of the other term in its low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let above = if x > low { x } else { low };
    let clamped = if above < high { above } else { high };
    (if x.is_nan() { 0.0 } else { clamped } + ROUNDER).to_bits() as u8
}

/// The code of `magnitude`, which is in range.
#[inline(always)]
fn float(magnitude: f32, mantissa: u32, bias: u32) -> u32 {
    let lowest = 128 - bias;
    let exponent = (magnitude.to_bits() >> 23).max(lowest);
    // The last place of this is the small float's, so a sum with it counts those in its low bits.
    let rounder = (exponent + 23 - mantissa) << 23;
    let places = (magnitude + f32::from_bits(rounder)).to_bits() - rounder;
    places + ((exponent - lowest) << mantissa)
}

/// Joins `codes`, of which there are `N` for each of `bytes`, from the lowest bits up.
#[inline(always)]
pub(crate) fn pack<const N: usize>(codes: &[u8], bytes: &mut [u8]) {
    let bits = 8 / N;
    for (byte, codes) in bytes.iter_mut().zip(codes.as_chunks::<N>().0) {
        *byte = 0;
        for place in 0..N {
            *byte |= (codes[place] & (u8::MAX >> (8 - bits))) << (place * bits);
        }
    }
}
