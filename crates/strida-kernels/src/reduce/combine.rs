//! The folds as operations on two scalars or two vectors, which give the same bits.

use std::marker::PhantomData;

use num_complex::Complex;
use strida_simd::{Select, Simd, SimdBase, load};

use crate::vector::Lane;

/// An operation to fold with.
pub(crate) trait Combine {
    /// An element: one lane, or two for a complex number.
    type Element: Copy;
    /// What its vectors hold.
    type Lane: Lane;
    /// Lanes in an element.
    const PARTS: usize = size_of::<Self::Element>() / size_of::<Self::Lane>();
    /// Whether combining an element twice is the same as combining it once.
    const IDEMPOTENT: bool = false;

    /// What an element contributes. A total contributes itself.
    #[inline(always)]
    fn term(x: Self::Element) -> Self::Element {
        x
    }

    /// What each of a vector's elements contributes.
    #[inline(always)]
    fn terms<S: Simd, V: SimdBase<S, Element = Self::Lane>>(x: V) -> V {
        x
    }

    /// Combines an earlier value with a later one.
    fn scalar(a: Self::Element, b: Self::Element) -> Self::Element;
    /// [`scalar`](Self::scalar) at each position.
    fn vector<S: Simd, V: SimdBase<S, Element = Self::Lane>>(a: V, b: V) -> V;
}

/// The vector that a fold's elements go in.
pub(crate) type Vector<S, C> = <<C as Combine>::Lane as Lane>::Vector<S>;

/// Reads a vector's worth of what elements contribute.
#[inline(always)]
pub(super) unsafe fn terms<S: Simd, C: Combine, V: SimdBase<S, Element = C::Lane>>(simd: S, from: *const C::Lane) -> V {
    // SAFETY: the caller vouches for `from`.
    C::terms(unsafe { load::<S, V>(simd, from) })
}

/// Arithmetic that wraps on integers.
pub(crate) trait Ring: Copy {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! rings {
    ($($T:ty: $plus:path, $times:path;)*) => {$(
        impl Ring for $T {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )*};
}
rings! {
    u32: u32::wrapping_add, u32::wrapping_mul;
    u64: u64::wrapping_add, u64::wrapping_mul;
    f32: std::ops::Add::add, std::ops::Mul::mul;
    f64: std::ops::Add::add, std::ops::Mul::mul;
    Complex<f32>: std::ops::Add::add, std::ops::Mul::mul;
    Complex<f64>: std::ops::Add::add, std::ops::Mul::mul;
}

/// The sum of elements `E`, whose parts are `T`.
pub(crate) struct Sum<T, E = T>(PhantomData<(T, E)>);

impl<T: Lane, E: Ring> Combine for Sum<T, E> {
    type Element = E;
    type Lane = T;

    #[inline(always)]
    fn scalar(a: E, b: E) -> E {
        a.plus(b)
    }

    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        a + b
    }
}

/// The product of real numbers.
pub(crate) struct Product<T>(PhantomData<T>);

impl<T: Lane + Ring> Combine for Product<T> {
    type Element = T;
    type Lane = T;

    #[inline(always)]
    fn scalar(a: T, b: T) -> T {
        a.times(b)
    }

    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        a * b
    }
}

/// The product of complex numbers whose parts are `T`.
pub(crate) struct ComplexProduct<T>(PhantomData<T>);

impl<T: Lane> Combine for ComplexProduct<T>
where
    Complex<T>: Ring,
{
    type Element = Complex<T>;
    type Lane = T;

    #[inline(always)]
    fn scalar(a: Complex<T>, b: Complex<T>) -> Complex<T> {
        a.times(b)
    }

    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        let ((a_re, a_im), (b_re, b_im)) = (a.deinterleave(a), b.deinterleave(b));
        (a_re * b_re - a_im * b_im).zip_low(a_re * b_im + a_im * b_re)
    }
}

/// The maximum or minimum, through which NaN propagates. With `BOOL`, of bytes that stand for bools.
pub(crate) struct Extreme<T, const MAX: bool, const BOOL: bool = false>(PhantomData<T>);

impl<T: Lane, const MAX: bool, const BOOL: bool> Combine for Extreme<T, MAX, BOOL> {
    type Element = T;
    type Lane = T;
    const IDEMPOTENT: bool = true;

    #[inline(always)]
    fn term(x: T) -> T {
        if BOOL { T::from(x != T::from(false)) } else { x }
    }

    #[inline(always)]
    fn terms<S: Simd, V: SimdBase<S, Element = T>>(x: V) -> V {
        if const { BOOL } { x.min(V::splat(x.token(), T::from(true))) } else { x }
    }

    #[inline(always)]
    fn scalar(a: T, b: T) -> T {
        let ordered = if (MAX && a > b) || (!MAX && a < b) { a } else { b };
        if a.is_nan() { a } else { ordered }
    }

    #[inline(always)]
    fn vector<S: Simd, V: SimdBase<S, Element = T>>(a: V, b: V) -> V {
        if const { T::FLOAT } {
            let ordered = if MAX { a.simd_gt(b) } else { a.simd_lt(b) }.select(a, b);
            a.simd_eq(a).select(ordered, a)
        } else if const { MAX } {
            a.max(b)
        } else {
            a.min(b)
        }
    }
}
