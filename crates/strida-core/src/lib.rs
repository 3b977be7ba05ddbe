//! The part of Strida that knows no device: dtypes, layouts, storage, operations as data, and the [`Backend`] trait.
//!
//! Every computation goes through [`apply`] or [`apply_into`]: the operation's rules *infer* the result, and a backend
//! *plans* and *runs* it. Programs use the `strida` crate, which builds tensors on top of this one.

mod activity;
mod apply;
mod backend;
mod collect;
mod context;
mod error;
pub mod layout;
mod nested;
pub mod op;
pub mod profile;
pub mod recent;
pub mod reserve;
mod scalar;
mod storage;
pub mod trace;
mod watch;

pub use activity::Activity;
pub use apply::{Array, Operand, Output, Source, Spec, apply, apply_all, apply_each, apply_into};
pub use backend::{Backend, Contents, MemoryUse, Place, Plan};
pub use collect::try_collect;
pub use context::Context;
pub use error::{Error, ErrorKind, Result};
pub use layout::Layout;
pub use nested::Nested;
pub use scalar::{Constant, Element, Scalar};
pub use storage::{Access, Pin, Reader, Storage};
pub use strida_element::{Complex, DType, Kind, bf16, binary_table, c64, c128, f16, unary_table, with_dtype};
pub use watch::is_watched;

/// One value per axis, on the stack for the usual ranks.
pub type PerAxis<T> = smallvec::SmallVec<[T; 6]>;
