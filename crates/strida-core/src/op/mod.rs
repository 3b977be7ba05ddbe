//! Operations as data, with the rules that give their results' shapes and dtypes.
//!
//! These are the primitives that a backend runs, so they are strict: promotion, negative axes and defaults are resolved
//! before an [`Op`] is built.

mod attention;
pub(crate) mod element;
mod matmul;
mod movement;
mod normalize;
mod program;
mod reduce;

use std::hash::{Hash, Hasher};

pub use attention::Attention;
pub use program::{Program, Step, Value};
pub use reduce::{Reduce, Reduction};
pub use strida_element::op::{BinaryOp, Domain, ElementOp, UnaryOp, Yield};

use crate::{Constant, DType, Kind, Layout, Operand, Result, Spec, error};

/// An operation and its configuration.
#[derive(Clone, Copy, Debug)]
pub enum Op<'a> {
    /// One elementwise step on operands that broadcast together.
    Element(ElementOp),
    /// Several elementwise steps in one pass.
    Fused(&'a Program),
    /// A reduction over some axes.
    Reduce(Reduce<'a>),
    /// NumPy's `matmul`, on two operands of one numeric dtype.
    Matmul,
    /// The slices of the first operand along `axis` that the second, of `i64`, names.
    #[expect(missing_docs, reason = "described above")]
    Take { axis: usize },
    /// Operands of one dtype, joined along `axis`.
    #[expect(missing_docs, reason = "described above")]
    Concat { axis: usize },
    /// `start + i * step` for each `i` below `len`, computed in the constants' dtype, `i64` or `f64`, and then cast.
    #[expect(missing_docs, reason = "described above")]
    Arange { start: &'a Constant, step: &'a Constant, len: usize, dtype: DType },
    /// A composite: softmax along `axis`.
    #[expect(missing_docs, reason = "described above")]
    Softmax { axis: usize },
    /// A composite: layer normalisation along `axis`. The weight and the bias, if present, are further operands.
    #[expect(missing_docs, reason = "described above")]
    LayerNorm { axis: usize, epsilon: f64, weight: bool, bias: bool },
    /// A composite: scaled dot-product attention on queries, keys, values and perhaps a mask.
    Attention(Attention),
}

/// Feeds the hasher all that the operation means, so that a backend can recognise one that it has planned before.
impl Hash for Op<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match *self {
            Op::Element(op) => op.hash(state),
            Op::Fused(program) => program.hash(state),
            Op::Reduce(reduce) => reduce.hash(state),
            Op::Matmul => {}
            Op::Take { axis } | Op::Concat { axis } | Op::Softmax { axis } => axis.hash(state),
            Op::Arange { start, step, len, dtype } => (start, step, len, dtype).hash(state),
            Op::LayerNorm { axis, epsilon, weight, bias } => (axis, epsilon.to_bits(), weight, bias).hash(state),
            Op::Attention(Attention { causal, scale }) => (causal, scale.to_bits()).hash(state),
        }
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

impl Op<'_> {
    /// The name that errors give.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Element(op) => op.name(),
            Op::Fused(program) => program.name(),
            Op::Reduce(reduce) => reduce.reduction.name(),
            Op::Matmul => "matmul",
            Op::Take { .. } => "take",
            Op::Concat { .. } => "concat",
            Op::Arange { .. } => "arange",
            Op::Softmax { .. } => "softmax",
            Op::LayerNorm { .. } => "layer_norm",
            Op::Attention(_) => "attention",
        }
    }

    /// The number of results.
    #[inline]
    pub fn results(&self) -> usize {
        if let Op::Fused(program) = self { program.results().len() } else { 1 }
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
        match inputs {
            [only] => self.rule(&[only.spec()], result),
            [first, second] => self.rule(&[first.spec(), second.spec()], result),
            _ => self.rule(&inputs.iter().map(HasSpec::spec).collect::<smallvec::SmallVec<[_; 16]>>(), result),
        }
    }

    fn rule(&self, inputs: &[Spec<'_>], result: usize) -> Result<Inferred> {
        match (self, inputs) {
            (&Op::Element(op), _) => element::infer(op, inputs),
            (Op::Fused(program), _) => {
                program.infer(inputs, result).map(|spec| Inferred { dtype: spec.dtype, layout: spec.layout.clone() })
            }
            (Op::Reduce(reduce), _) => reduce.infer(inputs),
            (Op::Matmul, &[a, b]) => matmul::infer(a, b),
            (&Op::Take { axis }, &[data, indices]) => movement::infer_take(data, indices, axis),
            (&Op::Concat { axis }, _) => movement::infer_concat(inputs, axis),
            (&Op::Arange { start, step, len, dtype }, []) => {
                if start.dtype() != step.dtype()
                    || !matches!(start.dtype(), DType::I64 | DType::F64)
                    || dtype.kind() == Kind::Bool
                {
                    return Err(error!(DType, "arange", "expected real bounds and a numeric dtype, not {dtype}"));
                }
                Ok(Inferred { dtype, layout: Layout::contiguous("arange", &[len])? })
            }
            (&Op::Softmax { axis }, &[x]) => normalize::infer("softmax", x, &[], axis),
            (&Op::LayerNorm { axis, weight, bias, .. }, [x, affine @ ..])
                if affine.len() == usize::from(weight) + usize::from(bias) =>
            {
                normalize::infer("layer_norm", *x, affine, axis)
            }
            (Op::Attention(_), &[q, k, v]) => attention::infer(q, k, v, None),
            (Op::Attention(_), &[q, k, v, mask]) => attention::infer(q, k, v, Some(mask)),
            _ => Err(wrong_count(self.name(), inputs.len())),
        }
    }
}

fn wrong_count(operation: &'static str, count: usize) -> crate::Error {
    error!(Value, operation, "the operation does not take {count} operands")
}
