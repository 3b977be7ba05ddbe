//! Rounding to `f16` and `bf16`, and widening `f16`.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "aarch64")]
use std::arch::{aarch64::*, asm};

use half::f16;
use strida_core::DType;
use strida_simd::dispatch;

use super::map::{each_chunk, kernel, map_scalar};
use crate::vector::width;
use crate::{Kernel, Operand};

/// The bits of the nearest `bf16`, ties to even. A NaN stays one.
#[inline(always)]
pub(super) fn round_to_bf16(x: f32) -> u16 {
    let bits = x.to_bits();
    let rounded = bits.wrapping_add(0x7fff + ((bits >> 16) & 1));
    (if x.is_nan() { bits | 0x0040_0000 } else { rounded } >> 16) as u16
}

/// For a dtype with values that `f32` lacks, the kernel that converts to `f32` and sets the last bit if inexact.
///
/// Rounding that result to a narrower float equals rounding the original once.
pub(super) fn round_to_odd(from: DType) -> Option<Kernel> {
    /// Folds the low bits of an integer too wide for `f64` into one sticky bit.
    macro_rules! sticky {
        ($x:ident, $magnitude:expr) => {
            if $magnitude < 1 << 53 { $x } else { ($x | (($x & 0x7ff) + 0x7ff)) & !0x7ff }
        };
    }
    match from {
        DType::I32 => Some(kernel!(|x: i32| odd_f32(x.into()))),
        DType::U32 => Some(kernel!(|x: u32| odd_f32(x.into()))),
        DType::I64 => Some(kernel!(|x: i64| odd_f32(sticky!(x, x.unsigned_abs()) as f64))),
        DType::U64 => Some(kernel!(|x: u64| odd_f32(sticky!(x, x) as f64))),
        DType::F64 => Some(kernel!(|x: f64| odd_f32(x))),
        _ => None,
    }
}

/// Keeps 15 significant bits, the last one sticky. That is so few that `f32` holds them exactly, even as a subnormal,
/// wherever `bf16` does not round to zero.
#[inline(always)]
fn odd_f32(x: f64) -> f32 {
    const DROPPED: u64 = (1 << 38) - 1;
    let bits = x.to_bits();
    f64::from_bits((bits | ((bits & DROPPED) + DROPPED)) & !DROPPED) as f32
}

/// Whether an instruction set with registers of `width` bytes converts `f16` in hardware.
const fn converts(width: usize) -> bool {
    width > 16 || cfg!(target_arch = "aarch64")
}

pub(super) unsafe fn f16_to_f32(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same. The token's width proves the instruction, and a chunk fills it.
    unsafe {
        dispatch!(simd => {
            let width = width(simd);
            if !converts(width) || len < width / 4 {
                return map_scalar(out, operands, len, |x: f16, (), ()| x.to_f32());
            }
            each_chunk::<f16, (), (), f32>(width / 4, out, operands, len, #[inline(always)] |to, from, _, _| match width {
                #[cfg(target_arch = "x86_64")]
                64 => _mm512_storeu_ps(to, _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))),
                #[cfg(target_arch = "x86_64")]
                32 => _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))),
                #[cfg(target_arch = "aarch64")]
                16 => {
                    let wide: float32x4_t;
                    asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(from.cast()),
                        options(pure, nomem, nostack));
                    vst1q_f32(to, wide);
                }
                _ => unreachable!("{width}-byte registers have no conversion for {from:?} to {to:?}"),
            });
        });
    }
}

pub(super) unsafe fn f32_to_f16(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same. The token's width proves the instruction, and a chunk fills it.
    unsafe {
        dispatch!(simd => {
            let width = width(simd);
            if !converts(width) || len < width / 4 {
                return map_scalar(out, operands, len, |x: f32, (), ()| f16::from_f32(x));
            }
            each_chunk::<f32, (), (), f16>(width / 4, out, operands, len, #[inline(always)] |to, from, _, _| match width {
                #[cfg(target_arch = "x86_64")]
                64 => _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm512_loadu_ps(from))),
                #[cfg(target_arch = "x86_64")]
                32 => _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(from))),
                #[cfg(target_arch = "aarch64")]
                16 => {
                    let narrow: uint16x4_t;
                    asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) vld1q_f32(from),
                        options(pure, nomem, nostack));
                    vst1_u16(to.cast(), narrow);
                }
                _ => unreachable!("{width}-byte registers have no conversion for {from:?} to {to:?}"),
            });
        });
    }
}
