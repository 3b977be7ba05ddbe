//! What Strida knows of single elements: the dtypes, and the table of elementwise operations with their dtype rules.
//!
//! This is all that the kernel crates depend on, so a change to layouts, storage or any other operation does not
//! rebuild them. `strida-core` re-exports everything here.

mod dtype;
pub mod op;
mod refusal;
mod table;

pub use dtype::{DType, Kind};
pub use half::{bf16, f16};
pub use num_complex::Complex;
pub use refusal::Refusal;

/// A complex number with `f32` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c64 = Complex<f32>;
/// A complex number with `f64` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c128 = Complex<f64>;
