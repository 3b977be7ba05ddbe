//! Builds a result from boxes, each copied from an input: joining and padding.
//!
//! A large box with long rows is a copy of its own. The others would each write a little of every cache line, so they
//! are copied together, one slab of the result at a time. Where boxes overlap, the later one remains.

use std::ops::Range;

use strida_core::op::{Concat, ElementOp, Pad};
use strida_core::{Layout, PerAxis, Result, Spec};
use strida_threads::SharedPtr;

use crate::blocks::Blocks;
use crate::copy::{Edge, copy_box};
use crate::map::Map;
use crate::task::{BYTE_COST, Job, Split, Task};

/// The bytes in a slab, which stays in cache while each box adds its share. More make fewer, longer copies.
const SLAB_BYTES: usize = 24 << 10;
/// The least of a slab's bytes for each box, so that looking at every box for every slab stays cheap.
const SLAB_BYTES_PER_BOX: usize = 4 << 10;
/// A box with this many bytes, in rows of at least [`LONG_ROW_BYTES`], repays a plan of its own.
const LARGE_BYTES: usize = 128 << 10;
const LONG_ROW_BYTES: usize = 1 << 10;

/// How a box lies along one axis of the result.
#[derive(Clone, Copy)]
struct Extent {
    /// Where its first element goes.
    start: usize,
    len: usize,
    /// How far apart its elements go.
    step: usize,
    /// Their stride in the input.
    stride: isize,
}

impl Extent {
    /// `range`, filled with one element.
    fn filling(range: Range<usize>) -> Extent {
        Extent { start: range.start, len: range.len(), step: 1, stride: 0 }
    }

    /// The numbers of the elements that go within `range`.
    fn within(&self, range: &Range<usize>) -> Range<usize> {
        let before = |place: usize| match (place.saturating_sub(self.start), self.step) {
            (count, 1) => count.min(self.len),
            (count, step) => count.div_ceil(step).min(self.len),
        };
        before(range.start)..before(range.end)
    }
}

struct Part {
    input: usize,
    /// The elements from the input's origin to the box's.
    offset: isize,
    /// In the result's order of axes.
    extents: PerAxis<Extent>,
}

pub(crate) struct Assemble {
    /// The result's lengths and strides, outermost first.
    axes: PerAxis<(usize, isize)>,
    size: usize,
    large: Vec<(Part, Map)>,
    small: Vec<Part>,
    slabs: Blocks,
    split: Split,
}

