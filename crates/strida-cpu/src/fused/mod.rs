//! The fused executor: runs an elementwise program over any strides, in one pass over memory.
//!
//! - A [`Tiling`](crate::tiling::Tiling) cuts the index space into tiles of rows that are long enough for vectors.
//! - A [`Worker`] makes each operand's rows dense, by gathering those that are not into a buffer that stays in cache.
//! - The compiled `code` then runs over each row in blocks that fit the first-level cache. It is a list of stages:
//!   a chain of cheap float arithmetic runs in the `machine`'s registers, and any other step calls a slice kernel.
//!
//! Every step rounds as it would alone, so fusion never changes a result.

mod code;
mod compile;
mod graph;
mod instruction;
mod machine;
mod worker;

pub(crate) use graph::Graph;
pub(crate) use machine::Writes;
pub(crate) use worker::{Pass, Results, Worker, buffered_bytes, tile_elements};
