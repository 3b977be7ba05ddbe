//! Matrix products and contractions.
//!
//! Axes are sorted into batch, rows, columns and depth, and each group may have any number of them, with any strides. So
//! no operand is copied into order, and a convolution is a contraction with a view of its windows.

mod cooperative;
mod tiled;

use std::slice::from_ref;

use strida_core::op::{BinaryOp, Contract, ElementOp, Reduction};
use strida_core::{Constant, DType, Kind, PerAxis, Result};

use self::tiled::Tiled;
use super::fused::copy;
use super::map::{self, Operands, Point};
use super::{pieces, reduce};
use crate::job::Job;
use crate::shader::element::{bits_type, decode, encode, value_type};
use crate::shader::{MAX_TURNS, Shader, Slot, each, program};
use crate::space::Space;
use crate::view::View;

const BATCH: usize = 0;
const ROWS: usize = 1;
const COLUMNS: usize = 2;
const PIECES: usize = 3;
const DEPTH: usize = 4;

/// The fewest rows, and columns, for which a tile that is mostly idle beats reading the other operand once for each.
const TILED_FROM: usize = 8;
/// The workgroups that keep a large GPU busy. With fewer, tiles are made smaller, and then the depth is cut.
const BUSY: usize = 128;
/// The least depth of a piece that is cut for the sake of more workgroups.
const LEAST_PIECE: usize = 256;
/// What the depth of a piece is a multiple of, so that it is whole steps of any kernel.
const STEP: usize = 16;
/// How many times slower than `f32` a GPU may multiply numbers of 64 bits.
const WIDE_COST: usize = 16;

pub(super) fn matmul(job: &mut Job<'_>, a: &View, b: &View, output: &View) -> Result<bool> {
    let [a_rank, b_rank, rank] = [a, b, output].map(|view| view.shape.len());
    let (has_rows, has_columns) = (a_rank > 1, b_rank > 1);
    let batch = rank - usize::from(has_rows) - usize::from(has_columns);
    let shape = [&output.shape[..], &a.shape[a_rank - 1..]].concat();
    let batched = |axis: usize, rank: usize| (axis + rank).checked_sub(batch + 2).filter(|_| rank > 2);
    let a = a.arranged(&shape, |axis| match axis {
        _ if axis < batch => batched(axis, a_rank),
        _ if axis == rank => Some(a_rank - 1),
        _ => (has_rows && axis == batch).then(|| a_rank - 2),
    });
    let b = b.arranged(&shape, |axis| match axis {
        _ if axis < batch => batched(axis, b_rank),
        _ if axis == rank => Some(b_rank.saturating_sub(2)),
        _ => (has_columns && axis == rank - 1).then(|| b_rank - 1),
    });
    multiply(job, a, b, output)
}

pub(super) fn contract(job: &mut Job<'_>, contract: Contract<'_>, a: &View, b: &View, output: &View) -> Result<bool> {
    let summed = contract.operands[0].iter().filter(|label| !contract.result.contains(label));
    let axes: Vec<_> = contract.result.iter().chain(summed).map(|&label| contract.axes(label)).collect();
    let len =
        |axes: &[Option<usize>; 2]| axes[0].map_or_else(|| b.shape[axes[1].expect("one has it")], |axis| a.shape[axis]);
    let shape: PerAxis<usize> = axes.iter().map(len).collect();
    multiply(job, a.arranged(&shape, |axis| axes[axis][0]), b.arranged(&shape, |axis| axes[axis][1]), output)
}

/// `a` and `b` have the axes of `output`, followed by those that are summed.
fn multiply(job: &mut Job<'_>, a: View, b: View, output: &View) -> Result<bool> {
    let (dtype, rank) = (a.dtype, output.shape.len());
    if !job.abilities().computes(dtype) {
        return Ok(false);
    }
    if a.len() == 0 {
        return copy(job, &View::constant(Constant::new("matmul", 0.into(), dtype)?), output).map(|()| true);
    }
    let c = output.arranged(&a.shape, |axis| (axis < rank).then_some(axis));
    let mut groups: [PerAxis<usize>; 5] = Default::default();
    for axis in output.axis_order() {
        // A batch along which one operand repeats is more rows or columns of the other.
        let group = if b.strides[axis] == 0 {
            ROWS
        } else if a.strides[axis] == 0 {
            COLUMNS
        } else {
            BATCH
        };
        groups[group].push(axis);
    }
    groups[DEPTH] = larger(&a, &b).axis_order().into_iter().filter(|&axis| axis >= rank).collect();
    job.rehearse(("product", dtype), |job| rehearse(job, dtype))?;
    run(job, Space::new(&c.shape, groups, [a.read(), b.read(), c.written()])).map(|()| true)
}

