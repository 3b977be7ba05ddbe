//! The kernel for a small operand on a large one, where a vector of the result may mix several rows and columns.
//!
//! Each lane takes its element of the large operand from a window of one vector, by a fixed permutation, and has a weight
//! of its own. A complex product is two real ones: the real part of the element times the weight, and its imaginary part
//! times i times the weight.

use strida_simd::{Bytes, Simd, SimdBase, dispatch, load};

use super::lanes::{Lane, has_32_registers, load_first, store_first, zero};

/// The places that are computed at once. They share the loads of the weights.
pub(crate) const PLACES: usize = 4;

/// Offsets are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Sweep<'a> {
    /// For each part, the byte of the window that each byte of a vector takes.
    pub(crate) tables: &'a [[u8; 64]; 2],
    /// The bytes in a window, and in a vector of the result.
    pub(crate) bytes: [usize; 2],
    /// A vector for each row, step and part.
    pub(crate) weights: *const u8,
    /// Where each row is in the result.
    pub(crate) rows: &'a [isize],
    /// Where the window of each step along k is in the large operand.
    pub(crate) steps: &'a [isize],
    /// Where each place is in the large operand and in the result.
    pub(crate) places: &'a [[[isize; 2]; PLACES]],
    pub(crate) large: *const u8,
    pub(crate) out: *mut u8,
}

/// The kernel, and what turns a complex weight into i times itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GateKernels {
    pub(crate) sweep: unsafe fn(&Sweep<'_>),
    pub(crate) rotate: unsafe fn(from: *const u8, to: *mut u8),
}

impl GateKernels {
    pub(crate) const fn of<T: Lane + std::ops::Neg<Output = T>, const PARTS: usize>() -> GateKernels {
        // SAFETY: the caller vouches for a complex number on each side.
        let rotate = |from: *const u8, to: *mut u8| unsafe {
            let [re, im] = from.cast::<[T; 2]>().read();
            to.cast::<[T; 2]>().write([-im, re]);
        };
        GateKernels { sweep: sweep::<T, PARTS>, rotate }
    }
}

/// # Safety
///
/// Every window, weight and vector of the result is valid, and nothing else uses the latter.
unsafe fn sweep<T: Lane, const PARTS: usize>(sweep: &Sweep<'_>) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { all_rows::<_, T, PARTS>(simd, *sweep) })
}

/// Rows that are computed at once share the loads of the elements, and their permutation. Later ones find the elements
/// in the first-level cache.
#[inline(always)]
unsafe fn all_rows<S: Simd, T: Lane, const PARTS: usize>(simd: S, mut sweep: Sweep<'_>) {
    // SAFETY: each call takes some of the caller's rows.
    unsafe {
        while const { has_32_registers::<S>() } && sweep.rows.len() >= 4 {
            sweep = first_rows::<S, T, PARTS, 4>(simd, sweep);
        }
        while sweep.rows.len() >= 2 {
            sweep = first_rows::<S, T, PARTS, 2>(simd, sweep);
        }
        if !sweep.rows.is_empty() {
            first_rows::<S, T, PARTS, 1>(simd, sweep);
        }
    }
}

/// Computes `ROWS` rows at every place, and returns the rest of the sweep.
#[inline(always)]
unsafe fn first_rows<'a, S: Simd, T: Lane, const PARTS: usize, const ROWS: usize>(
    simd: S,
    sweep: Sweep<'a>,
) -> Sweep<'a> {
    let (lanes, [window, stored]) = (T::Vector::<S>::LEN, sweep.bytes.map(|bytes| bytes / size_of::<T>()));
    let (row_len, (&rows, rest)) =
        (sweep.steps.len() * PARTS * lanes, sweep.rows.split_first_chunk::<ROWS>().expect("there are so many rows"));
    // SAFETY: the caller vouches for all that the sweep names, and a table is as long as any vector.
    unsafe {
        let tables: [<T::Vector<S> as Bytes>::Bytes; 2] =
            [load(simd, sweep.tables[0].as_ptr().cast()), load(simd, sweep.tables[1].as_ptr().cast())];
        for places in sweep.places {
            let (mut sums, mut weights) = ([[zero::<S, T::Vector<S>>(simd); PLACES]; ROWS], sweep.weights.cast::<T>());
            for &step in sweep.steps {
                let large = sweep.large.wrapping_offset(step);
                for place in 0..PLACES {
                    let elements: T::Vector<S> =
                        load_first(simd, large.wrapping_offset(places[place][0]).cast(), window);
                    for part in 0..PARTS {
                        let elements = elements.swizzle_dyn(tables[part]);
                        for row in 0..ROWS {
                            let weight = load(simd, weights.add(row * row_len + part * lanes));
                            sums[row][place] = T::mul_add(weight, elements, sums[row][place]);
                        }
                    }
                }
                weights = weights.add(PARTS * lanes);
            }
            for place in 0..PLACES {
                let out = sweep.out.offset(places[place][1]);
                for row in 0..ROWS {
                    store_first(out.offset(rows[row]).cast(), sums[row][place], stored);
                }
            }
        }
        Sweep { rows: rest, weights: sweep.weights.add(ROWS * row_len * size_of::<T>()), ..sweep }
    }
}
