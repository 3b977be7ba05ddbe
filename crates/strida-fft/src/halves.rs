//! A real transform of even length, as a complex one of half the length.
//!
//! With the even values as real parts and the odd ones as imaginary parts, the spectrum of the pairs is a mixture of
//! theirs. Bins `k` and `half - k` of it determine the same two bins of the real transform, and the other way round,
//! by one formula: [`mix`]. Both spectra have `half + 1` bins here, since that of the pairs repeats its first.

use std::ops::Range;

use num_complex::Complex;
use strida_simd::{Simd, dispatch};

use crate::points::{Float, MAX_LANES, Points, lanes};
use crate::table::{Refused, Table, root};
use crate::{Form, Transform};

/// The new bins `k` and `half - k`, from the old ones and the [`twiddle`] of `k`. A real input's come out doubled.
#[inline(always)]
fn mix<S: Simd, T: Float>(low: Points<S, T>, high: Points<S, T>, twiddle: Points<S, T>) -> [Points<S, T>; 2] {
    let (sum, turned) = (low + high.conj(), (low - high.conj()) * twiddle);
    [sum + turned, (sum - turned).conj()]
}

fn twiddle<T: Float>(k: usize, transform: Transform) -> Complex<T> {
    let Complex { re, im } = root::<T>(k, transform.len, transform.inverse);
    if transform.form == Form::HalfToReal { Complex::new(-im, re) } else { Complex::new(im, -re) }
}

/// Mixes the slots of a tile.
pub(crate) struct TileMixer<T> {
    half: usize,
    twiddles: Table<Complex<T>>,
}

impl<T: Float> TileMixer<T> {
    pub(crate) fn new(transform: Transform) -> Result<Self, Refused> {
        let half = transform.len / 2;
        Ok(TileMixer { half, twiddles: Table::new(half / 2 + 1, |k| twiddle(k, transform))? })
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.twiddles.bytes()
    }

    /// # Safety
    ///
    /// The tile has `half + 1` initialised slots. They are in order, or else where `places` has their parts.
    #[inline(never)]
    pub(crate) unsafe fn run(&self, tile: *mut T, places: Option<&[u32]>) {
        let slot = |k: usize| places.map_or(k, |places| places[2 * k] as usize / 2);
        dispatch!(simd => for (k, &twiddle) in self.twiddles.iter().enumerate() {
            let (low, high) = (slot(k), slot(self.half - k));
            // SAFETY: the bins are at most `half`.
            unsafe {
                let twiddle = Points::splat(simd, twiddle);
                let mixed = mix(Points::get(simd, tile, low), Points::get(simd, tile, high), twiddle);
                mixed[1].put(tile, high);
                mixed[0].put(tile, low);
            }
        });
    }
}

/// Mixes the bins of a dense line.
pub(crate) struct LineMixer<T> {
    half: usize,
    /// The twiddle of the first bin of each vector.
    coarse: Table<Complex<T>>,
    /// What turns that into the twiddle of each lane.
    fine: Table<Complex<T>>,
}

impl<T: Float> LineMixer<T> {
    pub(crate) fn new(transform: Transform) -> Result<Self, Refused> {
        let (half, lanes) = (transform.len / 2, lanes::<T>());
        let coarse = Table::new(half / 2 / lanes + 1, |vector| twiddle(vector * lanes, transform))?;
        Ok(LineMixer { half, coarse, fine: Table::new(lanes, |lane| root(lane, transform.len, transform.inverse))? })
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.coarse.bytes() + self.fine.bytes()
    }

    /// Mixes `bins` with their opposites, and multiplies them by `scale`.
    ///
    /// # Safety
    ///
    /// Both lines have `half + 1` bins, and are the same or apart. `bins` starts on a multiple of the lanes, and ends
    /// on one or at `half / 2 + 1`. Nothing else uses those bins or their opposites.
    #[inline(never)]
    pub(crate) unsafe fn run(&self, from: *const Complex<T>, to: *mut Complex<T>, bins: Range<usize>, scale: T) {
        // SAFETY: the contracts are the same.
        unsafe { dispatch!(simd => self.run_with(simd, from, to, bins, scale)) }
    }

    #[inline(always)]
    unsafe fn run_with<S: Simd>(
        &self,
        simd: S,
        from: *const Complex<T>,
        to: *mut Complex<T>,
        bins: Range<usize>,
        scale: T,
    ) {
        let lanes = Points::<S, T>::LANES;
        // SAFETY: a vector of bins lies between `k` and its opposite, or else in a copy of those.
        unsafe {
            let fine = Points::<S, T>::read(simd, self.fine.as_ptr());
            for vector in bins.start / lanes..bins.end.div_ceil(lanes) {
                let (k, twiddles) = (vector * lanes, fine * Points::splat(simd, self.coarse[vector]));
                let between = self.half + 1 - 2 * k;
                if between >= lanes {
                    let opposite = k + between - lanes;
                    let (low, high) = (Points::read(simd, from.add(k)), Points::read(simd, from.add(opposite)));
                    let [low, high] = mix(low, high.reverse(), twiddles);
                    high.scale(scale).reverse().write(to.add(opposite));
                    low.scale(scale).write(to.add(k));
                } else {
                    let mut copy = [Complex::<T>::default(); 2 * MAX_LANES];
                    let middle = copy.as_mut_ptr().add(lanes);
                    middle.copy_from_nonoverlapping(from.add(k), between);
                    let (low, high) = (Points::read(simd, middle), Points::read(simd, middle.add(between).sub(lanes)));
                    mix(low, high.reverse(), twiddles)[0].scale(scale).write(middle);
                    to.add(k).copy_from_nonoverlapping(middle, between);
                }
            }
        }
    }
}
