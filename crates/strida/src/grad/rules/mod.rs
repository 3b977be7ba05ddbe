//! The derivative of each primitive, as its pullback.
//!
//! A pullback is the adjoint of the derivative under the real inner product `Re(conj(a) b)`, which is PyTorch's
//! convention for complex numbers. It captures only what it needs, since that stays in memory until it has run.

mod attention;
mod determinant;
mod element;
mod fft;
mod index;
mod linalg;
pub(super) mod linear;
mod product;
mod reduce;
mod rows;
mod spectrum;
mod window;

use std::sync::Arc;

use strida_core::op::{Concat, HasSpec, Op, Pad};
use strida_core::{DType, Error, Kind, Result, error};

pub(super) use self::index::Places;
use super::level::Role;
use super::split::Split;
use super::tape::Tape;
use super::{Deltas, Pull};
use crate::Tensor;
use crate::arg::Held;

/// An operand that shows less than one part in this many of its storage is copied to be kept. The rest can then be
/// freed, or written in place.
const SMALL_PART: usize = 8;

/// Gives the cotangent of one operand from that of the first result.
type Part = Box<dyn Fn(Tensor) -> Result<Tensor> + Send + Sync>;

/// Computes the results of an operation from its operands.
pub(super) type Definition = dyn Fn(Vec<Tensor>) -> Result<Vec<Tensor>> + Send + Sync;

pub(super) enum Rule {
    /// The derivative is zero.
    Constant,
    /// A part for each operand, which scales each element by a real number, and so is its own transpose.
    Pointwise(Vec<Option<Part>>),
    /// A part for each operand.
    Separate(Vec<Option<Part>>),
    /// The cotangent of the first operand is that of the result, added at these places.
    Scattered(Box<Places>),
    /// One pullback for all the operands, from all the results.
    Joint(Pull),
}

/// An operation that has just run.
pub(super) struct Call<'a> {
    pub(super) split: &'a Split,
    pub(super) results: &'a [Tensor],
}

pub(super) fn of(op: &Op<'_>, call: &Call<'_>) -> Result<Rule> {
    match *op {
        Op::Element(op) => element::rule(op, call),
        Op::Reduce(reduce) => reduce::reduction(reduce, call),
        Op::Scan(scan) => reduce::scan(scan, call),
        Op::Matmul => product::matmul(call),
        Op::Contract(contract) => product::contract(contract, call),
        Op::Linalg(op) => linalg::rule(op, call),
        Op::Fft(fft) => fft::rule(fft, call),
        Op::Gather(gather) => index::gather(gather.0, call),
        Op::Scatter(scatter) => index::scatter(scatter, call),
        Op::Order(order) => index::order(order, call),
        Op::Pad(Pad(paddings)) => linear::pad(paddings, call),
        Op::Concat(Concat { axis }) => linear::concat(axis, call),
        Op::Rows(op) => rows::rule(op, call),
        Op::Window(window) => window::rule(window, call),
        Op::Attention(config) => attention::rule(config, call),
        // Compiling makes the first three from the others, and the next three take no floats that vary.
        Op::Fused(_) | Op::Product(_) | Op::Pack(_) => Err(call.refusal(op.name())),
        Op::Nonzero(_) | Op::Arange(_) | Op::Random(_) => Err(call.refusal(op.name())),
        Op::Closure(_) | Op::Quantized(_) => Err(call.refusal(op.name())),
    }
}

impl Call<'_> {
    fn wants(&self, operand: usize) -> bool {
        self.split.wants(operand)
    }

    /// An operand that is not a constant, to look at.
    fn operand(&self, place: usize) -> &Tensor {
        self.split.values[place].tensor().expect("the operand is a tensor")
    }

    /// An operand, for a pullback to hold.
    fn keep(&self, place: usize) -> Result<Tensor> {
        match &self.split.values[place] {
            Held::Tensor(tensor) => kept(tensor),
            Held::Constant(value) => {
                Tensor::filled("grad", self.results[0].context(), &[], value.value(), value.dtype())
            }
        }
    }

    /// The operands from `first` on, for a pullback to hold.
    fn keep_from(&self, first: usize) -> Result<Vec<Tensor>> {
        (first..self.split.values.len()).map(|place| self.keep(place)).collect()
    }

    fn result(&self, place: usize) -> Tensor {
        self.results[place].clone()
    }

    fn refusal(&self, operation: &'static str) -> Error {
        let terms: Vec<_> = self.split.values.iter().map(Held::term).collect();
        no_derivative(operation).with(terms.iter().map(HasSpec::spec))
    }
}

