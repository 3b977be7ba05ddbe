//! One pass of a transform over a tile: butterflies in place, each followed by its twiddle factors.
//!
//! The exponent is always negative. An inverse transform only reads the results in another order.

use std::f64::consts::FRAC_1_SQRT_2;
use std::mem::MaybeUninit;

use num_complex::Complex;
use strida_simd::{Simd, dispatch};

use crate::points::{Float, Points};
use crate::table::{Refused, Table, root};

/// The largest prime that is a radix. Its butterfly takes quadratic time, and beyond this a convolution is cheaper.
pub(crate) const MAX_RADIX: usize = 127;

/// Splits transforms of `radix * gap` points into `radix` transforms of `gap` points each.
pub(crate) struct Pass<T> {
    pub(crate) radix: usize,
    /// The slots from one leg of a butterfly to the next.
    pub(crate) gap: usize,
    /// For each of the `gap` butterflies, one for each leg. The first butterfly's are the roots of the radix instead.
    twiddles: Table<Complex<T>>,
}

impl<T: Float> Pass<T> {
    pub(crate) fn new(radix: usize, gap: usize) -> Result<Self, Refused> {
        let entry = |at| root(if at < radix { at * gap } else { at / radix * (at % radix) }, radix * gap, false);
        Ok(Pass { radix, gap, twiddles: Table::new(radix * gap, entry)? })
    }

    pub(crate) fn table_bytes(&self) -> usize {
        self.twiddles.bytes()
    }

    /// # Safety
    ///
    /// The tile has `len` initialised slots, which is a multiple of `radix * gap`.
    #[inline(never)]
    pub(crate) unsafe fn run(&self, tile: *mut T, len: usize) {
        // SAFETY: the contracts are the same, and an odd radix has room for half its legs.
        unsafe {
            match self.radix {
                2 => dispatch!(simd => self.butterflies::<_, 2, 0>(simd, tile, len)),
                3 => dispatch!(simd => self.butterflies::<_, 3, 1>(simd, tile, len)),
                4 => dispatch!(simd => self.butterflies::<_, 4, 0>(simd, tile, len)),
                5 => dispatch!(simd => self.butterflies::<_, 5, 2>(simd, tile, len)),
                7 => dispatch!(simd => self.butterflies::<_, 7, 3>(simd, tile, len)),
                8 => dispatch!(simd => self.butterflies::<_, 8, 0>(simd, tile, len)),
                9 => dispatch!(simd => self.butterflies::<_, 9, 4>(simd, tile, len)),
                _ => dispatch!(simd => self.butterflies::<_, 0, { MAX_RADIX / 2 }>(simd, tile, len)),
            }
        }
    }

    /// `RADIX` is zero for any odd radix.
    #[inline(always)]
    unsafe fn butterflies<S: Simd, const RADIX: usize, const HALF: usize>(&self, simd: S, tile: *mut T, len: usize) {
        let (radix, gap, roots) = (if RADIX == 0 { self.radix } else { RADIX }, self.gap, self.twiddles.as_ptr());
        let mut start = 0;
        while start < len {
            // SAFETY: each butterfly's legs are within the tile, and its twiddles within the table.
            unsafe {
                let at = |index: usize| tile.add(2 * Points::<S, T>::LANES * (start + index));
                Legs::<S, T, false> { simd, at: at(0), gap, twiddles: roots }.butterfly::<RADIX, HALF>(radix, roots);
                for index in 1..gap {
                    let legs = Legs::<S, T, true> { simd, at: at(index), gap, twiddles: roots.add(index * radix) };
                    legs.butterfly::<RADIX, HALF>(radix, roots);
                }
            }
            start += radix * gap;
        }
    }
}

/// The slots of one butterfly. Its methods need those slots, and a twiddle for each, to be valid.
#[derive(Clone, Copy)]
struct Legs<S, T, const TWIDDLED: bool> {
    simd: S,
    at: *mut T,
    gap: usize,
    twiddles: *const Complex<T>,
}

impl<S: Simd, T: Float, const TWIDDLED: bool> Legs<S, T, TWIDDLED> {
    /// The sum and the difference of two legs.
    #[inline(always)]
    unsafe fn pair(self, a: usize, b: usize) -> (Points<S, T>, Points<S, T>) {
        // SAFETY: the legs are valid.
        let (a, b) =
            unsafe { (Points::get(self.simd, self.at, a * self.gap), Points::get(self.simd, self.at, b * self.gap)) };
        (a + b, a - b)
    }

