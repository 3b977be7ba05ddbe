//! Running reductions.
//!
//! The lanes of a workgroup scan a line in rounds. A long line is cut into pieces, and those into groups. The totals of
//! the pieces are scanned in sequence within each group, and those of the groups likewise; a last pass scans each piece again, and
//! combines each result first with the total before its piece and then with that before its group.
//!
//! So at every level, down to a pair of lanes, a part continues from exactly the last result of the part before it. That is
//! why a float sum never falls on adding a positive number.

use strida_core::op::scan::{Running, Scan};
use strida_core::op::{BinaryOp, ElementOp};
use strida_core::{Kind, PerAxis, Result};

use super::lanes::{self, Lanes};
use crate::job::Job;
use crate::shader::{MAX_TURNS, Shader, Slot, THREADS, cast, element};
use crate::space::Space;
use crate::view::View;

/// The most rounds in a piece where there are few lines, and where there are enough to keep a large GPU busy.
const ROUNDS: [usize; 2] = [8, 64];
/// The workgroups that do so.
const BUSY: usize = 512;

pub(super) fn run(job: &mut Job<'_>, scan: Scan, x: &View, output: &View) -> Result<bool> {
    let Scan { running, axis, reverse, dtype } = scan;
    let op = match running {
        Running::Sum => BinaryOp::Add,
        Running::Prod => BinaryOp::Multiply,
        Running::Min => BinaryOp::Minimum,
        Running::Max => BinaryOp::Maximum,
    };
    if !element::has_kernel(ElementOp::Binary(op), dtype, job.abilities()) {
        return Ok(false);
    }
    let [x, output] = [x, output].map(|view| if reverse { reversed(view, axis) } else { view.clone() });
    // A product of floats overflows and underflows where a loop would.
    if op == BinaryOp::Multiply && dtype.kind() >= Kind::Float {
        return in_sequence(job, Sequence { op, is_exclusive: false }, axis, &x, &output).map(|_| true);
    }
    job.rehearse(("scan", op, x.dtype, dtype), |job| {
        let [x, output] = [job.scratch(x.dtype, &[1 << 14], &[])?, job.scratch(dtype, &[1 << 14], &[])?];
        along(job, op, 0, &x, &output)?;
        along(job, op, 0, &x.narrow(0, 0, 1), &output.narrow(0, 0, 1))
    })?;
    along(job, op, axis, &x, &output).map(|()| true)
}

fn reversed(view: &View, axis: usize) -> View {
    let mut view = view.clone().narrow(axis, view.shape[axis] - 1, view.shape[axis]);
    view.strides[axis] *= -1;
    view
}

/// The most elements along `axis` that reach over half a window of both views.
fn most_along(job: &Job<'_>, axis: usize, views: [&View; 2]) -> usize {
    let [first, second] = views.map(|view| view.strides[axis].unsigned_abs().max(1) * view.dtype.size());
    (job.abilities().window / 2 / first.max(second)).max(1)
}

/// The other axes of `view`, outermost first.
fn others(view: &View, axis: usize) -> PerAxis<usize> {
    view.axis_order().into_iter().filter(|&other| other != axis).collect()
}

