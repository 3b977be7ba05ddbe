//! One number for each row of a tile. They lie side by side, so that what is done once a row is vectorised too.

use std::mem::MaybeUninit;

use strida_math::Operand;
use strida_simd::{Simd, SimdBase, store};

use crate::MAX_ROWS;
use crate::float::{Float, Vector, splat};
use crate::group::{ABREAST, Group};
use crate::line::Line;

/// Memory for a statistic, on the stack.
pub(crate) type Room<T> = MaybeUninit<[T; MAX_ROWS]>;

pub(crate) struct Statistic<'a, S: Simd, T: Float> {
    simd: S,
    /// Padded to whole groups.
    numbers: &'a mut [T],
    rows: usize,
}

impl<'a, S: Simd, T: Float> Statistic<'a, S, T> {
    /// Zero for each of `rows` rows.
    #[inline(always)]
    pub(crate) fn new(simd: S, room: &'a mut Room<T>, rows: usize) -> Self {
        let (start, len) = (room.as_mut_ptr().cast::<T>(), rows.next_multiple_of(Group::<S, T>::LEN).min(MAX_ROWS));
        // SAFETY: the room holds that many numbers, which are written before they are lent.
        unsafe {
            (0..len)
                .step_by(Vector::<S, T>::LEN)
                .for_each(inlined!(|at| store(start.add(at), splat::<S, T>(simd, 0.0))));
            Statistic { simd, numbers: std::slice::from_raw_parts_mut(start, len), rows }
        }
    }

    /// For each lane of `line`, its row's number.
    #[inline(always)]
    pub(crate) fn of<const ACROSS: bool>(&self, line: Line<S, T, ACROSS>) -> Group<S, T> {
        if ACROSS {
            Group::from_fn(inlined!(|index| self.vector(line.number * ABREAST + index)))
        } else {
            Group::splat(self.simd, self.numbers[line.number])
        }
    }

    /// Takes the numbers of the line's rows from such a group.
    #[inline(always)]
    pub(crate) fn set<const ACROSS: bool>(&mut self, line: Line<S, T, ACROSS>, group: Group<S, T>) {
        if ACROSS {
            for (index, vector) in group.0.into_iter().enumerate() {
                self.set_vector(line.number * ABREAST + index, vector);
            }
        } else {
            self.numbers[line.number] = group.0[0][0];
        }
    }

    /// The numbers of the vectors that hold all the rows' numbers.
    #[inline(always)]
    pub(crate) fn vectors(&self) -> std::ops::Range<usize> {
        0..self.rows.div_ceil(Vector::<S, T>::LEN)
    }

    #[inline(always)]
    pub(crate) fn vector(&self, number: usize) -> Vector<S, T> {
        SimdBase::from_slice(self.simd, &self.numbers[number * Vector::<S, T>::LEN..][..Vector::<S, T>::LEN])
    }

    #[inline(always)]
    pub(crate) fn set_vector(&mut self, number: usize, vector: Vector<S, T>) {
        vector.store_slice(&mut self.numbers[number * Vector::<S, T>::LEN..][..Vector::<S, T>::LEN]);
    }

    /// Replaces the numbers with `f` of them.
    #[inline(always)]
    pub(crate) fn update(&mut self, f: impl Fn(Vector<S, T>) -> Vector<S, T>) {
        for number in self.vectors() {
            self.set_vector(number, f(self.vector(number)));
        }
    }

    /// Replaces the numbers with their logarithms.
    #[inline(always)]
    pub(crate) fn take_logarithms(&mut self) {
        let numbers = self.numbers[..self.rows].as_mut_ptr().cast();
        // SAFETY: there are that many numbers, and a kernel may work in place.
        unsafe { T::LOG(numbers, &Operand { ptr: numbers, repeats: false }, self.rows) }
    }

    /// Copies the numbers.
    ///
    /// # Safety
    ///
    /// There is room for them at `to`.
    #[inline(always)]
    pub(crate) unsafe fn report(&self, to: *mut u8) {
        // SAFETY: the caller vouches for the room.
        unsafe { to.cast::<T>().copy_from_nonoverlapping(self.numbers[..self.rows].as_ptr(), self.rows) }
    }
}
