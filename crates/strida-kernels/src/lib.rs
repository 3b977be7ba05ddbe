//! Strida's single-threaded leaf kernels: elementwise operations, strided copies, folds and scans.
//!
//! They suit blocks that fit the first-level cache, and cost a few nanoseconds to find and call. Every entry point is
//! a plain function or function pointer, so nothing here is compiled again downstream.
//!
//! A bool is a byte. Any non-zero byte is read as true, and a computed bool is 0 or 1; only a copy keeps other bytes.

mod blocks;
mod copy;
mod element;
mod family;
pub mod index;
mod reduce;
mod scan;
mod vector;

pub use copy::copy_matrix;
pub use element::element;
pub use reduce::{ArgKernels, Block, Fold, FoldKernels, arg_fold, fold};
pub use scan::{Carry, RowScan, ScanKernels, Slab, SlabScan, Target, column_state_bytes, scan};
pub use strida_math::{Kernel, Operand};
