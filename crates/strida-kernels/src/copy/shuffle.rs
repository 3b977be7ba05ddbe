//! Copies into dense rows that permute whole registers: reversal, small strides, interleaving, and very short rows.

use strida_simd::{Simd, SimdBase, dispatch, load, store};

use super::{Axis, Transfer};
use crate::vector::{Lane, MAX_WIDTH, cover, width};

/// The fewest rows that repay building a table of byte positions.
const TABLE_MIN_ROWS: usize = 64;

/// Whether an instruction set with registers of `width` bytes can permute bytes by a table.
const fn has_tables(width: usize) -> bool {
    width > 16 || cfg!(target_arch = "aarch64")
}

/// Copies rows so short, and so close on both sides, that one permutation of a register moves several.
///
/// Returns how many rows it did. It may have scribbled on the later ones.
#[inline(always)]
pub(super) unsafe fn several_rows<T: Copy>(transfer: &Transfer<T>) -> usize {
    let Transfer { from, to, rows, cols } = *transfer;
    let size = size_of::<T>();
    let reach = rows.from.unsigned_abs() + cols.from.unsigned_abs() * (cols.len - 1);
    if rows.len < TABLE_MIN_ROWS || rows.from <= 0 || !transfer.is_packed() || reach * size >= MAX_WIDTH {
        return 0;
    }
    let bytes = |axis: Axis| Axis { len: axis.len, from: axis.from * size as isize, to: axis.to * size as isize };
    // SAFETY: these are the same elements.
    unsafe { by_table(size, &Transfer { from: from.cast(), to: to.cast(), rows: bytes(rows), cols: bytes(cols) }) }
}

/// [`several_rows`], with strides in bytes.
#[inline(never)]
unsafe fn by_table(size: usize, transfer: &Transfer<u8>) -> usize {
    #[inline(always)]
    unsafe fn run<S: Simd>(simd: S, size: usize, Transfer { from, to, rows, cols }: Transfer<u8>) -> usize {
        let width = width(simd);
        let (from_step, to_step) = (rows.from as usize, rows.to as usize);
        let reach = cols.from * (cols.len as isize - 1);
        let (lowest, span) = (reach.min(0), reach.unsigned_abs() + size);
        if !has_tables(width) || span + from_step > width || 2 * to_step > width {
            return 0;
        }
        let group = (width / to_step).min((width - span) / from_step + 1);
        // A step reads and writes a whole register, so it stays that far from the end of both sides.
        let spare = (width - span).div_ceil(from_step).max(width.div_ceil(to_step));
        let steps = rows.len.saturating_sub(spare).div_ceil(group);

        let mut table = [0; MAX_WIDTH];
        for col in 0..cols.len {
            for byte in 0..size {
                table[col * size + byte] = (col as isize * cols.from - lowest) as u8 + byte as u8;
            }
        }
        for at in to_step..group * to_step {
            table[at] = table[at - to_step] + from_step as u8;
        }
        let table = S::u8s::from_slice(simd, &table[..width]);
        for step in 0..steps {
            // SAFETY: see `spare`.
            unsafe {
                let bytes: S::u8s = load(simd, from.offset(lowest).add(step * group * from_step));
                store(to.add(step * group * to_step), bytes.swizzle_dyn(table));
            }
        }
        steps * group
    }
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => run(simd, size, *transfer)) }
}

/// Copies a source whose column stride is −1, 2, 3 or 4, or weaves 2, 3 or 4 dense columns into packed rows.
///
/// Returns whether it did.
#[inline(always)]
pub(super) unsafe fn fixed_pattern<T: Lane>(transfer: &Transfer<T>) -> bool {
    let Transfer { rows, cols, .. } = *transfer;
    // SAFETY: the contracts are the same, and each pattern's condition is checked.
    unsafe {
        if rows.from == 1 && cols.len <= 4 && transfer.is_packed() {
            dispatch!(simd => match cols.len {
                2 => weave::<_, T, 2>(simd, *transfer),
                3 => weave::<_, T, 3>(simd, *transfer),
                4 => weave::<_, T, 4>(simd, *transfer),
                _ => false,
            })
        } else {
            matches!(cols.from, -1..=4)
                && dispatch!(simd => match cols.from {
                    -1 => pick::<_, T, -1>(simd, *transfer),
                    2 => pick::<_, T, 2>(simd, *transfer),
                    3 => pick::<_, T, 3>(simd, *transfer),
                    4 => pick::<_, T, 4>(simd, *transfer),
                    _ => false,
                })
        }
    }
}

