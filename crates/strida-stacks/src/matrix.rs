//! Checked views of a group's workspace. Views may overlap, so their elements are cells.

use std::cell::Cell;
use std::marker::PhantomData;

use crate::lanes::{Mask, Real, Width};
use crate::number::Number;

/// A row-major matrix's place in the workspace. Its start and its rows are measured in real vectors.
#[derive(Clone, Copy, Default)]
pub(crate) struct Area {
    pub(crate) start: usize,
    pub(crate) rows: usize,
    pub(crate) row_len: usize,
    /// The vectors in one element.
    pub(crate) parts: usize,
}

impl Area {
    /// The vector that an element starts at.
    pub(crate) fn slot(self, row: usize, column: usize) -> usize {
        assert!(row < self.rows && column * self.parts < self.row_len);
        self.start + row * self.row_len + column * self.parts
    }
}

/// The workspace.
#[derive(Clone, Copy)]
pub(crate) struct Work<'a, W: Width>(*mut Real<W>, PhantomData<&'a Cell<Real<W>>>);

impl<'a, W: Width> Work<'a, W> {
    /// # Safety
    ///
    /// For `'a`, `start` is this thread's aligned and initialised memory, which holds every area that it is asked for.
    #[inline(always)]
    pub(crate) unsafe fn new(start: *mut u8) -> Self {
        Work(start.cast(), PhantomData)
    }

    #[inline(always)]
    pub(crate) fn numbers<T: Number<W>>(self, area: Area) -> Matrix<'a, T> {
        let (first, columns) = (self.0.wrapping_add(area.start).cast(), area.row_len / T::PARTS);
        Matrix { first, rows: area.rows, columns, down: columns as isize, across: 1, life: PhantomData }
    }

    /// The area as real numbers. A complex one has twice the columns.
    #[inline(always)]
    pub(crate) fn reals(self, area: Area) -> Matrix<'a, Real<W>> {
        self.numbers(area)
    }
}

/// A matrix with any strides.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T> {
    first: *mut T,
    rows: usize,
    columns: usize,
    down: isize,
    across: isize,
    life: PhantomData<&'a Cell<T>>,
}

impl<'a, T: Copy> Matrix<'a, T> {
    #[inline(always)]
    pub(crate) fn rows(self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub(crate) fn columns(self) -> usize {
        self.columns
    }

    #[inline(always)]
    fn address(self, row: usize, column: usize) -> *mut T {
        self.first.wrapping_offset(row as isize * self.down + column as isize * self.across)
    }

    #[inline(always)]
    pub(crate) fn row(self, row: usize) -> Line<'a, T> {
        check(row < self.rows);
        Line { first: self.address(row, 0), len: self.columns, step: self.across, life: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn column(self, column: usize) -> Line<'a, T> {
        self.transposed().row(column)
    }

    #[inline(always)]
    pub(crate) fn diagonal(self) -> Line<'a, T> {
        Line { first: self.first, len: self.rows.min(self.columns), step: self.down + self.across, life: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn at(self, row: usize, column: usize) -> T {
        self.row(row).at(column)
    }

    #[inline(always)]
    pub(crate) fn set(self, row: usize, column: usize, value: T) {
        self.row(row).set(column, value);
    }

    #[inline(always)]
    pub(crate) fn transposed(self) -> Self {
        Matrix { rows: self.columns, columns: self.rows, down: self.across, across: self.down, ..self }
    }

    /// The rows from last to first.
    #[inline(always)]
    pub(crate) fn upside_down(self) -> Self {
        Matrix { first: self.address(self.rows.wrapping_sub(1), 0), down: -self.down, ..self }
    }

    /// What is left without the first `rows` and `columns`.
    #[inline(always)]
    pub(crate) fn corner(self, rows: usize, columns: usize) -> Self {
        check(rows <= self.rows && columns <= self.columns);
        Matrix { first: self.address(rows, columns), rows: self.rows - rows, columns: self.columns - columns, ..self }
    }

    /// The first `columns` columns.
    #[inline(always)]
    pub(crate) fn left(self, columns: usize) -> Self {
        check(columns <= self.columns);
        Matrix { columns, ..self }
    }

    /// The elements of a row of a matrix that has `C` columns.
    #[inline(always)]
    pub(crate) fn row_array<const C: usize>(self, row: usize) -> [T; C] {
        std::array::from_fn(|column| self.at(row, column))
    }

    /// Every element of a row-major matrix.
    #[inline(always)]
    pub(crate) fn elements(self) -> Line<'a, T> {
        check(self.across == 1 && self.down == self.columns as isize);
        Line { first: self.first, len: self.rows * self.columns, step: 1, life: PhantomData }
    }

    /// Exchanges two rows, in the chosen lanes.
    #[inline(always)]
    pub(crate) fn swap_rows<W: Width>(self, lanes: Mask<W>, one: usize, other: usize)
    where
        T: Number<W>,
    {
        for (a, b) in self.row(one).pairs(self.row(other)) {
            let (x, y) = (a.get(), b.get());
            a.set(x.unless(lanes, y));
            b.set(y.unless(lanes, x));
        }
    }
}

/// Evenly spaced elements: a row, a column or a diagonal, or part of one.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a, T> {
    first: *mut T,
    len: usize,
    step: isize,
    life: PhantomData<&'a Cell<T>>,
}

