//! Comparisons with expected values, and checks of factors by naive products.

use std::fmt::Debug;

use strida::prelude::*;
use strida::{Element, ErrorKind, Result, c128};

/// The error allowed in double precision, relative to the larger of the expected value and one.
const TOLERANCE: f64 = 1e-13;

/// Checks the dtype, the shape and the elements in row-major order.
#[track_caller]
pub(crate) fn exact<T: Element + PartialEq + Debug>(x: Result<Tensor>, shape: &[usize], expected: &[T]) {
    let x = x.unwrap();
    assert_eq!((x.shape(), &x.to_vec::<T>().unwrap()[..]), (shape, expected));
}

/// Like [`exact`], for `f64` or `c128` that may have been rounded.
#[track_caller]
pub(crate) fn near<T: Element + Into<c128>>(x: Result<Tensor>, shape: &[usize], expected: &[T]) {
    let x = x.unwrap();
    assert_eq!(x.shape(), shape);
    close(&x.to_vec::<T>().unwrap(), expected);
}

#[track_caller]
fn close<T: Copy + Into<c128>>(got: &[T], expected: &[T]) {
    let [got, expected] = [got, expected].map(|values| values.iter().map(|&x| x.into()).collect::<Vec<c128>>());
    let agree = |(x, y): (&c128, &c128)| (x - y).norm() <= TOLERANCE * y.norm().max(1.0);
    assert!(got.len() == expected.len() && got.iter().zip(&expected).all(agree), "{got:?} is not {expected:?}");
}

#[track_caller]
pub(crate) fn refused<T>(outcome: Result<T>, kind: ErrorKind) {
    let error = outcome.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
}

pub(crate) const fn c(re: f64, im: f64) -> c128 {
    c128::new(re, im)
}

/// A matrix that owes nothing to Strida's arithmetic.
pub(crate) struct Matrix(Vec<Vec<c128>>);

impl Matrix {
    pub(crate) fn of(x: &Tensor) -> Matrix {
        let [_, columns] = x.dims().unwrap();
        Matrix(x.cast(DType::C128).to_vec().unwrap().chunks(columns).map(<[_]>::to_vec).collect())
    }

    fn from_fn([rows, columns]: [usize; 2], element: impl Fn(usize, usize) -> c128) -> Matrix {
        Matrix((0..rows).map(|i| (0..columns).map(|j| element(i, j)).collect()).collect())
    }

    /// Zeros of `size`, with `values` down the diagonal.
    fn diagonal(size: [usize; 2], values: &Tensor) -> Matrix {
        let values = values.cast(DType::C128).to_vec().unwrap();
        Matrix::from_fn(size, |i, j| if i == j { values[i] } else { c(0.0, 0.0) })
    }

    fn size(&self) -> [usize; 2] {
        [self.0.len(), self.0[0].len()]
    }

    pub(crate) fn transposed(&self) -> Matrix {
        Matrix::from_fn([self.size()[1], self.size()[0]], |i, j| self.0[j][i])
    }

    fn adjoint(&self) -> Matrix {
        Matrix::from_fn([self.size()[1], self.size()[0]], |i, j| self.0[j][i].conj())
    }

    /// Only one triangle, with or without ones for its diagonal.
    pub(crate) fn triangle(&self, lower: bool, unit: bool) -> Matrix {
        Matrix::from_fn(self.size(), |i, j| match i == j {
            true if unit => c(1.0, 0.0),
            false if lower != (i > j) => c(0.0, 0.0),
            _ => self.0[i][j],
        })
    }

    pub(crate) fn times(&self, other: &Matrix) -> Matrix {
        let ([rows, depth], [other_depth, columns]) = (self.size(), other.size());
        assert_eq!(depth, other_depth);
        Matrix::from_fn([rows, columns], |i, j| (0..depth).map(|k| self.0[i][k] * other.0[k][j]).sum())
    }

    #[track_caller]
    pub(crate) fn assert_is(&self, other: &Matrix) {
        assert_eq!(self.size(), other.size());
        close(&self.0.concat(), &other.0.concat());
    }

    #[track_caller]
    pub(crate) fn assert_orthonormal_columns(&self) {
        let identity = Matrix::from_fn([self.size()[1]; 2], |i, j| c(f64::from(i == j), 0.0));
        self.adjoint().times(self).assert_is(&identity);
    }
}

#[track_caller]
pub(crate) fn is_qr(a: &Tensor, q: &Tensor, r: &Tensor) {
    let [a, q, r] = [a, q, r].map(Matrix::of);
    q.assert_orthonormal_columns();
    r.assert_is(&r.triangle(false, false));
    q.times(&r).assert_is(&a);
}

#[track_caller]
pub(crate) fn is_svd(a: &Tensor, u: &Tensor, s: &Tensor, vh: &Tensor) {
    let [a, u, vh] = [a, u, vh].map(Matrix::of);
    u.assert_orthonormal_columns();
    vh.adjoint().assert_orthonormal_columns();
    u.times(&Matrix::diagonal([u.size()[1], vh.size()[0]], s)).times(&vh).assert_is(&a);
}

/// Checks that `A V = V diag(values)`, with columns of unit length.
#[track_caller]
pub(crate) fn is_eigen(a: &Tensor, values: &Tensor, vectors: &Tensor) {
    let [a, v] = [a, vectors].map(Matrix::of);
    a.times(&v).assert_is(&v.times(&Matrix::diagonal(a.size(), values)));
    for column in v.transposed().0 {
        close(&[column.iter().map(c128::norm_sqr).sum::<f64>()], &[1.0]);
    }
}

/// Checks complex eigenvalues, which come in any order, against ones that ascend by the sum of their parts.
#[track_caller]
pub(crate) fn is_spectrum(values: &Tensor, expected: &[c128]) {
    let mut values = values.to_vec::<c128>().unwrap();
    values.sort_by(|x, y| (x.re + x.im).total_cmp(&(y.re + y.im)));
    close(&values, expected);
}
