//! Running reductions, a tile at a time.
//!
//! Threads share out the bundles of lines. When there are too few, they share the pieces of each instead: all scan
//! pieces on their own, one works out the carries, and all offset the pieces by them. Those are the calls that one thread
//! makes too, so the bits are the same.

mod stage;
mod tiling;

use std::mem::MaybeUninit;
use std::ops::Range;

use strida_core::op::scan::{Running, Scan};
use strida_core::{DType, Kind, Result, Spec};
use strida_kernels::{Carry, Fold, RowScan, ScanKernels, Target, column_state_bytes};

use self::stage::{Side, Stage};
use self::tiling::{MAX_LONG_LINES, Method, Tiling};
use crate::axes::{self, Axis};
use crate::copy::Edge;
use crate::task::{BYTE_COST, Job, Scratch, Split, Task};

/// The picoseconds that a byte takes to be read, scanned and written.
const SCAN_BYTE_COST: usize = 4 * BYTE_COST;
/// Tiles that each thread scans before the carries are worked out. More wait less; fewer stay in its own cache.
const ROUND_TILES: usize = 8;

pub(crate) fn plan(op: Scan, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(Box::new(Scanner::new(op, inputs[0], outputs[0], threads)))
}

struct Scanner {
    kernels: ScanKernels,
    /// Bytes in an element, as the kernels see it.
    size: usize,
    tiling: Tiling,
    input: Side,
    output: Side,
    sharing: Sharing,
    /// Where a thread's buffers and its columns' state are in its scratch, and the size of that.
    buffers: [usize; 3],
    state: usize,
    seat_bytes: usize,
}

enum Sharing {
    Bundles(Split),
    /// Among this many threads.
    Pieces(usize),
}

impl Scanner {
    fn new(op: Scan, input: Spec<'_>, output: Spec<'_>, threads: usize) -> Scanner {
        let fold = match (op.running, op.dtype) {
            (Running::Max, _) | (Running::Sum, DType::Bool) => Fold::Max,
            (Running::Min, _) | (Running::Prod, DType::Bool) => Fold::Min,
            (Running::Sum, _) => Fold::Sum,
            (Running::Prod, _) => Fold::Prod,
        };
        // A complex sum is the sum of each part, along a further axis.
        let is_pairs = fold == Fold::Sum && op.dtype.kind() == Kind::Complex;
        let (parts, [from, to]) = if is_pairs { (2, [op.dtype.real(); 2]) } else { (1, [input.dtype, op.dtype]) };
        let dtype = if to.kind() <= Kind::Integer && to.size() < 4 { DType::I32 } else { to.compute() };
        let kernels = strida_kernels::scan(fold, dtype).expect("the rule admits only dtypes that have a scan");

        let axis = |axis| {
            let Axis { len, strides } =
                Axis::of(output.layout.shape(), axis, [input.layout, output.layout].into_iter());
            Axis { len, strides: strides.iter().map(|stride| stride * parts).collect() }
        };
        let others = output.layout.axis_order().into_iter().filter(|&other| other != op.axis).map(axis);
        let others = axes::merge(others.chain([Axis { len: parts as usize, strides: [1, 1][..].into() }]));
        let Axis { len, strides } = axis(op.axis);
        let (sign, start) = if op.reverse { (-1, len as isize - 1) } else { (1, 0) };
        let line = Edge { len, from: sign * strides[0], to: sign * strides[1] };

        let (size, cost) = (dtype.size(), dtype.size() * SCAN_BYTE_COST);
        let threads = Split::new(output.layout.len(), cost * parts as usize, threads).threads;
        let tiling = Tiling::new(line, others, size, kernels.rows.is_some(), threads);
        let (bundles, tile_len) = (tiling.bundles(), tiling.tile_len());
        // Sharing pieces costs about a third more work, so it must save more than that in idle threads.
        let is_uneven = 3 * bundles.next_multiple_of(threads) >= 4 * bundles;
        let sharing = if tiling.method == Method::Rows && is_uneven && tiling.pieces() >= 2 * threads {
            Sharing::Pieces(threads)
        } else {
            Sharing::Bundles(Split::new(bundles, (tile_len * cost).saturating_mul(tiling.pieces()), threads))
        };

        let mut scratch = Scratch::default();
        let buffers = [(); 3].map(|()| scratch.reserve(tile_len * size));
        let state = scratch.reserve(column_state_bytes(tile_len / tiling.piece_len() * size));
        let input = Side::new(from, [from, dtype], start * strides[0]);
        let output = Side::new(to, [dtype, to], start * strides[1]);
        Scanner { kernels, size, tiling, input, output, sharing, buffers, state, seat_bytes: scratch.bytes }
    }

    fn stage(&self, job: Job<'_>, seat: usize) -> Stage {
        Stage {
            method: self.tiling.method,
            input: (self.input, job.inputs[0].get()),
            output: (self.output, job.outputs[0].get()),
            buffers: self.buffers.map(|offset| job.scratch.get().wrapping_add(seat * self.seat_bytes + offset)),
        }
    }

    /// The kernels along rows, if that is the method.
    fn rows(&self) -> Option<RowScan> {
        self.kernels.rows.filter(|_| self.tiling.method == Method::Rows)
    }

