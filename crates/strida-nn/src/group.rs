//! A few vectors that take each step together, so that each fills the gaps in the others' chains of operations.

use std::ops::{Add, Mul, Sub};

use strida_simd::{Simd, SimdBase, SimdFloat, load, store};

use crate::float::{Float, Vector};

/// Vectors in a group. More hide more latency, until they need too many registers and overhang short rows by too much.
pub(crate) const ABREAST: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Group<S: Simd, T: Float>(pub(crate) [Vector<S, T>; ABREAST]);

impl<S: Simd, T: Float> Group<S, T> {
    /// The numbers in a group.
    pub(crate) const LEN: usize = ABREAST * Vector::<S, T>::LEN;

    #[inline(always)]
    pub(crate) fn from_fn(f: impl Fn(usize) -> Vector<S, T>) -> Self {
        Group([f(0), f(1), f(2), f(3)])
    }

    #[inline(always)]
    pub(crate) fn splat(simd: S, number: T) -> Self {
        Group([SimdBase::splat(simd, number); ABREAST])
    }

    /// Where each vector starts, in a group that is dense from `start`.
    #[inline(always)]
    pub(crate) fn offsets(start: usize) -> [usize; ABREAST] {
        let lanes = Vector::<S, T>::LEN;
        [start, start + lanes, start + 2 * lanes, start + 3 * lanes]
    }

    /// # Safety
    ///
    /// A vector can be read at each offset.
    #[inline(always)]
    pub(crate) unsafe fn load(simd: S, from: *const T, offsets: [usize; ABREAST]) -> Self {
        // SAFETY: the caller vouches for the vectors.
        Self::from_fn(inlined!(|index| unsafe { load(simd, from.add(offsets[index])) }))
    }

    /// # Safety
    ///
    /// A vector can be written at each offset.
    #[inline(always)]
    pub(crate) unsafe fn store(self, to: *mut T, offsets: [usize; ABREAST]) {
        for (vector, offset) in self.0.into_iter().zip(offsets) {
            // SAFETY: the caller vouches for the vectors.
            unsafe { store(to.add(offset), vector) };
        }
    }

    #[inline(always)]
    pub(crate) fn map(self, f: impl Fn(Vector<S, T>) -> Vector<S, T>) -> Self {
        Self::from_fn(inlined!(|index| f(self.0[index])))
    }

    #[inline(always)]
    pub(crate) fn zip(self, other: Self, f: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T>) -> Self {
        Self::from_fn(inlined!(|index| f(self.0[index], other.0[index])))
    }

    /// Combines the vectors as a tree.
    #[inline(always)]
    pub(crate) fn reduce(self, f: impl Fn(Vector<S, T>, Vector<S, T>) -> Vector<S, T>) -> Vector<S, T> {
        let [a, b, c, d] = self.0;
        f(f(a, b), f(c, d))
    }

    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::from_fn(inlined!(|index| self.0[index].mul_add(factor.0[index], term.0[index])))
    }
}

macro_rules! operators {
    ($($Trait:ident $name:ident),*) => {$(
        impl<S: Simd, T: Float> $Trait for Group<S, T> {
            type Output = Self;

            #[inline(always)]
            fn $name(self, other: Self) -> Self {
                self.zip(other, inlined!(|a, b| a.$name(b)))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul);
