//! A program as the CPU runs it: half-precision steps are widened, and each result is a step of its own.

use smallvec::SmallVec;
use strida_core::op::{ElementOp, Program, Step};
use strida_core::{DType, Spec};

use crate::task::BYTE_COST;

/// A step. Its operands are numbered with the inputs first, and then the steps.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Node {
    pub(super) op: ElementOp,
    /// The last operand fills the places beyond the operation's arity.
    pub(super) operands: [usize; 3],
}

pub(crate) struct Graph {
    pub(super) inputs: usize,
    pub(super) nodes: SmallVec<[Node; 4]>,
    /// The dtypes of the inputs, and then of the steps.
    pub(super) dtypes: SmallVec<[DType; 32]>,
    /// Distinct steps.
    pub(super) results: SmallVec<[usize; 4]>,
}

impl Graph {
    fn new(inputs: &[Spec<'_>]) -> Graph {
        let dtypes = inputs.iter().map(|input| input.dtype).collect();
        Graph { inputs: inputs.len(), nodes: SmallVec::new(), dtypes, results: SmallVec::new() }
    }

    /// The graph of `op` on `inputs`.
    pub(crate) fn of_step(op: ElementOp, inputs: &[Spec<'_>]) -> Graph {
        let mut graph = Graph::new(inputs);
        let result = graph.lower(op, &[0, 1, 2][..inputs.len()]);
        graph.results.push(result);
        graph
    }

    pub(crate) fn of_program(program: &Program, inputs: &[Spec<'_>]) -> Graph {
        let mut graph = Graph::new(inputs);
        graph.nodes.reserve(program.steps().len() - inputs.len());
        let mut values = SmallVec::<[usize; 32]>::new();
        for (step, _) in program.steps() {
            values.push(match step {
                Step::Input(index) => *index,
                Step::Apply(op, operands) => {
                    graph.lower(*op, &operands.iter().map(|value| values[value.index()]).collect::<SmallVec<[_; 3]>>())
                }
            });
        }
        for (result, _) in program.results() {
            let value = values[result.index()];
            let is_taken = value < graph.inputs || graph.results.contains(&value);
            let value = if is_taken { graph.push(ElementOp::Cast(graph.dtypes[value]), &[value]) } else { value };
            graph.results.push(value);
        }
        graph
    }

    /// Adds `op`. On half-precision operands, it runs in `f32` and rounds its result.
    fn lower(&mut self, op: ElementOp, operands: &[usize]) -> usize {
        let dtype = self.dtypes[operands[operands.len() - 1]];
        if dtype == dtype.compute() || strida_kernels::element(op, dtype).is_some() {
            return self.push(op, operands);
        }
        let widened: SmallVec<[_; 3]> = operands.iter().map(|&value| self.widen(value)).collect();
        let result = self.push(op, &widened);
        if self.dtypes[result] == DType::F32 { self.push(ElementOp::Cast(dtype), &[result]) } else { result }
    }

    fn widen(&mut self, value: usize) -> usize {
        let cast = Node { op: ElementOp::Cast(DType::F32), operands: [value; 3] };
        let known = self.nodes.iter().position(|&node| node == cast).map(|index| self.inputs + index);
        known.unwrap_or_else(|| self.push(cast.op, &[value]))
    }

    fn push(&mut self, op: ElementOp, operands: &[usize]) -> usize {
        let operands = std::array::from_fn(|index| operands[index.min(operands.len() - 1)]);
        self.dtypes.push(op.result(self.dtypes[operands[2]]).expect("the step was checked"));
        self.nodes.push(Node { op, operands });
        self.dtypes.len() - 1
    }

    pub(crate) fn inputs(&self) -> usize {
        self.inputs
    }

    /// Whether the only result is the only input.
    pub(crate) fn is_copy(&self) -> bool {
        matches!(self.nodes[..], [Node { op: ElementOp::Cast(to), .. }] if self.inputs == 1 && to == self.dtypes[0])
    }

    /// The bytes in an element of each input, and then of each result.
    pub(crate) fn operand_sizes(&self) -> impl Iterator<Item = usize> {
        (0..self.inputs).chain(self.results.iter().copied()).map(|value| self.dtypes[value].size())
    }

    /// Roughly how many picoseconds the steps take for one element.
    pub(super) fn cost(&self) -> usize {
        let cost = |node: &Node| {
            let dtype = self.dtypes[node.operands[2]];
            node.op.cost(dtype) * dtype.size() * BYTE_COST / 2
        };
        self.nodes.iter().map(cost).sum()
    }
}
