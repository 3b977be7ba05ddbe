//! Conversions between dtypes, each rounded once.
//!
//! Casts among integers, `f32` and `f64` are direct. The others take two steps through a small buffer, of which at most
//! one rounds to nearest.

use strida_element::DType::{self, *};
use strida_element::{Kind, c64, c128};

use super::halves;
use super::map::{kernel, map};
use crate::family::families;
use crate::vector::Scratch;
use crate::{Kernel, Operand, copy_matrix};

/// Elements between the two steps of a cast: more spread the calls' cost, fewer leave the cache to the caller.
const STAGE_LEN: usize = 512;

/// The kernel that converts `from` to `to`, unless that would drop an imaginary part.
pub(super) fn cast(from: DType, to: DType) -> Option<Kernel> {
    match (from, to) {
        (_, Bool) => truth(from),
        _ if from == to => Some(copy(from)),
        (C64, C128) => Some(kernel!(|x: c64| c128::new(x.re.into(), x.im.into()))),
        (C128, C64) => Some(kernel!(|x: c128| c64::new(x.re as f32, x.im as f32))),
        (C64 | C128, _) => None,
        (F32, C64) => Some(with_zero_imaginary::<f32>),
        (F64, C128) => Some(with_zero_imaginary::<f64>),
        (F16, F32) => Some(halves::f16_to_f32),
        (F32, F16) => Some(halves::f32_to_f16),
        (BF16, F32) => Some(kernel!(|x: u16| u32::from(x) << 16)),
        (F32, BF16) => Some(kernel!(|x: f32| halves::round_to_bf16(x))),
        (F16 | BF16, _) | (_, F16 | BF16 | C64 | C128) => Some(two_step_kernel(from, to)),
        (Bool, _) => families!(to, T; wrapping | float => kernel!(|x: u8| T::from(x != 0))),
        (F32, F64) => Some(kernel!(|x: f32| f64::from(x))),
        (F64, F32) => Some(kernel!(|x: f64| x as f32)),
        (F32 | F64, _) => families!(from, F; float => families!(to, T; signed | unsigned => saturate!(F, T))?),
        (_, F32 | F64) => families!(to, F; float => families!(from, T; signed | unsigned => kernel!(|x: T| x as F))?),
        _ => Some(resize(from, to)),
    }
}

/// The kernel that truncates a `$F` to a `$T` and saturates. It is `as`, in a form that vectorises.
macro_rules! saturate {
    ($F:ident, $T:ident) => {
        kernel!(|x: $F| {
            const LIMIT: $F = ($T::MAX / 2 + 1) as $F * 2.0;
            let raised = if x > $T::MIN as $F { x } else { $T::MIN as $F };
            let clamped = if raised < LIMIT.next_down() { raised } else { LIMIT.next_down() };
            let clamped = if x.is_nan() { 0.0 } else { clamped };
            // SAFETY: the value truncates to one in range.
            let whole: $T = unsafe { clamped.to_int_unchecked() };
            if $T::BITS > $F::MANTISSA_DIGITS && x >= LIMIT { $T::MAX } else { whole }
        })
    };
}
use saturate;

/// The kernel that copies elements of `dtype` bit for bit.
pub(super) fn copy(dtype: DType) -> Kernel {
    unsafe fn copy<T: Copy>(out: *mut u8, operands: *const Operand, len: usize) {
        // SAFETY: the contracts are the same. `T` has the elements' size, and neither path needs alignment.
        unsafe {
            let Operand { ptr, repeats } = *operands;
            if repeats {
                copy_matrix(size_of::<T>(), ptr, [0, 0], out, [0, 1], [1, len]);
            } else if ptr != out {
                out.copy_from_nonoverlapping(ptr, len * size_of::<T>());
            }
        }
    }
    match dtype.size() {
        1 => copy::<u8>,
        2 => copy::<u16>,
        4 => copy::<u32>,
        8 => copy::<u64>,
        _ => copy::<u128>,
    }
}

