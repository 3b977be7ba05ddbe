//! Contractions. An operand's cotangent is the result's, contracted with the other operand.

use strida_core::op::{Contract, Op};
use strida_core::{PerAxis, Result};

use super::{Call, Part, Rule, conj, each, pull};
use crate::{Tensor, TensorResult};

/// The label of each axis of an operand. One that is broadcast has none.
type Labels = PerAxis<Option<u8>>;

pub(super) fn matmul(call: &Call<'_>) -> Result<Rule> {
    const ROW: u8 = u8::MAX;
    const COLUMN: u8 = ROW - 1;
    const INNER: u8 = ROW - 2;
    let (shapes, all) = ([0, 1].map(|place| call.operand(place).shape()), call.results[0].shape());
    let free: PerAxis<_> =
        [ROW, COLUMN].into_iter().zip(shapes).filter(|(_, shape)| shape.len() > 1).map(|(label, _)| label).collect();
    let batch = &all[..all.len() - free.len()];
    let labels = |shape: &[usize], matrix: [u8; 2]| -> Labels {
        let [own @ .., _, _] = shape else { return [Some(INNER)].into_iter().collect() };
        let aligned =
            own.iter().zip(batch.len() - own.len()..).map(|(&len, axis)| (len == batch[axis]).then_some(axis as u8));
        aligned.chain(matrix.map(Some)).collect()
    };
    let operands = [labels(shapes[0], [ROW, INNER]), labels(shapes[1], [INNER, COLUMN])];
    let result: PerAxis<_> = (0..batch.len() as u8).chain(free).collect();
    each(call, |operand| part(call, operand, &operands, &result)).map(Rule::Separate)
}

pub(super) fn contract(Contract { operands, result }: Contract<'_>, call: &Call<'_>) -> Result<Rule> {
    let operands = operands.map(|labels| labels.iter().copied().map(Some).collect());
    each(call, |operand| part(call, operand, &operands, result)).map(Rule::Separate)
}

/// The cotangent lies in memory as the operand does, so that what follows reads both in one order.
fn part(call: &Call<'_>, operand: usize, labels: &[Labels; 2], result: &[u8]) -> Result<Option<Part>> {
    let (other, theirs) = (call.keep(1 - operand)?, &labels[1 - operand]);
    let unlabelled = (0..).zip(theirs).filter(|(_, label)| label.is_none()).map(|(axis, _)| axis);
    let other = other.squeeze(unlabelled.collect::<PerAxis<_>>())?;
    let (layout, theirs): (_, PerAxis<_>) = (&call.operand(operand).layout, theirs.iter().flatten().copied().collect());
    let order = layout.axis_order();
    let own: PerAxis<_> = order.iter().filter_map(|&axis| labels[operand][axis]).collect();
    let (shape, places): (PerAxis<_>, PerAxis<_>) =
        order.iter().map(|&axis| (layout.shape()[axis], axis as isize)).unzip();
    let (axes, result): (PerAxis<_>, _) = ((0..shape.len() as isize).collect(), PerAxis::from_slice(result));
    pull(move |g| {
        let other = conj(&other)?;
        let (inputs, operands) =
            if operand == 0 { ([&g, &other], [&result[..], &theirs]) } else { ([&other, &g], [&theirs[..], &result]) };
        Tensor::apply(&Op::Contract(Contract { operands, result: &own }), &inputs)
            .reshape(&shape)
            .move_axes(&axes, &places)
    })
}
