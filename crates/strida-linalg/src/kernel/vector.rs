//! Loops over one or two vectors. Most are plain enough for the compiler to vectorise.

use bytemuck::{cast_slice, cast_slice_mut};
use strida_simd::{Simd, SimdBase, dispatch};

use super::{Turned, load, splat, store, width};
use crate::matrix::copy;
use crate::scalar::{Real, Scalar};
use crate::view::{MatMut, MatRef};

/// `x *= by`, where `x` is whole cache lines.
#[inline(never)]
pub(crate) fn scale<T: Scalar>(x: &mut [T], by: T) {
    #[inline(always)]
    fn run<S: Simd, T: Scalar>(simd: S, x: &mut [T], by: T) {
        for lanes in x.chunks_exact_mut(width::<S, T>()) {
            // SAFETY: the chunk is a register's worth.
            unsafe { store::<S, T>(lanes.as_mut_ptr(), Turned::<S, T>::new(load(simd, lanes.as_ptr())).times(by)) };
        }
    }
    debug_assert!(x.len().is_multiple_of(T::LINE));
    dispatch!(simd => run(simd, x, by));
}

/// `x *= by`, for a real factor and any length.
#[inline(never)]
pub(crate) fn scale_parts<T: Scalar>(x: &mut [T], by: T::Re) {
    cast_slice_mut::<T, T::Re>(x).iter_mut().for_each(|part| *part *= by);
}

/// `x /= by`.
#[inline(never)]
pub(crate) fn divide<T: Scalar>(x: &mut [T], by: T) {
    dispatch!(_simd => for x in x {
        *x = x.over(by);
    });
}

/// The largest magnitude of any part of an element, or NaN if there is one.
#[inline(always)]
pub(crate) fn largest_part<T: Scalar>(x: &[T]) -> T::Re {
    Real::of_rank(top_rank(cast_slice::<T, T::Re>(x)))
}

/// The index of the first element of the largest size, counting NaN as largest of all.
pub(crate) fn pivot<T: Scalar>(x: &[T]) -> usize {
    let top = top_rank(x);
    x.iter().position(|x| x.size().rank() == top).unwrap_or(0)
}

#[inline(never)]
fn top_rank<T: Scalar>(x: &[T]) -> <T::Re as Real>::Rank {
    dispatch!(_simd => {
        let mut top = Default::default();
        for x in x {
            top = x.size().rank().max(top);
        }
        top
    })
}

/// Replaces `x` and `y` with `c x + s y` and `c y - s x`.
#[inline(never)]
pub(crate) fn rotate<R: Real>(x: &mut [R], y: &mut [R], c: R, s: R) {
    x.iter_mut().zip(y).for_each(|(x, y)| (*x, *y) = (c * *x + s * *y, c * *y - s * *x));
}

/// Copies `from` to dense columns, perhaps negated or conjugated.
#[inline(never)]
pub(crate) fn pack<T: Scalar>(mut to: MatMut<'_, T>, from: MatRef<'_, T>, negate: bool, conjugate: bool) {
    #[inline(always)]
    unsafe fn run<S: Simd, T: Scalar>(simd: S, to: MatMut<'_, T>, from: (*const T, isize), signs: [T::Re; 2]) {
        let lanes = splat::<S, T>(simd, signs[0]).zip_low(splat::<S, T>(simd, signs[usize::from(T::IS_COMPLEX)]));
        let whole = to.rows() - to.rows() % width::<S, T>();
        for j in 0..to.columns() as isize {
            // SAFETY: the caller vouches for a source of the same shape, with dense columns.
            unsafe {
                let (rows, to, from) = (to.rows(), to.start().offset(j * to.across()), from.0.offset(j * from.1));
                for row in (0..whole).step_by(width::<S, T>()) {
                    store::<S, T>(to.add(row), load(simd, from.add(row)) * lanes);
                }
                for row in whole..rows {
                    // Volatile, or the compiler vectorises these few elements at great length.
                    to.add(row).write(with_signs(from.add(row).read_volatile(), signs));
                }
            }
        }
    }
    assert!(to.down() == 1 && to.shape() == from.shape());
    let signs = [negate, negate != conjugate].map(|is_negative| Real::of(if is_negative { -1.0 } else { 1.0 }));
    let mut source = (from.start().cast_const(), from.across());
    if from.down() != 1 {
        // An element this large is a small register, so there is nothing to gain from shuffles.
        if size_of::<T>() == 16 {
            for j in 0..to.columns() {
                to.column_mut(j).iter_mut().enumerate().for_each(|(i, to)| *to = with_signs(from[(i, j)], signs));
            }
            return;
        }
        copy(to.as_mut(), from);
        if !(negate || (conjugate && T::IS_COMPLEX)) {
            return;
        }
        source = (to.start(), to.across());
    }
    // SAFETY: the source is `from`, or `to` itself.
    dispatch!(simd => unsafe { run(simd, to, source, signs) });
}

#[inline(always)]
fn with_signs<T: Scalar>(x: T, signs: [T::Re; 2]) -> T {
    T::new(x.re() * signs[0], x.im() * signs[1])
}