/// Takes every `STEP`th element of each source row.
#[inline(always)]
unsafe fn pick<S: Simd, T: Lane, const STEP: isize>(simd: S, transfer: Transfer<T>) -> bool {
    if const { STEP == 3 && !has_tables(S::u8s::LEN) } {
        return false;
    }
    let lanes = T::Vector::<S>::LEN;
    // Going forwards, a step reads the gap after its last element, which the row's last element lacks.
    let len = transfer.cols.len - usize::from(STEP > 0);
    if len < lanes {
        return false;
    }
    for row in 0..transfer.rows.len {
        let (from, to) = transfer.at(row, 0);
        // SAFETY: reads lie between the row's first and last elements, and writes within it.
        unsafe {
            for at in cover(len, lanes) {
                let from = from.offset(at as isize * STEP);
                macro_rules! part {
                    ($index:literal) => {
                        load::<S, T::Vector<S>>(simd, from.add($index * lanes))
                    };
                }
                let picked = if const { STEP == -1 } {
                    load::<S, T::Vector<S>>(simd, from.sub(lanes - 1)).reverse()
                } else if const { STEP == 2 } {
                    part!(0).unzip_low(part!(1))
                } else if const { STEP == 3 } {
                    permute(simd, [part!(0), part!(1), part!(2)], &const { tables(S::u8s::LEN, size_of::<T>(), None) })
                } else {
                    part!(0).unzip_low(part!(1)).unzip_low(part!(2).unzip_low(part!(3)))
                };
                store(to.add(at), picked);
            }
            if STEP > 0 {
                to.add(len).write_unaligned(from.offset(len as isize * STEP).read_unaligned());
            }
        }
    }
    true
}

/// Interleaves `COLS` dense source columns.
#[inline(always)]
unsafe fn weave<S: Simd, T: Lane, const COLS: usize>(simd: S, transfer: Transfer<T>) -> bool {
    if const { COLS == 3 && !has_tables(S::u8s::LEN) } {
        return false;
    }
    let lanes = T::Vector::<S>::LEN;
    if transfer.rows.len < lanes {
        return false;
    }
    for row in cover(transfer.rows.len, lanes) {
        // SAFETY: a step reads and writes `lanes` whole rows.
        unsafe {
            let to = transfer.to.add(row * COLS);
            macro_rules! column {
                ($col:literal) => {
                    load::<S, T::Vector<S>>(simd, transfer.from.offset($col * transfer.cols.from).add(row))
                };
            }
            macro_rules! store_pair {
                ($index:literal, $pair:expr) => {{
                    let (low, high) = $pair;
                    store(to.add($index * lanes), low);
                    store(to.add(($index + 1) * lanes), high);
                }};
            }
            if const { COLS == 2 } {
                store_pair!(0, column!(0).interleave(column!(1)));
            } else if const { COLS == 3 } {
                let columns = [column!(0), column!(1), column!(2)];
                store(to, permute(simd, columns, &const { tables(S::u8s::LEN, size_of::<T>(), Some(0)) }));
                store(to.add(lanes), permute(simd, columns, &const { tables(S::u8s::LEN, size_of::<T>(), Some(1)) }));
                store(
                    to.add(2 * lanes),
                    permute(simd, columns, &const { tables(S::u8s::LEN, size_of::<T>(), Some(2)) }),
                );
            } else {
                let (even, odd) = (column!(0).interleave(column!(2)), column!(1).interleave(column!(3)));
                store_pair!(0, even.0.interleave(odd.0));
                store_pair!(2, even.1.interleave(odd.1));
            }
        }
    }
    true
}

/// Byte positions that draw one register from three: first from the first two, then from that and the third.
type Tables = [[u8; MAX_WIDTH]; 2];

/// The tables for one of the three registers that three columns weave into, or with `None` for every third element.
const fn tables(width: usize, size: usize, woven: Option<usize>) -> Tables {
    let (lanes, mut tables, mut byte) = (width / size, [[0; MAX_WIDTH]; 2], 0);
    while byte < width {
        let element = match woven {
            Some(register) => {
                let position = register * lanes + byte / size;
                position % 3 * lanes + position / 3
            }
            None => byte / size * 3,
        };
        let source = element * size + byte % size;
        (tables[0][byte], tables[1][byte]) =
            if source < 2 * width { (source as u8, byte as u8) } else { (byte as u8, (source - width) as u8) };
        byte += 1;
    }
    tables
}

#[inline(always)]
fn permute<S: Simd, V: SimdBase<S, ByteVector = S::u8s>>(simd: S, [a, b, c]: [V; 3], tables: &Tables) -> V {
    let first = S::u8s::from_slice(simd, &tables[0][..S::u8s::LEN]);
    let second = S::u8s::from_slice(simd, &tables[1][..S::u8s::LEN]);
    V::from_bytes(a.to_bytes().concat_swizzle_dyn(b.to_bytes(), first).concat_swizzle_dyn(c.to_bytes(), second))
}
