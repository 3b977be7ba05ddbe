//! Empty, singular and non-finite input, the errors that it gives, and forks.

use strida::ErrorKind::{Axis, Linalg, Memory, Shape, Value};
use strida::linalg::{Eigen, Extent, LogDet, Lu, MatrixNorm, Tolerance, Triangle, Triangular, Truncation};
use strida::prelude::*;
use strida::{Result, c128};

use super::matrices::{DTYPES, assert_near};
use crate::errors::refused;

type Routine = (&'static str, fn(&Tensor) -> Result<Tensor>);

const ITERATIVE: [Routine; 9] = [
    ("svd", |a| Ok(linalg::svd(a, Extent::Full)?.u)),
    ("svdvals", linalg::svdvals),
    ("eigh", |a| Ok(linalg::eigh(a, Triangle::Lower)?.vectors)),
    ("eigvalsh", |a| linalg::eigvalsh(a, Triangle::Lower)),
    ("eig", |a| Ok(linalg::eig(a)?.vectors)),
    ("eigvals", linalg::eigvals),
    ("pinv", |a| linalg::pinv(a, Tolerance::Rounding)),
    ("matrix_rank", |a| linalg::matrix_rank(a, Tolerance::Rounding)),
    ("lstsq", |a| Ok(linalg::lstsq(a, &column(a)?, Tolerance::Rounding)?.solution)),
];
const INVERTING: [Routine; 4] = [
    ("inv", linalg::inv),
    ("solve", |a| linalg::solve(a, &column(a)?)),
    ("triangular_solve", |a| linalg::triangular_solve(a, &column(a)?, Triangular::default())),
    ("matrix_power", |a| linalg::matrix_power(a, -2)),
];
const CHOLESKY: Routine = ("cholesky", |a| linalg::cholesky(a, Triangle::Lower));
const TOLERANT: [Routine; 7] = [
    ("lu", |a| Ok(linalg::lu(a)?.u)),
    ("qr", |a| Ok(linalg::qr(a, Extent::Full)?.r)),
    ("det", linalg::det),
    ("slogdet", |a| Ok(linalg::slogdet(a)?.log_abs)),
    ("expm", linalg::expm),
    ("matrix_norm", |a| linalg::matrix_norm(a, MatrixNorm::Spectral)),
    ("cond", |a| linalg::cond(a, MatrixNorm::MaxRow)),
];

fn every_routine() -> impl Iterator<Item = Routine> {
    ITERATIVE.into_iter().chain(INVERTING).chain([CHOLESKY]).chain(TOLERANT)
}

fn column(a: &Tensor) -> Result<Tensor> {
    Tensor::ones(&a.shape()[a.rank().saturating_sub(1)..], a.dtype())
}

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(shape, DType::F64).unwrap()
}

/// Asserts that `routine` names the first matrix of a batch whose last element is `value`, and one that is alone.
fn assert_names_the_matrix((name, routine): Routine, value: f64, problem: &str) -> Result<()> {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [1, 3, 16, 40].map(|n| (dtype, n))) {
        let mut a = Tensor::eye(n, dtype).broadcast_to([3, 70, n, n]).contiguous()?;
        a.slice_assign(s![1.., 37.., -1, -1], value)?;
        for (a, which) in [(a.slice(s![2, 50])?, ""), (a, " at [1, 37]")] {
            let error = routine(&a).unwrap_err();
            let start = format!("{name}: the matrix{which} {problem}: {dtype}{:?}", a.shape());
            assert!(error.kind() == Linalg && error.to_string().starts_with(&start), "{error} is not {start}");
        }
    }
    Ok(())
}

#[test]
fn errors_name_the_function_and_the_first_bad_matrix() -> Result<()> {
    for routine in ITERATIVE {
        assert_names_the_matrix(routine, f64::INFINITY, "holds NaN or an infinity")?;
        assert_names_the_matrix(routine, f64::NAN, "holds NaN or an infinity")?;
    }
    INVERTING.into_iter().try_for_each(|routine| assert_names_the_matrix(routine, 0.0, "is singular"))?;
    let indefinite = |value| assert_names_the_matrix(CHOLESKY, value, "is not positive definite");
    [0.0, -1.0, f64::NAN].into_iter().try_for_each(indefinite)
}

