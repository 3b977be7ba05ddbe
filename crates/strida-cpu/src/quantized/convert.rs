//! Quantises or dequantises a tensor, as a stack of matrices.

use strida_core::op::quantized::{Blocked, Packing};
use strida_core::{PerAxis, Result, Spec};
use strida_quant::{Floats, Matrix, Part};
use strida_threads::piece;

use super::encoding;
use crate::axes::take_digit;
use crate::task::{BYTE_COST, Job, Split, Task};

/// The most columns in a unit of work. Fewer let more threads share a long row; more start less often.
const UNIT_COLUMNS: usize = 8192;
/// The picoseconds that an element takes, most of them to move it as a float.
const ELEMENT_COST: usize = 10 * BYTE_COST;

/// An axis, with the strides of the floats, the codes and the scales.
type Axis = (Blocked, [isize; 3]);

pub(super) struct Convert {
    /// To quantise, the range of the codes.
    range: Option<[f32; 2]>,
    stack: PerAxis<Axis>,
    shape: [usize; 2],
    float_pitch: isize,
    packing: strida_quant::Packing,
    units_per_row: usize,
    split: Split,
}

impl Convert {
    /// The `operands` are the floats, the codes and the scales.
    pub(super) fn new(packing: &Packing, operands: [Spec<'_>; 3], range: Option<[f32; 2]>, threads: usize) -> Convert {
        let (columns, outer) = packing.axes.split_last().expect("there is an axis");
        let strided = |(axis, &blocked)| (blocked, operands.map(|operand| operand.layout.strides()[axis]));
        let mut stack: PerAxis<Axis> = outer.iter().enumerate().map(strided).filter(|(axis, _)| axis.len > 1).collect();
        let (rows, [float_pitch, pitches @ ..]) = stack.pop().unwrap_or((Blocked { len: 1, block: 1 }, [0; 3]));
        let (shape, block) = ([rows.len, columns.len], [rows.block, columns.block]);
        let units_per_row = columns.len.div_ceil(UNIT_COLUMNS);
        let units = operands[0].layout.len() / columns.len * units_per_row;
        Convert {
            range,
            stack,
            shape,
            float_pitch,
            packing: strida_quant::Packing::new(encoding(packing.format), shape, block, pitches),
            units_per_row,
            split: Split::new(units, columns.len.min(UNIT_COLUMNS) * ELEMENT_COST, threads),
        }
    }

    /// Where matrix number `number` starts in each operand.
    fn offsets(&self, mut number: usize) -> [isize; 3] {
        self.stack.iter().rev().fold([0; 3], |[floats, codes, scales], (axis, strides)| {
            let index = take_digit(&mut number, axis.len);
            let (index, block) = (index as isize, (index / axis.block) as isize);
            [floats + index * strides[0], codes + index * strides[1], scales + block * strides[2]]
        })
    }
}

impl Task for Convert {
    unsafe fn run(&self, Job { pool, inputs, outputs, .. }: Job<'_>) -> Result<()> {
        let (floats, codes) = if self.range.is_some() { (inputs[0], outputs[0]) } else { (outputs[0], inputs[0]) };
        let [height, width] = self.shape;
        self.split.run(pool, |_, claims| {
            for mut claim in claims {
                while !claim.is_empty() {
                    let mut number = claim.start;
                    let columns = piece(take_digit(&mut number, self.units_per_row), UNIT_COLUMNS, width);
                    let row = take_digit(&mut number, height);
                    let count = if self.units_per_row == 1 { claim.len().min(height - row) } else { 1 };
                    let offsets = self.offsets(number);
                    // SAFETY: the part lies in one matrix of the stack, and its output is this thread's alone.
                    unsafe {
                        let (codes, scales) = (codes.get().offset(offsets[1]), inputs[1].get().cast::<f32>());
                        let matrix = Matrix { packing: self.packing, codes, scales: scales.offset(offsets[2]) };
                        let start = floats.get().cast::<f32>().offset(offsets[0]);
                        let floats = Floats { start, pitch: self.float_pitch }.from(row, columns.start);
                        let part = Part { rows: row..row + count, columns };
                        match self.range {
                            Some(range) => strida_quant::quantize(&matrix, &part, floats, range),
                            None => strida_quant::dequantize(&matrix, &part, floats),
                        }
                    }
                    claim.start += count;
                }
            }
        });
        Ok(())
    }
}
