//! Updates by index.
//!
//! No two threads ever touch one element, and each element gets its updates in order. So duplicates need no atomics, the
//! result never varies, and a promise that there are none is not needed.

use std::ops::Range;

use strida_core::op::{self, BinaryOp, Combine, ElementOp};
use strida_core::{Result, Spec};
use strida_kernels::index::{Mover, Runs, Side, keep_within, mover};
use strida_simd::{CACHE_LINE, prefetch};

use super::walk::{DATA, MAX_POINTS, Walk};
use crate::map::{Map, byte_span};
use crate::task::{Job, Split, Task};

/// Threads that each look at every index gain only if a run has this many bytes...
const OWNED_RUN_BYTES: usize = 32;
/// ...or if the data has this many, so that most updates miss the cache.
const OWNED_DATA_BYTES: usize = 16 << 20;
/// Short runs that are scattered this widely are prefetched. Stores that miss the cache overlap less than loads do.
const PREFETCH_REACH: usize = 1 << 20;

pub(crate) struct Scatter {
    /// From the data to the result, unless they are the same memory.
    copy: Map,
    /// Absent if the space is empty.
    updates: Option<Updates>,
}

struct Updates {
    walk: Walk,
    update: Mover,
    prefetches: bool,
    /// The bytes of the result, counted from its origin.
    span: Range<isize>,
    /// How many threads each apply the updates that land in their own part of the span.
    owners: usize,
    /// Consecutive tiles that may update the same elements. With one owner, threads share such groups.
    group: usize,
    split: Split,
}

impl Scatter {
    pub(crate) fn new(op: op::Scatter<'_>, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Scatter {
        let copy = Map::of_step(ElementOp::Cast(output.dtype), &inputs[..1], output, threads);
        Scatter {
            copy,
            updates: (!op.addressing.shape.contains(&0)).then(|| Updates::new(op, inputs, output, threads)),
        }
    }
}

impl Updates {
    fn new(op: op::Scatter<'_>, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Updates {
        let walk =
            Walk::new(op.addressing, &op.addressing.order(output.layout), output, inputs[1].layout, &inputs[2..]);
        let combine = match op.combine {
            Combine::Set => None,
            Combine::Add => Some(BinaryOp::Add),
            Combine::Multiply => Some(BinaryOp::Multiply),
            Combine::Max => Some(BinaryOp::Maximum),
            Combine::Min => Some(BinaryOp::Minimum),
        };
        let update = mover(combine, output.dtype).expect("the rule admits the dtype");

        let (tiling, span) = (&walk.tiling, byte_span(output));
        let threads = if walk.has_windows { 1 } else { Split::new(tiling.tiles(), walk.tile_cost(), threads).threads };
        let apart = tiling.axes.iter().take_while(|axis| axis.len == 1 || axis.strides[DATA] != 0).count();
        let groups = tiling.cuts(apart);
        let repays_owners = walk.run_bytes >= OWNED_RUN_BYTES || span.len() >= OWNED_DATA_BYTES;
        let owners = if groups < threads && repays_owners { threads } else { 1 };
        let (units, group) = if owners > 1 { (owners, tiling.tiles()) } else { (groups, tiling.tiles() / groups) };
        let split = Split::new(units, walk.tile_cost().saturating_mul(group), threads);
        Updates {
            prefetches: walk.run_bytes <= CACHE_LINE && walk.reach() >= PREFETCH_REACH,
            walk,
            update,
            span,
            owners,
            group,
            split,
        }
    }

    /// Applies the updates of `tiles` that land in the part of the result that is `owner`'s.
    unsafe fn apply(&self, tiles: impl Iterator<Item = Range<usize>>, owner: usize, job: Job<'_>) -> Result<()> {
        let (result, share) = (job.outputs[0], self.span.len().div_ceil(self.owners) as isize);
        let (start, mut kept) = (self.span.start + owner as isize * share, None);
        let update = |runs: Runs<'_>, is_whole: bool| {
            let mut runs = runs;
            if self.owners > 1 || !is_whole {
                let start = start - runs.to.origin.addr().wrapping_sub(result.get().addr()) as isize;
                let [to, from] = kept.get_or_insert([[0; MAX_POINTS]; 2]);
                let count = keep_within(start..start + share, [runs.to.offsets, runs.from.offsets], [to, from]);
                (runs.to, runs.from) = (
                    Side { offsets: &to[..count], ..runs.to },
                    Side { offsets: &from[..count], is_dense: false, ..runs.from },
                );
            }
            if self.prefetches {
                runs.to.offsets.iter().for_each(|&offset| prefetch(runs.to.origin.wrapping_offset(offset)));
            }
            // SAFETY: the runs that remain are in range, and no other thread has any of their elements.
            unsafe { (self.update)(&runs) };
        };
        // SAFETY: the caller vouches for the job.
        unsafe { self.walk.visit(tiles, [result, job.inputs[1]], &job.inputs[2..], update) }
    }
}

impl Task for Scatter {
    fn scratch_bytes(&self) -> usize {
        self.copy.scratch_bytes()
    }

    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        let (data, indices) = (&job.inputs[..1], &job.inputs[2..]);
        // SAFETY: the operands are those that were planned for.
        unsafe {
            self.copy.run(Job { inputs: data, ..job })?;
            let Some(updates @ &Updates { ref walk, owners, group, split, .. }) = self.updates.as_ref() else {
                return Ok(());
            };
            if data[0].get() == job.outputs[0].get() {
                // An error must leave the only copy of the data as it was.
                walk.check(indices)?;
            }
            walk.share(split, job.pool, indices, |claims| match owners {
                1 => updates.apply(claims.map(|groups| groups.start * group..groups.end * group), 0, job),
                _ => claims.flatten().try_for_each(|owner| updates.apply(std::iter::once(0..group), owner, job)),
            })
        }
    }
}
