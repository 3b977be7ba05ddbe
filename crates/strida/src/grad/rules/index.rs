//! Operations that pick elements: gathers, scatters and sorts. A gather and a scatter that adds are each other's adjoints.

use strida_core::op::order::Order;
use strida_core::op::{Addressing, Bounds, Combine, Scatter};
use strida_core::{DType, PerAxis, Result};

use super::{Call, Rule, attains, conj, each, only, pull};
use crate::arg::Held;
use crate::index::Indexing;
use crate::{AsArg, Buffer, Sort, Tensor, TensorResult};

const NAME: &str = "grad";

pub(super) fn zeros_like(like: &Tensor, shape: &[usize]) -> Result<Tensor> {
    Tensor::zeroed(NAME, like.context(), &[], like.dtype).broadcast_to(shape)
}

/// The elements that a gather or a scatter meets.
#[derive(Clone)]
pub(in crate::grad) struct Places {
    indexing: Indexing,
    /// That of the data.
    shape: PerAxis<usize>,
}

impl Places {
    /// For a `call` whose indices start at the operand `first`.
    fn of(addressing: &Addressing, call: &Call<'_>, first: usize) -> Result<Places> {
        let indexing = Indexing { name: NAME, addressing: addressing.clone(), indices: call.keep_from(first)?.into() };
        Ok(Places { indexing, shape: call.operand(0).shape().into() })
    }

    fn scatter(&self, data: &Tensor, updates: impl AsArg, combine: Combine) -> Result<Tensor> {
        self.indexing.scatter(data, updates.as_arg()?, combine.into())
    }

    /// The sum of the `updates` that land on each element.
    pub(in crate::grad) fn sums(&self, updates: &Tensor) -> Result<Tensor> {
        self.scatter(&zeros_like(updates, &self.shape)?, updates, Combine::Add)
    }

    /// Adds `updates` to `data` in place. Neither is tracked.
    pub(in crate::grad) fn add(&self, data: &Buffer, updates: Tensor) -> Result<()> {
        data.modify(Held::Tensor(updates), &self.indexing.indices, |writer, updates| {
            self.indexing.update(writer, data.spec(), updates, Combine::Add)
        })
    }

    /// The element of `data` that each update lands on, or zero for one that is dropped.
    fn gather(&self, data: &Tensor) -> Result<Tensor> {
        let Indexing { addressing, indices, .. } = &self.indexing;
        if addressing.bounds != Bounds::Drop {
            return self.indexing.gather(data);
        } else if addressing.indexed.iter().any(|&axis| addressing.window(axis) > self.shape[axis]) {
            return zeros_like(data, &addressing.shape);
        }
        let mut clamped = self.indexing.clone();
        clamped.addressing.bounds = Bounds::Clamp;
        addressing.indexed.iter().zip(indices).try_fold(clamped.gather(data)?, |values, (&axis, index)| {
            index.clamp(0, self.shape[axis] - addressing.window(axis)).equal(index).select(values, false)
        })
    }

    /// Whether each update is the one that remains when they are set.
    fn remains(&self, like: &Tensor) -> Result<Tensor> {
        let space = self.indexing.shape();
        let numbers = like.range_beside(1, space.iter().product::<usize>() + 1, DType::I64).reshape(space)?;
        self.gather(&self.scatter(&zeros_like(&numbers, &self.shape)?, &numbers, Combine::Set)?).equal(numbers)
    }

    /// For each of `updates`, the product of `data` and the other updates that land with it. Zeros are counted apart, so
    /// that nothing is divided by one.
    fn other_factors(&self, data: &Tensor, updates: &Tensor) -> Result<Tensor> {
        let is_zero = updates.equal(0.0)?;
        let (nonzero, zero) = (is_zero.select(1.0, updates)?, is_zero.select(updates, 0.0)?);
        let rest = self.gather(&self.scatter(data, &nonzero, Combine::Multiply)?) / nonzero;
        let count = is_zero.cast(DType::I64)?;
        let others = (self.gather(&self.sums(&count)?) - count)?;
        // The one other zero is a factor itself, since it has a derivative.
        rest.multiply(others.equal(0).select(1.0, others.equal(1).select(self.gather(&self.sums(&zero)?) - zero, 0.0)))
    }
}

pub(super) fn gather(addressing: &Addressing, call: &Call<'_>) -> Result<Rule> {
    Places::of(addressing, call, 1).map(Box::new).map(Rule::Scattered)
}

pub(super) fn scatter(Scatter { addressing, combine, unique }: Scatter<'_>, call: &Call<'_>) -> Result<Rule> {
    let part = |operand| {
        let places = Places::of(addressing, call, 2)?;
        match (combine, operand) {
            (Combine::Add, 0) => pull(Ok),
            (Combine::Set, 0) => pull(move |g| places.scatter(&g, 0.0, Combine::Set)),
            (Combine::Set, _) if !unique => pull(move |g| places.remains(&g).select(places.gather(&g), 0.0)),
            (Combine::Add | Combine::Set, _) => pull(move |g| places.gather(&g)),
            (Combine::Multiply, 0) => {
                let updates = call.keep(1)?;
                pull(move |g| places.scatter(&g, conj(&updates), Combine::Multiply))
            }
            (Combine::Multiply, _) => {
                let (data, updates) = (call.keep(0)?, call.keep(1)?);
                pull(move |g| places.gather(&g) * conj(&places.other_factors(&data, &updates)?)?)
            }
            // Candidates that tie share the cotangent equally.
            (Combine::Max | Combine::Min, _) => {
                let (data, updates, z) = (call.keep(0)?, call.keep(1)?, call.result(0));
                pull(move |g| {
                    let (stays, wins) = (attains(&data, &z)?, attains(&updates, &places.gather(&z)?)?);
                    let share = (&g / places.scatter(&stays.cast(g.dtype)?, wins.cast(g.dtype), Combine::Add))?;
                    if operand == 0 { stays.select(share, 0.0) } else { wins.select(places.gather(&share), 0.0) }
                })
            }
        }
    };
    each(call, part).map(Rule::Separate)
}

pub(super) fn order(order: Order, call: &Call<'_>) -> Result<Rule> {
    let shape = PerAxis::from_slice(call.operand(0).shape());
    let back = move |g: Tensor, positions: &Tensor, axis: usize| {
        zeros_like(&g, &shape)?.scatter_along(positions, g, axis as isize, Combine::Add)
    };
    match order {
        Order::Sort { axis, descending, .. } => {
            let x = call.keep(0)?.stop_gradient();
            only(move |g| back(g, &x.argsort(Sort { axis: axis as isize, descending, stable: true })?, axis))
        }
        Order::TopK { axis, .. } => {
            let positions = call.result(1);
            only(move |g| back(g, &positions, axis))
        }
        Order::Select { axis } => {
            let (x, ranks) =
                (call.keep(0)?.stop_gradient(), call.keep(1)?.clamp(0, call.operand(0).shape()[axis] - 1)?);
            only(move |g| back(g, &x.argsort(axis as isize).take(&ranks, axis as isize)?, axis))
        }
        Order::Count { .. } => {
            let bins = call.keep(0)?;
            Ok(Rule::Separate(vec![None, pull(move |g| g.take(&bins, 0))?]))
        }
        Order::Argsort { .. } | Order::Search { .. } => Ok(Rule::Constant),
    }
}
