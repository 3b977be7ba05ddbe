//! Run-time choice of instruction set, on top of [`fearless_simd`].
//!
//! A kernel is an `#[inline(always)]` function that is generic over a [`Simd`] token. [`dispatch!`] compiles it once
//! per instruction set and calls the one that [`Isa::current`] names. That choice is made once per process, so results
//! repeat.

mod isa;
mod memory;

pub use fearless_simd::{self, prelude::*};
pub use isa::{Isa, Portable};
pub use memory::{CACHE_LINE, fence_streams, load, prefetch, store, stream};

/// Evaluates `$body` with `$simd` bound to the token of the current instruction set.
///
/// Everything that the body calls must be `#[inline(always)]`, or it is compiled for the baseline.
///
/// ```
/// use strida_simd::{Simd, SimdBase, dispatch};
///
/// #[inline(always)]
/// fn lanes<S: Simd>(_: S) -> usize {
///     S::f32s::LEN
/// }
/// assert!(dispatch!(simd => lanes(simd)) >= 4);
/// ```
#[macro_export]
macro_rules! dispatch {
    ($simd:ident => $body:expr) => {
        match $crate::Isa::current() {
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx512($simd) => $crate::dispatch!(@run $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::Isa::Avx2($simd) => $crate::dispatch!(@run $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::Isa::Neon($simd) => $crate::dispatch!(@run $simd, $body),
            $crate::Isa::Portable($simd) => $crate::out_of_line(
                #[inline(always)]
                || $body,
            ),
        }
    };
    (@run $simd:ident, $body:expr) => {
        $crate::Simd::vectorize(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// Keeps the portable body, and the stack frame that it needs, out of the dispatching function.
#[doc(hidden)]
#[inline(never)]
pub fn out_of_line<R>(body: impl FnOnce() -> R) -> R {
    body()
}
