//! Reads by index. Every tile has its own part of the result, so threads share the tiles freely.

use strida_core::{Result, Spec, op};
use strida_kernels::index::{Mover, Runs, mover};

use super::walk::Walk;
use crate::task::{Job, Split, Task};

pub(crate) struct Gather {
    walk: Walk,
    copy: Mover,
    split: Split,
}

impl Gather {
    pub(crate) fn new(op: op::Gather<'_>, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Gather {
        let walk = Walk::new(op.0, &output.layout.axis_order(), inputs[0], output.layout, &inputs[1..]);
        let split = Split::new(walk.tiling.tiles(), walk.tile_cost(), threads);
        Gather { walk, copy: mover(None, output.dtype).expect("any dtype can be copied"), split }
    }
}

impl Task for Gather {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        let (sides, indices) = ([inputs[0], outputs[0]], &inputs[1..]);
        // SAFETY: a gather drops nothing, so the runs that it is shown are in range. Their results are this thread's.
        unsafe {
            let copy = |runs: Runs<'_>, _| (self.copy)(&Runs { to: runs.from, from: runs.to, ..runs });
            self.walk.share(self.split, pool, indices, |tiles| self.walk.visit(tiles, sides, indices, copy))
        }
    }
}
