//! Strida's kernels for the rows of neural networks.
