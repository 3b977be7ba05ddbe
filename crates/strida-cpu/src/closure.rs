//! Runs a user's function over runs of elements.

use std::slice;

use smallvec::SmallVec;
use strida_core::op::Closure;
use strida_core::{Result, Spec};

use crate::task::{Job, Split, Task};

/// The picoseconds that a call is taken to cost, which is about that of a function of the standard library.
const CALL_COST: usize = 1500;

pub(crate) struct Apply {
    closure: Closure,
    /// Of an element of each input, and then of the result.
    sizes: SmallVec<[usize; 3]>,
    split: Split,
}

impl Apply {
    pub(crate) fn new(closure: &Closure, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Apply {
        let sizes = inputs.iter().chain([&output]).map(|spec| spec.dtype.size()).collect();
        Apply { closure: closure.clone(), sizes, split: Split::new(output.layout.len(), CALL_COST, threads) }
    }
}

impl Task for Apply {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        self.split.run(pool, |_, claims| {
            for claim in claims {
                let (start, len, size) = (claim.start, claim.len(), self.sizes[inputs.len()]);
                // SAFETY: every operand is one dense run from its origin, and this part of the result is this thread's.
                unsafe {
                    let operands: SmallVec<[_; 2]> = (inputs.iter().zip(&self.sizes))
                        .map(|(input, size)| slice::from_raw_parts(input.get().add(start * size), len * size))
                        .collect();
                    let result = slice::from_raw_parts_mut(outputs[0].get().add(start * size).cast(), len * size);
                    self.closure.call(&operands, result);
                }
            }
        });
        Ok(())
    }
}
