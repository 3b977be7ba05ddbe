//! Reflections of three rows or columns, which chase a bulge down a Hessenberg matrix.

use std::ops::Range;

use strida_simd::{Simd, dispatch};

use super::{Turned, load, store, width};
use crate::householder::Head;
use crate::list::List;
use crate::matrix::{line_start, padded};
use crate::scalar::{Real, Scalar};
use crate::view::MatMut;

/// `I - τ v vᴴ`, where `v` is 1 at index `at`, followed by `tail`.
#[derive(Clone, Copy)]
pub(crate) struct Reflection<T> {
    at: usize,
    tau: T,
    tail: [T; 2],
}

impl<T: Scalar> Reflection<T> {
    /// The reflection whose adjoint leaves only the first element of `x`, and that element.
    #[inline(always)]
    fn new(at: usize, mut x: [T; 3]) -> (Self, T) {
        let mut unit = T::Re::of(1.0);
        if !(x[0].norm_sqr() + x[1].norm_sqr() + x[2].norm_sqr()).is_safe_square() {
            unit = (x[0].size() + x[1].size() + x[2].size()).unit_scale();
            x = [x[0].scale(unit), x[1].scale(unit), x[2].scale(unit)];
        }
        let Head { beta, tau, factor } = Head::new(x[0], x[1].norm_sqr() + x[2].norm_sqr());
        (Reflection { at, tau, tail: [x[1] * factor, x[2] * factor] }, T::real(beta / unit))
    }

    #[inline(always)]
    fn conj(self) -> Self {
        Reflection { at: self.at, tau: self.tau.conj(), tail: [self.tail[0].conj(), self.tail[1].conj()] }
    }

    /// Multiplies `rows` of the three columns from `a` on the right.
    #[inline(always)]
    unsafe fn on_right<S: Simd>(self, simd: S, a: *mut T, pitch: usize, rows: Range<usize>) {
        let [v1, v2] = self.tail;
        let factors = [-self.tau, -self.tau * v1.conj(), -self.tau * v2.conj()];
        let mut row = rows.start;
        while row < rows.end {
            // SAFETY: the caller vouches for these rows, which are whole registers.
            unsafe {
                let at = [a.add(row), a.add(pitch + row), a.add(2 * pitch + row)];
                let x = [load(simd, at[0]), load(simd, at[1]), load(simd, at[2])];
                let sum = Turned::<S, T>::new(x[2]).add_to(Turned::<S, T>::new(x[1]).add_to(x[0], v1), v2);
                let sum = Turned::<S, T>::new(sum);
                for j in 0..3 {
                    store::<S, T>(at[j], sum.add_to(x[j], factors[j]));
                }
            }
            row += width::<S, T>();
        }
    }

    /// Multiplies the three rows from `a`, in `columns`, by the adjoint on the left.
    #[inline(always)]
    unsafe fn on_left(self, a: *mut T, pitch: usize, columns: Range<usize>) {
        let Reflection { tau, tail: [v1, v2], .. } = self.conj();
        let factors = [tau, tau * self.tail[0], tau * self.tail[1]];
        for column in columns {
            // SAFETY: the caller vouches for these columns.
            let x = unsafe { &mut *a.add(column * pitch).cast::<[T; 3]>() };
            let sum = x[0] + v1 * x[1] + v2 * x[2];
            *x = [x[0] - sum * factors[0], x[1] - sum * factors[1], x[2] - sum * factors[2]];
        }
    }
}

/// Multiplies `a` on the right by each reflection, or its conjugate. Its rows are whole cache lines, and its first
/// column has the index `first`.
#[inline(never)]
pub(crate) fn reflect_columns<T: Scalar>(a: MatMut<'_, T>, first: usize, log: &[Reflection<T>], conjugate: bool) {
    let ((rows, columns), pitch, start) = (a.shape(), a.across() as usize, a.start());
    assert!(a.down() == 1 && a.across() >= 0 && rows % T::LINE == 0);
    dispatch!(simd => for &reflection in log {
        assert!(reflection.at >= first && reflection.at + 3 <= first + columns);
        let reflection = if conjugate { reflection.conj() } else { reflection };
        // SAFETY: the three columns were checked.
        unsafe { reflection.on_right(simd, start.add((reflection.at - first) * pitch), pitch, 0..rows) };
    });
}

/// Some steps of one bulge.
pub(crate) struct Chase<T> {
    /// The diagonal block that the bulge runs down. The matrix has at least one more row and column.
    pub(crate) block: Range<usize>,
    /// Where the reflections start.
    pub(crate) steps: Range<usize>,
    /// What a step at the top of the block reflects.
    pub(crate) start: [T; 3],
    /// Rows in cache lines above this one's are left for the caller.
    pub(crate) top: usize,
    /// So are columns from this one on.
    pub(crate) reach: usize,
}

impl<T: Scalar> Chase<T> {
    /// Applies each reflection to both sides of the working matrix `h`, and adds it to `log`.
    #[inline(never)]
    pub(crate) fn run(self, h: MatMut<'_, T>, log: &mut List<'_, Reflection<T>>) {
        let Chase { block, steps, start, top, reach } = self;
        let (pitch, a) = (h.across() as usize, h.start());
        assert!(h.down() == 1 && h.across() >= 0 && h.rows().is_multiple_of(T::LINE));
        assert!(block.start <= steps.start && steps.end < block.end && block.end < h.rows().min(h.columns()));
        assert!(reach <= h.columns());
        // SAFETY: a step starts at least two before the block's end, so its three rows and columns are in the matrix.
        dispatch!(simd => for at in steps { unsafe {
            let reflection = if at == block.start {
                Reflection::new(at, start).0
            } else {
                // At the last step, the third element is a zero below the block.
                let bulge = &mut *a.add((at - 1) * pitch + at).cast::<[T; 3]>();
                let (reflection, head) = Reflection::new(at, *bulge);
                *bulge = [head, T::zero(), T::zero()];
                reflection
            };
            reflection.on_left(a.add(at), pitch, at..reach);
            let rows = line_start::<T>(top)..padded::<T>(block.end.min(at + 4));
            reflection.on_right(simd, a.add(at * pitch), pitch, rows);
            log.push(reflection);
        }});
    }
}
