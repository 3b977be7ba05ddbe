//! Describes matrix products to `strida-gemm`.

use strida_core::{PerAxis, Result, Spec};
use strida_gemm::{Axis, Gemm, Product};

use crate::task::{Job, Task};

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
