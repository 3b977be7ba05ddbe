//! Reductions to bidiagonal, tridiagonal and Hessenberg form, by reflectors on both sides.
//!
//! Each step makes one pass over the matrix. It applies the two outer products that the last step left pending, and
//! finds the products with its own reflector. Threads keep to nearly the same columns from step to step, and so to
//! their caches.

mod bidiagonal;
mod hessenberg;
mod tridiagonal;

pub(crate) use self::bidiagonal::Bidiagonal;
pub(crate) use self::hessenberg::Hessenberg;
pub(crate) use self::tridiagonal::Tridiagonal;
use crate::arena::Arena;
use crate::kernel::{self, Outer};
use crate::matrix::{line_start, slabs};
use crate::scalar::Scalar;
use crate::view::MatMut;

/// The time that a pass spends on an element, in multiply-adds.
const PASS_WORK: usize = 8;

/// A real matrix with one diagonal beside its main one, or two that are equal.
pub(crate) struct Band<'a> {
    pub(crate) diagonal: &'a mut [f64],
    pub(crate) beside: &'a mut [f64],
}

impl<'a> Band<'a> {
    fn new(arena: &mut Arena<'a>, n: usize) -> Self {
        Band { diagonal: arena.filled(n, 0.0), beside: arena.filled(n.saturating_sub(1), 0.0) }
    }

    fn as_mut(&mut self) -> Band<'_> {
        Band { diagonal: self.diagonal, beside: self.beside }
    }
}

/// The parts of `terms` that apply to the columns from `first` on.
#[inline(always)]
fn from_column<T>(terms: [Outer<'_, T>; 2], first: usize) -> [Outer<'_, T>; 2] {
    let [one, other] = terms;
    [Outer { row: &one.row[first..], ..one }, Outer { row: &other.row[first..], ..other }]
}

/// A product of the matrix with a vector, in one part for each slab of columns.
struct Partials<'a, T>(MatMut<'a, T>);

impl<'a, T: Scalar> Partials<'a, T> {
    fn new(arena: &mut Arena<'a>, rows: usize, threads: usize) -> Self {
        Partials(arena.matrix(rows, threads))
    }

    /// The parts. Each must be cleared by the thread that takes it.
    fn parts(&mut self) -> impl Iterator<Item = &mut [T]> {
        slabs(self.0.as_mut(), 1).map(|(_, part)| part.into_column(0))
    }

    /// Sets `total` to `factor` times the sum of the first `count` parts, from the line of row `from`.
    fn add_up(&self, count: usize, factor: T, from: usize, total: &mut [T]) {
        total[line_start::<T>(from)..].fill(T::zero());
        (0..count).for_each(|part| kernel::add_scaled(total, factor, self.0.as_ref().column(part), from));
    }
}
