//! Single-threaded kernels for sliding windows: the ones that keep channels apart, and Winograd's transforms.
//!
//! They work on blocks that the caller has padded already. Every entry point is a plain function or function pointer,
//! so nothing here is compiled again downstream.

#![expect(clippy::needless_range_loop, reason = "indices name registers")]

mod fold;
mod spread;
mod sweep;
pub mod winograd;

pub use spread::{Spread, Spreader, spreader};
use strida_simd::{Simd, SimdBase, dispatch};
pub use sweep::{Combine, SLOTS, Slot, Sweep, Sweeper, sweeper};

/// Bytes in a vector of the instruction set that the kernels run at.
pub fn vector_bytes() -> usize {
    #[inline(always)]
    fn width<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    dispatch!(simd => width(simd))
}
