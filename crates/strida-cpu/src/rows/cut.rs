//! How rows are cut into tiles. It follows from the input's shape, dtype and strides alone, and so do the results'
//! bits.

use strida_core::Spec;
use strida_core::op::rows::Rows;
use strida_nn::{MAX_ROWS, Order, lanes, line_rows};

/// The usual size of a tile. More spread the cost of finding it; fewer keep its copies in the first-level cache.
const TILE_BYTES: usize = 16 << 10;
/// The longest row. More keeps longer ones in the kernels, until they leave the second-level cache between passes.
const MAX_ROW_BYTES: usize = 1 << 20;
/// The largest tile of rows that are not dense. It is copied twice, which pays only while it stays near.
const MAX_STRIDED_BYTES: usize = 256 << 10;
/// Rows of fewer vectors than this get a lane each, if they fill one. More transposes longer rows; fewer sums across
/// more vectors' lanes.
const SHORT_ROW_VECTORS: usize = 4;
/// The run of neighbouring rows that a tile reads at each step along a strided axis. More suits the prefetcher; fewer
/// suits the cache.
const RUN_BYTES: usize = 256;

pub(super) struct Cut {
    pub(super) order: Order,
    /// The most rows in a tile.
    pub(super) rows: usize,
    /// What a tile's rows are padded to a multiple of.
    pub(super) unit: usize,
}

impl Cut {
    /// The cut of `x`, unless its tiles would be too large. `op`'s axis is one of its own.
    pub(super) fn of(op: Rows, x: Spec<'_>) -> Option<Cut> {
        let (dtype, len) = (x.dtype.compute(), x.layout.shape()[op.axis()]);
        let (lanes, line_rows, row_bytes) = (lanes(dtype), line_rows(dtype), len.max(1).saturating_mul(dtype.size()));
        // How many rows lie side by side between one element of a row and the next.
        let within = 1..x.layout.strides()[op.axis()].unsigned_abs();
        let inner = x.layout.axes().filter(|(_, stride)| within.contains(&stride.unsigned_abs()));
        let neighbours = inner.fold(1, |count: usize, (len, _)| count.saturating_mul(len));
        let is_short = len < SHORT_ROW_VECTORS * lanes && x.layout.len() >= len * lanes;
        let wants_lanes = len < lanes || is_short || neighbours >= line_rows;
        let (order, unit) = match op {
            Rows::Rotate { .. } => (Order::Along, 1),
            _ if wants_lanes => (Order::Across, line_rows),
            _ => (Order::Along, 1),
        };
        let run = neighbours.clamp(1, RUN_BYTES / dtype.size()).next_multiple_of(unit);
        let rows = (TILE_BYTES / row_bytes / unit * unit).clamp(run, MAX_ROWS);
        let limit = if neighbours > 1 { MAX_STRIDED_BYTES } else { MAX_ROW_BYTES };
        (rows.saturating_mul(row_bytes) <= limit).then_some(Cut { order, rows, unit })
    }
}
