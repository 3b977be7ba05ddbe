//! Rounding to `f16` and `bf16`, widening `f16`, and arithmetic that does both on its way.

#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
#[cfg(target_arch = "aarch64")]
use std::arch::{aarch64::*, asm};

use half::f16;
use strida_element::DType;
use strida_simd::{Simd, SimdBase, dispatch};

use super::map::{each_chunk, kernel, map_scalar};
use crate::vector::MAX_WIDTH;
use crate::{Kernel, Operand};

/// For a half-precision dtype, the kernel that rounds a function of two `f32`.
macro_rules! widened {
    ($dtype:expr, |$x:ident, $y:ident| $body:expr) => {{
        #[inline(always)]
        fn wide($x: f32, $y: f32) -> f32 {
            $body
        }
        unsafe fn of_f16(out: *mut u8, operands: *const Operand, len: usize) {
            // SAFETY: the contracts are the same.
            unsafe { strida_simd::dispatch!(simd => halves::combine_f16(simd, out, operands, len, wide)) }
        }
        match $dtype {
            DType::F16 => Some(of_f16 as Kernel),
            DType::BF16 => Some(kernel!(|x: u16, y: u16| {
                halves::round_to_bf16(wide(f32::from_bits(u32::from(x) << 16), f32::from_bits(u32::from(y) << 16)))
            })),
            _ => None,
        }
    }};
}
pub(super) use widened;

#[inline(always)]
pub(super) unsafe fn combine_f16<S: Simd>(
    _: S,
    out: *mut u8,
    operands: *const Operand,
    len: usize,
    f: impl Fn(f32, f32) -> f32,
) {
    // SAFETY: the contracts are the same, and a chunk fills a register, which each array has room for.
    unsafe {
        if len < S::f32s::LEN {
            return map_scalar(out, operands, len, |x: f16, y: f16, ()| f(x.scalar(), y.scalar()).scalar());
        }
        each_chunk::<f16, f16, (), f16>(
            S::f32s::LEN,
            out,
            operands,
            len,
            #[inline(always)]
            |to, x, y, _| {
                let [mut left, mut right] = [[0.0; MAX_WIDTH / size_of::<f32>()]; 2];
                f16::register::<S>(left.as_mut_ptr(), x);
                f16::register::<S>(right.as_mut_ptr(), y);
                for lane in 0..S::f32s::LEN {
                    left[lane] = f(left[lane], right[lane]);
                }
                f32::register::<S>(to, left.as_ptr());
            },
        );
    }
}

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

pub(super) unsafe fn f16_to_f32(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => convert::<_, f16>(simd, out, operands, len)) }
}

pub(super) unsafe fn f32_to_f16(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => convert::<_, f32>(simd, out, operands, len)) }
}

#[inline(always)]
unsafe fn convert<S: Simd, T: Convert>(_: S, out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same, and a chunk fills a register.
    unsafe {
        if len < S::f32s::LEN {
            return map_scalar(out, operands, len, |x: T, (), ()| x.scalar());
        }
        each_chunk::<T, (), (), _>(
            S::f32s::LEN,
            out,
            operands,
            len,
            #[inline(always)]
            |to, from, _, _| T::register::<S>(to, from),
        );
    }
}

/// `f16` or `f32`, each of which converts to the other.
trait Convert: Copy {
    type Other: Copy;

    fn scalar(self) -> Self::Other;
    /// Converts as many elements as one of `S`'s registers holds of `f32`.
    unsafe fn register<S: Simd>(to: *mut Self::Other, from: *const Self);
}

impl Convert for f16 {
    type Other = f32;

    #[inline(always)]
    fn scalar(self) -> f32 {
        self.to_f32()
    }

    #[inline(always)]
    unsafe fn register<S: Simd>(to: *mut f32, from: *const f16) {
        // SAFETY: the caller vouches for both pointers, and a register's width proves the instruction set.
        unsafe {
            match S::f32s::LEN {
                #[cfg(target_arch = "x86_64")]
                16 => _mm512_storeu_ps(to, _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()))),
                #[cfg(target_arch = "x86_64")]
                8 => _mm256_storeu_ps(to, _mm256_cvtph_ps(_mm_loadu_si128(from.cast()))),
                #[cfg(target_arch = "aarch64")]
                4 => {
                    let wide: float32x4_t;
                    asm!("fcvtl {:v}.4s, {:v}.4h", lateout(vreg) wide, in(vreg) vld1_u16(from.cast()),
                        options(pure, nomem, nostack));
                    vst1q_f32(to, wide);
                }
                lanes => (0..lanes).for_each(|lane| to.add(lane).write((*from.add(lane)).scalar())),
            }
        }
    }
}

impl Convert for f32 {
    type Other = f16;

    #[inline(always)]
    fn scalar(self) -> f16 {
        f16::from_f32(self)
    }

    #[inline(always)]
    unsafe fn register<S: Simd>(to: *mut f16, from: *const f32) {
        #[cfg(target_arch = "x86_64")]
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: the caller vouches for both pointers, and a register's width proves the instruction set.
        unsafe {
            match S::f32s::LEN {
                #[cfg(target_arch = "x86_64")]
                16 => _mm256_storeu_si256(to.cast(), _mm512_cvtps_ph::<NEAREST>(_mm512_loadu_ps(from))),
                #[cfg(target_arch = "x86_64")]
                8 => _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<NEAREST>(_mm256_loadu_ps(from))),
                #[cfg(target_arch = "aarch64")]
                4 => {
                    let narrow: uint16x4_t;
                    asm!("fcvtn {:v}.4h, {:v}.4s", lateout(vreg) narrow, in(vreg) vld1q_f32(from),
                        options(pure, nomem, nostack));
                    vst1_u16(to.cast(), narrow);
                }
                lanes => (0..lanes).for_each(|lane| to.add(lane).write((*from.add(lane)).scalar())),
            }
        }
    }
}
