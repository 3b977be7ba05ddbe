//! QR and the singular value decomposition.

use strida_linalg::{Basis, Failure, Routine};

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
        for (m, n, at) in [(1, 1, (0, 0)), (9, 5, (8, 0)), (5, 9, (2, 8)), (170, 40, (3, 39))] {
            let a = Draws(2).matrix(setup, m, n).masked(bad, |i, j| (i, j) != at);
            assert!(!setup.run::<2>(Routine::Qr(Some(Basis::Thin)), &a).unwrap()[1].is_finite());
            assert_eq!(setup.run::<1>(Routine::Svd(None), &a), Err(Failure::NotFinite));
        }
    }
}
