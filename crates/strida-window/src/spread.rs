//! The adjoints of pooling, on a vector of images at once: each lane has an image of its own.

use strida_element::DType;
use strida_simd::{Select, Simd, SimdBase, dispatch, load, store};

use crate::fold::Float;

/// Windows whose values are added into an image. Every element is a vector, and offsets are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Spread<'a> {
    /// Where each window starts.
    pub windows: &'a [isize],
    /// The offset of each element of a window. There is at least one.
    pub taps: &'a [isize],
    /// The value of each window in turn.
    pub values: *const u8,
    /// The image that they are added to.
    pub sums: *mut u8,
    /// An image that lies as `sums` does. With it, a value goes only to its window's first maximum or NaN.
    pub ranked: Option<*const u8>,
}

/// Computes a [`Spread`].
///
/// # Safety
///
/// There is an initialised vector at each tap of each window of the images, and a value for each window. Nothing else
/// uses the sums.
pub type Spreader = unsafe fn(&Spread<'_>);

/// The kernel for `dtype`, if that is `f32` or `f64`.
pub fn spreader(dtype: DType) -> Option<Spreader> {
    match dtype {
        DType::F32 => Some(spread::<f32>),
        DType::F64 => Some(spread::<f64>),
        _ => None,
    }
}

unsafe fn spread<T: Float + From<u16>>(spread: &Spread<'_>) {
    // SAFETY: the caller's promise is passed on.
    dispatch!(simd => unsafe { windows::<_, T>(simd, *spread) })
}

#[inline(always)]
unsafe fn windows<S: Simd, T: Float + From<u16>>(simd: S, Spread { windows, taps, values, sums, ranked }: Spread<'_>) {
    let [zero, one] = [0, 1].map(T::from);
    let (zero, one) = (T::Vector::<S>::splat(simd, zero), T::Vector::<S>::splat(simd, one));
    // SAFETY: the caller vouches for everything that the tables name.
    unsafe {
        for (number, &window) in windows.iter().enumerate() {
            let value: T::Vector<S> = load(simd, values.add(number * S::u8s::LEN).cast());
            // The taps are counted in floats, so that the comparisons have one width.
            let (mut winner, mut place) = (zero, zero);
            if let Some(image) = ranked {
                let mut best: T::Vector<S> = load(simd, image.offset(window + taps[0]).cast());
                for &tap in &taps[1..] {
                    let element: T::Vector<S> = load(simd, image.offset(window + tap).cast());
                    let wins = !element.simd_le(best) & best.simd_eq(best);
                    place += one;
                    (best, winner) = (wins.select(element, best), wins.select(place, winner));
                }
            }
            for &tap in taps {
                let at = sums.offset(window + tap).cast();
                store(at, load::<S, T::Vector<S>>(simd, at) + winner.simd_eq(zero).select(value, zero));
                if ranked.is_some() {
                    winner -= one;
                }
            }
        }
    }
}
