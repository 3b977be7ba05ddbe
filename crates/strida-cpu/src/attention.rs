//! Describes attention to `strida-gemm`.

use strida_core::{DType, Layout, PerAxis, Result, Spec, op};
use strida_gemm::{Attention, AttentionProblem, Axis, MaskKind};

use crate::task::{Job, Task, no_kernel};

pub(crate) fn overrides(inputs: &[Spec<'_>]) -> bool {
    matches!(inputs[0].dtype, DType::F32 | DType::F64)
}

pub(crate) fn plan(config: op::Attention, inputs: &[Spec<'_>], output: Spec<'_>, threads: usize) -> Result<Attention> {
    if !overrides(inputs) {
        return Err(no_kernel("attention", output));
    }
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
        mask: inputs.get(3).map(|mask| if mask.dtype == DType::Bool { MaskKind::Keep } else { MaskKind::Bias }),
        causal: config.causal,
        scale: config.scale.0,
    };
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
