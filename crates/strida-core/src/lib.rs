//! The part of Strida that knows no device: dtypes, layouts, storage, operations as data, and the [`Backend`] trait.
//!
//! Every computation goes through [`apply`] or [`apply_into`]: the operation's rules *infer* the result, and a backend
//! *plans* and *runs* it. Programs use the `strida` crate, which builds tensors on top of this one.

mod apply;
mod backend;
mod context;
mod dtype;
mod error;
pub mod layout;
mod nested;
pub mod op;
mod scalar;
mod storage;

pub use apply::{Array, Operand, Output, Source, Spec, apply, apply_into};
pub use backend::{Backend, Contents, MemoryUse, Plan};
pub use context::Context;
pub use dtype::{DType, Kind};
pub use error::{Error, ErrorKind, Result};
pub use half::{bf16, f16};
pub use layout::Layout;
pub use nested::Nested;
pub use num_complex::Complex;
pub use scalar::{Constant, Element, Scalar};
pub use storage::{Access, Pin, Reader, Storage};

/// A complex number with `f32` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c64 = Complex<f32>;
/// A complex number with `f64` parts.
#[expect(non_camel_case_types, reason = "named like the primitive number types")]
pub type c128 = Complex<f64>;

/// One value per axis, on the stack for the usual ranks.
pub type PerAxis<T> = smallvec::SmallVec<[T; 6]>;
