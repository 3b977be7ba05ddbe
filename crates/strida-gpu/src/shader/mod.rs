//! The frame that every kernel's WGSL is set in, and the parameters that tell it where its operands are.
//!
//! A kernel defines `fn run(workgroup: u32, thread: u32)`, and can use these:
//!
//! | Name | Meaning |
//! |---|---|
//! | `At`, `first()` | A position in each operand; those of the first index |
//! | `locate(group, index, at)` | `at`, moved to an index of a group of axes. `locate4` takes four, and gives an `At4`. |
//! | `count(group)`, `steps(group)` | The indices in a group; the strides of its outermost axis |
//! | `load_K(position)`, `store_K(position, bits)` | The [bits](element::bits_type) of an element of operand `K` |
//! | `params.NAME` | An argument of the launch |
//! | Any function of the [`library`] | It is linked in when it is named |

mod access;
pub(crate) mod bounds;
pub(crate) mod cast;
pub(crate) mod element;
mod library;
pub(crate) mod program;

use std::hash::Hash;

pub(crate) use self::access::{Slot, slots, values};
use crate::space::Space;
use crate::view::Origin;

/// The invocations in a workgroup.
pub(crate) const THREADS: usize = 256;
/// The most turns that all the loops of one invocation may take together. Mesa's software driver breaks out of them at
/// 65,535, and a real one is reset if a launch runs for seconds.
pub(crate) const MAX_TURNS: usize = 60_000;

pub(crate) const PARAMETERS: u32 = 0;
pub(crate) const FAULTS: u32 = 1;
pub(crate) const FIRST_OPERAND: u32 = 2;
pub(crate) const MAX_PARAMETER_BYTES: usize = 64 << 10;
/// The most axes of a window, whose indices number fewer than two to this power.
const MAX_AXES: usize = 64;
/// The most operands, constants included, for which the parameters have room.
pub(crate) const MAX_OPERANDS: usize = 200;

/// The names and values of a launch's own parameters. A shader always has the same names.
pub(crate) type Arguments = [(&'static str, usize)];

/// A kernel. Its hash covers all that its source depends on, besides the slots.
pub(crate) trait Shader: Hash {
    /// Whether `run` also takes the number of its subgroup.
    const USES_SUBGROUPS: bool = false;

    fn source(&self, slots: &[Slot]) -> String;
}

/// A whole shader, and what it binds.
pub(crate) struct Module {
    pub(crate) source: String,
    /// For each operand that has a binding.
    pub(crate) is_written: Vec<bool>,
    pub(crate) parameter_bytes: usize,
    pub(crate) reports_faults: bool,
}

/// The text that `line` gives for each of `items`, on lines of their own.
pub(crate) fn each<T>(items: impl IntoIterator<Item = T>, line: impl FnMut(T) -> String) -> String {
    items.into_iter().map(line).collect::<Vec<_>>().join("\n")
}

/// The rows of four words that an axis takes: its length, and its stride in each operand.
fn axis_rows(operands: usize) -> usize {
    (1 + operands).div_ceil(4)
}

/// The stride in `operand` of the axis that starts at `row`.
fn stride(row: &str, operand: usize) -> String {
    format!("params.axes[{row} + {}u][{}]", (1 + operand) / 4, (1 + operand) % 4)
}

pub(crate) fn module<S: Shader>(shader: &S, slots: &[Slot], groups: usize, arguments: &Arguments) -> Module {
    let (operands, rows) = (slots.len(), axis_rows(slots.len()));
    let names = each(arguments, |(name, _)| format!("{name}: u32,"));
    let firsts = each(0..operands, |operand| format!("params.operands[{operand}].x,"));
    let steps = each(0..operands, |operand| format!("{},", stride(&format!("group * {rows}u"), operand)));
    let (builtin, subgroup) =
        if S::USES_SUBGROUPS { ("@builtin(subgroup_id) subgroup: u32", "subgroup") } else { ("", "") };
    let mut text = format!(
        "struct Params {{
            zero: u32, row: u32, workgroups: u32, {names}
            operands: array<vec4<u32>, {operands}>,
            groups: array<vec4<u32>, {groups}>,
            axes: array<vec4<u32>, {}>,
        }}
        @group(0) @binding({PARAMETERS}) var<uniform> params: Params;
        const THREADS = {THREADS}u;

        @compute @workgroup_size(THREADS)
        fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(local_invocation_index) thread: u32, {builtin}) {{
            let workgroup = id.y * params.row + id.x;
            if workgroup < params.workgroups {{ run(workgroup, thread, {subgroup}); }}
        }}

        fn first() -> At {{ return At({firsts}); }}
        fn steps(group: u32) -> At {{ return At({steps}); }}
        fn count(group: u32) -> u32 {{ return params.groups[group].x; }}\n",
        (groups + MAX_AXES) * rows
    );
    text += &locator(slots, "", "u32");
    text += &locator(slots, "4", "vec4<u32>");
    text += &access::source(slots);
    text += &shader.source(slots);

    let mut source = library::link(text);
    let reports_faults = library::mentions(&source, "faults");
    if reports_faults {
        source += &faults_declaration("atomic<u32>");
    }
    Module {
        source: library::with_extensions(&source),
        is_written: slots.iter().filter(|slot| slot.is_bound()).map(Slot::is_writable).collect(),
        parameter_bytes: 16 * ((3 + arguments.len()).div_ceil(4) + operands + groups + (groups + MAX_AXES) * rows),
        reports_faults,
    }
}

