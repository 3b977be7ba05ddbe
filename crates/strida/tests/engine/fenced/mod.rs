//! A backend that runs each operation on copies of its operands and scratch, which touch a page that cannot be read.
//!
//! A copy reaches from a view's lowest element to its highest, so a stray access faults even where the view's storage
//! goes on. What an operation should write starts as NaN. With `STRIDA_TEST_FENCE=before` or `after`, all tests run so.

use strida::Context;

/// `context`, behind the fences that the environment asks for.
pub(crate) fn as_asked(context: Context) -> Context {
    #[cfg(target_os = "linux")]
    if let Ok(side) = std::env::var("STRIDA_TEST_FENCE") {
        return pages::fenced(&context, ["before", "after"].iter().position(|&name| name == side).unwrap() == 1);
    }
    context
}

#[cfg(target_os = "linux")]
mod pages;
