//! A padded copy of what one block reads, in which windows lie evenly.
//!
//! Along each axis the copy has *phases*. Phase `p` holds tap `p` of each window in turn, so it has no stride. The
//! later taps that fall on the same elements read it with a shift, for which it is longer by a *halo*. With a phase for
//! every tap there is no halo, and the copy is a block of `unfold`'s result. Where windows need not be adjacent, one
//! phase can keep the stride and serve every tap.

use std::ops::Range;

use strida_core::{Constant, DType, PerAxis, Scalar};
use strida_kernels::copy_matrix;
use strida_simd::CACHE_LINE;

use super::problem::{Axis, Problem};
use crate::axes::take_digit;
use crate::blocks::{dense_steps, staggered};
use crate::copy::{Edge, copy_box};

/// Which elements of a stage are adjacent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lanes {
    /// Those along the last axis.
    Row,
    /// The channels of one position.
    Channels,
}

/// How far the taps along an axis may share elements.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) enum Sharing {
    /// Not at all, so that the axis is exactly as long as the block's.
    None,
    /// As far as leaves neighbouring windows adjacent.
    Dense,
    /// Freely.
    Strided,
}

/// How one axis is laid out.
#[derive(Clone, Copy, Debug)]
struct Phases {
    count: usize,
    /// The distance in the input from one element of a phase to the next.
    unit: usize,
    /// The elements of a phase from one window to the next.
    jump: usize,
    /// How much further each round of taps reads than the round before.
    shift: usize,
    halo: usize,
}

impl Phases {
    /// The phases that copy least for a block of `len` windows.
    fn of(axis: &Axis, len: usize, sharing: Sharing) -> Phases {
        let Axis { taps, stride, dilation, .. } = *axis;
        let common = gcd(stride, dilation);
        let (count, shift) = (taps.min(stride / common), dilation / common);
        let choices = [
            (
                Sharing::Strided,
                Phases { count: 1, unit: common, jump: stride / common, shift, halo: (taps - 1) * shift },
            ),
            (Sharing::Dense, Phases { count, unit: stride, jump: 1, shift, halo: (taps - 1) / count * shift }),
            (Sharing::None, Phases { count: taps, unit: stride, jump: 1, shift: 0, halo: 0 }),
        ];
        let allowed = choices.into_iter().filter(|&(needs, _)| needs <= sharing).map(|(_, phases)| phases);
        allowed.min_by_key(|phases| phases.count.saturating_mul(phases.extent(len))).expect("one needs no sharing")
    }

    /// The length of a phase.
    fn extent(&self, windows: usize) -> usize {
        (windows - 1) * self.jump + 1 + self.halo
    }
}

pub(super) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The layout of the copy, with steps in elements.
pub(super) struct Stage {
    lanes: Lanes,
    phases: PerAxis<Phases>,
    phase_steps: PerAxis<isize>,
    element_steps: PerAxis<isize>,
    /// From one window to the next, along each axis.
    pub(super) steps: PerAxis<isize>,
    /// From one channel to the next.
    pub(super) pitch: isize,
    /// With room to read two whole vectors at any element.
    pub(super) bytes: usize,
    /// An element of padding.
    fill: [u8; 16],
}

impl Stage {
    /// A stage for `channels` channels of blocks of `shape`, padded with zeros.
    pub(super) fn new(
        problem: &Problem,
        shape: &[usize],
        sharing: impl Fn(usize) -> Sharing,
        lanes: Lanes,
        channels: usize,
    ) -> Stage {
        let (size, axes) = (problem.size(), problem.axes.iter().enumerate());
        let phases: PerAxis<_> = axes.map(|(index, axis)| Phases::of(axis, shape[index], sharing(index))).collect();
        let extents: PerAxis<_> = shape.iter().zip(&phases).map(|(&len, phases)| phases.extent(len)).collect();
        let counts: PerAxis<_> = phases.iter().map(|phases| phases.count).collect();
        let (element_steps, phase_len) = dense_steps(&extents, if lanes == Lanes::Row { 1 } else { channels });
        let (phase_steps, len) = dense_steps(&counts, staggered(phase_len, size));
        let (pitch, len) = match lanes {
            Lanes::Row => (staggered(len, size), staggered(len, size).saturating_mul(channels)),
            Lanes::Channels => (1, len),
        };
        let bytes = len * size + 2 * CACHE_LINE;
        let steps =
            element_steps.iter().zip(&phases).map(|(step, phases)| step.wrapping_mul(phases.jump as isize)).collect();
        Stage { lanes, phases, phase_steps, element_steps, steps, pitch: pitch as isize, bytes, fill: [0; 16] }
    }

