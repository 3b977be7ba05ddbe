//! Vectorised elementary functions.

#[macro_use]
mod table;

mod complex;
mod kernel;
mod lanes;
mod map;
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
    complex_kernels!(F32, f32);
}

/// Kernels on complex numbers that are two `f64`, the real part first.
pub mod c128 {
    complex_kernels!(F64, f64);
}
