//! The product of tiles in registers.
//!
//! The threads are a square of 16 by 16, and each keeps 8 × 8 or 4 × 4 sums. In a step the workgroup stages a few depths
//! of both operands in its own memory, and starts to load the next while it multiplies those.

use crate::shader::element::encode;
use crate::shader::{Shader, Slot, THREADS, each};

/// The threads along a side of the square.
const SQUARE: usize = 16;

#[derive(Hash)]
pub(super) struct Tiled {
    pub(super) side: usize,
}

impl Tiled {
    /// Each load from workgroup memory serves eight multiplications, enough for arithmetic to set the pace.
    pub(super) const LARGE: Tiled = Tiled { side: 128 };
    /// Four times the workgroups, with a quarter of the registers.
    pub(super) const SMALL: Tiled = Tiled { side: 64 };
}

impl Shader for Tiled {
    fn source(&self, slots: &[Slot]) -> String {
        let (dtype, slot_count) = (slots[0].dtype, self.side / 4);
        let (depths, own) = (THREADS / slot_count, 0..slot_count / SQUARE);
        // With two pages, one is filled while slower threads still read the other, which saves a barrier.
        let (pages, turn) = if dtype.size() <= 4 { (2, "page = PAGE - page;") } else { (1, "workgroupBarrier();") };
        // The sums of row `u` of the thread's slot `i` on the left, with the four columns of its slot `j` on the right.
        let sums = |line: &dyn Fn(usize, usize, usize) -> String| {
            each(own.clone(), |i| each(0..4, |u| each(own.clone(), |j| line(i, u, j))))
        };
        let declarations = sums(&|i, u, j| format!("var sums_{i}_{u}_{j} = Quad();"));
        let products = each(0..depths, |depth| {
            let reads = each(own.clone(), |i| {
                let place = format!("page + {depth}u * PITCH + {}u", i * SQUARE);
                format!("let a_{i} = left[{place} + y]; let b_{i} = right[{place} + x];")
            });
            format!("{{ {reads} {} }}", sums(&|i, u, j| format!("sums_{i}_{u}_{j} += a_{i}[{u}] * b_{j};")))
        });
        let lines = each(own.clone(), |i| {
            format!(
                "let row_{i} = tile.row + y + {0}u; let rows_{i} = lines_of(ROWS, row_{i}, tile.origin)[2];
                let column_{i} = tile.column + x + {0}u; let columns_{i} = lines_of(COLUMNS, column_{i}, At())[2];",
                i * SQUARE
            )
        });
        let stores = sums(&|i, u, j| {
            format!("put(row_{i} + SPREAD[{u}], column_{j}, rows_{i}[{u}] + columns_{j}, sums_{i}_{u}_{j});")
        });
        let puts = each(0..4, |u| {
            format!(
                "if column + SPREAD[{u}] < count(COLUMNS) {{ store_2(at[{u}], {}); }}",
                encode(slots[2].dtype, &format!("sums[{u}]"))
            )
        });
        super::prelude(self.side, dtype)
            + &format!(
                "// One more than the slots, so that threads a depth apart use different banks.
                const PITCH = SLOTS + 1u;
                const PAGE = FED * PITCH;
                var<workgroup> left: array<Quad, {pages}u * PAGE>;
                var<workgroup> right: array<Quad, {pages}u * PAGE>;

                fn put(row: u32, column: u32, at: vec4<u32>, sums: Quad) {{
                    if row < count(ROWS) {{ {puts} }}
                }}

                fn run(workgroup: u32, thread: u32) {{
                    let tile = tile_of(workgroup);
                    let x = thread % {SQUARE}u;
                    let y = thread / {SQUARE}u;
                    let a = feed_of(thread, params.left_is_deep, ROWS, tile.row, tile.origin);
                    let b = feed_of(thread, params.right_is_deep, COLUMNS, tile.column, tile.origin);
                    var a_bits = fetch_0(a, tile.start, tile.end);
                    var b_bits = fetch_1(b, tile.start, tile.end);
                    var page = 0u;
                    {declarations}
                    for (var start = tile.start; start < tile.end; start += FED) {{
                        left[page + a.depth * PITCH + a.slot] = quad(a_bits, start + a.depth < tile.end);
                        right[page + b.depth * PITCH + b.slot] = quad(b_bits, start + b.depth < tile.end);
                        workgroupBarrier();
                        a_bits = fetch_0(a, start + FED, tile.end);
                        b_bits = fetch_1(b, start + FED, tile.end);
                        {products}
                        {turn}
                    }}
                    {lines}
                    {stores}
                }}\n"
            )
    }
}
