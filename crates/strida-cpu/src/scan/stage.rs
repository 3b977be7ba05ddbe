//! Between the operands and the kernels: a tile is copied or cast only if it does not suit them where it lies.

use strida_core::DType;
use strida_core::op::ElementOp;
use strida_kernels::{Block, Kernel, Operand, Target};

use super::tiling::{Method, Tile};
use crate::copy::{Edge, copy_box};

/// How the input or the output is stored.
#[derive(Clone, Copy)]
pub(super) struct Side {
    size: usize,
    /// The conversion to or from the kernels' dtype.
    cast: Option<Kernel>,
    /// Elements from the operand's origin to where the scan starts.
    start: isize,
}

impl Side {
    pub(super) fn new(dtype: DType, [from, to]: [DType; 2], start: isize) -> Side {
        // Among a scan's dtypes, those of one size differ at most in sign.
        let cast = strida_kernels::element(ElementOp::Cast(to), from).filter(|_| from.size() != to.size());
        Side { size: dtype.size(), cast, start }
    }

    fn at(&self, origin: *mut u8, offset: isize) -> *mut u8 {
        origin.wrapping_offset((self.start + offset) * self.size as isize)
    }
}

/// One thread's way to the operands.
pub(super) struct Stage {
    pub(super) method: Method,
    pub(super) input: (Side, *mut u8),
    pub(super) output: (Side, *mut u8),
    /// Room for a tile each: as it is stored, as a kernel reads it, and as a kernel writes it.
    pub(super) buffers: [*mut u8; 3],
}

impl Stage {
    /// The input's `tile`, as a kernel reads it.
    ///
    /// # Safety
    ///
    /// The tile lies within the input, and fits the buffers.
    pub(super) unsafe fn load(&self, tile: &Tile) -> Block {
        let ((side, origin), [stored, converted, _]) = (self.input, self.buffers);
        let ([rows, cols], mut ptr) = (tile.matrix(self.method), side.at(origin, tile.from).cast_const());
        if let (None, Some(row_stride)) = (side.cast, tile.row_stride(|edge| edge.from)) {
            return Block { ptr, rows, cols, row_stride };
        }
        // SAFETY: the caller vouches for the tile, and each step reads what the last one wrote.
        unsafe {
            if !tile.is_dense(|edge| edge.from) {
                let edges = tile.edges.into_iter().zip(tile.dense_strides()).map(|(edge, to)| Edge { to, ..edge });
                copy_in_order(side.size, ptr, stored, edges, |edge| edge.from);
                ptr = stored;
            }
            if let Some(cast) = side.cast {
                cast(converted, &Operand { ptr, repeats: false }, rows * cols);
                ptr = converted;
            }
        }
        Block { ptr, rows, cols, row_stride: cols as isize }
    }

    /// The output's `tile`, if a kernel can write it where it lies.
    pub(super) fn in_place(&self, tile: &Tile) -> Option<Target> {
        let (side, origin) = self.output;
        let row_stride = tile.row_stride(|edge| edge.to).filter(|_| side.cast.is_none())?;
        Some(Target { ptr: side.at(origin, tile.to), row_stride })
    }

    /// Gives the output's `tile` the results that `kernel` writes.
    ///
    /// # Safety
    ///
    /// The tile lies within the output, fits the buffers and is this thread's alone, and `kernel` fills its matrix.
    pub(super) unsafe fn store(&self, tile: &Tile, kernel: impl FnOnce(Target)) {
        let ((side, origin), [stored, _, mut results]) = (self.output, self.buffers);
        if let Some(out) = self.in_place(tile) {
            return kernel(out);
        }
        let ptr = side.at(origin, tile.to);
        kernel(Target { ptr: results, row_stride: tile.matrix(self.method)[1] as isize });
        // SAFETY: the caller vouches for the tile, and each step reads what the last one wrote.
        unsafe {
            if let Some(cast) = side.cast {
                let operand = Operand { ptr: results, repeats: false };
                if tile.is_dense(|edge| edge.to) {
                    return cast(ptr, &operand, tile.len());
                }
                cast(stored, &operand, tile.len());
                results = stored;
            }
            let edges = tile.edges.into_iter().zip(tile.dense_strides()).map(|(edge, from)| Edge { from, ..edge });
            copy_in_order(side.size, results, ptr, edges, |edge| edge.to);
        }
    }
}

/// [`copy_box`] in the order of the operand, whose strides `side` gives, so that its axes merge where they can.
unsafe fn copy_in_order(
    size: usize,
    from: *const u8,
    to: *mut u8,
    edges: impl Iterator<Item = Edge>,
    side: fn(&Edge) -> isize,
) {
    let mut edges: smallvec::SmallVec<[Edge; 3]> = edges.collect();
    edges.sort_unstable_by_key(|edge| std::cmp::Reverse(side(edge).unsigned_abs()));
    // SAFETY: the caller vouches for the box.
    unsafe { copy_box(size, from, to, edges.into_iter()) }
}
