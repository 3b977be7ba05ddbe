//! Quantised values: their formats, and the shape rules of the operations that write and read them.

use std::fmt;
use std::str::FromStr;

use super::{Inferred, Rule, operands};
use crate::{DType, Error, Layout, PerAxis, Result, Spec, error};

/// The type of a quantised tensor's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Integers from −127 to 127.
    Int8,
    /// Integers from −128 to 127.
    Int8Full,
    /// Integers from −7 to 7.
    Int4,
    /// Integers from −8 to 7.
    Int4Full,
    /// Integers from −1 to 1.
    Int2,
    /// Integers from −2 to 1.
    Int2Full,
    /// Floats with 4 bits of exponent and 3 of mantissa, up to 448, and NaN.
    E4M3,
    /// Floats with 5 bits of exponent and 2 of mantissa, up to 57,344, and infinities and NaN.
    E5M2,
    /// Floats with 2 bits of exponent and 1 of mantissa, up to 6.
    E2M1,
}

impl Format {
    /// Every format.
    pub const ALL: [Format; 9] = {
        use Format::*;
        [Int8, Int8Full, Int4, Int4Full, Int2, Int2Full, E4M3, E5M2, E2M1]
    };

    const fn row(self) -> (&'static str, usize, [f32; 2]) {
        match self {
            Format::Int8 => ("int8", 8, [-127.0, 127.0]),
            Format::Int8Full => ("int8_full", 8, [-128.0, 127.0]),
            Format::Int4 => ("int4", 4, [-7.0, 7.0]),
            Format::Int4Full => ("int4_full", 4, [-8.0, 7.0]),
            Format::Int2 => ("int2", 2, [-1.0, 1.0]),
            Format::Int2Full => ("int2_full", 2, [-2.0, 1.0]),
            Format::E4M3 => ("e4m3", 8, [-448.0, 448.0]),
            Format::E5M2 => ("e5m2", 8, [-57344.0, 57344.0]),
            Format::E2M1 => ("e2m1", 4, [-6.0, 6.0]),
        }
    }

    /// The name that it prints as and is parsed from, such as `int4_full`.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The size of a code.
    pub const fn bits(self) -> usize {
        self.row().1
    }

    /// The lowest and the highest value that quantising gives a code.
    pub const fn range(self) -> [f32; 2] {
        self.row().2
    }

    /// The bytes that `len` codes take.
    pub const fn bytes(self, len: usize) -> usize {
        len.div_ceil(8 / self.bits())
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Format> {
        Format::ALL.into_iter().find(|format| format.name() == name).ok_or_else(|| {
            error!(Value, "scheme", "expected one of the formats {:?}, not {name:?}", Format::ALL.map(Format::name))
        })
    }
}

/// An axis of a quantised tensor.
#[derive(Clone, Copy, Debug, Hash)]
pub struct Blocked {
    /// The number of elements.
    pub len: usize,
    /// How many of them share a scale. The last block may have fewer.
    pub block: usize,
}

/// What the two operands that make up a quantised tensor mean.
///
/// The *codes* are `u8`, and their last axis holds the bytes of a row, from the lowest bits up. The *scales* are `f32`,
/// with one element for each block. Both, like the floats of these operations, are dense along their last axis.
#[derive(Clone, Debug, Hash)]
pub struct Packing {
    /// The type of the codes.
    pub format: Format,
    /// The tensor's axes, of which there is at least one.
    pub axes: PerAxis<Blocked>,
}

impl Packing {
    /// The shape of the tensor.
    pub fn shape(&self) -> PerAxis<usize> {
        self.axes.iter().map(|axis| axis.len).collect()
    }

    /// The shape of its codes.
    pub fn code_shape(&self) -> PerAxis<usize> {
        let mut shape = self.shape();
        shape.last_mut().into_iter().for_each(|len| *len = self.format.bytes(*len));
        shape
    }

    /// The shape of its scales. No block is empty.
    pub fn scale_shape(&self) -> PerAxis<usize> {
        self.axes.iter().map(|axis| axis.len.div_ceil(axis.block)).collect()
    }
}

/// An operation on a quantised tensor.
#[derive(Clone, Debug, Hash)]
pub enum Quantized {
    /// From `f32` values and scales, to codes.
    Quantize(Packing),
    /// From codes and scales, to `f32` values.
    Dequantize(Packing),
    /// From a matrix of `f32` and the codes and scales of another, to their product.
    Matmul {
        /// The second factor.
        packing: Packing,
        /// Whether the product is with its transpose.
        transposed: bool,
    },
}

impl Rule for Quantized {
    fn name(&self) -> &'static str {
        match self {
            Quantized::Quantize(_) => "quantize",
            Quantized::Dequantize(_) => "dequantize",
            Quantized::Matmul { .. } => "matmul",
        }
    }

    fn infer(&self, inputs: &[Spec<'_>], _: usize) -> Result<Inferred> {
        let (Quantized::Quantize(packing) | Quantized::Dequantize(packing) | Quantized::Matmul { packing, .. }) = self;
        let name = self.name();
        if packing.axes.is_empty() || packing.axes.iter().any(|axis| axis.block == 0) {
            return Err(error!(Value, name, "expected at least one axis, and blocks that are not empty"));
        }
        let (dtype, shape, scales) = match *self {
            Quantized::Quantize(_) => {
                let [values, scales] = operands(name, inputs)?;
                expect(name, values, DType::F32, &packing.shape())?;
                (DType::U8, packing.code_shape(), scales)
            }
            Quantized::Dequantize(_) => {
                let [codes, scales] = operands(name, inputs)?;
                expect(name, codes, DType::U8, &packing.code_shape())?;
                (DType::F32, packing.shape(), scales)
            }
            Quantized::Matmul { transposed, .. } => {
                let [x, codes, scales] = operands(name, inputs)?;
                let (&[count, _], [rows, columns]) = (x.layout.shape(), &packing.axes[..]) else {
                    return Err(error!(Shape, name, "expected two matrices"));
                };
                let (inner, outer) = if transposed { (columns, rows) } else { (rows, columns) };
                expect(name, x, DType::F32, &[count, inner.len])?;
                expect(name, codes, DType::U8, &packing.code_shape())?;
                (DType::F32, PerAxis::from_slice(&[count, outer.len]), scales)
            }
        };
        expect(name, scales, DType::F32, &packing.scale_shape())?;
        Ok(Inferred { dtype, layout: Layout::contiguous(name, &shape)? })
    }
}

/// Whether the elements of `layout` are adjacent along its last axis.
pub fn has_dense_rows(layout: &Layout) -> bool {
    layout.is_empty() || layout.axes().next_back().is_none_or(|(len, stride)| len == 1 || stride == 1)
}

fn expect(name: &'static str, operand: Spec<'_>, dtype: DType, shape: &[usize]) -> Result<()> {
    if operand.dtype != dtype || operand.layout.shape() != shape || !has_dense_rows(operand.layout) {
        return Err(error!(Shape, name, "expected {dtype}{shape:?} with dense rows, not {operand}"));
    }
    Ok(())
}
