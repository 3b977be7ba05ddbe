//! Lines that are scanned along rows. Each piece is scanned on its own, and then offset by the carry of those before.
//!
//! One thread does that piece by piece. Several do it in rounds: all scan pieces, one works out the carries, and all
//! offset the pieces. The calls are the same, and so are the bits.

use strida_kernels::{Carry, RowScan, Target};
use strida_simd::CACHE_LINE;

use super::Scanner;
use super::stage::Stage;
use super::tiling::{MAX_LONG_LINES, Tile};
use crate::task::Job;

/// Tiles that each thread scans in a round. More wait for each other less often; fewer stay in its own cache.
const ROUND_TILES: usize = 32;

type Carries = [Carry; MAX_LONG_LINES];

/// A tile between the steps of a round.
struct Held {
    tile: Tile,
    /// Its own results: in the output if they can be, and otherwise in the scratch.
    own: Target,
    /// The carries that come before it, in the scratch.
    before: *mut Carry,
}

impl Scanner {
    /// Scans one bundle of lines, which is this thread's alone.
    pub(super) unsafe fn along(&self, kernels: RowScan, stage: &Stage, bundle: usize) {
        let (pieces, mut carries) = (self.tiling.pieces(), [kernels.start; MAX_LONG_LINES]);
        for piece in 0..pieces {
            let tile = self.tiling.tile(bundle, piece);
            // SAFETY: the tile is the caller's, and its results are written before they are read.
            unsafe {
                let block = stage.load(&tile);
                stage.store(&tile, |out| {
                    (kernels.pieces)(out, block);
                    if pieces > 1 {
                        let before = carries;
                        self.advance(kernels, &tile, out, &mut carries);
                        if piece > 0 {
                            self.offset(kernels, &tile, out, out, before.as_ptr());
                        }
                    }
                });
            }
        }
    }

    /// Scans one bundle of lines on `threads` threads.
    pub(super) unsafe fn in_rounds(&self, kernels: RowScan, job: Job<'_>, threads: usize, bundle: usize) {
        let (pieces, mut carries) = (self.tiling.pieces(), [kernels.start; MAX_LONG_LINES]);
        for first in (0..pieces).step_by(threads * ROUND_TILES) {
            let count = (pieces - first).min(threads * ROUND_TILES);
            let held = |stage: &Stage, number: usize| {
                let tile = self.tiling.tile(bundle, first + number);
                let place = job.scratch.get().wrapping_add(threads * self.seat_bytes + number * self.held_bytes());
                let row_stride = tile.matrix(self.tiling.method)[1] as isize;
                let spare = Target { ptr: place.wrapping_add(size_of::<Carries>()), row_stride };
                Held { tile, own: stage.in_place(&tile).unwrap_or(spare), before: place.cast() }
            };
            // SAFETY: in each step a tile and its place in the scratch are one thread's alone, and the step reads what
            // the one before has written there.
            unsafe {
                job.pool.run(threads, count, |seat, numbers| {
                    let stage = self.stage(job, seat);
                    for Held { tile, own, .. } in numbers.map(|number| held(&stage, number)) {
                        (kernels.pieces)(own, stage.load(&tile));
                    }
                });
                for Held { tile, own, before } in (0..count).map(|number| held(&self.stage(job, 0), number)) {
                    before.copy_from_nonoverlapping(carries.as_ptr(), tile.matrix(self.tiling.method)[0]);
                    self.advance(kernels, &tile, own, &mut carries);
                }
                job.pool.run(threads, count, |seat, numbers| {
                    let stage = self.stage(job, seat);
                    for Held { tile, own, before } in numbers.map(|number| held(&stage, number)) {
                        stage.store(&tile, |out| self.offset(kernels, &tile, out, own, before));
                    }
                });
            }
        }
    }

    /// The scratch that a round needs, beyond each thread's own.
    pub(super) fn round_bytes(&self, threads: usize) -> usize {
        self.tiling.pieces().min(threads * ROUND_TILES) * self.held_bytes()
    }

    fn held_bytes(&self) -> usize {
        size_of::<Carries>() + (self.tiling.tile_len() * self.size).next_multiple_of(CACHE_LINE)
    }

    /// Moves `carries` past a tile whose own results are at `own`.
    unsafe fn advance(&self, kernels: RowScan, tile: &Tile, own: Target, carries: &mut Carries) {
        let [lines, len] = tile.matrix(self.tiling.method);
        for (row, carry) in carries[..lines].iter_mut().enumerate() {
            // SAFETY: this is a row's last result.
            *carry = unsafe { (kernels.advance)(*carry, self.row(own, row).add((len - 1) * self.size)) };
        }
    }

    /// Writes a tile's `own` results, offset by `carries`, to `out`, which may be the same place.
    unsafe fn offset(&self, kernels: RowScan, tile: &Tile, out: Target, own: Target, carries: *const Carry) {
        let [lines, len] = tile.matrix(self.tiling.method);
        for row in 0..lines {
            // SAFETY: this is a row of both matrices, and there is a carry for each.
            unsafe { (kernels.offset)(self.row(out, row), self.row(own, row), len, *carries.add(row)) };
        }
    }

    fn row(&self, matrix: Target, row: usize) -> *mut u8 {
        matrix.ptr.wrapping_offset((row * self.size) as isize * matrix.row_stride)
    }
}
