//! Linear algebra on batches of matrices.
//!
//! A matrix is the last two axes of a tensor. The axes before them are a batch, and the batches of two operands
//! broadcast. Integers and bools give `f64`, except in plain products, and half precision is computed in `f32` and
//! rounded once. A matrix that a routine cannot take gives an error of the kind [`Linalg`](crate::ErrorKind::Linalg),
//! which says where in the batch it is.
//!
//! ```
//! use strida::linalg::{Extent, Svd};
//! use strida::prelude::*;
//!
//! let a = Tensor::new([[4.0, 2.0], [2.0, 2.0]])?;
//! assert_eq!(linalg::solve(&a, &Tensor::new([8.0, 6.0])?).to_vec::<f64>()?, [1.0, 2.0]);
//!
//! let Svd { u, s, vh } = linalg::svd(&a, Extent::Thin)?;
//! assert!(linalg::norm(&(u * s).matmul(&vh).subtract(&a)?).item::<f64>()? < 1e-14);
//!
//! let error = linalg::inv(&strida::stack(&[&a, &(&a * 0)?], 0)?).unwrap_err();
//! assert_eq!(error.to_string(), "inv: the matrix at [1] is singular: f64[2, 2, 2]");
//! # Ok::<(), strida::Error>(())
//! ```

mod call;
mod determinant;
mod exponential;
mod factor;
mod least_squares;
mod matrix;
mod matrix_norm;
mod norm;
mod peek;
mod product;
mod range;
mod solve;
mod spectrum;
mod split;

pub use strida_core::op::linalg::{Side, Transpose, Triangle, Triangular};

pub use self::determinant::{LogDet, det, slogdet};
pub use self::exponential::expm;
pub use self::factor::{Extent, Lu, PackedLu, Qr, cholesky, lu, lu_packed, qr, qr_r};
pub use self::least_squares::{LeastSquares, Tolerance, lstsq, matrix_rank, pinv};
pub use self::matrix::{adjoint, diagonal, trace};
pub use self::matrix_norm::{MatrixAxes, MatrixNorm, cond, matrix_norm, matrix_norm_over};
pub use self::norm::{norm, vector_norm};
pub use self::product::{cross, kron, matrix_power, outer};
pub use self::solve::{inv, solve, triangular_solve};
pub use self::spectrum::{Eigen, Svd, eig, eigh, eigvals, eigvalsh, svd, svdvals};
pub use self::split::{TruncatedSvd, Truncation, qr_split, svd_split};
