//! Describes attention to `strida-gemm`.

use strida_core::{Error, Layout, PerAxis, Result, Spec, op};
use strida_gemm::{Attention, AttentionProblem, Axis};

use crate::task::{Job, Task};

/// Rows longer than this, which only a broadcast can make, would need more scratch than a size can count.
const MAX_DEPTH: u64 = 1 << 36;

pub(crate) fn plan(config: op::Attention, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Result<Attention> {
    let (shape, rank) = (output.layout.shape(), output.layout.rank());
    let (row, col) = (rank - 2, rank - 1);
    let (q, k, v) = (inputs[0].layout, inputs[1].layout, inputs[2].layout);
    let no_mask = Layout::SCALAR;
    let mask = inputs.get(3).map_or(&no_mask, |mask| mask.layout);
    let stride = |layout: &Layout, axis| layout.broadcast_stride(axis, rank);

    let batch: PerAxis<_> =
        (0..row).map(|axis| Axis { len: shape[axis], strides: [q, k, v, mask].map(|x| stride(x, axis)) }).collect();
    let problem = AttentionProblem {
        dtype: output.dtype,
        batch: &batch,
        queries: Axis { len: shape[row], strides: [stride(q, row), stride(mask, row)] },
        keys: Axis { len: k.shape()[k.rank() - 2], strides: [stride(k, row), stride(v, row), stride(mask, col)] },
        depth: Axis { len: q.shape()[q.rank() - 1], strides: [stride(q, col), stride(k, col)] },
        value_depth: Axis { len: shape[col], strides: [stride(v, col)] },
        out_strides: &output.layout.strides()[..col],
        mask: inputs.get(3).map(|mask| mask.dtype),
        causal: config.causal,
        scale: config.scale.0,
    };
    let depth = problem.depth.len.max(problem.value_depth.len);
    if depth as u64 > MAX_DEPTH {
        return Err(Error::out_of_memory(depth.saturating_mul(output.dtype.size())));
    }
    Ok(Attention::new(&problem, threads))
}

impl Task for Attention {
    fn scratch_bytes(&self) -> usize {
        Attention::scratch_bytes(self)
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        let inputs =
            std::array::from_fn(|index| inputs.get(index).map_or(std::ptr::null(), |input| input.get().cast_const()));
        // SAFETY: the operands are those that `plan` described.
        unsafe { Attention::run(self, inputs, outputs[0].get(), scratch.get(), pool) };
        Ok(())
    }
}
