//! The scan of short lines that are packed together, as one flat run.
//!
//! Each lane starts over from its own line's first element. A vector takes a load for each element of a line, but no
//! shuffle, and the order is strictly that of a loop.

use strida_simd::{Select, Simd, SimdBase, dispatch, load, store};

use crate::reduce::{Combine, Vector};
use crate::vector::{Lane, MAX_WIDTH, cover};

/// Vectors that are scanned side by side: more hide the latency of each step, fewer need fewer registers.
const GROUP: usize = 4;

/// Dense, row-major matrices, whose columns are the lines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slab {
    /// The length of a line.
    pub rows: usize,
    /// The number of lines.
    pub cols: usize,
}

impl Slab {
    /// The most elements in a slab.
    pub const MAX_LEN: usize = MAX_WIDTH;
}

pub(super) unsafe fn scan<C: Combine<Element = <C as Combine>::Lane>>(
    out: *mut u8,
    from: *const u8,
    len: usize,
    slab: Slab,
) {
    // SAFETY: the contracts are the same.
    unsafe { dispatch!(simd => flat::<_, C>(simd, out.cast(), from.cast(), len, slab)) }
}

#[inline(always)]
unsafe fn flat<S: Simd, C: Combine<Element = <C as Combine>::Lane>>(
    simd: S,
    out: *mut C::Lane,
    from: *const C::Lane,
    len: usize,
    Slab { rows, cols }: Slab,
) {
    let (lanes, period) = (Vector::<S, C>::LEN, rows * cols);
    // Vectors read up to a slab before themselves, so they cannot take the first.
    let head = if len >= period + GROUP * lanes { period } else { len };
    for start in (0..head).step_by(period) {
        // SAFETY: these are the elements of a slab, and a row's results are written before the next row reads them.
        unsafe {
            (start..start + cols).for_each(|at| out.add(at).write(*from.add(at)));
            (start + cols..start + period)
                .for_each(|at| out.add(at).write(C::scalar(*out.add(at - cols), *from.add(at))));
        }
    }
    if head == len {
        return;
    }
    let number = |number: usize| C::Lane::COUNTS[number];
    let (mut places, mut reached) = ([Vector::<S, C>::splat(simd, number(0)); GROUP], 0);
    for (place, count) in places.iter_mut().flat_map(SimdBase::as_mut_slice).zip((0..period).cycle()) {
        *place = number(count);
    }
    let stride = GROUP * lanes % period;
    for at in cover(len - head, GROUP * lanes) {
        let step = number(if at - reached == GROUP * lanes { stride } else { (at - reached) % period });
        for place in &mut places {
            *place += step;
            *place = place.simd_lt(number(period)).select(*place, *place - number(period));
        }
        reached = at;
        // SAFETY: the group ends within the run, and starts at least a slab into it.
        unsafe { group::<S, C>(simd, out.add(head + at), from.add(head + at), places, Slab { rows, cols }) };
    }
}

/// Scans the vectors at `from`, whose lanes have these `places` in their slabs.
#[inline(always)]
unsafe fn group<S: Simd, C: Combine>(
    simd: S,
    out: *mut C::Lane,
    from: *const C::Lane,
    places: [Vector<S, C>; GROUP],
    Slab { rows, cols }: Slab,
) {
    let lanes = Vector::<S, C>::LEN;
    // SAFETY: the caller vouches for the vectors, and for a slab before them.
    unsafe {
        let mut totals = [load::<S, Vector<S, C>>(simd, from); GROUP];
        for (index, total) in totals.iter_mut().enumerate() {
            *total = load(simd, from.add(index * lanes).sub((rows - 1) * cols));
        }
        for back in (0..rows - 1).rev() {
            // Below this place, a lane's line starts no further back than this step reads.
            let limit = Vector::<S, C>::splat(simd, C::Lane::COUNTS[(back + 1) * cols]);
            for (index, total) in totals.iter_mut().enumerate() {
                let x = load(simd, from.add(index * lanes).sub(back * cols));
                *total = places[index].simd_lt(limit).select(x, C::vector(*total, x));
            }
        }
        for (index, total) in totals.into_iter().enumerate() {
            store(out.add(index * lanes), total);
        }
    }
}