fn faults_declaration(word: &str) -> String {
    format!("@group(0) @binding({FAULTS}) var<storage, read_write> faults: array<{word}>;\n")
}

/// The rank is a parameter too. The outermost axis of a group needs no division and has a fixed place, so a group that
/// has merged into one axis costs a multiplication for each operand.
fn locator(slots: &[Slot], suffix: &str, index: &str) -> String {
    let (operands, rows) = (slots.len(), axis_rows(slots.len()));
    let moving = || (0..operands).filter(|&operand| slots[operand].moves());
    let step = |coordinate: &str, row: &str| {
        each(moving(), |operand| format!("at[{operand}] += {coordinate} * {};", stride(row, operand)))
    };
    let (inner, outermost) = (step("coordinate", "row"), step("rest", &format!("group * {rows}u")));
    let start = each(0..operands, |operand| format!("{index}(start[{operand}]),"));
    format!(
        "alias At{suffix} = array<{index}, {operands}>;
        fn locate{suffix}(group: u32, index: {index}, start: At) -> At{suffix} {{
            var at = At{suffix}({start});
            var rest = index;
            for (var row = params.groups[group].y; row < params.groups[group].z; row += {rows}u) {{
                let outer = rest / params.axes[row].x;
                let coordinate = rest - outer * params.axes[row].x;
                {inner}
                rest = outer;
            }}
            {outermost}
            return at;
        }}\n"
    )
}

/// The words of `Params`, for a launch of `workgroups` in rows of `row`. Each operand's positions count from its base.
pub(crate) fn parameters(
    window: &Space,
    bases: &[usize],
    arguments: &Arguments,
    row: u32,
    workgroups: usize,
) -> Vec<u32> {
    let narrow = |number: usize| u32::try_from(number).expect("a window is counted in 32 bits");
    let mut words = Vec::with_capacity(64);
    words.extend([0, row, narrow(workgroups)]);
    words.extend(arguments.iter().map(|&(_, value)| narrow(value)));
    words.resize(words.len().next_multiple_of(4), 0);

    for (operand, &base) in window.operands.iter().zip(bases) {
        let mut row = [narrow(operand.view.offset - base), 0, base as u32, (base as u64 >> 32) as u32];
        if let Origin::Constant(constant) = &operand.view.origin {
            row = [0; 4];
            bytemuck::bytes_of_mut(&mut row)[..constant.bytes().len()].copy_from_slice(constant.bytes());
        }
        words.extend(row);
    }

    let rows = axis_rows(window.operands.len());
    let mut groups: Vec<_> = (0..window.groups.len()).map(|group| window.merged(group)).collect();
    let outermost: Vec<_> = groups.iter_mut().map(|axes| axes.pop()).collect();
    let mut next = groups.len() * rows;
    for (group, inner) in groups.iter().enumerate() {
        words.extend([window.len(group), next, next + inner.len() * rows, 0].map(narrow));
        next += inner.len() * rows;
    }
    for axis in outermost.into_iter().chain(groups.into_iter().flatten().map(Some)) {
        let end = words.len() + 4 * rows;
        if let Some((len, axis)) = axis {
            words.push(narrow(len));
            // A negative stride wraps, as the shader's sums do.
            words.extend(window.operands.iter().map(|operand| operand.view.strides[axis] as u32));
        }
        words.resize(end, 0);
    }
    words
}
