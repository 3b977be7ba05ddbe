//! Attention, which keeps a running softmax over tiles of keys and never stores the scores.
//!
//! One launch takes some thousands of keys. With more, each leaves its running sums for the next.

use strida_core::op::Attention;
use strida_core::{DType, PerAxis, Result};

use crate::device::Abilities;
use crate::job::Job;
use crate::shader::{self, MAX_TURNS, Shader, Slot, THREADS};
use crate::space::Space;
use crate::view::View;

const BATCH: usize = 0;
const QUERIES: usize = 1;
const KEYS: usize = 2;
const DEPTH: usize = 3;
const COLUMNS: usize = 4;

/// The queries and the keys in a tile, and the columns of the result that a workgroup computes.
const SIDE: usize = 64;
/// The fewest queries for which a tile, most of it idle, beats a workgroup for each query.
const TILED_FROM: usize = 8;
/// Has room for what is carried for an element: the largest score, the sum of the weights, and that of the weighted values.
const CARRIED: DType = DType::C128;

#[derive(Clone, Copy, Hash)]
enum Method {
    Tiles,
    Singly,
}

impl Method {
    fn of(space: &Space) -> Method {
        if space.len(QUERIES) >= TILED_FROM { Method::Tiles } else { Method::Singly }
    }

    /// The most keys in a launch, which keep the loops of a thread within [`MAX_TURNS`].
    fn span(self, space: &Space) -> usize {
        // A round turns for each depth and for each step of 16 of them, and then for its peak, weights and values.
        let depth = space.len(DEPTH);
        match self {
            Method::Tiles => MAX_TURNS / (depth.div_ceil(16) * 20 + 120) * SIDE,
            Method::Singly => MAX_TURNS / (depth + 90) * THREADS,
        }
    }
}

/// The batch axes and then one for each other group, over the queries, keys, values, mask and result; if the kernel takes them.
pub(super) fn space(abilities: &Abilities, inputs: &[View], output: &View) -> Option<Space> {
    let ([q, k, v], batch) = ([0, 1, 2].map(|input| &inputs[input]), output.shape.len() - 2);
    let mask = inputs.get(3).cloned().unwrap_or_else(|| View::of(true));
    let [keys, depth] = [k.shape[k.shape.len() - 2], k.shape[k.shape.len() - 1]];
    let shape = [&output.shape[..=batch], &[keys, depth, output.shape[batch + 1]]].concat();
    // The last two axes of an operand are those of two groups, and the others broadcast.
    let placed = |view: &View, groups: [usize; 2]| {
        let own = |axis: usize| match axis.checked_sub(batch) {
            None => Some(axis),
            Some(extra) => groups.iter().position(|&group| group == QUERIES + extra).map(|place| batch + place),
        };
        view.arranged(&shape, |axis| (own(axis)? + view.shape.len()).checked_sub(batch + 2))
    };
    let operands = [
        placed(q, [QUERIES, DEPTH]).read(),
        placed(k, [KEYS, DEPTH]).read(),
        placed(v, [KEYS, COLUMNS]).read(),
        placed(&mask, [QUERIES, KEYS]).read(),
        placed(output, [QUERIES, COLUMNS]).written(),
    ];
    let groups =
        [(0..batch).collect()].into_iter().chain((batch..shape.len()).map(|axis| PerAxis::from_slice(&[axis])));
    let space = Space::new(&shape, groups, operands);
    let takes =
        q.dtype.compute() == DType::F32 && abilities.computes(mask.dtype) && abilities.has_tiles && !shape.contains(&0);
    let (span, carried) = (Method::of(&space).span(&space), space.len(QUERIES).saturating_mul(space.len(COLUMNS)));
    let has_room = keys <= span || (span > 0 && carried <= abilities.window / CARRIED.size());
    (takes && has_room && space.fits(QUERIES..COLUMNS + 1, abilities.window)).then_some(space)
}

pub(super) fn run(job: &mut Job<'_>, attention: Attention, inputs: &[View], output: &View) -> Result<bool> {
    let Some(mut space) = space(job.abilities(), inputs, output) else { return Ok(false) };
    let (queries, keys, method) = (space.len(QUERIES), space.len(KEYS), Method::of(&space));
    let (span, shape) = (method.span(&space), space.operands[0].view.shape.clone());
    // The axes of the result. A single launch carries nothing.
    let axes: PerAxis<usize> = (0..shape.len() - 3).chain([shape.len() - 1]).filter(|_| keys > span).collect();
    space.operands.push(job.scratch(CARRIED, &shape, &axes)?.written());
    let scale = (attention.scale.0 as f32).to_bits() as usize;
    // The multiplications for one query in one launch. Each tile of columns computes the scores again.
    let cost = keys.min(span) * (space.len(DEPTH) + SIDE) * space.len(COLUMNS).div_ceil(SIDE);
    let affordable = (job.abilities().patience / cost).max(1);
    let most = affordable.next_multiple_of(SIDE);
    for first in (0..queries).step_by(most) {
        let count = most.min(queries - first);
        // Query `i` of these sees key `j` if `j + count <= i + horizon`.
        let horizon = if attention.causal { (keys + first + count).saturating_sub(queries) } else { keys + count };
        let part = space.clone().narrow(space.groups[QUERIES][0], first, count);
        let points = part.points(QUERIES..COLUMNS + 1).saturating_mul(affordable / count);
        for window in job.windows(part, BATCH..QUERIES, points) {
            let launch = |job: &mut Job<'_>, method: Method, start: usize| {
                let end = keys.min(start + span);
                let arguments = [("scale", scale), ("horizon", horizon), ("start", start), ("end", end)];
                let tiles = if let Method::Tiles = method { count.div_ceil(SIDE) } else { count };
                job.launch(&method, &window, &arguments, window.len(BATCH) * tiles * window.len(COLUMNS).div_ceil(SIDE))
            };
            let methods = |job: &mut Job<'_>| launch(job, Method::Tiles, 0).and(launch(job, Method::Singly, 0));
            job.rehearse(("attention", shader::slots(&window)), methods)?;
            (0..keys).step_by(span).try_for_each(|start| launch(job, method, start))?;
        }
    }
    Ok(true)
}

impl Shader for Method {
    fn source(&self, slots: &[Slot]) -> String {
        let bias = match slots[3].dtype {
            DType::Bool => "select(hidden(), 0.0, mask_at(position) != 0u)",
            _ => "f32(mask_at(position))",
        };
        let kernel = match self {
            Method::Tiles => include_str!("../wgsl/kernels/attention_tiles.wgsl"),
            Method::Singly => include_str!("../wgsl/kernels/attention_singly.wgsl"),
        };
        shader::values(slots, &["q", "k", "v", "mask", "y"])
            + &format!("const SIDE = {SIDE}u; fn bias_at(position: u32) -> f32 {{ return {bias}; }}\n")
            + include_str!("../wgsl/kernels/attention.wgsl")
            + kernel
    }
}
