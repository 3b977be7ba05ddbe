//! The kernels, each of which plans one family of operations as launches.

mod attention;
mod fused;
mod index;
mod lanes;
mod map;
mod movement;
mod pieces;
mod product;
mod quantized;
mod random;
mod reduce;
mod rows;
mod scan;

use strida_core::op::{Gather, Op, Pad};
use strida_core::{Constant, Result, Spec};

pub(crate) use self::fused::copy;
use crate::device::Abilities;
use crate::job::Job;
use crate::view::{Origin, View};

/// Adds the launches of `op` to `job`. If there is no kernel for it, adds none and gives false.
pub(crate) fn run(job: &mut Job<'_>, op: &Op<'_>, inputs: &[View], outputs: &[View]) -> Result<bool> {
    let output = &outputs[0];
    match *op {
        Op::Element(op) => fused::step(job, op, inputs, output).map(|()| true),
        Op::Fused(program) => fused::run(job, program, inputs, outputs).map(|()| true),
        Op::Reduce(reduce) => reduce::run(job, reduce, inputs, output),
        Op::Scan(scan) => scan::run(job, scan, &inputs[0], output),
        Op::Matmul => product::matmul(job, &inputs[0], &inputs[1], output),
        Op::Contract(contract) => product::contract(job, contract, &inputs[0], &inputs[1], output),
        Op::Gather(Gather(addressing)) => index::gather(job, addressing, inputs, output),
        Op::Scatter(scatter) => index::scatter(job, scatter, inputs, output),
        Op::Nonzero(_) => index::nonzero(job, &inputs[0], output),
        Op::Pad(Pad(paddings)) => movement::pad(job, paddings, &inputs[0], &inputs[1], output).map(|()| true),
        Op::Concat(concat) => movement::concat(job, concat.axis, inputs, output).map(|()| true),
        Op::Arange(arange) => movement::arange(job, arange, output),
        Op::Random(random) => random::run(job, random, inputs, output),
        Op::Rows(op) => rows::run(job, op, inputs, outputs),
        Op::Attention(attention) => attention::run(job, attention, inputs, output),
        Op::Quantized(op) => quantized::run(job, op, inputs, output),
        Op::Linalg(_) | Op::Fft(_) | Op::Order(_) => Ok(false),
        // These are never given to a backend that does not override them, except as a closure, which is refused.
        Op::Window(_) | Op::Product(_) | Op::Pack(_) | Op::Closure(_) => Ok(false),
    }
}

/// Whether a composite has a kernel. Convolution and pooling need none: they are a contraction or a reduction of a view.
pub(crate) fn overrides(abilities: &Abilities, op: &Op<'_>, inputs: &[Spec<'_>]) -> bool {
    // A kernel's choice depends on where the elements lie, and not on what holds them.
    let outline = |Spec { dtype, layout }: Spec<'_>| View::new(dtype, layout, Origin::Constant(Constant::of(0u8)));
    let fits = |fits: &dyn Fn(&[View], &[View]) -> bool| {
        op.infer(inputs, 0).is_ok_and(|result| {
            let output = outline(Spec { dtype: result.dtype, layout: &result.layout });
            let inputs: Vec<_> = inputs.iter().copied().map(outline).collect();
            output.len() > 0 && fits(&inputs, &vec![output; op.results()])
        })
    };
    match *op {
        Op::Rows(op) => fits(&|inputs, outputs| rows::space(abilities, op, inputs, outputs).is_some()),
        Op::Attention(_) => fits(&|inputs, outputs| attention::space(abilities, inputs, &outputs[0]).is_some()),
        _ => false,
    }
}
