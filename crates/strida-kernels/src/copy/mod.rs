//! Copies between strided matrices.
//!
//! This file turns the matrix so that the destination's rows are as dense as they can be, and picks a path. Every path
//! has the safety contract of [`copy_matrix`], for the [`Transfer`] that it is given.

mod rows;
mod shuffle;
mod transpose;

/// The fewest elements that repay choosing a vector path.
const VECTOR_MIN_LEN: usize = 12;

/// Rows of a repeated short row that are written singly, and then copied as one long row of whole vectors.
const REPEAT_ROWS: usize = 32;

/// Copies a matrix of `shape` rows and columns, whose elements have `size` bytes: 1, 2, 4, 8 or 16.
///
/// Strides are in elements, for rows then columns, and the source's may be zero. Only the destination's own elements
/// are written.
///
/// # Safety
///
/// Everything from the source's lowest element to its highest can be read, every element of the destination can be
/// written, and the two do not overlap. Neither needs any alignment.
pub unsafe fn copy_matrix(
    size: usize,
    from: *const u8,
    from_strides: [isize; 2],
    to: *mut u8,
    to_strides: [isize; 2],
    shape: [usize; 2],
) {
    macro_rules! copy_as {
        ($T:ty) => {
            Transfer::<$T> {
                from: from.cast(),
                to: to.cast(),
                rows: Axis { len: shape[0], from: from_strides[0], to: to_strides[0] },
                cols: Axis { len: shape[1], from: from_strides[1], to: to_strides[1] },
            }
        };
    }
    // SAFETY: the contracts are the same.
    unsafe {
        match size {
            1 => copy(copy_as!(u8)),
            2 => copy(copy_as!(u16)),
            4 => copy(copy_as!(u32)),
            8 => copy(copy_as!(u64)),
            _ => copy(copy_as!(u128)),
        }
    }
}

/// A length, with its stride in elements on each side.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    from: isize,
    to: isize,
}

/// A matrix to copy. Its pointers need not be aligned.
#[derive(Clone, Copy)]
struct Transfer<T> {
    from: *const T,
    to: *mut T,
    rows: Axis,
    cols: Axis,
}

impl<T: Copy> Transfer<T> {
    /// Where an element is on each side.
    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> (*const T, *mut T) {
        let (row, col) = (row as isize, col as isize);
        (
            self.from.wrapping_offset(row * self.rows.from + col * self.cols.from),
            self.to.wrapping_offset(row * self.rows.to + col * self.cols.to),
        )
    }

    #[inline(always)]
    fn transposed(self) -> Self {
        Transfer { rows: self.cols, cols: self.rows, ..self }
    }

    /// The same copy, with the columns taken last to first.
    #[inline(always)]
    fn mirrored(self) -> Self {
        let (from, to) = self.at(0, self.cols.len - 1);
        Transfer { from, to, cols: Axis { len: self.cols.len, from: -self.cols.from, to: -self.cols.to }, ..self }
    }

    /// The rows before `row`, and the rest.
    #[inline(always)]
    fn split_rows(self, row: usize) -> (Self, Self) {
        let (from, to) = self.at(row, 0);
        (
            Transfer { rows: Axis { len: row, ..self.rows }, ..self },
            Transfer { from, to, rows: Axis { len: self.rows.len - row, ..self.rows }, ..self },
        )
    }

    /// Whether each of the destination's rows, which are dense, starts where the one before ends.
    #[inline(always)]
    fn is_packed(&self) -> bool {
        self.rows.to == self.cols.len as isize
    }
}

/// An unsigned integer that stands for any element of its size.
trait Word: Copy {
    /// Runs a path that needs vectors of this type, and says whether one applied.
    unsafe fn shuffle(transfer: &Transfer<Self>) -> bool;
}

macro_rules! words {
    ($($T:ty),*) => {$(
        impl Word for $T {
            #[inline(always)]
            unsafe fn shuffle(transfer: &Transfer<Self>) -> bool {
                // SAFETY: the contracts are the same.
                unsafe { shuffle::fixed_pattern(transfer) || transpose::transpose(transfer) }
            }
        }
    )*};
}
words!(u8, u16, u32, u64);

impl Word for u128 {
    unsafe fn shuffle(_: &Transfer<Self>) -> bool {
        false
    }
}

