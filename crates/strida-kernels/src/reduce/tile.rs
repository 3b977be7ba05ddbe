//! Short rows, turned into columns so that each lane of a vector works on a row of its own.

use super::Block;
use crate::copy_matrix;
use crate::vector::{MAX_WIDTH, Scratch};

/// Bytes in a tile: more spread the cost of the calls on it, fewer leave the first-level cache to the caller.
const TILE_BYTES: usize = 8192;

/// Room for the transpose of a band of short rows.
pub(crate) struct Tiles {
    scratch: Scratch<TILE_BYTES>,
}

impl Tiles {
    #[inline(always)]
    pub(crate) fn new() -> Self {
        Tiles { scratch: Scratch::new() }
    }

    /// The most rows of `cols` elements that a tile takes. They fill whole vectors, and `cols` is at most 128.
    #[inline(always)]
    pub(crate) fn band_rows<T>(cols: usize) -> usize {
        TILE_BYTES / MAX_WIDTH / cols * (MAX_WIDTH / size_of::<T>())
    }

    /// The transpose of `band`, each of whose rows has room for whole vectors.
    #[inline(always)]
    pub(crate) unsafe fn load<T>(&mut self, band: Block) -> Block {
        let row_stride = band.rows.next_multiple_of(MAX_WIDTH / size_of::<T>()) as isize;
        let ptr = self.scratch.ptr();
        // SAFETY: the caller vouches for `band`, which has at most `band_rows` rows.
        unsafe {
            copy_matrix(size_of::<T>(), band.ptr, [1, band.row_stride], ptr, [row_stride, 1], [band.cols, band.rows])
        };
        Block { ptr, rows: band.cols, cols: band.rows, row_stride }
    }
}
