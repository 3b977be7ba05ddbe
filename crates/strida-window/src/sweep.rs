//! Windows that keep channels apart: pooling and depthwise convolution.
//!
//! Each vector of results combines the vectors that lie at fixed offsets from it, in the order of those offsets. Tables
//! say where the vectors are, so the lanes may run along a row of one channel or across the channels of one position.

use std::ops::Range;

use strida_element::DType;
use strida_simd::{CACHE_LINE, Simd, SimdBase, dispatch, load, prefetch, store};

use crate::fold::{Float, Fold, Lane, Max, Sum, Weighted};

/// The vectors that are computed at once. More would hide more latency, but their totals and elements fill the
/// registers.
pub const SLOTS: usize = 7;

/// How the elements of a window become one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combine {
    /// Their maximum, or NaN if one is NaN.
    Max,
    /// Their sum, over a divisor.
    Sum,
    /// A weighted sum, where all lanes share a weight.
    Shared,
    /// A weighted sum, where each lane has a weight of its own.
    PerLane,
}

/// One vector of results. Offsets are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// Where its windows start in the input.
    pub from: isize,
    /// Where it goes in the output.
    pub to: isize,
}

/// A block of windows. Offsets and steps are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Sweep<'a> {
    /// The results of one layer. A slot may be listed twice.
    pub slots: &'a [[Slot; SLOTS]],
    /// How many bytes of each slot are stored.
    pub bytes: usize,
    /// The offset of each element of a window. There is at least one.
    pub taps: &'a [isize],
    /// The taps come in runs of this length. Within a run, each slot reads what the next slot read at the tap before,
    /// which is then taken from a register.
    pub run: usize,
    /// Whether the windows of a slot start at every other element, instead of at adjacent ones. A run is then two or
    /// more adjacent taps, and slots share nothing. It excludes [`Combine::PerLane`].
    pub is_paired: bool,
    /// What a [`Combine::Sum`] is divided by.
    pub divisor: usize,
    /// How often the slots repeat: once for each channel, or for each vector of channels.
    pub layers: usize,
    /// The input, and the step from one layer to the next.
    pub from: (*const u8, isize),
    /// The output, and the step from one layer to the next.
    pub to: (*mut u8, isize),
    /// A row of biases and then a row of weights for each tap, and the step from one row to the next. A row is dense,
    /// with an element or a vector for each layer. Pooling ignores this.
    pub weights: (*const u8, isize),
    /// What to prefetch meanwhile: its start, and the cache lines for each layer of each group of slots.
    pub ahead: (*const u8, usize),
    /// How far beyond each result to prefetch the output, if at all.
    pub next_result: Option<isize>,
}

