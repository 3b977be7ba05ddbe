//! Compiled code: stages that run in turn over each block of a dense row.
//!
//! Stages name *slots*: the inputs, then the results, then spills that hold one accumulator and temporaries that hold
//! one block.

use std::ops::Range;

use strida_kernels::{Kernel, Operand};

use super::instruction::Instruction;
use super::machine::{Machine, Place, Writes};
use crate::copy::copy_streaming;

/// A shorter end of a row is added to the block before it, since it would not fill the accumulator.
pub(super) const LEAST_BLOCK: usize = 128;

pub(super) enum Stage {
    /// One step, by its slice kernel.
    Call { kernel: Kernel, result: usize, operands: [usize; 3] },
    /// Several steps, in the machine's registers.
    Chain { machine: Machine, instructions: Range<usize> },
    /// Moves a call's block from a temporary to a result that is too large for the cache.
    Evict { from: usize, to: usize },
}

/// What a slot after the results is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Local {
    /// A value that one chain sets aside and takes up again.
    Spill,
    /// A value that passes from one stage to another.
    Temporary,
}

pub(super) struct Code {
    pub(super) stages: Vec<Stage>,
    pub(super) instructions: Vec<Instruction>,
    pub(super) locals: Vec<Local>,
    /// The bytes that each temporary needs.
    pub(super) temporary_bytes: usize,
    /// The elements that go through all stages before the next ones start. The last block may have more.
    pub(super) block: usize,
}

impl Code {
    /// Runs every stage on `len` elements, and leaves `places` as it found them.
    ///
    /// `steps` gives the bytes from one element to the next for each input and result, or zero if it repeats.
    ///
    /// # Safety
    ///
    /// Each input and result is valid for `len` elements, or one if it repeats, and each local for its size. If
    /// `writes.stream`, the thread fences its streams before the results are used.
    #[inline]
    pub(super) unsafe fn run(&self, places: &mut [Place], steps: &[usize], len: usize, writes: Writes) {
        let shift = |places: &mut [Place], elements: isize| {
            for (place, &step) in places.iter_mut().zip(steps) {
                place.start = place.start.wrapping_offset(elements * step as isize);
            }
        };
        let mut done = 0;
        loop {
            let count = if len - done < self.block.saturating_add(LEAST_BLOCK) { len - done } else { self.block };
            for stage in &self.stages {
                // SAFETY: the places hold `count` elements from here.
                unsafe { self.run_stage(stage, places, steps, count, writes) };
            }
            if done + count == len {
                break;
            }
            shift(places, count as isize);
            done += count;
        }
        if done > 0 {
            shift(places, -(done as isize));
        }
    }

    #[inline]
    unsafe fn run_stage(&self, stage: &Stage, places: &[Place], steps: &[usize], count: usize, writes: Writes) {
        match *stage {
            Stage::Call { kernel, result, operands } => {
                let operand = |slot: usize| Operand { ptr: places[slot].start, repeats: steps.get(slot) == Some(&0) };
                let operands = [operand(operands[0]), operand(operands[1]), operand(operands[2])];
                // SAFETY: the caller vouches for the places, which overlap only exactly.
                unsafe { kernel(places[result].start, operands.as_ptr(), count) };
            }
            Stage::Chain { machine, ref instructions } => {
                // SAFETY: as above. A chain overwrites no temporary that it was handed, so it can repeat.
                unsafe { machine(&self.instructions[instructions.clone()], places, count, writes) };
            }
            Stage::Evict { from, to } => {
                let copy = if writes.stream { copy_streaming } else { std::ptr::copy_nonoverlapping };
                // SAFETY: the temporary holds `count` elements of the result.
                unsafe { copy(places[from].start, places[to].start, count * steps[to]) };
            }
        }
    }
}