#[test]
fn bad_shapes_and_options_are_refused() {
    for (name, routine) in every_routine() {
        let error = routine(&zeros(&[3])).unwrap_err();
        assert!(error.to_string().starts_with(&format!("{name}: expected at least two axes: f64[3]")), "{error}");
    }
    let (a, bytes) = (zeros(&[2, 3, 4]), Tensor::zeros([3, 4], DType::U8).unwrap());
    refused(linalg::det(&bytes), Shape, "det: expected a square matrix: u8[3, 4]");
    refused(linalg::expm(&a), Shape, "expm: expected a square matrix: f64[2, 3, 4]");
    refused(linalg::matrix_power(&bytes, 1), Shape, "matrix_power: expected a square matrix: u8[3, 4]");
    refused(
        linalg::solve(&zeros(&[3, 3]), &zeros(&[4])),
        Shape,
        "solve: expected the right-hand side to have 3 rows: f64[3, 3], f64[4]",
    );
    refused(
        linalg::lstsq(&a, &zeros(&[5, 3, 1]), Tolerance::Rounding),
        Shape,
        "lstsq: the batch axes do not broadcast together: f64[2, 3, 4], f64[5, 3, 1]",
    );
    refused(
        linalg::pinv(&bytes, Tolerance::Relative(-1.0)),
        Value,
        "pinv: expected a tolerance that is not negative, but it is -1: u8[3, 4]",
    );
    refused(linalg::cross(&a, &a, 0), Shape, "cross: expected three elements along axis 0: f64[2, 3, 4], f64[2, 3, 4]");
    refused(linalg::vector_norm(&a, f64::NAN, ..), Value, "vector_norm: the order is NaN: f64[2, 3, 4]");
    refused(
        linalg::svd_split(&a, [0], Truncation { max_rank: Some(0), cutoff: None }),
        Value,
        "svd_split: expected `max_rank` to be at least 1: f64[2, 3, 4]",
    );
    assert_eq!(linalg::qr_split(&a, [2, -1]).unwrap_err().kind(), Axis);
    let vast = zeros(&[]).broadcast_to([1 << 24, 1 << 24]).unwrap();
    // The other two need no copy of the matrix, or first take a norm of it.
    for (name, routine) in every_routine().filter(|&(name, _)| !["triangular_solve", "matrix_norm"].contains(&name)) {
        assert_eq!(routine(&vast).map_err(|error| (error.kind(), error.operation())).err(), Some((Memory, name)));
    }
}

#[test]
fn empty_matrices_and_batches_give_empty_factors() -> Result<()> {
    for (name, routine) in every_routine() {
        for shape in [&[0, 0][..], &[2, 0, 0], &[0, 3, 3], &[0, 40, 40]] {
            let result = routine(&zeros(shape))?;
            assert!(result.is_empty() || result.shape() == &shape[..shape.len() - 2], "{name} of {shape:?}");
        }
    }
    assert_eq!(linalg::det(&zeros(&[2, 0, 0])).to_vec::<f64>()?, [1.0; 2]);
    assert_near(Ok(linalg::svd(&zeros(&[3, 0]), Extent::Full)?.u), Tensor::eye(3, DType::F64), 0.0);
    assert_near(Ok(linalg::svd(&zeros(&[0, 3]), Extent::Full)?.vh), Tensor::eye(3, DType::F64), 0.0);
    assert_near(Ok(linalg::qr(&zeros(&[3, 0]), Extent::Full)?.q), Tensor::eye(3, DType::F64), 0.0);
    assert_near(Ok(linalg::lu(&zeros(&[3, 0]))?.p), Tensor::eye(3, DType::F64), 0.0);
    assert_eq!(linalg::lstsq(&zeros(&[0, 2]), &zeros(&[0]), Tolerance::Rounding)?.solution.to_vec::<f64>()?, [0.0; 2]);
    let no_unknowns = linalg::lstsq(&zeros(&[2, 0]), &Tensor::new([3, 4])?, Tolerance::Rounding)?;
    assert_eq!((no_unknowns.residuals.item::<f64>()?, no_unknowns.rank.item::<i64>()?), (25.0, 0));
    let cut = Truncation { max_rank: Some(2), cutoff: Some(0.1) };
    assert_eq!(linalg::svd_split(&zeros(&[2, 0, 3]), [0], cut)?.vh.shape(), [0, 0, 3]);
    Ok(())
}

