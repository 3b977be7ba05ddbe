//! Tests of the public API, in one binary so that they link once.
//!
//! With `STRIDA_DEVICE=gpu` they run on a GPU, but for those in `../cpu_only.txt`.

mod allocations;
mod buffers;
mod catalogue;
mod closures;
mod compiled;
mod contexts;
mod contractions;
mod creation;
mod deferral;
mod draw;
mod elementwise;
mod errors;
mod fenced;
mod fft;
mod files;
#[cfg(unix)]
#[path = "../../../strida-threads/tests/forked/mod.rs"]
mod forked;
#[cfg(feature = "gpu")]
mod gpu;
mod gradients;
mod grid;
mod indexing;
mod linalg;
mod matmul;
mod naive;
#[cfg(feature = "ndarray")]
mod ndarray;
mod nn;
mod order;
mod prepared;
mod printing;
mod programs;
mod quantized;
mod random;
mod reductions;
mod refusals;
mod scans;
mod shapes;
mod soundness;
mod stacks;
mod standard;
mod statistics;
mod threads;
mod views;
mod windows;
