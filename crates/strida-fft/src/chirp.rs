//! A length with a large prime factor, as a convolution of smooth length: Bluestein's algorithm.
//!
//! Since `2jk = j² + k² - (k - j)²`, the transform is a product with the chirp `exp(∓πi j² / len)`, a convolution with
//! its conjugate, and that product again. The squares are reduced in integers, so the error stays logarithmic.

use std::iter::successors;
use std::ops::Range;

use num_complex::Complex;
use strida_simd::{Simd, dispatch};
use strida_threads::{Pool, SharedPtr};

use crate::Team;
use crate::folded::Folded;
use crate::line::{LinePlan, Source};
use crate::points::{Float, MAX_LANES, Points, lanes};
use crate::radix::{Passes, tile_len};
use crate::table::{Refused, Table, root};
use crate::team::room;

/// What the convolution multiplies by. Its transforms are both forward: between two conjugations, that is the inverse.
struct Factors<T> {
    chirp: Table<Complex<T>>,
    /// The conjugate of the spectrum to convolve with, over its length.
    filter: Table<Complex<T>>,
}

/// The least multiple of `unit` from `least` that has no prime factor above 7.
fn convolution_len(least: usize, unit: usize) -> Option<usize> {
    let multiples = |start: usize, factor: usize| {
        successors(Some(start), move |&len| if len < least { len.checked_mul(factor) } else { None })
    };
    let odd = multiples(unit, 7).flat_map(|len| multiples(len, 5)).flat_map(|len| multiples(len, 3));
    odd.flat_map(|len| multiples(len, 2)).filter(|&len| len >= least).min()
}

impl<T: Float> Factors<T> {
    /// The factors of a convolution whose length is a multiple of `unit`, and the transform that made them.
    fn new(len: usize, inverse: bool, unit: usize) -> Result<(Self, Folded<T>), Refused> {
        let padded =
            len.checked_mul(2).and_then(|twice| convolution_len(twice - 1, unit)).ok_or(Refused(usize::MAX))?;
        let mut filter = Table::new(padded, |_| Complex::default())?;
        let mut square = 0;
        let chirp = Table::new(len, |index| {
            let value = root::<T>(square, 2 * len, inverse);
            square = (square + 2 * index + 1) % (2 * len);
            value
        })?;
        let wrapped =
            Table::new(padded, |at| chirp.get(at.min(padded - at)).map_or_else(Complex::default, Complex::conj))?;
        let inner = Folded::new(padded, false)?;
        let mut scratch = Table::new(inner.scratch_bytes(1), |_| 0u8)?;
        let team = Team { pool: &Pool::new(1), threads: 1, scratch: SharedPtr::new(scratch.as_mut_ptr()) };
        let (from, to) =
            (Source::complex(SharedPtr::new(wrapped.as_ptr()), padded), SharedPtr::new(filter.as_mut_ptr()));
        // SAFETY: both tables have the inner length, and the scratch is as asked.
        unsafe { inner.run(from, to, T::nearest(1.0 / padded as f64), team) };
        filter.iter_mut().for_each(|bin| *bin = bin.conj());
        Ok((Factors { chirp, filter }, inner))
    }

    fn bytes(&self) -> usize {
        self.chirp.bytes() + self.filter.bytes()
    }
}

/// The transform of a tile, whose results are left in order.
pub(crate) struct TileChirp<T> {
    factors: Factors<T>,
    inner: Passes<T>,
}

impl<T: Float> TileChirp<T> {
    pub(crate) fn new(len: usize, inverse: bool) -> Result<Self, Refused> {
        let (factors, _) = Factors::new(len, inverse, MAX_LANES)?;
        Ok(TileChirp { inner: Passes::new(factors.filter.len(), false)?, factors })
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.factors.bytes() + self.inner.table_bytes()
    }

    /// The numbers of working memory.
    pub(crate) fn work_len(&self) -> usize {
        2 * tile_len::<T>(self.inner.len)
    }

