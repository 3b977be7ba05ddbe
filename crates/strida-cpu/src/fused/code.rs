//! Compiles a graph to stages, and runs them over one dense row.
//!
//! Stages name *slots*: the inputs, then the results, then temporaries that hold one block each. Steps keep their order,
//! so a result may overwrite an input that no later step reads.

use std::ops::Range;

use smallvec::SmallVec;
use strida_core::DType;
use strida_core::op::{BinaryOp, ElementOp};
use strida_kernels::{Kernel, Operand};

use super::graph::{Graph, Node};
use super::machine::{self, Form, Instruction, Machine, Opcode};
use crate::copy::copy_streaming;
use crate::task::CACHE_LINE;

/// Bytes for all temporaries together: half of a small first-level cache, which the operands pass through as well.
const TEMPORARY_BYTES: usize = 16 << 10;
/// The bounds on a block's elements. Shorter blocks overlap memory traffic with arithmetic; longer ones make fewer calls.
const BLOCK: Range<usize> = 256..1024;

enum Stage {
    Call {
        kernel: Kernel,
        result: usize,
        operands: [usize; 3],
    },
    Chain {
        machine: Machine,
        instructions: Range<usize>,
    },
    /// Moves a call's block from a temporary to a result that is too large for the cache.
    Evict {
        from: usize,
        to: usize,
    },
}

pub(super) struct Code {
    stages: SmallVec<[Stage; 2]>,
    instructions: SmallVec<[(Opcode, u32); 16]>,
    pub(super) temporaries: usize,
    /// The bytes that each temporary needs.
    pub(super) temporary_bytes: usize,
    /// The elements that go through all stages before the next ones start.
    block: usize,
}

/// Where a slot's elements are for the current row.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) start: *mut u8,
    /// Bytes from one element of the row to the next. Zero if each block reuses the same memory.
    pub(super) step: usize,
    pub(super) repeats: bool,
}

/// What a run may assume about its results.
#[derive(Clone, Copy)]
pub(crate) struct Writes {
    /// None overwrites an input.
    pub(crate) apart: bool,
    /// They are too large to stay in cache.
    pub(crate) stream: bool,
}

impl Code {
    /// `repeats` tells, for each input, whether it is one element for a whole row. Results stream only if `may_stream`.
    pub(super) fn compile(graph: &Graph, repeats: &[bool], may_stream: bool) -> Code {
        let mut compiler = Compiler::new(graph, repeats, may_stream);
        for index in 0..graph.nodes.len() {
            compiler.step(index);
        }
        let Compiler { mut code, widest, .. } = compiler;
        if code.temporaries > 0 {
            let fitting = TEMPORARY_BYTES / (code.temporaries * widest);
            code.block = 1 << fitting.clamp(BLOCK.start, BLOCK.end).ilog2();
            code.temporary_bytes = code.block * widest;
        }
        code
    }

    /// Runs every stage on `len` elements.
    ///
    /// # Safety
    ///
    /// Each slot is valid for `len` elements, or one if it repeats, or a block if it is a temporary. If
    /// `writes.stream`, the thread fences its streams before the results are used.
    pub(super) unsafe fn run(&self, slots: &[Slot], len: usize, writes: Writes) {
        let mut bound = SmallVec::<[Instruction; 32]>::new();
        let mut at = 0;
        while at < len {
            let count = self.block.min(len - at);
            let address = |slot: usize| slots[slot].start.wrapping_add(at * slots[slot].step);
            for stage in &self.stages {
                match stage {
                    Stage::Call { kernel, result, operands } => {
                        let operands =
                            operands.map(|slot| Operand { ptr: address(slot), repeats: slots[slot].repeats });
                        // SAFETY: the slots hold `count` elements from here, and overlap only exactly.
                        unsafe { kernel(address(*result), operands.as_ptr(), count) };
                    }
                    Stage::Evict { from, to } => {
                        let copy = if writes.stream { copy_streaming } else { std::ptr::copy_nonoverlapping };
                        // SAFETY: the temporary holds `count` elements of the result.
                        unsafe { copy(address(*from), address(*to), count * slots[*to].step) };
                    }
                    Stage::Chain { machine, instructions } => {
                        bound.clear();
                        bound.extend(self.instructions[instructions.clone()].iter().map(|&(opcode, slot)| {
                            let operand = address(slot as usize);
                            let stays =
                                opcode == Opcode::Stream && !(writes.stream && operand.addr() % CACHE_LINE == 0);
                            Instruction { opcode: if stays { Opcode::Store } else { opcode }, operand }
                        }));
                        // SAFETY: as above. A chain overwrites no temporary that it was handed, so it can repeat.
                        unsafe { machine(&mut bound, count, writes.apart) };
                    }
                }
            }
            at += count;
        }
    }
}

struct Compiler<'a> {
    graph: &'a Graph,
    repeats: &'a [bool],
    may_stream: bool,
    code: Code,
    /// The slot of each value, or zero while it has none.
    homes: SmallVec<[usize; 32]>,
    /// The last step that reads each value.
    last_reads: SmallVec<[usize; 32]>,
    free: SmallVec<[usize; 8]>,
    /// Temporaries that the open chain was handed and is done with. They are free once it closes.
    retiring: SmallVec<[usize; 8]>,
    /// The open chain's dtype and first value.
    chain: Option<(DType, usize)>,
    /// The largest element in any temporary.
    widest: usize,
}

