//! Fourier transforms. The adjoint of one is the opposite transform with the same scale.

use strida_core::op::Op;
use strida_core::op::fft::{Along, Direction, Fft, Scaling, Signal};
use strida_core::{PerAxis, Result};

use super::{Call, Rule, only, project};
use crate::{Padding, Tensor, TensorResult};

pub(super) fn rule(fft: &Fft, call: &Call<'_>) -> Result<Rule> {
    let signal = match fft.signal {
        Signal::General => Signal::General,
        Signal::Real => Signal::Hermitian,
        Signal::Hermitian => Signal::Real,
    };
    let direction = if fft.direction == Direction::Forward { Direction::Inverse } else { Direction::Forward };
    let scaling = match fft.scaling {
        Scaling::Backward => Scaling::Forward,
        Scaling::Forward => Scaling::Backward,
        same => same,
    };
    let (adjoint, last) = (Fft { signal, direction, scaling, axes: fft.axes.clone() }, fft.axes[fft.axes.len() - 1]);
    let (dtype, shape) = (call.operand(0).dtype, PerAxis::from_slice(call.operand(0).shape()));
    only(move |g| {
        let transform = |g: &Tensor| Tensor::apply(&Op::Fft(&adjoint), &[g]);
        let points = match signal {
            Signal::General => project(transform(&g)?, dtype),
            Signal::Hermitian => transform(&(&g / multiplicities(&g, last))?),
            Signal::Real => transform(&g).and_then(|half| &half * multiplicities(&half, last)),
        }?;
        // The operand was cropped to these points, or went on with zeros.
        let rest = |(&len, &points): (&usize, &usize)| Padding::from((0, len as isize - points as isize));
        let paddings: PerAxis<_> = shape.iter().zip(points.shape()).map(rest).collect();
        if points.shape() == &shape[..] { Ok(points) } else { points.pad(&paddings, 0.0) }
    })
}

/// How many bins of the whole spectrum each of the stored `half` stands for: one if it is its own mirror image, or two.
fn multiplicities(half: &Tensor, Along { axis, len }: Along) -> Result<Tensor> {
    let bins = half.range_beside(0, half.shape()[axis], crate::DType::I64)?;
    let counts = bins.equal(0).logical_or((&bins * 2).equal(len)).logical_not().cast(half.dtype.real()).add(1.0);
    counts.cast(half.dtype).broadcast_in_dim(half.shape(), [axis as isize])
}
