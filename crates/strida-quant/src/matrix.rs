//! Where the codes and scales of a quantised matrix lie.

use std::ops::Range;

/// The codes that kernels take at once. They fill whole words and whole vectors, whatever their size.
pub const STEP: usize = 16;
/// The most columns of codes that a product reads at once.
pub const STRIDE: usize = 2 * STEP;
/// The most rows of codes that a product reads at once.
pub const TILE_ROWS: usize = 4;

/// What the bits of a code mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Two's complement, in 8 bits.
    Int8,
    /// Two's complement, in 4 bits.
    Int4,
    /// Two's complement, in 2 bits.
    Int2,
    /// A sign, 4 bits of exponent and 3 of mantissa. The largest magnitude is NaN.
    E4M3,
    /// A sign, 5 bits of exponent and 2 of mantissa, with IEEE's infinities and NaNs.
    E5M2,
    /// A sign, 2 bits of exponent and 1 of mantissa, all finite.
    E2M1,
}

impl Encoding {
    /// The size of a code.
    #[inline(always)]
    pub(crate) const fn bits(self) -> usize {
        match self {
            Encoding::Int8 | Encoding::E4M3 | Encoding::E5M2 => 8,
            Encoding::Int4 | Encoding::E2M1 => 4,
            Encoding::Int2 => 2,
        }
    }

    /// For a float, the bits in its mantissa and the bias of its exponent.
    #[inline(always)]
    pub(crate) const fn mantissa_and_bias(self) -> Option<(u32, u32)> {
        match self {
            Encoding::Int8 | Encoding::Int4 | Encoding::Int2 => None,
            Encoding::E4M3 => Some((3, 7)),
            Encoding::E5M2 => Some((2, 15)),
            Encoding::E2M1 => Some((1, 1)),
        }
    }
}

/// All about a [`Matrix`] but its addresses. Each row's codes are dense, from the lowest bits of a byte up, and so are
/// its scales.
#[derive(Clone, Copy, Debug)]
pub struct Packing {
    pub(crate) encoding: Encoding,
    pub(crate) block: [usize; 2],
    pub(crate) code_pitch: isize,
    pub(crate) scale_pitch: isize,
}

impl Packing {
    /// A matrix of `shape` in blocks of `block`, which is not empty. The pitches are the bytes from one row of codes to
    /// the next, and the elements from one row of scales to the next.
    pub fn new(encoding: Encoding, shape: [usize; 2], block: [usize; 2], pitches: [isize; 2]) -> Packing {
        // A block that covers its axis may as well have a size that suits the kernels.
        let even =
            |axis: usize| if block[axis] < shape[axis] { block[axis] } else { (shape[axis] / STRIDE + 1) * STRIDE };
        Packing { encoding, block: [even(0), even(1)], code_pitch: pitches[0], scale_pitch: pitches[1] }
    }

    /// Whether a [`Product`](crate::Product) can read the matrix: each step of a row has one scale, or else each column
    /// of a tile has.
    pub fn suits_products(&self) -> bool {
        self.block[1].is_multiple_of(STEP) || (self.block[1] == 1 && self.block[0].is_multiple_of(TILE_ROWS))
    }
}

/// A quantised matrix.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// How it is laid out.
    pub packing: Packing,
    /// The first code.
    pub codes: *mut u8,
    /// The first scale.
    pub scales: *const f32,
}

/// A rectangle of a matrix that is not empty. Its first column is a multiple of [`STEP`].
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Part {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// A matrix of `f32` with dense rows.
#[derive(Clone, Copy, Debug)]
pub struct Floats {
    /// The first element.
    pub start: *mut f32,
    /// The elements from one row to the next.
    pub pitch: isize,
}

impl Floats {
    /// The address of an element.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut f32 {
        self.start.wrapping_offset(row as isize * self.pitch).wrapping_add(column)
    }

    /// The matrix that starts at an element.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Floats {
        Floats { start: self.at(row, column), ..self }
    }
}

/// The first code and the first scale of a row.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) codes: *mut u8,
    pub(crate) scales: *const f32,
}

/// Steps through the rows of a matrix without dividing.
pub(crate) struct Rows {
    packing: Packing,
    next: Row,
    left: usize,
    left_in_block: usize,
}

impl Rows {
    #[inline(always)]
    pub(crate) fn new(&Matrix { packing, codes, scales }: &Matrix, rows: &Range<usize>) -> Rows {
        let (block, within) = (rows.start / packing.block[0], rows.start % packing.block[0]);
        let next = Row {
            codes: codes.wrapping_offset(rows.start as isize * packing.code_pitch),
            scales: scales.wrapping_offset(block as isize * packing.scale_pitch),
        };
        Rows { packing, next, left: rows.len(), left_in_block: packing.block[0] - within }
    }

    /// The next row, or the last one again, so that a tile may overhang.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Row {
        let row = self.next;
        if self.left > 1 {
            (self.left, self.left_in_block) = (self.left - 1, self.left_in_block - 1);
            self.next.codes = row.codes.wrapping_offset(self.packing.code_pitch);
            if self.left_in_block == 0 {
                self.left_in_block = self.packing.block[0];
                self.next.scales = row.scales.wrapping_offset(self.packing.scale_pitch);
            }
        }
        row
    }
}