impl<'a> Compiler<'a> {
    fn new(graph: &'a Graph, repeats: &'a [bool], may_stream: bool) -> Self {
        let mut last_reads = SmallVec::from_elem(0, graph.dtypes.len());
        for (index, node) in graph.nodes.iter().enumerate() {
            for operand in node.operands {
                last_reads[operand] = index;
            }
        }
        let code = Code {
            stages: SmallVec::new(),
            instructions: SmallVec::new(),
            temporaries: 0,
            temporary_bytes: 0,
            block: usize::MAX,
        };
        let homes = (0..graph.inputs).chain(graph.nodes.iter().map(|_| 0)).collect();
        Compiler {
            graph,
            repeats,
            may_stream,
            code,
            homes,
            last_reads,
            free: SmallVec::new(),
            retiring: SmallVec::new(),
            chain: None,
            widest: 1,
        }
    }

    fn step(&mut self, index: usize) {
        let (node, value) = (self.graph.nodes[index], self.graph.inputs + index);
        let dtype = self.graph.dtypes[node.operands[2]];
        let Some(form) = self.form(index) else {
            self.close_chain();
            let kernel = strida_kernels::element(node.op, dtype).expect("every lowered step has a kernel");
            let operands = node.operands.map(|operand| self.homes[operand]);
            let result = self.result_slot(value);
            self.homes[value] = result.filter(|_| !self.may_stream).unwrap_or_else(|| self.temporary(value));
            self.code.stages.push(Stage::Call { kernel, result: self.homes[value], operands });
            self.code
                .stages
                .extend(result.filter(|_| self.may_stream).map(|to| Stage::Evict { from: self.homes[value], to }));
            return self.retire_operands(index);
        };

        if self.chain.is_none_or(|(open, _)| open != dtype) {
            self.close_chain();
            self.chain = Some((dtype, value));
            let start = self.code.instructions.len();
            self.code.stages.push(Stage::Chain { machine: machine::machine(dtype), instructions: start..start });
        }
        let [left, right, _] = node.operands;
        let held = index.checked_sub(1).and_then(|previous| self.handover(previous));
        if held.is_none() {
            self.emit_with([Opcode::Load, Opcode::LoadScalar], left);
        }
        match form {
            Form::Unary(opcode) => self.emit(opcode, 0),
            Form::Binary(_, Some(reversed)) if held == Some(Side::Right) => self.emit_with(reversed, left),
            Form::Binary(opcodes, _) => self.emit_with(opcodes, right),
        }
        self.retire_operands(index);

        let read_later = self.last_reads[value] > index + 1;
        let read_next =
            self.last_reads[value] == index + 1 && !matches!(self.handover(index), Some(Side::Left | Side::Right));
        if let Some(slot) = self.result_slot(value) {
            self.emit(if self.may_stream { Opcode::Stream } else { Opcode::Store }, slot);
        }
        // Later steps read a temporary even when there is a result, since that may have left the cache.
        if read_later || read_next {
            self.homes[value] = self.temporary(value);
            self.emit(Opcode::Store, self.homes[value]);
        }
    }

    /// How the machine does step `index`, if it does.
    fn form(&self, index: usize) -> Option<Form> {
        let Node { op, operands: [left, right, _] } = *self.graph.nodes.get(index)?;
        let form = machine::form(op, self.graph.dtypes[right])?;
        Some(if op == ElementOp::Binary(BinaryOp::Multiply) && left == right {
            Form::Unary(Opcode::Square)
        } else {
            form
        })
    }

    /// How the step after `index` uses the accumulator that step `index` leaves, if it can.
    fn handover(&self, index: usize) -> Option<Side> {
        let (_, next) = (self.form(index)?, self.form(index + 1)?);
        let (value, [left, right, _]) = (self.graph.inputs + index, self.graph.nodes[index + 1].operands);
        match next {
            Form::Binary(..) if left == value && right == value => Some(Side::Both),
            _ if left == value => Some(Side::Left),
            Form::Binary(_, Some(_)) if right == value => Some(Side::Right),
            _ => None,
        }
    }

    fn emit(&mut self, opcode: Opcode, slot: usize) {
        self.code.instructions.push((opcode, slot as u32));
        if let Some(Stage::Chain { instructions, .. }) = self.code.stages.last_mut() {
            instructions.end += 1;
        }
    }

    fn emit_with(&mut self, [dense, scalar]: [Opcode; 2], value: usize) {
        self.emit(if self.repeats.get(value) == Some(&true) { scalar } else { dense }, self.homes[value]);
    }

    fn close_chain(&mut self) {
        self.chain = None;
        self.free.append(&mut self.retiring);
    }

    fn first_temporary(&self) -> usize {
        self.graph.inputs + self.graph.results.len()
    }

    fn result_slot(&self, value: usize) -> Option<usize> {
        self.graph.results.iter().position(|&result| result == value).map(|index| self.graph.inputs + index)
    }

    fn temporary(&mut self, value: usize) -> usize {
        self.widest = self.widest.max(self.graph.dtypes[value].size());
        self.free.pop().unwrap_or_else(|| {
            self.code.temporaries += 1;
            self.first_temporary() + self.code.temporaries - 1
        })
    }

    /// Frees the temporaries that step `index` is the last to read.
    fn retire_operands(&mut self, index: usize) {
        for value in self.graph.nodes[index].operands {
            if self.last_reads[value] == index && self.homes[value] >= self.first_temporary() {
                let slot = std::mem::take(&mut self.homes[value]);
                let handed_to_chain = self.chain.is_some_and(|(_, first)| value < first);
                if handed_to_chain { self.retiring.push(slot) } else { self.free.push(slot) }
            }
        }
    }
}

/// Which operands of a step are in the accumulator. With `Both`, the right one is read from its slot all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
    Both,
}
