//! A real number, or a truth value, in each lane of a vector.
//!
//! A [`Width`] that names an instruction set stands for the proof that the processor has it: only [`with_width`] names
//! one, and it does so with the token in hand.

use std::marker::PhantomData;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use strida_simd::fearless_simd::SimdFloatElement;
use strida_simd::{Select, Simd, SimdBase, SimdFloat, SimdMask, dispatch};

/// The lanes of the widest vector.
pub(crate) const MAX_LANES: usize = 16;

/// The bytes in a vector of the instruction set that kernels run at.
pub(crate) fn vector_bytes() -> usize {
    fn bytes<S: Simd>(_: S) -> usize {
        S::u8s::LEN
    }
    dispatch!(simd => bytes(simd))
}

/// A precision on an instruction set.
pub(crate) trait Width: Copy + 'static {
    type Simd: Simd;
    type Float: SimdFloatElement + Into<f64>;
    type Vector: SimdFloat<Self::Simd, Element = Self::Float>;

    const LANES: usize = Self::Vector::LEN;
    /// The bits below the exponent field.
    const FRACTION_BITS: u32;
    /// The gap between 1 and the next number.
    const EPSILON: f64;
    /// The least normal number.
    const MIN_POSITIVE: f64;
    /// The power of two whose square is [`MIN_POSITIVE`](Self::MIN_POSITIVE).
    const MIN_ROOT: f64;

    fn round(value: f64) -> Self::Float;

    #[inline(always)]
    fn simd() -> Self::Simd {
        const { assert!(size_of::<Self::Simd>() == 0) };
        // SAFETY: a token has no bytes, and by the module's invariant the processor has this instruction set.
        unsafe { std::mem::zeroed() }
    }

    /// Runs `body`, which is `#[inline(always)]`, with the instruction set enabled.
    #[inline(always)]
    fn enter<R>(body: impl FnOnce() -> R) -> R {
        Self::simd().vectorize(body)
    }
}

macro_rules! widths {
    ($($name:ident $float:ident $vector:ident $root_exponent:literal;)*) => {$(
        #[derive(Clone, Copy)]
        struct $name<S>(PhantomData<S>);

        impl<S: Simd> Width for $name<S> {
            type Simd = S;
            type Float = $float;
            type Vector = S::$vector;

            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const EPSILON: f64 = $float::EPSILON as f64;
            const MIN_POSITIVE: f64 = $float::MIN_POSITIVE as f64;
            const MIN_ROOT: f64 = f64::from_bits((1023 - $root_exponent) << 52);

            #[inline(always)]
            fn round(value: f64) -> $float {
                value as $float
            }
        }
    )*};
}
widths! {
    Single f32 f32s 63;
    Double f64 f64s 511;
}

/// Something that is made for one [`Width`].
pub(crate) trait ForWidth {
    type Output;

    fn make<W: Width>(self) -> Self::Output;
}

/// Makes `maker`'s output for floats of `bytes` bytes, on the instruction set that kernels run at.
pub(crate) fn with_width<M: ForWidth>(bytes: usize, maker: M) -> M::Output {
    fn on<S: Simd, M: ForWidth>(_: S, bytes: usize, maker: M) -> M::Output {
        if bytes == size_of::<f32>() { maker.make::<Single<S>>() } else { maker.make::<Double<S>>() }
    }
    dispatch!(simd => on(simd, bytes, maker))
}

/// A real number in each lane.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct Real<W: Width>(pub(crate) W::Vector);

/// A choice of lanes.
#[derive(Clone, Copy)]
pub(crate) struct Mask<W: Width>(<W::Vector as SimdBase<W::Simd>>::Mask);

macro_rules! operators {
    ($type:ident: $($trait:ident $method:ident),*; $unary_trait:ident $unary:ident) => {
        $(impl<W: Width> $trait for $type<W> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                $type(self.0.$method(other.0))
            }
        })*

        impl<W: Width> $unary_trait for $type<W> {
            type Output = Self;

            #[inline(always)]
            fn $unary(self) -> Self {
                $type(self.0.$unary())
            }
        }
    };
}
operators!(Real: Add add, Sub sub, Mul mul, Div div; Neg neg);
operators!(Mask: BitAnd bitand, BitOr bitor; Not not);