impl<'a, T: Copy> Line<'a, T> {
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn cell(self, index: usize) -> &'a Cell<T> {
        check(index < self.len);
        // SAFETY: a view only ever shrinks from its area, which is valid for `'a` and is reached only through cells.
        unsafe { &*self.first.offset(index as isize * self.step).cast() }
    }

    #[inline(always)]
    pub(crate) fn at(self, index: usize) -> T {
        self.cell(index).get()
    }

    #[inline(always)]
    pub(crate) fn set(self, index: usize, value: T) {
        self.cell(index).set(value);
    }

    /// What is left without the first `count` elements.
    #[inline(always)]
    pub(crate) fn skip(self, count: usize) -> Self {
        check(count <= self.len);
        Line { first: self.first.wrapping_offset(count as isize * self.step), len: self.len - count, ..self }
    }

    /// The first `count` elements.
    #[inline(always)]
    pub(crate) fn take(self, count: usize) -> Self {
        check(count <= self.len);
        Line { len: count, ..self }
    }

    #[inline(always)]
    pub(crate) fn cells(self) -> impl Iterator<Item = &'a Cell<T>> {
        (0..self.len).map(move |index| self.cell(index))
    }

    /// Each element, with the one at the same place in `other`, which is at least as long.
    #[inline(always)]
    pub(crate) fn pairs<U: Copy>(self, other: Line<'a, U>) -> impl Iterator<Item = (&'a Cell<T>, &'a Cell<U>)> {
        let other = other.take(self.len);
        (0..self.len).map(move |index| (self.cell(index), other.cell(index)))
    }

    #[inline(always)]
    pub(crate) fn fill(self, value: T) {
        for x in self.cells() {
            x.set(value);
        }
    }

    #[inline(always)]
    pub(crate) fn scale<W: Width>(self, factor: Real<W>)
    where
        T: Number<W>,
    {
        for x in self.cells() {
            x.set(x.get().times(factor));
        }
    }

    /// Subtracts `factor` times `other`.
    #[inline(always)]
    pub(crate) fn sub_multiple<W: Width>(self, factor: T, other: Self)
    where
        T: Number<W>,
    {
        for (x, y) in self.pairs(other) {
            x.set(x.get().sub_product(factor, y.get()));
        }
    }

    /// `sum` plus the products of these elements' conjugates with `other`'s.
    #[inline(always)]
    pub(crate) fn dot<W: Width>(self, other: Self, mut sum: T) -> T
    where
        T: Number<W>,
    {
        for (x, y) in self.pairs(other) {
            sum = sum.add_product(x.get().conj(), y.get());
        }
        sum
    }
}

/// Evaluates `$body` with `$block` bound to each of the blocks of columns that make up `$matrix`, and the constant
/// `$width` to its columns. A block's running values stay in registers, and share each factor that is loaded.
macro_rules! in_blocks {
    ($matrix:expr, |$block:ident, $width:ident| $body:expr) => {
        in_blocks!($matrix, $block, $width, $body; 4 1)
    };
    ($matrix:expr, $block:ident, $width:ident, $body:expr; $($columns:literal)*) => {{
        let mut rest = $matrix;
        $(while rest.columns() >= $columns {
            const $width: usize = $columns;
            let $block = rest.left($width);
            $body;
            rest = rest.corner(0, $width);
        })*
    }};
}
pub(crate) use in_blocks;

/// An assertion with one way out for all its uses, which keeps the kernels small.
#[inline(always)]
fn check(holds: bool) {
    #[cold]
    #[inline(never)]
    fn fail() -> ! {
        panic!("an index is outside its matrix")
    }
    if !holds {
        fail();
    }
}