/// Scans `x` along `axis`, in the dtype that `output` is computed in.
pub(super) fn along(job: &mut Job<'_>, op: BinaryOp, axis: usize, x: &View, output: &View) -> Result<()> {
    let (dtype, len, lines) = (output.dtype.compute(), x.shape[axis], others(output, axis));
    let lanes = Lanes::new(x.len() / len, len, output.innermost().is_some_and(|innermost| innermost != axis));
    let nothing = View::constant(lanes::identity(op, dtype));
    let pass = |job: &mut Job<'_>, is_total, lanes: Lanes, lines: &[usize], axis, [x, inner, outer, y]: [&View; 4]| {
        let groups = [lines.into(), PerAxis::from_slice(&[axis])];
        let space = Space::new(&x.shape, groups, [x.read(), inner.read(), outer.read(), y.written()]);
        job.windows(space, 0..1, usize::MAX).iter().try_for_each(|window| {
            job.launch(&Lines { op, is_total }, window, &lanes.arguments(), lanes.workgroups(window.len(0)))
        })
    };
    let rounds = ROUNDS[usize::from(lanes.workgroups(x.len() / len) >= BUSY)];
    let span = most_along(job, axis, [x, output]).min(lanes.round() * rounds);
    if len <= span {
        return pass(job, false, lanes, &lines, axis, [x, &nothing, &nothing, output]);
    }

    // Only the last piece may be short, and nothing needs its total. Two new axes number the groups and their pieces.
    let (whole, [group_axis, piece_axis]) = ((len - 1) / span, [x.shape.len(), x.shape.len() + 1]);
    let fan = whole.isqrt() + 1;
    let groups = whole / fan + 1;
    let scratch = |job: &mut Job<'_>, counts: [usize; 2]| {
        let shape = [&x.clone().narrow(axis, 0, 1).shape[..], &counts].concat();
        job.scratch(dtype, &shape, &[&[piece_axis, group_axis], &lines[..]].concat())
    };
    let (totals, inner, outer) =
        (scratch(job, [groups, fan])?, scratch(job, [groups, fan])?, scratch(job, [groups, 1])?);
    // The first group and piece, the counts of both, and the length of each piece.
    let boxes = [
        ([0, 0], [groups - 1, fan], span),
        ([groups - 1, 0], [1, whole % fan], span),
        ([groups - 1, whole % fan], [1, 1], len - whole * span),
    ];
    let pieces = |view: &View, ([group, piece], [groups, pieces], len): ([usize; 2], [usize; 2], usize)| {
        let step = span as isize * view.strides[axis];
        view.clone()
            .narrow(axis, (group * fan + piece) * span, len)
            .with_axis(groups, fan as isize * step)
            .with_axis(pieces, step)
    };
    let part = |view: &View, (first, counts, _): ([usize; 2], [usize; 2], usize)| {
        let view = view.clone().narrow(group_axis, first[0], counts[0]);
        if view.shape[piece_axis] == 1 { view } else { view.narrow(piece_axis, first[1], counts[1]) }
    };
    let all = [&[group_axis, piece_axis], &lines[..]].concat();
    for &own in boxes[..2].iter().filter(|(_, counts, _)| !counts.contains(&0)) {
        pass(job, true, lanes, &all, axis, [&pieces(x, own), &nothing, &nothing, &part(&totals, own)])?;
    }
    // The totals past the last whole piece hold anything, and reach only places that are not used.
    let before = Sequence { op, is_exclusive: true };
    let ends = in_sequence(job, before, piece_axis, &totals, &inner)?;
    in_sequence(job, before, group_axis, &ends.narrow(piece_axis, 0, 1), &outer)?;
    for &own in boxes.iter().filter(|(_, counts, _)| !counts.contains(&0)) {
        let views = [pieces(x, own), part(&inner, own), part(&outer, own), pieces(output, own)];
        pass(job, false, lanes, &all, axis, views.each_ref())?;
    }
    Ok(())
}

/// The functions `element` and `put`, which convert from the first operand and to the last.
fn conversions(slots: &[Slot]) -> String {
    let (dtype, last) = (slots[1].dtype, slots.len() - 1);
    let widened = cast::convert(slots[0].dtype, dtype, "load_0(position)");
    format!(
        "fn element(position: u32) -> Bits {{ return {widened}; }}
        fn put(position: u32, bits: Bits) {{ store_{last}(position, {}); }}\n",
        cast::convert(dtype, slots[last].dtype, "bits")
    )
}

#[derive(Hash)]
struct Lines {
    op: BinaryOp,
    /// Whether only the last result of a line is stored.
    is_total: bool,
}

impl Shader for Lines {
    fn source(&self, slots: &[Slot]) -> String {
        let mode = format!("const IS_TOTAL = {};\n", self.is_total);
        lanes::monoid(self.op, slots[1].dtype) + &conversions(slots) + &mode + include_str!("../wgsl/kernels/scan.wgsl")
    }
}

/// Scans with one thread for each line, one element after another, and gives the total of each.
fn in_sequence(job: &mut Job<'_>, shader: Sequence, axis: usize, x: &View, output: &View) -> Result<View> {
    let (len, lines) = (x.shape[axis], others(output, axis));
    let carries = job.scratch(output.dtype.compute(), &x.shape, &lines)?;
    let span = most_along(job, axis, [x, output]).min(MAX_TURNS);
    for start in (0..len).step_by(span) {
        let [x, carries, output] =
            [x, &carries, output].map(|view| view.clone().narrow(axis, start, span.min(len - start)));
        let groups = [lines.clone(), PerAxis::from_slice(&[axis])];
        let space = Space::new(&x.shape, groups, [x.read(), carries.written(), output.written()]);
        for window in job.windows(space, 0..1, usize::MAX) {
            job.launch(&shader, &window, &[("continues", (start > 0).into())], window.len(0).div_ceil(THREADS))?;
        }
    }
    Ok(carries)
}

#[derive(Clone, Copy, Hash)]
struct Sequence {
    op: BinaryOp,
    /// Whether each result leaves out its own element.
    is_exclusive: bool,
}

impl Shader for Sequence {
    fn source(&self, slots: &[Slot]) -> String {
        let run = "fn run(workgroup: u32, thread: u32) {
            let line = workgroup * THREADS + thread;
            if line >= count(0u) { return; }
            let at = locate(0u, line, first());
            var total = select(identity(), load_1(at[1]), params.continues != 0u);
            for (var index = 0u; index < count(1u); index++) {
                let next = element(at[0] + index * steps(1u)[0]);
                let before = total;
                total = select(combine(total, next), next, index + params.continues == 0u);
                put(at[2] + index * steps(1u)[2], select(total, before, IS_EXCLUSIVE));
            }
            store_1(at[1], total);
        }\n";
        let mode = format!("const IS_EXCLUSIVE = {};\n", self.is_exclusive);
        lanes::monoid(self.op, slots[1].dtype) + &conversions(slots) + &mode + run
    }
}
