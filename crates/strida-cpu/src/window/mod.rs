//! Convolution and pooling: the choice of a method.
//!
//! Every method cuts the result into [`Blocks`](crate::blocks::Blocks), and first copies what a block reads to a padded [`stage`], where each
//! element of a window is at a fixed offset. What has no method here runs by its definition.

mod channelwise;
mod correlation;
mod direct;
mod parts;
mod planes;
mod problem;
mod slots;
mod stage;
mod weights;
mod winograd;

use strida_core::op::window::{Action, Window};
use strida_core::{DType, Result, Spec, reserve};
use strida_gemm::Multiplier;
use strida_window::{Combine, sweeper, vector_bytes};

use self::channelwise::Channelwise;
use self::correlation::Correlation;
use self::direct::Direct;
use self::parts::Parts;
use self::planes::Planes;
use self::problem::Problem;
use self::winograd::Winograd;
use crate::task::{Task, no_kernel};

/// The most elements in a convolution's window. A plan keeps a table of them.
const MAX_TAPS: usize = 1 << 20;
/// A bound on what making a plan takes for each.
const TAP_BYTES: usize = 128;
/// The most elements in a pooling window. They are added one by one; the definition adds them in pairs.
const MAX_POOLED: usize = 1 << 10;
/// The stride from which gathering each element of a pooling window costs more than reducing across lanes.
const LONG_STRIDE: usize = 6;
/// The vectors in a row of results from which the kernel pools runs of two faster than a reduction, which joins rows.
const PAIRED_VECTORS: usize = 4;
/// With fewer windows than this in the whole batch, most lanes would be idle.
const FEW_WINDOWS: usize = 12;
/// The weights from which a matrix product is faster for so few windows, although it takes several operations.
const MANY_WEIGHTS: usize = 1 << 14;
/// The fewest output channels in a group for which the cotangent of the weights has lanes across them.
const FEW_OUTPUTS: usize = 4;

pub(crate) fn overrides(op: &Window, inputs: &[Spec<'_>]) -> bool {
    let (dtype, taps) = (inputs[0].dtype, op.taps());
    if inputs.iter().any(|input| input.layout.is_empty()) {
        return false;
    }
    match op.action {
        Action::Unfold | Action::Fold => false,
        Action::Spread | Action::Unpool => Planes::suits(op, inputs),
        Action::MaxPool | Action::SumPool | Action::MeanPool if is_reduction(op, inputs[0]) => false,
        Action::MaxPool => sweeper(Combine::Max, dtype).is_some(),
        Action::SumPool | Action::MeanPool => sweeper(Combine::Sum, dtype).is_some(),
        _ if taps > MAX_TAPS || Multiplier::of(dtype).is_none() => false,
        // A window of one element needs no stage, and few output channels would leave most lanes idle.
        Action::ConvWeights { groups } => {
            let outputs = inputs[1].layout.shape().get(1).map_or(0, |channels| channels / groups.max(1));
            taps > 1 && outputs >= FEW_OUTPUTS
        }
        Action::ConvTranspose { .. } => {
            // Each part makes a pass over all the weights. That costs too much if they outnumber the definition's
            // products.
            let (x, weights) = (inputs[0].layout, inputs[1].layout);
            let (positions, is_strided) = (x.len() / x.shape()[1], op.slides.iter().any(|slide| slide.stride > 1));
            let is_sparse = is_strided || positions == x.shape()[0];
            Parts::has_remainders(op) && !(is_sparse && positions < x.shape()[1] && weights.len() >= MANY_WEIGHTS)
        }
        Action::Conv { .. } => {
            let weights = inputs[1].layout;
            let windows = op.windows().saturating_mul(inputs[0].layout.shape()[0]);
            windows >= FEW_WINDOWS || weights.len() < MANY_WEIGHTS || weights.shape()[1] == 1
        }
    }
}

/// Whether a pooling is better done as a reduction: its window is large or single, or is a run of a row that lies far
/// from the next.
fn is_reduction(op: &Window, x: Spec<'_>) -> bool {
    let Some(last) = op.slides.last() else { return true };
    let is_view = x.layout.strides().last() == Some(&1) && op.slides.iter().all(|slide| slide.padding == [0; 2]);
    let tiles_rows = op.taps() == last.kernel && last.kernel == last.stride;
    let fills_pairs =
        last.stride == 2 && last.windows().saturating_mul(x.dtype.size()) >= PAIRED_VECTORS * vector_bytes();
    op.taps() > MAX_POOLED
        || op.windows() == 1
        || (is_view && ((tiles_rows && !fills_pairs) || last.stride.min(last.kernel) >= LONG_STRIDE))
}

pub(crate) fn plan(op: &Window, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    if !overrides(op, inputs) {
        return Err(no_kernel(op.action.name(), inputs[0]));
    }
    reserve::check_room(op.action.name(), op.taps().min(MAX_TAPS), TAP_BYTES)?;
    let problem = || Problem::new(op, inputs, outputs[0]);
    Ok(match op.action {
        Action::MaxPool => Channelwise::plan(problem(), Some(Combine::Max), threads),
        Action::SumPool | Action::MeanPool => Channelwise::plan(problem(), Some(Combine::Sum), threads),
        Action::Spread | Action::Unpool => Box::new(Planes::new(op, inputs, outputs[0], threads)),
        Action::ConvTranspose { .. } => Box::new(Parts::by_remainder(&problem(), |part| convolution(part, threads))),
        Action::ConvWeights { groups } => {
            let forward = Window { action: Action::Conv { groups }, slides: op.slides.clone() };
            Box::new(Correlation::new(Problem::new(&forward, &[inputs[0], outputs[0]], inputs[1]), threads))
        }
        _ => convolution(problem(), threads),
    })
}

fn convolution(problem: Problem, threads: usize) -> Box<dyn Task> {
    if problem.inputs == 1 && problem.outputs == 1 && matches!(problem.dtype, DType::F32 | DType::F64) {
        Channelwise::plan(problem, None, threads)
    } else if let Some(winograd) = Winograd::plan(&problem, threads) {
        Box::new(winograd)
    } else {
        Box::new(Direct::new(problem, threads))
    }
}
