//! Contractions.
