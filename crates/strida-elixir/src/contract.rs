//! Products.

use strida::{DotAxes, Kind, Tensor};

use crate::argument::{List, Several};
use crate::call::operations;
use crate::handle::Shared;
use crate::movement::length;
use crate::work::{MOVE, Work, extent, width};

/// The most operands of `einsum` for which the search for an order is always quick.
const FEW_OPERANDS: usize = 4;
/// How many multiplications a product of real floats does in the time of one elementwise addition.
const FLOAT_PRODUCTS: usize = 8;

operations! {
    matmul(a: Shared, b: Shared) [multiplying(&a, &b, width(&a))] => a.matmul(&b);
    dot_general(a: Shared, b: Shared, contract: (Several<isize>, Several<isize>), batch: (Several<isize>, Several<isize>))
        [multiplying(&a, &b, contract.0.iter().map(|&axis| length(&a, axis)).fold(1, usize::saturating_mul))]
        => a.dot_general(&b, DotAxes { contract: [&contract.0, &contract.1], batch: [&batch.0, &batch.1] });
    einsum(subscripts: String, operands: List<Shared>) [match operands.len() {
        ..=FEW_OPERANDS => operands.iter().map(|x| extent(x.shape())).fold(Work::Additions(MOVE), Work::times),
        _ => Work::UNBOUNDED,
    }] => strida::einsum(&subscripts, &operands.iter().map(|x| &**x).collect::<Vec<_>>());
}

/// The multiplications, and a pass over each operand and over the result.
fn multiplying(a: &Tensor, b: &Tensor, depth: usize) -> Work {
    let is_real = [a, b].iter().all(|x| x.dtype().kind() == Kind::Float);
    let shared = if is_real { depth.saturating_mul(FLOAT_PRODUCTS) } else { depth };
    let result = Work::product(a, b, depth.saturating_mul(depth), MOVE);
    Work::product(a, b, shared, 1).and(result).and(Work::over(a, MOVE)).and(Work::over(b, MOVE))
}
