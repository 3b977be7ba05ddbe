//! Products that need no factorisation. Integers stay integers, and wrap.

use std::borrow::Cow;

use strida_core::layout::{broadcast_shapes, resolve_axis};
use strida_core::{Result, error};

use super::call::{blame, call, call_exact};
use super::inv;
use crate::{Tensor, TensorResult, stack};

/// The product of `exponent` copies of each square matrix, by repeated squaring.
///
/// A negative exponent takes the inverse first. Then integers give `f64`, and a singular matrix is an error.
pub fn matrix_power(a: &Tensor, exponent: i64) -> Result<Tensor> {
    const NAME: &str = "matrix_power";
    if exponent < 0 {
        return call(NAME, [a], |[a]| power(&inv(a)?, exponent.unsigned_abs()));
    }
    call_exact(NAME, [a], |[a]| power(a, exponent.unsigned_abs()))
}

fn power(a: &Tensor, exponent: u64) -> Result<Tensor> {
    let n = a.side()?;
    let Some(highest_bit) = exponent.checked_ilog2() else {
        return a.identity(n, n).broadcast_to(a.shape()).contiguous();
    };
    let mut product = Cow::Borrowed(a);
    for bit in (0..highest_bit).rev() {
        let squared = product.matmul(&product)?;
        product = Cow::Owned(if exponent >> bit & 1 == 1 { squared.matmul(a)? } else { squared });
    }
    Ok(product.into_owned())
}

/// The Kronecker product of each pair of matrices: the blocks `a[i, j] * b`, laid out as `a` is.
///
/// A vector acts as a row, and two vectors give a vector.
pub fn kron(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let multiply = || {
        let (a_matrices, b_matrices) = (as_matrices(a)?, as_matrices(b)?);
        let ((a_batch, m, n), (b_batch, p, q)) = (a_matrices.matrices()?, b_matrices.matrices()?);
        let mut shape = broadcast_shapes([a_batch, b_batch].into_iter())
            .ok_or_else(|| error!(Shape, "kron", "the batch axes do not broadcast together"))?;
        shape.extend([m.saturating_mul(p), n.saturating_mul(q)]);
        let blocks = a_matrices.unsqueeze(-2).unsqueeze(-1)? * b_matrices.unsqueeze(-2).unsqueeze(-4);
        blocks.reshape(&shape[shape.len() - a.rank().max(b.rank())..])
    };
    multiply().map_err(|error| blame(error, "kron", &[a, b]))
}

/// `x` with at least two axes, in row-major order so that its product with another is.
fn as_matrices(x: &Tensor) -> Result<Tensor> {
    if x.rank() < 2 { x.reshape([1, x.len()]) } else { x.contiguous() }
}

/// The matrix of the products `a[i] * b[j]` of two vectors. Neither is conjugated.
pub fn outer(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    match (a.rank(), b.rank()) {
        (1, 1) => a.unsqueeze(1) * b,
        _ => Err(error!(Shape, "outer", "expected one axis each")),
    }
    .map_err(|error| blame(error, "outer", &[a, b]))
}

/// The cross products of the vectors of three elements along `axis`. The other axes broadcast.
pub fn cross(a: &Tensor, b: &Tensor, axis: isize) -> Result<Tensor> {
    const NAME: &str = "cross";
    let components = |x: &Tensor| match x.shape()[resolve_axis(NAME, axis, x.rank())?] {
        3 => x.unstack(axis),
        _ => Err(error!(Shape, NAME, "expected three elements along axis {axis}")),
    };
    call_exact(NAME, [a, b], |[a, b]| {
        let (a, b) = (components(a)?, components(b)?);
        let minor = |i: usize, j: usize| (&a[i] * &b[j]).subtract(&a[j] * &b[i]);
        stack(&[minor(1, 2)?, minor(2, 0)?, minor(0, 1)?], axis)
    })
}