    /// # Safety
    ///
    /// The tile has a slot for each point, and `work` is as long as asked for, and apart from it.
    #[inline(never)]
    pub(crate) unsafe fn run(&self, tile: *mut T, work: *mut T) {
        let (Factors { chirp, filter }, slot_len) = (&self.factors, 2 * lanes::<T>());
        // SAFETY: both halves of `work` are tiles of the inner length, and each is filled before it is transformed.
        unsafe {
            let (signal, spectrum) = (work, work.add(self.work_len() / 2));
            let multiply_results = |from: *mut T, factors: &[Complex<T>], to: *mut T| {
                let results = factors.iter().zip(self.inner.places.chunks_exact(2));
                dispatch!(simd => for (slot, (&factor, places)) in results.enumerate() {
                    let result = Points::get(simd, from, places[0] as usize / 2);
                    (result.conj() * Points::splat(simd, factor)).put(to, slot);
                });
            };
            dispatch!(simd => for (slot, &factor) in chirp.iter().enumerate() {
                (Points::get(simd, tile, slot) * Points::splat(simd, factor)).put(signal, slot);
            });
            signal.add(chirp.len() * slot_len).write_bytes(0, (filter.len() - chirp.len()) * slot_len);
            self.inner.run(signal);
            multiply_results(signal, filter, spectrum);
            self.inner.run(spectrum);
            multiply_results(spectrum, chirp, tile);
        }
    }
}

/// The transform of a dense line.
pub(crate) struct LineChirp<T> {
    factors: Factors<T>,
    inner: Folded<T>,
}

impl<T: Float> LineChirp<T> {
    pub(crate) fn new(len: usize, inverse: bool) -> Result<Self, Refused> {
        // This unit fills every tile of both steps.
        let (factors, inner) = Factors::new(len, inverse, MAX_LANES * MAX_LANES)?;
        Ok(LineChirp { factors, inner })
    }
}

impl<T: Float> LinePlan<T> for LineChirp<T> {
    fn table_bytes(&self) -> usize {
        self.factors.bytes() + self.inner.table_bytes()
    }

    fn scratch_bytes(&self, threads: usize) -> usize {
        2 * room::<Complex<T>>(self.factors.filter.len()) + self.inner.scratch_bytes(threads)
    }

    unsafe fn run(&self, from: Source<T>, to: SharedPtr<Complex<T>>, scale: T, mut team: Team<'_>) {
        let Factors { chirp, filter } = &self.factors;
        let (len, padded, one) = (chirp.len(), filter.len(), T::nearest(1.0));
        let (signal, spectrum) = (team.take::<Complex<T>>(padded), team.take::<Complex<T>>(padded));
        // SAFETY: each step reads what the one before it wrote, and the threads of a sweep have elements of their own.
        unsafe {
            team.sweep(len, |elements| {
                let input = from.whole(elements.end).unwrap_or_else(|| {
                    from.expand(elements.clone(), signal.get());
                    signal.get()
                });
                multiply(input, one, chirp, signal.get(), elements);
            });
            self.inner.run(Source::complex(signal, len), spectrum, one, team);
            team.sweep(padded, |bins| multiply(spectrum.get(), -one, filter, spectrum.get(), bins));
            self.inner.run(Source::complex(spectrum, padded), signal, scale, team);
            team.sweep(len, |bins| multiply(signal.get(), -one, chirp, to.get(), bins));
        }
    }
}

/// Multiplies the `elements` of `from` by those of `factors`, after their imaginary parts by `sign`.
///
/// # Safety
///
/// Both lines have those elements, and are the same or apart.
#[inline(never)]
unsafe fn multiply<T: Float>(
    from: *const Complex<T>,
    sign: T,
    factors: &[Complex<T>],
    to: *mut Complex<T>,
    elements: Range<usize>,
) {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Float>(
        simd: S,
        from: *const Complex<T>,
        sign: T,
        factors: &[Complex<T>],
        to: *mut Complex<T>,
    ) {
        let vectors = factors.chunks_exact(Points::<S, T>::LANES);
        // SAFETY: the lines are as long as the factors.
        unsafe {
            for (at, factor) in factors.iter().enumerate().skip(factors.len() - vectors.remainder().len()) {
                let Complex { re, im } = *from.add(at);
                *to.add(at) = Complex::new(re, im * sign) * factor;
            }
            for (vector, factors) in vectors.enumerate() {
                let at = vector * factors.len();
                let Points { re, im } = Points::<S, T>::read(simd, from.add(at));
                (Points { re, im: im * sign } * Points::read(simd, factors.as_ptr())).write(to.add(at));
            }
        }
    }
    // SAFETY: the contracts are the same.
    unsafe {
        dispatch!(simd => run(simd, from.add(elements.start), sign, &factors[elements.clone()], to.add(elements.start)))
    }
}
