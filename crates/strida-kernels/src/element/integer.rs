//! Integer products, quotients and powers. No instruction set has the last two for vectors.
//!
//! Integers of up to 32 bits are divided as floats wide enough to make the truncated quotient exact. A repeating
//! divisor becomes a multiplication: by a float reciprocal, or for 64 bits by the integer one of Granlund and
//! Montgomery ("Division by invariant integers using multiplication", 1994).

use strida_simd::fearless_simd::SimdIntElement;

use super::map::{inlined, map, map_scalar};
use crate::vector::Scratch;
use crate::{Kernel, Operand};

/// The shortest run that repays the set-up for a repeating divisor or exponent.
const SHARED_MIN_LEN: usize = 8;

/// The arithmetic that division needs. It all wraps, and no divisor is zero.
pub(super) trait Integer: SimdIntElement + TryInto<u64> {
    /// What stands for a divisor that is used many times.
    type Reciprocal: Copy;

    /// The truncated quotient.
    fn over(self, divisor: Self) -> Self;
    fn reciprocal(self) -> Self::Reciprocal;
    /// The truncated quotient by the divisor that `reciprocal` stands for.
    fn times_reciprocal(self, reciprocal: Self::Reciprocal) -> Self;
    fn times(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
}

macro_rules! wrapping_methods {
    () => {
        #[inline(always)]
        fn times(self, other: Self) -> Self {
            self.wrapping_mul(other)
        }

        #[inline(always)]
        fn minus(self, other: Self) -> Self {
            self.wrapping_sub(other)
        }
    };
}

macro_rules! through_float {
    ($($T:ident $Float:ident $Whole:ident),*) => {$(
        impl Integer for $T {
            type Reciprocal = $Float;

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                truncate!(self as $Float / divisor as $Float, $T, $Float, $Whole)
            }

            #[inline(always)]
            fn reciprocal(self) -> $Float {
                1.0 / self as $Float
            }

            // The added half keeps the product further from any integer than rounding can move it.
            #[inline(always)]
            fn times_reciprocal(self, reciprocal: $Float) -> Self {
                let dividend = self as $Float;
                truncate!((dividend + $Float::copysign(0.5, dividend)) * reciprocal, $T, $Float, $Whole)
            }

            wrapping_methods!();
        }
    )*};
}

/// Truncates a quotient. `i32::MIN / -1` is the only one that does not fit `$Whole`, and wraps.
macro_rules! truncate {
    ($quotient:expr, $T:ident, $Float:ident, $Whole:ident) => {{
        let quotient = $quotient;
        let overflows = $T::MIN as i64 == i32::MIN as i64 && quotient >= -(i32::MIN as $Float);
        let quotient = if overflows { i32::MIN as $Float } else { quotient };
        // SAFETY: the divisor is a non-zero integer, so the quotient truncates to no more than the dividend.
        unsafe { quotient.to_int_unchecked::<$Whole>() as $T }
    }};
}
through_float!(i8 f32 i32, u8 f32 i32, i16 f32 i32, u16 f32 i32, i32 f64 i32, u32 f64 u32);

impl Integer for u64 {
    /// A multiplier and two shifts.
    type Reciprocal = (u64, u32, u32);

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self / divisor
    }

    fn reciprocal(self) -> Self::Reciprocal {
        let (bits, divisor) = (64 - (self - 1).leading_zeros(), u128::from(self));
        let multiplier = (((1 << bits) - divisor) << 64) / divisor + 1;
        (multiplier as u64, bits.min(1), bits.saturating_sub(1))
    }

    #[inline(always)]
    fn times_reciprocal(self, (multiplier, first, second): Self::Reciprocal) -> Self {
        let high = ((u128::from(self) * u128::from(multiplier)) >> 64) as u64;
        (high + ((self - high) >> first)) >> second
    }

    wrapping_methods!();
}

impl Integer for i64 {
    /// A multiplier, a shift, and −1 if the divisor is negative.
    type Reciprocal = (i64, u32, i64);

    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        self.wrapping_div(divisor)
    }

    fn reciprocal(self) -> Self::Reciprocal {
        let magnitude = self.unsigned_abs();
        let shift = (64 - (magnitude - 1).leading_zeros()).saturating_sub(1);
        (((1 << (64 + shift)) / u128::from(magnitude) + 1) as i64, shift, self >> 63)
    }

    #[inline(always)]
    fn times_reciprocal(self, (multiplier, shift, sign): Self::Reciprocal) -> Self {
        let high = ((i128::from(self) * i128::from(multiplier)) >> 64) as i64;
        let quotient = (high.wrapping_add(self) >> shift).wrapping_sub(self >> 63);
        (quotient ^ sign).wrapping_sub(sign)
    }

    wrapping_methods!();
}

