//! Residuals and orthogonality, as multiples of n·ε. Each stack mixes matrices of very different kinds and scales.

use strida_element::DType;
use strida_stacks::{Routine, Triangular};

use crate::DTYPES;
use crate::matrix::Matrix;
use crate::run::run;
use crate::samples::{Samples, limits};

/// The multiple of n·ε that is allowed. LAPACK's tests allow 10 to 25 in these units.
const THRESHOLD: f64 = 6.0;
const SIDES: [usize; 10] = [1, 2, 3, 4, 5, 7, 8, 11, 16, 25];
const OBLONGS: [(usize, usize); 9] = [(1, 4), (3, 1), (2, 3), (3, 2), (4, 9), (9, 4), (16, 15), (5, 16), (40, 3)];

fn shapes() -> impl Iterator<Item = (DType, usize, usize)> {
    let shapes = || SIDES.map(|n| (n, n)).into_iter().chain(OBLONGS);
    DTYPES.into_iter().flat_map(move |dtype| shapes().map(move |(m, n)| (dtype, m, n)))
}

fn squares() -> impl Iterator<Item = (DType, usize)> {
    shapes().filter_map(|(dtype, m, n)| (m == n).then_some((dtype, n)))
}

/// Judges the results for one matrix. Products are taken of factors that `unit` has brought near 1.
struct Judge<'a> {
    dtype: DType,
    a: &'a Matrix,
    unit: f64,
}

impl Judge<'_> {
    fn new(dtype: DType, a: &Matrix) -> Judge<'_> {
        Judge { dtype, a, unit: a.magnitude() }
    }

    #[track_caller]
    fn assert_small(&self, error: f64, rounding: f64) {
        let ratio = error / (rounding * self.a.rows.max(self.a.columns) as f64);
        assert!(error == 0.0 || ratio <= THRESHOLD, "{ratio} n·ε in {} for {:?}", self.dtype, self.a);
    }

    /// A result that is itself subnormal cannot be closer than their spacing.
    fn rounding(&self) -> f64 {
        let (epsilon, spacing) = limits(self.dtype);
        epsilon * self.a.over(self.unit).norm() + spacing / self.unit
    }

    #[track_caller]
    fn assert_rebuilt(&self, product: &Matrix) {
        self.assert_small(product.distance(&self.a.over(self.unit)), self.rounding());
    }

    #[track_caller]
    fn assert_orthonormal(&self, q: &Matrix) {
        let error = q.adjoint().times(q).distance(&Matrix::identity(q.columns));
        self.assert_small(error, limits(self.dtype).0);
    }

    /// The backward error of `a x = b`.
    #[track_caller]
    fn assert_solves(&self, x: &Matrix, b: &Matrix) {
        let (a, size) = (self.a.over(self.unit), x.magnitude());
        let error = a.times(&x.over(size)).distance(&b.over(self.unit).over(size));
        self.assert_small(error, limits(self.dtype).0 * a.norm() * x.over(size).norm());
    }
}

#[test]
fn cholesky_factors_rebuild_the_matrix_from_one_triangle() {
    for ((dtype, n), upper) in squares().flat_map(|case| [(case, false), (case, true)]) {
        let (stack, is_read) = (Samples::new(dtype).definite(n), |i, j| if upper { i <= j } else { j <= i });
        let given: Vec<_> = stack.iter().map(|a| a.keep(f64::NAN, is_read)).collect();
        for (a, results) in stack.iter().zip(run(Routine::Cholesky { upper }, dtype, &[&given]).unwrap()) {
            assert_eq!(results[0], results[0].keep(0.0, is_read));
            let (judge, l) = (Judge::new(dtype, a), if upper { results[0].adjoint() } else { results[0].clone() });
            assert!((0..n).all(|i| l.at(i, i).re > 0.0 && l.at(i, i).im == 0.0));
            let error = l.over(judge.unit).times(&l.adjoint()).distance(&a.over(judge.unit));
            judge.assert_small(error, limits(dtype).0 * a.over(judge.unit).norm());
        }
    }
}

