//! Slices of a quantised tensor by index. Only their own codes and scales are read.

use strida_core::layout::resolve_axis;
use strida_core::op::quantized::{Blocked, Packing};
use strida_core::{DType, PerAxis, Result};

use super::{QuantizedTensor, decode};
use crate::{Tensor, TensorResult};

impl QuantizedTensor {
    /// `self.dequantize()?.take(indices, axis)`, without dequantising the rest. It is fastest across the packed axis.
    pub fn take(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let blame = |error: crate::Error| {
            error.during("take").with_joined(", ", [self as &dyn std::fmt::Display, &indices.spec()])
        };
        self.slices(indices, axis).map_err(blame)
    }

    fn slices(&self, indices: &Tensor, axis: isize) -> Result<Tensor> {
        let axis = resolve_axis("take", axis, self.rank())?;
        let len = self.shape[axis];
        // The indices are checked on a stand-in, whose other axes have one element.
        let lengths: PerAxis<_> = (0..=axis).map(|other| if other == axis { len } else { 1 }).collect();
        Tensor::zeroed("take", self.context(), &[], DType::U8).broadcast_to(lengths).take(indices, axis as isize)?;
        let positions = indices.cast(DType::I64).reshape([-1]).remainder(len.max(1))?;

        let stored = match axis.cmp(&self.packed_axis) {
            std::cmp::Ordering::Less => self.rows(&positions, axis),
            std::cmp::Ordering::Equal => self.columns(&positions),
            std::cmp::Ordering::Greater => self.rows(&positions, axis - 1),
        };
        let shape = self.shape[..axis].iter().chain(indices.shape()).chain(&self.shape[axis + 1..]);
        self.in_own_order(stored?).contiguous().reshape(shape.copied().collect::<PerAxis<_>>())
    }

    /// The slices along the stored `axis`, which is not the last. Each is a block of its own along that axis.
    fn rows(&self, positions: &Tensor, axis: usize) -> Result<Tensor> {
        let mut packing = self.packing.clone();
        let blocks = block_of(positions, packing.axes[axis])?;
        packing.axes[axis] = Blocked { len: positions.len(), block: 1 };
        decode(packing, &self.codes.take(positions, axis as isize)?, &self.grid.take(&blocks, axis as isize)?)
    }

    /// The slices along the packed axis, looked up in a table of the values in every byte.
    fn columns(&self, positions: &Tensor) -> Result<Tensor> {
        let (Packing { format, axes }, context) = (&self.packing, self.context());
        let (last, per_byte) = (axes.len() - 1, 8 / format.bits());
        let whole = Blocked { len: 256 * per_byte, block: usize::MAX };
        let table = decode(
            Packing { format: *format, axes: PerAxis::from_elem(whole, 1) },
            &self.codes.range_beside(0, 256, DType::U8)?,
            &Tensor::filled("take", context, &[1], 1.into(), DType::F32)?,
        );
        let bytes = self.codes.take(&positions.floor_divide(per_byte)?, -1).cast(DType::I64);
        let values = table.take(&(bytes? * per_byte + positions.remainder(per_byte)?)?, 0);

        let mut scales = self.grid.take(&block_of(positions, axes[last])?, -1)?;
        for (axis, &blocked) in axes[..last].iter().enumerate().filter(|(_, axis)| (2..axis.len).contains(&axis.block))
        {
            let all = self.codes.range_beside(0, blocked.len, DType::I64)?;
            scales = scales.take(&block_of(&all, blocked)?, axis as isize)?;
        }
        values * &scales
    }
}

/// The number of the block that each of `positions` is in.
fn block_of(positions: &Tensor, Blocked { len, block }: Blocked) -> Result<Tensor> {
    if block == 1 { Ok(positions.clone()) } else { positions.floor_divide(block.min(len.max(1))) }
}
