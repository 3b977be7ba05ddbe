//! Short lines with small factors, by rustfft.
//!
//! Its tables are allocated without a way to refuse, so it only gets lengths whose tables are small. Its planner keeps
//! all that it has ever planned, so each plan has a planner of its own.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;

use num_complex::Complex;
use rustfft::{Fft, FftDirection, FftPlanner, FftPlannerScalar};
use strida_simd::{Isa, dispatch};
use strida_threads::SharedPtr;

use crate::Team;
use crate::line::{LinePlan, Source};
use crate::points::Float;
use crate::team::room;

/// A bound on rustfft's table entries for each point: each level of radices has at most half as many as the one above.
const ENTRIES_PER_POINT: usize = 2;

pub(crate) struct Library<T> {
    fft: Arc<dyn Fft<T>>,
    len: usize,
    scratch_len: usize,
}

impl<T: Float> Library<T> {
    pub(crate) fn new(len: usize, inverse: bool) -> Self {
        let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
        let fft = match matches!(Isa::current(), Isa::Portable(_)) {
            true => FftPlannerScalar::new().plan_fft(len, direction),
            false => FftPlanner::new().plan_fft(len, direction),
        };
        Library { len, scratch_len: fft.get_immutable_scratch_len(), fft }
    }
}

impl<T: Float> LinePlan<T> for Library<T> {
    fn table_bytes(&self) -> usize {
        ENTRIES_PER_POINT * self.len * size_of::<Complex<T>>()
    }

    fn scratch_bytes(&self, _: usize) -> usize {
        room::<Complex<T>>(self.len) + room::<Complex<T>>(self.scratch_len)
    }

    unsafe fn run(&self, from: Source<T>, to: SharedPtr<Complex<T>>, scale: T, mut team: Team<'_>) {
        let (copy, scratch) = (team.take::<Complex<T>>(self.len).get(), team.take(self.scratch_len).get());
        // SAFETY: the three slices are apart, and rustfft writes its output and scratch before it reads them.
        unsafe {
            let input = from.whole(self.len).unwrap_or_else(|| {
                from.expand(0..self.len, copy);
                copy
            });
            let (output, scratch) =
                (from_raw_parts_mut(to.get(), self.len), from_raw_parts_mut(scratch, self.scratch_len));
            self.fft.process_immutable_with_scratch(from_raw_parts(input, self.len), output, scratch);
            if scale != T::nearest(1.0) {
                dispatch!(_simd => for value in output {
                    *value = value.scale(scale);
                });
            }
        }
    }
}
