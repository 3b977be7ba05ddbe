//! Operations for neural networks, in PyTorch's order of axes. Activations such as [`Tensor::gelu`] are methods.
//!
//! Each is composed of other operations, or is a *composite*: it has one definition in primitives, which a backend may
//! override with a kernel. Half precision is computed in `f32` and rounded once.
//!
//! ```
//! use strida::prelude::*;
//!
//! let logits = Tensor::new([1000.0f32, 1000.0, f32::NEG_INFINITY])?;
//! assert_eq!(nn::softmax(&logits, -1).to_vec::<f32>()?, [0.5, 0.5, 0.0]);
//!
//! // With equal scores, each query takes the mean of the values that it can see.
//! let (flat, values) = (Tensor::zeros([2, 4], DType::F32)?, Tensor::new([[2.0f32], [4.0]])?);
//! let mixed = nn::attention(&flat, &flat, &values, nn::Attention { causal: true, ..Default::default() })?;
//! assert_eq!(mixed.to_vec::<f32>()?, [2.0, 3.0]);
//! # Ok::<(), strida::Error>(())
//! ```

mod attention;
pub(crate) mod definition;
mod dropout;
mod loss;
mod norm;
mod rope;
mod softmax;
pub(crate) mod window;

use std::borrow::Cow;

use smallvec::SmallVec;
use strida_core::layout::resolve_axis;
use strida_core::op::Op;
use strida_core::op::rows::Rows;
use strida_core::{DType, Error, Kind, Result, error};

pub use self::attention::{Attention, attention};
pub use self::dropout::dropout;
pub use self::loss::{CrossEntropy, Reduction, cross_entropy, mse};
pub use self::norm::{BatchNorm, LayerNorm, RmsNorm, Statistics, batch_norm, batch_statistics, layer_norm, rms_norm};
pub use self::rope::{Rope, rope};
pub use self::softmax::{log_softmax, logsumexp, softmax};
pub use self::window::*;
use crate::Tensor;
use crate::arg::common_dtype;

/// Runs an operation that makes new rows from those of `x`, with the `weights` that are present as further operands.
fn weighted_rows(op: Rows, x: &Tensor, weights: [Option<&Tensor>; 2]) -> Result<Tensor> {
    let (name, given) = (Op::Rows(op).name(), || std::iter::once(x).chain(weights.into_iter().flatten()));
    let run = || {
        let dtype = float_dtype(name, &given().collect::<SmallVec<[_; 3]>>())?;
        let mut tables = SmallVec::<[Cow<'_, Tensor>; 2]>::new();
        for weight in given().skip(1) {
            let table = weight.converted(dtype.compute(), name)?;
            tables.push(if table.layout.is_contiguous() { table } else { Cow::Owned(table.contiguous()?) });
        }
        rows(op, &*x.converted(dtype, name)?, tables.iter().map(|table| &**table))
    };
    run().map_err(blame(name, given()))
}

/// The same, for operands with the dtypes that the rule takes.
pub(crate) fn rows<'a>(op: Rows, x: &'a Tensor, tables: impl IntoIterator<Item = &'a Tensor>) -> Result<Tensor> {
    let inputs: SmallVec<[&Tensor; 3]> = std::iter::once(x).chain(tables).collect();
    composite(&Op::Rows(op), &inputs)
}

/// Runs `op` by the backend's kernel if it has one for `inputs`, and otherwise checks them and calls its definition.
#[inline]
fn composite(op: &Op<'_>, inputs: &[&Tensor]) -> Result<Tensor> {
    if can_apply(op, inputs)? { Tensor::apply(op, inputs) } else { definition::of(op, inputs) }
}

/// The same, for a composite with any number of results.
pub(crate) fn composite_results(op: &Op<'_>, inputs: &[&Tensor]) -> Result<Vec<Tensor>> {
    match *op {
        Op::Rows(Rows::LogSumExp { axis }) => softmax::log_sum_exp(inputs[0], axis).map(Vec::from),
        _ => composite(op, inputs).map(|result| vec![result]),
    }
}

/// Whether `op` can be applied to `inputs`. If not, they have passed its rule. A derivative is always that of the whole
/// composite, and the choice is then made for the values beneath.
fn can_apply(op: &Op<'_>, inputs: &[&Tensor]) -> Result<bool> {
    let specs: SmallVec<[_; 4]> = inputs.iter().map(|tensor| tensor.spec()).collect();
    Ok(inputs[0].context().overrides(op, &specs)
        || inputs.iter().any(|input| input.is_tracked())
        || op.infer(&specs, 0)?.layout.is_empty())
}

/// The real float dtype that `operands` promote to. Integers and bools give `f64`.
fn float_dtype(operation: &'static str, operands: &[&Tensor]) -> Result<DType> {
    let dtype = common_dtype(operation, operands)?.inexact();
    if dtype.kind() == Kind::Float { Ok(dtype) } else { Err(error!(DType, operation, "expected a real float dtype")) }
}

fn axis_of(operation: &'static str, x: &Tensor, axis: isize) -> Result<usize> {
    resolve_axis(operation, axis, x.rank()).map_err(|error| error.with([x.spec()]))
}

/// Makes an error of any step into one of `operation` on the `operands` that the caller gave.
fn blame<'a>(operation: &'static str, operands: impl IntoIterator<Item = &'a Tensor>) -> impl FnOnce(Error) -> Error {
    move |error| error.during(operation).with(operands.into_iter().map(Tensor::spec))
}