/// Computes a [`Sweep`].
///
/// # Safety
///
/// A whole vector can be read at each tap of each slot of each layer, and so can the weights. Paired slots need two
/// vectors instead, or only their own windows if they fill at least half of one. The bytes that the slots name can be
/// written, and nothing else uses them. The run divides the taps.
pub type Sweeper = unsafe fn(&Sweep<'_>);

/// The kernel for `dtype`. Integers have only the maximum, and `f32` and `f64` have them all.
pub fn sweeper(combine: Combine, dtype: DType) -> Option<Sweeper> {
    fn float<T: Float>(combine: Combine) -> Sweeper {
        match combine {
            Combine::Max => sweep::<T, Max>,
            Combine::Sum => sweep::<T, Sum>,
            Combine::Shared => sweep::<T, Weighted<false>>,
            Combine::PerLane => sweep::<T, Weighted<true>>,
        }
    }
    Some(match (dtype, combine) {
        (DType::F32, _) => float::<f32>(combine),
        (DType::F64, _) => float::<f64>(combine),
        (DType::I8, Combine::Max) => sweep::<i8, Max>,
        (DType::I16, Combine::Max) => sweep::<i16, Max>,
        (DType::I32, Combine::Max) => sweep::<i32, Max>,
        (DType::I64, Combine::Max) => sweep::<i64, Max>,
        (DType::U8, Combine::Max) => sweep::<u8, Max>,
        (DType::U16, Combine::Max) => sweep::<u16, Max>,
        (DType::U32, Combine::Max) => sweep::<u32, Max>,
        (DType::U64, Combine::Max) => sweep::<u64, Max>,
        _ => return None,
    })
}

unsafe fn sweep<T: Lane, F: Fold<T>>(sweep: &Sweep<'_>) {
    #[inline(always)]
    unsafe fn groups<S: Simd, T: Lane, F: Fold<T>>(simd: S, sweep: Sweep<'_>) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            let mut ahead = sweep.ahead;
            if !F::PER_LANE && sweep.is_paired {
                // A short slot is computed as two halves that overlap, if it is long enough, and so reads nothing else.
                let end = if 2 * sweep.bytes >= S::u8s::LEN { S::u8s::LEN } else { sweep.bytes };
                let apart = S::u8s::LEN - 2 * (end - sweep.bytes);
                // Such rows are often read in place, and the hardware prefetches best from one layer at a time.
                for layer in 0..sweep.layers {
                    for slots in sweep.slots {
                        prefetch_next(&mut ahead);
                        let totals = by_pairs::<S, T, F>(simd, &sweep, slots, layer, apart);
                        finish::<S, T, F>(&sweep, slots, layer, totals, end);
                    }
                }
                return;
            }
            for &slots in sweep.slots {
                for layer in 0..sweep.layers {
                    prefetch_next(&mut ahead);
                    let totals = by_runs::<S, T, F>(simd, &sweep, &slots, layer);
                    finish::<S, T, F>(&sweep, &slots, layer, totals, sweep.bytes);
                }
            }
        }
    }
    // SAFETY: as above.
    dispatch!(simd => unsafe { groups::<_, T, F>(simd, *sweep) })
}

/// Prefetches a number of cache lines, and moves past them.
#[inline(always)]
fn prefetch_next((at, lines): &mut (*const u8, usize)) {
    for _ in 0..*lines {
        prefetch(*at);
        *at = at.wrapping_add(CACHE_LINE);
    }
}

impl Sweep<'_> {
    /// Where the input of `layer` starts, and its bias.
    #[inline(always)]
    fn layer<S: Simd, T: Lane, F: Fold<T>>(&self, layer: usize) -> (*const u8, *const T) {
        let lanes = if F::PER_LANE { T::Vector::<S>::LEN } else { 1 };
        let from = self.from.0.wrapping_offset(layer as isize * self.from.1);
        (from, self.weights.0.cast::<T>().wrapping_add(layer * lanes))
    }
}

/// The totals of `slots` in one `layer`, where the windows of a slot start at adjacent elements.
#[inline(always)]
unsafe fn by_runs<S: Simd, T: Lane, F: Fold<T>>(
    simd: S,
    sweep: &Sweep<'_>,
    slots: &[Slot; SLOTS],
    layer: usize,
) -> [T::Vector<S>; SLOTS] {
    let (from, mut row) = sweep.layer::<S, T, F>(layer);
    let Range { start: mut tap, end: last } = sweep.taps.as_ptr_range();
    // SAFETY: the caller vouches for everything that the tables name.
    unsafe {
        let mut totals = [F::weight(simd, row); SLOTS];
        while tap != last {
            let (mut elements, end) = (totals, tap.add(sweep.run));
            for slot in 0..SLOTS {
                elements[slot] = load(simd, from.offset(*tap).offset(slots[slot].from).cast());
            }
            loop {
                (row, tap) = (row.wrapping_byte_offset(sweep.weights.1), tap.add(1));
                let weight = F::weight(simd, row);
                for slot in 0..SLOTS {
                    totals[slot] = F::fold::<S>(totals[slot], elements[slot], weight);
                }
                if tap == end {
                    break;
                }
                for slot in 1..SLOTS {
                    elements[slot - 1] = elements[slot];
                }
                elements[SLOTS - 1] = load(simd, from.offset(*tap).offset(slots[SLOTS - 1].from).cast());
            }
        }
        totals
    }
}

