//! A tensor runtime in which plain, eager array code is fused, vectorised and threaded.
//!
//! ```
//! use strida::prelude::*;
//!
//! let x = Tensor::new([[1.0f32, 2.0, 3.0], [4.0, 6.0, 8.0]])?;
//! let (mean, std) = (x.mean(keepdims(-1))?, x.std(keepdims(-1), 0.0)?);
//! let y = ((&x - &mean) / &std).tanh()?;
//!
//! assert_eq!(y.shape(), [2, 3]);
//! assert_eq!(y.slice(s![.., 1])?.to_vec::<f32>()?, [0.0, 0.0]);
//! # Ok::<(), strida::Error>(())
//! ```
//!
//! - A [`Tensor`] is a value with a [`DType`] and a strided [`Layout`]. Clones and views share its memory.
//! - Elementwise operations on large tensors are recorded, and run together in one pass when a value is needed. That
//!   changes no result: not one bit depends on fusion or on the number of threads.
//! - Bad input gives an [`Error`], never a panic. Operators return a [`Result`] and take one on either side, and
//!   [`TensorResult`] puts the methods on one too, so a line of mathematics needs a single `?`.
//! - A [`Buffer`] is shared mutable memory, for programs and bindings that need views to write through.
//! - [`compile`] and [`prepare`] trace a function once and replay it, and a [`Context`] owns threads and memory.
//! - [`grad`], [`vjp`] and [`jvp`] differentiate any function of tensors, to any order.
//! - With the feature `gpu`, [`Tensor::to_gpu`] moves a tensor, and with it the code that uses it.

#![deny(unsafe_code)]

mod approximate;
mod arg;
mod assign;
mod broadcast;
mod buffer;
mod chain;
mod closure;
mod compile;
mod context;
mod contract;
mod copy;
mod create;
mod defer;
mod device;
mod diagonal;
mod difference;
mod display;
mod elementwise;
pub mod fft;
mod foreign;
mod grad;
mod grid;
mod index;
pub mod io;
mod join;
pub mod linalg;
mod matmul;
mod moments;
mod nan;
#[cfg(feature = "ndarray")]
mod ndarray;
pub mod nn;
mod operators;
mod order;
mod precision;
mod profile;
pub mod quantized;
pub mod random;
mod read;
mod reduce;
mod scan;
mod stacking;
mod tensor;
mod view;

pub use approximate::Closeness;
pub use arg::{Arg, AsArg};
pub use broadcast::{broadcast_arrays, broadcast_shapes};
pub use buffer::{Buffer, Export, Guard, Lease};
pub use chain::TensorResult;
pub use compile::{
    Bindings, BufferTraces, Buffers, Called, Compiled, Effects, Kernel, Operands, Replay, Size, TensorType, Tensors,
    compile, prepare, prepare_symbolic,
};
pub use context::{Context, instruction_set};
pub use contract::{DotAxes, Einsum, Label, Path, einsum};
pub use defer::{eval, only_records};
pub use device::devices;
pub use difference::Diff;
pub use elementwise::{binary, select};
pub use grad::{Pullback, checkpoint, custom_jvp, custom_vjp, grad, jvp, value_and_grad, vjp, with_pullback};
pub use grid::{Endpoint, GridOrder, meshgrid};
pub use index::{GatherConfig, ScatterConfig, Selector, Update};
pub use join::{concat, stack};
pub use order::*;
pub use precision::Precision;
pub use profile::{Profile, ProfileEntry, Profiler, profile};
pub use reduce::{Axes, keepdims};
pub use scan::*;
pub use stacking::{column_stack, dstack, hstack, vstack};
pub use strida_core::layout::{Index, Order, Pieces};
pub use strida_core::op::{BinaryOp, Combine, ElementOp, Padding, UnaryOp};
pub use strida_core::{
    Access, Activity, Complex, DType, Element, Error, ErrorKind, Kind, Layout, MemoryUse, Nested, Result, Scalar, bf16,
    c64, c128, f16, s, with_dtype,
};
pub use strida_cpu::{Allocator, CpuOptions};
#[cfg(feature = "gpu")]
pub use strida_gpu::{Adapter, GpuOptions, adapters};
pub use tensor::Tensor;
pub use view::Length;

/// What most programs need: `use strida::prelude::*;`.
pub mod prelude {
    pub use crate::{DType, Tensor, TensorResult, at, fft, keepdims, linalg, nn, s};
}

/// Runs the examples in the manual as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
#[doc = include_str!("../../../docs/rust.md")]
#[doc = include_str!("../../../docs/compile.md")]
#[doc = include_str!("../../../docs/gradients.md")]
#[doc = include_str!("../../../docs/contexts.md")]
#[doc = include_str!("../../../docs/gpu.md")]
#[doc = include_str!("../../../docs/indexing.md")]
#[doc = include_str!("../../../docs/sorting.md")]
#[doc = include_str!("../../../docs/scans.md")]
#[doc = include_str!("../../../docs/random.md")]
#[doc = include_str!("../../../docs/contractions.md")]
#[doc = include_str!("../../../docs/linalg.md")]
#[doc = include_str!("../../../docs/fft.md")]
#[doc = include_str!("../../../docs/nn.md")]
#[doc = include_str!("../../../docs/convolution.md")]
#[doc = include_str!("../../../docs/quantisation.md")]
#[doc = include_str!("../../../docs/files.md")]
struct Manual;
