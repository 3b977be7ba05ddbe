//! Running reductions.
//!
//! The lanes of a workgroup scan a line in rounds, carrying its total from one to the next. A long line is cut into
//! pieces: their totals are reduced and scanned first, and each piece is then a line that starts from the total before it.

use std::slice::from_ref;

use strida_core::op::scan::{Running, Scan};
use strida_core::op::{BinaryOp, ElementOp, Reduction};
use strida_core::{DType, PerAxis, Result};

use super::fused::copy;
use super::lanes::{self, Lanes};
use super::reduce;
use crate::job::Job;
use crate::shader::{Shader, Slot, cast, element, program};
use crate::space::Space;
use crate::view::View;

/// The most rounds in a piece where there are few lines, and where there are enough to keep a large GPU busy.
const ROUNDS: [usize; 2] = [8, 256];
/// The workgroups that do so.
const BUSY: usize = 512;

pub(super) fn run(job: &mut Job<'_>, scan: Scan, x: &View, output: &View) -> Result<bool> {
    let Scan { running, axis, reverse, dtype } = scan;
    if !element::has_kernel(ElementOp::Binary(combiner(running).0), dtype, job.abilities()) {
        return Ok(false);
    }
    job.rehearse(("scan", running, x.dtype, dtype), |job| {
        let [x, output] = [job.scratch(x.dtype, &[1 << 20], &[])?, job.scratch(dtype, &[1 << 20], &[])?];
        along(job, running, 0, &x, &output)?;
        along(job, running, 0, &x.narrow(0, 0, 1), &output.narrow(0, 0, 1))
    })?;
    let [x, output] = [x, output].map(|view| if reverse { reversed(view, axis) } else { view.clone() });
    along(job, running, axis, &x, &output).map(|()| true)
}

fn reversed(view: &View, axis: usize) -> View {
    let mut view = view.clone().narrow(axis, view.shape[axis] - 1, view.shape[axis]);
    view.strides[axis] *= -1;
    view
}

fn combiner(running: Running) -> (BinaryOp, Reduction) {
    match running {
        Running::Sum => (BinaryOp::Add, Reduction::Sum),
        Running::Prod => (BinaryOp::Multiply, Reduction::Prod),
        Running::Min => (BinaryOp::Minimum, Reduction::Min),
        Running::Max => (BinaryOp::Maximum, Reduction::Max),
    }
}

/// Scans `x` along `axis`, in the dtype that `output` is computed in.
pub(super) fn along(job: &mut Job<'_>, running: Running, axis: usize, x: &View, output: &View) -> Result<()> {
    let ((op, reduction), dtype, len) = (combiner(running), output.dtype.compute(), x.shape[axis]);
    let (order, lines) = (output.axis_order(), x.len() / len);
    let is_across = order.iter().rfind(|&&other| x.shape[other] > 1).is_some_and(|&innermost| innermost != axis);
    let lanes = Lanes::new(lines, len, is_across);
    let others: PerAxis<usize> = order.into_iter().filter(|&other| other != axis).collect();
    let nothing = View::constant(lanes::identity(op, dtype));

    // A piece reaches over at most half of a window.
    let step = |view: &View| view.strides[axis].unsigned_abs().max(1) * view.dtype.size();
    let most = (job.abilities().window / 2 / step(x).max(step(output))).max(1);
    let span = most.min(lanes.round() * ROUNDS[usize::from(lanes.workgroups(lines) >= BUSY)]);
    if len <= span {
        return launch(job, op, lanes, [others, PerAxis::from_slice(&[axis])], [x, &nothing, output]);
    }

    // The pieces are a new last axis. Only the last piece may be short, and no other needs its total.
    let (whole, piece_axis) = ((len - 1) / span, x.shape.len());
    let pieces = |view: &View| view.clone().narrow(axis, 0, span).with_axis(whole, span as isize * view.strides[axis]);
    let tail = |view: &View| view.clone().narrow(axis, whole * span, len - whole * span).with_axis(1, 0);
    let mut shape = x.clone().narrow(axis, 0, 1).with_axis(whole + 1, 0).shape;
    let order = [&others[..], &[piece_axis]].concat();
    let carries = job.scratch(dtype, &shape, &order)?;
    shape[piece_axis] = whole;
    let totals = job.scratch(dtype, &shape, &order)?;

    let (body, program) = (pieces(x), program::conversion(x.dtype, dtype));
    let spread = totals.broadcast_to(&body.shape);
    reduce::over(job, reduction, &program, from_ref(&body), &body, &|other| other == axis, &spread)?;
    copy(job, &nothing, &carries.clone().narrow(piece_axis, 0, 1))?;
    along(job, running, piece_axis, &totals, &carries.clone().narrow(piece_axis, 1, whole))?;

    let groups = [[piece_axis].into_iter().chain(others).collect(), PerAxis::from_slice(&[axis])];
    launch(job, op, lanes, groups.clone(), [&body, &carries.clone().narrow(piece_axis, 0, whole), &pieces(output)])?;
    launch(job, op, lanes, groups, [&tail(x), &carries.narrow(piece_axis, whole, 1), &tail(output)])
}

/// The `groups` are the lines and the axis along them, and each line starts from its element of `carries`.
fn launch(
    job: &mut Job<'_>,
    op: BinaryOp,
    lanes: Lanes,
    groups: [PerAxis<usize>; 2],
    [x, carries, output]: [&View; 3],
) -> Result<()> {
    let space = Space::new(&x.shape, groups, [x.read(), carries.read(), output.written()]);
    job.windows(space, 0..1, usize::MAX)
        .iter()
        .try_for_each(|window| job.launch(&Lines(op), window, &lanes.arguments(), lanes.workgroups(window.len(0))))
}

#[derive(Hash)]
struct Lines(BinaryOp);

impl Shader for Lines {
    fn source(&self, slots: &[Slot]) -> String {
        let [x, dtype, output]: [DType; 3] = std::array::from_fn(|operand| slots[operand].dtype);
        let (widened, narrowed) = (cast::convert(x, dtype, "load_0(position)"), cast::convert(dtype, output, "bits"));
        let access = format!(
            "fn element(position: u32) -> Bits {{ return {widened}; }}
            fn put(position: u32, bits: Bits) {{ store_2(position, {narrowed}); }}\n"
        );
        lanes::monoid(self.0, dtype) + &access + include_str!("../wgsl/kernels/scan.wgsl")
    }
}