#[test]
fn singular_matrices_have_finite_factors_and_no_determinant() -> Result<()> {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [3, 70].map(|n| (dtype, n))) {
        for a in [Tensor::ones([n, n], dtype)?, Tensor::zeros([n, n], dtype)?, Tensor::ones([20, n, n], dtype)?] {
            let (Lu { l, u, .. }, LogDet { sign, log_abs }) = (linalg::lu(&a)?, linalg::slogdet(&a)?);
            assert!(l.isfinite().logical_and(u.isfinite()).all(..).item::<bool>()?);
            assert!(linalg::det(&a).equal(0).logical_and(sign.equal(0)).all(..).item::<bool>()?);
            assert!(log_abs.equal(f64::NEG_INFINITY).all(..).item::<bool>()?);
        }
    }
    Ok(())
}

#[test]
fn nan_anywhere_reaches_the_determinant() -> Result<()> {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [2, 5, 19, 35].map(|n| (dtype, n))) {
        let places = Tensor::eye(n * n, DType::Bool).reshape([n * n, n, n]).slice(s![..;1 + n as isize / 3])?;
        for rest in [Tensor::eye(n, dtype)?, Tensor::zeros([n, n], dtype)?] {
            let batch = places.select(f64::NAN, rest)?;
            for a in batch.unstack(0)?.into_iter().chain([batch]) {
                let LogDet { sign, log_abs } = linalg::slogdet(&a)?;
                let all_nan = linalg::det(&a).isnan().logical_and(sign.isnan()).logical_and(log_abs.isnan());
                assert!(all_nan.all(..).item::<bool>()?, "{dtype}: {a}");
                TOLERANT.into_iter().try_for_each(|(_, routine)| routine(&a).map(drop))?;
            }
        }
    }
    Ok(())
}

#[test]
fn the_eigenvalues_of_a_cyclic_shift_are_the_roots_of_unity() -> Result<()> {
    for (dtype, n) in DTYPES.into_iter().flat_map(|dtype| [4, 7, 100].map(|n| (dtype, n))) {
        let values = linalg::eig(&Tensor::eye(n, dtype).roll([1], [0])?)?.values;
        let roots = Tensor::arange(0, n, 1, DType::F64).multiply(c128::I * std::f64::consts::TAU / n as f64).exp();
        assert!((values.unsqueeze(1)? - roots).abs().min(0).max(0).item::<f64>()? < 1e-4, "{dtype}: {values}");
    }
    Ok(())
}

#[test]
fn eigh_does_not_conjugate_a_column_major_matrix() -> Result<()> {
    let rows = Tensor::new([[c128::from(2.0), c128::I], [-c128::I, c128::from(2.0)]])?;
    for a in [rows.transpose().contiguous()?.transpose(), rows] {
        for triangle in [Triangle::Lower, Triangle::Upper] {
            let Eigen { values, vectors } = linalg::eigh(&a, triangle)?;
            assert_near(a.matmul(&vectors), &vectors * &values, 2e-15);
            assert_near(Ok(values), Tensor::new([1, 3]), 2e-15);
        }
    }
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_threaded_decomposition_finishes_in_a_forked_child() -> Result<()> {
    let a = super::matrices::random(&mut fastrand::Rng::with_seed(0), &[600, 600], DType::F64)?;
    let a = a.to_context(&crate::draw::with_threads(2))?;
    let work = || {
        let linalg::Svd { s, .. } = linalg::svd(&a, Extent::Thin)?;
        (s.sum(..)? + linalg::norm(&linalg::inv(&a)?)).item::<f64>()
    };
    let expected = work()?;
    crate::forked::assert_in_forked_child(|| work() == Ok(expected));
    Ok(())
}
