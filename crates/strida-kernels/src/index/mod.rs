//! The steps of a gather or a scatter: turning indices into offsets, and moving what lies there. And the inverse of
//! indexing: finding where a mask is true.

mod mask;
mod offsets;
mod runs;

pub use mask::{MASK_BLOCK, count_true, true_places};
pub use offsets::{Lookup, MISSING, Stray, keep_within};
pub use runs::{Mover, Runs, Side, mover};
