//! Residuals and orthogonality, by LAPACK's test standard, on hard matrices and on both sides of every block size.

mod eigenvalues;
mod families;
mod matrix;
mod orthogonal;
mod run;
mod systems;
