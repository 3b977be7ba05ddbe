//! Strida's sorting, selection and search kernels.
