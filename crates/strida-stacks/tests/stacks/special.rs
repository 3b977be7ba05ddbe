//! Refusals, values that are not finite, and results that are known exactly.

use strida_element::DType;
use strida_stacks::{Failure, Refusal, Routine, Triangular};

use crate::DTYPES;
use crate::matrix::Matrix;
use crate::run::run;
use crate::samples::{Samples, limits};

const LOWER: Routine = Routine::Triangular(Triangular {
    upper: false,
    right: false,
    transpose: false,
    conjugate: false,
    unit_diagonal: false,
});
const QR: Routine = Routine::Qr { vectors: true, full: false };
const SVD: Routine = Routine::Svd { vectors: true, full: false };
const EIGH: Routine = Routine::Eigh { upper: false, vectors: true };

/// Runs `routine` on 40 sound 3 × 3 matrices, with `odd` at places 21, 22 and 37. A solve has `columns` on its right.
fn run_with(routine: Routine, dtype: DType, odd: &Matrix, columns: usize) -> Result<Vec<Vec<Matrix>>, Failure> {
    let mut samples = Samples::new(dtype);
    let a: Vec<_> = (0..40)
        .map(|index| if [21, 22, 37].contains(&index) { odd.clone() } else { samples.definite(3).remove(0) })
        .collect();
    let b = vec![samples.random(3, columns); a.len()];
    let is_solve = matches!(routine, Routine::Solve | Routine::Triangular(_));
    run(routine, dtype, &[&a[..], &b][..1 + usize::from(is_solve)])
}

/// The identity, with `value` in one place.
fn identity_with(value: f64, place: (usize, usize)) -> Matrix {
    Matrix::identity(3).keep(value, |i, j| (i, j) != place)
}

#[test]
fn the_first_matrix_that_is_refused_is_named() {
    let mut cases = vec![
        (Routine::Cholesky { upper: false }, identity_with(0.0, (2, 2)), Refusal::Indefinite),
        (Routine::Cholesky { upper: false }, identity_with(2.0, (1, 0)), Refusal::Indefinite),
        (Routine::Cholesky { upper: false }, identity_with(f64::NAN, (2, 1)), Refusal::Indefinite),
        (LOWER, identity_with(0.0, (1, 1)), Refusal::Singular),
    ];
    for singular in [Matrix::new(3, 3, |_, _| 0.0), Matrix::new(3, 3, |_, _| num_complex::c64(49.0, 0.3))] {
        cases.extend([Routine::Solve, Routine::Inverse].map(|routine| (routine, singular.clone(), Refusal::Singular)));
    }
    for (value, place) in [(f64::NAN, (0, 0)), (f64::NAN, (2, 1)), (f64::INFINITY, (2, 2)), (f64::NEG_INFINITY, (1, 0))]
    {
        cases.extend([SVD, EIGH].map(|routine| (routine, identity_with(value, place), Refusal::NotFinite)));
    }
    for (routine, odd, refusal) in cases {
        for (dtype, columns) in DTYPES.into_iter().flat_map(|dtype| [(dtype, 1), (dtype, 70)]) {
            let failure = run_with(routine, dtype, &odd, columns).err();
            assert_eq!(failure, Some(Failure { matrix: 21, refusal }), "{routine:?} {dtype}");
        }
    }
}

#[test]
fn the_direct_routines_pass_nan_to_its_own_results_alone() {
    let direct = [LOWER, Routine::Lu, Routine::Determinant, Routine::Solve, Routine::Inverse, QR];
    for (routine, dtype) in direct.into_iter().flat_map(|routine| DTYPES.map(|dtype| (routine, dtype))) {
        for place in [(0, 0), (1, 0), (2, 1), (2, 2)] {
            let all = run_with(routine, dtype, &identity_with(f64::NAN, place), 2).unwrap();
            for (index, results) in all.iter().enumerate() {
                let has_nan = results.iter().flat_map(|result| &result.elements).any(|x| x.is_nan());
                assert_eq!(has_nan, [21, 22, 37].contains(&index), "{routine:?} {dtype} {place:?} {index}");
            }
        }
    }
}

#[test]
fn reflections_take_the_signs_that_lapack_gives_them() {
    // Each reflected column's diagonal element changes sign. The last has nothing below it, and is not reflected.
    let a = Matrix::new(2, 2, |i, j| [[3.0, 1.0], [4.0, 2.0]][i][j]);
    let (q, r) = ([[-0.6, -0.8], [-0.8, 0.6]], [[-5.0, -2.2], [0.0, 0.4]]);
    let triangle = Matrix::new(2, 2, |i, j| [[3.0, 1.0], [0.0, -2.0]][i][j]);
    for dtype in DTYPES {
        let results = run(QR, dtype, &[&[a.clone(), a.scaled(-1.0), triangle.clone()]]).unwrap();
        for (results, sign) in results.iter().zip([1.0, -1.0]) {
            assert!(results[0].distance(&Matrix::new(2, 2, |i, j| q[i][j])) < 1e-5, "{results:?}");
            assert!(results[1].distance(&Matrix::new(2, 2, |i, j| sign * r[i][j])) < 1e-5, "{results:?}");
        }
        assert_eq!(results[2], [Matrix::identity(2), triangle.clone()]);
    }
}

#[test]
fn a_tiny_block_keeps_its_own_accuracy() {
    for dtype in DTYPES {
        let (epsilon, tiny) = (limits(dtype).0, limits(dtype).0.powi(3));
        let a = [Matrix::new(3, 3, |i, j| [[1.0, 0.0, 0.0], [0.0, 2.0 * tiny, tiny], [0.0, tiny, 2.0 * tiny]][i][j])];
        let (svd, eigh) = (run(SVD, dtype, &[&a]).unwrap(), run(EIGH, dtype, &[&a]).unwrap());
        for (index, value) in [tiny, 3.0 * tiny, 1.0].into_iter().enumerate() {
            for found in [svd[0][1].elements[2 - index], eigh[0][0].elements[index]] {
                assert!((found.re / value - 1.0).abs() <= 8.0 * epsilon, "{dtype}: {found} for {value}");
            }
        }
    }
}

#[test]
fn a_determinant_leaves_the_range_only_with_its_own_value() {
    for dtype in DTYPES {
        let (least, big) = (limits(dtype).1, if dtype.real() == DType::F32 { 2f64.powi(127) } else { 2f64.powi(1023) });
        let cases = [
            ([big, big, 1.0 / big, 3.0 / big], 3.0),
            ([least, 2.0 / big, big, big], least * big * 2.0),
            ([least, -5.0, 1.0, 1.0], -5.0 * least),
            ([big, 1.5, 1.0, 1.0], 1.5 * big),
            ([big, big, big, -big], f64::NEG_INFINITY),
            ([least, least, least, -least], 0.0),
            ([big, big, big, 0.0], 0.0),
        ];
        // Reversing four rows takes two exchanges.
        let stack = cases.map(|(values, _)| Matrix::new(4, 4, |i, j| if i + j == 3 { values[i] } else { 0.0 }));
        for ((_, expected), results) in cases.iter().zip(run(Routine::Determinant, dtype, &[&stack]).unwrap()) {
            assert_eq!(results[0].bits(), [[expected.to_bits(), 0]], "{dtype}: {results:?} for {expected}");
        }
    }
}