#[cold]
pub(crate) fn no_derivative(operation: &'static str) -> Error {
    error!(Trace, operation, "the operation has no derivative; give it a custom rule, or call `stop_gradient` first")
}

/// The values that `tensor` has now, which nothing outside can change.
pub(super) fn kept(tensor: &Tensor) -> Result<Tensor> {
    let is_small_part = tensor.len() * tensor.dtype.size() < tensor.data.size() / SMALL_PART;
    if is_small_part || tensor.data.is_volatile() {
        return tensor.unbroadcast().copy()?.broadcast_to(tensor.shape());
    }
    Ok(tensor.clone())
}

/// The `part` of each operand whose derivative is wanted.
pub(super) fn each(call: &Call<'_>, part: impl Fn(usize) -> Result<Option<Part>>) -> Result<Vec<Option<Part>>> {
    (0..call.split.values.len()).map(|operand| if call.wants(operand) { part(operand) } else { Ok(None) }).collect()
}

pub(super) fn pull(part: impl Fn(Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Result<Option<Part>> {
    Ok(Some(Box::new(part)))
}

/// The rule of an operation whose first operand alone can vary.
pub(super) fn only(part: impl Fn(Tensor) -> Result<Tensor> + Send + Sync + 'static) -> Result<Rule> {
    Ok(Rule::Separate(vec![pull(part)?]))
}

/// The rule of an operation with `N` results.
fn joint<const N: usize>(pull: impl Fn([Option<Tensor>; N]) -> Result<Deltas> + Send + Sync + 'static) -> Result<Rule> {
    let pull = move |cotangents: Deltas| pull(cotangents.try_into().expect("there is a cotangent for each result"));
    Ok(Rule::Joint(Box::new(pull)))
}

/// The rule of an operation with one result, whose operands' cotangents share work.
fn together(pull: impl Fn(Tensor) -> Result<Deltas> + Send + Sync + 'static) -> Result<Rule> {
    joint(move |[g]| g.map_or(Ok(Vec::new()), &pull))
}

/// The pullback of an operation that `definition` computes, which is called again when that is needed.
pub(super) fn by_definition(split: &Split, definition: Arc<Definition>) -> Result<Pull> {
    let operands = split.values.iter().filter_map(Held::tensor).map(kept).collect::<Result<Vec<_>>>()?;
    let wanted = split.wanted();
    Ok(Box::new(move |cotangents| {
        let (_, tape) = Tape::record_some(Role::Transform, operands.clone(), &wanted, &*definition)?;
        let mut all = vec![None; operands.len()];
        wanted.iter().zip(tape.into_pull(cotangents)?).for_each(|(&place, cotangent)| all[place] = cotangent);
        Ok(all)
    }))
}

/// The conjugate, at no cost if `x` is real.
fn conj(x: &Tensor) -> Result<Tensor> {
    if x.dtype.kind() == Kind::Complex { x.conj() } else { Ok(x.clone()) }
}

/// `g` as a cotangent of something of `dtype`, whose imaginary part may not exist.
fn project(g: Tensor, dtype: DType) -> Result<Tensor> {
    if g.dtype.kind() > dtype.kind() { g.real()? } else { g }.into_dtype(dtype)
}

/// Whether `x` is the maximum or minimum `extreme`, which is NaN if any candidate is.
fn attains(x: &Tensor, extreme: &Tensor) -> Result<Tensor> {
    x.equal(extreme)?.logical_or(x.isnan())
}
