//! Products and attention against naive loops, on operands that end at a guard page.

mod array;
mod attention;
mod gemm;
