//! Reverse mode: the pullbacks of a function's operations, and the pass back through them.
//!
//! While the function runs, a step is owned by the tensors that depend on it, so what the function drops is freed. When
//! it returns, the steps that are left move to a [`Tape`].

use std::borrow::Borrow;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use strida_core::{Layout, Result, reserve};
use strida_threads::sync::Mutex;

use super::level::{Derivative, Level, Link, Mode, Role};
use super::rules::Places;
use super::views::{accumulate, accumulate_at};
use super::{Deltas, Pull};
use crate::Tensor;

/// A bound on what each step takes in the list of a tape and in the sums of a pass.
const PASS_BYTES: usize = 256;
/// A bound on what each operand of a step takes, when that is recorded or pulled back through.
pub(super) const OPERAND_BYTES: usize = 1280;

/// The steps of an open level.
#[derive(Default)]
pub(super) struct Nodes(Mutex<(usize, Vec<Weak<Node>>)>);

/// An operation, or the function's arguments.
struct Node {
    /// Higher than those of its operands.
    number: usize,
    results: usize,
    step: Mutex<Option<Step>>,
}

pub(super) struct Step {
    number: usize,
    operands: Vec<Option<Edge>>,
    back: Back,
}

/// How the cotangents of a step's results reach its operands.
pub(super) enum Back {
    Pull(Pull),
    /// That of a gather is added where it was read, so a few rows of a large table cost only their own size.
    Scattered(Box<Places>),
}

/// One result of a node.
#[derive(Clone)]
pub(super) struct Source(Arc<Node>, usize);

/// A use of a result, which is laid out as `whole`, through a `view`.
pub(super) struct Edge {
    source: Source,
    whole: Layout,
    view: Layout,
}

impl Edge {
    pub(super) fn new(source: &Source, whole: &Layout, view: &Layout) -> Edge {
        Edge { source: source.clone(), whole: whole.clone(), view: view.clone() }
    }
}

impl Nodes {
    /// Makes room for the steps of one operation, so that adding them cannot fail.
    pub(super) fn make_room(&self) -> Result<()> {
        reserve::check()?;
        let nodes = &mut self.0.lock().1;
        if nodes.capacity() - nodes.len() >= 2 {
            return Ok(());
        }
        // Keeping half the room free spreads this sweep over many steps.
        nodes.retain(|node| node.strong_count() > 0);
        reserve::retry(|| nodes.try_reserve(nodes.len() + 2).map_err(|_| 2 * size_of_val(&nodes[..])))
    }

    /// Adds a step with a number of `results`, and gives the source of each by its place.
    pub(super) fn add(
        &self,
        operands: Vec<Option<Edge>>,
        results: usize,
        back: Back,
    ) -> impl Fn(usize) -> Source + use<> {
        let (count, nodes) = &mut *self.0.lock();
        let number = std::mem::replace(count, *count + 1);
        let node = Arc::new(Node { number, results, step: Mutex::new(Some(Step { number, operands, back })) });
        nodes.push(Arc::downgrade(&node));
        move |result| Source(Arc::clone(&node), result)
    }

    /// Empties the nodes that are alive, in order.
    pub(super) fn take_steps(&self) -> impl Iterator<Item = Step> + use<> {
        let nodes = std::mem::take(&mut self.0.lock().1);
        nodes.into_iter().filter_map(|node| node.upgrade()?.step.lock().take())
    }
}

/// A chain of any length is dropped without recursion.
impl Drop for Node {
    fn drop(&mut self) {
        let mut steps = Vec::from_iter(self.step.get_mut().take());
        while let Some(step) = steps.pop() {
            let orphans = step.operands.into_iter().flatten().filter_map(|edge| Arc::into_inner(edge.source.0));
            steps.extend(orphans.filter_map(|mut node| node.step.get_mut().take()));
        }
    }
}

/// One call of a function, ready to be pulled back through.
pub(super) struct Tape {
    /// The first is that of the arguments, and pulls nothing.
    steps: Vec<Step>,
    arguments: usize,
    results: Vec<Option<Edge>>,
}

