//! Reductions along either axis of a block.
//!
//! Every kernel needs its block to be readable from the lowest row to the highest, and room for its results. The order
//! in which a result's elements are combined never depends on where its row or column lies in the block.

mod arg;
mod columns;
mod combine;
mod rows;
mod tile;

use strida_element::{DType, c64, c128};

pub(crate) use self::combine::{Combine, ComplexProduct, Extreme, Product, Sum, Vector};
use self::tile::Tiles;
use crate::family::families;

/// A matrix whose rows are dense.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The first row's first element, aligned for its dtype.
    pub ptr: *const u8,
    /// The number of rows, at least 1.
    pub rows: usize,
    /// The number of columns, at least 1.
    pub cols: usize,
    /// Elements from the start of one row to the start of the next. The gaps between rows may be read.
    pub row_stride: isize,
}

impl Block {
    /// A block with no gaps.
    #[inline(always)]
    pub(crate) fn dense<T>(ptr: *const T, rows: usize, cols: usize) -> Block {
        Block { ptr: ptr.cast(), rows, cols, row_stride: cols as isize }
    }

    /// The start of a row.
    #[inline(always)]
    pub(crate) fn row<T>(&self, row: usize) -> *const T {
        self.ptr.cast::<T>().wrapping_offset(row as isize * self.row_stride)
    }

    /// At most `count` rows, from `first`.
    #[inline(always)]
    pub(crate) fn band<T>(&self, first: usize, count: usize) -> Block {
        Block { ptr: self.row::<T>(first).cast(), rows: count.min(self.rows - first), ..*self }
    }

    /// Bands of `count` rows that make up the block, each with the number of its first row.
    #[inline(always)]
    pub(crate) fn bands<T>(self, count: usize) -> impl Iterator<Item = (usize, Block)> {
        let next = move |first: &usize| Some(first + count).filter(|&next| next < self.rows);
        std::iter::successors(Some(0), next).map(move |first| (first, self.band::<T>(first, count)))
    }

    /// How many rows fit in `bytes`, or 1 if none does.
    #[inline(always)]
    pub(crate) fn rows_in<T>(&self, bytes: usize) -> usize {
        (bytes / size_of::<T>() / self.cols).max(1)
    }
}

/// A way to combine many values into one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    /// The sum. Integers wrap.
    Sum,
    /// The product. Integers wrap.
    Prod,
    /// The smallest value, or NaN if there is one.
    Min,
    /// The largest value, or NaN if there is one.
    Max,
}

/// One fold of one dtype, along each axis. Results are dense, and do not overlap the block.
#[derive(Clone, Copy, Debug)]
pub struct FoldKernels {
    /// Writes one result per row. The order depends only on the row's length, the dtype and the instruction set, and
    /// the error grows as pairwise summation's.
    pub rows: unsafe fn(out: *mut u8, block: Block),
    /// Writes one result per column, taking the rows strictly in order, after the values at `out` if `resume`.
    pub columns: unsafe fn(out: *mut u8, block: Block, resume: bool),
}

impl FoldKernels {
    #[inline(always)]
    fn of<C: Combine>() -> Self {
        FoldKernels { rows: rows::rows::<C>, columns: columns::columns::<C> }
    }
}

/// The kernels for sums and products of `i64`, `u64`, `f32`, `f64` and complex numbers, and for the extremes of bools,
/// integers, `f32` and `f64`.
pub fn fold(fold: Fold, dtype: DType) -> Option<FoldKernels> {
    fn extreme<const MAX: bool>(dtype: DType) -> Option<FoldKernels> {
        families!(dtype, T;
            bool => FoldKernels::of::<Extreme<T, MAX, true>>(),
            signed | unsigned | float => FoldKernels::of::<Extreme<T, MAX>>(),
        )
    }
    Some(match (fold, dtype) {
        (Fold::Sum, DType::I64 | DType::U64) => FoldKernels::of::<Sum<u64>>(),
        (Fold::Sum, DType::F32) => FoldKernels::of::<Sum<f32>>(),
        (Fold::Sum, DType::F64) => FoldKernels::of::<Sum<f64>>(),
        (Fold::Sum, DType::C64) => FoldKernels::of::<Sum<f32, c64>>(),
        (Fold::Sum, DType::C128) => FoldKernels::of::<Sum<f64, c128>>(),
        (Fold::Prod, DType::I64 | DType::U64) => FoldKernels::of::<Product<u64>>(),
        (Fold::Prod, DType::F32) => FoldKernels::of::<Product<f32>>(),
        (Fold::Prod, DType::F64) => FoldKernels::of::<Product<f64>>(),
        (Fold::Prod, DType::C64) => FoldKernels::of::<ComplexProduct<f32>>(),
        (Fold::Prod, DType::C128) => FoldKernels::of::<ComplexProduct<f64>>(),
        (Fold::Sum | Fold::Prod, _) => return None,
        (Fold::Min, _) => extreme::<false>(dtype)?,
        (Fold::Max, _) => extreme::<true>(dtype)?,
    })
}

/// A search for the extreme of one dtype, along each axis.
///
/// Each kernel writes the extreme values at `best`, and `first` plus their positions at `index`. The first among equals
/// wins, and the first NaN beats everything.
#[derive(Clone, Copy, Debug)]
pub struct ArgKernels {
    /// Writes one result per row.
    pub rows: unsafe fn(best: *mut u8, index: *mut i64, block: Block, first: i64),
    /// Writes one result per column. If `resume`, the results already there come before the first row.
    pub columns: unsafe fn(best: *mut u8, index: *mut i64, block: Block, first: i64, resume: bool),
}

/// The kernels that locate a [`Fold::Min`] or [`Fold::Max`], for the dtypes that [`fold`] has them for.
pub fn arg_fold(fold: Fold, dtype: DType) -> Option<ArgKernels> {
    fn extreme<const MAX: bool>(dtype: DType) -> Option<ArgKernels> {
        families!(dtype, T;
            bool => arg::kernels::<T, MAX, true>(),
            signed | unsigned | float => arg::kernels::<T, MAX, false>(),
        )
    }
    match fold {
        Fold::Sum | Fold::Prod => None,
        Fold::Min => extreme::<false>(dtype),
        Fold::Max => extreme::<true>(dtype),
    }
}
