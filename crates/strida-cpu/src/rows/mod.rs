//! Softmax and layer normalisation, a block of dense rows at a time.

use strida_core::op::rows;
use strida_core::{DType, Result, Spec};
use strida_kernels::Block;

use crate::axes::{self, Axes, Axis};
use crate::task::{BYTE_COST, Job, Split, Task, no_kernel};

/// The picoseconds that a byte takes, in about as many passes over its row as these kernels make.
const ROW_BYTE_COST: usize = 8 * BYTE_COST;

pub(crate) fn overrides(op: rows::Rows, inputs: &[Spec<'_>]) -> bool {
    let (rows::Rows::Softmax { axis } | rows::Rows::LayerNorm { axis, .. }) = op;
    matches!(inputs[0].dtype, DType::F32 | DType::F64) && are_dense(inputs, axis)
}

pub(crate) fn plan(op: rows::Rows, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(Box::new(match op {
        rows::Rows::Softmax { axis } => Rows::softmax(inputs[0], outputs[0], axis, threads)?,
        rows::Rows::LayerNorm { axis, epsilon, weight, bias } => {
            Rows::layer_norm(inputs, outputs[0], axis, epsilon.0, [weight, bias], threads)?
        }
    }))
}

/// Whether each input's elements are adjacent along `axis`, or for the affine vectors along their only one.
fn are_dense(inputs: &[Spec<'_>], axis: usize) -> bool {
    let x = inputs[0].layout;
    (x.shape()[axis] == 1 || x.strides()[axis] == 1)
        && !x.may_overlap()
        && inputs[1..].iter().all(|vector| vector.layout.is_contiguous())
}

enum Kernel {
    Softmax(unsafe fn(*mut u8, Block)),
    /// With whether there is a weight, and whether there is a bias.
    LayerNorm(unsafe fn(*mut u8, Block, *const u8, *const u8, f64), f64, [bool; 2]),
}

pub(crate) struct Rows {
    kernel: Kernel,
    dtype: DType,
    cols: usize,
    /// The other axes, in the output's order, with the input's strides. There is at least one.
    axes: Axes,
    split: Split,
}

impl Rows {
    pub(crate) fn softmax(x: Spec<'_>, output: Spec<'_>, axis: usize, threads: usize) -> Result<Rows> {
        let kernel = strida_kernels::softmax(x.dtype).map(Kernel::Softmax);
        Rows::new(kernel, &[x], output, axis, threads).ok_or_else(|| no_kernel("softmax", x))
    }

    pub(crate) fn layer_norm(
        inputs: &[Spec<'_>],
        output: Spec<'_>,
        axis: usize,
        epsilon: f64,
        affine: [bool; 2],
        threads: usize,
    ) -> Result<Rows> {
        let kernel = strida_kernels::layer_norm(output.dtype).map(|kernel| Kernel::LayerNorm(kernel, epsilon, affine));
        Rows::new(kernel, inputs, output, axis, threads).ok_or_else(|| no_kernel("layer_norm", inputs[0]))
    }

    fn new(kernel: Option<Kernel>, inputs: &[Spec<'_>], output: Spec<'_>, axis: usize, threads: usize) -> Option<Rows> {
        let kernel = kernel.filter(|_| are_dense(inputs, axis))?;
        let (shape, dtype) = (output.layout.shape(), output.dtype);
        let others = output.layout.axis_order().into_iter().filter(|&other| other != axis);
        let mut axes = axes::merge(others.map(|other| Axis::of(shape, other, [inputs[0].layout].into_iter())));
        if axes.is_empty() {
            axes.push(Axis::unit(1));
        }
        let split = Split::new(axes::volume(&axes), shape[axis].saturating_mul(dtype.size() * ROW_BYTE_COST), threads);
        Some(Rows { kernel, dtype, cols: shape[axis], axes, split })
    }
}

impl Task for Rows {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        let (size, inner) = (self.dtype.size(), &self.axes[self.axes.len() - 1]);
        self.split.run(pool, |_, claims| {
            for mut claim in claims {
                while !claim.is_empty() {
                    let rows = claim.len().min(inner.len - claim.start % inner.len);
                    // SAFETY: these rows lie evenly in the input and densely in the output, and are this thread's alone.
                    unsafe {
                        let ptr = inputs[0].get().offset(axes::offset(&self.axes, 0, claim.start) * size as isize);
                        let block = Block { ptr, rows, cols: self.cols, row_stride: inner.strides[0] };
                        let out = outputs[0].get().add(claim.start * self.cols * size);
                        match self.kernel {
                            Kernel::Softmax(kernel) => kernel(out, block),
                            Kernel::LayerNorm(kernel, epsilon, affine) => {
                                let mut vectors = inputs[1..].iter().map(|vector| vector.get().cast_const());
                                let [weight, bias] =
                                    affine.map(|given| if given { vectors.next() } else { None }.unwrap_or_default());
                                kernel(out, block, weight, bias, epsilon);
                            }
                        }
                    }
                    claim.start += rows;
                }
            }
        });
        Ok(())
    }
}
