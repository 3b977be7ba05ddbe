//! Compiles a graph to [`Code`]. Steps keep their order, so a result may overwrite an input that no later step reads.

use std::ops::Range;

use strida_core::op::{BinaryOp, ElementOp};

use super::code::{Code, LEAST_BLOCK, Local, Stage};
use super::graph::{Graph, Node};
use super::instruction::{Form, Instruction, Opcode, form};
use super::machine::machine;

/// Bytes for all temporaries together: half of a small first-level cache, which the operands pass through as well.
const TEMPORARY_BYTES: usize = 16 << 10;
/// The bounds on a block's elements. Shorter blocks overlap memory traffic with arithmetic; longer ones make fewer calls.
const BLOCK: Range<usize> = 384..768;

/// `repeats` tells, for each input, whether it is one element for a whole row. Results stream only if `may_stream`.
pub(super) fn compile(graph: &Graph, repeats: &[bool], may_stream: bool) -> Code {
    let mut last_reads = vec![0; graph.dtypes.len()];
    for (index, node) in graph.nodes.iter().enumerate() {
        node.operands.iter().for_each(|&operand| last_reads[operand] = index);
    }
    let homes = (0..graph.dtypes.len()).map(|value| (value < graph.inputs).then_some(value)).collect();
    let code = Code {
        stages: Vec::new(),
        instructions: Vec::new(),
        locals: Vec::new(),
        temporary_bytes: 0,
        block: usize::MAX,
    };
    let mut compiler = Compiler { graph, repeats, may_stream, code, homes, last_reads, free: Vec::new(), widest: 0 };

    let mut index = 0;
    while index < graph.nodes.len() {
        let dtype = |index| graph.dtypes[graph.inputs + index];
        let end =
            (index..).find(|&end| compiler.form(end).is_none() || dtype(end) != dtype(index)).expect("the steps end");
        if end == index {
            compiler.call(index)
        } else {
            compiler.chain(index..end)
        }
        index = end.max(index + 1);
    }

    let Compiler { mut code, widest, .. } = compiler;
    let bytes_per_element = widest * code.locals.iter().filter(|&&local| local == Local::Temporary).count();
    if bytes_per_element > 0 {
        code.block = if bytes_per_element * BLOCK.end <= TEMPORARY_BYTES { BLOCK.end } else { BLOCK.start };
        code.temporary_bytes = (code.block + LEAST_BLOCK) * widest;
    }
    code
}

struct Compiler<'a> {
    graph: &'a Graph,
    repeats: &'a [bool],
    may_stream: bool,
    code: Code,
    /// The slot that each value can be read from.
    homes: Vec<Option<usize>>,
    /// The last step that reads each value.
    last_reads: Vec<usize>,
    /// Locals that hold nothing.
    free: Vec<usize>,
    /// The largest element in any temporary.
    widest: usize,
}

/// Which operands of a step are in the accumulator. With `Both`, the right one is read from its slot all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Left,
    Right,
    Both,
}

