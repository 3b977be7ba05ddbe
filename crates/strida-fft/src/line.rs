//! What the complex transforms of one dense line have in common.

use std::ops::Range;

use num_complex::Complex;
use strida_threads::SharedPtr;

use crate::Team;
use crate::points::Float;

/// A dense line, read as complex values that go on with zeros.
#[derive(Clone, Copy)]
pub(crate) struct Source<T> {
    pub(crate) at: SharedPtr<T>,
    /// The numbers in an element. With one, the imaginary parts are zero.
    pub(crate) parts: usize,
    /// How many numbers there are. They may end halfway through an element.
    pub(crate) numbers: usize,
}

impl<T: Float> Source<T> {
    pub(crate) fn complex(at: SharedPtr<Complex<T>>, len: usize) -> Self {
        Source { at: SharedPtr::new(at.get().cast()), parts: 2, numbers: 2 * len }
    }

    /// The first `len` elements where they lie, if they are all there as complex numbers.
    pub(crate) fn whole(self, len: usize) -> Option<*const Complex<T>> {
        (self.parts == 2 && self.numbers >= 2 * len).then_some(self.at.get().cast_const().cast())
    }

    /// Writes the `elements` at the same indices of `to`.
    ///
    /// # Safety
    ///
    /// The source can be read, and those elements of `to`, which is apart from it, can be written.
    pub(crate) unsafe fn expand(self, elements: Range<usize>, to: *mut Complex<T>) {
        let (start, end) = (elements.start * self.parts, elements.end * self.parts);
        let (from, given) = (self.at.get().wrapping_add(start), self.numbers.clamp(start, end) - start);
        // SAFETY: the source has `given` numbers from the first of the elements.
        unsafe {
            let to = to.add(elements.start);
            if self.parts == 2 {
                to.cast::<T>().copy_from_nonoverlapping(from, given);
            } else {
                (0..given).for_each(|index| to.add(index).write(Complex::new(*from.add(index), T::default())));
            }
            let written = given * 2 / self.parts;
            to.cast::<T>().add(written).write_bytes(0, 2 * elements.len() - written);
        }
    }
}

/// A complex transform of one dense line.
pub(crate) trait LinePlan<T>: Send + Sync {
    fn table_bytes(&self) -> usize;

    fn scratch_bytes(&self, threads: usize) -> usize;

    /// # Safety
    ///
    /// `from` can be read, and is no longer than the transform. `to` is as long, apart from it, and used by nothing
    /// else. The team has the scratch that was asked for.
    unsafe fn run(&self, from: Source<T>, to: SharedPtr<Complex<T>>, scale: T, team: Team<'_>);
}
