//! What the algorithms ask of a number, which is a real or a complex one in each lane.

use std::ops::{Add, Mul, Sub};

use strida_simd::SimdBase;

use crate::lanes::{Mask, Real, Width};

/// A matrix element in each lane.
///
/// # Safety
///
/// The type is laid out as [`PARTS`](Self::PARTS) values of [`Real`].
pub(crate) unsafe trait Number<W: Width>:
    Copy + 'static + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    const PARTS: usize;
    /// A number that has been made ready to divide by.
    type Divisor: Copy;

    fn real(re: Real<W>) -> Self;
    fn re(self) -> Real<W>;
    fn im(self) -> Real<W>;
    fn conj(self) -> Self;
    fn times(self, factor: Real<W>) -> Self;
    /// `self + a * b`.
    fn add_product(self, a: Self, b: Self) -> Self;
    /// `self - a * b`.
    fn sub_product(self, a: Self, b: Self) -> Self;
    /// `sum` plus the square of the modulus.
    fn add_square_to(self, sum: Real<W>) -> Real<W>;
    /// The sum of the parts' magnitudes, by which LAPACK chooses pivots.
    fn size(self) -> Real<W>;
    /// The larger of the parts' magnitudes, which cannot overflow but may lose a NaN.
    fn peak(self) -> Real<W>;
    fn is_finite(self) -> Mask<W>;
    /// `chosen` in the lanes of `mask`, and `self` in the rest.
    fn unless(self, mask: Mask<W>, chosen: Self) -> Self;
    /// One lane's number, in every lane.
    fn lane(self, lane: usize) -> Self;
    fn divisor(self) -> Self::Divisor;
    /// A true quotient: a number over itself is exactly 1, so equal rows cancel, and a subnormal divisor is no trouble.
    fn over(self, divisor: Self::Divisor) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::real(Real::splat(0.0))
    }

    #[inline(always)]
    fn one() -> Self {
        Self::real(Real::splat(1.0))
    }

    #[inline(always)]
    fn is_zero(self) -> Mask<W> {
        self.size().equals(Real::zero())
    }
}

/// Defines methods whose bodies are one expression, all inlined.
macro_rules! methods {
    ($(fn $name:ident $arguments:tt -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name $arguments -> $result $body
    )*};
}

// SAFETY: it is one `Real`.
unsafe impl<W: Width> Number<W> for Real<W> {
    const PARTS: usize = 1;
    type Divisor = Self;

    methods! {
        fn real(re: Self) -> Self { re }
        fn re(self) -> Self { self }
        fn im(self) -> Self { Self::zero() }
        fn conj(self) -> Self { self }
        fn times(self, factor: Self) -> Self { self * factor }
        fn add_product(self, a: Self, b: Self) -> Self { a.mul_add(b, self) }
        fn sub_product(self, a: Self, b: Self) -> Self { (-a).mul_add(b, self) }
        fn add_square_to(self, sum: Self) -> Self { self.mul_add(self, sum) }
        fn size(self) -> Self { self.abs() }
        fn peak(self) -> Self { self.abs() }
        fn is_finite(self) -> Mask<W> { self.abs().below(Self::splat(f64::INFINITY)) }
        fn unless(self, mask: Mask<W>, chosen: Self) -> Self { mask.select(chosen, self) }
        fn lane(self, lane: usize) -> Self { Real(W::Vector::splat(W::simd(), self.0[lane])) }
        fn divisor(self) -> Self { self }
        fn over(self, divisor: Self) -> Self { self / divisor }
    }
}

/// A complex number in each lane.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Complex<W: Width> {
    re: Real<W>,
    im: Real<W>,
}

/// A complex number that was multiplied by `scale` to bring it near 1, and the square of its modulus.
#[derive(Clone, Copy)]
pub(crate) struct Scaled<W: Width> {
    value: Complex<W>,
    scale: Real<W>,
    square: Real<W>,
}

impl<W: Width> Add for Complex<W> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<W: Width> Sub for Complex<W> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<W: Width> Mul for Complex<W> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, Complex { re, im }: Self) -> Self {
        Complex { re: (self.re * re).sub_product(self.im, im), im: (self.re * im).add_product(self.im, re) }
    }
}

// SAFETY: it is two `Real`s, with C's layout.
unsafe impl<W: Width> Number<W> for Complex<W> {
    const PARTS: usize = 2;
    type Divisor = Scaled<W>;

    methods! {
        fn real(re: Real<W>) -> Self { Complex { re, im: Real::zero() } }
        fn re(self) -> Real<W> { self.re }
        fn im(self) -> Real<W> { self.im }
        fn conj(self) -> Self { Complex { re: self.re, im: -self.im } }
        fn times(self, factor: Real<W>) -> Self { Complex { re: self.re * factor, im: self.im * factor } }
        fn add_square_to(self, sum: Real<W>) -> Real<W> { self.im.add_square_to(self.re.add_square_to(sum)) }
        fn size(self) -> Real<W> { self.re.abs() + self.im.abs() }
        fn peak(self) -> Real<W> { self.re.abs().max(self.im.abs()) }
        fn lane(self, lane: usize) -> Self { Complex { re: self.re.lane(lane), im: self.im.lane(lane) } }
        fn is_finite(self) -> Mask<W> { self.re.is_finite() & self.im.is_finite() }
    }

    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        Complex {
            re: self.re.add_product(a.re, b.re).sub_product(a.im, b.im),
            im: self.im.add_product(a.re, b.im).add_product(a.im, b.re),
        }
    }

    #[inline(always)]
    fn sub_product(self, a: Self, b: Self) -> Self {
        self.add_product(Complex { re: -a.re, im: -a.im }, b)
    }

    #[inline(always)]
    fn unless(self, mask: Mask<W>, chosen: Self) -> Self {
        Complex { re: mask.select(chosen.re, self.re), im: mask.select(chosen.im, self.im) }
    }

    #[inline(always)]
    fn divisor(self) -> Scaled<W> {
        let (_, scale) = self.peak().binade();
        let value = self.times(scale);
        Scaled { value, scale, square: value.im.add_square_to(value.re * value.re) }
    }

    #[inline(always)]
    fn over(self, Scaled { value, scale, square }: Scaled<W>) -> Self {
        let Complex { re, im } = self.times(scale);
        // The imaginary part is not fused, so that its two products cancel when they are equal.
        Complex { re: (re * value.re).add_product(im, value.im) / square, im: (im * value.re - re * value.im) / square }
    }
}
