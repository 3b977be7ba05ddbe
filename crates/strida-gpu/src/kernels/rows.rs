//! Softmax and the norms, in one launch. The lanes of a row pass over it a few times, which the caches absorb.

use strida_core::op::rows::Rows;
use strida_core::{DType, PerAxis, Result};

use super::lanes::Lanes;
use crate::device::Abilities;
use crate::job::Job;
use crate::shader::{self, Shader, Slot};
use crate::space::Space;
use crate::view::View;

/// The most rounds in a pass over a row. A longer row is better shared between workgroups, as the definition does.
const MAX_ROUNDS: usize = 256;

/// The rows and the axis along them, over the operand, its weight and bias, and the results; if the kernel takes them.
pub(super) fn space(abilities: &Abilities, op: Rows, inputs: &[View], outputs: &[View]) -> Option<(Space, Lanes)> {
    let (x, axis) = (&inputs[0], op.axis());
    if x.dtype.compute() != DType::F32 || matches!(op, Rows::Rotate { .. }) {
        return None;
    }
    let mut given = inputs[1..].iter().map(|table| table.arranged(&x.shape, |other| (other == axis).then_some(0)));
    let tables = [(op.tables()[0], 1f32), (op.tables()[1], -0f32)]
        .map(|(is_given, neutral)| is_given.then(|| given.next()).flatten().unwrap_or_else(|| View::of(neutral)));
    let operands = [x].into_iter().chain(&tables).map(View::read).chain(outputs.iter().map(View::written));

    let mut others = x.axis_order();
    let is_across = x.innermost().is_some_and(|innermost| innermost != axis);
    others.retain(|other| *other != axis);
    let space = Space::new(&x.shape, [others, PerAxis::from_slice(&[axis])], operands);
    let lanes = Lanes::new(space.len(0), space.len(1), is_across);
    let fits = space.fits(1..2, abilities.window / 2) || space.fits(0..2, abilities.window);
    (fits && space.len(1) <= MAX_ROUNDS * lanes.round()).then_some((space, lanes))
}

pub(super) fn run(job: &mut Job<'_>, op: Rows, inputs: &[View], outputs: &[View]) -> Result<bool> {
    let Some((space, lanes)) = space(job.abilities(), op, inputs, outputs) else { return Ok(false) };
    let (function, epsilon) = match op {
        Rows::LayerNorm { epsilon, .. } => ("layer_norm", epsilon.0),
        Rows::RmsNorm { epsilon, .. } => ("rms_norm", epsilon.0),
        Rows::Softmax { .. } => ("softmax", 0.0),
        Rows::LogSoftmax { .. } => ("log_softmax", 0.0),
        Rows::LogSumExp { .. } => ("log_sum_exp", 0.0),
        Rows::Rotate { .. } => unreachable!("it has no space"),
    };
    let [count, is_across] = lanes.arguments();
    let arguments = [count, is_across, ("epsilon", (epsilon as f32).to_bits() as usize)];
    for window in job.windows(space, 0..1, usize::MAX) {
        job.launch(&Row(function), &window, &arguments, lanes.workgroups(window.len(0)))?;
    }
    Ok(true)
}

/// The name of the function that is applied to each row.
#[derive(Hash)]
struct Row(&'static str);

impl Shader for Row {
    fn source(&self, slots: &[Slot]) -> String {
        let names = ["x", "weight", "bias", "y", "rest"];
        let lacking =
            if slots.len() < names.len() { "const REST = Y; fn set_rest(position: u32, value: f32) {}" } else { "" };
        let run = format!("fn run(workgroup: u32, thread: u32) {{ {}(row_of(workgroup, thread)); }}\n", self.0);
        shader::values(slots, &names) + lacking + &run + include_str!("../wgsl/kernels/rows.wgsl")
    }
}
