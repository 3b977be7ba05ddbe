//! One cache-sized block of a product, for callers that do their own blocking and threading.
//!
//! A table gives each step along k, so k may stand for any number of axes, and the rows of `b` may overlap as the
//! windows of a convolution do. Nothing is packed.

use strida_element::DType;

use crate::kernel::Kernels;

/// What the sums of a [`Block`] start from.
#[derive(Clone, Copy, Debug)]
pub enum Start {
    /// Zero.
    Zero,
    /// What `c` holds.
    Held,
    /// One value for each row: the address of the first, and the bytes from one to the next.
    PerRow(*const u8, isize),
    /// One value for each column, adjacent from this address.
    PerColumn(*const u8),
}

/// `c[i, j] = start + Σ a[i, k] · b[k, j]`, summed in the order of k. Rows of `b` and `c` are dense.
#[derive(Clone, Copy, Debug)]
pub struct Block<'a> {
    /// The rows of `a` and `c`.
    pub rows: usize,
    /// The columns of `b` and `c`.
    pub columns: usize,
    /// For each k, the bytes from `a` to its column, and from `b` to its row.
    pub steps: &'a [[isize; 2]],
    /// The left factor, and the bytes from one of its rows to the next.
    pub a: (*const u8, isize),
    /// The right factor.
    pub b: *const u8,
    /// The result, and the bytes from one of its rows to the next.
    pub c: (*mut u8, isize),
    /// What the products are added to.
    pub start: Start,
}

impl Block<'_> {
    /// Drops the first `rows` rows.
    #[inline(always)]
    pub(crate) fn skip(&mut self, rows: usize) {
        self.rows -= rows;
        self.a.0 = self.a.0.wrapping_offset(rows as isize * self.a.1);
        self.c.0 = self.c.0.wrapping_offset(rows as isize * self.c.1);
        if let Start::PerRow(values, step) = &mut self.start {
            *values = values.wrapping_offset(rows as isize * *step);
        }
    }
}

/// The kernels that compute a [`Block`] of one dtype.
#[derive(Clone, Copy, Debug)]
pub struct Multiplier(&'static Kernels);

impl Multiplier {
    /// The multiplier for `dtype`, if sums are kept in that type: it is a number of 32 bits or more.
    pub fn of(dtype: DType) -> Option<Multiplier> {
        (dtype.size() >= 4).then(|| Multiplier(Kernels::of(dtype)))
    }

    /// The rows and columns that are computed at once. Multiples of them are fastest.
    pub fn tile(self) -> [usize; 2] {
        [self.0.strip_rows(), self.0.widths().1]
    }

    /// Computes `block`. It is fastest when a tile's columns of `b` fit the first-level cache.
    ///
    /// # Safety
    ///
    /// Every element that the block names is valid and aligned, and nothing else uses those of `c`.
    pub unsafe fn run(self, mut block: Block<'_>) {
        // A short strip has too few sums to hide their latency, so the heights differ by one at most.
        let strips = block.rows.div_ceil(self.0.strip_rows()).max(1);
        let (height, taller) = (block.rows / strips, block.rows % strips);
        for (height, count) in [(height + 1, taller), (height, strips - taller)] {
            let rows = height * count;
            if rows > 0 {
                // SAFETY: these rows are among the caller's.
                unsafe { self.0.indexed[height - 1](&Block { rows, ..block }) };
                block.skip(rows);
            }
        }
    }
}
