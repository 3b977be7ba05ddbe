//! Square systems, and inverses.

use strida_core::Result;
use strida_core::op::Op;
use strida_core::op::linalg::{Linalg, Side, Triangle, Triangular};

use super::call::call;
use crate::{Tensor, TensorResult};

/// The `x` for which `a x = b`. A singular matrix is an error.
///
/// `b` is one vector if it has one axis, and otherwise a batch of matrices.
pub fn solve(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    call("solve", [a, b], |[a, b]| solution(Linalg::Solve, Side::Left, a, b))
}

/// Like [`solve`], for the triangular system that `form` describes. A zero on the diagonal is an error.
pub fn triangular_solve(a: &Tensor, b: &Tensor, form: Triangular) -> Result<Tensor> {
    call("triangular_solve", [a, b], |[a, b]| solution(Linalg::TriangularSolve(form), form.side, a, b))
}

/// The inverse. A singular matrix is an error.
pub fn inv(a: &Tensor) -> Result<Tensor> {
    call("inv", [a], |[a]| a.linalg(Linalg::Inverse))
}

/// Runs the solve `op`, in which `a` is on `side` of the unknown.
#[inline]
fn solution(op: Linalg, side: Side, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    if b.rank() != 1 {
        return Tensor::apply(&Op::Linalg(op), &[a, b]);
    }
    let axis = if side == Side::Left { -1 } else { -2 };
    Tensor::apply(&Op::Linalg(op), &[a, &b.unsqueeze(axis)?]).squeeze([axis])
}

/// [`triangular_solve`] of `a x = b` for matrices, as a step of another function.
pub(super) fn substitute(a: &Tensor, triangle: Triangle, b: &Tensor) -> Result<Tensor> {
    triangular_solve(a, b, Triangular { triangle, ..Triangular::default() })
}
