//! Strida's kernels for sliding windows.
