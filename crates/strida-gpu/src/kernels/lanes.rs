//! How a workgroup is shared between lines of elements, for the kernels that combine a line. See `wgsl/lanes.wgsl`.

use strida_core::op::{BinaryOp, ElementOp};
use strida_core::{Constant, DType, Kind, Scalar};

use crate::shader::element::{self, bits_type};
use crate::shader::{THREADS, each};

/// The elements that a lane takes in one round.
pub(super) const TURN: usize = 4;
/// The rounds that a lane should have. More spread the cost of combining lanes; fewer leave more threads at work.
const ROUNDS: usize = 4;
/// The threads that must read adjacent words for the memory to run at full speed.
const COALESCED: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Lanes {
    /// A power of two, up to a whole workgroup.
    count: usize,
    /// Whether the nearest neighbour of an element is in the next line, and not in its own.
    is_across: bool,
}

impl Lanes {
    /// The lanes for this many `lines` of `len` elements.
    pub(super) fn new(lines: usize, len: usize, is_across: bool) -> Lanes {
        let for_rounds = |rounds: usize| len.div_ceil(rounds * TURN).next_power_of_two();
        let count = match is_across {
            true => for_rounds(ROUNDS).min(THREADS / lines.min(COALESCED).next_power_of_two()),
            false => for_rounds(ROUNDS).max(for_rounds(1).min(COALESCED)).min(THREADS),
        };
        Lanes { count, is_across }
    }

    /// The elements of a line in one round.
    pub(super) fn round(self) -> usize {
        TURN * self.count
    }

    pub(super) fn workgroups(self, lines: usize) -> usize {
        lines.div_ceil(THREADS / self.count)
    }

    pub(super) fn arguments(self) -> [(&'static str, usize); 2] {
        [("lanes", self.count), ("is_across", self.is_across.into())]
    }
}

/// The element that `op`, which is a sum, a product, a maximum or a minimum, leaves every other unchanged by.
pub(super) fn identity(op: BinaryOp, dtype: DType) -> Constant {
    let (low, high) = match dtype.integer_range() {
        Some((low, high)) => (Scalar::Integer(low), Scalar::Integer(high)),
        None => (f64::NEG_INFINITY.into(), f64::INFINITY.into()),
    };
    let value = match op {
        BinaryOp::Add if dtype.kind() == Kind::Complex => strida_core::c128::new(-0.0, -0.0).into(),
        BinaryOp::Add => (-0.0).into(),
        BinaryOp::Multiply => 1.into(),
        BinaryOp::Maximum => low,
        _ => high,
    };
    Constant::new(op.name(), value, dtype).expect("the dtype holds it")
}

/// The bits of the [`identity`], in a form that a compiler cannot fold into the arithmetic.
pub(super) fn identity_bits(op: BinaryOp, dtype: DType) -> String {
    let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
    let words = each(identity(op, dtype).bytes().chunks(4), |bytes| format!("{}u ^ params.zero,", word(bytes)));
    format!("{}({words})", bits_type(dtype))
}

/// The type `Bits` of an element of `dtype`, with the functions `identity` and `combine` of `op`.
pub(super) fn monoid(op: BinaryOp, dtype: DType) -> String {
    let (bits, identity) = (bits_type(dtype), identity_bits(op, dtype));
    let combined = element::apply(ElementOp::Binary(op), dtype, &["a", "b"]);
    format!(
        "alias Bits = {bits};
        fn identity() -> Bits {{ return {identity}; }}
        fn combine(a: Bits, b: Bits) -> Bits {{ return {combined}; }}\n"
    )
}
