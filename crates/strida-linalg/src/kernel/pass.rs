//! One pass over the columns of a working matrix, which may update it and multiply it by vectors on both sides.
//!
//! Such passes are bound by the cache, so each element is loaded once for all that is done to it. They cover the rows
//! from the start of the cache line that holds row `from`. Vectors are indexed like the rows or columns of the matrix.

use strida_simd::{Simd, SimdBase, SimdFloat, dispatch};

use super::{Turned, load, splat, store, width};
use crate::matrix::line_start;
use crate::scalar::{Real, Scalar};
use crate::view::{MatMut, MatRef};

/// The columns that share each load of the vectors. More would not fit the registers.
const GROUP: usize = 4;

/// The matrix `column rowᴴ`.
#[derive(Clone, Copy)]
pub(crate) struct Outer<'a, T> {
    pub(crate) column: &'a [T],
    pub(crate) row: &'a [T],
}

/// `a -= terms`.
#[inline(always)]
pub(crate) fn subtract<T: Scalar, const N: usize>(a: MatMut<'_, T>, from: usize, terms: [Outer<'_, T>; N]) {
    // SAFETY: `a` is borrowed mutably.
    unsafe { pass::<T, N, false, false>(a.as_ref(), from, terms, (&[], &mut []), (&[], &mut [])) }
}

/// `dots = aᴴ x`.
#[inline(always)]
pub(crate) fn project<T: Scalar>(a: MatRef<'_, T>, from: usize, x: &[T], dots: &mut [T]) {
    // SAFETY: there are no terms.
    unsafe { pass::<T, 0, true, false>(a, from, [], (x, dots), (&[], &mut [])) }
}

/// `sum += a weights`.
#[inline(always)]
pub(crate) fn combine<T: Scalar>(a: MatRef<'_, T>, from: usize, weights: &[T], sum: &mut [T]) {
    // SAFETY: there are no terms.
    unsafe { pass::<T, 0, false, true>(a, from, [], (&[], &mut []), (weights, sum)) }
}

