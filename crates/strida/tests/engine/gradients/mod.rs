//! Derivatives: every rule against finite differences, and the transforms around them.

mod differences;
mod memory;
mod table;
mod transforms;
