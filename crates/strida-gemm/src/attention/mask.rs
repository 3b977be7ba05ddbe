//! What a block of a mask does, found without converting it. Padding and windows hide or show most blocks whole.

use half::{bf16, f16};
use strida_element::DType;

use crate::kernel::{Pack, Softmax};
use crate::layout::Matrix;

#[derive(Clone, Copy, Debug)]
pub(super) struct Mask {
    /// Turns a block into a bias.
    pub(super) pack: Pack,
    size: usize,
    /// The bits of an element that hides its key, and of one that leaves its score alone.
    hiding: u64,
    neutral: u64,
}

/// What a block does to its scores.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    HidesAll,
    Nothing,
    /// Anything else, or not known.
    Mixed,
}

impl Mask {
    pub(super) fn new(dtype: DType, softmax: &Softmax) -> Mask {
        let (hiding, neutral) = match dtype {
            DType::Bool => (0, 1),
            DType::F16 => (f16::NEG_INFINITY.to_bits().into(), 0),
            DType::BF16 => (bf16::NEG_INFINITY.to_bits().into(), 0),
            DType::F32 => (f32::NEG_INFINITY.to_bits().into(), 0),
            DType::F64 => (f64::NEG_INFINITY.to_bits(), 0),
            _ => panic!("a mask holds bools or real floats, not {dtype}"),
        };
        Mask { pack: (softmax.pack_mask)(dtype), size: dtype.size(), hiding, neutral }
    }

    /// The effect of `block`, which has at least one row and one column.
    ///
    /// # Safety
    ///
    /// The block is valid for that size.
    pub(super) unsafe fn effect(&self, block: Matrix, rows: usize, columns: usize) -> Effect {
        let (rows, columns) = (if block.down == 0 { 1 } else { rows }, if block.across == 0 { 1 } else { columns });
        let (block, rows, columns) =
            if block.down == self.size as isize { (block.transposed(), columns, rows) } else { (block, rows, columns) };
        // A dense run is all the same if it equals itself a step further on.
        let run = if block.across == self.size as isize { columns } else { 1 };
        // SAFETY: each run lies in the block.
        let is_all = |bits| unsafe {
            (0..rows).all(|row| {
                (0..columns).step_by(run).all(|column| {
                    let bytes = std::slice::from_raw_parts(block.at::<u8>(row, column), run * self.size);
                    self.bits(bytes.as_ptr()) == bits && bytes[self.size..] == bytes[..bytes.len() - self.size]
                })
            })
        };
        if is_all(self.hiding) {
            Effect::HidesAll
        } else if is_all(self.neutral) {
            Effect::Nothing
        } else {
            Effect::Mixed
        }
    }

    unsafe fn bits(&self, element: *const u8) -> u64 {
        // SAFETY: the caller vouches for an element.
        unsafe {
            match self.size {
                1 => element.read().into(),
                2 => element.cast::<u16>().read().into(),
                4 => element.cast::<u32>().read().into(),
                _ => element.cast::<u64>().read(),
            }
        }
    }
}
