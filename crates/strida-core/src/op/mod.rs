//! Operations as data.

mod element;
mod table;

pub use element::{BinaryOp, Domain, ElementOp, UnaryOp, Yield};
