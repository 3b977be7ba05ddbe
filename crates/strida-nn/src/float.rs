//! The two types that kernels compute in, and their vectors.

use strida_math::Kernel;
use strida_math::vector::Real;
use strida_simd::fearless_simd::SimdFloatElement;
use strida_simd::{Simd, SimdBase};

/// `f32` or `f64`.
pub(crate) trait Float: Real {
    const INFINITY: Self;
    const MAX: Self;
    /// The natural logarithm.
    const LOG: Kernel;

    fn from_f64(x: f64) -> Self;
}

macro_rules! floats {
    ($($T:ident),*) => {$(
        impl Float for $T {
            const INFINITY: Self = $T::INFINITY;
            const MAX: Self = $T::MAX;
            const LOG: Kernel = strida_math::$T::log;

            #[inline(always)]
            fn from_f64(x: f64) -> Self {
                x as $T
            }
        }
    )*};
}
floats!(f32, f64);

pub(crate) type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

#[inline(always)]
pub(crate) fn splat<S: Simd, T: Float>(simd: S, x: f64) -> Vector<S, T> {
    Vector::<S, T>::splat(simd, T::from_f64(x))
}
