//! Moves a group between memory and the workspace, along a [`Route`].

use strida_simd::{SimdBase, load, prefetch, store};

use crate::lanes::{ForWidth, MAX_LANES, Width};
use crate::route::{Places, Route};

/// Moves a group. The arguments are the operand's origin, the workspace, and whether tiles may overhang.
///
/// # Safety
///
/// The places are those of matrices of the operand that the route was made for, and the workspace holds its slots.
pub(crate) type Transfer = unsafe fn(&Route, &Places<'_>, *mut u8, *mut u8, bool);

/// The transfers of one precision.
#[derive(Clone, Copy)]
pub(crate) struct Transfers {
    pub(crate) read: Transfer,
    pub(crate) write: Transfer,
    /// Writes whole numbers as `i64`.
    pub(crate) write_indices: Transfer,
}

/// Makes [`Transfers`].
pub(crate) struct Choose;

impl ForWidth for Choose {
    type Output = Transfers;

    fn make<W: Width>(self) -> Transfers {
        macro_rules! entered {
            ($transfer:ident) => {
                |route, places, origin, work, may_overhang| {
                    W::enter(
                        #[inline(always)]
                        // SAFETY: the contract is that of `Transfer`.
                        || unsafe { $transfer::<W>(route, places, origin.cast(), work.cast(), may_overhang) },
                    )
                }
            };
        }
        Transfers { read: entered!(read), write: entered!(write), write_indices: entered!(write_indices) }
    }
}

#[inline(always)]
unsafe fn read<W: Width>(
    route: &Route,
    places: &Places,
    origin: *mut W::Float,
    work: *mut W::Vector,
    may_overhang: bool,
) {
    let (simd, first) = (W::simd(), origin.wrapping_offset(places.first));
    // SAFETY: each path reads words of the group's matrices, or what lies between or just after them in the operand.
    unsafe {
        if places.step == Some(0) {
            for word in &route.words {
                *work.add(word.slot) = W::Vector::splat(simd, *first.offset(word.offset));
            }
        } else if places.step == Some(route.parts as isize) {
            for element in route.words.chunks_exact(route.parts) {
                let (from, to) = (first.offset(element[0].offset), work.add(element[0].slot));
                *to = load(simd, from);
                if route.parts == 2 {
                    (*to, *to.add(1)) = (*to).deinterleave(load::<_, W::Vector>(simd, from.add(W::LANES)));
                }
            }
        } else if may_overhang || route.overhang == 0 {
            let ahead = places.step.unwrap_or(0).wrapping_mul(W::LANES as isize);
            for tile in &route.tiles {
                let mut vectors = [W::Vector::splat(simd, W::round(0.0)); MAX_LANES];
                for (vector, &place) in vectors[..W::LANES].iter_mut().zip(places.lanes) {
                    let from = first.offset(place + tile.offset);
                    *vector = load(simd, from);
                    prefetch(from.wrapping_offset(ahead));
                }
                for (&vector, &slot) in transposed::<W>(vectors)[..W::LANES].iter().zip(&tile.slots) {
                    *work.add(slot as usize) = vector;
                }
            }
        } else {
            for word in &route.words {
                let to = work.add(word.slot).cast::<W::Float>();
                for (lane, &place) in places.lanes[..W::LANES].iter().enumerate() {
                    *to.add(lane) = *first.offset(place + word.offset);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn write<W: Width>(
    route: &Route,
    places: &Places,
    origin: *mut W::Float,
    work: *mut W::Vector,
    may_overhang: bool,
) {
    let first = origin.wrapping_offset(places.first);
    // SAFETY: each path writes words of the group's matrices. Lanes are written in order, so what one overhangs is
    // written again by the next, or by a later group as the caller allows. A repeated lane has the same values.
    unsafe {
        if places.step == Some(route.parts as isize) {
            for element in route.words.chunks_exact(route.parts) {
                let (from, to) = (work.add(element[0].slot), first.offset(element[0].offset));
                if route.parts == 2 {
                    let (low, high) = (*from).interleave(*from.add(1));
                    store(to, low);
                    store(to.add(W::LANES), high);
                } else {
                    store(to, *from);
                }
            }
        } else if places.count > 1 && !route.tiles.is_empty() && (may_overhang || route.overhang == 0) {
            for tile in &route.tiles {
                let mut vectors = [*work; MAX_LANES];
                for (vector, &slot) in vectors[..W::LANES].iter_mut().zip(&tile.slots) {
                    *vector = *work.add(slot as usize);
                }
                for (&vector, &place) in transposed::<W>(vectors)[..W::LANES].iter().zip(places.lanes) {
                    store(first.offset(place + tile.offset), vector);
                }
            }
        } else {
            for (lane, &place) in places.lanes[..places.count].iter().enumerate() {
                for word in &route.words {
                    *first.offset(place + word.offset) = *work.add(word.slot).cast::<W::Float>().add(lane);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn write_indices<W: Width>(route: &Route, places: &Places, origin: *mut i64, work: *mut W::Vector, _: bool) {
    for word in &route.words {
        for (lane, &place) in places.lanes[..places.count].iter().enumerate() {
            // SAFETY: the word is one of a matrix of the group, and its lane holds the number of a row.
            unsafe {
                let index: f64 = (*work.add(word.slot).cast::<W::Float>().add(lane)).into();
                *origin.offset(places.first + place + word.offset) = index.to_int_unchecked();
            }
        }
    }
}

/// Transposes the square that the first vectors make. Each round interleaves the first half with the second.
#[inline(always)]
fn transposed<W: Width>(mut vectors: [W::Vector; MAX_LANES]) -> [W::Vector; MAX_LANES] {
    for _ in 0..W::LANES.ilog2() {
        let before = vectors;
        for pair in 0..W::LANES / 2 {
            (vectors[2 * pair], vectors[2 * pair + 1]) = before[pair].interleave(before[pair + W::LANES / 2]);
        }
    }
    vectors
}
