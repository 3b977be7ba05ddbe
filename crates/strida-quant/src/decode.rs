//! From codes in memory to a vector of their values, in the same order.

#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use strida_simd::fearless_simd::{i16x16, prelude::*, u8x16, u16x8};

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
    let first = vector * S::f32s::LEN;
    // SAFETY: the caller's promise is passed on.
    unsafe {
        match C::ENCODING {
            Encoding::Int8 | Encoding::Int4 | Encoding::Int2 => integers::<S, C>(simd, step, first).to_float(),
            Encoding::E4M3 => widened(halves::<S, C>(simd, step), first) * 256.0,
            Encoding::E5M2 | Encoding::E2M1 => widened(halves::<S, C>(simd, step), first),
        }
    }
}

/// The integers of a step from number `first` on.
#[inline(always)]
unsafe fn integers<S: Simd, C: Code>(simd: S, step: *const u8, first: usize) -> S::i32s {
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

/// The small floats of a step as the bits of `f16`. E4M3 keeps its own exponent, and so comes out 256 times too small.
#[inline(always)]
unsafe fn halves<S: Simd, C: Code>(simd: S, step: *const u8) -> i16x16<S> {
    let mut bytes = u8x16::splat(simd, 0);
    // SAFETY: the caller vouches for a step.
    unsafe { step.copy_to_nonoverlapping(bytes.as_mut_slice().as_mut_ptr(), C::STEP_BYTES) };
    if C::ENCODING == Encoding::E2M1 {
        /// The same magnitudes in E5M2.
        const MAGNITUDES: [u8; 8] = [0x00, 0x38, 0x3c, 0x3e, 0x40, 0x42, 0x44, 0x46];
        let table = u8x16::from_fn(simd, |code| MAGNITUDES[code % 8] | (code as u8 & 8) << 4);
        let high: u8x16<S> = (bytes.bitcast::<u16x8<S>>() >> 4).bitcast();
        bytes = table.swizzle_dyn_within_blocks(bytes.zip_low(high) & 15);
    }
    let mut codes = i16x16::splat(simd, 0);
    for lane in 0..STEP {
        codes[lane] = (bytes[lane] as i8).into();
    }
    if C::ENCODING != Encoding::E4M3 {
        return codes << 8;
    }
    // Only the largest magnitude carries into the exponent's top bit, which makes it NaN.
    let finite = (codes << 7) & !0x4000;
    finite | ((finite + 0x80) & 0x4000)
}

/// The `f16` values with these bits, from number `first` on.
#[inline(always)]
fn widened<S: Simd>(halves: i16x16<S>, first: usize) -> S::f32s {
    let (simd, halves) = (halves.token(), &halves.as_slice()[first..][..S::f32s::LEN]);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a vector's worth is read, and a register's width proves the instruction set.
    unsafe {
        let from = halves.as_ptr();
        match S::f32s::LEN {
            16 => return S::f32s::load_array(simd, transmute_copy(&_mm512_cvtph_ps(_mm256_loadu_si256(from.cast())))),
            8 => return S::f32s::load_array(simd, transmute_copy(&_mm256_cvtph_ps(_mm_loadu_si128(from.cast())))),
            _ => {}
        }
    }
    let bits = S::i32s::from_fn(simd, |lane| halves[lane].into()) << 13;
    let value = (bits & !0x7000_0000).bitcast::<S::f32s>() * f32::from_bits((127 + 112) << 23);
    let is_finite = (bits & 0x0f80_0000).simd_ne(0x0f80_0000);
    is_finite.select(value, (bits | 0x7000_0000).bitcast())
}
