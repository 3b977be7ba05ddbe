//! Linear algebra on batches of matrices.

mod call;
mod factor;
mod solve;
mod spectrum;

pub use strida_core::op::linalg::{Side, Transpose, Triangle, Triangular};

pub use self::factor::{Extent, Lu, PackedLu, Qr, cholesky, lu, lu_packed, qr, qr_r};
pub use self::solve::{inv, solve, triangular_solve};
pub use self::spectrum::{Eigen, Svd, eig, eigh, eigvals, eigvalsh, svd, svdvals};
