//! The vector arithmetic that the kernels are written in.
//!
//! There are four lane types. Signed integers wrap like unsigned ones, narrow types are widened while they are packed,
//! and a complex number is two neighbouring lanes.

use std::ops::{Add, Mul};
#[cfg(target_arch = "x86_64")]
use std::{arch::x86_64::*, mem::transmute_copy};

use strida_simd::fearless_simd::SimdElement;
use strida_simd::{Simd, SimdBase, SimdFloat, load, store};

/// A type that sums are kept in.
pub(crate) trait Lane: SimdElement + 'static {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    /// `a * b + c`, wrapping for integers, and fused where the instruction set can.
    fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;

    /// `self + other`, wrapping for integers.
    fn plus(self, other: Self) -> Self;

    /// `self * other`, wrapping for integers.
    fn times(self, other: Self) -> Self;
}

macro_rules! lane {
    ($type:ty, $vector:ident, |$a:ident, $b:ident, $c:ident| $mul_add:expr, $plus:path, $times:path) => {
        impl Lane for $type {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn mul_add<S: Simd>($a: Self::Vector<S>, $b: Self::Vector<S>, $c: Self::Vector<S>) -> Self::Vector<S> {
                $mul_add
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    };
}

lane!(f32, f32s, |a, b, c| a.mul_add(b, c), Add::add, Mul::mul);
lane!(f64, f64s, |a, b, c| a.mul_add(b, c), Add::add, Mul::mul);
lane!(u32, u32s, |a, b, c| a * b + c, u32::wrapping_add, u32::wrapping_mul);
lane!(u64, u64s, |a, b, c| a * b + c, u64::wrapping_add, u64::wrapping_mul);

/// Whether `S` has 32 vector registers, and not 16.
#[inline(always)]
pub(crate) const fn has_32_registers<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || S::u8s::LEN == 64
}

#[inline(always)]
pub(crate) fn zero<S: Simd, V: SimdBase<S>>(simd: S) -> V {
    V::splat(simd, V::Element::default())
}

/// Exchanges the parts of each complex number.
#[inline(always)]
pub(crate) fn swap_parts<S: Simd, V: SimdBase<S>>(vector: V) -> V {
    let mut swapped = vector;
    for lane in 0..V::LEN {
        swapped[lane] = vector[lane ^ 1];
    }
    swapped
}

/// The complex conjugates.
#[inline(always)]
pub(crate) fn conjugate<S: Simd, V: SimdBase<S>>(vector: V) -> V {
    let one = V::splat(vector.token(), true.into());
    vector * one.zip_low(zero::<S, V>(vector.token()) - one)
}

/// Eight 32-bit words, of which the first `words` have all their bits set.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn leading_words(words: usize) -> __m256i {
    static WINDOW: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: the eight words start at most eight into the sixteen.
    unsafe { WINDOW.as_ptr().add(8 - words.min(8)).cast::<__m256i>().read_unaligned() }
}

/// Loads the first `count` lanes, and clears the others.
///
/// # Safety
///
/// `from` is valid for `count` lanes, which is at most a vector. `V` is no wider than `S`'s registers.
#[inline(always)]
pub(crate) unsafe fn load_first<S: Simd, V: SimdBase<S>>(simd: S, from: *const V::Element, count: usize) -> V {
    #[cfg(target_arch = "x86_64")]
    let words = count * (size_of::<V::Element>() / 4);
    // SAFETY: only `count` lanes are touched. The token proves the instruction set that has the vector's width.
    unsafe {
        match size_of::<V::Array>() {
            #[cfg(target_arch = "x86_64")]
            64 => {
                V::load_array(simd, transmute_copy(&_mm512_maskz_loadu_ps(((1u32 << words) - 1) as u16, from.cast())))
            }
            #[cfg(target_arch = "x86_64")]
            32 => V::load_array(simd, transmute_copy(&_mm256_maskload_ps(from.cast(), leading_words(words)))),
            _ if count == V::LEN => load(simd, from),
            _ => {
                let mut vector: V = zero(simd);
                // Volatile, or the compiler turns the loop into a call of `memcpy`.
                for lane in 0..V::LEN - 1 {
                    if lane < count {
                        vector[lane] = from.add(lane).read_volatile();
                    }
                }
                vector
            }
        }
    }
}

/// Stores the first `count` lanes.
///
/// # Safety
///
/// As for [`load_first`].
#[inline(always)]
pub(crate) unsafe fn store_first<S: Simd, V: SimdBase<S>>(to: *mut V::Element, vector: V, count: usize) {
    let (bytes, lanes) = (count * size_of::<V::Element>(), vector.to_array());
    // SAFETY: only `count` lanes are touched. The token proves the instruction set that has the vector's width.
    unsafe {
        match size_of::<V::Array>() {
            #[cfg(target_arch = "x86_64")]
            64 => _mm512_mask_storeu_ps(to.cast(), ((1u32 << (bytes / 4)) - 1) as u16, transmute_copy(&lanes)),
            _ if count == V::LEN => store(to, vector),
            // AVX2 has a masked store too, but on AMD's processors it is slower than these pieces.
            whole => {
                for piece in [16, 8, 4] {
                    if piece < whole && bytes & piece != 0 {
                        let offset = bytes & !(2 * piece - 1);
                        to.cast::<u8>()
                            .add(offset)
                            .copy_from_nonoverlapping((&raw const lanes).cast::<u8>().add(offset), piece);
                    }
                }
            }
        }
    }
}
