//! quantized
