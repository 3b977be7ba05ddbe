//! Updates by index, any number of which may land on one element.
//!
//! Every index is checked before anything is written. To set, the points first claim their elements by their numbers, and
//! only the last writes. To combine, they use atomic operations, in whatever order they run.

use strida_core::op::{BinaryOp, Bounds, Combine, ElementOp, Scatter};
use strida_core::{DType, Kind, PerAxis, Result};

use super::{Finder, parts};
use crate::job::Job;
use crate::kernels::fused::{copy, has_room};
use crate::kernels::lanes;
use crate::kernels::map::{self, Operands, Point};
use crate::shader::{Slot, element};
use crate::space::{Operand, Role};
use crate::view::View;

/// The elements that are claimed at a time, unless there are more points. Each takes a word of working memory.
const CLAIMS: usize = 4 << 20;

pub(in crate::kernels) fn scatter(
    job: &mut Job<'_>,
    scatter: Scatter<'_>,
    inputs: &[View],
    output: &View,
) -> Result<bool> {
    let (Scatter { addressing, combine, unique }, [data, updates, indices @ ..]) = (scatter, inputs) else {
        unreachable!("the rule has counted them")
    };
    let (shape, dtype, abilities) = (&addressing.shape, data.dtype, job.abilities());
    let op = match combine {
        Combine::Set => None,
        Combine::Add => Some(BinaryOp::Add),
        Combine::Multiply => Some(BinaryOp::Multiply),
        Combine::Max => Some(BinaryOp::Maximum),
        Combine::Min => Some(BinaryOp::Minimum),
    };
    // Points that differ only along axes that they walk have different elements.
    let may_collide = !unique && (0..shape.len()).any(|axis| may_repeat(scatter, indices, axis));
    let is_in_parts =
        may_collide && dtype.kind() == Kind::Complex && combine == Combine::Add && updates.block().is_some();
    let size = if is_in_parts { dtype.real().size() } else { dtype.size() };
    let has_kernel = match op {
        None => !may_collide || u32::try_from(shape.iter().product::<usize>()).is_ok(),
        Some(op) => {
            element::has_kernel(ElementOp::Binary(op), dtype, abilities)
                && (!may_collide || size <= 4 || (size == 8 && abilities.atomic64))
        }
    };
    if !has_kernel || !has_room(abilities, &Finder::inputs(addressing, data, indices, 0), 4) {
        return Ok(false);
    }
    if is_in_parts {
        let mut addressing = addressing.clone();
        addressing.shape.push(2);
        addressing.walks.push(Some(data.shape.len()));
        let indices = indices.iter().map(|index| index.clone().with_axis(1, 0));
        let inputs: Vec<_> = [data.parts(), updates.parts()].into_iter().chain(indices).collect();
        return self::scatter(job, Scatter { addressing: &addressing, ..scatter }, &inputs, &output.parts());
    }

    if !data.coincides(output) {
        copy(job, data, output)?;
    }
    let (finder, order) = (Finder::new(addressing), order(scatter, output));
    let launch = |job: &mut Job<'_>, pass, shape: &[usize], inputs: &[View], tables: &[Operand], extent| {
        let operands = Operands { inputs, tables, outputs: &[] };
        map::over(job, &Update { finder, pass }, shape, order.clone(), operands, &[("extent", extent)])
    };
    if addressing.bounds == Bounds::Check && !shape.contains(&0) {
        let varies = |axis: usize| indices.iter().any(|index| index.broadcast_to(shape).strides[axis] != 0);
        let distinct: PerAxis<usize> =
            (0..shape.len()).map(|axis| if varies(axis) { shape[axis] } else { 1 }).collect();
        let mut inputs = Finder::inputs(addressing, output, indices, 0);
        inputs[0] = View::of(0i64);
        launch(job, Pass::Check, &distinct, &inputs, &[], 0)?;
    }
    let (mut most, mut claims) = (abilities.window / size.max(4), None);
    if op.is_none() && may_collide {
        most = most.min(CLAIMS.max(shape.iter().product())).min(output.span().len());
        claims = Some(job.scratch(DType::U32, &[most], &[0])?);
    }
    for part in parts(output, most) {
        let mut inputs = Finder::inputs(addressing, output, indices, part.start);
        let table = |role| output.table(part.clone(), role);
        match &claims {
            Some(claims) => {
                let claims = |role| claims.table(0..part.len(), role);
                inputs.push(View::counter(shape, order.iter().copied()));
                launch(job, Pass::Clear, shape, &inputs, &[claims(Role::Atomic)], part.len())?;
                launch(job, Pass::Claim, shape, &inputs, &[claims(Role::Atomic)], part.len())?;
                inputs.push(updates.clone());
                launch(job, Pass::SetClaimed, shape, &inputs, &[table(Role::Write), claims(Role::Read)], part.len())?;
            }
            None => {
                inputs.push(updates.clone());
                let (pass, role) = match op.filter(|_| may_collide) {
                    Some(op) => (Pass::Contend(op), Role::Atomic),
                    None => (Pass::Alone(op), Role::Write),
                };
                launch(job, pass, shape, &inputs, &[table(role)], part.len())?;
            }
        }
    }
    Ok(true)
}

