//! Windows that keep channels apart: pooling and depthwise convolution.
//!
//! Each vector of results combines the vectors that lie at fixed offsets from it, in the order of those offsets. Tables
//! say where the vectors are, so the lanes may run along a row of one channel or across the channels of one position.

use strida_element::DType;
use strida_simd::fearless_simd::SimdElement;
use strida_simd::{CACHE_LINE, Select, Simd, SimdBase, SimdFloat, dispatch, load, prefetch, store};

/// The vectors that are computed at once. More would hide more latency, but their totals and elements fill the
/// registers.
pub const SLOTS: usize = 7;

/// How the elements of a window become one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combine {
    /// Their maximum, or NaN if one is NaN.
    Max,
    /// Their sum.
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
}

/// Computes a [`Sweep`].
///
/// # Safety
///
/// A whole vector can be read at each tap of each slot of each layer, and so can the weights. The bytes that the slots
/// name can be written, and nothing else uses them. The run divides the taps.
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

/// A number that vectors hold.
trait Lane: SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
}

trait Float: Lane {
    fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! lanes {
    ($($T:ty: $vector:ident),*; $($F:ty),*) => {
        $(impl Lane for $T {
            type Vector<S: Simd> = S::$vector;
        })*
        $(impl Float for $F {
            #[inline(always)]
            fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S> {
                a.mul_add(b, c)
            }
        })*
    };
}
lanes!(
    i8: i8s, i16: i16s, i32: i32s, i64: i64s, u8: u8s, u16: u16s, u32: u32s, u64: u64s, f32: f32s, f64: f64s;
    f32, f64
);

/// One of the ways to [`Combine`].
trait Fold<T: Lane> {
    /// Whether each lane has a weight of its own, if there are weights.
    const PER_LANE: Option<bool> = None;
    /// Whether a total starts as any element of its window, instead of as the bias or zero.
    const STARTS_WITH_ELEMENT: bool = false;

    /// Takes one more element into the `total`.
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, weight: T::Vector<S>) -> T::Vector<S>;
}

struct Max;
struct Sum;
struct Weighted<const PER_LANE: bool>;

impl<T: Lane> Fold<T> for Max {
    const STARTS_WITH_ELEMENT: bool = true;

    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, _: T::Vector<S>) -> T::Vector<S> {
        // A comparison with NaN is false, so the inner choice keeps an old NaN, and the outer one takes a new one.
        element.simd_eq(element).select(element.simd_gt(total).select(element, total), element)
    }
}

impl<T: Lane> Fold<T> for Sum {
    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, _: T::Vector<S>) -> T::Vector<S> {
        total + element
    }
}

impl<T: Float, const PER_LANE: bool> Fold<T> for Weighted<PER_LANE> {
    const PER_LANE: Option<bool> = Some(PER_LANE);

    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, weight: T::Vector<S>) -> T::Vector<S> {
        T::mul_add::<S>(element, weight, total)
    }
}

unsafe fn sweep<T: Lane, F: Fold<T>>(sweep: &Sweep<'_>) {
    #[inline(always)]
    unsafe fn groups<S: Simd, T: Lane, F: Fold<T>>(simd: S, mut sweep: Sweep<'_>) {
        for slots in sweep.slots {
            // SAFETY: the caller's promise is passed on.
            unsafe { layers::<S, T, F>(simd, sweep, slots) };
            sweep.ahead.0 = sweep.ahead.0.wrapping_add(sweep.layers * sweep.ahead.1 * CACHE_LINE);
        }
    }
    // SAFETY: as above.
    dispatch!(simd => unsafe { groups::<_, T, F>(simd, *sweep) })
}

#[inline(always)]
unsafe fn layers<S: Simd, T: Lane, F: Fold<T>>(simd: S, sweep: Sweep<'_>, slots: &[Slot; SLOTS]) {
    let Sweep { taps, run, from: (mut from, from_step), to: (mut to, to_step), weights: (weights, row_step), .. } =
        sweep;
    let mut starts = [0; SLOTS];
    for slot in 0..SLOTS {
        starts[slot] = slots[slot].from;
    }
    // SAFETY: the caller vouches for everything that the tables name.
    unsafe {
        for layer in 0..sweep.layers {
            for line in layer * sweep.ahead.1..(layer + 1) * sweep.ahead.1 {
                prefetch(sweep.ahead.0.wrapping_add(line * CACHE_LINE));
            }
            let lanes = if F::PER_LANE == Some(true) { T::Vector::<S>::LEN } else { 1 };
            let mut row = weights.cast::<T>().wrapping_add(layer * lanes);
            let mut totals = [weight::<S, T, F>(simd, row); SLOTS];
            if F::STARTS_WITH_ELEMENT {
                for slot in 0..SLOTS {
                    totals[slot] = load(simd, from.offset(taps[0] + starts[slot]).cast());
                }
            }
            let mut tap = taps.as_ptr_range().start;
            while tap != taps.as_ptr_range().end {
                let (mut elements, end) = (totals, tap.add(run));
                for slot in 0..SLOTS {
                    elements[slot] = load(simd, from.offset(*tap).offset(starts[slot]).cast());
                }
                loop {
                    (row, tap) = (row.wrapping_byte_offset(row_step), tap.add(1));
                    let weight = weight::<S, T, F>(simd, row);
                    for slot in 0..SLOTS {
                        totals[slot] = F::fold::<S>(totals[slot], elements[slot], weight);
                    }
                    if tap == end {
                        break;
                    }
                    for slot in 1..SLOTS {
                        elements[slot - 1] = elements[slot];
                    }
                    elements[SLOTS - 1] = load(simd, from.offset(*tap).offset(starts[SLOTS - 1]).cast());
                }
            }
            if sweep.bytes == S::u8s::LEN {
                for slot in 0..SLOTS {
                    store(to.offset(slots[slot].to).cast(), totals[slot]);
                }
            } else {
                for slot in 0..SLOTS {
                    store_first(to.offset(slots[slot].to), totals[slot], sweep.bytes);
                }
            }
            (from, to) = (from.wrapping_offset(from_step), to.wrapping_offset(to_step));
        }
    }
}

#[inline(always)]
unsafe fn weight<S: Simd, T: Lane, F: Fold<T>>(simd: S, at: *const T) -> T::Vector<S> {
    // SAFETY: the caller vouches for the weights, if there are any.
    unsafe {
        match F::PER_LANE {
            Some(true) => load(simd, at),
            Some(false) => T::Vector::<S>::splat(simd, *at),
            None => T::Vector::<S>::splat(simd, T::default()),
        }
    }
}

/// Stores the first `bytes` of `vector`, which are some of its lanes but not all, in two moves that may overlap.
#[inline(always)]
unsafe fn store_first<S: Simd, V: SimdBase<S>>(to: *mut u8, vector: V, bytes: usize) {
    // SAFETY: each move lies within the first `bytes` of both sides.
    unsafe {
        let lanes = vector.to_array();
        let from = (&raw const lanes).cast::<u8>();
        for piece in [32, 16, 8, 4, 2, 1] {
            if piece < S::u8s::LEN && (bytes >= piece || piece == size_of::<V::Element>()) {
                to.copy_from_nonoverlapping(from, piece);
                return to.add(bytes - piece).copy_from_nonoverlapping(from.add(bytes - piece), piece);
            }
        }
    }
}
