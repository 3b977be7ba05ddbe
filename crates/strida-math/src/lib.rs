//! Vectorised real and complex elementary functions.
//!
//! Each function in [`f32`](mod@f32), [`f64`](mod@f64), [`c64`] and [`c128`] is a [`Kernel`] that chooses its
//! instruction set at run time. [`vector`] has exponentials for other crates to inline.
//!
//! ```
//! use strida_math::Operand;
//!
//! let (bases, exponent, mut powers) = ([1.0_f32, -2.0, 10.0], 3.0_f32, [0.0_f32; 3]);
//! let operands = [
//!     Operand { ptr: bases.as_ptr().cast(), repeats: false },
//!     Operand { ptr: (&raw const exponent).cast(), repeats: true },
//! ];
//! // SAFETY: there are three bases, one exponent that repeats, and room for three powers.
//! unsafe { strida_math::f32::pow(powers.as_mut_ptr().cast(), operands.as_ptr(), 3) };
//! assert_eq!(powers, [1.0, -8.0, 1000.0]);
//! ```
//!
//! # Accuracy
//!
//! These bounds hold over the whole range, subnormal numbers included, on every instruction set. Special values, signed
//! zeros and branch cuts are those of C99's Annexes F and G, except that the complex product is the plain formula.
//!
//! | Functions | Error in ULP |
//! |---|---|
//! | `fmod` | 0 |
//! | `pow`, `remainder` | 1 |
//! | `exp`, `exp2`, `log`, `sin`, `cos`, `tanh`, `rsqrt`, `hypot` | 2 |
//! | `silu`, `gelu`, `gelu_tanh` | 4, down their whole negative tails |
//! | `logaddexp` | 4, of 1/2 if the result is smaller, since its terms then cancel |
//! | The other real functions | 4 |
//! | `c128::pow` | `4 (1 + abs(w) + abs(w log(z)))`, of the modulus |
//! | The other complex functions | 4, of the modulus; `exp2` only for imaginary parts up to `1e15` |

#[macro_use]
mod table;

mod complex;
mod kernel;
mod lanes;
mod map;
mod partial;
mod polynomial;
mod real;
pub mod vector;

pub use kernel::{Kernel, Operand};

/// Kernels on `f32`.
pub mod f32 {
    real_kernels!(F32);
}

/// Kernels on `f64`.
pub mod f64 {
    real_kernels!(F64);
}

/// Kernels on complex numbers that are two `f32`, the real part first.
pub mod c64 {
    complex_kernels!(F32);
}

/// Kernels on complex numbers that are two `f64`, the real part first.
pub mod c128 {
    complex_kernels!(F64);
}
