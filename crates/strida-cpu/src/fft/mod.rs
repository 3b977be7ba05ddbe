//! Fourier transforms, as one pass over the array for each axis.
//!
//! The first pass reads the operand, and the others work in place, so padding is never stored: a pass covers only the
//! part of a later axis that has values. The last pass scales. A real result is too small for the complex passes before
//! it, which use scratch instead.

mod pass;

use strida_core::op::fft::{Along, Direction, Fft, Signal};
use strida_core::{DType, Kind, PerAxis, Result, Spec};
use strida_fft::{Form, Transform};
use strida_simd::CACHE_LINE;

use self::pass::{Pass, Request};
use crate::task::{Address, Job, Task};

struct Passes {
    passes: Vec<Pass>,
    /// The size of the array between passes, at the start of the scratch, if the output cannot be that array.
    between_bytes: Option<usize>,
}

pub(crate) fn plan(op: &Fft, input: Spec<'_>, output: Spec<'_>, threads: usize) -> Result<Box<dyn Task>> {
    let name = Fft::name_of(op.signal, op.direction);
    // The innermost axis goes first, since dense lines gain most from not being transformed in place.
    let mut order = op.axes.clone();
    let halved = (op.signal != Signal::General).then(|| order.pop()).flatten();
    order.sort_by_key(|along| (along.len == 1, output.layout.strides()[along.axis]));
    if let Some(along) = halved {
        order.insert(if op.signal == Signal::Real { 0 } else { order.len() }, along);
    }

    let mut shape = PerAxis::from_slice(input.layout.shape());
    for &Along { axis, len } in &order {
        let is_half = op.signal == Signal::Hermitian && halved.is_some_and(|halved| halved.axis == axis);
        shape[axis] = shape[axis].min(if is_half { len / 2 + 1 } else { len });
    }
    let (mut between, mut between_bytes) = (output.layout.clone(), None);
    if let (Signal::Hermitian, [_, .., last]) = (op.signal, &order[..]) {
        let mut between_shape = PerAxis::from_slice(output.layout.shape());
        between_shape[last.axis] = shape[last.axis];
        between = output.layout.packed_alike(name, &between_shape)?;
        between_bytes = Some((between.len() * input.dtype.size()).next_multiple_of(CACHE_LINE));
    }

    let mut passes = Vec::new();
    for (index, &Along { axis, len }) in order.iter().enumerate() {
        let (is_first, is_last) = (index == 0, index + 1 == order.len());
        let form = match op.signal {
            Signal::General if is_first && input.dtype.kind() == Kind::Float => Form::RealToWhole,
            Signal::Real if is_first => Form::RealToHalf,
            Signal::Hermitian if is_last => Form::HalfToReal,
            _ => Form::Complex,
        };
        let (inverse, double) = (op.direction == Direction::Inverse, input.dtype.real() == DType::F64);
        let sides = [if is_first { input.layout } else { &between }, if is_last { output.layout } else { &between }];
        let (transform, scale) = (Transform { len, form, inverse, double }, if is_last { op.scale() } else { 1.0 });
        let in_place = !is_first && form == Form::Complex;
        passes.push(Pass::new(Request { name, transform, scale, shape: &shape, axis, sides, in_place }, threads)?);
        shape[axis] = output.layout.shape()[axis];
    }
    Ok(Box::new(Passes { passes, between_bytes }))
}

impl Task for Passes {
    fn scratch_bytes(&self) -> usize {
        let largest = self.passes.iter().map(Pass::scratch_bytes).max().unwrap_or(0);
        largest.saturating_add(self.between_bytes.unwrap_or(0))
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let between = if self.between_bytes.is_some() { scratch } else { outputs[0] };
        let scratch = Address::new(scratch.get().wrapping_add(self.between_bytes.unwrap_or(0)));
        for (index, pass) in self.passes.iter().enumerate() {
            let from = if index == 0 { inputs[0] } else { between };
            let to = if index + 1 == self.passes.len() { outputs[0] } else { between };
            // SAFETY: a pass reads the operand or what the one before wrote, through the layouts planned for.
            unsafe { pass.run(pool, from, to, scratch)? };
        }
        Ok(())
    }
}