fn larger<'a>(a: &'a View, b: &'a View) -> &'a View {
    if a.unbroadcast().len() >= b.unbroadcast().len() { a } else { b }
}

/// Plans a product of each kind of shape, on operands that repeat one element.
fn rehearse(job: &mut Job<'_>, dtype: DType) -> Result<()> {
    for shape in [[1, 1, 1], [1, 1, 1 << 16], [32, 32, 1], [32, 32, 1 << 12], [2048, 2048, 1]] {
        let [a, b, c] = [(); 3].map(|()| job.scratch(dtype, &shape, &[]));
        let groups = [&[][..], &[0], &[1], &[], &[2]].map(PerAxis::from_slice);
        run(job, Space::new(&shape, groups, [a?.read(), b?.read(), c?.written()]))?;
    }
    Ok(())
}

fn run(job: &mut Job<'_>, mut space: Space) -> Result<()> {
    let (dtype, abilities) = (space.operands[0].view.dtype, job.abilities());
    let [rows, columns] = [ROWS, COLUMNS].map(|group| space.len(group));
    if rows.min(columns) < TILED_FROM || rows.max(columns) <= 2 * TILED_FROM || !abilities.has_tiles {
        return fold(job, &space);
    }
    // Neighbouring threads store neighbouring columns.
    if space.least_step(2, ROWS) < space.least_step(2, COLUMNS) {
        space.groups.swap(ROWS, COLUMNS);
        space.operands.swap(0, 1);
    }
    if dtype.kind() == Kind::Complex {
        space = in_parts(job, space)?;
    }
    let is_large = |side: usize| rows.min(columns) > side / 2 && tiles(&space, side) >= BUSY;
    if let Some(matrices) = abilities.cooperative.filter(|_| dtype == DType::F16)
        && cooperative::run(job, matrices, &space)?
    {
        return Ok(());
    }
    let tiled = if dtype.real().size() <= 4 && is_large(Tiled::LARGE.side) { Tiled::LARGE } else { Tiled::SMALL };
    in_tiles(job, &tiled, tiled.side, space)
}

/// A reduction of the elementwise product, for matrices too thin or too small for tiles.
fn fold(job: &mut Job<'_>, space: &Space) -> Result<()> {
    let [a, b, c] = [0, 1, 2].map(|operand| space.operands[operand].view.clone());
    let program = program::build([a.dtype; 2], |program, inputs| {
        let widened = ElementOp::Cast(a.dtype.compute());
        let factors = [program.apply(widened, &inputs[..1])?, program.apply(widened, &inputs[1..])?];
        program.apply(ElementOp::Binary(BinaryOp::Multiply), &factors)
    });
    let is_summed = |axis| space.groups[DEPTH].contains(&axis);
    reduce::over(job, Reduction::Sum, &program, &[a.clone(), b.clone()], larger(&a, &b), &is_summed, &c)
}

fn tiles(space: &Space, side: usize) -> usize {
    space.len(BATCH) * space.len(ROWS).div_ceil(side) * space.len(COLUMNS).div_ceil(side)
}