#[test]
fn lu_factors_rebuild_the_permuted_matrix() {
    for (dtype, m, n) in shapes() {
        let (stack, k) = (Samples::new(dtype).any(m, n), m.min(n));
        for (a, results) in stack.iter().zip(run(Routine::Lu, dtype, &[&stack]).unwrap()) {
            let (judge, [packed, order, parity]) = (Judge::new(dtype, a), &results.try_into().unwrap());
            let l = Matrix::new(m, k, |i, j| if j < i { packed.at(i, j) } else { f64::from(i == j).into() });
            let u = Matrix::new(k, n, |i, j| packed.at(i, j)).keep(0.0, |i, j| i <= j);
            let p = Matrix::new(m, m, |i, j| f64::from(order.at(j, 0).re == i as f64));
            judge.assert_orthonormal(&p);
            judge.assert_rebuilt(&p.times(&l).times(&u.over(judge.unit)));
            let bound = if dtype == dtype.real() { 1.0 } else { 1.42 };
            assert!(l.elements.iter().all(|x| x.norm() <= bound), "{l:?}");
            let inversions = (0..m).flat_map(|i| (0..i).filter(move |&j| order.at(j, 0).re > order.at(i, 0).re));
            assert_eq!(parity.at(0, 0), [1.0, -1.0][inversions.count() % 2].into());
        }
    }
}

/// The determinant, expanded along the first row.
fn expansion(a: &Matrix) -> num_complex::Complex64 {
    let n = a.rows;
    let minor = |column| Matrix::new(n - 1, n - 1, |i, j| a.at(i + 1, j + usize::from(j >= column)));
    if n == 0 { 1.0.into() } else { (0..n).map(|j| a.at(0, j) * expansion(&minor(j)) * [1.0, -1.0][j % 2]).sum() }
}

#[test]
fn determinants_agree_with_their_expansion() {
    for (dtype, n) in squares().filter(|case| case.1 <= 5) {
        let mut samples = Samples::new(dtype);
        let stack: Vec<_> = (0..20).map(|_| samples.random(n, n)).collect();
        for (a, results) in stack.iter().zip(run(Routine::Determinant, dtype, &[&stack]).unwrap()) {
            let error = (results[0].at(0, 0) - expansion(a)).norm();
            Judge::new(dtype, a).assert_small(error, limits(dtype).0 * a.norm().powi(n as i32));
        }
    }
}

#[test]
fn solves_have_small_backward_errors() {
    for ((dtype, n), columns) in squares().flat_map(|case| [1, 3, 50].map(|columns| (case, columns))) {
        let mut samples = Samples::new(dtype);
        let stack = samples.regular(n);
        let sides: Vec<_> =
            stack.iter().map(|a| samples.random(n, columns).scaled(a.magnitude()).rounded(dtype)).collect();
        for ((a, b), x) in stack.iter().zip(&sides).zip(run(Routine::Solve, dtype, &[&stack, &sides]).unwrap()) {
            Judge::new(dtype, a).assert_solves(&x[0], b);
        }
    }
}

#[test]
fn inverses_have_small_backward_errors() {
    for (dtype, n) in squares() {
        let mut stack = Samples::new(dtype).regular(n);
        // The last is subnormal, so its inverse overflows.
        stack.pop();
        for (a, x) in stack.iter().zip(run(Routine::Inverse, dtype, &[&stack]).unwrap()) {
            Judge::new(dtype, a).assert_solves(&x[0], &Matrix::identity(n));
        }
    }
}

#[test]
fn every_form_of_triangular_system_is_solved_from_its_triangle() {
    for ((dtype, n), flags) in
        squares().filter(|case| case.1 <= 7).flat_map(|case| (0..32).map(move |flags| (case, flags)))
    {
        let [upper, right, transpose, conjugate, unit_diagonal] = [1, 2, 4, 8, 16].map(|bit| flags & bit != 0);
        let routine = Routine::Triangular(Triangular { upper, right, transpose, conjugate, unit_diagonal });
        let is_read = |i, j| if i == j { !unit_diagonal } else { upper == (i < j) };
        let (mut samples, columns) = (Samples::new(dtype), if n == 3 { 50 } else { 2 });
        let mut stack = samples.definite(n);
        stack.truncate(if unit_diagonal { 4 } else { stack.len() });
        let shape = if right { (columns, n) } else { (n, columns) };
        let sides: Vec<_> =
            stack.iter().map(|a| samples.random(shape.0, shape.1).scaled(a.magnitude()).rounded(dtype)).collect();
        let given: Vec<_> = stack.iter().map(|a| a.keep(f64::NAN, is_read)).collect();
        for ((a, b), x) in stack.iter().zip(&sides).zip(run(routine, dtype, &[&given, &sides]).unwrap()) {
            let a = a.map(|i, j, x| if is_read(i, j) { x } else { f64::from(i == j).into() });
            let a = if conjugate { a.adjoint().transposed() } else { a };
            let a = if transpose != right { a.transposed() } else { a };
            let [x, b] = [&x[0], b].map(|side| if right { side.transposed() } else { side.clone() });
            Judge::new(dtype, &a).assert_solves(&x, &b);
        }
    }
}

