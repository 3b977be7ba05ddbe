//! Hermitian and general eigenproblems.

use std::f64::consts::TAU;

use strida_element::c128;
use strida_linalg::{Refusal, Routine};

use crate::families::{Draws, for_each_matrix, squares};
use crate::matrix::Matrix;
use crate::run::Setup;

#[test]
fn eigh_diagonalises_the_triangle_that_it_reads() {
    for_each_matrix(&squares(), |setup, a, what| {
        let a = setup.round(&a.map(|i, j, x| x + a[(j, i)].conj()));
        let upper = (a.rows + setup.threads).is_multiple_of(2);
        let half = a.masked(f64::NAN, |i, j| if upper { i <= j } else { i >= j });
        let [values, v] = setup.run(Routine::Eigh { upper, vectors: true }, &half).unwrap();
        setup.assert_orthonormal(&v, what);
        setup.assert_near(&(&a * &v), &v.scale_columns(&values), a.norm(), what);
        let [alone] = setup.run(Routine::Eigh { upper, vectors: false }, &half).unwrap();
        setup.assert_near(&alone, &values, a.norm(), what);
        assert!([values, alone].iter().all(|values| values.elements.is_sorted_by_key(|x| x.re)), "{what}");
    });
}

/// Checks the eigenvectors and the trace, and gives the eigenvalues.
#[track_caller]
fn check_eig(setup: Setup, a: &Matrix, what: &str) -> Matrix {
    let n = a.rows;
    let [values, v] = setup.run(Routine::Eig { vectors: true }, a).unwrap_or_else(|error| panic!("{what}: {error:?}"));
    setup.assert_near(&(a * &v), &v.scale_columns(&values), a.norm(), what);
    let lengths = Matrix::new(1, n, |_, j| Matrix::new(n, 1, |i, _| v[(i, j)]).norm());
    setup.assert_near(&lengths, &Matrix::new(1, n, |_, _| 1.0), 1.0, what);
    let [alone] = setup.run(Routine::Eig { vectors: false }, a).unwrap();
    for values in [&values, &alone] {
        let excess = Matrix::new(1, 1, |_, _| (0..n).map(|j| values[(0, j)] - a[(j, j)]).sum::<c128>());
        setup.assert_near(&excess, &Matrix::new(1, 1, |_, _| 0.0), a.norm() * n as f64, what);
    }
    for j in (0..n).filter(|_| !setup.is_complex()) {
        let partner = j.wrapping_add_signed(values[(0, j)].im.partial_cmp(&0.0).unwrap() as isize);
        assert_eq!(values[(0, partner)], values[(0, j)].conj(), "{what}");
        assert!((0..n).all(|i| v[(i, partner)] == v[(i, j)].conj()), "{what}");
    }
    alone
}

/// `values` in the order of the nearest of `expected`, each taken once.
fn matched(values: &Matrix, expected: &Matrix) -> Matrix {
    let mut left = values.elements.clone();
    expected.map(|_, _, x| {
        let nearest = (0..left.len()).min_by(|&a, &b| (left[a] - x).norm().total_cmp(&(left[b] - x).norm()));
        left.swap_remove(nearest.unwrap())
    })
}

#[test]
fn eig_gives_unit_eigenvectors_and_exact_conjugate_pairs() {
    for_each_matrix(&squares(), |setup, a, what| drop(check_eig(setup, a, what)));
}

#[test]
fn eig_copes_with_defective_and_repeated_eigenvalues() {
    // Each says what the element at (i, j) is, given the distance j - i and whether i is even.
    type Element = fn(isize, bool) -> f64;
    let kinds: [(&str, Element); 5] = [
        ("nilpotent", |distance, _| f64::from(distance == 1)),
        ("triangular", |distance, _| f64::from(distance >= 0)),
        ("skew", |distance, _| f64::from(distance == 1) - f64::from(distance == -1)),
        ("repeated pairs", |distance, even| f64::from(distance == 1 && even) - f64::from(distance == -1 && !even)),
        ("defective pairs", |distance, even| {
            f64::from(distance == 2 || (distance == 1 && even)) - f64::from(distance == -1 && !even)
        }),
    ];
    for (n, (name, element)) in [2, 4, 6, 20, 84].into_iter().flat_map(|n| kinds.map(|kind| (n, kind))) {
        let a = Matrix::new(n, n, |i, j| element(j as isize - i as isize, i % 2 == 0));
        for setup in Setup::each(n) {
            for a in [a.clone(), a.adjoint(), setup.round(&Draws(3).rotate(setup, &a))] {
                check_eig(setup, &a, &format!("{name} {n}"));
            }
        }
    }
}

