//! Vectorised elementary functions.

mod kernel;

pub use kernel::{Kernel, Operand};
