//! Strida's counter-based random number kernels.
//!
//! A key names an endless *stream* of bytes, whose `i`th block of eight is Threefry of the key and `i`. Element `i` of a
//! draw is made from the `i`th word of that stream, so any part of a draw can be computed on its own.
//!
//! ```
//! use strida_random::Part;
//!
//! let mut words = [0u32; 2];
//! // SAFETY: there is room for two elements of four bytes.
//! unsafe { strida_random::bits(Part { key: [0, 0], first: 0, len: 2, out: words.as_mut_ptr().cast() }, 4) };
//! assert_eq!(words, [0x6b20_0159, 0x99ba_4efe]);
//! ```

mod bernoulli;
mod integer;
mod real;
mod stream;
mod threefry;
mod ties;

pub use bernoulli::bernoulli;
pub use integer::{bits, integers};
pub use real::{Interval, normal, uniform};
pub use stream::{GRAIN, Part};
pub use threefry::{PAIRS, Pairs, threefry};
