//! QR and the singular value decomposition.

use strida_linalg::{Basis, Refusal, Routine};

use crate::families::{Draws, for_each_matrix, rectangles};
use crate::matrix::Matrix;
use crate::run::Setup;

#[test]
fn qr_gives_back_each_column_to_its_own_precision() {
    for_each_matrix(&rectangles(), |setup, a, what| {
        let norms = Matrix::new(1, a.columns, |_, j| Matrix::new(a.rows, 1, |i, _| a[(i, j)]).norm());
        let units = norms.map(|_, _, norm| (if norm.re > 0.0 { 1.0 / norm.re } else { 1.0 }).into());
        let [r_alone] = setup.run(Routine::Qr(None), a).unwrap();
        for basis in [Basis::Thin, Basis::Full].into_iter().take(if a.rows > a.columns { 2 } else { 1 }) {
            let [q, r] = setup.run(Routine::Qr(Some(basis)), a).unwrap();
            setup.assert_orthonormal(&q, what);
            setup.assert_near(&(&q * &r.scale_columns(&units)), &a.scale_columns(&units), 1.0, what);
            assert_eq!(r, r.masked(0.0, |i, j| i <= j), "{what}");
            assert_eq!(r.elements[..r_alone.elements.len()], r_alone.elements, "{what}");
        }
    });
}

#[test]
fn svd_gives_back_the_matrix_with_descending_values() {
    for_each_matrix(&rectangles(), |setup, a, what| {
        let [s_alone] = setup.run(Routine::Svd(None), a).unwrap();
        for basis in [Basis::Thin, Basis::Full].into_iter().take(if a.rows == a.columns { 1 } else { 2 }) {
            let [u, s, vh] = setup.run(Routine::Svd(Some(basis)), a).unwrap();
            setup.assert_orthonormal(&u, what);
            setup.assert_orthonormal(&vh.adjoint(), what);
            let scaled =
                Matrix::new(u.rows, vh.rows, |i, j| if j < s.columns { u[(i, j)] * s[(0, j)] } else { 0.0.into() });
            setup.assert_near(&(&scaled * &vh), a, a.norm(), what);
            setup.assert_near(&s_alone, &s, a.norm(), what);
            for s in [&s, &s_alone] {
                assert!(s.elements.is_sorted_by(|a, b| a.re >= b.re), "{what}");
                assert!(s.elements.iter().all(|s| s.re.is_sign_positive()), "{what}");
            }
        }
    });
}

/// Shapes that are cut into strips in every dtype.
const VERY_TALL: [(usize, usize); 4] = [(131_101, 1), (44_003, 3), (9001, 17), (3500, 40)];

/// Requires the product of `basis` and `rest` to be `a`, within a few √m ε, and `basis` to be orthonormal likewise.
#[track_caller]
fn check_tall(setup: Setup, a: &Matrix, basis: &Matrix, rest: &Matrix, what: &str) {
    let root = (a.rows as f64).sqrt();
    setup.assert_near(&(&basis.adjoint() * basis), &Matrix::identity(a.columns), root, what);
    setup.assert_near(&(basis * rest), a, a.norm() / root, what);
}

#[test]
fn very_tall_and_very_wide_matrices_are_given_back() {
    for_each_matrix(&VERY_TALL, |setup, a, what| {
        let [q, r] = setup.run(Routine::Qr(Some(Basis::Thin)), a).unwrap();
        check_tall(setup, a, &q, &r, what);
        assert_eq!(setup.run(Routine::Qr(None), a).unwrap(), [r], "{what}");
        let [u, s, vh] = setup.run(Routine::Svd(Some(Basis::Thin)), a).unwrap();
        check_tall(setup, a, &u, &vh.adjoint().scale_columns(&s).adjoint(), what);
        let [v, s, uh] = setup.run(Routine::Svd(Some(Basis::Thin)), &a.adjoint()).unwrap();
        check_tall(setup, a, &uh.adjoint(), &v.scale_columns(&s).adjoint(), what);
        setup.assert_near(&setup.run::<1>(Routine::Svd(None), a).unwrap()[0], &s, a.norm(), what);
    });
}

