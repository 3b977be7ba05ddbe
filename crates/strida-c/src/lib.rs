//! Strida's C interface. It converts arguments, results and errors, and has no rules of its own.
//!
//! Each module of `api` declares a section of the interface in Rust's types. From that one declaration, `boundary`
//! makes both the exported functions and their part of the [`header`], so the two cannot disagree.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("the C interface hands out shapes and strides in place, as 64-bit integers");

#[macro_use]
mod boundary;
mod api;

use strida_core::reserve::Reserve;

#[global_allocator]
static HEAP: Reserve = Reserve::behind(std::alloc::System);

/// The text of `strida.h`.
pub fn header() -> String {
    let mut header = boundary::Header::default();
    api::declare(&mut header);
    header.finish()
}
