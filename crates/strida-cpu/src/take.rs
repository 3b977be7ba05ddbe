//! Gathers slices along an axis by index.

use strida_core::{PerAxis, Result, Spec, error};

use crate::axes::{self, Axes, Axis};
use crate::copy::{Edge, copy_box};
use crate::task::{BYTE_COST, Job, Split, Task};

/// The picoseconds that it takes to reach a slice, which is often out of cache.
const SLICE_COST: usize = 1000;
/// How many slices ahead to prefetch. The processor cannot guess them, and each is too short to hide its own latency.
const PREFETCH_DISTANCE: usize = 8;

pub(crate) struct Take {
    /// The axes before the indexed one, with the data's strides.
    outer: Axes,
    /// The indexed axis's length, and its stride in bytes.
    axis: (usize, isize),
    /// The axes of one slice, or none if it is dense.
    slice: PerAxis<Edge>,
    slice_bytes: usize,
    size: usize,
    indices: usize,
    split: Split,
    /// The indexed axis's number, for an error.
    number: usize,
}

impl Take {
    pub(crate) fn new(data: Spec<'_>, indices: Spec<'_>, axis: usize, threads: usize) -> Take {
        let (shape, size) = (data.layout.shape(), data.dtype.size());
        let merged = |range: std::ops::Range<usize>| {
            axes::merge(range.map(|axis| Axis::of(shape, axis, [data.layout].into_iter())))
        };
        let (outer, inner) = (merged(0..axis), merged(axis + 1..shape.len()));
        let edge = |(place, axis): (usize, &Axis)| Edge {
            len: axis.len,
            from: axis.strides[0],
            to: axes::volume(&inner[place + 1..]) as isize,
        };
        let mut slice: PerAxis<Edge> = inner.iter().enumerate().map(edge).collect();
        if slice.iter().all(|edge| edge.from == edge.to) {
            slice.clear();
        }
        let (indices, slice_bytes) = (indices.layout.len(), axes::volume(&inner) * size);
        let split = Split::new(
            axes::volume(&outer) * indices,
            SLICE_COST.saturating_add(slice_bytes.saturating_mul(2 * BYTE_COST)),
            threads,
        );
        let number = axis;
        let axis = (shape[axis], data.layout.strides()[axis] * size as isize);
        Take { outer, axis, slice, slice_bytes, size, indices, split, number }
    }

    /// Copies the slices of `from` that `indices`, which are in range, name.
    unsafe fn gather(&self, from: *const u8, indices: &[i64], to: *mut u8) {
        let (len, stride) = self.axis;
        let source = |index: i64| from.wrapping_offset((index + (len as i64 & (index >> 63))) as isize * stride);
        // SAFETY: each source is a slice of the data, and the caller vouches for as many slices at `to`.
        unsafe {
            match (self.slice.is_empty(), self.slice_bytes) {
                (true, 1) => gather_elements::<1>(source, indices, to),
                (true, 2) => gather_elements::<2>(source, indices, to),
                (true, 4) => gather_elements::<4>(source, indices, to),
                (true, 8) => gather_elements::<8>(source, indices, to),
                (true, 16) => gather_elements::<16>(source, indices, to),
                (is_dense, bytes) => {
                    for (place, &index) in indices.iter().enumerate() {
                        if let Some(&ahead) = indices.get(place + PREFETCH_DISTANCE) {
                            strida_simd::prefetch(source(ahead));
                        }
                        if is_dense {
                            to.add(place * bytes).copy_from_nonoverlapping(source(index), bytes);
                        } else {
                            copy_box(self.size, source(index), to.add(place * bytes), self.slice.iter().copied());
                        }
                    }
                }
            }
        }
    }
}

unsafe fn gather_elements<const BYTES: usize>(source: impl Fn(i64) -> *const u8, indices: &[i64], to: *mut u8) {
    for (place, &index) in indices.iter().enumerate() {
        // SAFETY: the caller vouches for both sides.
        unsafe { to.add(place * BYTES).copy_from_nonoverlapping(source(index), BYTES) };
    }
}

impl Task for Take {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        // SAFETY: the indices are contiguous.
        let indices = unsafe { std::slice::from_raw_parts(inputs[1].get().cast::<i64>(), self.indices) };
        let len = self.axis.0 as i64;
        if let Some(index) = indices.iter().find(|index| !(-len..len).contains(index)) {
            return Err(error!(Index, "take", "index {index} is out of range for axis {}", self.number));
        }
        self.split.run(pool, |_, claims| {
            for mut claim in claims {
                while !claim.is_empty() {
                    let (outer, first) = (claim.start / self.indices, claim.start % self.indices);
                    let count = claim.len().min(self.indices - first);
                    // SAFETY: the indices are in range, and these slices of the output are this thread's alone.
                    unsafe {
                        let from = inputs[0].get().offset(axes::offset(&self.outer, 0, outer) * self.size as isize);
                        self.gather(
                            from,
                            &indices[first..][..count],
                            outputs[0].get().add(claim.start * self.slice_bytes),
                        );
                    }
                    claim.start += count;
                }
            }
        });
        Ok(())
    }
}
