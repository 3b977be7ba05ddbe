//! Evenly spaced values.

use strida_core::op::ElementOp;
use strida_core::{Constant, Element, Result, Scalar, Spec};
use strida_kernels::{Kernel, Operand};

use crate::task::{BYTE_COST, Job, Split, Task};

/// Values computed on the stack before they are cast to the output.
const BLOCK: usize = 256;

pub(crate) struct Arange {
    start: Scalar,
    step: Scalar,
    cast: Kernel,
    size: usize,
    split: Split,
}

impl Arange {
    pub(crate) fn new(start: &Constant, step: &Constant, output: Spec<'_>, threads: usize) -> Arange {
        let cast =
            strida_kernels::element(ElementOp::Cast(output.dtype), start.dtype()).expect("a real casts to anything");
        let split = Split::new(output.layout.len(), 24 * BYTE_COST, threads);
        Arange { start: start.value(), step: step.value(), cast, size: output.dtype.size(), split }
    }

    /// Writes `value(base, offset)` at each index `base + offset`. A small offset converts to a float in vectors.
    unsafe fn fill<T: Element + Default>(&self, job: Job<'_>, value: impl Fn(usize, i32) -> T + Sync) {
        self.split.run(job.pool, |_, claims| {
            let mut block = [T::default(); BLOCK];
            for claim in claims {
                for base in claim.clone().step_by(BLOCK) {
                    let values = &mut block[..BLOCK.min(claim.end - base)];
                    (0..).zip(&mut *values).for_each(|(offset, slot)| *slot = value(base, offset));
                    let operand = Operand { ptr: values.as_ptr().cast(), repeats: false };
                    // SAFETY: these elements of the output are this thread's alone.
                    unsafe { (self.cast)(job.outputs[0].get().add(base * self.size), &operand, values.len()) };
                }
            }
        });
    }
}

impl Task for Arange {
    unsafe fn run(&self, job: Job<'_>) -> Result<()> {
        // SAFETY: the cast was chosen for the constants' dtype, which is the one filled in.
        unsafe {
            if let Scalar::Integer(_) = self.start {
                let (start, step) = (i64::from_scalar(self.start), i64::from_scalar(self.step));
                self.fill(job, |base, offset| start.wrapping_add((base as i64 + i64::from(offset)).wrapping_mul(step)));
            } else {
                let (start, step) = (self.start.to_f64(), self.step.to_f64());
                self.fill(job, |base, offset| start + (base as f64 + f64::from(offset)) * step);
            }
        }
        Ok(())
    }
}
