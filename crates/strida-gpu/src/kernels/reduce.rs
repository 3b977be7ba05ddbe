//! Reductions of an elementwise program, which is computed on the way and never stored.
//!
//! A thread folds a few elements into each of four partial results, the lanes of a line combine theirs as a tree, and
//! pieces are combined by a second launch. The order depends on the shape and layout of what is reduced, and on the
//! leaves beneath it only if they reach over more than a window.

use std::slice::from_ref;

use strida_core::op::{BinaryOp, ElementOp, Program, Reduce, Reduction, UnaryOp};
use strida_core::{DType, PerAxis, Result};

use super::fused;
use super::lanes::{self, Lanes, TURN};
use super::pieces::{self, Partials};
use crate::job::Job;
use crate::shader::element::{self, bits_type};
use crate::shader::program::{self, Steps};
use crate::shader::{Shader, Slot, cast, each};
use crate::space::Space;
use crate::view::{Origin, View};

const KEPT: usize = 0;
const PIECES: usize = 1;
const FOLDED: usize = 2;

/// The most rounds in a piece. Each adds to the rounding error, and fewer make more partial results.
const ROUNDS: usize = 16;
/// The most rounds over partial results, with which two launches reduce anything that one can bind.
const LAST_ROUNDS: usize = 64;
/// The workgroups that keep a large GPU busy. A reduction that would have fewer takes shorter pieces.
const BUSY: usize = 2048;
/// The multiplications of a matrix product that take as long as loading an element and folding it.
const POINT_COST: usize = 8;

pub(super) fn run(job: &mut Job<'_>, reduce: Reduce<'_>, inputs: &[View], output: &View) -> Result<bool> {
    let Reduce { reduction, axes, keepdims, producer } = reduce;
    let subject = match producer.map(|program| (program, &program.results()[0])) {
        Some((program, (value, layout))) => View::new(program.dtype(*value), layout, Origin::Counter),
        None => inputs[0].clone(),
    };
    if !element::has_kernel(ElementOp::Binary(combiner(reduction)), subject.dtype, job.abilities()) {
        return Ok(false);
    }
    let kept_before = |axis: usize| (0..axis).filter(|&other| keepdims || !axes.contains(other)).count();
    let output = output.arranged(&subject.shape, |axis| (!axes.contains(axis)).then(|| kept_before(axis)));
    let is_folded = |axis| axes.contains(axis);

    let stored = match producer {
        Some(program) if fused::fits(job.abilities(), program, inputs, 1 + usize::from(reduction.is_positional())) => {
            return over(job, reduction, program, inputs, &subject, &is_folded, &output).map(|()| true);
        }
        Some(program) => {
            let stored = job.scratch_like(subject.dtype, &subject)?;
            fused::run(job, program, inputs, from_ref(&stored))?;
            stored
        }
        None => subject,
    };
    let program = program::conversion(stored.dtype, stored.dtype);
    over(job, reduction, &program, from_ref(&stored), &stored, &is_folded, &output).map(|()| true)
}

/// Reduces the result of `program` over the axes that are folded, going through them as `lead` lies.
///
/// The `output` has the axes of `lead`, and repeats along those. It may have a narrower dtype than the program's result.
pub(super) fn over(
    job: &mut Job<'_>,
    reduction: Reduction,
    program: &Program,
    inputs: &[View],
    lead: &View,
    is_folded: &dyn Fn(usize) -> bool,
    output: &View,
) -> Result<()> {
    let (shape, order) = (&lead.shape, lead.axis_order());
    let is_across = lead.innermost().is_some_and(|axis| !is_folded(axis));
    let (folded, kept): (PerAxis<_>, PerAxis<_>) = order.into_iter().partition(|&axis| is_folded(axis));
    let dtype = program.dtype(program.results()[0].0);
    let mut operands: Vec<_> = inputs.iter().map(View::read).collect();
    if reduction.is_positional() {
        operands.push(View::counter(shape, (0..shape.len()).filter(|&axis| is_folded(axis))).read());
        operands.push(job.scratch(dtype, shape, &kept)?.written());
    }
    operands.push(output.written());
    rehearse_finish(job, reduction, dtype, output.dtype)?;
    fold(job, reduction, program, Space::new(shape, [kept, PerAxis::new(), folded], operands), is_across, ROUNDS)
}

