//! Matrices of `c128`, with the plain arithmetic that results are checked by.

use std::ops::{Index, Mul, Sub};

use strida_element::c128;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    /// Row by row.
    pub(crate) elements: Vec<c128>,
}

impl Matrix {
    pub(crate) fn new<X: Into<c128>>(rows: usize, columns: usize, mut f: impl FnMut(usize, usize) -> X) -> Matrix {
        Matrix { rows, columns, elements: (0..rows * columns).map(|at| f(at / columns, at % columns).into()).collect() }
    }

    pub(crate) fn identity(n: usize) -> Matrix {
        Matrix::new(n, n, |i, j| f64::from(i == j))
    }

    pub(crate) fn map(&self, mut f: impl FnMut(usize, usize, c128) -> c128) -> Matrix {
        Matrix::new(self.rows, self.columns, |i, j| f(i, j, self[(i, j)]))
    }

    pub(crate) fn adjoint(&self) -> Matrix {
        Matrix::new(self.columns, self.rows, |i, j| self[(j, i)].conj())
    }

    /// Each column times the element of the row `factors`.
    pub(crate) fn scale_columns(&self, factors: &Matrix) -> Matrix {
        self.map(|_, j, x| x * factors[(0, j)])
    }

    /// The elements for which `keeps` holds, and `other` elsewhere.
    pub(crate) fn masked(&self, other: f64, keeps: impl Fn(usize, usize) -> bool) -> Matrix {
        self.map(|i, j, x| if keeps(i, j) { x } else { other.into() })
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.elements.iter().all(|x| x.is_finite())
    }

    /// The Frobenius norm, without overflow. It is NaN unless every element is finite.
    pub(crate) fn norm(&self) -> f64 {
        let peak = self.elements.iter().fold(f64::MIN_POSITIVE, |peak, x| peak.max(x.l1_norm()));
        peak * self.elements.iter().map(|x| x.unscale(peak).norm_sqr()).sum::<f64>().sqrt()
    }
}

impl Index<(usize, usize)> for Matrix {
    type Output = c128;

    fn index(&self, (i, j): (usize, usize)) -> &c128 {
        &self.elements[i * self.columns..][..self.columns][j]
    }
}

impl Mul for &Matrix {
    type Output = Matrix;

    fn mul(self, other: &Matrix) -> Matrix {
        assert_eq!(self.columns, other.rows);
        let mut product = Matrix::new(self.rows, other.columns, |_, _| 0.0);
        for (i, row) in product.elements.chunks_mut(other.columns.max(1)).enumerate() {
            for (k, terms) in other.elements.chunks(other.columns).enumerate() {
                let factor = self[(i, k)];
                row.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
            }
        }
        product
    }
}

impl Sub for &Matrix {
    type Output = Matrix;

    fn sub(self, other: &Matrix) -> Matrix {
        assert_eq!((self.rows, self.columns), (other.rows, other.columns));
        self.map(|i, j, x| x - other[(i, j)])
    }
}
