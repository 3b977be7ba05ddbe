//! Matrix products with a quantised factor.

use strida_core::op::Op;
use strida_core::op::quantized::Quantized;
use strida_core::{DType, Error, PerAxis, Result};

use super::{QuantizedTensor, dense_rows};
use crate::{Tensor, TensorResult, with_pullback};

impl Tensor {
    /// `self.matmul(&weights.dequantize()?)`, up to rounding.
    ///
    /// If `weights` is a matrix and the result is `f32`, its codes are read where they lie, whichever way round it is.
    pub fn matmul_quantized(&self, weights: &QuantizedTensor) -> Result<Tensor> {
        let product = match weights.meets(self, 0, self.shape().last()) {
            true => weights.multiply(self, weights.packed_axis == 0),
            false => weights
                .stand_in()
                .and_then(|stand_in| check(self, &stand_in))
                .and_then(|()| self.matmul(&weights.dequantize()?)),
        };
        product.map_err(|error| blame(error, &self.spec(), weights))
    }
}

impl QuantizedTensor {
    /// `self.dequantize()?.matmul(x)`, up to rounding. See [`Tensor::matmul_quantized`].
    pub fn matmul(&self, x: &Tensor) -> Result<Tensor> {
        let product = || match x.shape() {
            [inner] if self.meets(x, 1, Some(inner)) => self.multiply(x, self.packed_axis == 1),
            [.., inner, _] if self.meets(x, 1, Some(inner)) => {
                self.multiply(&x.swap_axes(-1, -2)?, self.packed_axis == 1).swap_axes(-1, -2).contiguous()
            }
            _ => check(&self.stand_in()?, x).and_then(|()| self.dequantize().matmul(x)),
        };
        product().map_err(|error| blame(error, self, &x.spec()))
    }

    /// Whether the kernel can sum this tensor's `axis` with an axis of `x` of the length `inner`.
    fn meets(&self, x: &Tensor, axis: usize, inner: Option<&usize>) -> bool {
        self.rank() == 2 && inner == Some(&self.shape[axis]) && x.dtype.promote(DType::F32) == Some(DType::F32)
    }

    /// The product of `x` with the matrix as it is stored, or with the transpose of that.
    fn multiply(&self, x: &Tensor, transposed: bool) -> Result<Tensor> {
        let pull = |weights: QuantizedTensor| move |g: Tensor| weights.multiply(&g, !transposed);
        let x = x.converted(DType::F32, "matmul")?.into_owned();
        with_pullback(x, |x| self.kernel(&x, transposed), |x| Ok((self.multiply(&x, transposed)?, pull(self.clone()))))
    }

    fn kernel(&self, x: &Tensor, transposed: bool) -> Result<Tensor> {
        let op = Quantized::Matmul { packing: self.packing.clone(), transposed };
        let product =
            |rows: &Tensor| Tensor::apply(&Op::Quantized(&op), &[&*dense_rows(rows)?, &self.codes, &self.grid]);
        if x.rank() == 2 {
            return product(x);
        }
        let (&inner, batch) = x.shape().split_last().expect("there is an axis");
        let rows = product(&x.reshape([batch.iter().product(), inner])?)?;
        rows.reshape(batch.iter().chain(&rows.shape()[1..]).copied().collect::<PerAxis<_>>())
    }

    /// A tensor of this shape that takes no memory.
    fn stand_in(&self) -> Result<Tensor> {
        Tensor::zeroed("matmul", self.context(), &[], DType::F32).broadcast_to(self.shape())
    }
}

/// Refuses shapes that have no product, before anything is dequantised.
fn check(a: &Tensor, b: &Tensor) -> Result<()> {
    let specs = [a, b].map(|factor| strida_core::Spec { dtype: DType::F32, layout: &factor.layout });
    Op::Matmul.infer(&specs, 0).map(drop)
}

fn blame(error: Error, a: &dyn std::fmt::Display, b: &dyn std::fmt::Display) -> Error {
    error.during("matmul").with_joined(" @ ", [a, b])
}
