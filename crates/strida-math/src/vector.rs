//! Functions of a few vectors, to be inlined into other crates' kernels, such as softmax and attention.

use std::mem::transmute_copy;

use strida_simd::fearless_simd::{Simd, SimdFloatElement};

use crate::lanes::{F32, F64};
use crate::real;
use crate::table::{X1, X2, X4, X8};

/// `f32` or `f64`.
pub trait Real: SimdFloatElement {
    /// Backs [`exp`].
    #[doc(hidden)]
    fn vector_exp<S: Simd>(x: Self::Native<S>) -> Self::Native<S>;

    /// Backs [`exp_nonpositive`].
    #[doc(hidden)]
    fn vector_exp_nonpositive<S: Simd, const N: usize>(x: [Self::Native<S>; N]) -> [Self::Native<S>; N];

    /// Backs [`exp2_flushed`].
    #[doc(hidden)]
    fn vector_exp2_flushed<S: Simd, const N: usize>(x: [Self::Native<S>; N]) -> [Self::Native<S>; N];
}

/// Applies `$function` to `N` vectors step by step, so that each fills the gaps in the others' chains of operations.
macro_rules! abreast {
    ($function:path, $register:ty, $vectors:ident) => {{
        const { assert!(matches!(N, 1 | 2 | 4 | 8), "vectors go abreast in a power of two, up to 8") };
        // SAFETY: a group of `N` registers is laid out as an array of their vectors.
        unsafe {
            if const { N == 1 } {
                transmute_copy(&$function(transmute_copy::<_, X1<$register>>(&$vectors)))
            } else if const { N == 2 } {
                transmute_copy(&$function(transmute_copy::<_, X2<$register>>(&$vectors)))
            } else if const { N == 4 } {
                transmute_copy(&$function(transmute_copy::<_, X4<$register>>(&$vectors)))
            } else {
                transmute_copy(&$function(transmute_copy::<_, X8<$register>>(&$vectors)))
            }
        }
    }};
}

macro_rules! real {
    ($float:ty, $register:ident) => {
        impl Real for $float {
            #[inline(always)]
            fn vector_exp<S: Simd>(x: Self::Native<S>) -> Self::Native<S> {
                real::exp($register::<S>(x)).0
            }

            #[inline(always)]
            fn vector_exp_nonpositive<S: Simd, const N: usize>(x: [Self::Native<S>; N]) -> [Self::Native<S>; N] {
                abreast!(real::exp_nonpositive, $register<S>, x)
            }

            #[inline(always)]
            fn vector_exp2_flushed<S: Simd, const N: usize>(x: [Self::Native<S>; N]) -> [Self::Native<S>; N] {
                abreast!(real::exp2_flushed, $register<S>, x)
            }
        }
    };
}

real!(f32, F32);
real!(f64, F64);

/// `e` to the power of each lane, within 2 ULP, with the same bits as the `exp` kernels.
#[inline(always)]
pub fn exp<S: Simd, T: Real>(x: T::Native<S>) -> T::Native<S> {
    T::vector_exp::<S>(x)
}

/// [`exp`], to the same bit, for lanes that are at most zero, `-inf` or NaN. Positive lanes give unspecified numbers.
///
/// It has no branch, and very negative lanes become zero without passing through a subnormal number. It takes 1, 2, 4
/// or 8 vectors, and several together take much less time than one after another.
#[inline(always)]
pub fn exp_nonpositive<S: Simd, T: Real, const N: usize>(x: [T::Native<S>; N]) -> [T::Native<S>; N] {
    T::vector_exp_nonpositive::<S, N>(x)
}

/// 2 to the power of each lane, with the bits of the `exp2` kernels wherever the result is a normal number.
///
/// It is the cheapest exponential, for the terms of a sum: a smaller result may be zero, and one that overflows is
/// unspecified. It takes as many vectors as [`exp_nonpositive`].
#[inline(always)]
pub fn exp2_flushed<S: Simd, T: Real, const N: usize>(x: [T::Native<S>; N]) -> [T::Native<S>; N] {
    T::vector_exp2_flushed::<S, N>(x)
}
