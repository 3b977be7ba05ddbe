//! Tables whose allocation may be refused, and the roots of unity that fill them.

use std::f64::consts::FRAC_PI_2;
use std::ops::{Deref, DerefMut};

use num_complex::Complex;
use strida_simd::CACHE_LINE;

use crate::points::Float;

/// The system would not give a table this many bytes.
#[derive(Clone, Copy, Debug)]
pub struct Refused(pub usize);

/// Values that start on a cache line, if their size allows.
pub(crate) struct Table<E> {
    values: Vec<E>,
    start: usize,
}

impl<E: Copy + Default> Table<E> {
    pub(crate) fn new(len: usize, entry: impl FnMut(usize) -> E) -> Result<Self, Refused> {
        let (mut values, slack) = (Vec::<E>::new(), CACHE_LINE / size_of::<E>());
        values.try_reserve_exact(len.saturating_add(slack)).map_err(|_| Refused(len.saturating_mul(size_of::<E>())))?;
        let start = values.as_ptr().align_offset(CACHE_LINE).min(slack);
        values.resize(start, E::default());
        values.extend((0..len).map(entry));
        Ok(Table { values, start })
    }

    pub(crate) fn bytes(&self) -> usize {
        self.values.capacity() * size_of::<E>()
    }
}

impl<E> Deref for Table<E> {
    type Target = [E];

    #[inline(always)]
    fn deref(&self) -> &[E] {
        &self.values[self.start..]
    }
}

impl<E> DerefMut for Table<E> {
    fn deref_mut(&mut self) -> &mut [E] {
        &mut self.values[self.start..]
    }
}

/// `exp(-2πi k / n)`, or its conjugate if `inverse`.
///
/// Whole quarter turns are taken off in integers, so the error is that of one rounding at every `k` and `n`.
pub(crate) fn root<T: Float>(k: usize, n: usize, inverse: bool) -> Complex<T> {
    let k = k % n;
    let quarters = (4.0 * k as f64 / n as f64 + 0.5) as u8;
    let rest = (4 * k as i128 - i128::from(quarters) * n as i128) as i64;
    let (sin, cos) = (FRAC_PI_2 * (rest as f64 / n as f64)).sin_cos();
    let (re, im) = [(cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos)][usize::from(quarters % 4)];
    Complex::new(T::nearest(re), T::nearest(if inverse { im } else { -im }))
}