/// [`subtract`], and then [`project`].
#[inline(always)]
pub(crate) fn subtract_project<T: Scalar, const N: usize>(
    a: MatMut<'_, T>,
    from: usize,
    terms: [Outer<'_, T>; N],
    projection: (&[T], &mut [T]),
) {
    // SAFETY: `a` is borrowed mutably.
    unsafe { pass::<T, N, true, false>(a.as_ref(), from, terms, projection, (&[], &mut [])) }
}

/// [`subtract`], and then [`project`] and [`combine`].
#[inline(always)]
pub(crate) fn subtract_project_combine<T: Scalar>(
    a: MatMut<'_, T>,
    from: usize,
    terms: [Outer<'_, T>; 2],
    projection: (&[T], &mut [T]),
    combination: (&[T], &mut [T]),
) {
    // SAFETY: `a` is borrowed mutably.
    unsafe { pass::<T, 2, true, true>(a.as_ref(), from, terms, projection, combination) }
}

/// `xᴴ y`.
#[inline(always)]
pub(crate) fn dot<T: Scalar>(x: &[T], y: &[T], from: usize) -> T {
    let mut dot = [T::zero()];
    project(MatRef::of_column(x), from, y, &mut dot);
    dot[0]
}

/// `sum += by x`.
#[inline(always)]
pub(crate) fn add_scaled<T: Scalar>(sum: &mut [T], by: T, x: &[T], from: usize) {
    combine(MatRef::of_column(x), from, &[by], sum);
}

/// # Safety
///
/// If there are terms, `a` may be written.
#[inline(never)]
unsafe fn pass<T: Scalar, const N: usize, const PROJECTS: bool, const COMBINES: bool>(
    a: MatRef<'_, T>,
    from: usize,
    terms: [Outer<'_, T>; N],
    (x, dots): (&[T], &mut [T]),
    (weights, sum): (&[T], &mut [T]),
) {
    let (rows, columns) = a.shape();
    assert!(a.down() == 1 && rows % T::LINE == 0);
    assert!(terms.iter().all(|term| term.column.len() >= rows && term.row.len() >= columns));
    assert!(!PROJECTS || (x.len() >= rows && dots.len() >= columns));
    assert!(!COMBINES || (sum.len() >= rows && weights.len() >= columns));
    let pass = Pass::<T, N, PROJECTS, COMBINES> {
        a: a.start(),
        pitch: a.across(),
        rows: [line_start::<T>(from), rows],
        columns,
        terms,
        x: x.as_ptr(),
        dots: dots.as_mut_ptr(),
        weights: weights.as_ptr(),
        sum: sum.as_mut_ptr(),
    };
    // SAFETY: the lengths were checked, and the rows are whole registers.
    unsafe { pass.run() }
}

struct Pass<'a, T, const N: usize, const PROJECTS: bool, const COMBINES: bool> {
    a: *mut T,
    pitch: isize,
    rows: [usize; 2],
    columns: usize,
    terms: [Outer<'a, T>; N],
    x: *const T,
    dots: *mut T,
    weights: *const T,
    sum: *mut T,
}

impl<T: Scalar, const N: usize, const PROJECTS: bool, const COMBINES: bool> Pass<'_, T, N, PROJECTS, COMBINES> {
    #[inline(always)]
    unsafe fn run(&self) {
        // SAFETY: the groups lie within the caller's columns.
        dispatch!(simd => unsafe {
            let mut j = 0;
            while j + GROUP <= self.columns {
                self.group::<_, GROUP>(simd, j);
                j += GROUP;
            }
            while j < self.columns {
                self.group::<_, 1>(simd, j);
                j += 1;
            }
        })
    }

    #[inline(always)]
    unsafe fn group<S: Simd, const G: usize>(&self, simd: S, first: usize) {
        let Pass { a, pitch, rows: [mut row, end], terms, x, sum, .. } = *self;
        let zero = splat::<S, T>(simd, Real::of(0.0));
        let (mut factors, mut weights, mut dots) = ([[T::zero(); N]; G], [T::zero(); G], [[zero; 2]; G]);
        // SAFETY: the caller vouches for these columns, and for each vector that the pass uses.
        unsafe {
            for j in 0..G {
                for term in 0..N {
                    factors[j][term] = -terms[term].row.get_unchecked(first + j).conj();
                }
                if COMBINES {
                    weights[j] = *self.weights.add(first + j);
                }
            }
            let a = a.wrapping_offset(first as isize * pitch);
            while row < end {
                let mut columns = [Turned::<S, T>::new(zero); N];
                for term in 0..N {
                    columns[term] = Turned::new(load(simd, terms[term].column.as_ptr().add(row)));
                }
                let x = Turned::<S, T>::new(if PROJECTS { load(simd, x.add(row)) } else { zero });
                let mut sums = [if COMBINES { load(simd, sum.add(row)) } else { zero }, zero];
                for j in 0..G {
                    let at = a.offset(j as isize * pitch).add(row);
                    let mut value = load(simd, at);
                    for term in 0..N {
                        value = columns[term].add_to(value, factors[j][term]);
                    }
                    if N > 0 {
                        store::<S, T>(at, value);
                    }
                    dots[j] = [value.mul_add(x.x, dots[j][0]), value.mul_add(x.ix, dots[j][1])];
                    sums[0] = value.mul_add(splat::<S, T>(simd, weights[j].re()), sums[0]);
                    sums[1] = value.mul_add(splat::<S, T>(simd, weights[j].im()), sums[1]);
                }
                if COMBINES {
                    let total = if T::IS_COMPLEX { sums[0] + Turned::<S, T>::new(sums[1]).ix } else { sums[0] };
                    store::<S, T>(sum.add(row), total);
                }
                row += width::<S, T>();
            }
            if PROJECTS {
                for j in 0..G {
                    *self.dots.add(first + j) = T::new(dots[j][0].reduce_sum(), -dots[j][1].reduce_sum());
                }
            }
        }
    }
}