/// The same, where they start at every other element. Two vectors, which are `apart` by so many bytes, then hold two
/// neighbouring taps, interleaved.
#[inline(always)]
unsafe fn by_pairs<S: Simd, T: Lane, F: Fold<T>>(
    simd: S,
    sweep: &Sweep<'_>,
    slots: &[Slot; SLOTS],
    layer: usize,
    apart: usize,
) -> [T::Vector<S>; SLOTS] {
    #[inline(always)]
    unsafe fn pair<S: Simd, V: SimdBase<S>>(simd: S, at: *const V::Element, apart: usize) -> (V, V) {
        // SAFETY: the caller vouches for two vectors.
        unsafe { load::<S, V>(simd, at).deinterleave(load::<S, V>(simd, at.byte_add(apart))) }
    }
    let (from, mut row) = sweep.layer::<S, T, F>(layer);
    let (Range { start: mut tap, end: last }, row_step) = (sweep.taps.as_ptr_range(), sweep.weights.1);
    // SAFETY: the caller vouches for everything that the tables name, and each pair is two taps of one run.
    unsafe {
        let mut totals = [F::weight(simd, row); SLOTS];
        while tap != last {
            let mut at = from.offset(*tap).cast::<T>();
            for _ in 0..sweep.run / 2 {
                let first = F::weight(simd, row.wrapping_byte_offset(row_step));
                row = row.wrapping_byte_offset(2 * row_step);
                let second = F::weight(simd, row);
                for slot in 0..SLOTS {
                    let (even, odd) = pair(simd, at.byte_offset(slots[slot].from), apart);
                    totals[slot] = F::fold::<S>(F::fold::<S>(totals[slot], even, first), odd, second);
                }
                at = at.add(2);
            }
            if sweep.run % 2 == 1 {
                // The last tap pairs with the one before, since nothing need follow it in memory.
                row = row.wrapping_byte_offset(row_step);
                let weight = F::weight(simd, row);
                for slot in 0..SLOTS {
                    let (_, odd) = pair(simd, at.sub(1).byte_offset(slots[slot].from), apart);
                    totals[slot] = F::fold::<S>(totals[slot], odd, weight);
                }
            }
            tap = tap.add(sweep.run);
        }
        totals
    }
}

/// Stores the results of `slots` in one `layer`. The last of each is just before the byte `end` of its total.
#[inline(always)]
unsafe fn finish<S: Simd, T: Lane, F: Fold<T>>(
    sweep: &Sweep<'_>,
    slots: &[Slot; SLOTS],
    layer: usize,
    mut totals: [T::Vector<S>; SLOTS],
    end: usize,
) {
    for slot in 0..SLOTS {
        totals[slot] = F::finish::<S>(totals[slot], sweep.divisor);
    }
    // SAFETY: the caller vouches for the bytes that the slots name.
    unsafe {
        let to = sweep.to.0.offset(layer as isize * sweep.to.1);
        if let Some(next) = sweep.next_result {
            for slot in 0..SLOTS {
                prefetch(to.wrapping_offset(next).wrapping_offset(slots[slot].to));
            }
        }
        if sweep.bytes == S::u8s::LEN {
            for slot in 0..SLOTS {
                store(to.offset(slots[slot].to).cast(), totals[slot]);
            }
        } else {
            for slot in 0..SLOTS {
                store_part(to.offset(slots[slot].to), totals[slot], sweep.bytes, end);
            }
        }
    }
}

/// Stores `bytes`, which are some lanes but not all, in two moves that may overlap: from the start of `vector`, and from
/// before its byte `end`.
#[inline(always)]
unsafe fn store_part<S: Simd, V: SimdBase<S>>(to: *mut u8, vector: V, bytes: usize, end: usize) {
    // SAFETY: each move lies within the vector, and within `bytes` of the destination.
    unsafe {
        let lanes = vector.to_array();
        let from = (&raw const lanes).cast::<u8>();
        for piece in [32, 16, 8, 4, 2, 1] {
            if piece < S::u8s::LEN && (bytes >= piece || piece == size_of::<V::Element>()) {
                to.copy_from_nonoverlapping(from, piece);
                return to.add(bytes - piece).copy_from_nonoverlapping(from.add(end - piece), piece);
            }
        }
    }
}
