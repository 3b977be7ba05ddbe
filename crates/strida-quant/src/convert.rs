//! Quantises and dequantises a part of a matrix. Each piece of a row gets a scale for every column, so blocks may have
//! any shape.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;

use strida_simd::{Simd, SimdBase, dispatch, load, prefetch, store};
use strida_threads::pieces;

use crate::decode::{Code, decode, step_vectors, with_code};
use crate::encode::{encode, pack};
use crate::matrix::{Floats, Matrix, Packing, Part, Row, Rows, STEP};

/// The columns in a piece. More share the cost of starting one; fewer leave more of the first-level cache.
const PIECE: usize = 1024;
/// How many rows ahead to prefetch. The processor cannot guess the rows of a narrow part.
const ROWS_AHEAD: isize = 8;

/// The scale of each column of a piece, for one row after another.
#[repr(C, align(64))]
struct Spread {
    /// With room for the store that overhangs the last.
    scales: MaybeUninit<[f32; PIECE + STEP]>,
    /// The row of scales that they came from.
    source: *const f32,
    len: usize,
    block_width: usize,
    first_block: usize,
    /// The columns from the first to the end of its block.
    first_width: usize,
}

impl Spread {
    #[inline(always)]
    fn new(matrix: &Matrix, columns: &Range<usize>) -> Spread {
        let block_width = matrix.packing.block[1];
        let (first_block, first_width) = (columns.start / block_width, block_width - columns.start % block_width);
        let (scales, source) = (MaybeUninit::uninit(), std::ptr::null());
        Spread { scales, source, len: columns.len(), block_width, first_block, first_width }
    }

    #[inline(always)]
    unsafe fn of(&mut self, row: Row) -> &[f32] {
        let to = self.scales.as_mut_ptr().cast::<f32>();
        // SAFETY: the caller vouches for the row's scales in the piece. Every store starts within the piece.
        unsafe {
            let mut scale = row.scales.add(self.first_block);
            if self.block_width == 1 {
                return slice::from_raw_parts(scale, self.len);
            }
            if std::mem::replace(&mut self.source, scale) != scale {
                let (mut at, mut end) = (0, self.first_width);
                while at < self.len {
                    let (repeated, stop) = ([*scale; STEP], end.min(self.len));
                    while at < stop {
                        to.add(at).cast::<[f32; STEP]>().write(repeated);
                        at += STEP;
                    }
                    (at, scale, end) = (stop, scale.add(1), end + self.block_width);
                }
            }
            slice::from_raw_parts(to, self.len)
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
    let Packing { code_pitch, scale_pitch, .. } = matrix.packing;
    for columns in pieces(part.columns.clone(), PIECE) {
        let (mut rows, mut spread) = (Rows::new(matrix, &part.rows), Spread::new(matrix, &columns));
        for index in 0..part.rows.len() {
            let row = rows.take();
            prefetch(row.scales.wrapping_add(spread.first_block).wrapping_offset(scale_pitch.wrapping_mul(ROWS_AHEAD)));
            // SAFETY: the piece lies within the part, and its last few codes are read from a copy.
            unsafe {
                let mut codes = row.codes.add(columns.start / STEP * C::STEP_BYTES);
                let mut to = out.at(index, columns.start - part.columns.start);
                let (steps, rest) = spread.of(row).as_chunks::<STEP>();
                for scales in steps {
                    prefetch(codes.wrapping_offset(code_pitch.wrapping_mul(ROWS_AHEAD)));
                    decode_step::<S, C>(simd, codes, scales, to);
                    (codes, to) = (codes.add(C::STEP_BYTES), to.add(STEP));
                }
                if !rest.is_empty() {
                    let padded = padded(slice::from_raw_parts(codes, (rest.len() * C::ENCODING.bits()).div_ceil(8)));
                    let mut values = [0.0; STEP];
                    decode_step::<S, C>(simd, padded.as_ptr(), &[1.0; STEP], values.as_mut_ptr());
                    // The bits of the length name runs of fixed sizes, which need no loop.
                    for run in [8, 4, 2, 1] {
                        if rest.len() & run != 0 {
                            let first = rest.len() & (STEP - 2 * run);
                            (first..first + run).for_each(|lane| to.add(lane).write(values[lane] * rest[lane]));
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn decode_step<S: Simd, C: Code>(simd: S, codes: *const u8, scales: &[f32; STEP], to: *mut f32) {
    for vector in 0..step_vectors::<S>() {
        let lane = vector * S::f32s::LEN;
        // SAFETY: the caller vouches for a step of codes and of floats.
        unsafe {
            let scale: S::f32s = load(simd, scales.as_ptr().add(lane));
            store(to.add(lane), decode::<S, C>(simd, codes, vector) * scale);
        }
    }
}

/// Fewer than 16 `bytes` and then zeros, from two reads that overlap. A copy would take several times as long.
#[inline(always)]
fn padded(bytes: &[u8]) -> [u8; 16] {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8], number: impl Fn([u8; N]) -> u128) -> Option<u128> {
        Some(number(*bytes.first_chunk()?) | number(*bytes.last_chunk()?) << (8 * (bytes.len() - N)))
    }
    ends(bytes, |word| u64::from_le_bytes(word).into())
        .or_else(|| ends(bytes, |word| u32::from_le_bytes(word).into()))
        .or_else(|| ends(bytes, |word| u16::from_le_bytes(word).into()))
        .unwrap_or_else(|| bytes[0].into())
        .to_le_bytes()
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
    let (mut codes, mut bytes) = ([0; PIECE + STEP], [0; PIECE / 2]);
    for columns in pieces(part.columns.clone(), PIECE) {
        let (mut rows, mut spread) = (Rows::new(matrix, &part.rows), Spread::new(matrix, &columns));
        let (len, size) = (columns.len(), (columns.len() * bits).div_ceil(8));
        for index in 0..part.rows.len() {
            let row = rows.take();
            // SAFETY: the piece lies within the part.
            unsafe {
                let values = slice::from_raw_parts(values.at(index, columns.start - part.columns.start), len);
                encode(encoding, range, values, spread.of(row), &mut codes);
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
