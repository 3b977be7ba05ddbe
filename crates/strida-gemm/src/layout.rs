//! Where elements lie: axes, batches of matrices, and strided matrices.

use std::array::from_fn;

use smallvec::SmallVec;
use strida_simd::CACHE_LINE;

/// One axis of a problem, which `N` operands share.
#[derive(Clone, Copy, Debug)]
pub struct Axis<const N: usize> {
    /// The number of indices.
    pub len: usize,
    /// Each operand's step, in elements. An operand that is broadcast has 0.
    pub strides: [isize; N],
}

/// Batch axes, outermost first, with none of length 1 and none that could merge with its neighbour.
#[derive(Clone, Debug)]
pub(crate) struct Batch<const N: usize>(SmallVec<[Axis<N>; 4]>);

impl<const N: usize> Batch<N> {
    #[inline]
    pub(crate) fn new(axes: impl IntoIterator<Item = Axis<N>>) -> Self {
        let mut merged = SmallVec::<[Axis<N>; 4]>::new();
        for axis in axes.into_iter().filter(|axis| axis.len != 1) {
            match merged.last_mut() {
                Some(outer) if outer.strides == axis.strides.map(|stride| stride.wrapping_mul(axis.len as isize)) => {
                    *outer = Axis { len: outer.len.saturating_mul(axis.len), strides: axis.strides };
                }
                _ => merged.push(axis),
            }
        }
        Batch(merged)
    }

    /// The number of matrices.
    pub(crate) fn len(&self) -> usize {
        self.0.iter().fold(1, |len, axis| len.saturating_mul(axis.len))
    }

    /// Whether `operand` is one matrix for the whole batch.
    pub(crate) fn repeats(&self, operand: usize) -> bool {
        self.0.iter().all(|axis| axis.strides[operand] == 0)
    }

    pub(crate) fn innermost(&self) -> Axis<N> {
        self.0.last().copied().unwrap_or(Axis { len: 1, strides: [0; N] })
    }

    pub(crate) fn remove_innermost(&mut self) {
        self.0.pop();
    }

    /// Each operand's offset of the matrix at `index`.
    pub(crate) fn offsets(&self, mut index: usize) -> [isize; N] {
        let mut offsets = [0; N];
        for axis in self.0.iter().rev() {
            offsets = from_fn(|operand| offsets[operand] + (index % axis.len) as isize * axis.strides[operand]);
            index /= axis.len;
        }
        offsets
    }
}

/// Room for `bytes` such that neighbours fall in different sets of a cache: under a line, or an odd number of them.
pub(crate) fn staggered(bytes: usize) -> usize {
    if bytes < CACHE_LINE { bytes } else { (bytes.div_ceil(CACHE_LINE) | 1) * CACHE_LINE }
}

/// The address of a matrix's first element, and its steps in bytes. Its size and type are the user's to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub(crate) start: *mut u8,
    /// From one row to the next.
    pub(crate) down: isize,
    /// From one column to the next.
    pub(crate) across: isize,
}

// SAFETY: holding an address is harmless; the code that dereferences it is `unsafe`, and answers for races.
unsafe impl Sync for Matrix {}

impl Matrix {
    #[inline(always)]
    pub(crate) fn new(start: *const u8, [down, across]: [isize; 2]) -> Matrix {
        Matrix { start: start.cast_mut(), down, across }
    }

    /// A matrix whose rows are dense, and `pitch` elements of `size` bytes apart.
    #[inline(always)]
    pub(crate) fn dense(start: *const u8, pitch: usize, size: usize) -> Matrix {
        Matrix::new(start, [(pitch * size) as isize, size as isize])
    }

    #[inline(always)]
    pub(crate) fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.down + column as isize * self.across).cast()
    }

    /// The part that starts at an element.
    #[inline(always)]
    pub(crate) fn from(self, row: usize, column: usize) -> Matrix {
        Matrix { start: self.at(row, column), ..self }
    }

    #[inline(always)]
    pub(crate) fn shifted(self, bytes: isize) -> Matrix {
        Matrix { start: self.start.wrapping_offset(bytes), ..self }
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Matrix {
        Matrix { start: self.start, down: self.across, across: self.down }
    }
}

/// A matrix with dense rows, cut into panels of columns that may lie apart.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Panels {
    pub(crate) first: Matrix,
    /// Columns in a panel.
    pub(crate) width: usize,
    /// Bytes from one panel to the next.
    pub(crate) step: isize,
}

impl Panels {
    /// `matrix`, where it lies.
    #[inline(always)]
    pub(crate) fn of(matrix: Matrix, width: usize) -> Panels {
        Panels { first: matrix, width, step: width as isize * matrix.across }
    }

    /// Panels of `rows` rows, each dense, one after another.
    #[inline(always)]
    pub(crate) fn packed(start: *mut u8, rows: usize, width: usize, size: usize) -> Panels {
        Panels { first: Matrix::dense(start, width, size), width, step: staggered(rows * width * size) as isize }
    }
}
