//! Gathers and scatters, which are one walk with its sides exchanged, and the search of a mask.

mod gather;
mod nonzero;
mod scatter;
mod walk;

pub(crate) use gather::Gather;
pub(crate) use nonzero::Nonzero;
pub(crate) use scatter::Scatter;
