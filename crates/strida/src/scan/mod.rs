//! Running reductions.
