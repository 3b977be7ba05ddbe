//! The part of Strida that knows no device.

mod dtype;
pub mod op;

pub use dtype::{DType, Kind};
pub use half::{bf16, f16};
pub use num_complex::Complex;

/// A complex number with `f32` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c64 = Complex<f32>;
/// A complex number with `f64` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c128 = Complex<f64>;
