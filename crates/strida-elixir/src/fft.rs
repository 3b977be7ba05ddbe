//! Fourier transforms.

use rustler::Term;
use strida::fft::{self, Over, Scaling};
use strida::{Axes, DType, Tensor};

use crate::argument::{Argument, Several, choices};
use crate::call::{Call, Outcome, operations};
use crate::handle::Shared;
use crate::work::{MOVE, SEARCH, Work};

choices!(Scaling { backward: Backward, ortho: Ortho, forward: Forward, none: None });

operations! {
    fft(x: Shared, how: Transform) [how.work(&x)] => fft::fft(&x, how.over);
    ifft(x: Shared, how: Transform) [how.work(&x)] => fft::ifft(&x, how.over);
    rfft(x: Shared, how: Transform) [how.work(&x)] => fft::rfft(&x, how.over);
    irfft(x: Shared, how: Transform) [how.work(&x)] => fft::irfft(&x, how.over);
    hfft(x: Shared, how: Transform) [how.work(&x)] => fft::hfft(&x, how.over);
    ihfft(x: Shared, how: Transform) [how.work(&x)] => fft::ihfft(&x, how.over);
    fftshift(x: Shared, axes: Axes) [Work::over(&x, MOVE).times(x.rank())] => fft::fftshift(&x, axes);
    ifftshift(x: Shared, axes: Axes) [Work::over(&x, MOVE).times(x.rank())] => fft::ifftshift(&x, axes);
    fftfreq(len: usize, spacing: f64, dtype: DType) [Work::filling(&[len], 4 * MOVE)] => fft::fftfreq(len, spacing, dtype);
    rfftfreq(len: usize, spacing: f64, dtype: DType) [Work::filling(&[len], 4 * MOVE)] => fft::rfftfreq(len, spacing, dtype);
}

/// Three arguments: the axes or `nil` for all, their lengths or `nil`, and the scaling.
struct Transform {
    over: Over,
    /// The product of the lengths that were given, by which the operand grows at most.
    growth: usize,
}

impl Transform {
    /// The first transform of a length also computes its tables.
    fn work(&self, x: &Tensor) -> Work {
        Work::over(x, 2 * SEARCH).times(self.growth)
    }
}

impl<'a> Argument<'a> for Transform {
    fn read(term: Term<'a>, call: &mut Call<'a>) -> Outcome<'a, Self> {
        let mut over = Option::<Several<isize>>::read(term, call)?.map_or(fft::over(..), |axes| fft::over(&*axes));
        let mut growth = 1;
        if let Some(lengths) = call.argument::<Option<Several<Option<usize>>>>()? {
            growth = lengths.iter().flatten().copied().fold(1, usize::saturating_mul);
            over = over.lengths(lengths.iter().copied());
        }
        Ok(Transform { over: over.scaling(call.argument()?), growth })
    }
}
