//! Tests of the public API, in one binary so that they link once.

mod buffers;
mod creation;
mod deferral;
mod elementwise;
mod errors;
mod files;
mod matmul;
mod naive;
mod printing;
mod programs;
mod random;
mod reductions;
mod views;
