//! The product of `f16` tiles on an adapter's matrix hardware, summed in `f32`.
//!
//! A tile is 8 × 8 of the hardware's matrices, and is divided into parts, one for each subgroup. The operands pass
//! through workgroup memory, so they may have any strides, and so do the sums on their way out.
//!
//! The sums are stored as `f32`. Half a word would take atomic operations, and the SPIR-V that `wgpu` writes for those
//! is invalid beside cooperative matrices: it does not declare their scope.

use strida_core::{DType, Result};

use super::{BATCH, PIECES, STEP, copy, in_tiles};
use crate::device::Cooperative;
use crate::job::Job;
use crate::shader::{Shader, Slot, THREADS, each};
use crate::space::Space;
use crate::view::{View, packed_strides};

/// The matrices along a side of a tile.
const MATRICES: usize = 8;
/// The matrices down a part, of which there are two down a tile.
const DOWN: usize = MATRICES / 2;
/// The most sums that are stored at a time. They are a thousand tiles or more, which keep any GPU busy.
const MAX_SUMS: usize = 1 << 24;

/// Adds the launches of the product over `space`, unless there is no memory for its sums.
pub(super) fn run(job: &mut Job<'_>, matrices: Cooperative, space: &Space) -> Result<bool> {
    let most = MAX_SUMS.min(job.abilities().window / size_of::<f32>());
    let len = space.operands[2].view.unbroadcast().len().min(most);
    let Ok(room) = job.scratch(DType::F32, &[len], &[0]) else { return Ok(false) };
    for mut section in space.clone().cut(BATCH..PIECES, BATCH..PIECES, usize::MAX, most) {
        let output = section.operands[2].view.unbroadcast();
        let strides = packed_strides(&output.shape, output.axis_order().into_iter());
        let sums = View { shape: output.shape.clone(), strides, ..room.clone() };
        section.operands[2] = sums.broadcast_to(&section.shape).written();
        in_tiles(job, &matrices, matrices.tile(), section)?;
        copy(job, &sums, &output)?;
    }
    Ok(true)
}

impl Cooperative {
    fn tile(self) -> usize {
        MATRICES * self.side
    }
}

impl Shader for Cooperative {
    const USES_SUBGROUPS: bool = true;

    fn source(&self, slots: &[Slot]) -> String {
        // Where subgroups are smaller than 32, several compute each part, and store the same sums.
        let (side, parts) = (self.side, THREADS / self.subgroup.max(32));
        let (across, feeds) = (2 * MATRICES / parts, 0..STEP / (THREADS / (self.tile() / 4)));
        let matrix = |scalar: &str, role: &str| format!("coop_mat{side}x{side}<{scalar}, {role}>");
        let sums = |line: &dyn Fn(usize, usize) -> String| each(0..DOWN, |i| each(0..across, |j| line(i, j)));
        let declarations = sums(&|i, j| format!("var sums_{i}_{j}: {};", matrix("f32", "C")));
        let fetches = |declare: &str, start: &str| {
            each(feeds.clone(), |n| {
                let from = format!("{start} + {n}u * FED, tile.end");
                format!("{declare} a_bits_{n} = fetch_0(a, {from}); {declare} b_bits_{n} = fetch_1(b, {from});")
            })
        };
        let (first_fetches, next_fetches) = (fetches("var", "tile.start"), fetches("", "start + STEP"));
        let stages = each(feeds.clone(), |n| {
            each([("a", "left"), ("b", "right")], |(feed, array)| {
                let writes =
                    each(0..4, |u| format!("{array}[({feed}.slot + SPREAD[{u}]) * PITCH + depth] = f16(values[{u}]);"));
                format!(
                    "{{ let depth = {feed}.depth + {n}u * FED;
                    let values = quad({feed}_bits_{n}, start + depth < tile.end); {writes} }}"
                )
            })
        });
        // Depths are adjacent in both operands, so the left is row-major and the right column-major.
        let products = each((0..STEP).step_by(side), |depth| {
            let at = |line: &str, index: usize| format!("({line} + {}u) * PITCH + {depth}u", index * side);
            let lefts = each(0..DOWN, |i| {
                format!("let a_{i} = coopLoadT<{}>(&left[{}], PITCH);", matrix("f16", "A"), at("own.x", i))
            });
            let rights = each(0..across, |j| {
                format!("let b_{j} = coopLoad<{}>(&right[{}], PITCH);", matrix("f16", "B"), at("own.y", j))
            });
            let updates = sums(&|i, j| format!("sums_{i}_{j} = coopMultiplyAdd(a_{i}, b_{j}, sums_{i}_{j});"));
            format!("{{ {lefts} {rights} {updates} }}")
        });
        let stores = sums(&|i, j| {
            format!(
                "coopStoreT(sums_{i}_{j}, &results[part * AREA], MATRIX); put(tile, thread, vec2({i}u, {j}u) * MATRIX);"
            )
        });
        super::prelude(self.tile(), slots[0].dtype)
            + &format!(
                "const MATRIX = {side}u;
                const AREA = MATRIX * MATRIX;
                const PARTS = {parts}u;
                const STEP = {STEP}u;
                // A multiple of 16 bytes, as matrix loads need, that spreads neighbouring lines over the banks.
                const PITCH = STEP + 8u;
                var<workgroup> left: array<f16, SIDE * PITCH>;
                var<workgroup> right: array<f16, SIDE * PITCH>;
                var<workgroup> results: array<f32, PARTS * AREA>;

                // The first row and column of a part.
                fn corner(part: u32) -> vec2<u32> {{
                    return vec2(part % 2u * {DOWN}u, part / 2u * {across}u) * MATRIX;
                }}

                // Stores the matrix that every part has left in `results`, which is at `offset` in the part.
                fn put(tile: Tile, thread: u32, offset: vec2<u32>) {{
                    workgroupBarrier();
                    for (var index = thread; index < PARTS * AREA; index += THREADS) {{
                        let within = vec2(index % AREA / MATRIX, index % MATRIX);
                        let place = vec2(tile.row, tile.column) + corner(index / AREA) + offset + within;
                        if place.x < count(ROWS) && place.y < count(COLUMNS) {{
                            let at = locate(COLUMNS, place.y, locate(ROWS, place.x, tile.origin));
                            store_2(at[2], bitcast<u32>(results[index]));
                        }}
                    }}
                    workgroupBarrier();
                }}

                fn run(workgroup: u32, thread: u32, subgroup: u32) {{
                    let tile = tile_of(workgroup);
                    let part = subgroup % PARTS;
                    let own = corner(part);
                    let a = feed_of(thread, params.left_is_deep, ROWS, tile.row, tile.origin);
                    let b = feed_of(thread, params.right_is_deep, COLUMNS, tile.column, tile.origin);
                    {first_fetches}
                    {declarations}
                    for (var start = tile.start; start < tile.end; start += STEP) {{
                        {stages}
                        workgroupBarrier();
                        {next_fetches}
                        {products}
                        workgroupBarrier();
                    }}
                    {stores}
                }}\n"
            )
    }
}
