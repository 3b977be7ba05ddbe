//! The four element types, behind one trait, so that each routine is written once for real and complex matrices.

use std::ops::Neg;

use bytemuck::Pod;
use num_traits::{Float, NumAssign};
use strida_element::{Complex, DType};
use strida_simd::fearless_simd::SimdFloatElement;
use strida_simd::{CACHE_LINE, Simd, SimdFloat};

/// An element of a matrix.
pub(crate) trait Scalar: Pod + Send + Sync + NumAssign + Neg<Output = Self> {
    type Re: Real;

    const DTYPE: DType;
    const IS_COMPLEX: bool = size_of::<Self>() > size_of::<Self::Re>();
    /// Elements in a cache line. Working columns are padded to a multiple.
    const LINE: usize = CACHE_LINE / size_of::<Self>();

    /// A real type drops `im`.
    fn new(re: Self::Re, im: Self::Re) -> Self;

    fn re(self) -> Self::Re;

    fn im(self) -> Self::Re;

    #[inline(always)]
    fn real(re: Self::Re) -> Self {
        Self::new(re, Real::of(0.0))
    }

    /// The same number as another type of the same precision.
    #[inline(always)]
    fn cast<T: Scalar<Re = Self::Re>>(self) -> T {
        T::new(self.re(), self.im())
    }

    #[inline(always)]
    fn conj(self) -> Self {
        Self::new(self.re(), -self.im())
    }

    #[inline(always)]
    fn scale(self, by: Self::Re) -> Self {
        Self::new(self.re() * by, self.im() * by)
    }

    #[inline(always)]
    fn norm_sqr(self) -> Self::Re {
        if Self::IS_COMPLEX { self.re() * self.re() + self.im() * self.im() } else { self.re() * self.re() }
    }

    /// A cheap measure of size: the sum of the parts' magnitudes.
    #[inline(always)]
    fn size(self) -> Self::Re {
        if Self::IS_COMPLEX { Float::abs(self.re()) + Float::abs(self.im()) } else { Float::abs(self.re()) }
    }

    /// The quotient, for a divisor of any magnitude. A number over itself is exactly one.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        if !Self::IS_COMPLEX {
            return self / divisor;
        }
        let unit = divisor.size().unit_scale();
        self.scale(unit) / divisor.scale(unit)
    }
}

/// `f32` or `f64`.
pub(crate) trait Real: Scalar<Re = Self> + Float + SimdFloatElement {
    type Complex: Scalar<Re = Self>;
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    type Rank: Copy + Ord + Default;

    fn of(value: f64) -> Self;

    fn wide(self) -> f64;

    /// An integer that orders magnitudes, with NaN above infinity.
    fn rank(self) -> Self::Rank;

    fn of_rank(rank: Self::Rank) -> Self;

    /// The power of two that brings this magnitude nearest to 1..2, of those that are normal and have normal inverses.
    fn unit_scale(self) -> Self;

    /// Whether a sum of squares has neither overflowed nor lost a term that matters to underflow.
    #[inline(always)]
    fn is_safe_square(self) -> bool {
        self >= Self::min_positive_value() / (Self::epsilon() * Self::epsilon()) && self <= Self::max_value()
    }
}

macro_rules! real {
    ($type:ident, $bits:ty, $vector:ident, $real:ident, $complex:ident) => {
        impl Scalar for $type {
            type Re = $type;

            const DTYPE: DType = DType::$real;

            #[inline(always)]
            fn new(re: $type, _: $type) -> $type {
                re
            }

            #[inline(always)]
            fn re(self) -> $type {
                self
            }

            #[inline(always)]
            fn im(self) -> $type {
                0.0
            }
        }

        impl Scalar for Complex<$type> {
            type Re = $type;

            const DTYPE: DType = DType::$complex;

            #[inline(always)]
            fn new(re: $type, im: $type) -> Self {
                Complex { re, im }
            }

            #[inline(always)]
            fn re(self) -> $type {
                self.re
            }

            #[inline(always)]
            fn im(self) -> $type {
                self.im
            }
        }

        impl Real for $type {
            type Complex = Complex<$type>;
            type Vector<S: Simd> = S::$vector;
            type Rank = $bits;

            #[inline(always)]
            fn of(value: f64) -> $type {
                value as $type
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn rank(self) -> $bits {
                self.abs().to_bits()
            }

            #[inline(always)]
            fn of_rank(rank: $bits) -> $type {
                $type::from_bits(rank)
            }

            #[inline(always)]
            fn unit_scale(self) -> $type {
                let (shift, twice_bias) = ($type::MANTISSA_DIGITS - 1, 2 * ($type::MAX_EXP as $bits - 1));
                $type::from_bits((twice_bias - (self.rank() >> shift).clamp(1, twice_bias - 1)) << shift)
            }
        }
    };
}

real!(f32, u32, f32s, F32, C64);
real!(f64, u64, f64s, F64, C128);
