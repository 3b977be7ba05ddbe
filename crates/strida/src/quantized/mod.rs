//! Quantised values.
