//! Operations as data, with the rules that give their results' shapes and dtypes.
//!
//! These are the primitives that a backend runs, so they are strict: promotion, negative axes and defaults are resolved
//! before an [`Op`] is built.

mod arange;
mod attention;
mod closure;
mod contract;
pub(crate) mod element;
mod index;
mod matmul;
mod movement;
mod owned;
mod product;
mod program;
mod reduce;

pub mod fft;
pub mod linalg;
pub mod order;
pub mod quantized;
pub mod random;
pub mod rows;
pub mod scan;
pub mod window;

use std::hash::{Hash, Hasher};

pub use arange::Arange;
pub use attention::Attention;
pub use closure::Closure;
pub use contract::Contract;
pub use index::{Addressing, Bounds, Combine, Gather, Nonzero, Scatter};
pub use movement::{Concat, Pad, Padding};
pub use owned::OwnedOp;
pub use product::{Epilogue, Pack, Product};
pub use program::{Program, Step, Value};
pub use reduce::{Reduce, Reduction};
pub use strida_element::op::{BinaryOp, Domain, ElementOp, Fault, UnaryOp, Yield};

use crate::{DType, Layout, Operand, Output, Result, Spec, error};

/// An operation and its configuration.
///
/// The hash covers all that the operation means, so that a backend can recognise one that it has planned before.
#[derive(Clone, Copy, Debug, Hash)]
pub enum Op<'a> {
    /// One elementwise step on operands that broadcast together.
    Element(ElementOp),
    /// Several elementwise steps in one pass.
    Fused(&'a Program),
    /// A user's function of each element.
    Closure(&'a Closure),
    /// A reduction over some axes.
    Reduce(Reduce<'a>),
    /// A running reduction along one axis.
    Scan(scan::Scan),
    /// NumPy's `matmul`, on two operands of one numeric dtype.
    Matmul,
    /// A matrix product with packed weights or an epilogue.
    Product(&'a Product),
    /// Weights, made ready for such products.
    Pack(Pack),
    /// A sum of products over any axes of two operands.
    Contract(Contract<'a>),
    /// A decomposition or a solve, of each matrix in a batch.
    Linalg(linalg::Linalg),
    /// A discrete Fourier transform.
    Fft(&'a fft::Fft),
    /// Elements read by index.
    Gather(Gather<'a>),
    /// Elements updated by index.
    Scatter(Scatter<'a>),
    /// Where a mask is true.
    Nonzero(Nonzero),
    /// An operand with a value around and between its elements.
    Pad(Pad<'a>),
    /// Operands joined along an axis.
    Concat(Concat),
    /// Evenly spaced values.
    Arange(Arange<'a>),
    /// Sorting, selecting and searching.
    Order(order::Order),
    /// Random bits, and the draws that are made from them.
    Random(&'a random::Random),
    /// Packing, unpacking and multiplying quantised values.
    Quantized(&'a quantized::Quantized),
    /// A composite that works on each row along an axis.
    Rows(rows::Rows),
    /// A composite that slides a window over the last axes.
    Window(&'a window::Window),
    /// A composite: scaled dot-product attention on queries, keys, values and perhaps a mask.
    Attention(Attention),
}

/// What each kind of operation says of itself.
trait Rule {
    /// The name that errors give.
    fn name(&self) -> &'static str;

    /// The number of results.
    fn results(&self) -> usize {
        1
    }

    /// Checks `inputs`, and describes result number `result`.
    fn infer(&self, inputs: &[Spec<'_>], result: usize) -> Result<Inferred>;
}

/// A real number in a configuration, which hashes by its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Real(pub f64);

impl Hash for Real {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.to_bits().hash(state);
    }
}

/// What a rule says of a result.
pub struct Inferred {
    /// Packed, from position zero.
    pub layout: Layout,
    /// The type of the elements.
    pub dtype: DType,
}

/// Something that has a [`Spec`]. Rules read operands through this, so that an eager call copies nothing.
pub trait HasSpec {
    /// The dtype and layout.
    fn spec(&self) -> Spec<'_>;
}

impl HasSpec for Spec<'_> {
    #[inline]
    fn spec(&self) -> Spec<'_> {
        *self
    }
}

impl HasSpec for Operand<'_> {
    #[inline]
    fn spec(&self) -> Spec<'_> {
        Operand::spec(self)
    }
}

impl HasSpec for Output<'_> {
    #[inline]
    fn spec(&self) -> Spec<'_> {
        Output::spec(self)
    }
}

impl Op<'_> {
    #[inline(always)]
    fn rule(&self) -> &dyn Rule {
        match self {
            Op::Element(op) => op,
            Op::Fused(program) => *program,
            Op::Closure(closure) => *closure,
            Op::Reduce(reduce) => reduce,
            Op::Scan(scan) => scan,
            Op::Matmul => &matmul::Matmul,
            Op::Product(product) => *product,
            Op::Pack(pack) => pack,
            Op::Contract(contract) => contract,
            Op::Linalg(linalg) => linalg,
            Op::Fft(fft) => *fft,
            Op::Gather(gather) => gather,
            Op::Scatter(scatter) => scatter,
            Op::Nonzero(nonzero) => nonzero,
            Op::Pad(pad) => pad,
            Op::Concat(concat) => concat,
            Op::Arange(arange) => arange,
            Op::Order(order) => order,
            Op::Random(random) => *random,
            Op::Quantized(quantized) => *quantized,
            Op::Rows(rows) => rows,
            Op::Window(window) => *window,
            Op::Attention(attention) => attention,
        }
    }

    /// The name that errors give.
    pub fn name(&self) -> &'static str {
        self.rule().name()
    }

    /// The names of the operations that this one does, of which fusion makes several.
    pub fn operations(&self) -> Vec<&'static str> {
        match *self {
            Op::Fused(program) => program.operations().collect(),
            Op::Reduce(Reduce { producer: Some(program), .. }) => program.operations().chain([self.name()]).collect(),
            Op::Product(Product { epilogue: Some(Epilogue { program, .. }), .. }) => {
                [self.name()].into_iter().chain(program.operations()).collect()
            }
            _ => vec![self.name()],
        }
    }

    /// The number of results.
    #[inline]
    pub fn results(&self) -> usize {
        self.rule().results()
    }

    /// Checks `inputs`, and gives the dtype and the packed layout of result number `result`.
    pub fn infer(&self, inputs: &[impl HasSpec], result: usize) -> Result<Inferred> {
        self.apply_rule(inputs, result).map_err(|error| self.blame(error, inputs))
    }

    /// Lists `inputs` in an error of this operation.
    #[cold]
    pub(crate) fn blame(&self, error: crate::Error, inputs: &[impl HasSpec]) -> crate::Error {
        error.with_joined(if matches!(self, Op::Matmul) { " @ " } else { ", " }, inputs.iter().map(HasSpec::spec))
    }

    /// Like [`infer`](Self::infer), with errors that do not list the inputs yet.
    #[inline(always)]
    pub(crate) fn apply_rule(&self, inputs: &[impl HasSpec], result: usize) -> Result<Inferred> {
        let rule = self.rule();
        match inputs {
            [only] => rule.infer(&[only.spec()], result),
            [first, second] => rule.infer(&[first.spec(), second.spec()], result),
            _ => rule.infer(&inputs.iter().map(HasSpec::spec).collect::<smallvec::SmallVec<[_; 16]>>(), result),
        }
    }
}

/// The `N` operands of an operation that takes that many.
#[inline]
fn operands<'a, const N: usize>(operation: &'static str, inputs: &[Spec<'a>]) -> Result<[Spec<'a>; N]> {
    inputs.try_into().map_err(|_| wrong_count(operation, inputs.len()))
}

fn wrong_count(operation: &'static str, count: usize) -> crate::Error {
    error!(Value, operation, "the operation does not take {count} operands")
}
