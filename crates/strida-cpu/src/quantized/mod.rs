//! Plans the operations on quantised tensors over the kernels of `strida-quant`.

mod convert;
mod panels;
mod stream;

use std::ops::Range;

use strida_core::op::quantized::{Format, Packing, Quantized};
use strida_core::{Result, Spec};
use strida_quant::{Encoding, Floats, Matrix, Summed};

use self::convert::Convert;
use self::panels::Panels;
use self::stream::Stream;
use crate::task::{Address, Task};

/// The most rows of a product that read the codes directly. With more, decoding them again for every few rows costs
/// more than dequantising them once.
const fn max_streamed(format: Format) -> usize {
    if matches!(format, Format::E4M3 | Format::E5M2 | Format::E2M1) { 8 } else { 20 }
}

pub(crate) fn plan(op: &Quantized, inputs: &[Spec<'_>], outputs: &[Spec<'_>], threads: usize) -> Result<Box<dyn Task>> {
    Ok(match op {
        Quantized::Quantize(packing) => {
            Box::new(Convert::new(packing, [inputs[0], outputs[0], inputs[1]], Some(packing.format.range()), threads))
        }
        Quantized::Dequantize(packing) => {
            Box::new(Convert::new(packing, [outputs[0], inputs[0], inputs[1]], None, threads))
        }
        Quantized::Matmul { packing, transposed } => {
            let factors = Factors::new(packing, *transposed, inputs);
            if factors.k == 0 || (factors.m <= max_streamed(packing.format) && factors.packing.suits_products()) {
                Box::new(Stream::new(factors, threads))
            } else {
                Box::new(Panels::new(factors, threads))
            }
        }
    })
}

fn encoding(format: Format) -> Encoding {
    match format {
        Format::Int8 | Format::Int8Full => Encoding::Int8,
        Format::Int4 | Format::Int4Full => Encoding::Int4,
        Format::Int2 | Format::Int2Full => Encoding::Int2,
        Format::E4M3 => Encoding::E4M3,
        Format::E5M2 => Encoding::E5M2,
        Format::E2M1 => Encoding::E2M1,
    }
}

/// The operands of a product `[m, k] @ [k, n]`, whose second factor is quantised.
#[derive(Clone, Copy)]
struct Factors {
    m: usize,
    n: usize,
    k: usize,
    x_pitch: isize,
    packing: strida_quant::Packing,
    summed: Summed,
}

impl Factors {
    fn new(Packing { format, axes }: &Packing, transposed: bool, inputs: &[Spec<'_>]) -> Factors {
        let [x_pitch, code_pitch, scale_pitch] = [0, 1, 2].map(|input| inputs[input].layout.strides()[0]);
        let (shape, block) = ([axes[0].len, axes[1].len], [axes[0].block, axes[1].block]);
        let (summed, [k, n]) = if transposed { (Summed::Columns, [shape[1], shape[0]]) } else { (Summed::Rows, shape) };
        let packing = strida_quant::Packing::new(encoding(*format), shape, block, [code_pitch, scale_pitch]);
        Factors { m: inputs[0].layout.shape()[0], n, k, x_pitch, packing, summed }
    }

    fn at(&self, inputs: &[Address]) -> (Floats, Matrix) {
        let matrix = Matrix { packing: self.packing, codes: inputs[1].get(), scales: inputs[2].get().cast() };
        (Floats { start: inputs[0].get().cast(), pitch: self.x_pitch }, matrix)
    }

    /// The part of the quantised matrix that has these indices along k and n.
    fn part(&self, depths: Range<usize>, outputs: Range<usize>) -> strida_quant::Part {
        let (rows, columns) = if self.summed == Summed::Rows { (depths, outputs) } else { (outputs, depths) };
        strida_quant::Part { rows, columns }
    }
}