#[test]
fn eig_converges_on_weakly_coupled_exchanges() {
    for (n, coupling) in [4, 8, 84].into_iter().flat_map(|n| [1e-3, 1e-6, 1e-9, 1e-13].map(|coupling| (n, coupling))) {
        let a = Matrix::new(n, n, |i, j| if i ^ 1 == j { 1.0 } else { coupling * f64::from((j + 1) % n == i) });
        Setup::each(n).for_each(|setup| drop(check_eig(setup, &setup.round(&a), &format!("{n} by {coupling}"))));
    }
}

#[test]
fn balancing_does_not_spoil_the_eigenvectors_of_scaled_columns() {
    // With the last few, the errors of two vectors nearly cancel in a sum of them.
    let seeds = (0..200).chain([1581, 1981, 5560, 6119, 8667]);
    for (setup, seed) in seeds.flat_map(|seed| Setup::each(seed).map(move |setup| (setup, seed))) {
        let (n, mut draws) = (if seed % 50 == 0 { 40 } else { 4 + seed % 5 }, Draws(seed as u64));
        let scales = Matrix::new(1, n, |_, _| 1e30f64.powf(draws.next()));
        check_eig(setup, &setup.round(&draws.matrix(setup, n, n).scale_columns(&scales)), &format!("seed {seed}"));
    }
}

#[test]
fn balancing_finds_the_roots_of_unity_in_a_badly_scaled_cyclic_shift() {
    for n in [2, 4, 9, 80] {
        let roots = Matrix::new(1, n, |_, j| c128::cis(TAU * j as f64 / n as f64));
        for setup in Setup::each(n) {
            let scale = |i: usize| if i.is_multiple_of(2) { 1.0 } else { setup.huge().log2().round().exp2() };
            let a = Matrix::new(n, n, |i, j| f64::from((j + 1) % n == i) * scale(i) / scale(j));
            let found = matched(&check_eig(setup, &a, "scaled shift"), &roots);
            if n < 80 {
                setup.assert_near(&found, &roots, 2.0, "roots");
            }
            // Powers of two leave a slow drift along a long cycle, which costs digits. LAPACK's are out by 4e-4 at 80.
            assert!((&found - &roots).elements.iter().all(|error| error.norm() < 1e-3), "{n}, {setup:?}");
        }
    }
}

#[test]
fn a_symmetric_matrix_has_the_same_eigenvalues_by_both_routines() {
    for (setup, n) in Setup::each(0).flat_map(|setup| [(setup, 30), (setup, 110)]) {
        let random = Draws(7).matrix(setup, n, n);
        let a = setup.round(&random.map(|i, j, x| x + random[(j, i)].conj()));
        let [expected] = setup.run(Routine::Eigh { upper: false, vectors: false }, &a).unwrap();
        setup.assert_near(&matched(&check_eig(setup, &a, "symmetric"), &expected), &expected, a.norm(), "symmetric");
    }
}

#[test]
fn eigenvalues_of_a_shuffled_triangle_are_its_diagonal() {
    for setup in Setup::each(0) {
        let triangle = Draws(4).matrix(setup, 50, 50).masked(0.0, |i, j| i <= j);
        let diagonal = Matrix::new(1, 50, |_, j| triangle[(j, j)]);
        let values = check_eig(setup, &triangle.map(|i, j, _| triangle[(i * 7 % 50, j * 7 % 50)]), "shuffled");
        assert_eq!(matched(&values, &diagonal), diagonal);
    }
}

#[test]
fn what_is_not_finite_is_refused() {
    for (setup, bad) in Setup::each(0).flat_map(|setup| [f64::NAN, f64::INFINITY].map(|bad| (setup, bad))) {
        let a = Matrix::identity(40).masked(bad, |i, j| (i, j) != (39, 3));
        assert_eq!(setup.run::<1>(Routine::Eig { vectors: false }, &a), Err(Refusal::NotFinite));
        assert_eq!(setup.run::<1>(Routine::Eigh { upper: false, vectors: false }, &a), Err(Refusal::NotFinite));
    }
}
