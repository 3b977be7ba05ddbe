//! A user's function of scalars as an elementwise kernel.

use std::borrow::Cow;

use strida_core::layout::elementwise_layout;
use strida_core::op::{Closure, Op};
use strida_core::{Element, Result};

use crate::Tensor;
use crate::arg::Term;

/// # Your own kernels
///
/// The function is inlined into a loop, which runs on the context's threads in no fixed order, before the call returns.
/// Its arguments have the operands' own types. A panic in it reaches the caller. It owns what it captures, since a
/// [prepared](crate::prepare) kernel keeps it.
///
/// ```
/// use strida::prelude::*;
///
/// let x = Tensor::new([12u32, 18, 35])?;
/// assert_eq!(x.map_elements(u32::is_power_of_two).to_vec::<bool>()?, [false; 3]);
/// let shifted = x.zip_elements(&Tensor::new(2u8)?, |x: u32, by: u8| x.rotate_left(by.into()));
/// assert_eq!(shifted.to_vec::<u32>()?, [48, 72, 140]);
/// # Ok::<(), strida::Error>(())
/// ```
impl Tensor {
    /// `function` of each element.
    pub fn map_elements<X: Element, R: Element>(
        &self,
        function: impl Fn(X) -> R + Send + Sync + 'static,
    ) -> Result<Tensor> {
        apply(&Closure::unary("map_elements", function), &[self])
    }

    /// `function` of each pair of elements. The operands broadcast together.
    pub fn zip_elements<X: Element, Y: Element, R: Element>(
        &self,
        other: &Tensor,
        function: impl Fn(X, Y) -> R + Send + Sync + 'static,
    ) -> Result<Tensor> {
        apply(&Closure::binary("zip_elements", function), &[self, other])
    }
}

fn apply(closure: &Closure, operands: &[&Tensor]) -> Result<Tensor> {
    let op = Op::Closure(closure);
    let run = || {
        let layout = elementwise_layout(op.name(), operands.iter().map(|tensor| &tensor.layout))?;
        let layout = layout.packed_alike(op.name(), layout.shape())?;
        let mut packed = Vec::new();
        for &tensor in operands {
            packed.push(match tensor.layout.same_arrangement(&layout) {
                true => Cow::Borrowed(tensor),
                false => {
                    Cow::Owned(Tensor::copy_of(op.name(), tensor.context(), Term::Tensor(tensor), layout.clone())?)
                }
            });
        }
        Tensor::apply(&op, &packed.iter().map(|tensor| &**tensor).collect::<Vec<_>>())
    };
    run().map_err(|error| error.with(operands.iter().map(|tensor| tensor.spec())))
}
