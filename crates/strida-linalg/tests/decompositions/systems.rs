//! Cholesky's factorisation, LU, solves and the inverse.

use strida_linalg::{Form, Refusal, Routine};

use crate::families::{Draws, for_each_matrix, rectangles, squares};
use crate::matrix::Matrix;
use crate::run::Setup;

/// Each order with each dtype, and a random matrix.
fn random_squares() -> impl Iterator<Item = (Setup, Matrix, String)> {
    let setups = squares().into_iter().flat_map(|(n, _)| Setup::each(n).map(move |setup| (setup, n)));
    setups.map(|(setup, n)| (setup, Draws(n as u64).matrix(setup, n, n), format!("order {n}")))
}

#[test]
fn cholesky_factors_the_triangle_that_it_reads() {
    for (index, (setup, a, what)) in random_squares().enumerate() {
        let (upper, scale) = (index % 3 == 0, setup.huge().powi(index as i32 / 3 % 3 - 1));
        let a = setup.round(&a.map(|i, j, x| (x + a[(j, i)].conj() + f64::from(i == j) * 3.0 * a.rows as f64) * scale));
        let is_read = |i, j| if upper { i <= j } else { i >= j };
        let [factor] = setup.run(Routine::Cholesky { upper }, &a.masked(f64::NAN, is_read)).unwrap();
        assert_eq!(factor, factor.masked(0.0, is_read), "{what}");
        let l = if upper { factor.adjoint() } else { factor };
        setup.assert_near(&(&l * &l.adjoint()), &a, a.norm(), &what);
        for (bad, at) in [(0.0, 0), (-scale, a.rows - 1), (f64::NAN, a.rows / 2)] {
            let a = a.masked(bad, |i, j| (i, j) != (at, at));
            assert_eq!(setup.run::<1>(Routine::Cholesky { upper }, &a), Err(Refusal::Indefinite), "{what}");
        }
    }
}

#[test]
fn lu_gives_back_the_rows_in_its_order_at_any_rank() {
    for_each_matrix(&rectangles(), |setup, a, what| {
        let (m, n, k) = (a.rows, a.columns, a.rows.min(a.columns));
        let [factors, order, parity] = setup.run(Routine::Lu, a).unwrap();
        let l = Matrix::new(m, k, |i, j| if i > j { factors[(i, j)] } else { f64::from(i == j).into() });
        let u = Matrix::new(k, n, |i, j| factors[(i, j)]).masked(0.0, |i, j| i <= j);
        let order: Vec<_> = order.elements.iter().map(|row| row.re as usize).collect();
        setup.assert_near(&(&l * &u), &a.map(|i, j, _| a[(order[i], j)]), a.norm(), what);
        assert!(l.elements.iter().all(|x| x.norm() <= 1.4143) && (0..m).all(|row| order.contains(&row)), "{what}");
        let inversions: usize = (0..m).map(|i| order[..i].iter().filter(|&&row| row > order[i]).count()).sum();
        assert_eq!(parity[(0, 0)], (-1f64).powi(inversions as i32).into(), "{what}");
    });
}

/// Requires `routine` of `given` to solve `a x = b`, for one vector, several vectors, and several matrices.
#[track_caller]
fn check_solutions(setup: Setup, routine: impl Fn(usize) -> Routine, given: &Matrix, a: &Matrix, what: &str) {
    for (count, columns) in [(1, 1), (3, 1), [(1, 17), (5, 23)][a.rows % 2]] {
        let sides: Vec<_> = (0..count).map(|seed| Draws(seed).matrix(setup, a.rows, columns)).collect();
        for (x, b) in setup.run_with(routine(sides.len() * columns), given, &sides).unwrap().iter().zip(&sides) {
            setup.assert_near(&(a * x), b, a.norm() * x.norm(), what);
        }
    }
}

#[test]
fn solve_and_inverse_have_small_residuals() {
    for (index, (setup, a, what)) in random_squares().enumerate() {
        let a = setup.round(&a.map(|_, _, x| x * setup.huge().powi(index as i32 % 3 - 1)));
        check_solutions(setup, |sides| Routine::Solve { sides }, &a, &a, &what);
        let [inverse] = setup.run(Routine::Inverse, &a).unwrap();
        setup.assert_near(&(&a * &inverse), &Matrix::identity(a.rows), a.norm() * inverse.norm(), &what);
    }
}

#[test]
fn triangular_solves_read_only_their_triangle() {
    for (index, (setup, a, what)) in random_squares().enumerate() {
        let bits = index + index / 8;
        let form = Form { upper: bits & 1 != 0, conjugate: bits & 2 != 0, unit_diagonal: bits & 4 != 0 };
        let a = setup.round(&a.map(|i, j, x| if i == j { x + 2.0 } else { x / (a.rows as f64).sqrt() }));
        let is_read = |i, j| if i == j { !form.unit_diagonal } else { (i < j) == form.upper };
        let meant = a.map(|i, j, x| match is_read(i, j) {
            true if form.conjugate => x.conj(),
            true => x,
            false => f64::from(i == j).into(),
        });
        check_solutions(
            setup,
            |sides| Routine::TriangularSolve { form, sides },
            &a.masked(f64::NAN, is_read),
            &meant,
            &what,
        );
    }
}

#[test]
fn the_scales_of_the_columns_do_not_matter() {
    for (setup, n) in Setup::each(0).flat_map(|setup| [(setup, 2), (setup, 40)]) {
        let a = Draws(5).matrix(setup, n, n);
        let scales = Matrix::new(1, n, |_, j| (setup.huge().log2().round() * [1.0, -1.0][j % 2]).exp2());
        let [expected] = setup.run(Routine::Inverse, &a).unwrap();
        let [inverse] = setup.run(Routine::Inverse, &a.scale_columns(&scales)).unwrap();
        setup.assert_near(&inverse.map(|i, _, x| x * scales[(0, i)]), &expected, expected.norm(), "scaled columns");
    }
}

#[test]
fn subnormal_pivots_are_divided_by() {
    for setup in Setup::each(0) {
        let a = Matrix::identity(20).map(|_, _, x| x * if setup.is_single() { 1e-42 } else { 1e-320 });
        let x = setup.run_with(Routine::Solve { sides: 20 }, &a, std::slice::from_ref(&a));
        assert_eq!(x, Ok(vec![Matrix::identity(20)]));
    }
}

#[test]
fn a_zero_pivot_is_singular_and_nan_is_passed_on() {
    for (setup, a, what) in random_squares() {
        let (n, side) = (a.rows, [Draws(6).matrix(setup, a.rows, 1)]);
        let singular = a.masked(0.0, |_, j| j != n / 2);
        let form = Form { upper: true, conjugate: false, unit_diagonal: false };
        for routine in [Routine::Inverse, Routine::Solve { sides: 1 }, Routine::TriangularSolve { form, sides: 1 }] {
            assert_eq!(setup.run_with(routine, &singular, &side), Err(Refusal::Singular), "{what}");
            let results = setup.run_with(routine, &a.masked(f64::NAN, |i, j| (i, j) != (0, n - 1)), &side).unwrap();
            assert!(results[0].norm().is_nan(), "{what}");
        }
    }
}
