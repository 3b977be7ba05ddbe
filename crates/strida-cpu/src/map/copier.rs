//! A map that only copies: each tile goes from the input to the output, through a buffer if it is a transpose that needs one.

use strida_simd::CACHE_LINE;

use crate::axes::volume;
use crate::blocks::staggered;
use crate::copy::{Edge, copy_box, copy_streaming};
use crate::task::Address;
use crate::tiling::{Tile, Tiling};

/// A transpose of this many bytes leaves the second-level cache, and gets tiles that suit what lies beyond.
const LARGE_BYTES: usize = 1 << 20;
/// The bytes that such a tile reads or writes in a row. Longer rows suit memory, and make larger tiles.
const SIDE_BYTES: usize = 512;
/// The most rows and columns of one, which keep a tile of small elements near the first-level cache.
const MAX_SIDES: [usize; 2] = [128, 256];
/// Rows that lie a multiple of this apart compete for a few sets of the cache, and evict each other half read.
const ALIAS_BYTES: usize = 1024;

const FROM: usize = 0;
const TO: usize = 1;

pub(super) struct Copier {
    pub(super) tiling: Tiling,
    size: usize,
    transposes: bool,
    /// Whether the columns of a tile compete for the cache where they lie.
    aliases: bool,
    /// Each thread's buffer.
    pub(super) buffer_bytes: usize,
}

impl Copier {
    /// If the copy `transposes`, the input is densest along the axis of the rows. It `may_stream` if it is large.
    pub(super) fn new(mut tiling: Tiling, size: usize, transposes: bool, may_stream: bool) -> Copier {
        let aliases = transposes
            && tiling.inner == 1
            && tiling.row_axis().len * size > CACHE_LINE
            && (tiling.span_axis().strides[FROM].unsigned_abs() * size).is_multiple_of(ALIAS_BYTES);
        if aliases || (transposes && volume(&tiling.axes) * size >= LARGE_BYTES) {
            let [most_rows, most_cols] = MAX_SIDES.map(|most| most.min(SIDE_BYTES / size));
            tiling.max_rows = most_rows.min(tiling.row_axis().len);
            tiling.limit_cols(most_cols * (most_rows / tiling.max_rows));
        }
        let (rows, cols) = (tiling.max_rows, tiling.max_cols());
        let is_buffered = aliases || (transposes && may_stream);
        let buffered = if is_buffered { (rows * staggered(cols, size)).max(cols * staggered(rows, size)) } else { 0 };
        Copier { tiling, size, transposes, aliases, buffer_bytes: buffered * size }
    }

    /// # Safety
    ///
    /// The tile is valid on both sides, and `buffer` has `buffer_bytes`. If `stream` is true, so was `may_stream`, the
    /// output's rows are dense, and a fence follows.
    pub(super) unsafe fn copy(&self, tile: &Tile, [from, to]: [Address; 2], buffer: *mut u8, stream: bool) {
        let (tiling, size, cols) = (&self.tiling, self.size, tile.span * self.tiling.inner);
        let at = |side, origin: Address| origin.get().wrapping_offset(tiling.offset(tile, side) * size as isize);
        let (from, to, rows) = (at(FROM, from), at(TO, to), tiling.row_axis());
        // SAFETY: every copy is between parts of the tile and of the buffer.
        unsafe {
            if stream && (self.transposes || (tile.rows == 1 && tiling.is_dense(FROM))) {
                let (pitch, mut source) = (staggered(cols, size), from);
                if self.transposes {
                    let within_rows = tiling.gather_edges(FROM, 1, tile.span).skip(1);
                    let edges = [Edge { len: tile.rows, from: rows.strides[FROM], to: pitch as isize }];
                    copy_box(size, from, buffer, edges.into_iter().chain(within_rows));
                    source = buffer;
                }
                for row in 0..tile.rows {
                    let target = to.offset((row * size) as isize * rows.strides[TO]);
                    copy_streaming(source.add(row * pitch * size), target, cols * size);
                }
            } else if self.aliases {
                let (pitch, span) = (staggered(tile.rows, size) as isize, tiling.span_axis());
                let read = [
                    Edge { len: cols, from: span.strides[FROM], to: pitch },
                    Edge { len: tile.rows, from: rows.strides[FROM], to: 1 },
                ];
                let write = [
                    Edge { len: tile.rows, from: 1, to: rows.strides[TO] },
                    Edge { len: cols, from: pitch, to: span.strides[TO] },
                ];
                copy_box(size, from, buffer, read.into_iter());
                copy_box(size, buffer, to, write.into_iter());
            } else {
                copy_box(size, from, to, tiling.copy_edges(tile, FROM, TO));
            }
        }
    }
}
