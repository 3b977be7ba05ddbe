//! Copies: of a box of any rank between any strides, and of a run of bytes past the cache.

use strida_core::PerAxis;
use strida_kernels::copy_matrix;
use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, stream};

/// One axis of a copy, with its strides in elements.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge {
    pub(crate) len: usize,
    pub(crate) from: isize,
    pub(crate) to: isize,
}

/// The fewest elements of a transpose that repay a call of the kernel.
const LEAST_TRANSPOSE: usize = 48;
const UNIT: Edge = Edge { len: 1, from: 0, to: 0 };

/// Copies elements of `size` bytes along `edges`, which are in the order of the destination or of the source.
///
/// # Safety
///
/// Both sides are valid at every position of the box, and do not overlap.
pub(crate) unsafe fn copy_box(size: usize, from: *const u8, to: *mut u8, edges: impl Iterator<Item = Edge>) {
    let (loops, [rows, cols]) = as_matrices(edges);
    // SAFETY: the loops, the rows and the columns together are the caller's box.
    unsafe { copy_matrices(size, from, to, &loops, rows, cols) }
}

/// The same box as loops around the rows and columns of a matrix.
#[inline(always)]
pub(crate) fn as_matrices(edges: impl Iterator<Item = Edge>) -> (PerAxis<Edge>, [Edge; 2]) {
    let mut loops: PerAxis<Edge> = PerAxis::new();
    for edge in edges.filter(|edge| edge.len != 1) {
        match loops.last_mut() {
            Some(outer) if (outer.from, outer.to) == (edge.from * edge.len as isize, edge.to * edge.len as isize) => {
                *outer = Edge { len: outer.len * edge.len, ..edge };
            }
            _ => loops.push(edge),
        }
    }
    let cols = loops.pop().unwrap_or(UNIT);
    // The rows are the axis along which the other side is dense, which makes a transpose; else the longest.
    let transposes = |edge: &Edge| {
        ((edge.from == 1 && cols.from.abs() > 1) || (edge.to == 1 && cols.to.abs() > 1))
            && edge.len * cols.len >= LEAST_TRANSPOSE
    };
    let best = (0..loops.len()).max_by_key(|&axis| (transposes(&loops[axis]), loops[axis].len));
    let rows = best.map_or(UNIT, |axis| loops.remove(axis));
    (loops, [rows, cols])
}

unsafe fn copy_matrices(size: usize, from: *const u8, to: *mut u8, loops: &[Edge], rows: Edge, cols: Edge) {
    // SAFETY: each matrix is a part of the box that `copy_box` was given.
    unsafe {
        let Some((outer, inner)) = loops.split_first() else {
            return copy_matrix(size, from, [rows.from, cols.from], to, [rows.to, cols.to], [rows.len, cols.len]);
        };
        for bytes in (0..outer.len).map(|index| (index * size) as isize) {
            copy_matrices(size, from.offset(bytes * outer.from), to.offset(bytes * outer.to), inner, rows, cols);
        }
    }
}

/// Copies `len` bytes without bringing the destination into the cache.
///
/// # Safety
///
/// Both sides are valid and do not overlap, and the thread fences its streams before the destination is used.
pub(crate) unsafe fn copy_streaming(from: *const u8, to: *mut u8, len: usize) {
    #[inline(always)]
    unsafe fn lines<S: Simd>(simd: S, from: *const u8, to: *mut u8, len: usize) {
        for at in (0..len).step_by(S::u8s::LEN) {
            // SAFETY: the caller vouches for whole, aligned cache lines.
            unsafe { stream(to.add(at), load::<S, S::u8s>(simd, from.add(at))) };
        }
    }
    let head = to.align_offset(CACHE_LINE).min(len);
    let tail = head + (len - head) / CACHE_LINE * CACHE_LINE;
    // SAFETY: the three parts are the caller's bytes, and the middle one is whole cache lines.
    unsafe {
        to.copy_from_nonoverlapping(from, head);
        dispatch!(simd => lines(simd, from.add(head), to.add(head), tail - head));
        to.add(tail).copy_from_nonoverlapping(from.add(tail), len - tail);
    }
}
