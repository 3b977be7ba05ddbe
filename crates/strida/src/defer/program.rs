//! Turns a pending expression into a program, by pushing every view down to the stored operands.

use smallvec::SmallVec;
use strida_core::op::{Program, Value};
use strida_core::{Constant, DType, Layout, Operand, Spec, Storage};

use super::graph::Graph;
use crate::arg::Held;
use crate::tensor::Data;

/// A node that must be stored by a pass of its own first.
pub(super) struct Unfusible(pub(super) usize);

/// An input of the program.
#[derive(PartialEq)]
enum Leaf<'a> {
    Stored(&'a Storage, DType, Layout),
    Constant(&'a Constant),
}

/// A node, as one view of it shows it.
pub(super) struct Visit {
    pub(super) node: usize,
    view: Layout,
    value: Value,
}

pub(super) struct Fusion<'a> {
    pub(super) program: Program,
    /// In the order in which they are computed, which ends with the root.
    pub(super) visits: Vec<Visit>,
    leaves: Vec<(Leaf<'a>, Value)>,
}

impl<'a> Fusion<'a> {
    /// The steps that compute the graph's root as `view` shows it. They have no results yet.
    pub(super) fn of(graph: &'a Graph<'_>, view: &Layout) -> Result<Fusion<'a>, Unfusible> {
        let nodes = graph.nodes.len();
        let (visits, leaves) = (Vec::with_capacity(nodes), Vec::with_capacity(nodes + 1));
        let mut fusion = Fusion { program: Program::with_capacity(2 * nodes + 1), visits, leaves };
        fusion.visit(graph, graph.root, view.clone())?;
        Ok(fusion)
    }

    fn visit(&mut self, graph: &'a Graph<'_>, node: usize, view: Layout) -> Result<Value, Unfusible> {
        if let Some(visit) = self.visits.iter().find(|visit| visit.node == node && visit.view == view) {
            return Ok(visit.value);
        }
        let expression = graph.expression(node);
        // The larger operand goes first, so that fewer values wait while it is computed.
        let size = |operand: &Held| {
            operand.tensor().and_then(|tensor| tensor.data.pending()).map_or(0, |node| node.footprint.operations())
        };
        let mut order = [0, 1, 2];
        let order = &mut order[..expression.operands.len()];
        order.sort_by_key(|&place| std::cmp::Reverse(size(&expression.operands[place])));
        let mut operands = [Value::default(); 3];
        for &mut place in order {
            operands[place] = match &expression.operands[place] {
                Held::Constant(constant) => self.leaf(Leaf::Constant(constant), constant.dtype()),
                Held::Tensor(tensor) => {
                    let layout = tensor.layout.through(&graph.nodes[node].layout, &view).ok_or(Unfusible(node))?;
                    match &tensor.data {
                        Data::Stored(storage) => self.leaf(Leaf::Stored(storage, tensor.dtype, layout), tensor.dtype),
                        Data::Deferred(child) => self.visit(graph, graph.place(child), layout)?,
                        Data::Tracked(_) => unreachable!("an expression holds the values beneath"),
                    }
                }
            };
        }
        let value = self
            .program
            .apply(expression.op, &operands[..expression.operands.len()])
            .expect("the step was checked when it was recorded");
        self.visits.push(Visit { node, view, value });
        Ok(value)
    }

    fn leaf(&mut self, leaf: Leaf<'a>, dtype: DType) -> Value {
        self.leaves.iter().find(|(known, _)| *known == leaf).map(|&(_, value)| value).unwrap_or_else(|| {
            let value = self.program.input(dtype);
            self.leaves.push((leaf, value));
            value
        })
    }

    /// The value of `node`, and where the pass's indices lie in its storage.
    fn result(&self, node: usize) -> (Value, Layout) {
        let visit = self.visits.iter().find(|visit| visit.node == node).expect("the node was visited");
        (visit.value, self.over_pass(&visit.view))
    }

    /// `layout`, with any leading axes that it lacks.
    fn over_pass(&self, layout: &Layout) -> Layout {
        let root = &self.visits[self.visits.len() - 1].view;
        if layout.same_shape(root) {
            layout.clone()
        } else {
            layout.broadcast_to(root.shape()).expect("operands broadcast")
        }
    }

    /// Makes `node` the program's next result.
    pub(super) fn output(&mut self, node: usize) {
        let (value, layout) = self.result(node);
        self.program.output(value, layout);
    }

    /// The storage of each stored input.
    pub(super) fn storages(&self) -> impl Iterator<Item = &'a Storage> {
        self.leaves
            .iter()
            .filter_map(|(leaf, _)| if let Leaf::Stored(storage, ..) = leaf { Some(*storage) } else { None })
    }

    /// Whether `node` can be written over `storage`: each element is read only where it is written, and not afterwards.
    pub(super) fn may_overwrite(&self, storage: &Storage, node: usize) -> bool {
        let (result, target) = self.result(node);
        self.leaves.iter().all(|(leaf, value)| match leaf {
            Leaf::Stored(other, dtype, layout) if *other == storage => {
                dtype.size() == self.program.dtype(result).size()
                    && self.over_pass(layout) == target
                    && !self.program.reads_after(*value, result)
            }
            _ => true,
        })
    }

    /// The program's inputs.
    pub(super) fn operands(&self) -> SmallVec<[Operand<'_>; 8]> {
        (self.leaves.iter())
            .map(|(leaf, _)| match leaf {
                Leaf::Stored(storage, dtype, layout) => Operand::stored(Spec { dtype: *dtype, layout }, storage),
                Leaf::Constant(constant) => Operand::constant(constant),
            })
            .collect()
    }
}