#[inline(always)]
unsafe fn copy<T: Word>(mut transfer: Transfer<T>) {
    let Transfer { rows, cols, .. } = transfer;
    if cols.len == 1 || (rows.len > 1 && rows.to.unsigned_abs() < cols.to.unsigned_abs()) {
        transfer = transfer.transposed();
    }
    // SAFETY: every rearrangement below names the same pairs of elements, and each path's condition is checked.
    unsafe {
        if rows.len * cols.len < VECTOR_MIN_LEN {
            return one_by_one(&transfer);
        }
        if transfer.cols.to < 0 {
            transfer = transfer.mirrored();
        }
        let Transfer { rows, cols, .. } = transfer;
        let len = cols.len as isize;
        if rows.len == 1 || (rows.from == len * cols.from && rows.to == len * cols.to) {
            transfer.cols.len *= rows.len;
            transfer.rows = Axis { len: 1, from: 0, to: 0 };
        } else if rows.from == -1 {
            transfer = transfer.transposed().mirrored().transposed();
        }
        if cols.to != 1 {
            return one_by_one(&transfer);
        }
        if transfer.rows.from == 0 && transfer.rows.len >= 2 * REPEAT_ROWS && transfer.is_packed() {
            return repeat_row(&transfer);
        }
        into_dense_rows(&transfer);
    }
}

/// Chooses among the paths for a destination whose column stride is 1.
#[inline(always)]
unsafe fn into_dense_rows<T: Word>(transfer: &Transfer<T>) {
    // SAFETY: the contracts are the same, and each path's condition is checked.
    unsafe {
        let done = shuffle::several_rows(transfer);
        let rest = &transfer.split_rows(done).1;
        match rest.cols.from {
            0 => rows::splat(rest),
            1 => rows::dense(rest),
            _ if T::shuffle(rest) => {}
            _ => one_by_one(rest),
        }
    }
}

/// Fills a packed destination with one source row.
#[inline(never)]
unsafe fn repeat_row<T: Word>(transfer: &Transfer<T>) {
    let (groups, len) = (transfer.rows.len / REPEAT_ROWS, REPEAT_ROWS * transfer.cols.len);
    // SAFETY: the first group of rows is written before it is read, and the others follow it in the destination.
    unsafe {
        into_dense_rows(&transfer.split_rows(REPEAT_ROWS).0);
        let (from, to) = (transfer.to.cast_const(), transfer.to.add(len));
        let rows = Axis { len: groups - 1, from: 0, to: len as isize };
        rows::dense(&Transfer { from, to, rows, cols: Axis { len, from: 1, to: 1 } });
        let left = transfer.rows.len % REPEAT_ROWS * transfer.cols.len;
        transfer.to.add(groups * len).cast::<u8>().copy_from_nonoverlapping(from.cast(), left * size_of::<T>());
    }
}

/// Moves single elements, four a step.
#[inline(never)]
unsafe fn one_by_one<T: Copy>(transfer: &Transfer<T>) {
    /// Rows shorter than this spend more on their loop than on their elements.
    const SHORT_ROW: usize = 8;
    /// Short rows are copied column by column in panels of this many, which stay in cache between columns.
    const PANEL_ROWS: usize = 64;

    #[inline(always)]
    unsafe fn by_rows<T: Copy>(transfer: Transfer<T>) {
        let Axis { len, from: from_step, to: to_step } = transfer.cols;
        for row in 0..transfer.rows.len {
            let (mut from, mut to) = transfer.at(row, 0);
            let mut step = |count: isize| {
                for col in 0..count {
                    // SAFETY: the steps of a row add up to its length.
                    unsafe { to.offset(col * to_step).write_unaligned(from.offset(col * from_step).read_unaligned()) };
                }
                (from, to) = (from.wrapping_offset(count * from_step), to.wrapping_offset(count * to_step));
            };
            (0..len / 4).for_each(|_| step(4));
            if len & 2 != 0 {
                step(2);
            }
            if len & 1 != 0 {
                step(1);
            }
        }
    }

    let reach = |axis: Axis| axis.from.unsigned_abs().max(axis.to.unsigned_abs());
    let Transfer { rows, cols, .. } = *transfer;
    let mut rest = if rows.len >= SHORT_ROW && reach(rows) < reach(cols) { transfer.transposed() } else { *transfer };
    // SAFETY: the panels and the rest make up the matrix.
    unsafe {
        while rest.cols.len < SHORT_ROW && rest.rows.len > SHORT_ROW {
            let panel;
            (panel, rest) = rest.split_rows(rest.rows.len.min(PANEL_ROWS));
            by_rows(panel.transposed());
        }
        by_rows(rest);
    }
}
