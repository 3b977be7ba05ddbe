//! Working matrices, and copies into and out of them.
//!
//! A working matrix has dense columns, padded with zeros to whole cache lines. Kernels always cover whole lines: a
//! vector that starts in the middle of one has zeros before it, so nothing needs a mask or a scalar tail.

use num_traits::{Float, One};
use strida_kernels::copy_matrix;

use crate::Refusal;
use crate::kernel;
use crate::scalar::{Real, Scalar};
use crate::team::Team;
use crate::view::{MatMut, MatRef};

/// The columns that are copied at once. More have less overhead; fewer keep a transposition in the cache.
const COPY_WIDTH: usize = 32;
/// Short columns are stored this many elements at once instead.
const COPY_ELEMENTS: usize = 4096;
/// The time to copy an element, in multiply-adds.
pub(crate) const COPY_WORK: usize = 16;

/// `len`, rounded up to whole cache lines.
#[inline(always)]
pub(crate) fn padded<T: Scalar>(len: usize) -> usize {
    len.next_multiple_of(T::LINE)
}

/// The first row in the cache line of `row`.
#[inline(always)]
pub(crate) fn line_start<T: Scalar>(row: usize) -> usize {
    row - row % T::LINE
}

/// Cuts `a` into slabs of columns, each with the index of its first. `end` says where a slab with that index ends.
pub(crate) fn cut<T>(
    a: MatMut<'_, T>,
    mut end: impl FnMut(usize) -> usize,
) -> impl Iterator<Item = (usize, MatMut<'_, T>)> {
    let (mut rest, mut first) = (Some(a), 0);
    std::iter::from_fn(move || {
        let whole = rest.take().filter(|rest| rest.columns() > 0)?;
        let width = (end(first) - first).min(whole.columns());
        let (slab, after) = whole.split_at_column(width);
        rest = Some(after);
        first += width;
        Some((first - width, slab))
    })
}

/// Cuts `a` into slabs of `width` columns, each with the index of its first.
pub(crate) fn slabs<T>(a: MatMut<'_, T>, width: usize) -> impl Iterator<Item = (usize, MatMut<'_, T>)> {
    cut(a, move |first| first + width)
}

/// Copies between any strides.
#[inline(never)]
pub(crate) fn copy<T>(to: MatMut<'_, T>, from: MatRef<'_, T>) {
    assert!(to.shape() == from.shape());
    let (from_strides, to_strides) = ([from.down(), from.across()], [to.down(), to.across()]);
    if to.rows() > 0 && to.columns() > 0 {
        let (shape, from, to) = (to.shape().into(), from.start().cast_const().cast(), to.start().cast());
        // SAFETY: each view lies in one allocation, and a mutable one overlaps no other.
        unsafe { copy_matrix(size_of::<T>(), from, from_strides, to, to_strides, shape) };
    }
}

/// Copies `from` into the first rows of `to`, whose columns are dense, and clears the rest.
#[inline(never)]
pub(crate) fn load<T: Scalar>(to: MatMut<'_, T>, from: MatRef<'_, T>, team: Team<'_>) {
    let rows = from.rows();
    team.for_work::<T>(rows * to.columns() * COPY_WORK).each(slabs(to, COPY_WIDTH), |(first, slab)| {
        let from = from.slab(first, slab.columns());
        let (top, padding) = slab.split_at_row(rows);
        copy(top, from);
        clear(padding);
    });
}

/// The same, for the lower triangle of a Hermitian matrix. The upper one is cleared, and the diagonal made real.
#[inline(never)]
pub(crate) fn load_lower<T: Scalar>(to: MatMut<'_, T>, from: MatRef<'_, T>, team: Team<'_>) {
    team.for_work::<T>(to.rows() * to.columns() * COPY_WORK).each(slabs(to, COPY_WIDTH), |(first, mut slab)| {
        let width = slab.columns();
        load(slab.as_mut().get(first.., ..), from.get(first.., first..first + width), team.alone());
        for j in 0..width {
            let column = slab.column_mut(j);
            column[..first + j].fill(T::zero());
            column[first + j] = T::real(column[first + j].re());
        }
    });
}

/// Fills `to` from the top left corner of `from`.
#[inline(never)]
pub(crate) fn store<T: Scalar>(to: MatMut<'_, T>, from: MatRef<'_, T>, team: Team<'_>) {
    let from = from.get(..to.rows(), ..to.columns());
    let (to, from) = if to.down() > to.across() { (to.transpose(), from.transpose()) } else { (to, from) };
    let width = COPY_WIDTH.max(COPY_ELEMENTS / to.rows().max(1));
    team.for_work::<T>(to.rows() * to.columns() * COPY_WORK).each(slabs(to, width), |(first, slab)| {
        let from = from.slab(first, slab.columns());
        copy(slab, from);
    });
}

/// Fills dense columns with zeros.
#[inline(never)]
pub(crate) fn clear<T: Scalar>(mut a: MatMut<'_, T>) {
    if a.rows() > 0 {
        (0..a.columns()).for_each(|j| a.column_mut(j).fill(T::zero()));
    }
}

/// Fills dense columns with those of the identity, from its column `first` on.
#[inline(never)]
pub(crate) fn set_identity<T: Scalar>(mut a: MatMut<'_, T>, first: usize) {
    clear(a.as_mut());
    (0..a.columns()).for_each(|j| a[(first + j, j)] = T::one());
}

/// Conjugates dense columns.
#[inline(never)]
pub(crate) fn conjugate<T: Scalar>(mut a: MatMut<'_, T>) {
    if T::IS_COMPLEX {
        (0..a.columns()).for_each(|j| a.column_mut(j).iter_mut().for_each(|x| *x = x.conj()));
    }
}

/// Multiplies dense columns by `factor`.
#[inline(never)]
pub(crate) fn rescale<T: Scalar>(mut a: MatMut<'_, T>, factor: T::Re) {
    (0..a.columns()).for_each(|j| kernel::scale_parts(a.column_mut(j), factor));
}

/// The largest part of any element of dense columns, which must all be finite.
#[inline(never)]
pub(crate) fn largest<T: Scalar>(a: MatRef<'_, T>) -> Result<T::Re, Refusal> {
    let ranks = (0..a.columns()).map(|j| kernel::largest_part(a.column(j)).rank());
    Some(T::Re::of_rank(ranks.max().unwrap_or_default()))
        .filter(|largest| largest.is_finite())
        .ok_or(Refusal::NotFinite)
}

/// Scales `a` by a power of two, if products of a few elements could otherwise overflow or underflow. Gives the factor
/// that undoes it.
#[inline(never)]
pub(crate) fn normalize<T: Scalar>(a: MatMut<'_, T>) -> Result<T::Re, Refusal> {
    let (largest, least) = (largest(a.as_ref())?, T::Re::min_positive_value().sqrt().sqrt().sqrt());
    if (least..least.recip()).contains(&largest) {
        return Ok(T::Re::one());
    }
    rescale(a, largest.unit_scale());
    Ok(largest.unit_scale().recip())
}