/// Whether two points that differ along `axis` of the space might share an element.
fn may_repeat(Scatter { addressing, .. }: Scatter<'_>, indices: &[View], axis: usize) -> bool {
    let Some(walked) = addressing.walks[axis] else { return true };
    let index = addressing.indexed.iter().position(|&indexed| indexed == walked);
    index.is_some_and(|index| indices[index].broadcast_to(&addressing.shape).strides[axis] != 0)
}

/// The axes of the space, outermost first. Those that walk nothing keep their order, and come before those that do.
fn order(Scatter { addressing, .. }: Scatter<'_>, data: &View) -> PerAxis<usize> {
    let (mut order, of_data): (PerAxis<usize>, _) = ((0..addressing.shape.len()).collect(), data.axis_order());
    order.sort_by_key(|&axis| of_data.iter().position(|&own| Some(own) == addressing.walks[axis]));
    order
}

#[derive(Clone, Copy, Hash)]
enum Pass {
    Check,
    /// Zeroes the claims on the elements that are landed on, which may be few.
    Clear,
    Claim,
    SetClaimed,
    /// Sets or combines an element that no other point lands on.
    Alone(Option<BinaryOp>),
    Contend(BinaryOp),
}

#[derive(Hash)]
struct Update {
    finder: Finder,
    pass: Pass,
}

impl Point for Update {
    fn statements(&self, slots: &[Slot]) -> String {
        let Update { finder, pass } = *self;
        // The point's number comes before its update, and each is there only if the pass needs it.
        let next = finder.next_input();
        let k = next + 1 + usize::from(matches!(pass, Pass::SetClaimed));
        let (at, update) = (format!("(first()[{k}] + place)"), format!("x{}", k - 1));
        let combined = |op, old: &str| element::apply(ElementOp::Binary(op), slots[k].dtype, &[old, &update]);
        let action = match pass {
            Pass::Check => return finder.statements(true, "return out;"),
            Pass::Clear => format!("atomicStore(&data_{k}[{at}], 0u);"),
            Pass::Claim => format!("atomicMax(&data_{k}[{at}], x{next}.x);"),
            Pass::SetClaimed => {
                format!("if load_{0}(first()[{0}] + place) == x{next}.x {{ store_{k}({at}, {update}); }}", k + 1)
            }
            Pass::Alone(None) => format!("store_{k}({at}, {update});"),
            Pass::Alone(Some(op)) => format!("let old = load_{k}({at}); store_{k}({at}, {});", combined(op, "old")),
            Pass::Contend(op) if slots[k].dtype.size() < 4 => {
                swap_within_word(k, slots[k].dtype, &at, &combined(op, "old"))
            }
            Pass::Contend(op) => contend(op, slots[k].dtype, &format!("&data_{k}[{at}]"), &update),
        };
        let guard = if finder.bounds == Bounds::Check { "if atomicLoad(&faults[0]) != 0u { return out; }" } else { "" };
        format!("{guard} {} {action}", finder.statements(false, "return out;"))
    }
}

/// Replaces the `old` bits of a narrow element by the `new`, and tries again if its word has changed meanwhile.
fn swap_within_word(k: usize, dtype: DType, at: &str, new: &str) -> String {
    let (size, mask) = (dtype.size(), (1u32 << (8 * dtype.size())) - 1);
    format!(
        "let cell = &data_{k}[{at} * {size}u / 4u];
        let shift = {at} * {size}u % 4u * 8u;
        var word = atomicLoad(cell);
        loop {{
            let old = (word >> shift) & {mask}u;
            let changed = word ^ ((old ^ {new}) << shift);
            if changed == word {{ break; }}
            let attempt = atomicCompareExchangeWeak(cell, word, changed);
            if attempt.exchanged {{ break; }}
            word = attempt.old_value;
        }}"
    )
}

/// Combines `update` into the element at `cell`, which is a whole atomic.
///
/// A point takes the element out, leaving the identity, and puts the combination back. If that displaces what another
/// has put there, it goes on with that. Unlike a retry, every exchange makes progress, however many points contend.
fn contend(op: BinaryOp, dtype: DType, cell: &str, update: &str) -> String {
    let [from_word, to_word] = if dtype.size() == 8 { ["encode_u64", "decode_u64"] } else { ["u32"; 2] };
    if op == BinaryOp::Add && dtype.kind() == Kind::Integer {
        return format!("atomicAdd({cell}, {to_word}({update}));");
    }
    let (identity, combined) =
        (lanes::identity_bits(op, dtype), element::apply(ElementOp::Binary(op), dtype, &["taken", "held"]));
    format!(
        "let nothing = {identity};
        var held = {update};
        while any(held != nothing) {{
            let taken = {from_word}(atomicExchange({cell}, {to_word}(nothing)));
            let whole = select({combined}, held, all(taken == nothing));
            held = {from_word}(atomicExchange({cell}, {to_word}(whole)));
        }}"
    )
}
