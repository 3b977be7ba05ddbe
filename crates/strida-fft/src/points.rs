//! Complex arithmetic on vectors, with the real parts in one and the imaginary parts in another.

use std::ops::{Add, Mul, Sub};

use num_complex::Complex;
use strida_simd::fearless_simd::SimdFloatElement;
use strida_simd::{ExtractToken, Simd, SimdBase, SimdFloat, dispatch, load, store};

/// The most lanes in a vector of any instruction set.
pub(crate) const MAX_LANES: usize = 16;

/// `f32` or `f64`.
pub(crate) trait Float: SimdFloatElement + rustfft::FftNum + Default {
    /// The nearest value to `x`.
    fn nearest(x: f64) -> Self;
}

impl Float for f32 {
    #[inline(always)]
    fn nearest(x: f64) -> f32 {
        x as f32
    }
}

impl Float for f64 {
    #[inline(always)]
    fn nearest(x: f64) -> f64 {
        x
    }
}

pub(crate) type Vector<S, T> = <T as SimdFloatElement>::Native<S>;

/// The lanes in a vector of the instruction set that kernels run at.
#[inline(always)]
pub(crate) fn lanes<T: Float>() -> usize {
    #[inline(always)]
    fn of<S: Simd, T: Float>(_: S) -> usize {
        Vector::<S, T>::LEN
    }
    dispatch!(simd => of::<_, T>(simd))
}

/// A complex number in each lane.
#[derive(Clone, Copy)]
pub(crate) struct Points<S: Simd, T: Float> {
    pub(crate) re: Vector<S, T>,
    pub(crate) im: Vector<S, T>,
}

impl<S: Simd, T: Float> Points<S, T> {
    pub(crate) const LANES: usize = Vector::<S, T>::LEN;

    #[inline(always)]
    pub(crate) fn splat(simd: S, z: Complex<T>) -> Self {
        Points { re: Vector::<S, T>::splat(simd, z.re), im: Vector::<S, T>::splat(simd, z.im) }
    }

    /// Reads slot number `slot` of a tile, which must be valid.
    #[inline(always)]
    pub(crate) unsafe fn get(simd: S, tile: *const T, slot: usize) -> Self {
        // SAFETY: a slot is two vectors.
        unsafe {
            let at = tile.add(2 * Self::LANES * slot);
            Points { re: load(simd, at), im: load(simd, at.add(Self::LANES)) }
        }
    }

    /// Writes slot number `slot` of a tile, which must be valid.
    #[inline(always)]
    pub(crate) unsafe fn put(self, tile: *mut T, slot: usize) {
        // SAFETY: a slot is two vectors.
        unsafe {
            let at = tile.add(2 * Self::LANES * slot);
            store(at, self.re);
            store(at.add(Self::LANES), self.im);
        }
    }

    /// Reads a complex number for each lane, all of which must be valid.
    #[inline(always)]
    pub(crate) unsafe fn read(simd: S, from: *const Complex<T>) -> Self {
        // SAFETY: the numbers are the size of a slot.
        let Points { re: low, im: high } = unsafe { Self::get(simd, from.cast(), 0) };
        let (re, im) = low.deinterleave(high);
        Points { re, im }
    }

    /// Writes a complex number for each lane, all of which must be valid.
    #[inline(always)]
    pub(crate) unsafe fn write(self, to: *mut Complex<T>) {
        let (low, high) = self.re.interleave(self.im);
        // SAFETY: the numbers are the size of a slot.
        unsafe { Self { re: low, im: high }.put(to.cast(), 0) }
    }

    #[inline(always)]
    pub(crate) fn conj(self) -> Self {
        Points { re: self.re, im: -self.im }
    }

    #[inline(always)]
    pub(crate) fn reverse(self) -> Self {
        Points { re: self.re.reverse(), im: self.im.reverse() }
    }

    #[inline(always)]
    pub(crate) fn scale(self, factor: T) -> Self {
        Points { re: self.re * factor, im: self.im * factor }
    }

    /// `self * factor + sum`.
    #[inline(always)]
    pub(crate) fn scale_add(self, factor: T, sum: Self) -> Self {
        let factor = Vector::<S, T>::splat(self.re.token(), factor);
        Points { re: self.re.mul_add(factor, sum.re), im: self.im.mul_add(factor, sum.im) }
    }

    /// `self + i * other`.
    #[inline(always)]
    pub(crate) fn plus_i(self, other: Self) -> Self {
        Points { re: self.re - other.im, im: self.im + other.re }
    }

    /// `self - i * other`.
    #[inline(always)]
    pub(crate) fn minus_i(self, other: Self) -> Self {
        Points { re: self.re + other.im, im: self.im - other.re }
    }
}

impl<S: Simd, T: Float> Add for Points<S, T> {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Points { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<S: Simd, T: Float> Sub for Points<S, T> {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Points { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<S: Simd, T: Float> Mul for Points<S, T> {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Points { re: self.re.mul_sub(other.re, self.im * other.im), im: self.re.mul_add(other.im, self.im * other.re) }
    }
}