/// The kernel for a quotient or remainder, flooring or truncating. A divisor of zero gives 0.
pub(super) unsafe fn divide<T: Integer, const FLOOR: bool, const REMAINDER: bool>(
    out: *mut u8,
    operands: *const Operand,
    len: usize,
) {
    let zero = T::from(false);
    macro_rules! apply {
        (|$x:tt: $X:ty, $y:tt: $Y:ty| $body:expr) => {{
            let f = inlined(
                #[inline(always)]
                move |$x: $X, $y: $Y, ()| $body,
            );
            if const { size_of::<T>() < 8 } { map(out, operands, len, f) } else { map_scalar(out, operands, len, f) }
        }};
    }
    // SAFETY: the contracts are the same, and a repeating divisor is valid for one element.
    unsafe {
        let divisor = *operands.add(1);
        let y = if divisor.repeats && len >= SHARED_MIN_LEN { *divisor.ptr.cast::<T>() } else { zero };
        if y > zero || (y < zero && !FLOOR) {
            let reciprocal = y.reciprocal();
            apply!(|x: T, _: ()| {
                // For a negative `x`, the floor of `x / y` is the complement of `!x / y`.
                let flip = zero.minus(T::from(FLOOR && x < zero));
                let quotient = (x ^ flip).times_reciprocal(reciprocal) ^ flip;
                if REMAINDER { x.minus(quotient.times(y)) } else { quotient }
            });
        } else {
            apply!(|x: T, y: T| {
                let (x, y) = (if y == zero { zero } else { x }, y | T::from(y == zero));
                let quotient = x.over(y);
                let remainder = x.minus(quotient.times(y));
                let too_high = FLOOR & (remainder != zero) & ((remainder ^ y) < zero);
                if REMAINDER { remainder + if too_high { y } else { zero } } else { quotient - T::from(too_high) }
            });
        }
    }
}

/// The kernel for wrapping products.
#[inline(never)]
pub(super) unsafe fn multiply<T: Integer>(out: *mut u8, operands: *const Operand, len: usize) {
    // SAFETY: the contracts are the same.
    unsafe { map(out, operands, len, |x: T, y: T, ()| x.times(y)) }
}

/// The kernel for exact, wrapping powers. A negative exponent gives 0.
pub(super) unsafe fn power<T: Integer<Unsigned: Integer>>(out: *mut u8, operands: *const Operand, len: usize) {
    let (zero, one) = (T::from(false), T::from(true));
    let f = |mut base: T, mut exponent: T, ()| {
        let mut result = T::from(exponent >= zero);
        while exponent > zero {
            result = result.times(if exponent & one == one { base } else { one });
            (base, exponent) = (base.times(base), exponent >> 1);
        }
        result
    };
    // SAFETY: the contracts are the same, and a repeating exponent is valid for one element.
    unsafe {
        let (bases, exponent) = (*operands, *operands.add(1));
        if exponent.repeats
            && !bases.repeats
            && len >= SHARED_MIN_LEN
            && let Ok(exponent @ 2..) = (*exponent.ptr.cast::<T>()).try_into()
        {
            shared_power(multiply::<T::Unsigned>, size_of::<T>(), out, bases.ptr, exponent, len);
        } else {
            map_scalar(out, operands, len, f);
        }
    }
}

/// Raises dense `bases` of `size` bytes to one `exponent` of at least 2, squaring and multiplying whole runs.
#[inline(never)]
unsafe fn shared_power(multiply: Kernel, size: usize, out: *mut u8, bases: *const u8, exponent: u64, len: usize) {
    const STAGE_BYTES: usize = 4096;
    let mut stage = Scratch::<STAGE_BYTES>::new();
    let (stage, dense) = (stage.ptr::<u8>(), |ptr| Operand { ptr, repeats: false });
    for start in (0..len * size).step_by(STAGE_BYTES) {
        let count = STAGE_BYTES.min(len * size - start) / size;
        // SAFETY: each stretch lies within `len` and fits the stage. Only its last product writes `out`.
        unsafe {
            let (base, out) = (bases.add(start), out.add(start));
            let mut power = base;
            for bit in (0..exponent.ilog2()).rev() {
                let (is_set, to) = (exponent >> bit & 1 == 1, if bit == 0 { out } else { stage });
                multiply(if is_set { stage } else { to }, [dense(power); 2].as_ptr(), count);
                if is_set {
                    multiply(to, [dense(stage), dense(base)].as_ptr(), count);
                }
                power = stage;
            }
        }
    }
}