/// Launches a kernel whose workgroups each compute a square of `side` rows and columns, over one piece of the depth.
fn in_tiles(job: &mut Job<'_>, shader: &impl Shader, side: usize, space: Space) -> Result<()> {
    let count = |section: &Space| {
        // Each step locates two depths in each operand.
        let (depth, most) = (section.len(DEPTH), STEP * MAX_TURNS / (4 + 4 * section.merged(DEPTH).len()));
        (BUSY / tiles(section, side)).min(depth / LEAST_PIECE).max(depth.div_ceil(most))
    };
    let partial = space.operands[2].view.dtype.compute();
    let patience = job.abilities().patience / if partial.size() > 4 { WIDE_COST } else { 1 };
    let (sections, partials) = pieces::split(job, space, &[partial], patience / (side * side), count)?;
    for section in sections {
        // A tile takes as long however little of it is used. The pieces share the depth, and add no work.
        let waste = tiles(&section, side) * side * side / section.points(BATCH..PIECES);
        let points = (patience / waste).saturating_mul(section.len(PIECES));
        for window in job.windows(section, BATCH..PIECES, points) {
            let is_deep = |operand, lines| window.least_step(operand, DEPTH) < window.least_step(operand, lines);
            let arguments = [
                ("span", window.len(DEPTH).div_ceil(window.len(PIECES)).next_multiple_of(STEP)),
                ("left_is_deep", is_deep(0, ROWS).into()),
                ("right_is_deep", is_deep(1, COLUMNS).into()),
            ];
            job.launch(shader, &window, &arguments, tiles(&window, side) * window.len(PIECES))?;
        }
    }
    partials.map_or(Ok(()), |partials| reduce::finish(job, Reduction::Sum, partials))
}

/// The real product that a complex one is. The real parts of `a` meet `b`, and its imaginary parts meet `i * b`.
fn in_parts(job: &mut Job<'_>, space: Space) -> Result<Space> {
    let [a, b, c] = [0, 1, 2].map(|operand| &space.operands[operand].view);
    let (once, turn_axis) = (b.unbroadcast(), b.shape.len());
    let mut order: Vec<_> = once.axis_order().into_iter().filter(|&axis| once.strides[axis] != 0).collect();
    order.push(turn_axis);
    let pair = once.clone().with_axis(2, 0);
    let turned = job.scratch(b.dtype, &pair.shape, &order)?;
    let inputs = [pair, View::counter(&[2], 0..1)];
    map::run(job, &Turn, Operands { inputs: &inputs, outputs: from_ref(&turned), tables: &[] }, &[])?;

    let operands =
        [a.parts().with_axis(1, 0).read(), turned.parts().read(), c.clone().with_axis(1, 0).parts().written()];
    let mut groups = space.groups.clone();
    groups[DEPTH].push(turn_axis);
    groups[COLUMNS].push(turn_axis + 1);
    Ok(Space::new(&[&space.shape[..], &[2, 2]].concat(), groups, operands))
}

/// A complex number times `i` to the power of zero or one.
#[derive(Hash)]
struct Turn;

impl Point for Turn {
    fn statements(&self, slots: &[Slot]) -> String {
        let (dtype, part) = (slots[0].dtype, value_type(slots[0].dtype.real()));
        let turned = encode(dtype, &format!("vec2(negative_{part}(z.y), z.x)"));
        format!("let z = {}; out.y0 = select(x0, {turned}, x1.x != 0u);", decode(dtype, "x0"))
    }
}

/// What both kernels start with: tiles of `side`, and the functions `fetch_0` and `fetch_1`, which load the bits that one
/// thread feeds to the workgroup in a step.
fn prelude(side: usize, dtype: DType) -> String {
    let bits = bits_type(dtype);
    let fetches = each(0..2, |k| {
        format!(
            "fn fetch_{k}(feed: Feed, start: u32, end: u32) -> array<{bits}, 4> {{
                let at = feed.lines[{k}] + locate(DEPTH, min(start + feed.depth, end - 1u), At())[{k}];
                return array(load_{k}(at.x), load_{k}(at.y), load_{k}(at.z), load_{k}(at.w));
            }}\n"
        )
    });
    let values = each(0..4, |line| format!("{},", decode(dtype, &format!("bits[{line}]"))));
    let value = value_type(dtype);
    format!(
        "const SIDE = {side}u;
        alias Quad = vec4<{value}>;
        {fetches}
        fn quad(bits: array<{bits}, 4>, is_inside: bool) -> Quad {{ return select(Quad(), Quad({values}), is_inside); }}\n"
    ) + include_str!("../../wgsl/kernels/product.wgsl")
}
