//! Runs the pending expression below a node, and decides which of its nodes to store on the way.
//!
//! A node is *live* if something outside the expression holds it. Storing every live node would write each named
//! temporary to memory, and storing none would repeat work without bound. So a live node is stored when its *debt*,
//! with those of the unstored nodes below it, is costly. A debt is the node's work. It is costly by itself if that has run
//! before, or if only the expression keeps an operand alive, whose memory can take the result.
//!
//! Every node of the expression is locked for the length of a pass, in order of address.

#![expect(
    unsafe_code,
    reason = "a pass writes new or donated storage, and this module shows that nothing else reads it"
)]

use std::sync::Arc;

use smallvec::SmallVec;
use strida_core::op::{Op, Program};
use strida_core::{Access, Layout, Operand, Output, Result, Spec, Storage, apply_into};
use strida_threads::sync::MutexGuard;

use super::footprint::cost;
use super::node::{Expression, Node};
use super::program::{Fusion, Unfusible};
use crate::Tensor;
use crate::arg::Held;

/// The cost, in additions, from which storing an element is cheaper than the chance of computing it again.
pub(super) const COSTLY: usize = 20;

type PerNode<T> = SmallVec<[T; 8]>;

/// Computes and stores `root`, and on the way any of `wanted` that it contains. Those are in order of address.
pub(super) fn evaluate(root: &Arc<Node>, wanted: &[&Arc<Node>]) -> Result<()> {
    while root.value().is_none() {
        let nodes = pending_nodes(root);
        let outcome = Graph::lock(&nodes, root).map_or(Ok(Ok(PerNode::new())), |graph| graph.store(wanted));
        // The finished expressions are dropped here, with no lock held, since that may call foreign code.
        if let Err(Unfusible(node)) = outcome? {
            evaluate(&nodes[node], &[])?;
        }
    }
    Ok(())
}

