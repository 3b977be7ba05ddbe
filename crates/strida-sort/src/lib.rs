//! Strida's sorting, selection and search kernels.
//!
//! Every dtype maps to signed integer *keys* with the same order, so one vector quicksort, on 32-bit and on 64-bit
//! words, serves them all. To sort positions, a word holds the leading bits of a key above the position.
//!
//! No result depends on the instruction set or on the number of threads. No value that is read from an operand decides
//! an address unchecked, so a write by another thread can only make a result wrong.

mod count;
mod int;
mod key;
mod network;
mod partition;
mod quicksort;
mod rank;
mod rows;
mod sample;
mod scan;
mod search;
mod team;
mod top;
mod values;

pub use count::Histogram;
pub use rows::{Buffers, Goal, Sorter, Tile};
pub use search::Search;
pub use team::Team;
