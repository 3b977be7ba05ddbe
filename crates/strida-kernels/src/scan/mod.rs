//! Running folds along either axis of a block.
//!
//! Wherever elements are regrouped, a result is still the last result of the group before, combined with a result
//! within its own group. So a running sum never falls on adding a positive number, and never moves on adding zero.

mod carry;
mod columns;
mod rows;
mod slabs;

use strida_element::DType;

pub use self::carry::Carry;
use self::carry::Regroup;
pub use self::columns::column_state_bytes;
pub use self::slabs::Slab;
use crate::family::families;
use crate::reduce::{Combine, ComplexProduct, Extreme, Product, Sum};
use crate::{Block, Fold};

/// Where the results for a [`Block`] go: as many dense rows, which do not overlap it.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    /// The first row's first element, aligned for its dtype.
    pub ptr: *mut u8,
    /// Elements from the start of one row to the start of the next.
    pub row_stride: isize,
}

impl Target {
    #[inline(always)]
    fn row<T>(&self, row: usize) -> *mut T {
        self.ptr.cast::<T>().wrapping_offset(row as isize * self.row_stride)
    }
}

/// One running fold of one dtype.
#[derive(Clone, Copy, Debug)]
pub struct ScanKernels {
    /// Scans down each column. The block continues columns of which `first` rows have been scanned with the same
    /// `state`, which has [`column_state_bytes`] and starts uninitialised.
    ///
    /// Rows combine strictly in order, except that a float sum starts a new piece every 64, and carries the earlier
    /// ones with their rounding error. No result depends on where the columns are cut into blocks, either way.
    pub columns: unsafe fn(out: Target, block: Block, state: *mut u8, first: usize),
    /// The scan along rows. A product has none, since in another order it would overflow in other places.
    pub rows: Option<RowScan>,
    /// Scans the whole slabs that make up `len` elements, strictly in order, into as many that do not overlap them.
    /// The work for each element grows with a line's length. Complex products have no such kernel.
    pub slabs: Option<SlabScan>,
}

/// A scan of short lines that are packed together.
pub type SlabScan = unsafe fn(out: *mut u8, from: *const u8, len: usize, slab: Slab);

/// A scan along rows. The pieces of a long row are scanned on their own, and then each is offset by a [`Carry`].
#[derive(Clone, Copy, Debug)]
pub struct RowScan {
    /// Scans each row. The order depends only on the dtype and the instruction set.
    pub pieces: unsafe fn(out: Target, block: Block),
    /// What comes before the first piece.
    pub start: Carry,
    /// What comes after a piece, given what came before and the piece's own last result.
    pub advance: unsafe fn(carry: Carry, total: *const u8) -> Carry,
    /// Combines `carry` with each of a piece's own `len` results. `out` may be `piece`.
    pub offset: unsafe fn(out: *mut u8, piece: *const u8, len: usize, carry: Carry),
}

impl ScanKernels {
    fn down_columns<C: columns::Step>() -> Self {
        ScanKernels { columns: columns::scan::<C, false>, rows: None, slabs: None }
    }

    fn in_order<C: columns::Step<Element = <C as Combine>::Lane>>() -> Self {
        ScanKernels { slabs: Some(slabs::scan::<C>), ..Self::down_columns::<C>() }
    }

    fn regrouping<C: Regroup + columns::Step>() -> Self {
        let columns = if const { C::ROUNDS } { columns::scan::<C, true> } else { columns::scan::<C, false> };
        let (start, advance, offset) = (carry::start::<C>(), carry::advance::<C>, carry::offset::<C>);
        let rows = RowScan { pieces: rows::scan::<C>, start, advance, offset };
        ScanKernels { columns, rows: Some(rows), slabs: Some(slabs::scan::<C>) }
    }
}

/// The kernels for real dtypes of 32 and 64 bits, and for complex products. A complex sum is a sum of each part.
pub fn scan(fold: Fold, dtype: DType) -> Option<ScanKernels> {
    fn extreme<const MAX: bool>(dtype: DType) -> Option<ScanKernels> {
        Some(match dtype {
            DType::I32 => ScanKernels::regrouping::<Extreme<i32, MAX>>(),
            DType::I64 => ScanKernels::regrouping::<Extreme<i64, MAX>>(),
            DType::U32 => ScanKernels::regrouping::<Extreme<u32, MAX>>(),
            DType::U64 => ScanKernels::regrouping::<Extreme<u64, MAX>>(),
            _ => families!(dtype, T; float => ScanKernels::regrouping::<Extreme<T, MAX>>())?,
        })
    }
    Some(match (fold, dtype) {
        (Fold::Sum, DType::I32 | DType::U32) => ScanKernels::regrouping::<Sum<u32>>(),
        (Fold::Sum, DType::I64 | DType::U64) => ScanKernels::regrouping::<Sum<u64>>(),
        (Fold::Sum, _) => families!(dtype, T; float => ScanKernels::regrouping::<Sum<T>>())?,
        (Fold::Prod, DType::I32 | DType::U32) => ScanKernels::in_order::<Product<u32>>(),
        (Fold::Prod, DType::I64 | DType::U64) => ScanKernels::in_order::<Product<u64>>(),
        (Fold::Prod, DType::C64) => ScanKernels::down_columns::<ComplexProduct<f32>>(),
        (Fold::Prod, DType::C128) => ScanKernels::down_columns::<ComplexProduct<f64>>(),
        (Fold::Prod, _) => families!(dtype, T; float => ScanKernels::in_order::<Product<T>>())?,
        (Fold::Min, _) => extreme::<false>(dtype)?,
        (Fold::Max, _) => extreme::<true>(dtype)?,
    })
}
