//! Singular values and eigenvalues. These routines iterate, so NaN or an infinity in a matrix is an error.

use strida_core::Result;
use strida_core::op::linalg::{Linalg, Triangle, Vectors};

use super::Extent;
use super::call::call;
use crate::Tensor;

/// The factors of A = U diag(S) Vᴴ.
#[derive(Clone, Debug)]
pub struct Svd {
    /// The left singular vectors, as columns.
    pub u: Tensor,
    /// The singular values, which are real and descend.
    pub s: Tensor,
    /// The conjugates of the right singular vectors, as rows.
    pub vh: Tensor,
}

/// The solutions of A v = λ v.
#[derive(Clone, Debug)]
pub struct Eigen {
    /// Each λ.
    pub values: Tensor,
    /// Each v, as a column of unit length.
    pub vectors: Tensor,
}

/// The singular value decomposition.
pub fn svd(a: &Tensor, extent: Extent) -> Result<Svd> {
    let [u, s, vh] = call("svd", [a], |[a]| a.factors(Linalg::Svd(extent.vectors())))?;
    Ok(Svd { u, s, vh })
}

/// The singular values alone.
pub fn svdvals(a: &Tensor) -> Result<Tensor> {
    call("svdvals", [a], |[a]| a.linalg(Linalg::Svd(Vectors::None)))
}

/// The real, ascending eigenvalues and the orthonormal eigenvectors of a Hermitian matrix, from one `triangle` of it.
pub fn eigh(a: &Tensor, triangle: Triangle) -> Result<Eigen> {
    let [values, vectors] = call("eigh", [a], |[a]| a.factors(Linalg::Eigh { triangle, vectors: true }))?;
    Ok(Eigen { values, vectors })
}

/// The values of [`eigh`] alone.
pub fn eigvalsh(a: &Tensor, triangle: Triangle) -> Result<Tensor> {
    call("eigvalsh", [a], |[a]| a.linalg(Linalg::Eigh { triangle, vectors: false }))
}

/// The eigenvalues, in no particular order, and the right eigenvectors of any square matrix. Both are always complex.
pub fn eig(a: &Tensor) -> Result<Eigen> {
    let [values, vectors] = call("eig", [a], |[a]| a.factors(Linalg::Eig { vectors: true }))?;
    Ok(Eigen { values, vectors })
}

/// The values of [`eig`] alone.
pub fn eigvals(a: &Tensor) -> Result<Tensor> {
    call("eigvals", [a], |[a]| a.linalg(Linalg::Eig { vectors: false }))
}
