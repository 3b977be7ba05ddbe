//! Operations that own their configuration, so that a program can keep them.

use super::{
    Addressing, Arange, Closure, Contract, Gather, Op, Pad, Padding, Product, Program, Reduce, Scatter, fft, quantized,
    random, window,
};
use crate::{Constant, DType};

/// An [`Op`], with a copy of all that it borrows.
#[derive(Clone, Debug)]
pub struct OwnedOp(Owned);

#[derive(Clone, Debug)]
enum Owned {
    Plain(Op<'static>),
    Fused(Program),
    Closure(Closure),
    Reduce(Reduce<'static>, Option<Program>),
    Product(Product),
    Contract([Vec<u8>; 3]),
    Fft(fft::Fft),
    Gather(Addressing),
    Scatter(Addressing, super::Combine, bool),
    Pad(Vec<Padding>),
    Arange([Constant; 2], usize, DType),
    Random(random::Random),
    Quantized(quantized::Quantized),
    Window(window::Window),
}

impl From<Op<'_>> for OwnedOp {
    fn from(op: Op<'_>) -> OwnedOp {
        OwnedOp(match op {
            Op::Element(op) => Owned::Plain(Op::Element(op)),
            Op::Scan(op) => Owned::Plain(Op::Scan(op)),
            Op::Matmul => Owned::Plain(Op::Matmul),
            Op::Pack(op) => Owned::Plain(Op::Pack(op)),
            Op::Linalg(op) => Owned::Plain(Op::Linalg(op)),
            Op::Nonzero(op) => Owned::Plain(Op::Nonzero(op)),
            Op::Concat(op) => Owned::Plain(Op::Concat(op)),
            Op::Order(op) => Owned::Plain(Op::Order(op)),
            Op::Rows(op) => Owned::Plain(Op::Rows(op)),
            Op::Attention(op) => Owned::Plain(Op::Attention(op)),
            Op::Fused(program) => Owned::Fused(program.clone()),
            Op::Closure(closure) => Owned::Closure(closure.clone()),
            Op::Reduce(Reduce { reduction, axes, keepdims, producer }) => {
                Owned::Reduce(Reduce { reduction, axes, keepdims, producer: None }, producer.cloned())
            }
            Op::Product(product) => Owned::Product(product.clone()),
            Op::Contract(Contract { operands: [a, b], result }) => Owned::Contract([a, b, result].map(Vec::from)),
            Op::Fft(fft) => Owned::Fft(fft.clone()),
            Op::Gather(Gather(addressing)) => Owned::Gather(addressing.clone()),
            Op::Scatter(Scatter { addressing, combine, unique }) => Owned::Scatter(addressing.clone(), combine, unique),
            Op::Pad(Pad(paddings)) => Owned::Pad(paddings.to_vec()),
            Op::Arange(Arange { start, step, len, dtype }) => Owned::Arange([*start, *step], len, dtype),
            Op::Random(random) => Owned::Random(random.clone()),
            Op::Quantized(quantized) => Owned::Quantized(quantized.clone()),
            Op::Window(window) => Owned::Window(window.clone()),
        })
    }
}

impl OwnedOp {
    /// The operation.
    #[inline]
    pub fn get(&self) -> Op<'_> {
        match &self.0 {
            Owned::Plain(op) => *op,
            Owned::Fused(program) => Op::Fused(program),
            Owned::Closure(closure) => Op::Closure(closure),
            Owned::Reduce(reduce, producer) => Op::Reduce(Reduce { producer: producer.as_ref(), ..*reduce }),
            Owned::Product(product) => Op::Product(product),
            Owned::Contract([a, b, result]) => Op::Contract(Contract { operands: [a, b], result }),
            Owned::Fft(fft) => Op::Fft(fft),
            Owned::Gather(addressing) => Op::Gather(Gather(addressing)),
            &Owned::Scatter(ref addressing, combine, unique) => Op::Scatter(Scatter { addressing, combine, unique }),
            Owned::Pad(paddings) => Op::Pad(Pad(paddings)),
            &Owned::Arange([ref start, ref step], len, dtype) => Op::Arange(Arange { start, step, len, dtype }),
            Owned::Random(random) => Op::Random(random),
            Owned::Quantized(quantized) => Op::Quantized(quantized),
            Owned::Window(window) => Op::Window(window),
        }
    }
}