    /// Writes a leg other than the first.
    #[inline(always)]
    unsafe fn put(self, leg: usize, value: Points<S, T>) {
        // SAFETY: the leg and its twiddle are valid.
        unsafe {
            let value = if TWIDDLED { value * Points::splat(self.simd, *self.twiddles.add(leg)) } else { value };
            value.put(self.at, leg * self.gap);
        }
    }

    /// Writes a transform of four points to every `step`th leg, given the sums and differences of opposite points.
    #[inline(always)]
    unsafe fn put_four(self, step: usize, even: (Points<S, T>, Points<S, T>), odd: (Points<S, T>, Points<S, T>)) {
        // SAFETY: the radix is four steps.
        unsafe {
            (even.0 + odd.0).put(self.at, 0);
            self.put(step, even.1.minus_i(odd.1));
            self.put(2 * step, even.0 - odd.0);
            self.put(3 * step, even.1.plus_i(odd.1));
        }
    }

    #[inline(always)]
    unsafe fn butterfly<const RADIX: usize, const HALF: usize>(self, radix: usize, roots: *const Complex<T>) {
        // SAFETY: every leg is below the radix.
        unsafe {
            if const { RADIX == 2 } {
                let (sum, difference) = self.pair(0, 1);
                sum.put(self.at, 0);
                self.put(1, difference);
            } else if const { RADIX == 4 } {
                self.put_four(1, self.pair(0, 2), self.pair(1, 3));
            } else if const { RADIX == 8 } {
                let ((s0, d0), (s2, d2)) = (self.pair(0, 4), self.pair(2, 6));
                let ((s1, d1), (s3, d3)) = (self.pair(1, 5), self.pair(3, 7));
                self.put_four(2, (s0 + s2, s0 - s2), (s1 + s3, s1 - s3));
                // An eighth of a turn is a product with 1 - i, and then with this.
                let shrink = T::nearest(FRAC_1_SQRT_2);
                let (p, q, u, v) = (d0.minus_i(d2), d0.plus_i(d2), d1.minus_i(d3), d1.plus_i(d3));
                let (u, v) = (u.minus_i(u), v.plus_i(v));
                self.put(1, u.scale_add(shrink, p));
                self.put(3, v.scale_add(-shrink, q));
                self.put(5, u.scale_add(-shrink, p));
                self.put(7, v.scale_add(shrink, q));
            } else {
                self.odd::<HALF>(radix, roots);
            }
        }
    }

    /// The definition, halved twice: opposite legs share a cosine, and so do opposite results.
    #[inline(always)]
    unsafe fn odd<const HALF: usize>(self, radix: usize, roots: *const Complex<T>) {
        let mut pairs = [const { MaybeUninit::<(Points<S, T>, Points<S, T>)>::uninit() }; HALF];
        let pairs = &mut pairs[..radix / 2];
        // SAFETY: legs and roots are below the radix, and the first loop writes every pair.
        unsafe {
            let first = Points::get(self.simd, self.at, 0);
            let mut total = first;
            for (index, pair) in pairs.iter_mut().enumerate() {
                pair.write(self.pair(index + 1, radix - 1 - index));
            }
            // Like terms round alike, so a long sum of them is taken in groups.
            for group in pairs.chunks(8) {
                let mut sum = group[0].assume_init().0;
                for pair in &group[1..] {
                    sum = sum + pair.assume_init().0;
                }
                total = total + sum;
            }
            total.put(self.at, 0);
            for leg in 1..radix / 2 + 1 {
                let ((sum, difference), root) = (pairs[0].assume_init(), *roots.add(leg));
                let (mut cosines, mut sines, mut turn) =
                    (sum.scale_add(root.re, first), difference.scale(root.im), leg);
                for pair in &pairs[1..] {
                    turn = if turn + leg < radix { turn + leg } else { turn + leg - radix };
                    let ((sum, difference), root) = (pair.assume_init(), *roots.add(turn));
                    (cosines, sines) = (sum.scale_add(root.re, cosines), difference.scale_add(root.im, sines));
                }
                self.put(leg, cosines.plus_i(sines));
                self.put(radix - leg, cosines.minus_i(sines));
            }
        }
    }
}