impl Assemble {
    pub(crate) fn concat(op: Concat, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Result<Assemble> {
        let (order, mut end) = (output.layout.axis_order(), 0);
        let part = |(input, Spec { layout, .. }): (usize, &Spec<'_>)| {
            let extent = |&axis: &usize| {
                let start = if axis == op.axis { end } else { 0 };
                Extent { start, len: layout.shape()[axis], step: 1, stride: layout.strides()[axis] }
            };
            let part = Part { input, offset: 0, extents: order.iter().map(extent).collect() };
            end += layout.shape()[op.axis];
            part
        };
        Assemble::new(inputs.iter().enumerate().map(part).collect(), output, threads)
    }

    /// The value fills a border on each side of each axis, and lies under the operand if that has gaps.
    pub(crate) fn pad(Pad(paddings): Pad<'_>, x: Spec<'_>, output: Spec<'_>, threads: usize) -> Result<Assemble> {
        let order = output.layout.axis_order();
        let mut rest: PerAxis<_> = order.iter().map(|&axis| Extent::filling(0..output.layout.shape()[axis])).collect();
        let (mut parts, mut operand) = (Vec::new(), Part { input: 0, offset: 0, extents: PerAxis::new() });
        for (place, &axis) in order.iter().enumerate() {
            let (padding, stride, len) = (paddings[axis], x.layout.strides()[axis], rest[place].len);
            // The operand's element `i` goes to `low + i * step`, and those outside the result are cropped.
            let (low, step) = (padding.low as i128, padding.interior as i128 + 1);
            let before =
                |place: i128| ((place - low + step - 1).div_euclid(step)).clamp(0, x.layout.shape()[axis] as i128);
            let (first, count) = (before(0), before(len as i128) - before(0));
            let held = if count == 0 {
                0..0
            } else {
                (low + first * step) as usize..(low + (first + count - 1) * step) as usize + 1
            };
            for range in [0..held.start, held.end..len] {
                rest[place] = Extent::filling(range);
                parts.push(Part { input: 1, offset: 0, extents: rest.clone() });
            }
            let step = if count > 1 { step as usize } else { 1 };
            operand.extents.push(Extent { start: held.start, len: count as usize, step, stride });
            operand.offset = operand.offset.wrapping_add((first as isize).wrapping_mul(stride));
            rest[place] = Extent::filling(held);
        }
        if operand.extents.iter().any(|extent| extent.step > 1) {
            parts.push(Part { input: 1, offset: 0, extents: rest });
        }
        parts.push(operand);
        Assemble::new(parts, output, threads)
    }

    fn new(mut parts: Vec<Part>, output: Spec<'_>, threads: usize) -> Result<Assemble> {
        let (Spec { dtype, layout }, size) = (output, output.dtype.size());
        let axes: PerAxis<_> =
            layout.axis_order().iter().map(|&axis| (layout.shape()[axis], layout.strides()[axis])).collect();
        parts.retain(|part| part.len() > 0);
        let is_large =
            |part: &mut Part| part.len() * size >= LARGE_BYTES && part.row_len(&axes) * size >= LONG_ROW_BYTES;
        let plan = |part: Part| {
            let shape: PerAxis<_> = part.extents.iter().map(|extent| extent.len).collect();
            let from: PerAxis<_> = part.extents.iter().map(|extent| extent.stride).collect();
            let to: PerAxis<_> =
                part.extents.iter().zip(&axes).map(|(extent, axis)| extent.step as isize * axis.1).collect();
            let (from, to) = (&Layout::spanning("copy", &shape, &from)?, &Layout::spanning("copy", &shape, &to)?);
            let (from, to) = (Spec { dtype, layout: from }, Spec { dtype, layout: to });
            Ok((part, Map::of_step(ElementOp::Cast(dtype), &[from], to, threads)))
        };
        let large = parts.extract_if(.., is_large).map(plan).collect::<Result<_>>()?;

        // Slabs hold about as many bytes of the small boxes, whatever share of the result those are.
        let bytes = parts.iter().map(Part::len).sum::<usize>().min(layout.len()) * size;
        let wanted = (layout.len() / bytes.div_ceil(SLAB_BYTES.max(parts.len() * SLAB_BYTES_PER_BOX)).max(1)).max(1);
        let slabs =
            Blocks::within(axes.iter().map(|axis| axis.0).chain(axes.is_empty().then_some(1)).collect(), wanted, |_| 1);
        let split = Split::new(slabs.count(), (bytes / slabs.count()).saturating_mul(2 * BYTE_COST), threads);
        Ok(Assemble { axes, size, large, small: parts, slabs, split })
    }

    /// Copies what lies of `part` in `slab`.
    unsafe fn copy(&self, part: &Part, slab: &[Range<usize>], job: Job<'_>) {
        let (mut from, mut to, mut edges) = (part.offset, 0, PerAxis::new());
        for ((extent, range), &(_, stride)) in part.extents.iter().zip(slab).zip(&self.axes) {
            let held = extent.within(range);
            if held.is_empty() {
                return;
            }
            from += held.start as isize * extent.stride;
            to += (extent.start + held.start * extent.step) as isize * stride;
            edges.push(Edge { len: held.len(), from: extent.stride, to: extent.step as isize * stride });
        }
        let size = self.size as isize;
        // SAFETY: the box lies within both, and the caller has the slab to itself.
        unsafe {
            let (from, to) = (job.inputs[part.input].get().offset(from * size), job.outputs[0].get().offset(to * size));
            copy_box(self.size, from, to, edges.iter().copied());
        }
    }
}

impl Part {
    fn len(&self) -> usize {
        self.extents.iter().map(|extent| extent.len).product()
    }

    /// How many of its elements at a time are adjacent in a result with `axes`.
    fn row_len(&self, axes: &[(usize, isize)]) -> usize {
        let mut len = 1;
        for (extent, &(whole, _)) in self.extents.iter().zip(axes).rev().take_while(|(extent, _)| extent.step == 1) {
            len *= extent.len;
            if extent.len != whole {
                break;
            }
        }
        len
    }
}

impl Task for Assemble {
    fn scratch_bytes(&self) -> usize {
        self.large.iter().map(|(_, copy)| copy.scratch_bytes()).max().unwrap_or(0)
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let size = self.size as isize;
        // SAFETY: each box lies within its input and the result, the scratch suits each copy, and slabs do not overlap.
        unsafe {
            for (part, copy) in &self.large {
                let start: isize =
                    part.extents.iter().zip(&self.axes).map(|(extent, axis)| extent.start as isize * axis.1).sum();
                let from = SharedPtr::new(job.inputs[part.input].get().offset(part.offset * size));
                copy.run(Job {
                    inputs: &[from],
                    outputs: &[SharedPtr::new(job.outputs[0].get().offset(start * size))],
                    ..job
                })?;
            }
            self.split.run(job.pool, |_, claims| {
                for slab in claims.flatten().map(|number| self.slabs.get(number)) {
                    self.small.iter().for_each(|part| self.copy(part, &slab, job));
                }
            });
        }
        Ok(())
    }
}
