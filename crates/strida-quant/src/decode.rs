//! From codes in memory to a vector of their values, in the same order.

use strida_simd::{Simd, SimdBase, SimdFloat, SimdInt, fearless_simd::prelude::*};

use crate::matrix::{Encoding, STEP};

/// An [`Encoding`] as a type.
pub(crate) trait Code {
    const ENCODING: Encoding;
    /// The bytes that a step of codes takes.
    const STEP_BYTES: usize = STEP * Self::ENCODING.bits() / 8;
}

macro_rules! codes {
    ($($name:ident)*) => {
        $(
            pub(crate) enum $name {}

            impl Code for $name {
                const ENCODING: Encoding = Encoding::$name;
            }
        )*
    };
}

codes!(Int8 Int4 Int2 E4M3 E5M2 E2M1);

/// Evaluates `$body` with `$C` naming the [`Code`] of `$encoding`.
macro_rules! with_code {
    ($encoding:expr, $C:ident => $body:expr) => {
        with_code!($encoding, $C => $body; Int8 Int4 Int2 E4M3 E5M2 E2M1)
    };
    ($encoding:expr, $C:ident => $body:expr; $($name:ident)*) => {
        match $encoding {
            $($crate::Encoding::$name => {
                type $C = $crate::decode::$name;
                $body
            })*
        }
    };
}
pub(crate) use with_code;

/// The vectors in a step.
#[inline(always)]
pub(crate) const fn step_vectors<S: Simd>() -> usize {
    STEP / S::f32s::LEN
}

/// The values of the codes in vector number `vector` of a step.
///
/// # Safety
///
/// `step` is valid for a step of codes.
#[inline(always)]
pub(crate) unsafe fn decode<S: Simd, C: Code>(simd: S, step: *const u8, vector: usize) -> S::f32s {
    // SAFETY: the caller's promise is passed on.
    let codes = unsafe { sign_extended::<S, C>(simd, step, vector * S::f32s::LEN) };
    match C::ENCODING.mantissa_and_bias() {
        None => codes.to_float(),
        Some((mantissa, bias)) => widened::<S, C>(simd, codes, mantissa, bias),
    }
}

/// The codes of a step from number `first` on, one in each lane.
#[inline(always)]
unsafe fn sign_extended<S: Simd, C: Code>(simd: S, step: *const u8, first: usize) -> S::i32s {
    let bits = C::ENCODING.bits();
    let (mut lanes, mut shifts) = (S::i32s::splat(simd, 0), S::i32s::splat(simd, 0));
    for lane in 0..S::i32s::LEN {
        let bit = (first + lane) * bits;
        // SAFETY: a step is whole words.
        lanes[lane] = unsafe {
            match bits {
                8 => step.cast::<i8>().add(bit / 8).read().into(),
                _ => i32::from_le(step.cast::<i32>().add(bit / 32).read_unaligned()),
            }
        };
        shifts[lane] = (32 - bits - bit % 32) as i32;
    }
    if bits == 8 { lanes } else { (lanes << shifts) >> (32 - bits as u32) }
}

/// Small floats as `f32`. No step sees a subnormal `f32`, which some processors take a hundred cycles over.
#[inline(always)]
fn widened<S: Simd, C: Code>(simd: S, codes: S::i32s, mantissa: u32, bias: u32) -> S::f32s {
    let magnitude = codes & ((1 << (C::ENCODING.bits() - 1)) - 1);
    let normal: S::f32s = ((magnitude << (23 - mantissa)) + ((127 - bias as i32) << 23)).bitcast();
    // This is right for an exponent of zero, and too large for any other.
    let subnormal = normal.mul_add(2.0, -f32::from_bits((128 - bias) << 23));
    let mut value: S::i32s = normal.min(subnormal).bitcast();
    if let Some(largest) = largest_finite(C::ENCODING) {
        value |= magnitude.simd_gt(largest).select(S::i32s::splat(simd, 0x7f80_0000), S::i32s::splat(simd, 0));
    }
    (value | (codes & i32::MIN)).bitcast()
}

/// The code of the largest finite magnitude, if some are not finite.
#[inline(always)]
const fn largest_finite(encoding: Encoding) -> Option<i32> {
    match encoding {
        Encoding::E4M3 => Some(0x7e),
        Encoding::E5M2 => Some(0x7b),
        _ => None,
    }
}
