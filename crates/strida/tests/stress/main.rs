//! Tests that take minutes or gigabytes, or that measure the whole process. `scripts/test stress` runs them one at a time.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]

#[path = "../engine/catalogue.rs"]
mod catalogue;
mod large;
mod process;

use strida::prelude::*;
use strida::random::{self, Key};

/// Operands for an operation of the catalogue.
fn operands(side: usize) -> strida::Result<[Tensor; 3]> {
    let [first, second, third] = Key::new(side as u64)?.split()?;
    let matrix = |key| random::normal(key, [side, side], DType::F32);
    Ok([matrix(&first)?, matrix(&second)?, random::integers(&third, [side], 0..side as i128, DType::I64)?])
}

fn all_operations() -> impl Iterator<Item = &'static (&'static str, catalogue::Operation)> {
    catalogue::for_device(false).chain(catalogue::SHAPED_BY_VALUES)
}
