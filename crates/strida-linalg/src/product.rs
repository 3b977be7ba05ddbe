//! Products that update part of a matrix, on one thread, with the kernels of `strida-gemm`.
//!
//! Panels of the left factor are packed on the stack, where they take its sign and conjugation. Each stays in the
//! first-level cache while the right factor passes over it.

use std::mem::MaybeUninit;

use strida_gemm::{Axis, Block, Gemm, Multiplier, Product, Start};
use strida_threads::{Pool, pieces};

use crate::kernel;
use crate::matrix::{clear, conjugate, padded};
use crate::scalar::Scalar;
use crate::view::{MatMut, MatRef};

/// The columns in a panel. More revisit the result less often, until they leave the first-level cache.
const DEPTH: usize = 128;
/// The size of the widest kernel's panel.
const PANEL_BYTES: usize = DEPTH * 256;

#[repr(align(64))]
struct Panel(#[expect(dead_code, reason = "used through a pointer")] [u8; PANEL_BYTES]);

/// A matrix, which is perhaps to be conjugated.
#[derive(Clone, Copy)]
pub(crate) struct Factor<'a, T> {
    matrix: MatRef<'a, T>,
    conjugate: bool,
}

impl<'a, T> From<MatRef<'a, T>> for Factor<'a, T> {
    fn from(matrix: MatRef<'a, T>) -> Self {
        Factor { matrix, conjugate: false }
    }
}

impl<T> Factor<'_, T> {
    fn transpose(self) -> Self {
        Factor { matrix: self.matrix.transpose(), ..self }
    }
}

pub(crate) fn conjugated_if<T>(conjugate: bool, matrix: MatRef<'_, T>) -> Factor<'_, T> {
    Factor { matrix, conjugate }
}

pub(crate) fn adjoint<T>(matrix: MatRef<'_, T>) -> Factor<'_, T> {
    conjugated_if(true, matrix.transpose())
}

#[derive(Clone, Copy, PartialEq)]
enum Update {
    Set,
    Subtract,
    SubtractLower,
}

/// `c = a b`, where the rows or columns of `c` are dense.
pub(crate) fn set<'a, T: Scalar>(c: MatMut<'_, T>, a: impl Into<Factor<'a, T>>, b: impl Into<Factor<'a, T>>) {
    multiply(Update::Set, c, a.into(), b.into());
}

/// `c -= a b`, where the rows or columns of `c` are dense.
pub(crate) fn subtract<'a, T: Scalar>(c: MatMut<'_, T>, a: impl Into<Factor<'a, T>>, b: impl Into<Factor<'a, T>>) {
    multiply(Update::Subtract, c, a.into(), b.into());
}

/// `c -= a b` on and below the diagonal, where the columns of `c` are dense. Elements above it may change.
pub(crate) fn subtract_lower<T: Scalar>(c: MatMut<'_, T>, a: MatRef<'_, T>, b: Factor<'_, T>) {
    multiply(Update::SubtractLower, c, a.into(), b);
}

#[inline(never)]
fn multiply<T: Scalar>(update: Update, mut c: MatMut<'_, T>, a: Factor<'_, T>, b: Factor<'_, T>) {
    if c.down() != 1 && c.across() == 1 && update != Update::SubtractLower {
        return multiply(update, c.transpose(), b.transpose(), a.transpose());
    }
    let ((m, n), k, size) = (c.shape(), a.matrix.columns(), size_of::<T>() as isize);
    assert!(c.down() == 1 && a.matrix.rows() == m && b.matrix.shape() == (k, n));
    if k == 0 && update == Update::Set {
        return clear(c);
    }
    let mut panel = MaybeUninit::<Panel>::uninit();
    if n == 1 && update == Update::Subtract && subtract_vector(c.column_mut(0), a, b, &mut panel) {
        return;
    }
    let multiplier = Multiplier::of(T::DTYPE).expect("every scalar has kernels");
    let (height, depth) = (multiplier.tile()[1], k.div_ceil(k.div_ceil(DEPTH).max(1)).max(1));
    assert!(height * DEPTH * size_of::<T>() <= PANEL_BYTES);
    // The kernels multiply the transposes, since it is rows that they need dense.
    let mut steps = [MaybeUninit::uninit(); DEPTH];
    for (step, j) in steps[..depth].iter_mut().zip(0..) {
        step.write([j * b.matrix.down() * size, j * height as isize * size]);
    }
    // SAFETY: these steps were just written.
    let steps = unsafe { steps[..depth].assume_init_ref() };
    for rows in pieces(0..m, height) {
        let mut c = c.as_mut().get(rows.clone(), ..if update == Update::SubtractLower { n.min(rows.end) } else { n });
        // The right factor is not packed, so its conjugation moves to the other two.
        if b.conjugate && update != Update::Set {
            conjugate(c.as_mut());
        }
        for inner in pieces(0..k, depth) {
            // SAFETY: the panel has room for this shape, and nothing else uses it.
            let mut packed =
                unsafe { MatMut::new(panel.as_mut_ptr().cast(), [rows.len(), inner.len()], [1, height as isize]) };
            let from = a.matrix.get(rows.clone(), inner.clone());
            kernel::pack(packed.as_mut(), from, update != Update::Set, a.conjugate != b.conjugate);
            let block = Block {
                rows: c.columns(),
                columns: rows.len(),
                steps: &steps[..inner.len()],
                a: (b.matrix.get(inner.clone(), ..).start().cast_const().cast(), b.matrix.across() * size),
                b: packed.start().cast_const().cast(),
                c: (c.start().cast(), c.across() * size),
                start: if update == Update::Set && inner.start == 0 { Start::Zero } else { Start::Held },
            };
            // SAFETY: the block lies within the three views.
            unsafe { multiplier.run(block) };
        }
        if b.conjugate {
            conjugate(c);
        }
    }
}

/// `c -= a b` for one column, which would not repay packing `a`. Says whether that could be done in `room`.
fn subtract_vector<T: Scalar>(c: &mut [T], a: Factor<'_, T>, b: Factor<'_, T>, room: &mut MaybeUninit<Panel>) -> bool {
    let (m, k) = a.matrix.shape();
    let product = Product {
        dtype: T::DTYPE,
        batch: &[],
        m: Axis { len: m, strides: [a.matrix.down()] },
        n: Axis { len: 1, strides: [0] },
        k: Axis { len: k, strides: [a.matrix.across(), b.matrix.down()] },
    };
    let (gemm, sum_bytes) = (Gemm::new(&product, 1), padded::<T>(m) * size_of::<T>());
    if (T::IS_COMPLEX && (a.conjugate || b.conjugate)) || sum_bytes + gemm.scratch_bytes() > PANEL_BYTES {
        return false;
    }
    let room = room.as_mut_ptr().cast::<u8>();
    // SAFETY: the product describes the views, and the room holds its result and then its scratch.
    let sums = unsafe {
        gemm.run(a.matrix.start().cast(), b.matrix.start().cast(), room, room.add(sum_bytes), &Pool::new(1));
        std::slice::from_raw_parts(room.cast::<T>(), m)
    };
    c.iter_mut().zip(sums).for_each(|(c, &sum)| *c -= sum);
    true
}
