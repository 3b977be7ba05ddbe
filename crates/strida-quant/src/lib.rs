//! Strida's kernels for quantised values.
