//! A padded copy of what one block reads, in which neighbouring windows are neighbours.
//!
//! Along each axis the copy has *phases*. Phase `p` holds tap `p` of each window in turn, so it has no stride. The later
//! taps that fall on the same elements read it with a shift, for which it is longer by a *halo*. With a phase for every
//! tap there is no halo, and the copy is a block of `unfold`'s result.

use std::ops::Range;

use strida_core::PerAxis;
use strida_kernels::copy_matrix;
use strida_simd::CACHE_LINE;

use super::blocks::{dense_steps, offsets, staggered};
use super::problem::{Axis, Problem};
use crate::axes::take_digit;
use crate::copy::{Edge, copy_box};

/// Which elements of a stage are adjacent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lanes {
    /// Those along the last axis.
    Row,
    /// The channels of one position.
    Channels,
}

/// How one axis is laid out.
#[derive(Clone, Copy, Debug)]
pub(super) struct Phases {
    count: usize,
    /// How much further each round of taps reads than the round before.
    shift: usize,
    halo: usize,
}

impl Phases {
    /// The phases that copy least for a block of `len` windows. Without `may_share`, the ones that have no halo.
    pub(super) fn of(axis: &Axis, len: usize, may_share: bool) -> Phases {
        let common = gcd(axis.stride, axis.dilation);
        let (count, shift) = (axis.taps.min(axis.stride / common), axis.dilation / common);
        let halo = (axis.taps - 1) / count * shift;
        if may_share && count.saturating_mul(len + halo) <= axis.taps.saturating_mul(len) {
            Phases { count, shift, halo }
        } else {
            Phases { count: axis.taps, shift: 0, halo: 0 }
        }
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
    /// From one window to the next, along each axis.
    pub(super) steps: PerAxis<isize>,
    /// From one channel to the next.
    pub(super) pitch: isize,
    /// With room to read a whole vector at any element.
    pub(super) bytes: usize,
    /// An element of padding.
    fill: [u8; 16],
}

impl Stage {
    /// A stage for `channels` channels of blocks of `shape`, padded with zeros.
    pub(super) fn new(size: usize, shape: &[usize], phases: PerAxis<Phases>, lanes: Lanes, channels: usize) -> Stage {
        let extents: PerAxis<_> = shape.iter().zip(&phases).map(|(len, phases)| len + phases.halo).collect();
        let counts: PerAxis<_> = phases.iter().map(|phases| phases.count).collect();
        let (steps, phase_len) = dense_steps(&extents, if lanes == Lanes::Row { 1 } else { channels });
        let (phase_steps, len) = dense_steps(&counts, staggered(phase_len, size));
        let (pitch, len) = match lanes {
            Lanes::Row => (staggered(len, size), staggered(len, size).saturating_mul(channels)),
            Lanes::Channels => (1, len),
        };
        let bytes = len * size + CACHE_LINE;
        Stage { lanes, phases, phase_steps, steps, pitch: pitch as isize, bytes, fill: [0; 16] }
    }

    /// Pads with `element` instead.
    pub(super) fn padded_with(mut self, element: &[u8]) -> Stage {
        self.fill[..element.len()].copy_from_slice(element);
        self
    }

    /// The bytes from the start of a window to each of its elements.
    pub(super) fn taps(&self, problem: &Problem) -> Vec<isize> {
        offsets(problem.axes.iter().enumerate().map(|(index, axis)| {
            let Phases { count, shift, .. } = self.phases[index];
            let (phase_step, step) = (self.phase_steps[index], self.steps[index]);
            (0..axis.taps)
                .map(move |tap| problem.bytes(tap % count, phase_step) + problem.bytes(tap / count * shift, step))
        }))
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
        // Each phase's elements that are not padding, and the first one's place in the input.
        let inside = |index: usize, phase: usize| {
            let (axis, len) = (&problem.axes[index], block[index].len() + self.phases[index].halo);
            let first = axis.origin + (block[index].start * axis.stride + phase * axis.dilation) as isize;
            let before = |end: isize| match ((end - first).max(0) as usize, axis.stride) {
                (distance, 1) => distance.min(len),
                (distance, stride) => distance.div_ceil(stride).min(len),
            };
            let range = before(0)..before(axis.input as isize);
            (first + (range.start * axis.stride) as isize, range)
        };
        // The padding stays in place for as long as blocks have theirs in the same places.
        let ends = |index: usize| [inside(index, 0), inside(index, self.phases[index].count - 1)];
        let borders = (0..block.len()).map(|index| {
            let len = block[index].len() + self.phases[index].halo;
            let is_inside = ends(index).iter().all(|(_, range)| range.len() == len);
            (!is_inside).then_some(block[index].start)
        });
        let borders: PerAxis<_> = borders.collect();
        let is_stale = |held: &PerAxis<_>| *held != borders && borders.iter().any(Option::is_some);
        if buffer.borders.as_ref().is_none_or(is_stale) {
            // SAFETY: the buffer has the stage's size.
            unsafe { copy_matrix(size, self.fill.as_ptr(), [0; 2], buffer.start, [0, 1], [1, self.bytes / size]) };
        }
        buffer.borders = Some(borders);

        let x = x.wrapping_offset(problem.bytes(channels.start, problem.x_channel));
        let across = Edge { len: channels.len(), from: problem.x_channel, to: self.pitch };
        let first = usize::from(self.lanes == Lanes::Row);
        let mut edges = PerAxis::from_elem(across, block.len() + 1);
        'phases: for mut number in 0..self.phases.iter().map(|phases| phases.count).product() {
            let (mut from, mut to) = (x, buffer.start);
            for (index, axis) in problem.axes.iter().enumerate().rev() {
                let phase = take_digit(&mut number, self.phases[index].count);
                let (start, range) = inside(index, phase);
                if range.is_empty() {
                    continue 'phases;
                }
                let step = self.steps[index];
                from = from.wrapping_offset(problem.bytes(start as usize, axis.x));
                to = to
                    .wrapping_offset(problem.bytes(phase, self.phase_steps[index]) + problem.bytes(range.start, step));
                edges[first + index] =
                    Edge { len: range.len(), from: axis.x.wrapping_mul(axis.stride as isize), to: step };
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
