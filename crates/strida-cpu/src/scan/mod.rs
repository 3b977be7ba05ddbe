//! Running reductions, a tile at a time.
//!
//! Threads share out the bundles of lines, or if there are too few of those, the pieces of each.

mod along;
mod stage;
mod tiling;

use strida_core::op::scan::{Running, Scan};
use strida_core::{DType, Kind, Result, Spec};
use strida_kernels::{Fold, RowScan, ScanKernels, column_state_bytes};

use self::stage::{Side, Stage};
use self::tiling::{Method, Tiling};
use crate::axes::{self, Axis};
use crate::copy::Edge;
use crate::task::{BYTE_COST, Job, Scratch, Split, Task};

/// The picoseconds that a byte takes to be read, scanned and written.
const SCAN_BYTE_COST: usize = 4 * BYTE_COST;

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
    Pieces(RowScan, usize),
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
        let tiling = Tiling::new(line, others, size, &kernels, threads);
        let (bundles, tile_len) = (tiling.bundles(), tiling.tile_len());
        // Sharing pieces costs about a third more work, so it must save more than that in idle threads.
        let is_uneven = 3 * bundles.next_multiple_of(threads) >= 4 * bundles;
        let sharing = if let Method::Rows(kernels) = tiling.method
            && is_uneven
            && tiling.pieces() >= 2 * threads
        {
            Sharing::Pieces(kernels, threads)
        } else {
            Sharing::Bundles(Split::new(bundles, (tile_len * cost).saturating_mul(tiling.pieces()), threads))
        };

        let mut scratch = Scratch::default();
        let buffers = [(); 3].map(|()| scratch.reserve(tile_len * size));
        let columns = if let Method::Columns = tiling.method { tile_len / tiling.piece_len() } else { 0 };
        let state = scratch.reserve(column_state_bytes(columns * size));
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

    /// Scans one bundle of lines, which is this thread's alone, as is the `state`.
    unsafe fn scan(&self, stage: &Stage, state: *mut u8, bundle: usize) {
        // SAFETY: the tiles are the caller's, and the state follows them in order.
        unsafe {
            if let Method::Rows(kernels) = self.tiling.method {
                return self.along(kernels, stage, bundle);
            }
            for piece in 0..self.tiling.pieces() {
                let tile = self.tiling.tile(bundle, piece);
                let block = stage.load(&tile);
                stage.store(&tile, |out| match self.tiling.method {
                    Method::Slabs(kernel, slab) => kernel(out.ptr, block.ptr, block.cols, slab),
                    _ => (self.kernels.columns)(out, block, state, piece * self.tiling.piece_len()),
                });
            }
        }
    }
}

impl Task for Scanner {
    fn scratch_bytes(&self) -> usize {
        match self.sharing {
            Sharing::Bundles(split) => split.threads * self.seat_bytes,
            Sharing::Pieces(_, threads) => threads * self.seat_bytes + self.round_bytes(threads),
        }
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        // SAFETY: the tiles lie within the operands, each is run once, and each seat has scratch of its own.
        unsafe {
            match self.sharing {
                Sharing::Bundles(split) => split.run(job.pool, |seat, claims| {
                    let (stage, state) =
                        (self.stage(job, seat), job.scratch.get().add(seat * self.seat_bytes + self.state));
                    claims.flatten().for_each(|bundle| self.scan(&stage, state, bundle));
                }),
                Sharing::Pieces(kernels, threads) => {
                    (0..self.tiling.bundles()).for_each(|bundle| self.in_rounds(kernels, job, threads, bundle));
                }
            }
        }
        Ok(())
    }
}
