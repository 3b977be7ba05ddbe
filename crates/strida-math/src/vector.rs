//! Functions of one vector, to be inlined into other crates' kernels, such as softmax and attention.

use strida_simd::fearless_simd::{Simd, SimdFloatElement};

use crate::lanes::{F32, F64};
use crate::real;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement {
    /// Backs [`exp`].
    #[doc(hidden)]
    fn vector_exp<S: Simd>(x: Self::Native<S>) -> Self::Native<S>;

    /// Backs [`exp_nonpositive`].
    #[doc(hidden)]
    fn vector_exp_nonpositive<S: Simd>(x: Self::Native<S>) -> Self::Native<S>;

    /// Backs [`exp2_flushed`].
    #[doc(hidden)]
    fn vector_exp2_flushed<S: Simd>(x: Self::Native<S>) -> Self::Native<S>;
}

macro_rules! real {
    ($float:ty, $register:ident) => {
        impl Real for $float {
            #[inline(always)]
            fn vector_exp<S: Simd>(x: Self::Native<S>) -> Self::Native<S> {
                real::exp($register::<S>(x)).0
            }

            #[inline(always)]
            fn vector_exp_nonpositive<S: Simd>(x: Self::Native<S>) -> Self::Native<S> {
                real::exp_nonpositive($register::<S>(x)).0
            }

            #[inline(always)]
            fn vector_exp2_flushed<S: Simd>(x: Self::Native<S>) -> Self::Native<S> {
                real::exp2_flushed($register::<S>(x)).0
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
/// It has no branch, and very negative lanes become zero without passing through a subnormal number.
#[inline(always)]
pub fn exp_nonpositive<S: Simd, T: Real>(x: T::Native<S>) -> T::Native<S> {
    T::vector_exp_nonpositive::<S>(x)
}

/// 2 to the power of each lane, with the bits of the `exp2` kernels wherever the result is a normal number.
///
/// It is the cheapest exponential, for the terms of a sum: a smaller result may be zero, and one that overflows is
/// unspecified.
#[inline(always)]
pub fn exp2_flushed<S: Simd, T: Real>(x: T::Native<S>) -> T::Native<S> {
    T::vector_exp2_flushed::<S>(x)
}