macro_rules! forward {
    ($($name:ident($($other:ident)?) -> $result:ident = $method:ident;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self $(, $other: Self)?) -> $result<W> {
            $result(self.0.$method($($other.0)?))
        }
    )*};
}

impl<W: Width> Real<W> {
    forward! {
        abs() -> Real = abs;
        sqrt() -> Real = sqrt;
        max(other) -> Real = max;
        min(other) -> Real = min;
        copysign(other) -> Real = copysign;
        equals(other) -> Mask = simd_eq;
        below(other) -> Mask = simd_lt;
        at_most(other) -> Mask = simd_le;
    }

    #[inline(always)]
    pub(crate) fn splat(value: f64) -> Self {
        Real(W::Vector::splat(W::simd(), W::round(value)))
    }

    /// A row or column's number. Lanes hold these as floats, so that one kind of mask serves for everything.
    #[inline(always)]
    pub(crate) fn index(index: usize) -> Self {
        Self::splat(f64::from(index as i32))
    }

    /// Each lane's own number.
    #[inline(always)]
    pub(crate) fn lane_numbers() -> Self {
        Real(W::Vector::from_fn(W::simd(), |lane| W::round(lane as f64)))
    }

    /// `self * factor + term`, fused where the instruction set can.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, term: Self) -> Self {
        Real(self.0.mul_add(factor.0, term.0))
    }

    /// The power of two at or below this magnitude, and its reciprocal. Both are held to the normal numbers.
    #[inline(always)]
    pub(crate) fn binade(self) -> (Self, Self) {
        let held = self.max(Self::splat(W::MIN_POSITIVE)).min(Self::splat(1.0 / W::MIN_POSITIVE));
        let power = held.0.to_bits() & Self::splat(f64::INFINITY).0.to_bits();
        // The largest power of two has twice the bias in its exponent field, so subtracting from it negates an exponent.
        let reciprocal = Self::splat(2.0 / W::MIN_POSITIVE).0.to_bits() - power;
        (Real(W::Vector::from_bits(power)), Real(W::Vector::from_bits(reciprocal)))
    }

    /// The exponent of a normal power of two.
    #[inline(always)]
    pub(crate) fn exponent(self) -> Self {
        // The last bits of a number whose spacing is 1 count whole numbers, so the exponent field is moved there.
        let whole = Self::splat(1.0 / W::EPSILON).0.to_bits();
        let field = (self.0.to_bits() >> W::FRACTION_BITS) | whole;
        let bias = (Self::splat(1.0).0.to_bits() >> W::FRACTION_BITS) | whole;
        Real(W::Vector::from_bits(field) - W::Vector::from_bits(bias))
    }

    /// The normal power of two that has this [`exponent`](Self::exponent).
    #[inline(always)]
    pub(crate) fn power_of_two(self) -> Self {
        let field = (self + Self::splat(1.5 / W::EPSILON)).0.to_bits() << W::FRACTION_BITS;
        Real(W::Vector::from_bits(field + Self::splat(1.0).0.to_bits()))
    }
}

impl<W: Width> Mask<W> {
    #[inline(always)]
    pub(crate) fn splat(value: bool) -> Self {
        Mask(SimdMask::splat(W::simd(), value))
    }

    #[inline(always)]
    pub(crate) fn any(self) -> bool {
        self.0.any_true()
    }

    /// The lowest chosen lane.
    #[inline(always)]
    pub(crate) fn first(self) -> Option<usize> {
        let bits = self.0.to_bitmask();
        (bits != 0).then_some(bits.trailing_zeros() as usize)
    }

    /// `chosen` in the chosen lanes, and `other` in the rest.
    #[inline(always)]
    pub(crate) fn select(self, chosen: Real<W>, other: Real<W>) -> Real<W> {
        Real(self.0.select(chosen.0, other.0))
    }
}