impl Compiler<'_> {
    fn call(&mut self, index: usize) {
        let (Node { op, operands }, value) = (self.graph.nodes[index], self.graph.inputs + index);
        let kernel =
            strida_kernels::element(op, self.graph.dtypes[operands[2]]).expect("every lowered step has a kernel");
        let result = self.result_slot(value);
        let home = result.filter(|_| !self.may_stream).unwrap_or_else(|| self.local(Local::Temporary, value));
        self.homes[value] = Some(home);
        self.code.stages.push(Stage::Call {
            kernel,
            result: home,
            operands: operands.map(|operand| self.home(operand)),
        });
        self.code.stages.extend(result.filter(|_| self.may_stream).map(|to| Stage::Evict { from: home, to }));
        self.release(index, Local::Temporary);
    }

    fn chain(&mut self, steps: Range<usize>) {
        let mut chain = Vec::new();
        for index in steps.clone() {
            let (value, held) =
                (self.graph.inputs + index, (index > steps.start).then(|| self.handover(index - 1)).flatten());
            self.compute(index, held, &mut chain);
            self.release(index, Local::Spill);

            if let Some(slot) = self.result_slot(value) {
                chain.push(Instruction::new(if self.may_stream { Opcode::Stream } else { Opcode::Store }, [slot, 0]));
            }
            // Later steps read a local even when there is a result, since that may have left the cache.
            let stays_in_registers =
                self.last_reads[value] == index + 1 && matches!(self.handover(index), Some(Side::Left | Side::Right));
            if self.last_reads[value] > index && !stays_in_registers {
                let slot =
                    self.local(if self.last_reads[value] < steps.end { Local::Spill } else { Local::Temporary }, value);
                self.homes[value] = Some(slot);
                chain.push(Instruction::new(Opcode::Store, [slot, 0]));
            }
        }
        // The chain may run twice on an element, so what it was handed stays whole until it ends.
        steps.clone().for_each(|index| self.release(index, Local::Temporary));

        // Whatever follows the last store is work that nothing reads.
        let Some(last) =
            chain.iter().rposition(|instruction| matches!(instruction.step().0, Opcode::Store | Opcode::Stream))
        else {
            return;
        };
        let closing = chain[last];
        chain.truncate(last);
        chain.dedup_by(|next, previous| previous.pair_with(*next).map(|pair| *previous = pair).is_some());
        let start = self.code.instructions.len();
        self.code.instructions.extend(chain.into_iter().chain([closing]));
        let machine = machine(self.graph.dtypes[self.graph.inputs + steps.start]);
        self.code.stages.push(Stage::Chain { machine, instructions: start..self.code.instructions.len() });
    }

    /// Appends the instructions that leave step `index` in the accumulator, which holds its operands on side `held`.
    fn compute(&self, index: usize, held: Option<Side>, chain: &mut Vec<Instruction>) {
        let [mut left, mut right, _] = self.graph.nodes[index].operands;
        let repeats = |value: usize| self.repeats.get(value) == Some(&true);
        let with =
            |opcodes: [Opcode; 2], value| Instruction::new(opcodes[usize::from(repeats(value))], [self.home(value), 0]);
        let mut form = self.form(index).expect("a chain has only steps of the machine");
        // A repeated element is cheaper as an operand than as an accumulator.
        if let Form::Binary(_, Some(reversed)) = form
            && held.map_or(repeats(left), |side| side == Side::Right)
        {
            (left, right, form) = (right, left, Form::Binary(reversed, None));
        }
        if held.is_none() {
            chain.push(with([Opcode::Load, Opcode::LoadScalar], left));
        }
        match form {
            Form::Unary(opcode) => chain.push(Instruction::new(opcode, [0; 2])),
            Form::Binary(opcodes, _) => chain.push(with(opcodes, right)),
        }

        // Setting the accumulator aside only to scale an operand, as in `a + 2 * x`, is one instruction instead.
        if let Some(last_four) = chain.last_chunk()
            && let [(Opcode::Store, spill), (Opcode::Load, x), (Opcode::MultiplyScalar, s), (opcode, operand)] =
                last_four.map(Instruction::step)
            && (operand == spill
                && x != spill
                && self.last_reads[right] == index
                && self.role(spill) == Some(Local::Spill))
        {
            let scaled = match opcode {
                Opcode::Add => Opcode::AddScaled,
                Opcode::SubtractFrom => Opcode::SubtractScaled,
                Opcode::Multiply => Opcode::MultiplyScaled,
                _ => return,
            };
            chain.splice(chain.len() - 4.., [Instruction::new(scaled, [x, s])]);
        }
    }

    /// How the machine does step `index`, if it does.
    fn form(&self, index: usize) -> Option<Form> {
        let Node { op, operands: [left, right, _] } = *self.graph.nodes.get(index)?;
        let form = form(op, self.graph.dtypes[right])?;
        Some(if op == ElementOp::Binary(BinaryOp::Multiply) && left == right {
            Form::Unary(Opcode::Square)
        } else {
            form
        })
    }

    /// How the step after `index` uses the accumulator that step `index` leaves, if it can.
    fn handover(&self, index: usize) -> Option<Side> {
        let next = self.form(index + 1)?;
        let (value, [left, right, _]) = (self.graph.inputs + index, self.graph.nodes[index + 1].operands);
        match next {
            Form::Binary(..) if left == value && right == value => Some(Side::Both),
            _ if left == value => Some(Side::Left),
            Form::Binary(_, Some(_)) if right == value => Some(Side::Right),
            _ => None,
        }
    }

    fn home(&self, value: usize) -> usize {
        self.homes[value].expect("a value that is read from a slot was stored in one")
    }

    fn result_slot(&self, value: usize) -> Option<usize> {
        self.graph.results.iter().position(|&result| result == value).map(|index| self.graph.inputs + index)
    }

    fn first_local(&self) -> usize {
        self.graph.inputs + self.graph.results.len()
    }

    fn role(&self, slot: usize) -> Option<Local> {
        slot.checked_sub(self.first_local()).map(|index| self.code.locals[index])
    }

    /// A free local for `value`.
    fn local(&mut self, role: Local, value: usize) -> usize {
        if role == Local::Temporary {
            self.widest = self.widest.max(self.graph.dtypes[value].size());
        }
        if let Some(found) = self.free.iter().rposition(|&slot| self.role(slot) == Some(role)) {
            return self.free.remove(found);
        }
        self.code.locals.push(role);
        self.first_local() + self.code.locals.len() - 1
    }

    /// Frees the locals with `role` that step `index` is the last to read.
    fn release(&mut self, index: usize, role: Local) {
        for value in self.graph.nodes[index].operands {
            if self.last_reads[value] == index && self.homes[value].is_some_and(|slot| self.role(slot) == Some(role)) {
                self.free.extend(self.homes[value].take());
            }
        }
    }
}
