//! Strida's single-threaded kernels for quantised matrices: to and from `f32`, and products with a few rows of `f32`.
//!
//! A [`Matrix`] holds a code of 8, 4 or 2 bits for each element, and a scale for each block of elements. An element is
//! its code's value times its block's scale. Every kernel works on a [`Part`] of one, and touches no other's bytes.

#![expect(clippy::needless_range_loop, reason = "indices name registers, and compile much faster than iterators")]

mod convert;
mod decode;
mod encode;
mod matrix;
mod product;
mod tile;

pub use convert::{dequantize, quantize};
pub use matrix::{Encoding, Floats, Matrix, Packing, Part, STEP, STRIDE, TILE_ROWS};
pub use product::{BAND_ROWS, Product, Summed};
