//! A problem whose results are divided among several simpler ones, which run in turn.

use std::ops::Range;

use smallvec::SmallVec;
use strida_core::Result;
use strida_core::op::window::Window;
use strida_threads::SharedPtr;

use super::problem::{Axis, Problem};
use super::stage::gcd;
use crate::axes::take_digit;
use crate::task::{Job, Task};

/// The most parts of a transposed convolution. Each makes a strided pass over the result; the definition keeps every
/// product in memory.
const MAX_REMAINDERS: usize = 64;

/// A task, with the bytes from the first weight and the first result to its own.
struct Part {
    task: Box<dyn Task>,
    w: isize,
    y: isize,
}

pub(super) struct Parts(Vec<Part>);

impl Parts {
    /// The windows that hold no padding, and then a slab for each border. `plan` makes the task of a part.
    pub(super) fn by_padding(whole: &Problem, plan: impl Fn(Problem) -> Box<dyn Task>) -> Parts {
        let narrow = |(mut problem, y): (Problem, isize), index: usize, range: Range<usize>| {
            let axis = problem.axes[index];
            let origin = axis.origin + (range.start * axis.stride) as isize;
            problem.axes[index] = Axis { output: range.len(), origin, ..axis }.simplified();
            (problem, y + whole.bytes(range.start, axis.y))
        };
        let (mut inner, mut borders) = ((whole.clone(), 0), Vec::new());
        for (index, axis) in whole.axes.iter().enumerate() {
            let interior = axis.interior();
            let sides = [0..interior.start, interior.end..axis.output].into_iter().filter(|side| !side.is_empty());
            borders.extend(sides.map(|side| narrow(inner.clone(), index, side)));
            inner = narrow(inner, index, interior);
        }
        Parts([inner].into_iter().chain(borders).map(|(problem, y)| Part { task: plan(problem), w: 0, y }).collect())
    }

    /// Whether a transposed convolution has few remainders, and some tap reaches each.
    pub(super) fn has_remainders(op: &Window) -> bool {
        op.slides.iter().fold(1, |parts: usize, slide| parts.saturating_mul(slide.stride)) <= MAX_REMAINDERS
            && op.slides.iter().all(|slide| slide.kernel >= slide.stride && gcd(slide.stride, slide.dilation) == 1)
    }

    /// A transposed convolution, as an ordinary one for each remainder of a result's position by the stride.
    ///
    /// The results with one remainder are all reached by the same few taps, so no product with an inserted zero is
    /// made.
    pub(super) fn by_remainder(whole: &Problem, plan: impl Fn(Problem) -> Box<dyn Task>) -> Parts {
        // The first tap of a part names it: the others follow a stride apart.
        let part = |mut number: usize| {
            let (mut problem, mut w, mut y) = (whole.clone(), 0, 0);
            for axis in problem.axes.iter_mut().rev() {
                let Axis { stride, dilation, origin, .. } = *axis;
                let first_tap = take_digit(&mut number, stride);
                let taps = (axis.taps - first_tap).div_ceil(stride);
                let last_tap = first_tap + (taps - 1) * stride;
                // Where the first input's last tap lands. The part's taps run backwards from that one.
                let reach = origin + (last_tap * dilation) as isize;
                let remainder = reach.rem_euclid(stride as isize) as usize;
                let output = axis.output.checked_sub(remainder).filter(|&left| left > 0)?.div_ceil(stride);
                w += whole.bytes(last_tap, axis.w);
                y += whole.bytes(remainder, axis.y);
                let origin = -reach.div_euclid(stride as isize);
                let (w, y) = (axis.w.wrapping_mul(-(stride as isize)), axis.y.wrapping_mul(stride as isize));
                *axis = Axis { output, taps, stride: 1, origin, w, y, ..*axis }.simplified();
            }
            Some(Part { task: plan(problem), w, y })
        };
        Parts((0..whole.axes.iter().map(|axis| axis.stride).product()).filter_map(part).collect())
    }
}

impl Task for Parts {
    fn scratch_bytes(&self) -> usize {
        self.0.iter().map(|part| part.task.scratch_bytes()).max().unwrap_or(0)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let mut inputs = SmallVec::<[_; 3]>::from_slice(job.inputs);
        self.0.iter().try_for_each(|Part { task, w, y }| {
            if let Some(weights) = job.inputs.get(1) {
                inputs[1] = SharedPtr::new(weights.get().wrapping_offset(*w));
            }
            let outputs = [SharedPtr::new(job.outputs[0].get().wrapping_offset(*y))];
            // SAFETY: the part's weights and results are among the caller's, and together the parts have every result.
            unsafe { task.run(Job { inputs: &inputs, outputs: &outputs, ..job }) }
        })
    }
}
