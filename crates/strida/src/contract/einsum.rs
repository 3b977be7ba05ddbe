//! Einstein summation, and each thread's recent plans for it.

use std::hash::Hash;
use std::rc::Rc;

use strida_core::recent::{Key, Recent};
use strida_core::{Error, Layout, Result};

use super::network::Network;
use super::plan::Plan;
use super::subscripts::{Label, NAME, Subscripts};
use crate::Tensor;

/// Plans kept by each thread.
const CAPACITY: usize = 256;
/// The most operands that an error lists.
const LISTED: usize = 8;

thread_local! {
    static PLANS: Recent<Rc<Plan>, CAPACITY> = Recent::default();
}

/// The sum of products that `subscripts` describes in NumPy's notation, such as `"ij,jk->ik"`.
///
/// A label that the result lacks is summed, and one that an operand repeats takes a diagonal. `...` stands for any
/// other axes, which broadcast, as does an axis of one element. Without `->`, the result has the axes of `...` and then
/// the labels that appear once, in alphabetical order.
///
/// ```
/// use strida::{einsum, prelude::*};
///
/// let (m, v) = (Tensor::new([[1, 2], [3, 4]])?, Tensor::new([1, 10])?);
/// assert_eq!(einsum("ii", &[&m])?.item::<i32>()?, 5);
/// assert_eq!(einsum("i,ij,j->", &[&v, &m, &v])?.item::<i32>()?, 451);
///
/// let error = einsum("ij,j;k", &[&m, &v]).unwrap_err().to_string();
/// assert!(error.starts_with("einsum: expected a letter, ',', '...' or '->', not ';', at position 4"));
/// # Ok::<(), strida::Error>(())
/// ```
pub fn einsum(subscripts: &str, operands: &[&Tensor]) -> Result<Tensor> {
    Einsum::new(subscripts).run(operands)
}

/// An [`einsum`] with numbers for labels, or with a given order.
///
/// ```
/// use strida::{Einsum, prelude::*};
///
/// // The trace of a product of a hundred matrices.
/// let ring = Einsum::labelled((0..100).map(|site| [site, (site + 1) % 100])).result([0; 0]);
/// let swap = Tensor::new([[0, 1], [1, 0]])?;
/// assert_eq!(ring.run(&[&swap; 100])?.item::<i32>()?, 2);
///
/// let path = Einsum::new("ij,jk,k").path(&[&[50, 50], &[50, 50], &[50]])?;
/// assert_eq!((path.order, path.multiplications), (vec![vec![1, 2], vec![0, 1]], 5000.0));
/// # Ok::<(), strida::Error>(())
/// ```
#[derive(Clone, Debug, Hash)]
pub struct Einsum<'a> {
    operands: Notation<'a>,
    result: Option<Vec<Label>>,
    order: Option<Vec<Vec<usize>>>,
}

#[derive(Clone, Debug, Hash)]
enum Notation<'a> {
    Text(&'a str),
    Labels(Vec<Vec<Label>>),
}

/// The order in which an [`Einsum`] contracts its operands, and what that takes.
#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// Each step names places in a list that starts as the operands. Those tensors leave the list, and their contraction
    /// joins it at the end. NumPy and `opt_einsum` write orders in the same way.
    pub order: Vec<Vec<usize>>,
    /// The multiplications in all the steps.
    pub multiplications: f64,
    /// The most elements in the result of any step.
    pub largest: f64,
}

impl<'a> Einsum<'a> {
    /// From the notation of [`einsum`], which is checked when it is used.
    pub fn new(subscripts: &'a str) -> Einsum<'a> {
        Einsum { operands: Notation::Text(subscripts), result: None, order: None }
    }

    /// From each operand's labels. The result has those that appear once, in ascending order, unless it is given.
    pub fn labelled(operands: impl IntoIterator<Item: IntoIterator<Item: Into<Label>>>) -> Einsum<'a> {
        let operands = operands.into_iter().map(|labels| labels.into_iter().map(Into::into).collect()).collect();
        Einsum { operands: Notation::Labels(operands), result: None, order: None }
    }

    /// Gives the labels of the result.
    pub fn result(self, labels: impl IntoIterator<Item: Into<Label>>) -> Einsum<'a> {
        Einsum { result: Some(labels.into_iter().map(Into::into).collect()), ..self }
    }

    /// Gives the order of the steps, in the terms of [`Path::order`].
    pub fn order(self, steps: impl IntoIterator<Item: IntoIterator<Item = usize>>) -> Einsum<'a> {
        Einsum { order: Some(steps.into_iter().map(Vec::from_iter).collect()), ..self }
    }

    /// Contracts `operands`, which promote to one numeric dtype.
    pub fn run(&self, operands: &[&Tensor]) -> Result<Tensor> {
        let plan = self.plan(operands.iter().map(|operand| operand.shape()));
        plan.and_then(|plan| plan.run(operands)).map_err(|error| blame(error, operands))
    }

    /// The order that [`run`](Self::run) takes for operands of `shapes`.
    pub fn path(&self, shapes: &[&[usize]]) -> Result<Path> {
        Ok(self.plan(shapes.iter().copied())?.path())
    }

    /// The view that the result is, if there is one operand, with this `layout`, and nothing is summed.
    pub fn view(&self, layout: &Layout) -> Result<Option<Layout>> {
        // A plan leaves out axes of one element, but a sum over one is no more a view than any other sum.
        if layout.shape().contains(&1) {
            let network = self.network(&[layout.shape()])?;
            if network.result.len() < network.lens.len() {
                return Ok(None);
            }
        }
        self.plan([layout.shape()].into_iter())?.view(layout).transpose()
    }

    fn plan<'s>(&self, shapes: impl ExactSizeIterator<Item = &'s [usize]> + Clone) -> Result<Rc<Plan>> {
        let describe = |key: &mut Key| {
            self.hash(key);
            shapes.clone().for_each(|shape| shape.hash(key));
        };
        Recent::find_or_make(&PLANS, describe, || {
            Plan::new(&self.network(&shapes.clone().collect::<Vec<_>>())?, self.order.as_deref()).map(Rc::new)
        })
    }

    fn network(&self, shapes: &[&[usize]]) -> Result<Network> {
        let mut subscripts = match &self.operands {
            Notation::Text(text) => Subscripts::parse(text)?,
            Notation::Labels(labels) => Subscripts { operands: labels.clone(), result: None },
        };
        subscripts.result = self.result.clone().or(subscripts.result);
        Network::new(&subscripts, shapes)
    }
}

#[cold]
fn blame(error: Error, operands: &[&Tensor]) -> Error {
    let listed = if operands.len() <= LISTED { operands } else { &[] };
    error.during(NAME).with(listed.iter().map(|operand| operand.spec()))
}