    /// Pads with `value`, which `dtype` holds, instead.
    pub(super) fn padded_with(mut self, value: Scalar, dtype: DType) -> Stage {
        let value = Constant::new("pad", value, dtype).expect("the dtype holds the value");
        self.fill[..dtype.size()].copy_from_slice(value.bytes());
        self
    }

    /// The bytes from the start of a window to each of its taps along `axis`.
    pub(super) fn taps(&self, problem: &Problem, axis: usize) -> Vec<isize> {
        let Phases { count, shift, .. } = self.phases[axis];
        let offset = |tap| {
            problem.bytes(tap % count, self.phase_steps[axis])
                + problem.bytes(tap / count * shift, self.element_steps[axis])
        };
        (0..problem.axes[axis].taps).map(offset).collect()
    }

    /// The place in the input, along axis `index`, of the first element of a `phase` of `block`.
    fn first(problem: &Problem, block: &[Range<usize>], index: usize, phase: usize) -> isize {
        let axis = &problem.axes[index];
        axis.origin + (block[index].start * axis.stride + phase * axis.dilation) as isize
    }

    /// Copies what `block` reads of `channels` of the input `x` into `buffer`.
    ///
    /// # Safety
    ///
    /// `x` is the problem's input, the block and the channels fit the stage, and the buffer has its size.
    pub(super) unsafe fn load(
        &self,
        problem: &Problem,
        x: *const u8,
        block: &[Range<usize>],
        channels: Range<usize>,
        buffer: &mut Buffer,
    ) {
        let size = problem.size();
        // The padding stays in place for as long as blocks have theirs in the same places.
        let border = |(index, range): (usize, &Range<usize>)| {
            let (first, Phases { count, unit, .. }) = (Self::first(problem, block, index, 0), self.phases[index]);
            let reach =
                (count - 1) * problem.axes[index].dilation + (self.phases[index].extent(range.len()) - 1) * unit;
            (first < 0 || first as usize + reach >= problem.axes[index].input).then_some(range.start)
        };
        let borders: PerAxis<_> = block.iter().enumerate().map(border).collect();
        let is_stale = |held: &PerAxis<_>| *held != borders && borders.iter().any(Option::is_some);
        if buffer.borders.as_ref().is_none_or(is_stale) {
            // SAFETY: the buffer has the stage's size.
            unsafe { copy_matrix(size, self.fill.as_ptr(), [0; 2], buffer.start, [0, 1], [1, self.bytes / size]) };
        }
        buffer.borders = Some(borders);

        let x = x.wrapping_offset(problem.bytes(channels.start, problem.x_channel));
        let across = Edge { len: channels.len(), from: problem.x_channel, to: self.pitch };
        let outer = usize::from(self.lanes == Lanes::Row);
        let mut edges = PerAxis::from_elem(across, block.len() + 1);
        'phases: for mut number in 0..self.phases.iter().map(|phases| phases.count).product() {
            let (mut from, mut to) = (x, buffer.start);
            for (index, axis) in problem.axes.iter().enumerate().rev() {
                let (phases, step) = (self.phases[index], self.element_steps[index]);
                let phase = take_digit(&mut number, phases.count);
                let (first, len) = (Self::first(problem, block, index, phase), phases.extent(block[index].len()));
                // The phase's elements that are not padding.
                let [start, end] =
                    [0, axis.input as isize].map(|bound| match ((bound - first).max(0) as usize, phases.unit) {
                        (distance, 1) => distance.min(len),
                        (distance, unit) => distance.div_ceil(unit).min(len),
                    });
                if start == end {
                    continue 'phases;
                }
                from = from.wrapping_offset(problem.bytes((start * phases.unit).wrapping_add_signed(first), axis.x));
                to = to.wrapping_offset(problem.bytes(phase, self.phase_steps[index]) + problem.bytes(start, step));
                edges[outer + index] =
                    Edge { len: end - start, from: axis.x.wrapping_mul(phases.unit as isize), to: step };
            }
            // SAFETY: the box lies inside the input, and within this phase of the stage.
            unsafe { copy_box(size, from, to, edges.iter().copied()) };
        }
    }
}

/// One thread's memory for a [`Stage`].
pub(super) struct Buffer {
    pub(super) start: *mut u8,
    /// For each axis on which the last block met padding, where that block started. `None` before the first.
    borders: Option<PerAxis<Option<usize>>>,
}

impl Buffer {
    pub(super) fn new(start: *mut u8) -> Buffer {
        Buffer { start, borders: None }
    }
}