/// The operands of `space` are the program's inputs, any positions, the result's value, and any position of it.
fn fold(
    job: &mut Job<'_>,
    reduction: Reduction,
    program: &Program,
    space: Space,
    is_across: bool,
    most: usize,
) -> Result<()> {
    let lanes = Lanes::new(space.len(KEPT), space.len(FOLDED), is_across);
    let count = |section: &Space| match section.len(FOLDED).div_ceil(lanes.round()) {
        rounds if rounds <= most => 1,
        rounds => rounds.div_ceil((rounds.saturating_mul(lanes.workgroups(section.len(KEPT))) / BUSY).clamp(2, ROUNDS)),
    };
    let dtypes = [program.dtype(program.results()[0].0), DType::I64];
    let (dtypes, points) =
        (&dtypes[..1 + usize::from(reduction.is_positional())], job.abilities().patience / POINT_COST);
    let (sections, partials) = pieces::split(job, space, dtypes, points, count)?;
    for window in
        sections.into_iter().flat_map(|section| job.windows(section, KEPT..PIECES, points)).collect::<Vec<_>>()
    {
        let span = window.len(FOLDED).div_ceil(window.len(PIECES)).next_multiple_of(lanes.round());
        let ([count, is_across], workgroups) =
            (lanes.arguments(), lanes.workgroups(window.len(KEPT)) * window.len(PIECES));
        job.launch(
            &Fold { reduction, steps: Steps(program) },
            &window,
            &[count, is_across, ("span", span)],
            workgroups,
        )?;
    }
    partials.map_or(Ok(()), |partials| finish(job, reduction, partials))
}

/// Combines the pieces of each result.
pub(super) fn finish(
    job: &mut Job<'_>,
    reduction: Reduction,
    Partials { views, kept, outputs }: Partials,
) -> Result<()> {
    let View { dtype, ref shape, .. } = views[0];
    let groups = [kept, PerAxis::new(), PerAxis::from_slice(&[shape.len() - 1])];
    let space = Space::new(shape, groups, views.iter().map(View::read).chain(outputs.iter().map(View::written)));
    fold(job, reduction, &program::conversion(dtype, dtype), space, false, LAST_ROUNDS)
}

fn rehearse_finish(job: &Job<'_>, reduction: Reduction, dtype: DType, result: DType) -> Result<()> {
    job.rehearse(("finish", reduction, dtype, result), |job| {
        let mut singles =
            |dtypes: &[DType]| dtypes.iter().map(|&dtype| job.scratch(dtype, &[1], &[0])).collect::<Result<Vec<_>>>();
        let (views, outputs) = match reduction.is_positional() {
            true => (singles(&[dtype, result])?, singles(&[dtype, result])?),
            false => (singles(&[dtype])?, singles(&[result])?),
        };
        finish(job, reduction, Partials { views, kept: PerAxis::new(), outputs })
    })
}

fn combiner(reduction: Reduction) -> BinaryOp {
    match reduction {
        Reduction::Sum => BinaryOp::Add,
        Reduction::Prod => BinaryOp::Multiply,
        Reduction::Min | Reduction::ArgMin => BinaryOp::Minimum,
        Reduction::Max | Reduction::ArgMax => BinaryOp::Maximum,
    }
}

#[derive(Hash)]
struct Fold<'a> {
    reduction: Reduction,
    steps: Steps<'a>,
}