/// Passes `consume` a program that computes `tensor` and its inputs, or else no program and the tensor itself.
#[inline]
pub(crate) fn absorb<R>(
    tensor: &Tensor,
    consume: impl FnOnce(Option<&Program>, &[Operand<'_>]) -> Result<R>,
) -> Result<R> {
    while let Some(root) = tensor.data.pending().filter(|_| tensor.is_fusible()) {
        let nodes = pending_nodes(root);
        let Some(mut graph) = Graph::lock(&nodes, root) else { continue };
        let first = match graph.fuse_for_consumer(&tensor.layout) {
            Ok(fusion) => {
                let result = consume(Some(&fusion.program), &fusion.operands());
                drop(fusion);
                graph.mark_as_run();
                return result;
            }
            Err(Unfusible(node)) => node,
        };
        drop(graph);
        evaluate(&nodes[first], &[])?;
    }
    consume(None, &[tensor.operand()?])
}

/// `root` and the pending nodes below it, in order of address.
fn pending_nodes(root: &Arc<Node>) -> PerNode<Arc<Node>> {
    let mut nodes = PerNode::from_elem(Arc::clone(root), 1);
    let mut visited = 0;
    while let Some(node) = nodes.get(visited).cloned() {
        for child in node.lock().iter().flat_map(Expression::tensors).filter_map(|tensor| tensor.data.pending()) {
            if !nodes.iter().any(|known| Arc::ptr_eq(known, child)) {
                nodes.push(Arc::clone(child));
            }
        }
        visited += 1;
    }
    nodes.sort_unstable_by_key(Arc::as_ptr);
    nodes
}

/// A locked expression. Nodes are known by their place in the list.
pub(super) struct Graph<'a> {
    pub(super) nodes: &'a [Arc<Node>],
    expressions: PerNode<MutexGuard<'a, Option<Expression>>>,
    pub(super) root: usize,
}

impl<'a> Graph<'a> {
    /// `None` if another thread has stored one of the nodes since they were listed.
    fn lock(nodes: &'a [Arc<Node>], root: &Arc<Node>) -> Option<Graph<'a>> {
        let mut graph = Graph { nodes, expressions: nodes.iter().map(|node| node.lock()).collect(), root: 0 };
        graph.root = graph.place(root);
        for operand in graph
            .expressions
            .iter_mut()
            .flat_map(|guard| guard.iter_mut())
            .flat_map(|expression| &mut expression.operands)
        {
            if let Held::Tensor(tensor) = operand {
                tensor.data.settle();
            }
        }
        graph.expressions.iter().all(|expression| expression.is_some()).then_some(graph)
    }

    pub(super) fn place(&self, node: &Arc<Node>) -> usize {
        self.nodes.binary_search_by_key(&Arc::as_ptr(node), Arc::as_ptr).expect("every pending node was listed")
    }

    pub(super) fn expression(&self, node: usize) -> &Expression {
        self.expressions[node].as_ref().expect("a pending node has an expression")
    }

    fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.expressions.iter().flat_map(|guard| guard.iter()).flat_map(Expression::tensors)
    }

    /// The nodes to store, each before those that contain it. `debt_of` gives a node's own.
    fn choose(
        &self,
        fusion: &Fusion<'_>,
        debt_of: impl Fn(usize) -> usize,
        is_wanted: impl Fn(usize) -> bool,
    ) -> PerNode<usize> {
        // The list of nodes holds one reference to each.
        let mut references = PerNode::from_elem(1, self.nodes.len());
        for node in self.tensors().filter_map(|tensor| tensor.data.pending()) {
            references[self.place(node)] += 1;
        }
        let (mut stored, mut debts) = (PerNode::new(), PerNode::from_elem(0, self.nodes.len()));
        for node in fusion.visits.iter().map(|visit| visit.node) {
            let below = self.expression(node).tensors().filter_map(|tensor| tensor.data.pending());
            let debt = below.fold(debt_of(node), |debt, child| debt + debts[self.place(child)]).min(COSTLY);
            let is_live = || Arc::strong_count(&self.nodes[node]) > references[node];
            let is_stored = is_wanted(node) || (debt == COSTLY && is_live());
            debts[node] = if is_stored { 0 } else { debt };
            if is_stored && !stored.contains(&node) {
                stored.push(node);
            }
        }
        stored
    }

    /// The program whose only result is the root, seen through `view`; unless some node has run too often.
    fn fuse_for_consumer(&self, view: &Layout) -> Result<Fusion<'_>, Unfusible> {
        let mut fusion = Fusion::of(self, view)?;
        let debt_of = |node| if self.repeats_work(node) { COSTLY } else { 0 };
        if let Some(&node) = self.choose(&fusion, debt_of, |_| false).first() {
            return Err(Unfusible(node));
        }
        fusion.output(self.root);
        Ok(fusion)
    }

    /// Runs the pass, and gives the expressions that it has finished with.
    fn store(mut self, wanted: &[&Arc<Node>]) -> Result<Result<PerNode<Expression>, Unfusible>> {
        let values = match Fusion::of(&self, &self.nodes[self.root].layout) {
            Ok(fusion) => self.run(fusion, wanted)?,
            Err(unfusible) => return Ok(Err(unfusible)),
        };
        self.mark_as_run();
        let finish = |(node, storage): (usize, Storage)| self.nodes[node].resolve(storage, &mut self.expressions[node]);
        Ok(Ok(values.into_iter().filter_map(finish).collect()))
    }

    fn run(&self, mut fusion: Fusion<'_>, wanted: &[&Arc<Node>]) -> Result<PerNode<(usize, Storage)>> {
        let debt_of = |node| {
            let expression = self.expression(node);
            let frees_memory = |tensor: &Tensor| {
                tensor.len() == self.nodes[node].layout.len()
                    && tensor.data.stored().is_some_and(|storage| self.owns(storage))
            };
            let is_due = self.repeats_work(node) || expression.tensors().any(frees_memory);
            if is_due { COSTLY } else { cost(expression.op, &expression.operands) }
        };
        let is_listed = |node| wanted.binary_search_by_key(&Arc::as_ptr(node), |wanted| Arc::as_ptr(wanted)).is_ok();
        let is_wanted = |node| node == self.root || is_listed(&self.nodes[node]);
        // Ownership is judged before liveness: an operand that only this expression holds cannot gain another holder.
        let mut donors: PerNode<&Storage> = fusion.storages().filter(|storage| self.owns(storage)).collect();
        donors.sort_unstable_by_key(|storage| storage.id());
        donors.dedup();
        let stored = self.choose(&fusion, debt_of, is_wanted);

        // The root goes first, since its order of axes is the pass's.
        stored.iter().rev().for_each(|&index| fusion.output(index));
        // The earlier a node is written, the fewer donors have been read by then, so the earliest chooses first.
        let mut values = PerNode::new();
        for &index in &stored {
            let node = &self.nodes[index];
            let suits = |donor: &&Storage| {
                let fits = donor.size() == node.size() && donor.as_ptr().addr().is_multiple_of(node.dtype.align());
                fits && donor.context() == node.context() && fusion.may_overwrite(donor, index)
            };
            let storage = match donors.iter().position(suits) {
                Some(donor) => donors.swap_remove(donor).clone(),
                // SAFETY: the pass writes every element, and the storage is dropped unseen if it fails.
                None => unsafe { node.context().allocate(node.context(), node.size()) }.map_err(|error| {
                    error
                        .during(self.expression(index).op.name())
                        .with([Spec { dtype: node.dtype, layout: &node.layout }])
                })?,
            };
            values.push((index, storage));
        }
        let outputs: PerNode<_> = (fusion.program.results().iter().zip(values.iter().rev()))
            .map(|((value, layout), (_, storage))| {
                Output::new(Spec { dtype: fusion.program.dtype(*value), layout }, storage)
            })
            .collect();
        // SAFETY: each output is new, or is a donor. Only this expression holds a donor, and no step reads it after the
        // write. Nor will any later pass: a donor is a debt, so every live node that reaches it is stored by this one.
        unsafe {
            apply_into(self.nodes[self.root].context(), &Op::Fused(&fusion.program), &fusion.operands(), &outputs)
        }?;
        drop(outputs);
        Ok(values)
    }

    fn repeats_work(&self, node: usize) -> bool {
        self.expression(node).has_run && !self.nodes[node].is_cheap_expansion()
    }

    /// Whether `storage` is writable, and held by nothing but this expression.
    fn owns(&self, storage: &Storage) -> bool {
        let holders = || self.tensors().filter(|tensor| tensor.data.stored() == Some(storage)).count();
        storage.access() == Access::Owned && storage.handles() == holders()
    }

    fn mark_as_run(&mut self) {
        self.expressions.iter_mut().flat_map(|guard| guard.iter_mut()).for_each(|expression| expression.has_run = true);
    }
}
