//! The machine's instruction set.
//!
//! Dispatching costs about as much as a step's arithmetic, so the commonest steps also exist as pairs, which are
//! dispatched together. Each step of a pair still rounds on its own.

use strida_core::DType;
use strida_core::op::{BinaryOp, ElementOp, UnaryOp};

/// What a step does with the accumulator, `a`, and its operand: dense elements `x`, or one repeated element `s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opcode {
    Load,
    LoadScalar,
    Store,
    /// A store that bypasses the cache where it can.
    Stream,
    Negative,
    Abs,
    Square,
    Sqrt,
    Relu,
    Add,
    AddScalar,
    /// `a + x * s`, with `s` as the instruction's second operand.
    AddScaled,
    Subtract,
    SubtractScalar,
    SubtractScaled,
    /// `x - a`
    SubtractFrom,
    SubtractFromScalar,
    Multiply,
    MultiplyScalar,
    MultiplyScaled,
    Divide,
    DivideScalar,
    /// `x / a`
    DivideInto,
    DivideIntoScalar,
    Maximum,
    MaximumScalar,
    Minimum,
    MinimumScalar,
}

use Opcode::*;

#[rustfmt::skip]
const SINGLES: [Opcode; 28] = [
    Load, LoadScalar, Store, Stream, Negative, Abs, Square, Sqrt, Relu, Add, AddScalar, AddScaled, Subtract,
    SubtractScalar, SubtractScaled, SubtractFrom, SubtractFromScalar, Multiply, MultiplyScalar, MultiplyScaled, Divide,
    DivideScalar, DivideInto, DivideIntoScalar, Maximum, MaximumScalar, Minimum, MinimumScalar,
];
/// The steps that begin a pair, and those that end one. More save dispatches, and cost code and build time.
const FIRSTS: [Opcode; 7] = [Load, Add, Subtract, Multiply, AddScalar, MultiplyScalar, Square];
const SECONDS: [Opcode; 8] = [Store, Add, Subtract, Multiply, AddScalar, SubtractScalar, MultiplyScalar, Square];

/// The number of different instructions.
pub(super) const KINDS: usize = SINGLES.len() + FIRSTS.len() * SECONDS.len();

/// The step or steps of the instruction of this `kind`.
#[inline(always)]
pub(super) const fn steps(kind: usize) -> (Opcode, Option<Opcode>) {
    match kind.checked_sub(SINGLES.len()) {
        None => (SINGLES[kind], None),
        Some(pair) => (FIRSTS[pair / SECONDS.len()], Some(SECONDS[pair % SECONDS.len()])),
    }
}

/// One step or a pair, and the slots of their operands.
#[derive(Clone, Copy)]
pub(super) struct Instruction {
    /// Below [`KINDS`].
    kind: u32,
    pub(super) slots: [u32; 2],
}

impl Instruction {
    pub(super) fn new(opcode: Opcode, slots: [usize; 2]) -> Instruction {
        let kind = SINGLES.iter().position(|&single| single == opcode).expect("every step is an instruction");
        Instruction { kind: kind as u32, slots: slots.map(|slot| slot as u32) }
    }

    #[inline(always)]
    pub(super) fn kind(self) -> usize {
        self.kind as usize
    }

    /// The step and its operand's slot, for an instruction that is not a pair.
    pub(super) fn step(self) -> (Opcode, usize) {
        (SINGLES[self.kind()], self.slots[0] as usize)
    }

    /// The instruction that does this step and then `next`, if there is one.
    pub(super) fn pair_with(self, next: Instruction) -> Option<Instruction> {
        let place = |opcodes: &[Opcode], step: Instruction| {
            opcodes.iter().position(|opcode| Some(opcode) == SINGLES.get(step.kind()))
        };
        let kind = SINGLES.len() + place(&FIRSTS, self)? * SECONDS.len() + place(&SECONDS, next)?;
        Some(Instruction { kind: kind as u32, slots: [self.slots[0], next.slots[0]] })
    }
}

/// How the machine does an operation.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Unary(Opcode),
    /// The opcodes for a dense and a repeated operand when the accumulator is on the left, and when on the right.
    Binary([Opcode; 2], Option<[Opcode; 2]>),
}

/// The form of `op` on `dtype`, if the machine has one.
pub(super) fn form(op: ElementOp, dtype: DType) -> Option<Form> {
    if !matches!(dtype, DType::F32 | DType::F64) {
        return None;
    }
    Some(match op {
        ElementOp::Unary(UnaryOp::Negative) => Form::Unary(Negative),
        ElementOp::Unary(UnaryOp::Abs) => Form::Unary(Abs),
        ElementOp::Unary(UnaryOp::Square) => Form::Unary(Square),
        ElementOp::Unary(UnaryOp::Sqrt) => Form::Unary(Sqrt),
        ElementOp::Unary(UnaryOp::Relu) => Form::Unary(Relu),
        ElementOp::Binary(BinaryOp::Add) => Form::Binary([Add, AddScalar], Some([Add, AddScalar])),
        ElementOp::Binary(BinaryOp::Subtract) => {
            Form::Binary([Subtract, SubtractScalar], Some([SubtractFrom, SubtractFromScalar]))
        }
        ElementOp::Binary(BinaryOp::Multiply) => {
            Form::Binary([Multiply, MultiplyScalar], Some([Multiply, MultiplyScalar]))
        }
        ElementOp::Binary(BinaryOp::Divide) => {
            Form::Binary([Divide, DivideScalar], Some([DivideInto, DivideIntoScalar]))
        }
        // Exchanging their operands could change the sign of a zero.
        ElementOp::Binary(BinaryOp::Maximum) => Form::Binary([Maximum, MaximumScalar], None),
        ElementOp::Binary(BinaryOp::Minimum) => Form::Binary([Minimum, MinimumScalar], None),
        _ => return None,
    })
}
