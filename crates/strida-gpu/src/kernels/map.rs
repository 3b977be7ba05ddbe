//! Kernels that work on each index by itself.
//!
//! A thread takes four indices, and loads for all of them before it computes, so that enough reads are in flight to fill
//! the memory's bandwidth. Neighbouring threads take neighbouring words.

use std::hash::Hash;

use strida_core::{PerAxis, Result};

use crate::job::Job;
use crate::shader::element::bits_type;
use crate::shader::{Arguments, Shader, Slot, THREADS, each};
use crate::space::{Operand, Space};
use crate::view::View;

/// The indices of a thread.
const TURN: usize = 4;
/// The multiplications of a matrix product that take as long as a costly program does at one index.
const POINT_COST: usize = 256;

/// What is done at one index.
pub(super) trait Point: Hash {
    /// Statements that read the bits of the inputs, `x0`, `x1` and so on, and set those of the outputs, `out.y0` and so
    /// on. To write nothing, they `return out`.
    fn statements(&self, slots: &[Slot]) -> String;
}

/// The operands of a [`Point`], which are numbered in this order.
#[derive(Default)]
pub(super) struct Operands<'a> {
    pub(super) inputs: &'a [View],
    /// What the point loads from or stores to by itself.
    pub(super) tables: &'a [Operand],
    pub(super) outputs: &'a [View],
}

/// Applies `point` at every index of the outputs, in the order of the first.
pub(super) fn run(job: &mut Job<'_>, point: &impl Point, operands: Operands<'_>, arguments: &Arguments) -> Result<()> {
    let lead = &operands.outputs[0];
    over(job, point, &lead.shape, lead.axis_order(), operands, arguments)
}

/// Applies `point` at every index of `shape`, whose axes are taken in `order`, outermost first.
pub(super) fn over(
    job: &mut Job<'_>,
    point: &impl Point,
    shape: &[usize],
    order: PerAxis<usize>,
    Operands { inputs, tables, outputs }: Operands<'_>,
    arguments: &Arguments,
) -> Result<()> {
    if shape.contains(&0) {
        return Ok(());
    }
    let operands = inputs.iter().map(View::read).chain(tables.iter().cloned()).chain(outputs.iter().map(View::written));
    let shader = Map { point, inputs: inputs.len(), outputs: outputs.len() };
    job.windows(Space::new(shape, [order], operands), 0..1, job.abilities().patience / POINT_COST)
        .iter()
        .try_for_each(|window| job.launch(&shader, window, arguments, window.len(0).div_ceil(TURN * THREADS)))
}

#[derive(Hash)]
struct Map<'a, P> {
    point: &'a P,
    inputs: usize,
    outputs: usize,
}

/// The elements of `slot` in a word, or one.
fn per_word(slot: &Slot) -> usize {
    (4 / slot.dtype.size()).max(1)
}

impl<P: Point> Shader for Map<'_, P> {
    fn source(&self, slots: &[Slot]) -> String {
        let (inputs, first_output) = (0..self.inputs, slots.len() - self.outputs);
        let outputs = || slots[first_output..].iter().enumerate();
        let fields = each(outputs(), |(y, slot)| format!("y{y}: {},", bits_type(slot.dtype)));
        let parameters = each(inputs.clone(), |x| format!("x{x}: {},", bits_type(slots[x].dtype)));
        let statements = self.point.statements(slots);

        let run = outputs().map(|(_, slot)| per_word(slot)).max().unwrap_or(1);
        let offsets = each(0..TURN, |j| format!("{}u,", j / run * run * THREADS + j % run));
        let loads = each(inputs.clone(), |x| each(0..TURN, |j| format!("let x{x}_{j} = load_{x}(at[{x}][{j}]);")));
        let points = each(0..TURN, |j| {
            let arguments = each(inputs.clone(), |x| format!("x{x}_{j},"));
            // A point with no outputs acts by itself, and must not do so twice.
            let guard = if self.outputs == 0 { format!("if index[{j}] < count(0u)") } else { String::new() };
            format!("var r{j}: Results; {guard} {{ r{j} = point({arguments}); }}")
        });
        let stores = each(outputs(), |(y, slot)| {
            each((0..TURN).step_by(per_word(slot)), |j| store(first_output + y, y, j..j + per_word(slot)))
        });
        format!(
            "struct Results {{ is_written: bool, {fields} }}

            fn point({parameters}) -> Results {{
                var out: Results;
                {statements}
                out.is_written = true;
                return out;
            }}

            fn run(workgroup: u32, thread: u32) {{
                let index = workgroup * {TURN}u * THREADS + thread * {run}u + vec4({offsets});
                if index.x >= count(0u) {{ return; }}
                // Past the end, a thread repeats its own first index, so that no load is behind a branch.
                let at = locate4(0u, select(index.xxxx, index, index < vec4(count(0u))), first());
                {loads}
                {points}
                {stores}
            }}\n"
        )
    }
}

/// Stores result `y` of the `turns` in operand `k`: as one word, if they are several and fill it.
fn store(k: usize, y: usize, turns: std::ops::Range<usize>) -> String {
    let (first, count) = (turns.start, turns.len());
    let singly = each(turns.clone(), |j| format!("if r{j}.is_written {{ store_{k}(at[{k}][{j}], r{j}.y{y}); }}"));
    if count == 1 {
        return singly;
    }
    let adjacent =
        each(turns.clone(), |j| format!("& r{j}.is_written & (at[{k}][{j}] == at[{k}][{first}] + {}u)", j - first));
    let word = each(turns, |j| format!("| (r{j}.y{y} << {}u)", (j - first) * 32 / count));
    format!(
        "if (at[{k}][{first}] % {count}u == 0u) {adjacent} {{
            atomicStore(&data_{k}[at[{k}][{first}] / {count}u], 0u {word});
        }} else {{ {singly} }}"
    )
}
