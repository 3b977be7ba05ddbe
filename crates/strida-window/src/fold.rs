//! The ways in which the elements of a window become one, on vectors.

use strida_simd::fearless_simd::SimdElement;
use strida_simd::{Select, Simd, SimdBase, SimdFloat, load};

/// A number that vectors hold.
pub(crate) trait Lane: SimdElement {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;
    /// The value that never wins a maximum.
    const LOWEST: Self;
}

pub(crate) trait Float: Lane {
    fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn divide<S: Simd>(a: Self::Vector<S>, divisor: usize) -> Self::Vector<S>;
}

macro_rules! lanes {
    ($lowest:ident; $($T:ty: $vector:ident),*) => {$(
        impl Lane for $T {
            type Vector<S: Simd> = S::$vector;
            const LOWEST: $T = <$T>::$lowest;
        }
    )*};
}
lanes!(MIN; i8: i8s, i16: i16s, i32: i32s, i64: i64s, u8: u8s, u16: u16s, u32: u32s, u64: u64s);
lanes!(NEG_INFINITY; f32: f32s, f64: f64s);

macro_rules! floats {
    ($($T:ty),*) => {$(
        impl Float for $T {
            #[inline(always)]
            fn mul_add<S: Simd>(a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S> {
                a.mul_add(b, c)
            }

            #[inline(always)]
            fn divide<S: Simd>(a: Self::Vector<S>, divisor: usize) -> Self::Vector<S> {
                a / divisor as $T
            }
        }
    )*};
}
floats!(f32, f64);

/// One of the ways to [`Combine`](crate::Combine).
pub(crate) trait Fold<T: Lane> {
    /// Whether each lane has a weight of its own.
    const PER_LANE: bool = false;

    /// The bias or the weight `at` an address. A fold that has neither reads nothing, and gives its identity.
    ///
    /// # Safety
    ///
    /// If the fold has weights, one can be read there, or one for each lane.
    unsafe fn weight<S: Simd>(simd: S, at: *const T) -> T::Vector<S>;

    /// Takes one more element into the `total`.
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, weight: T::Vector<S>) -> T::Vector<S>;

    /// The result, from the `total` of a whole window.
    #[inline(always)]
    fn finish<S: Simd>(total: T::Vector<S>, _divisor: usize) -> T::Vector<S> {
        total
    }
}

pub(crate) struct Max;
pub(crate) struct Sum;
pub(crate) struct Weighted<const PER_LANE: bool>;

impl<T: Lane> Fold<T> for Max {
    #[inline(always)]
    unsafe fn weight<S: Simd>(simd: S, _: *const T) -> T::Vector<S> {
        T::Vector::<S>::splat(simd, T::LOWEST)
    }

    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, _: T::Vector<S>) -> T::Vector<S> {
        // The first choice keeps an old NaN, as the maximum of x86 does by itself. The second takes a new one.
        let larger = if cfg!(target_arch = "x86_64") {
            element.max(total)
        } else {
            element.simd_gt(total).select(element, total)
        };
        element.simd_eq(element).select(larger, element)
    }
}

impl<T: Float> Fold<T> for Sum {
    #[inline(always)]
    unsafe fn weight<S: Simd>(simd: S, _: *const T) -> T::Vector<S> {
        T::Vector::<S>::splat(simd, T::default())
    }

    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, _: T::Vector<S>) -> T::Vector<S> {
        total + element
    }

    #[inline(always)]
    fn finish<S: Simd>(total: T::Vector<S>, divisor: usize) -> T::Vector<S> {
        if divisor == 1 { total } else { T::divide::<S>(total, divisor) }
    }
}

impl<T: Float, const PER_LANE: bool> Fold<T> for Weighted<PER_LANE> {
    const PER_LANE: bool = PER_LANE;

    #[inline(always)]
    unsafe fn weight<S: Simd>(simd: S, at: *const T) -> T::Vector<S> {
        // SAFETY: the caller vouches for the weights.
        unsafe { if PER_LANE { load(simd, at) } else { T::Vector::<S>::splat(simd, *at) } }
    }

    #[inline(always)]
    fn fold<S: Simd>(total: T::Vector<S>, element: T::Vector<S>, weight: T::Vector<S>) -> T::Vector<S> {
        T::mul_add::<S>(element, weight, total)
    }
}
