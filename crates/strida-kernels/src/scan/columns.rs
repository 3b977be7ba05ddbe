//! The scan down columns. A pass takes a few rows across all the columns, one vector of them at a time.

use std::ops::{Add, Sub};

use strida_simd::{Simd, SimdBase, dispatch, load, store};

use super::Target;
use super::carry::Compensated;
use crate::Block;
use crate::reduce::{Combine, Vector};
use crate::vector::{MAX_WIDTH, cover};

/// Rows that a float sum adds up before it carries them and starts again. Error grows with this; fewer carry more often.
const PIECE_ROWS: usize = 64;
/// The fewest rows in a pass: more spare traffic to the state, fewer suit the prefetcher.
const PASS_ROWS: usize = 4;
/// A pass takes more rows as long as they span no more bytes than this, so that they share no set of the cache.
const PASS_BYTES: usize = 4096;

/// A fold whose elements also have the arithmetic of a [`Compensated`] sum.
pub(super) trait Step: Combine<Element: Add<Output = Self::Element> + Sub<Output = Self::Element>> {}

impl<C: Combine<Element: Add<Output = C::Element> + Sub<Output = C::Element>>> Step for C {}

/// The bytes of state for a scan down the columns of rows of `row_bytes` bytes.
pub fn column_state_bytes(row_bytes: usize) -> usize {
    3 * row_bytes.next_multiple_of(MAX_WIDTH)
}

/// A slot in each array for each column. A last vector that overlaps its neighbour has slots of its own.
#[derive(Clone, Copy)]
struct State<T> {
    /// The results within the current piece.
    running: *mut T,
    /// The earlier pieces.
    carries: Compensated<*mut T>,
}

/// Rows that lie within one piece.
#[derive(Clone, Copy)]
struct Pass<T> {
    out: Target,
    block: Block,
    state: State<T>,
    starts_piece: bool,
    has_carry: bool,
}

/// With `PIECES`, the fold is a float sum.
pub(super) unsafe fn scan<C: Step, const PIECES: bool>(out: Target, block: Block, state: *mut u8, first: usize) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => passes::<_, C, PIECES>(simd, out, block, state, first)) }
}

#[inline(always)]
unsafe fn passes<S: Simd, C: Step, const PIECES: bool>(
    simd: S,
    out: Target,
    block: Block,
    state: *mut u8,
    first: usize,
) {
    let (size, width) = (size_of::<C::Element>(), Vector::<S, C>::LEN / C::PARTS);
    let array = |index| state.wrapping_add(index * column_state_bytes(block.cols * size) / 3).cast::<C::Element>();
    let state = State { running: array(0), carries: Compensated { sum: array(1), excess: array(2) } };
    let reach = block.row_stride.unsigned_abs().max(out.row_stride.unsigned_abs()).max(1) * size;
    let pass_rows = (PASS_BYTES >> reach.next_power_of_two().ilog2()).max(PASS_ROWS);
    let mut row = 0;
    while row < block.rows {
        let place = if PIECES { (first + row) % PIECE_ROWS } else { first + row };
        let pass = Pass {
            out: Target { ptr: out.row::<C::Element>(row).cast(), ..out },
            block: block.band::<C::Element>(row, if PIECES { pass_rows.min(PIECE_ROWS - place) } else { pass_rows }),
            state,
            starts_piece: place == 0,
            has_carry: PIECES && first + row >= PIECE_ROWS,
        };
        // SAFETY: the pass lies within the block, each step within its rows, and each slot within the state.
        unsafe {
            if pass.starts_piece && pass.has_carry {
                let slots = if block.cols < width { block.cols } else { block.cols.next_multiple_of(width) };
                settle::<C>(state, slots, first + row == PIECE_ROWS);
            }
            if block.cols < width {
                (0..block.cols).for_each(
                    #[inline(always)]
                    |col| pass.descend(col, col, |from| from.read(), |to, x| to.write(x), C::scalar),
                );
            } else {
                for (slot, col) in cover(block.cols, width).enumerate() {
                    pass.descend(
                        col,
                        slot * width,
                        #[inline(always)]
                        |from| load::<S, Vector<S, C>>(simd, from.cast()),
                        #[inline(always)]
                        |to, x| store(to.cast(), x),
                        #[inline(always)]
                        |a, b| C::vector(a, b),
                    );
                }
            }
        }
        row += pass.block.rows;
    }
}

impl<T> Pass<T> {
    /// Scans the columns from `col` that a `V` holds.
    #[inline(always)]
    unsafe fn descend<V: Copy + Add<Output = V> + Sub<Output = V>>(
        &self,
        col: usize,
        slot: usize,
        read: impl Fn(*const T) -> V,
        write: impl Fn(*mut T, V),
        combine: impl Fn(V, V) -> V,
    ) {
        let Pass { out, block, state: State { running, carries }, starts_piece, has_carry } = self;
        let (running, mut total) = (running.wrapping_add(slot), read(block.row::<T>(0).wrapping_add(col)));
        if !starts_piece {
            total = combine(read(running), total);
        }
        let mut carry = None;
        if *has_carry {
            let (sum, excess) = (carries.sum.wrapping_add(slot), carries.excess.wrapping_add(slot));
            carry = Some(Compensated { sum: read(sum), excess: read(excess) });
        }
        for row in 0..block.rows {
            if row > 0 {
                total = combine(total, read(block.row::<T>(row).wrapping_add(col)));
            }
            write(out.row::<T>(row).wrapping_add(col), if let Some(carry) = carry { carry.plus(total) } else { total });
        }
        write(running, total);
    }
}

/// Adds a finished piece to the carries, or starts them if it `is_first`.
#[inline(always)]
unsafe fn settle<C: Combine>(State { running, carries }: State<C::Element>, slots: usize, is_first: bool) {
    let [totals, sums, excesses] = [running, carries.sum, carries.excess].map(<*mut _>::cast::<C::Lane>);
    // SAFETY: the caller vouches for the slots, and the carries are read only after a first piece has written them.
    unsafe {
        if is_first {
            sums.copy_from_nonoverlapping(totals, slots);
            return excesses.write_bytes(0, slots);
        }
        for slot in 0..slots {
            let carry = Compensated { sum: *sums.add(slot), excess: *excesses.add(slot) }.advance(*totals.add(slot));
            (*sums.add(slot), *excesses.add(slot)) = (carry.sum, carry.excess);
        }
    }
}
