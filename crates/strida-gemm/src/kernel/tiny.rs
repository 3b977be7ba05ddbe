//! Products in which `b` has at most four rows and columns, so that it fits in registers and every loop unrolls.

use strida_simd::dispatch;

use super::lanes::Lane;
use crate::layout::Matrix;

/// The most rows or columns that `b` has.
pub(crate) const TINY: usize = 4;

/// `count` products, each with `rows` rows. The size of `b` is part of the kernel.
#[derive(Clone, Copy)]
pub(crate) struct Stack {
    pub(crate) count: usize,
    pub(crate) rows: usize,
    pub(crate) a: Matrix,
    pub(crate) b: Matrix,
    /// Bytes from one `a` to the next, and from one `b` to the next.
    pub(crate) steps: [isize; 2],
    /// The results, dense.
    pub(crate) c: *mut u8,
    /// Whether to add to `c`, instead of replacing it.
    pub(crate) add: bool,
}

/// The kernels for each depth and width, from 1.
pub(crate) type StackKernels = [[unsafe fn(&Stack); TINY]; TINY];

pub(crate) const fn stack_kernels<T: Lane>() -> StackKernels {
    const fn widths<T: Lane, const K: usize>() -> [unsafe fn(&Stack); TINY] {
        [stack::<T, K, 1>, stack::<T, K, 2>, stack::<T, K, 3>, stack::<T, K, 4>]
    }
    [widths::<T, 1>(), widths::<T, 2>(), widths::<T, 3>(), widths::<T, 4>()]
}

unsafe fn stack<T: Lane, const K: usize, const N: usize>(stack: &Stack) {
    // SAFETY: the caller vouches for the matrices.
    dispatch!(_simd => unsafe {
        let (Stack { a, b, .. }, size) = (*stack, size_of::<T>());
        let (dense_a, dense_b) = (Matrix { across: size as isize, ..a }, Matrix::dense(b.start, N, size));
        // The same call, but with strides that the compiler knows, so that it loads whole rows.
        if (a, b) == (dense_a, dense_b) && !stack.add {
            products::<T, K, N>(&Stack { add: false, ..*stack }, dense_a, dense_b);
        } else {
            products::<T, K, N>(stack, a, b);
        }
    })
}

#[inline(always)]
unsafe fn products<T: Lane, const K: usize, const N: usize>(stack: &Stack, mut a: Matrix, mut b: Matrix) {
    let Stack { count, rows, steps, c, add, .. } = *stack;
    let mut c = c.cast::<[T; N]>();
    // SAFETY: the caller vouches for the matrices.
    unsafe {
        for _ in 0..count {
            let mut factors = [[T::default(); N]; K];
            for k in 0..K {
                for n in 0..N {
                    factors[k][n] = *b.at(k, n);
                }
            }
            for row in 0..rows {
                let mut sums = if add { *c } else { [T::default(); N] };
                for k in 0..K {
                    let element = *a.at::<T>(row, k);
                    for n in 0..N {
                        sums[n] = sums[n].plus(element.times(factors[k][n]));
                    }
                }
                c.write(sums);
                c = c.add(1);
            }
            (a, b) = (a.shifted(steps[0]), b.shifted(steps[1]));
        }
    }
}
