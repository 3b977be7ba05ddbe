//! The factorisations that take a fixed number of steps: Cholesky, LU and QR.

use strida_core::op::linalg::{Linalg, Triangle, Vectors};
use strida_core::{DType, Result};

use super::call::call;
use crate::{Tensor, TensorResult};

/// How many columns the orthonormal factors of [`qr`] and [`svd`](super::svd) have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    /// As many as the shorter side of the matrix.
    #[default]
    Thin,
    /// Enough to make them square.
    Full,
}

impl Extent {
    pub(super) fn vectors(self) -> Vectors {
        match self {
            Extent::Thin => Vectors::Thin,
            Extent::Full => Vectors::Full,
        }
    }
}

/// The factors of P A = L U, for an m × n matrix whose shorter side is k.
#[derive(Clone, Debug)]
pub struct Lu {
    /// The m × m permutation matrix.
    pub p: Tensor,
    /// m × k and lower triangular, with ones on its diagonal.
    pub l: Tensor,
    /// k × n and upper triangular.
    pub u: Tensor,
    /// The determinant of P, which is 1 or −1.
    pub parity: Tensor,
}

/// What [`Lu`] holds, in the space of one matrix.
#[derive(Clone, Debug)]
pub struct PackedLu {
    /// U, and below its diagonal, L.
    pub factors: Tensor,
    /// For each row of L U, the row of A that it is, as `i64`.
    pub rows: Tensor,
    /// 1 if `rows` is an even permutation, and otherwise −1.
    pub parity: Tensor,
}

/// The factors of A = Q R.
#[derive(Clone, Debug)]
pub struct Qr {
    /// Has orthonormal columns.
    pub q: Tensor,
    /// Is upper triangular.
    pub r: Tensor,
}

/// The lower L of A = L Lᴴ, or the upper U of A = Uᴴ U. Only that `triangle` of the Hermitian `a` is read.
///
/// A matrix that is not positive definite is an error.
pub fn cholesky(a: &Tensor, triangle: Triangle) -> Result<Tensor> {
    call("cholesky", [a], |[a]| a.linalg(Linalg::Cholesky(triangle)))
}

/// Gaussian elimination with row pivoting. A singular matrix has factors too.
pub fn lu(a: &Tensor) -> Result<Lu> {
    let [p, l, u, parity] = call("lu", [a], |[a]| {
        let [factors, rows, parity] = a.factors(Linalg::Lu)?;
        let (_, m, n) = a.matrices()?;
        let (k, identity) = (m.min(n), a.identity(m, m)?);
        let places = |len: usize| a.range_beside(0, len, DType::I64);
        // An empty batch reads none of the mask, however large its matrices are.
        let [rows_masked, columns_masked] = [m, n].map(|len| if a.is_empty() { len.min(1) } else { len });
        let is_below = places(rows_masked).unsqueeze(1).greater(places(columns_masked)).eval().broadcast_to([m, n])?;
        let l = is_below.narrow(-1, 0, k).select(factors.narrow(-1, 0, k), identity.narrow(-1, 0, k))?;
        let u = is_below.narrow(-2, 0, k).select(0.0, factors.narrow(-2, 0, k))?;
        Ok([identity.take(&rows, 0)?, l, u, parity])
    })?;
    Ok(Lu { p, l, u, parity })
}

/// [`lu`] without the cost of spreading its factors over three matrices.
pub fn lu_packed(a: &Tensor) -> Result<PackedLu> {
    let [factors, rows, parity] = call("lu_packed", [a], |[a]| a.factors(Linalg::Lu))?;
    Ok(PackedLu { factors, rows, parity })
}

/// The QR factorisation, by Householder reflections.
pub fn qr(a: &Tensor, extent: Extent) -> Result<Qr> {
    let [q, r] = call("qr", [a], |[a]| a.factors(Linalg::Qr(extent.vectors())))?;
    Ok(Qr { q, r })
}

/// The R of a thin [`qr`], without the cost of forming Q.
pub fn qr_r(a: &Tensor) -> Result<Tensor> {
    call("qr", [a], |[a]| a.linalg(Linalg::Qr(Vectors::None)))
}
