//! A convolution or pooling as plain numbers, in which the batch is one more axis, with a window of one element.

use std::ops::Range;

use strida_core::op::window::{Action, Window};
use strida_core::{DType, PerAxis, Spec};

use crate::copy::{Edge, copy_box};

/// Result `i` reads the inputs at `origin + i * stride + tap * dilation`. Those outside the input are padding.
#[derive(Clone, Copy, Debug)]
pub(super) struct Axis {
    pub(super) input: usize,
    pub(super) output: usize,
    pub(super) taps: usize,
    pub(super) stride: usize,
    pub(super) dilation: usize,
    pub(super) origin: isize,
    /// The step of the input, in elements.
    pub(super) x: isize,
    /// The step of the weights.
    pub(super) w: isize,
    /// The step of the result.
    pub(super) y: isize,
}

impl Axis {
    /// An axis of one element.
    pub(super) const UNIT: Axis =
        Axis { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, origin: 0, x: 0, w: 0, y: 0 };

    /// The results whose windows hold no padding. The range may run backwards if there are none.
    pub(super) fn interior(&self) -> Range<usize> {
        let before = |end: isize| ((end - self.origin).max(0) as usize).div_ceil(self.stride).min(self.output);
        before(0)..before(self.input as isize - ((self.taps - 1) * self.dilation) as isize)
    }

    /// Makes 1 of a stride or a dilation that is never applied, and so may have been anything.
    pub(super) fn simplified(self) -> Axis {
        let applied = |step, count| if count > 1 { step } else { 1 };
        Axis { stride: applied(self.stride, self.output), dilation: applied(self.dilation, self.taps), ..self }
    }
}

/// No length is zero, and steps are in elements.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    pub(super) dtype: DType,
    /// The batch, and then the spatial axes.
    pub(super) axes: PerAxis<Axis>,
    pub(super) groups: usize,
    /// The input channels in a group.
    pub(super) inputs: usize,
    /// The output channels in a group.
    pub(super) outputs: usize,
    pub(super) x_channel: isize,
    pub(super) y_channel: isize,
    /// The steps of the weights from one group, output channel and input channel to the next.
    pub(super) w_channels: [isize; 3],
    /// The step of the bias, if there is one.
    pub(super) bias: Option<isize>,
    /// What the sum of a pooling window is divided by.
    pub(super) divisor: usize,
}

impl Problem {
    /// For a transposed convolution, the axes have its lengths and steps, but windows that slide over the result.
    pub(super) fn new(op: &Window, inputs: &[Spec<'_>], output: Spec<'_>) -> Problem {
        let (x, y) = (inputs[0].layout, output.layout);
        let w = |axis: usize| inputs.get(1).map_or(0, |weights| weights.layout.strides()[axis]);
        let plain = |axis: usize| {
            let (input, output, x, y) = (x.shape()[axis], y.shape()[axis], x.strides()[axis], y.strides()[axis]);
            Axis { input, output, x, y, ..Axis::UNIT }
        };
        let spatial = op.slides.iter().zip(2..).map(|(slide, axis)| {
            let (taps, origin) = (slide.kernel, -(slide.padding[0] as isize));
            let axis = Axis { taps, stride: slide.stride, dilation: slide.dilation, origin, w: w(axis), ..plain(axis) };
            if matches!(op.action, Action::ConvTranspose { .. }) { axis } else { axis.simplified() }
        });
        let groups = match op.action {
            Action::Conv { groups } | Action::ConvTranspose { groups } => groups,
            _ => x.shape()[1],
        };
        let [in_group, out_group] = [x, y].map(|image| image.shape()[1] / groups);
        Problem {
            dtype: output.dtype,
            axes: [plain(0)].into_iter().chain(spatial).collect(),
            groups,
            inputs: in_group,
            outputs: out_group,
            x_channel: x.strides()[1],
            y_channel: y.strides()[1],
            w_channels: match op.action {
                Action::ConvTranspose { .. } => [in_group as isize * w(0), w(1), w(0)],
                _ => [out_group as isize * w(0), w(0), w(1)],
            },
            bias: inputs.get(2).map(|bias| bias.layout.strides()[0]),
            divisor: if op.action == Action::MeanPool { op.taps() } else { 1 },
        }
    }

    pub(super) fn size(&self) -> usize {
        self.dtype.size()
    }

    /// `count` steps of `step` elements, in bytes. It wraps for some places that are never read.
    pub(super) fn bytes(&self, count: usize, step: isize) -> isize {
        (count as isize).wrapping_mul(step).wrapping_mul(self.size() as isize)
    }

    /// The elements in a window.
    pub(super) fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    /// Whether any window holds padding.
    pub(super) fn is_padded(&self) -> bool {
        self.axes.iter().any(|axis| axis.interior().len() < axis.output)
    }

    /// The length of the result on each axis.
    pub(super) fn shape(&self) -> PerAxis<usize> {
        self.axes.iter().map(|axis| axis.output).collect()
    }

    /// The results in one channel of the whole batch.
    pub(super) fn positions(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// Where the first window of `block` starts in `channel` of the input `x`, or would if padding were stored.
    pub(super) fn window(&self, x: *mut u8, block: &[Range<usize>], channel: usize) -> *mut u8 {
        let first = |axis: &Axis, range: &Range<usize>| (range.start * axis.stride).wrapping_add_signed(axis.origin);
        let offsets = self.axes.iter().zip(block).map(|(axis, range)| self.bytes(first(axis, range), axis.x));
        x.wrapping_offset(offsets.fold(self.bytes(channel, self.x_channel), isize::wrapping_add))
    }

    /// Where `block` starts in `channel` of the result `y`.
    pub(super) fn place(&self, y: *mut u8, block: &[Range<usize>], channel: usize) -> *mut u8 {
        let offsets = self.axes.iter().zip(block).map(|(axis, range)| self.bytes(range.start, axis.y));
        y.wrapping_offset(offsets.sum::<isize>() + self.bytes(channel, self.y_channel))
    }

    /// Copies `channels` of `block` to the result `y`, from a buffer with `steps` for its axes and `pitch` for
    /// channels.
    ///
    /// # Safety
    ///
    /// The buffer holds those elements, and nothing else uses that part of the result.
    pub(super) unsafe fn deliver(
        &self,
        (from, steps, pitch): (*const u8, &[isize], isize),
        y: *mut u8,
        block: &[Range<usize>],
        channels: Range<usize>,
    ) {
        let edges = self.axes.iter().zip(block).zip(steps);
        let mut edges: PerAxis<_> =
            edges.map(|((axis, range), &from)| Edge { len: range.len(), from, to: axis.y }).collect();
        let place = if self.y_channel == 1 { edges.len() } else { 1 };
        edges.insert(place, Edge { len: channels.len(), from: pitch, to: self.y_channel });
        // SAFETY: the caller vouches for both sides.
        unsafe { copy_box(self.size(), from, self.place(y, block, channels.start), edges.into_iter()) }
    }
}