impl Shader for Fold<'_> {
    fn source(&self, slots: &[Slot]) -> String {
        let Fold { reduction, steps: steps @ Steps(program) } = *self;
        let (dtype, is_positional) = (program.dtype(program.results()[0].0), reduction.is_positional());
        // The first output follows the operands that are read, of which any positions are the last.
        let output = slots.len() - 1 - usize::from(is_positional);
        let (result, statements) = (steps.results().next().expect("there is one"), steps.statements(slots));
        let stored = cast::convert(dtype, slots[output].dtype, if is_positional { "total.value" } else { "total" });
        let mut store = format!("store_{output}(at[{output}], {stored});");
        let (partial, made) = if is_positional {
            store += &format!("store_{0}(at[{0}], total.position);", output + 1);
            (positional(reduction, dtype), format!("Partial({result}, x{})", output - 1))
        } else {
            let partial = "alias Partial = Bits;
                fn nothing() -> Partial { return identity(); }
                fn merge(a: Partial, b: Partial) -> Partial { return combine(a, b); }";
            (partial.to_owned(), result)
        };
        let monoid = lanes::monoid(combiner(reduction), dtype);
        let parameters = each(0..output, |x| format!("x{x}: {},", bits_type(slots[x].dtype)));
        let loads = each(0..output, |x| each(0..TURN, |j| format!("let x{x}_{j} = load_{x}(at[{x}][{j}]);")));
        let merges = each(0..TURN, |j| {
            let arguments = each(0..output, |x| format!("x{x}_{j},"));
            // Past the end, a lane repeats the last element, which only a sum or a product would notice.
            let element = match reduction {
                Reduction::Sum | Reduction::Prod => {
                    format!("select(nothing(), element({arguments}), index[{j}] < end)")
                }
                _ => format!("element({arguments})"),
            };
            format!("totals[{j}] = merge(totals[{j}], {element});")
        });
        format!(
            "{monoid}
            {partial}
            var<workgroup> partials: array<Partial, THREADS>;

            fn element({parameters}) -> Partial {{
                {statements}
                return {made};
            }}

            fn run(workgroup: u32, thread: u32) {{
                let per_piece = params.workgroups / count({PIECES}u);
                let piece = workgroup / per_piece;
                let line = line_of(workgroup % per_piece, thread);
                let lane = lane_of(thread);
                let base = locate({KEPT}u, min(line, count({KEPT}u) - 1u), first());
                let end = min((piece + 1u) * params.span, count({FOLDED}u));
                var totals = array(nothing(), nothing(), nothing(), nothing());
                for (var start = piece * params.span; start < end; start += {TURN}u * params.lanes) {{
                    let index = turn(start, lane);
                    let at = locate4({FOLDED}u, min(index, vec4(end - 1u)), base);
                    {loads}
                    {merges}
                }}
                var total = merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
                partials[thread] = total;
                for (var apart = params.lanes / 2u; apart > 0u; apart /= 2u) {{
                    workgroupBarrier();
                    if lane < apart {{
                        total = merge(total, partials[thread + apart * lane_step()]);
                        partials[thread] = total;
                    }}
                }}
                if lane == 0u && line < count({KEPT}u) {{
                    let at = locate({PIECES}u, piece, base);
                    {store}
                }}
            }}\n"
        )
    }
}

/// A value with its position. NaN beats every number, and of two that tie the earlier wins.
fn positional(reduction: Reduction, dtype: DType) -> String {
    let order = if reduction == Reduction::ArgMin { BinaryOp::Less } else { BinaryOp::Greater };
    let is_better = element::apply(ElementOp::Binary(order), dtype, &["a", "b"]);
    let [a_is_nan, b_is_nan] = ["a", "b"].map(|bits| element::apply(ElementOp::Unary(UnaryOp::IsNan), dtype, &[bits]));
    format!(
        "struct Partial {{ value: Bits, position: Wide }}
        fn nothing() -> Partial {{ return Partial(identity(), Wide(~0u)); }}
        fn beats(a: Bits, b: Bits) -> bool {{ return ({is_better} != 0u) | ({a_is_nan} > {b_is_nan}); }}
        fn merge(a: Partial, b: Partial) -> Partial {{
            let is_first = beats(a.value, b.value) | (!beats(b.value, a.value) & wide_less(a.position, b.position));
            return Partial(select(b.value, a.value, is_first), select(b.position, a.position, is_first));
        }}"
    )
}
