//! The kernel for a small operand on a large one, where a vector of the result may mix several rows and columns.
//!
//! Each lane takes its element of the large operand from a window of one vector, by a fixed permutation, and has a weight
//! of its own. A complex product is two real ones: the real part of the element times the weight, and its imaginary part
//! times i times the weight.

use strida_simd::{Bytes, Simd, SimdBase, dispatch, load};

use super::lanes::{Lane, load_first, store_first, zero};

/// The places that are computed at once. They share the loads of the weights.
const PLACES: usize = 4;
/// The rows that are computed at once. They share the loads of the elements, and their permutation.
const ROWS: usize = 2;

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
    pub(crate) places: &'a [[isize; 2]],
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
    dispatch!(simd => unsafe {
        for group in sweep.places.chunks(PLACES) {
            // A short group computes its last place again.
            let mut places = [[0; 2]; PLACES];
            for place in 0..PLACES {
                places[place] = group[place.min(group.len() - 1)];
            }
            let mut row = 0;
            while row + ROWS <= sweep.rows.len() {
                tile::<_, T, PARTS, ROWS>(simd, sweep, places, row);
                row += ROWS;
            }
            if row < sweep.rows.len() {
                tile::<_, T, PARTS, 1>(simd, sweep, places, row);
            }
        }
    })
}

#[inline(always)]
unsafe fn tile<S: Simd, T: Lane, const PARTS: usize, const HEIGHT: usize>(
    simd: S,
    sweep: &Sweep<'_>,
    places: [[isize; 2]; PLACES],
    first_row: usize,
) {
    let (lanes, [window, stored]) = (T::Vector::<S>::LEN, sweep.bytes.map(|bytes| bytes / size_of::<T>()));
    let mut sums = [[zero::<S, T::Vector<S>>(simd); PLACES]; HEIGHT];
    let row_len = sweep.steps.len() * PARTS * lanes;
    // SAFETY: the caller vouches for all that the sweep names, and a table is as long as any vector.
    unsafe {
        let mut weights = sweep.weights.cast::<T>().add(first_row * row_len);
        let tables: [<T::Vector<S> as Bytes>::Bytes; 2] =
            [load(simd, sweep.tables[0].as_ptr().cast()), load(simd, sweep.tables[1].as_ptr().cast())];
        for &step in sweep.steps {
            for part in 0..PARTS {
                for place in 0..PLACES {
                    let from = sweep.large.offset(places[place][0] + step);
                    let elements = load_first::<S, T::Vector<S>>(simd, from.cast(), window).swizzle_dyn(tables[part]);
                    for row in 0..HEIGHT {
                        sums[row][place] =
                            T::mul_add(load(simd, weights.add(row * row_len)), elements, sums[row][place]);
                    }
                }
                weights = weights.add(lanes);
            }
        }
        for row in 0..HEIGHT {
            let out = sweep.out.offset(sweep.rows[first_row + row]);
            for place in 0..PLACES {
                store_first(out.offset(places[place][1]).cast(), sums[row][place], stored);
            }
        }
    }
}
