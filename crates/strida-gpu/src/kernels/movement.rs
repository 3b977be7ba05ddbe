//! Padding, joining and counting, which are elementwise passes over views.

use std::slice::from_ref;

use strida_core::op::{Arange, BinaryOp, ElementOp, Padding};
use strida_core::{DType, Result};

use super::fused::{self, copy};
use crate::job::Job;
use crate::shader::program;
use crate::view::View;

pub(super) fn concat(job: &mut Job<'_>, axis: usize, parts: &[View], output: &View) -> Result<()> {
    let mut start = 0;
    for part in parts.iter().filter(|part| part.len() > 0) {
        copy(job, part, &output.clone().narrow(axis, start, part.shape[axis]))?;
        start += part.shape[axis];
    }
    Ok(())
}

pub(super) fn pad(job: &mut Job<'_>, paddings: &[Padding], x: &View, value: &View, output: &View) -> Result<()> {
    let (mut from, mut to) = (x.clone(), output.clone());
    for (axis, padding) in paddings.iter().enumerate() {
        // Element `i` lands at `low + i * step`, if that is in the result.
        let (low, step) = (padding.low as i128, padding.interior as i128 + 1);
        let before = |bound: usize| ((bound as i128 - low + step - 1).div_euclid(step)).clamp(0, x.shape[axis] as i128);
        let (first, len) = (before(0), (before(output.shape[axis]) - before(0)) as usize);
        if len == 0 {
            return copy(job, value, output);
        }
        from = from.narrow(axis, first as usize, len);
        to = to.narrow(axis, (low + first * step) as usize, len);
        to.strides[axis] *= if len > 1 { step as isize } else { 1 };
    }
    if to.len() < output.len() {
        copy(job, value, output)?;
    }
    copy(job, &from, &to)
}

pub(super) fn arange(job: &mut Job<'_>, Arange { start, step, len, dtype }: Arange<'_>, output: &View) -> Result<bool> {
    let inputs = [View::counter(&[len], 0..1), View::constant(*step), View::constant(*start)];
    let program = program::build([DType::I64, step.dtype(), start.dtype()], |program, inputs| {
        let index = program.apply(ElementOp::Cast(step.dtype()), &inputs[..1])?;
        let distance = program.apply(ElementOp::Binary(BinaryOp::Multiply), &[index, inputs[1]])?;
        let value = program.apply(ElementOp::Binary(BinaryOp::Add), &[distance, inputs[2]])?;
        program.apply(ElementOp::Cast(dtype), &[value])
    });
    if !fused::fits(job.abilities(), &program, &inputs, 1) {
        return Ok(false);
    }
    fused::run(job, &program, &inputs, from_ref(output)).map(|()| true)
}
