//! One dense line at a time: the choice of a complex transform, and the real forms on top of it.

use std::ops::Range;

use num_complex::Complex;
use strida_simd::dispatch;
use strida_threads::SharedPtr;

use crate::chirp::LineChirp;
use crate::folded::Folded;
use crate::halves::LineMixer;
use crate::library::Library;
use crate::line::{LinePlan, Source};
use crate::points::Float;
use crate::radix::{is_smooth, radices};
use crate::table::Refused;
use crate::team::room;
use crate::{Form, Lines, Plan, Team, Transform};

/// The shortest line that is folded although rustfft could take it. A shorter one fills too few tiles to gain.
const FOLD_FROM: usize = 4096;
/// The largest radix that rustfft is given. Past it come Rader's algorithm and twice the error.
const LIBRARY_RADIX: usize = 11;
/// The largest radix that is cheaper than a convolution even if it fills few lanes.
const CHEAP_RADIX: usize = 31;
/// The lanes that a larger one must fill.
const ENOUGH_LANES: usize = 8;

pub(crate) struct Along<T> {
    transform: Transform,
    complex: Box<dyn LinePlan<T>>,
    /// For a transform that is halved.
    mixer: Option<LineMixer<T>>,
}

impl<T: Float> Along<T> {
    pub(crate) fn new(transform: Transform) -> Result<Self, Refused> {
        let (len, inverse) = (transform.complex_len(), transform.inverse);
        let complex: Box<dyn LinePlan<T>> = match is_smooth(len).then(|| radices(len).max().unwrap_or(1)) {
            Some(..=LIBRARY_RADIX) if len < FOLD_FROM => Box::new(Library::new(len, inverse)),
            Some(radix) if radix <= CHEAP_RADIX || len / radix >= ENOUGH_LANES => Box::new(Folded::new(len, inverse)?),
            _ => Box::new(LineChirp::new(len, inverse)?),
        };
        Ok(Along { transform, complex, mixer: transform.is_halved().then(|| LineMixer::new(transform)).transpose()? })
    }

    /// `from` is real values, and `to` takes half of their spectrum.
    unsafe fn real_to_half(&self, from: Source<T>, to: SharedPtr<Complex<T>>, scale: T, mut team: Team<'_>) {
        let (len, half) = (self.transform.len, self.transform.len / 2);
        // SAFETY: the output has `half + 1` bins, and the threads of a sweep have bins of their own.
        unsafe {
            if let Some(mixer) = &self.mixer {
                self.complex.run(Source { parts: 2, ..from }, to, T::nearest(1.0), team);
                *to.get().add(half) = *to.get();
                team.sweep(half / 2 + 1, |bins| mixer.run(to.get(), to.get(), bins, scale * T::nearest(0.5)));
                (*to.get().add(half)).im = T::default();
            } else {
                let whole = team.take(len);
                self.complex.run(from, whole, scale, team);
                team.sweep(half + 1, |bins| Source::complex(whole, len).expand(bins, to.get()));
            }
            (*to.get()).im = T::default();
        }
    }

    /// `from` is the start of a Hermitian sequence. The bins that are their own opposites count as real.
    unsafe fn half_to_real(&self, from: Source<T>, to: SharedPtr<T>, scale: T, mut team: Team<'_>) {
        let (len, half) = (self.transform.len, self.transform.len / 2);
        // SAFETY: the output has `len` numbers, and the threads of a sweep have elements of their own.
        unsafe {
            if let Some(mixer) = &self.mixer {
                let pairs = team.take::<Complex<T>>(half + 1);
                let input = SharedPtr::new(from.whole(half + 1).unwrap_or_else(|| {
                    team.sweep(half + 1, |bins| from.expand(bins, pairs.get()));
                    pairs.get()
                }));
                let (first, last) = ((*input.get()).re, (*input.get().add(half)).re);
                team.sweep(half / 2 + 1, |bins| mixer.run(input.get(), pairs.get(), bins, scale));
                *pairs.get() = Complex::new(first + last, first - last) * scale;
                self.complex.run(Source::complex(pairs, half), SharedPtr::new(to.get().cast()), T::nearest(1.0), team);
            } else {
                let (whole, result) = (team.take::<Complex<T>>(len), team.take::<Complex<T>>(len));
                team.sweep(half + 1, |bins| {
                    from.expand(bins.clone(), whole.get());
                    mirror(whole.get(), len, bins);
                });
                (*whole.get()).im = T::default();
                self.complex.run(Source::complex(whole, len), result, scale, team);
                team.sweep(len, |elements| {
                    let (result, to) = (result.get(), to.get());
                    elements.for_each(|index| *to.add(index) = (*result.add(index)).re);
                });
            }
        }
    }
}

/// Writes the conjugates of `bins`, which are below the middle of a valid `line` of `len`, to their opposites.
unsafe fn mirror<T: Float>(line: *mut Complex<T>, len: usize, bins: Range<usize>) {
    dispatch!(_simd => for bin in bins.start.max(1)..bins.end {
        // SAFETY: the opposite of any bin but the first is within the line.
        unsafe { *line.add(len - bin) = (*line.add(bin)).conj() };
    });
}

impl<T: Float> Plan for Along<T> {
    fn table_bytes(&self) -> usize {
        self.complex.table_bytes() + self.mixer.as_ref().map_or(0, LineMixer::table_bytes)
    }

    fn scratch_bytes(&self, threads: usize) -> usize {
        let len = self.transform.len;
        let own = match (self.transform.form, self.transform.is_halved()) {
            (Form::RealToHalf, false) => room::<Complex<T>>(len),
            (Form::HalfToReal, false) => 2 * room::<Complex<T>>(len),
            (Form::HalfToReal, true) => room::<Complex<T>>(len / 2 + 1),
            _ => 0,
        };
        own + self.complex.scratch_bytes(threads)
    }

    unsafe fn run(&self, from: Lines, to: Lines, count: usize, scale: f64, team: Team<'_>) {
        let (form, scale) = (self.transform.form, T::nearest(scale));
        let [parts, to_parts] = form.parts();
        for line in 0..count as isize {
            let start =
                |lines: Lines, parts: usize| lines.at.cast::<T>().wrapping_offset(line * lines.pitch * parts as isize);
            let source = Source { at: SharedPtr::new(start(from, parts)), parts, numbers: from.len * parts };
            let to = start(to, to_parts);
            // SAFETY: the caller vouches for the lines, which are dense.
            unsafe {
                match form {
                    Form::RealToWhole if self.mixer.is_some() => {
                        let (to, len) = (SharedPtr::new(to.cast()), self.transform.len);
                        self.real_to_half(source, to, scale, team);
                        team.sweep(len / 2, |bins| mirror(to.get(), len, bins));
                    }
                    Form::Complex | Form::RealToWhole => {
                        self.complex.run(source, SharedPtr::new(to.cast()), scale, team)
                    }
                    Form::RealToHalf => self.real_to_half(source, SharedPtr::new(to.cast()), scale, team),
                    Form::HalfToReal => self.half_to_real(source, SharedPtr::new(to), scale, team),
                }
            }
        }
    }
}
