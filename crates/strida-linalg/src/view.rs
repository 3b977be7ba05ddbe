//! Borrowed matrices with any strides. A mutable one owns its elements as `&mut` does, and splits into disjoint parts.

use std::marker::PhantomData;
use std::ops::{Bound, Index, IndexMut, RangeBounds};

/// A matrix whose elements are borrowed as `B` is.
pub(crate) struct View<T, B> {
    start: *mut T,
    shape: [usize; 2],
    strides: [isize; 2],
    borrow: PhantomData<B>,
}

pub(crate) type MatRef<'a, T> = View<T, &'a T>;
pub(crate) type MatMut<'a, T> = View<T, &'a mut T>;

// SAFETY: a view gives no more access than its borrow would.
unsafe impl<T, B: Send> Send for View<T, B> {}
// SAFETY: as above.
unsafe impl<T, B: Sync> Sync for View<T, B> {}

impl<T> Copy for MatRef<'_, T> {}

impl<T> Clone for MatRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

#[cold]
#[track_caller]
fn out_of_bounds() -> ! {
    panic!("out of the matrix's bounds")
}

/// The first of the indices in `range`, and their number.
#[inline(always)]
fn span(range: impl RangeBounds<usize>, len: usize) -> (usize, usize) {
    let resolve = |bound: Bound<&usize>, is_end: bool| match bound {
        Bound::Included(&index) => index + usize::from(is_end),
        Bound::Excluded(&index) => index + usize::from(!is_end),
        Bound::Unbounded => len * usize::from(is_end),
    };
    let (start, end) = (resolve(range.start_bound(), false), resolve(range.end_bound(), true));
    if start > end || end > len {
        out_of_bounds();
    }
    (start, end - start)
}

impl<T, B> View<T, B> {
    /// # Safety
    ///
    /// Every element lies in one allocation, is aligned, and may be borrowed as `B` says. Mutable ones are distinct.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut T, shape: [usize; 2], strides: [isize; 2]) -> Self {
        View { start, shape, strides, borrow: PhantomData }
    }

    pub(crate) fn start(&self) -> *mut T {
        self.start
    }

    pub(crate) fn rows(&self) -> usize {
        self.shape[0]
    }

    pub(crate) fn columns(&self) -> usize {
        self.shape[1]
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        self.shape.into()
    }

    /// The elements from one row to the next.
    pub(crate) fn down(&self) -> isize {
        self.strides[0]
    }

    /// The elements from one column to the next.
    pub(crate) fn across(&self) -> isize {
        self.strides[1]
    }

    /// The same elements under another borrow, which the caller answers for.
    #[inline(always)]
    fn alias<C>(&self) -> View<T, C> {
        View { start: self.start, shape: self.shape, strides: self.strides, borrow: PhantomData }
    }

    #[inline(always)]
    fn address(&self, row: usize, column: usize) -> *mut T {
        let offset =
            (row as isize).wrapping_mul(self.down()).wrapping_add((column as isize).wrapping_mul(self.across()));
        self.start.wrapping_offset(offset)
    }

    #[inline(always)]
    fn element(&self, (row, column): (usize, usize)) -> *mut T {
        if row >= self.rows() || column >= self.columns() {
            out_of_bounds();
        }
        self.address(row, column)
    }

    #[inline(always)]
    fn dense_column(&self, j: usize) -> *mut [T] {
        if j >= self.columns() || self.down() != 1 {
            out_of_bounds();
        }
        std::ptr::slice_from_raw_parts_mut(self.address(0, j), self.rows())
    }

    #[inline(always)]
    pub(crate) fn get(self, rows: impl RangeBounds<usize>, columns: impl RangeBounds<usize>) -> Self {
        let (rows, columns) = (span(rows, self.rows()), span(columns, self.columns()));
        View { start: self.address(rows.0, columns.0), shape: [rows.1, columns.1], ..self }
    }

    /// `width` columns from `first`.
    #[inline(always)]
    pub(crate) fn slab(self, first: usize, width: usize) -> Self {
        self.get(.., first..first + width)
    }

    #[inline(always)]
    pub(crate) fn split_at_row(self, row: usize) -> (Self, Self) {
        (self.alias().get(..row, ..), self.get(row.., ..))
    }

    #[inline(always)]
    pub(crate) fn split_at_column(self, column: usize) -> (Self, Self) {
        (self.alias().get(.., ..column), self.get(.., column..))
    }

    pub(crate) fn transpose(self) -> Self {
        View { shape: [self.columns(), self.rows()], strides: [self.across(), self.down()], ..self }
    }

    pub(crate) fn reverse_rows(self) -> Self {
        View { start: self.address(self.rows().saturating_sub(1), 0), strides: [-self.down(), self.across()], ..self }
    }

    pub(crate) fn reverse_columns(self) -> Self {
        self.transpose().reverse_rows().transpose()
    }
}

impl<'a, T> MatRef<'a, T> {
    pub(crate) fn of_column(x: &'a [T]) -> Self {
        View { start: x.as_ptr().cast_mut(), shape: [x.len(), 1], strides: [1, 0], borrow: PhantomData }
    }

    /// Column `j`, which must be dense.
    #[inline(always)]
    pub(crate) fn column(self, j: usize) -> &'a [T] {
        // SAFETY: the column is among the borrowed elements.
        unsafe { &*self.dense_column(j) }
    }
}

impl<'a, T> MatMut<'a, T> {
    pub(crate) fn of_column(x: &'a mut [T]) -> Self {
        View { start: x.as_mut_ptr(), shape: [x.len(), 1], strides: [1, 0], borrow: PhantomData }
    }

    pub(crate) fn as_ref(&self) -> MatRef<'_, T> {
        self.alias()
    }

    pub(crate) fn as_mut(&mut self) -> MatMut<'_, T> {
        self.alias()
    }

    pub(crate) fn into_ref(self) -> MatRef<'a, T> {
        self.alias()
    }

    /// Column `j`, which must be dense.
    #[inline(always)]
    pub(crate) fn column_mut(&mut self, j: usize) -> &mut [T] {
        self.as_mut().into_column(j)
    }

    /// Column `j`, which must be dense.
    #[inline(always)]
    pub(crate) fn into_column(self, j: usize) -> &'a mut [T] {
        // SAFETY: the column is among the borrowed elements.
        unsafe { &mut *self.dense_column(j) }
    }
}

impl<T, B> Index<(usize, usize)> for View<T, B> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: (usize, usize)) -> &T {
        // SAFETY: the element is among the borrowed ones.
        unsafe { &*self.element(index) }
    }
}

impl<T> IndexMut<(usize, usize)> for MatMut<'_, T> {
    #[inline(always)]
    fn index_mut(&mut self, index: (usize, usize)) -> &mut T {
        // SAFETY: the element is among the borrowed ones.
        unsafe { &mut *self.element(index) }
    }
}
