//! Every kernel against a wider reference, at its special values, and under the calling convention.

mod complex;
mod convention;
mod harness;
mod real;
mod sweep;
mod wide;