/// The kernel that makes complex numbers from their parts.
#[inline(never)]
pub(super) unsafe fn from_parts<T: Copy>(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { map(out, operands, len, |re: T, im: T, ()| [re, im]) }
}

unsafe fn with_zero_imaginary<T: Copy + Default>(out: *mut u8, operands: *const Operand, len: usize) {
    let zero = T::default();
    // SAFETY: the contracts are the same, and the second operand repeats.
    unsafe { from_parts::<T>(out, [*operands, Operand { ptr: (&raw const zero).cast(), repeats: true }].as_ptr(), len) }
}

fn truth(from: DType) -> Option<Kernel> {
    families!(if from == Bool { U8 } else { from }, T;
        wrapping => kernel!(|x: T| x != 0),
        half => kernel!(|x: u16| x << 1 != 0),
        float => kernel!(|x: T| x != 0.0),
        complex => kernel!(|x: T| (x.re != 0.0) | (x.im != 0.0)),
    )
}

/// Integer to integer. Only widening depends on a sign, and only on the source's.
fn resize(from: DType, to: DType) -> Kernel {
    macro_rules! pairs {
        ($($($from:ident)|+, $size:literal: $From:ty => $To:ty;)*) => {
            match (from, to.size()) {
                $(($($from)|+, $size) => kernel!(|x: $From| x as $To),)*
                _ => copy(from),
            }
        };
    }
    pairs! {
        I8, 2: i8 => i16; I8, 4: i8 => i32; I8, 8: i8 => i64; I16, 4: i16 => i32; I16, 8: i16 => i64; I32, 8: i32 => i64;
        U8, 2: u8 => u16; U8, 4: u8 => u32; U8, 8: u8 => u64; U16, 4: u16 => u32; U16, 8: u16 => u64; U32, 8: u32 => u64;
        I16 | U16, 1: u16 => u8; I32 | U32, 1: u32 => u8; I32 | U32, 2: u32 => u16;
        I64 | U64, 1: u64 => u8; I64 | U64, 2: u64 => u16; I64 | U64, 4: u64 => u32;
    }
}

/// [`two_steps`] for one pair of dtypes. A kernel has no state, so each pair needs a function of its own.
fn two_step_kernel(from: DType, to: DType) -> Kernel {
    unsafe fn pair<const FROM: usize, const TO: usize>(out: *mut u8, operands: *const Operand, len: usize) {
        // SAFETY: the contracts are the same.
        unsafe { two_steps(out, operands, len, const { DType::ALL[FROM] }, const { DType::ALL[TO] }) }
    }
    macro_rules! pairs {
        ($($index:literal)*) => { pairs!([$($index)*] $($index)*) };
        ($all:tt $($from:literal)*) => { [$(pairs!(@row $from $all)),*] };
        (@row $from:literal [$($to:literal)*]) => { [$(pair::<$from, $to>),*] };
    }
    static PAIRS: [[Kernel; 15]; 15] = pairs!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
    PAIRS[from as usize][to as usize]
}

#[inline(never)]
unsafe fn two_steps(out: *mut u8, operands: *const Operand, len: usize, from: DType, to: DType) {
    let middle = if to.kind() == Kind::Complex { to.real() } else { F32 };
    let sticky = if matches!(to, F16 | BF16) { halves::round_to_odd(from) } else { None };
    let (Some(first), Some(second)) = (sticky.or_else(|| cast(from, middle)), cast(middle, to)) else {
        unreachable!("every real dtype converts to and from the real floats");
    };
    let mut stage = Scratch::<{ STAGE_LEN * 8 }>::new();
    let stage = stage.ptr::<u8>();
    // SAFETY: each stretch lies within `len`, fits the stage, and is read before it is written.
    unsafe {
        let Operand { ptr, repeats } = *operands;
        for at in (0..len).step_by(STAGE_LEN) {
            let count = STAGE_LEN.min(len - at);
            let ptr = if repeats { ptr } else { ptr.add(at * from.size()) };
            first(stage, &Operand { ptr, repeats }, if repeats { 1 } else { count });
            second(out.add(at * to.size()), &Operand { ptr: stage, repeats }, count);
        }
    }
}
