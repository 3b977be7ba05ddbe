//! Singular values and eigenvalues.

use strida::linalg::{Eigen, Extent, Svd, Triangle};
use strida::prelude::*;
use strida::{Result, c64};

use super::factors::only;
use super::matrices::{ANY, Form, adjoint, assert_near, disguise, product, size, sweep, wide};

fn as_row(values: &Tensor) -> Result<Tensor> {
    wide(values).unsqueeze(-2)
}

#[test]
fn svd_factors_any_matrix() {
    sweep(Form::Any, ANY, |case| {
        let [m, n] = case.sides();
        let (k, alone) = (m.min(n) as isize, linalg::svdvals(&case.a)?);
        for extent in [Extent::Thin, Extent::Full].into_iter().take(if m == n || m.max(n) > 1000 { 1 } else { 2 }) {
            let Svd { u, s, vh } = linalg::svd(&case.a, extent)?;
            assert_eq!(s.dtype(), case.a.dtype().real());
            case.is_product_of(&[&(u.slice(s![Ellipsis, ..k])? * as_row(&s))?, &vh.slice(s![Ellipsis, ..k, ..])?])?;
            case.has_orthonormal_columns(&u)?;
            case.has_orthonormal_columns(&adjoint(&vh)?)?;
            case.holds("a descent to zero", s.abs().sort(-1).flip([-1]).equal(&s))?;
            case.close("the values alone", &as_row(&alone)?, &as_row(&s)?, size(&case.a))?;
        }
        Ok(())
    });
}

#[test]
fn svd_survives_rounding_errors_that_decay_until_they_are_subnormal() -> Result<()> {
    for (dtype, n) in (40..80).flat_map(|n| [(DType::F64, n), (DType::C128, n)]) {
        let a = Tensor::ones([n, n], dtype)?;
        let Svd { u, s, vh } = linalg::svd(&a, Extent::Thin)?;
        assert_near((u * s).matmul(&vh), Ok(a), 30.0 * n as f64 * f64::EPSILON);
    }
    Ok(())
}

#[test]
fn eigh_diagonalises_from_one_triangle() {
    sweep(Form::Hermitian, ANY, |case| {
        let triangle = if case.rng.bool() { Triangle::Lower } else { Triangle::Upper };
        let half = disguise(&mut case.rng, &only(&case.a, triangle, f64::NAN)?)?;
        let Eigen { values, vectors } = linalg::eigh(&half, triangle)?;
        assert_eq!(values.dtype(), case.a.dtype().real());
        case.is_product_of(&[&(&vectors * as_row(&values))?, &adjoint(&vectors)?])?;
        case.has_orthonormal_columns(&vectors)?;
        case.holds("an ascent", values.sort(-1).equal(&values))?;
        case.close("the values alone", &as_row(&linalg::eigvalsh(&half, triangle)?)?, &as_row(&values)?, size(&case.a))
    });
}

#[test]
fn eig_gives_unit_vectors_that_the_matrix_only_scales() {
    sweep(Form::Square, ANY, |case| {
        let (Eigen { values, vectors }, one) = (linalg::eig(&case.a)?, Tensor::new(1.0)?);
        assert_eq!([values.dtype(), vectors.dtype()], [case.a.dtype().complex(); 2]);
        let scaled = (&vectors * as_row(&values))?;
        case.close("A V", &product(&[&case.a, &vectors])?, &scaled, size(&case.a)? * size(&vectors))?;
        case.close("the lengths", &wide(&vectors).abs().square().sum(keepdims(-2))?, &one, Ok(one.clone()))?;

        // Single eigenvalues may be ill-conditioned, but their sum is not.
        let trace = linalg::diagonal(&wide(&case.a)?, 0).sum(keepdims(-1)).unsqueeze(-1)?;
        for values in [values, linalg::eigvals(&case.a)?] {
            case.close("the trace", &as_row(&values).sum(keepdims(-1))?, &trace, size(&case.a))?;
        }
        Ok(())
    });
}

#[test]
fn eig_balances_a_matrix_whose_rows_and_columns_differ_in_scale() -> Result<()> {
    for n in [4, 20, 90] {
        // The second difference has known eigenvalues, which a diagonal similarity keeps.
        let difference = Tensor::shifted_eye([n, n], 1, DType::F64)?;
        let places = Tensor::arange(1, n + 1, 1, DType::F64)?;
        let scales = places.remainder(4).multiply(40).exp2()?;
        let a = ((&difference + difference.transpose()) * scales.unsqueeze(1)? / &scales)?;
        let exact = (places * (std::f64::consts::PI / (n + 1) as f64)).cos().multiply(-2);
        assert_near(linalg::eigvals(&a).real().sort(0), exact, 1e-11);
    }
    Ok(())
}

#[test]
fn half_precision_rounds_once_and_integers_give_f64() -> Result<()> {
    let a = Tensor::new([[4, 1, 0], [1, 3, -1], [0, -1, 5]])?;
    let routines: [fn(&Tensor) -> Result<Tensor>; 8] = [
        linalg::inv,
        linalg::det,
        linalg::expm,
        linalg::svdvals,
        linalg::norm,
        |a| linalg::solve(a, &a.flip([0])?),
        |a| linalg::matrix_power(a, -3),
        |a| linalg::eigh(a, Triangle::Upper).map(|found| found.vectors),
    ];
    for routine in routines {
        for (given, computed, rounded) in [
            (DType::F16, DType::F32, DType::F16),
            (DType::BF16, DType::F32, DType::BF16),
            (DType::I8, DType::F64, DType::F64),
        ] {
            let got = routine(&a.cast(given)?)?;
            assert_eq!(got.dtype(), rounded);
            assert_near(Ok(got), routine(&a.cast(computed)?).cast(rounded), 0.0);
        }
    }
    assert_eq!(linalg::eigvals(&Tensor::new([[3]]).cast(DType::F16)?).to_vec::<c64>()?, [c64::new(3.0, 0.0)]);
    assert_eq!(linalg::det(&Tensor::eye(2, DType::Bool)?).item::<f64>()?, 1.0);
    assert_eq!(linalg::solve(&a.cast(DType::F64)?, &a.cast(DType::C64)?)?.dtype(), DType::C128);
    Ok(())
}
