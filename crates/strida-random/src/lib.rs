//! Strida's counter-based random number kernels.