    /// Scans one bundle of lines from end to end.
    unsafe fn down_columns(&self, stage: &Stage, state: *mut u8, bundle: usize) {
        for piece in 0..self.tiling.pieces() {
            let (tile, first) = (self.tiling.tile(bundle, piece), piece * self.tiling.piece_len());
            // SAFETY: the tile is this thread's alone, and the state has followed the bundle's earlier tiles.
            unsafe {
                let block = stage.load(&tile);
                stage.store(&tile, |out| (self.kernels.columns)(out, block, state, first));
            }
        }
    }

    /// Scans one bundle of lines from end to end.
    unsafe fn along_rows(&self, rows: RowScan, stage: &Stage, bundle: usize) {
        let (pieces, mut carries) = (self.tiling.pieces(), [rows.start; MAX_LONG_LINES]);
        for piece in 0..pieces {
            let tile = self.tiling.tile(bundle, piece);
            // SAFETY: the tile is this thread's alone, and each row of results is written before it is read.
            unsafe {
                let block = stage.load(&tile);
                stage.store(&tile, |out| {
                    (rows.pieces)(out, block);
                    for (row, carry) in carries.iter_mut().enumerate().take(if pieces > 1 { block.rows } else { 0 }) {
                        let (own, before) = (self.row(out, row), *carry);
                        *carry = (rows.advance)(before, own.add((block.cols - 1) * self.size));
                        if piece > 0 {
                            (rows.offset)(own, own, block.cols, before);
                        }
                    }
                });
            }
        }
    }

    /// Scans one bundle of lines from end to end, in rounds of a few tiles for each of `threads`.
    unsafe fn in_rounds(&self, rows: RowScan, job: Job<'_>, threads: usize, bundle: usize) {
        let (pieces, mut carries) = (self.tiling.pieces(), [rows.start; MAX_LONG_LINES]);
        for first in (0..pieces).step_by(threads * ROUND_TILES) {
            let count = (pieces - first).min(threads * ROUND_TILES);
            let held = |number: usize| {
                let tile = self.tiling.tile(bundle, first + number);
                let at = job.scratch.get().wrapping_add(threads * self.seat_bytes + number * self.held_bytes());
                let ([lines, len], ptr) = (tile.matrix(Method::Rows), at.wrapping_add(size_of::<Carries>()));
                (tile, 0..lines, len, at.cast::<Carry>(), Target { ptr, row_stride: len as isize })
            };
            // SAFETY: in each step a tile and its place in the scratch are one thread's alone, and the step reads what
            // the one before has written there.
            unsafe {
                job.pool.run(threads, count, |seat, numbers| {
                    let stage = self.stage(job, seat);
                    numbers.map(held).for_each(|(tile, .., own)| (rows.pieces)(own, stage.load(&tile)));
                });
                for (_, lines, len, before, own) in (0..count).map(held) {
                    for (row, carry) in lines.zip(&mut carries) {
                        before.add(row).write(*carry);
                        *carry = (rows.advance)(*carry, self.row(own, row).add((len - 1) * self.size));
                    }
                }
                job.pool.run(threads, count, |seat, numbers| {
                    let stage = self.stage(job, seat);
                    for (tile, lines, len, before, own) in numbers.map(held) {
                        let offset =
                            |out, row| (rows.offset)(self.row(out, row), self.row(own, row), len, *before.add(row));
                        stage.store(&tile, |out| Range::for_each(lines, |row| offset(out, row)));
                    }
                });
            }
        }
    }

    /// The bytes that a round holds for each tile: the carries that come before it, and its own results.
    fn held_bytes(&self) -> usize {
        size_of::<Carries>() + (self.tiling.tile_len() * self.size).next_multiple_of(strida_simd::CACHE_LINE)
    }

    fn row(&self, matrix: Target, row: usize) -> *mut u8 {
        matrix.ptr.wrapping_offset((row * self.size) as isize * matrix.row_stride)
    }
}

type Carries = MaybeUninit<[Carry; MAX_LONG_LINES]>;

impl Task for Scanner {
    fn scratch_bytes(&self) -> usize {
        match self.sharing {
            Sharing::Bundles(split) => split.threads * self.seat_bytes,
            Sharing::Pieces(threads) => threads * (self.seat_bytes + ROUND_TILES * self.held_bytes()),
        }
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        // SAFETY: the tiles lie within the operands, each is run once, and each seat has scratch of its own.
        unsafe {
            match (&self.sharing, self.rows()) {
                (&Sharing::Pieces(threads), Some(rows)) => {
                    (0..self.tiling.bundles()).for_each(|bundle| self.in_rounds(rows, job, threads, bundle));
                }
                (Sharing::Pieces(_), None) => unreachable!("only pieces of rows are shared"),
                (Sharing::Bundles(split), rows) => split.run(job.pool, |seat, claims| {
                    let (stage, state) =
                        (self.stage(job, seat), job.scratch.get().add(seat * self.seat_bytes + self.state));
                    for bundle in claims.flatten() {
                        match rows {
                            Some(rows) => self.along_rows(rows, &stage, bundle),
                            None => self.down_columns(&stage, state, bundle),
                        }
                    }
                }),
            }
        }
        Ok(())
    }
}