#[test]
fn a_very_tall_r_has_the_signs_that_plain_reflectors_give() {
    let (m, n) = (20_000, 7);
    for setup in Setup::each(0) {
        let mut a = Draws(5).matrix(setup, m, n);
        let [r] = setup.run(Routine::Qr(None), &a).unwrap();
        for j in 0..n {
            let x = Matrix::new(m, 1, |i, _| a[(i, j)] * f64::from(i >= j));
            let beta = -x.norm().copysign(x[(j, 0)].re);
            let v = x.map(|i, _, x| x - beta * f64::from(i == j));
            let divisor = (&v.adjoint() * &x)[(0, 0)];
            a = &a - &(&v * &(&v.adjoint() * &a).map(|_, _, dot| dot / divisor));
        }
        setup.assert_near(&r, &Matrix::new(n, n, |i, j| a[(i, j)]), r.norm(), "signs");
    }
}

#[test]
fn elements_near_overflow_give_orthonormal_factors() {
    for (setup, (m, n)) in Setup::each(0).flat_map(|setup| [(20, 20), (170, 40), (44_003, 3)].map(|at| (setup, at))) {
        let (top, random) = (if setup.is_single() { f32::MAX.into() } else { f64::MAX }, Draws(6).matrix(setup, m, n));
        // Each column has a finite norm, but twice that overflows.
        let a = setup.round(&random.masked(0.9 * top, |i, _| i > 0));
        let [q, r] = setup.run(Routine::Qr(Some(Basis::Thin)), &a).unwrap();
        let [a, r] = [a, r].map(|a| a.map(|_, _, x| x / top));
        check_tall(setup, &a, &q, &r, "one huge row");
        // Here the norms overflow too, and so do the singular values.
        let a = setup.round(&random.map(|_, _, x| x * top));
        let [u, s, _] = setup.run(Routine::Svd(Some(Basis::Thin)), &a).unwrap();
        setup.assert_orthonormal(&u, "all huge");
        assert_eq!(s[(0, 0)].re, f64::INFINITY);
    }
}

#[test]
fn singular_values_of_a_diagonal_matrix_are_exact() {
    let values = [2f64.powi(-70), -3.0, 0.0, 5.0, -(2f64.powi(-100))];
    for setup in Setup::each(0) {
        let [s] = setup.run(Routine::Svd(None), &Matrix::new(5, 5, |i, j| f64::from(i == j) * values[i])).unwrap();
        assert_eq!(s, Matrix::new(1, 5, |_, j| values[[3, 1, 0, 4, 2][j]].abs()));
    }
}

#[test]
fn subnormal_matrices_have_orthonormal_factors() {
    for setup in Setup::each(0) {
        let a = Draws(1).matrix(setup, 30, 24).map(|_, _, x| x * if setup.is_single() { 1e-42 } else { 1e-320 });
        let [q, _] = setup.run(Routine::Qr(Some(Basis::Thin)), &a).unwrap();
        let [u, _, vh] = setup.run(Routine::Svd(Some(Basis::Thin)), &a).unwrap();
        [q, u, vh].iter().for_each(|q| setup.assert_orthonormal(q, "subnormal"));
    }
}

#[test]
fn qr_passes_on_what_is_not_finite_and_svd_refuses_it() {
    for (setup, bad) in Setup::each(0).flat_map(|setup| [f64::NAN, f64::INFINITY].map(|bad| (setup, bad))) {
        for (m, n, at) in [(1, 1, (0, 0)), (9, 5, (8, 0)), (5, 9, (2, 8)), (170, 40, (3, 39)), (44_003, 3, (30_000, 1))]
        {
            let a = Draws(2).matrix(setup, m, n).masked(bad, |i, j| (i, j) != at);
            assert!(!setup.run::<2>(Routine::Qr(Some(Basis::Thin)), &a).unwrap()[1].is_finite());
            assert_eq!(setup.run::<1>(Routine::Svd(None), &a), Err(Refusal::NotFinite));
        }
    }
}
