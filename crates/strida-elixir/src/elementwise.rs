//! Elementwise operations: one for each row of the engine's table, which Elixir reads as it compiles.

use rustler::Term;
use strida::{Arg, BinaryOp, DType, ElementOp, UnaryOp};

use crate::call::{Call, Operation, Outcome, operations};
use crate::handle::Shared;
use crate::number::Operand;
use crate::work::{MOVE, Work};

macro_rules! family {
    ($ROWS:ident, $DOCS:ident, $run:ident, $Op:ident; $($(#[doc = $doc:literal])* $variant:ident $name:ident $domain:ident $yield:ident,)*) => {
        pub(crate) const $ROWS: &[Operation] = &[$((stringify!($name), |call| $run(call, $Op::$variant))),*];
        const $DOCS: &[(&str, &str)] = &[$((stringify!($name), concat!($($doc, "\n"),*))),*];
    };
}

macro_rules! unary_family {
    ($($rows:tt)*) => { family!(UNARY, UNARY_DOCS, unary, UnaryOp; $($rows)*); };
}

macro_rules! binary_family {
    ($($rows:tt)*) => { family!(BINARY, BINARY_DOCS, binary, BinaryOp; $($rows)*); };
}

strida_core::unary_table!(unary_family);
strida_core::binary_table!(binary_family);

fn unary<'a>(call: &mut Call<'a>, op: UnaryOp) -> Outcome<'a, Term<'a>> {
    let x: Shared = call.argument()?;
    call.run(Work::elementwise(ElementOp::Unary(op), &[Arg::Tensor(&x)]), || x.unary(op))
}

fn binary<'a>(call: &mut Call<'a>, op: BinaryOp) -> Outcome<'a, Term<'a>> {
    let (x, y): (Operand, Operand) = (call.argument()?, call.argument()?);
    call.run(Work::elementwise(ElementOp::Binary(op), &[x.arg(), y.arg()]), || strida::binary(op, &x, &y))
}

operations! {
    cast(x: Shared, dtype: DType) [Work::elementwise(ElementOp::Cast(dtype), &[Arg::Tensor(&x)])] => x.cast(dtype);
    select(condition: Operand, x: Operand, y: Operand)
        [Work::elementwise(ElementOp::Select, &[condition.arg(), x.arg(), y.arg()])]
        => strida::select(&condition, &x, &y);
    clamp(x: Shared, low: Operand, high: Operand)
        [Work::broadcasting([x.shape(), low.shape(), high.shape()].into_iter(), 2 * MOVE)]
        => x.clamp(&low, &high);
}

/// The name and the documentation of each operation in the table that has `arity` operands.
#[rustler::nif]
fn elementwise_table(arity: usize) -> Vec<(&'static str, &'static str)> {
    if arity == 1 { UNARY_DOCS } else { BINARY_DOCS }.to_vec()
}
