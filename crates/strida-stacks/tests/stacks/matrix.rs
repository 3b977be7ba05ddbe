//! Naive complex matrices in double precision.

use num_complex::Complex64;
use strida_element::DType;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Matrix {
    pub(crate) rows: usize,
    pub(crate) columns: usize,
    pub(crate) elements: Vec<Complex64>,
}

impl Matrix {
    pub(crate) fn new<T: Into<Complex64>>(
        rows: usize,
        columns: usize,
        mut at: impl FnMut(usize, usize) -> T,
    ) -> Matrix {
        let elements = (0..rows * columns).map(|index| at(index / columns, index % columns).into()).collect();
        Matrix { rows, columns, elements }
    }

    pub(crate) fn identity(n: usize) -> Matrix {
        Matrix::new(n, n, |i, j| f64::from(i == j))
    }

    /// A matrix with the elements of `values` on its diagonal.
    pub(crate) fn diagonal(rows: usize, columns: usize, values: &Matrix) -> Matrix {
        Matrix::new(rows, columns, |i, j| if i == j { values.elements[i] } else { 0.0.into() })
    }

    pub(crate) fn at(&self, row: usize, column: usize) -> Complex64 {
        self.elements[row * self.columns + column]
    }

    pub(crate) fn map(&self, mut change: impl FnMut(usize, usize, Complex64) -> Complex64) -> Matrix {
        Matrix::new(self.rows, self.columns, |i, j| change(i, j, self.at(i, j)))
    }

    /// The elements that `keeps` names, and `fill` in place of the rest.
    pub(crate) fn keep(&self, fill: f64, keeps: impl Fn(usize, usize) -> bool) -> Matrix {
        self.map(|i, j, x| if keeps(i, j) { x } else { fill.into() })
    }

    pub(crate) fn scaled(&self, factor: f64) -> Matrix {
        self.map(|_, _, x| x * factor)
    }

    /// Divides, which works even where the reciprocal would overflow.
    pub(crate) fn over(&self, divisor: f64) -> Matrix {
        self.map(|_, _, x| x / divisor)
    }

    pub(crate) fn transposed(&self) -> Matrix {
        Matrix::new(self.columns, self.rows, |i, j| self.at(j, i))
    }

    pub(crate) fn adjoint(&self) -> Matrix {
        self.transposed().map(|_, _, x| x.conj())
    }

    /// The Hermitian matrix with this one's lower triangle.
    pub(crate) fn hermitian(&self) -> Matrix {
        self.map(|i, j, x| match i.cmp(&j) {
            std::cmp::Ordering::Less => self.at(j, i).conj(),
            std::cmp::Ordering::Equal => x.re.into(),
            std::cmp::Ordering::Greater => x,
        })
    }

    pub(crate) fn times(&self, other: &Matrix) -> Matrix {
        assert_eq!(self.columns, other.rows);
        let product = |i, j| (0..self.columns).map(|k| self.at(i, k) * other.at(k, j)).sum::<Complex64>();
        Matrix::new(self.rows, other.columns, product)
    }

    /// The Frobenius norm, of a matrix whose squares are in range.
    pub(crate) fn norm(&self) -> f64 {
        self.elements.iter().map(Complex64::norm_sqr).sum::<f64>().sqrt()
    }

    pub(crate) fn distance(&self, other: &Matrix) -> f64 {
        assert_eq!((self.rows, self.columns), (other.rows, other.columns));
        self.map(|i, j, x| x - other.at(i, j)).norm()
    }

    /// A power of two near the largest element, or 1 for a zero matrix.
    pub(crate) fn magnitude(&self) -> f64 {
        let peak = self.elements.iter().fold(0.0, |peak, x| x.re.abs().max(x.im.abs()).max(peak));
        if peak == 0.0 { 1.0 } else { peak.log2().floor().exp2() }
    }

    /// The nearest matrix that `dtype` holds.
    pub(crate) fn rounded(&self, dtype: DType) -> Matrix {
        let round = |x: f64| if dtype.real() == DType::F32 { f64::from(x as f32) } else { x };
        self.map(|_, _, x| Complex64::new(round(x.re), if dtype == dtype.real() { 0.0 } else { round(x.im) }))
    }

    pub(crate) fn bits(&self) -> Vec<[u64; 2]> {
        self.elements.iter().map(|x| [x.re.to_bits(), x.im.to_bits()]).collect()
    }
}