#[test]
fn qr_factors_are_orthonormal_and_triangular() {
    for (dtype, m, n) in shapes() {
        let stack = Samples::new(dtype).any(m, n);
        let [alone, thin, full] = [(false, false), (true, false), (true, true)]
            .map(|(vectors, full)| run(Routine::Qr { vectors, full }, dtype, &[&stack]).unwrap());
        for (index, a) in stack.iter().enumerate() {
            let judge = Judge::new(dtype, a);
            for results in [&thin[index], &full[index]] {
                let (q, r) = (&results[0], &results[1]);
                assert_eq!(*r, r.keep(0.0, |i, j| i <= j));
                assert!((0..m.min(n)).all(|i| r.at(i, i).im == 0.0));
                judge.assert_orthonormal(q);
                judge.assert_rebuilt(&q.times(&r.over(judge.unit)));
            }
            assert_eq!(alone[index][0], thin[index][1]);
        }
    }
}

#[test]
fn singular_vectors_are_orthonormal_and_values_descend() {
    for (dtype, m, n) in shapes() {
        let stack = Samples::new(dtype).any(m, n);
        let [alone, thin, full] = [(false, false), (true, false), (true, true)]
            .map(|(vectors, full)| run(Routine::Svd { vectors, full }, dtype, &[&stack]).unwrap());
        for (index, a) in stack.iter().enumerate() {
            let judge = Judge::new(dtype, a);
            for results in [&thin[index], &full[index]] {
                let (u, s, vh) = (&results[0], &results[1], &results[2]);
                assert!(
                    s.elements.is_sorted_by(|x, y| x.re >= y.re) && s.elements.iter().all(|x| x.re.is_sign_positive())
                );
                assert_eq!(*s, alone[index][0]);
                judge.assert_orthonormal(u);
                judge.assert_orthonormal(&vh.adjoint());
                judge.assert_rebuilt(&u.times(&Matrix::diagonal(u.columns, vh.rows, &s.over(judge.unit))).times(vh));
            }
        }
    }
}

#[test]
fn eigenvectors_are_orthonormal_and_values_ascend() {
    for ((dtype, n), upper) in squares().flat_map(|case| [(case, false), (case, true)]) {
        let stack: Vec<_> = Samples::new(dtype).any(n, n).iter().map(Matrix::hermitian).collect();
        // Neither the other triangle nor the diagonal's imaginary part is read.
        let hide = |a: &Matrix| {
            let a = a.map(|i, j, x| if i == j { num_complex::c64(x.re, f64::NAN) } else { x });
            a.keep(f64::NAN, |i, j| if upper { i <= j } else { j <= i })
        };
        let given: Vec<_> = stack.iter().map(hide).collect();
        let [alone, both] =
            [false, true].map(|vectors| run(Routine::Eigh { upper, vectors }, dtype, &[&given]).unwrap());
        for ((a, alone), results) in stack.iter().zip(alone).zip(both) {
            let (judge, values, v) = (Judge::new(dtype, a), &results[0], &results[1]);
            assert!(values.elements.is_sorted_by(|x, y| x.re <= y.re));
            assert_eq!(*values, alone[0]);
            judge.assert_orthonormal(v);
            judge.assert_rebuilt(&v.times(&Matrix::diagonal(n, n, &values.over(judge.unit))).times(&v.adjoint()));
        }
    }
}