impl Tape {
    /// Calls `function`, and gives its results with its tape.
    pub(super) fn record(
        role: Role,
        arguments: Vec<Tensor>,
        function: impl FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Tape)> {
        let (level, count) = (Level::open(Mode::Reverse(Nodes::default()), role), arguments.len());
        let Mode::Reverse(nodes) = &level.mode else { unreachable!("the level was just opened") };
        let source = nodes.add(Vec::new(), count, Back::Pull(Box::new(Ok)));
        let track = |(place, argument)| level.track(argument, |_| Ok(Derivative::Source(source(place))));
        let (mut results, mut edges) = (Vec::new(), Vec::new());
        for result in function(arguments.into_iter().enumerate().map(track).collect::<Result<_>>()?)? {
            let (value, link) = level.peel(&result)?;
            results.push(value);
            edges.push(link.and_then(Link::edge));
        }
        reserve::check_room("grad", nodes.0.lock().1.len(), PASS_BYTES)?;
        Ok((results, Tape { steps: nodes.take_steps().collect(), arguments: count, results: edges }))
    }

    /// The same, with only the arguments at `places` as the tape's.
    pub(super) fn record_some(
        role: Role,
        mut arguments: Vec<Tensor>,
        places: &[usize],
        function: impl FnOnce(Vec<Tensor>) -> Result<Vec<Tensor>>,
    ) -> Result<(Vec<Tensor>, Tape)> {
        Tape::record(role, places.iter().map(|&place| arguments[place].clone()).collect(), |tracked| {
            places.iter().zip(tracked).for_each(|(&place, tensor)| arguments[place] = tensor);
            function(arguments)
        })
    }

    /// The cotangents of the arguments, given those of the results.
    pub(super) fn pull(&self, cotangents: Deltas) -> Result<Deltas> {
        pass_back(self.steps.iter(), &self.results, cotangents, self.arguments)
    }

    /// Like [`pull`](Self::pull), but what each step keeps is freed as soon as it is passed.
    pub(super) fn into_pull(self, cotangents: Deltas) -> Result<Deltas> {
        pass_back(self.steps.into_iter(), &self.results, cotangents, self.arguments)
    }
}

/// The cotangents so far of each node's results, by its number.
#[derive(Default)]
struct Sums(HashMap<usize, Deltas>);

impl Sums {
    fn of(&mut self, Source(node, result): &Source) -> &mut Option<Tensor> {
        &mut self.0.entry(node.number).or_insert_with(|| vec![None; node.results])[*result]
    }

    fn add(&mut self, edges: &[Option<Edge>], cotangents: Deltas) -> Result<()> {
        for pair in edges.iter().zip(cotangents) {
            if let (Some(Edge { source, whole, view }), Some(cotangent)) = pair {
                accumulate(self.of(source), whole, view, cotangent)?;
            }
        }
        Ok(())
    }

    fn pass(&mut self, Step { operands, back, .. }: &Step, mut cotangents: Deltas) -> Result<()> {
        reserve::check_room("grad", operands.len(), OPERAND_BYTES)?;
        match back {
            Back::Pull(pull) => self.add(operands, pull(cotangents)?),
            Back::Scattered(places) => match (&operands[0], cotangents.swap_remove(0)) {
                (Some(Edge { source, whole, view }), Some(g)) => accumulate_at(self.of(source), whole, view, places, g),
                _ => Ok(()),
            },
        }
    }
}

fn pass_back(
    steps: impl DoubleEndedIterator<Item: Borrow<Step>>,
    results: &[Option<Edge>],
    cotangents: Deltas,
    arguments: usize,
) -> Result<Deltas> {
    let mut sums = Sums::default();
    sums.add(results, cotangents)?;
    for step in steps.rev() {
        let step = step.borrow();
        match sums.0.remove(&step.number) {
            Some(cotangents) if step.number == 0 => return Ok(cotangents),
            Some(cotangents) => sums.pass(step, cotangents)?,
            None => {}
        }
    }
    Ok(vec![None; arguments])
}
