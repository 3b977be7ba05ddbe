//! Describes matrix products and attention to `strida-gemm`.

use strida_core::{DType, Layout, PerAxis, Result, Spec, op};
use strida_gemm::{Attention, AttentionProblem, Axis, Gemm, MaskKind, Product};

use crate::task::{Job, Task, no_kernel};

pub(crate) fn matmul(a: Spec<'_>, b: Spec<'_>, threads: usize) -> Gemm {
    let (mut left, mut right) = (a.layout.axes().rev(), b.layout.axes().rev());
    // A vector is one row on the left, and one column on the right.
    let (k, m) = (left.next().expect("a has an axis"), left.next().unwrap_or((1, 0)));
    let n = if b.layout.rank() > 1 { right.next() } else { None }.unwrap_or((1, 0));
    let (_, k_in_b) = right.next().expect("b has an axis");

    let mut batch = PerAxis::new();
    while left.len() + right.len() > 0 {
        let sides = [left.next(), right.next()].map(|axis| axis.filter(|&(len, _)| len != 1).unwrap_or((1, 0)));
        batch.push(Axis { len: sides[0].0.max(sides[1].0), strides: sides.map(|(_, stride)| stride) });
    }
    batch.reverse();
    let single = |(len, stride)| Axis { len, strides: [stride] };
    let k = Axis { len: k.0, strides: [k.1, k_in_b] };
    Gemm::new(&Product { dtype: a.dtype, batch: &batch, m: single(m), n: single(n), k }, threads)
}

impl Task for Gemm {
    fn scratch_bytes(&self) -> usize {
        Gemm::scratch_bytes(self)
    }

    unsafe fn run(&self, Job { pool, inputs, outputs, scratch }: Job<'_>) -> Result<()> {
        // SAFETY: the operands are those that `matmul` described, and the output is contiguous.
        unsafe { Gemm::run(self, inputs[0].get(), inputs[1].get(), outputs[0].get(), scratch.get(), pool) };
        Ok(())
    }
}

pub(crate) fn attention(
    config: op::Attention,
    inputs: &[Spec<'_>],
    output: Spec<'_>,
    threads: usize,
) -> Result<Attention> {
    if !matches!(output.dtype, DType::F32 | DType::F64) {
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
        scale: config.scale,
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
        // SAFETY: the operands are those that `attention` described.
        unsafe { Attention::run(self, inputs, outputs[0].get(), scratch.get(), pool) };
        Ok(())
    }
}
