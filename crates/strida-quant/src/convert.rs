//! Quantises and dequantises a part of a matrix. Each piece of a row gets a scale for every column, so blocks may have
//! any shape.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use strida_simd::{Simd, SimdBase, dispatch, load, store};

use crate::decode::{Code, decode, step_vectors, with_code};
use crate::encode::{encode, pack};
use crate::matrix::{Floats, Matrix, Part, Row, Rows, STEP, pieces};

/// The columns in a piece. More share the cost of starting one; fewer leave more of the first-level cache.
const PIECE: usize = 1024;

/// Room for a piece's scales, and for the store that overhangs them.
#[repr(align(64))]
struct Spread(MaybeUninit<[f32; PIECE + STEP]>);

impl Spread {
    /// The scale of each of `columns`, which are at most a piece, in a row whose blocks are `width` wide.
    #[inline(always)]
    unsafe fn of(&mut self, row: Row, width: usize, columns: &Range<usize>) -> &[f32] {
        let (to, len) = (self.0.as_mut_ptr().cast::<f32>(), columns.len());
        // SAFETY: the caller vouches for the scales of these columns. Every store starts within them.
        unsafe {
            if width == 1 {
                return slice::from_raw_parts(row.scales.add(columns.start), len);
            }
            let (mut scale, mut end) = (row.scales.add(columns.start / width), width - columns.start % width);
            let mut at = 0;
            while at < len {
                let (repeated, stop) = ([*scale; STEP], end.min(len));
                while at < stop {
                    to.add(at).cast::<[f32; STEP]>().write(repeated);
                    at += STEP;
                }
                (at, scale, end) = (stop, scale.add(1), end + width);
            }
            slice::from_raw_parts(to, len)
        }
    }
}

/// Writes the elements of `part` to `out`, which starts with the first of them.
///
/// # Safety
///
/// The part lies within `matrix`. `out` is valid for its shape, and nothing else uses that memory.
pub unsafe fn dequantize(matrix: &Matrix, part: &Part, out: Floats) {
    // SAFETY: the caller's promise is passed on.
    with_code!(matrix.packing.encoding, C => dispatch!(simd => unsafe { decode_rows::<_, C>(simd, matrix, part, out) }))
}

#[inline(always)]
unsafe fn decode_rows<S: Simd, C: Code>(simd: S, matrix: &Matrix, part: &Part, out: Floats) {
    let (mut rows, mut spread) = (Rows::new(matrix, &part.rows), Spread(MaybeUninit::uninit()));
    for index in 0..part.rows.len() {
        let row = rows.take();
        for columns in pieces(part.columns.clone(), PIECE) {
            // SAFETY: the piece lies within the part, and its last few codes are read from a copy.
            unsafe {
                let scales = spread.of(row, matrix.packing.block[1], &columns);
                let mut codes = row.codes.add(columns.start / STEP * C::STEP_BYTES);
                let mut to = out.at(index, columns.start - part.columns.start);
                let (steps, rest) = scales.as_chunks::<STEP>();
                for scales in steps {
                    for vector in 0..step_vectors::<S>() {
                        let lane = vector * S::f32s::LEN;
                        let scale: S::f32s = load(simd, scales.as_ptr().add(lane));
                        store(to.add(lane), decode::<S, C>(simd, codes, vector) * scale);
                    }
                    (codes, to) = (codes.add(C::STEP_BYTES), to.add(STEP));
                }
                if !rest.is_empty() {
                    let (mut padded, mut values) = ([0; STEP], [0.0; STEP]);
                    codes.copy_to_nonoverlapping(padded.as_mut_ptr(), (rest.len() * C::ENCODING.bits()).div_ceil(8));
                    for vector in 0..step_vectors::<S>() {
                        let lanes = values.as_mut_ptr().add(vector * S::f32s::LEN);
                        store(lanes, decode::<S, C>(simd, padded.as_ptr(), vector));
                    }
                    for lane in 0..rest.len() {
                        to.add(lane).write(values[lane] * rest[lane]);
                    }
                }
            }
        }
    }
}

/// Writes the codes of `part`, given its scales and the `values` that start with its first element.
///
/// A value over its scale is clamped to `range`, which the encoding holds, and rounded to the nearest code, ties to
/// even. NaN gives zero where no code is NaN. The bits that complete the last byte of a row are zero.
///
/// # Safety
///
/// The part lies within `matrix`, and nothing else uses the bytes of its codes. `values` is valid for its shape.
pub unsafe fn quantize(matrix: &Matrix, part: &Part, values: Floats, range: [f32; 2]) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(_simd => unsafe { encode_rows(matrix, part, values, range) })
}

#[inline(always)]
unsafe fn encode_rows(matrix: &Matrix, part: &Part, values: Floats, range: [f32; 2]) {
    let (encoding, bits) = (matrix.packing.encoding, matrix.packing.encoding.bits());
    let (mut rows, mut spread) = (Rows::new(matrix, &part.rows), Spread(MaybeUninit::uninit()));
    let (mut codes, mut bytes) = ([0; PIECE + STEP], [0; PIECE / 2]);
    for index in 0..part.rows.len() {
        let row = rows.take();
        for columns in pieces(part.columns.clone(), PIECE) {
            let (len, size) = (columns.len(), (columns.len() * bits).div_ceil(8));
            // SAFETY: the piece lies within the part.
            unsafe {
                let values = slice::from_raw_parts(values.at(index, columns.start - part.columns.start), len);
                encode(encoding, range, values, spread.of(row, matrix.packing.block[1], &columns), &mut codes);
                codes[len..][..STEP].fill(0);
                match bits {
                    4 => pack::<2>(&codes, &mut bytes[..size]),
                    2 => pack::<4>(&codes, &mut bytes[..size]),
                    _ => {}
                }
                let packed = if bits == 8 { codes.as_ptr() } else { bytes.as_ptr() };
                row.codes.add(columns.start * bits / 8).copy_from_nonoverlapping(packed, size);
            }
        }
    }
}
