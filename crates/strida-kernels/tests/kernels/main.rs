//! Every kernel against a naive loop, on operands that touch unreadable pages.
#![cfg(unix)]
#![allow(clippy::undocumented_unsafe_blocks, reason = "each call's operands are built just above it")]

mod copy;
mod element;
mod fenced;
mod reduce;
mod scan;
mod value;
