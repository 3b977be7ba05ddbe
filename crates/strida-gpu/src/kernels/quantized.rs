//! Reading quantised values. A product decodes its weights into working memory, a panel at a time.

use std::slice::from_ref;

use strida_core::op::quantized::{Format, Packing, Quantized};
use strida_core::{DType, Result};

use super::map::{self, Operands, Point};
use super::product;
use crate::job::Job;
use crate::shader::{MAX_OPERANDS, Slot, each};
use crate::space::Role;
use crate::view::View;

/// The inputs that describe one axis: the coordinate along it, the length of a block, and the stride of the scales.
const PER_AXIS: usize = 3;
/// The most weights in a panel, unless one column of the result needs more.
const PANEL: usize = 8 << 20;

pub(super) fn run(job: &mut Job<'_>, op: &Quantized, inputs: &[View], output: &View) -> Result<bool> {
    match *op {
        Quantized::Quantize(_) => Ok(false),
        Quantized::Dequantize(ref packing) => dequantize(job, packing, inputs, |whole| whole, output),
        Quantized::Matmul { ref packing, transposed } => {
            // This axis of the weights is the last of the result.
            let (mut shape, axis) = (packing.shape(), usize::from(!transposed));
            let (columns, depth) = (shape[axis], shape[1 - axis]);
            let width = (PANEL.min(job.abilities().window) / depth.max(1)).min(columns).max(1);
            shape[axis] = width;
            let panel = job.scratch(DType::F32, &shape, &[0, 1])?;
            for start in (0..columns).step_by(width) {
                let len = width.min(columns - start);
                let values = panel.clone().narrow(axis, 0, len);
                let weights = values.arranged(&[depth, len], |own| Some(own ^ usize::from(transposed)));
                let place = output.clone().narrow(output.shape.len() - 1, start, len);
                if !dequantize(job, packing, &inputs[1..], |whole| whole.narrow(axis, start, len), &values)?
                    || !product::matmul(job, &inputs[0], &weights, &place)?
                {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

/// Decodes the `part` of the values that `output` is for. The `stored` operands are their codes and their scales.
fn dequantize(
    job: &mut Job<'_>,
    packing: &Packing,
    stored: &[View],
    part: impl Fn(View) -> View,
    output: &View,
) -> Result<bool> {
    let (codes, scales, shape, rank) = (&stored[0], &stored[1], &packing.shape(), output.shape.len());
    let tables = [codes, scales].map(|view| view.table(view.span(), Role::Read));
    let is_bound = tables.iter().all(|table| table.extent * table.view.dtype.size() <= job.abilities().window);
    if !is_bound || shape.iter().any(|&len| u32::try_from(len).is_err()) || PER_AXIS * (rank + 2) > MAX_OPERANDS {
        return Ok(false);
    }
    // Positions are counted from the start of their table, and a negative stride wraps.
    let row = View {
        offset: codes.offset - codes.span().start,
        ..codes.arranged(shape, |axis| (axis + 1 < rank).then_some(axis))
    };
    let mut inputs = vec![part(row.positions()), View::of((scales.offset - scales.span().start) as u32)];
    for (axis, blocked) in packing.axes.iter().enumerate() {
        let about = [blocked.block.min(blocked.len) as u32, scales.strides[axis] as u32];
        inputs.extend([part(View::counter(shape, axis..axis + 1))].into_iter().chain(about.map(View::of)));
    }
    let operands = Operands { inputs: &inputs, tables: &tables, outputs: from_ref(output) };
    map::run(job, &Decode(packing.format), operands, &[]).map(|()| true)
}

/// Its inputs are the positions of its row of codes and of the first scale, and [`PER_AXIS`] for each axis.
#[derive(Hash)]
struct Decode(Format);

impl Point for Decode {
    fn statements(&self, slots: &[Slot]) -> String {
        let (codes, scales, bits) = (slots.len() - 3, slots.len() - 2, self.0.bits());
        let (column, per_byte) = (format!("x{}.x", codes - PER_AXIS), 8 / bits);
        let blocks = each((2..codes).step_by(PER_AXIS), |x| format!("+ x{x}.x / x{} * x{}", x + 1, x + 2));
        // The floats are those of half precision with fewer bits, once their exponents are aligned.
        let value = match self.0 {
            Format::Int8 | Format::Int8Full | Format::Int4 | Format::Int4Full | Format::Int2 | Format::Int2Full => {
                format!("f32(extractBits(i32(code), 0u, {bits}u))")
            }
            Format::E5M2 => "unpack2x16float(code << 8u).x".to_owned(),
            Format::E4M3 => {
                "select(unpack2x16float(((code & 0x80u) << 8u) | ((code & 0x7fu) << 7u)).x * 256.0, nan_f32(), code % 128u == 127u)"
                    .to_owned()
            }
            Format::E2M1 => "unpack2x16float(((code & 8u) << 12u) | ((code & 7u) << 9u)).x * 16384.0".to_owned(),
        };
        format!(
            "let code = load_{codes}(first()[{codes}] + x0.x + {column} / {per_byte}u) >> ({column} % {per_byte}u * {bits}u);
            let scale = bitcast<f32>(load_{scales}(first()[{scales}] + x1 {blocks}));
            out.y0 = bitcast<u32>(opaque_f32({value}) * scale);"
        )
    }
}
