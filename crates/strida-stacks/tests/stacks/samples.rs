//! Seeded matrices of the kinds that break decompositions.

use num_complex::Complex64;
use strida_element::DType;

use crate::matrix::Matrix;

pub(crate) struct Samples {
    dtype: DType,
    state: u64,
}

/// The gap between 1 and the next number of `dtype`, and its least positive number.
pub(crate) fn limits(dtype: DType) -> (f64, f64) {
    match dtype.real() {
        DType::F32 => (f32::EPSILON.into(), f32::from_bits(1).into()),
        _ => (f64::EPSILON, f64::from_bits(1)),
    }
}

impl Samples {
    pub(crate) fn new(dtype: DType) -> Samples {
        Samples { dtype, state: dtype as u64 }
    }

    /// Between -1 and 1.
    fn real(&mut self) -> f64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        self.state as i64 as f64 / -(i64::MIN as f64)
    }

    pub(crate) fn random(&mut self, m: usize, n: usize) -> Matrix {
        Matrix::new(m, n, |_, _| Complex64::new(self.real(), self.real())).rounded(self.dtype)
    }

    /// A product of two reflections.
    fn unitary(&mut self, n: usize) -> Matrix {
        let [first, second] = [(); 2].map(|()| {
            let v = self.random(n, 1);
            let outer = v.times(&v.adjoint()).scaled(2.0 / v.norm().powi(2));
            Matrix::identity(n).map(|i, j, x| x - outer.at(i, j))
        });
        first.times(&second)
    }

    /// A matrix with the singular values that `value` gives for places from 0 to 1, which is Hermitian if it is square.
    fn with_spectrum(&mut self, m: usize, n: usize, value: impl Fn(f64) -> f64) -> Matrix {
        let values = Matrix::new(1, m.min(n), |_, j| value(j as f64 / (m.min(n).max(2) - 1) as f64));
        let u = self.unitary(m);
        let v = if m == n { u.clone() } else { self.unitary(n) };
        u.times(&Matrix::diagonal(m, n, &values)).times(&v.adjoint())
    }

    /// Each of `matrices`, and `scalable` ones made huge, tiny and subnormal.
    fn with_scales(&self, mut matrices: Vec<Matrix>, scalable: usize) -> Vec<Matrix> {
        let scales =
            if self.dtype.real() == DType::F32 { [1e25, 1e-25, 1e36, 1e-40] } else { [1e200, 1e-200, 1e305, 1e-312] };
        for (index, scale) in (0..scalable).flat_map(|index| scales.map(|scale| (index, scale))) {
            matrices.push(matrices[index].scaled(scale));
        }
        matrices.iter().map(|matrix| matrix.rounded(self.dtype)).collect()
    }

    /// Matrices of every kind, singular ones included.
    pub(crate) fn any(&mut self, m: usize, n: usize) -> Vec<Matrix> {
        let (epsilon, k) = (limits(self.dtype).0, m.min(n));
        let grade = |place: usize, len: usize, least: f64| least.powf(place as f64 / len as f64);
        let mut matrices = vec![
            self.random(m, n),
            self.random(m, k.div_ceil(2)).times(&self.random(k.div_ceil(2), n)),
            self.with_spectrum(m, n, |place| epsilon.powf(place)),
            self.with_spectrum(m, n, |_| 1.0),
            self.with_spectrum(m, n, |place| 1.0 + 8.0 * epsilon * place),
            self.with_spectrum(m, n, |place| if place == 0.0 { 1.0 } else { epsilon }),
            self.with_spectrum(m, n, |place| if place < 0.5 { 1.0 } else { -1.0 }),
            Matrix::new(m, n, |_, _| 0.0),
            Matrix::new(m, n, |_, _| 49.0),
            Matrix::new(m, n, |i, j| f64::from(i == j)),
            Matrix::new(m, n, |i, j| f64::from(i + 1 == j)),
            Matrix::new(m, n, |i, j| f64::from(i.abs_diff(j) == 1)),
            Matrix::new(m, n, |i, j| if i == j { i.abs_diff(k / 2) as f64 } else { f64::from(i.abs_diff(j) == 1) }),
            Matrix::new(m, n, |i, j| 1.0 / (i + j + 1) as f64),
            self.random(m, n).map(|_, _, x| (x.re * 0.8).round().into()),
            self.random(m, n).keep(0.0, |i, j| i + 1 == j || (i == j && i % 3 != 1)),
        ];
        for least in [epsilon, epsilon.powi(5), limits(self.dtype).1] {
            matrices.extend([
                self.random(m, n).map(|i, _, x| x * grade(i, m, least)),
                self.random(m, n).map(|_, j, x| x * grade(n - 1 - j, n, least)),
                self.random(m, n).map(|i, j, x| x * grade(i + j, m + n, least)),
                self.random(m, n).map(|i, j, x| x * grade(m + n - i - j, m + n, least)),
                self.random(m, n).map(|i, j, x| x * f64::from(i.abs_diff(j) <= 1) * least.powf(self.real().abs())),
                self.random(m, n).map(|i, j, x| x * f64::from(i == j || i + 1 == j) * least.powf(self.real().abs())),
            ]);
        }
        self.with_scales(matrices, 3)
    }

    /// Hermitian, positive definite matrices.
    pub(crate) fn definite(&mut self, n: usize) -> Vec<Matrix> {
        let least = limits(self.dtype).0.sqrt();
        let plain = self.with_spectrum(n, n, |place| 1.0 + place);
        let graded = plain.map(|i, j, x| x * least.powf((i + j) as f64 / n as f64));
        let matrices = [plain, graded, self.with_spectrum(n, n, |place| least.powf(place)), Matrix::identity(n)];
        self.with_scales(matrices.iter().map(Matrix::hermitian).collect(), 1)
    }

    /// Square matrices that are not singular, and that need pivoting.
    pub(crate) fn regular(&mut self, n: usize) -> Vec<Matrix> {
        let least = limits(self.dtype).0.sqrt();
        let matrices = vec![
            self.unitary(n).times(&self.with_spectrum(n, n, |place| 1.0 + place)),
            self.random(n, n),
            self.unitary(n).times(&self.with_spectrum(n, n, |place| least.powf(place))),
            self.random(n, n).map(|i, _, x| x * least.powf((n - i) as f64 / n as f64)),
            Matrix::new(n, n, |i, j| f64::from((i + 1) % n == j)),
        ];
        self.with_scales(matrices, 1)
    }
}
